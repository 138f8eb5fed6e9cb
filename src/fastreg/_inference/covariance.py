"""Whitened columns, on which covariances are worked out to keep their digits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastreg._data.dataset import Data
from fastreg._data.features import Features, by_rows, numeric_copy, read_features
from fastreg._data.table import Table
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine._core import row_lengths
from fastreg._engine.runtime import new_run
from fastreg._solvers.cholesky import CHOLESKY_ERROR

_REFINABLE_ERROR = 1e-7  # in a factor that one step of `_refined` brings within CHOLESKY_ERROR
_COSTLY_QR = 1e7  # rows times columns squared, from which dense QR outlasts a sparse fit
_CHUNK_ENTRIES = 2**19  # of dense rows at a time, which stay in the cache
_BLAS_ENTRIES = 2**16  # of a basis, from which BLAS multiplies dense rows by it sooner
_FLOAT32 = np.dtype(np.float32)
_NO_COLUMNS = np.zeros(0, np.intp)


def input_rounding(X: Features) -> float:
    """The relative rounding of the values in X."""
    return 2.0**-23 if getattr(X.matrix, "dtype", None) == _FLOAT32 else 2.0**-52


def invert_factor(factor: Array) -> tuple[Array, Array]:
    """The columns that do not depend on earlier ones, and the inverse of R on those."""
    kept = factor.diagonal().nonzero()[0]
    square = factor if len(kept) == len(factor) else factor[np.ix_(kept, kept)]
    return kept, scipy.linalg.lapack.dtrtri(square)[0] if len(kept) else square


def row_kronecker(values: Array, t: Array) -> Array:
    """The Kronecker product of each row of `values` with that row of t."""
    return (values[:, :, None] * t[:, None, :]).reshape(len(t), -1)


def dense_chunks(
    X: Features, mean: Array, factors: Array, copies: int = 1
) -> Iterator[tuple[slice, Array]]:
    """The rows (1, x - mean) times their factors, as many at a time as suits so many copies."""
    matrix = by_rows(numeric_copy(X)).matrix
    step = max(64, _CHUNK_ENTRIES // (copies * (1 + len(mean))))
    for start in range(0, matrix.shape[0], step):
        some = slice(start, start + step)
        part = matrix[some]
        centred = np.ones((part.shape[0], 1 + len(mean)))
        np.subtract(part.toarray() if sp.issparse(part) else part, mean, centred[:, 1:])
        centred[factors[some] == 0] = 0  # such a row may hold anything
        yield some, centred * factors[some, None]


def squared_lengths(
    X: Features, mean: Array, basis: Array, n_jobs: int | None, weights: Array | None = None
) -> Array:
    """Of each row of (1, x - mean) @ basis. X must be finite."""
    if not basis.size:
        return np.zeros(X.matrix.shape[0])
    if type(X.matrix) is np.ndarray and basis.size > _BLAS_ENTRIES:
        with np.errstate(over="ignore", invalid="ignore"):
            parts = (a @ basis for _, a in dense_chunks(X, mean, np.ones(len(X.matrix))))
            return np.concatenate([np.einsum("ir,ir->i", t, t) for t in parts])
    data = _core.Data(X.design, None, weights)
    return _core.squared_lengths(X.run(n_jobs), data, mean, np.ascontiguousarray(basis))


def column_sums(
    X: Features, mean: Array, values: Array, n_jobs: int | None, weights: Array | None = None
) -> Array:
    """The sum of values[i] * (1, x[i] - mean), in a row for each column of a matrix of values.
    They must be zero where the weights are."""
    data = _core.Data(X.design, np.ascontiguousarray(values), weights)
    sums = _core.column_sums(X.run(n_jobs), data, mean)
    return sums[0] if values.ndim == 1 else sums


class Whitening(NamedTuple):
    """Columns t = (1, x - mean) @ basis whose weighted Gram matrix is the identity."""

    mean: Array
    basis: Array  # (1 + columns, rank), with a row of zeros for each column that is left out
    intercept: bool
    dependent: Array  # the indices of the columns that depend on earlier ones
    null: Array  # (columns, dependent): each such column less its combination of the earlier
    spreads: Array | None  # of the columns about `mean`, if any is dependent

    def chunks(self, X: Features, factors: Array, copies: int) -> Iterator[tuple[slice, Array]]:
        """The rows of t times their factors."""
        for some, centred in dense_chunks(X, self.mean, factors, copies):
            yield some, centred @ self.basis

    def without_dependent(self, coef: Array) -> Array:
        """The same fit with zeros for the dependent columns. Rows have the intercept first."""
        if not len(self.dependent):
            return coef
        move = coef[:, 1 + self.dependent] @ self.null.T
        return coef - np.column_stack([-move @ self.mean, move])

    def dependences(self) -> Array:
        """`null` for (1, x - mean), without its rounding, each scaled to its largest part."""
        scaled = np.zeros((len(self.basis), len(self.dependent)))
        if self.spreads is not None:
            sizes = np.abs(self.null) * self.spreads[:, None]
            largest = sizes.max(axis=0)
            scaled[1:] = np.where(sizes < 1e-6 * largest, 0, self.null)
            scaled /= np.where(largest > 0, largest, 1)
        return scaled

    def gram_factor(self, X: Features, weights: Array, n_jobs: int | None) -> tuple[Array, int]:
        """K with K K' = sum(weights[i] * t[i] t[i]'), and the rank of the rows that have weight."""
        if not np.count_nonzero(weights):
            return np.zeros(self.basis.shape[::-1]), 0
        data = _core.Data(X.design, weights, weights)  # the target plays no part
        run = X.run(n_jobs)
        _, factor, _, rank = _factor_gram(run, X, data, weights, self.intercept, n_jobs, self.mean)
        if self.basis.shape[1] < len(self.mean) + self.intercept:  # count only the columns in use
            used = np.count_nonzero(self.basis[1:], axis=1) > 0
            cholesky = _refactored(factor[1:, 1:] * used, np.zeros(len(used)), n_jobs)[0]
            rank = int(np.count_nonzero(cholesky.diagonal())) + self.intercept
        return self.basis.T.dot(factor.T), rank

    def spans_constant(self, X: Features, weights: Array | None, n_jobs: int | None) -> bool:
        """Whether some combination of the columns is 1 in every row. The weights are those that
        the columns were whitened by."""
        if self.intercept:
            return True
        counts = np.ones(X.matrix.shape[0]) if weights is None else weights
        along = column_sums(X, self.mean, counts, n_jobs, weights) @ self.basis
        if not along @ along > (1 - 1e-6) * counts.sum():
            return False
        miss = self.basis @ along
        miss[0] = -1
        worst = squared_lengths(X, self.mean, miss[:, None], n_jobs, weights)[counts > 0].max()
        return bool(worst**0.5 <= 1e-9 + 8 * input_rounding(X))


def _refactored(matrix: Array, target: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """R and Q' target, for matrix = Q R."""
    data = _core.Data(read_features(matrix).design, target, None)
    _, factor, projection, _ = _core.factor_gram(new_run(n_jobs), data, False, CHOLESKY_ERROR)
    return factor[1:, 1:], projection[1:]


def _refined(
    factor: Array, data: _core.Data, mean: Array, total: float, n_jobs: int | None
) -> Array:
    """The factor R of nearly dependent columns, to the accuracy of QR, while X stays sparse.

    Rounding in X'WX leaves the Gram matrix M of X R⁻¹ short of the identity, but only in columns
    where R⁻¹ is large. Those are computed again from X, and chol(M) R is then the better factor.
    """
    kept, inverse = invert_factor(factor)
    sizes = np.hypot(row_lengths(factor.T), mean * math.sqrt(total))[kept]
    errors = np.finfo(np.float64).eps * row_lengths(inverse.T * sizes) ** 2
    if not len(poor := np.flatnonzero(errors > CHOLESKY_ERROR)):
        return factor
    basis = np.zeros((1 + len(factor), len(poor)))
    basis[1 + kept] = inverse[:, poor]
    gram = np.eye(len(kept))
    gram[poor] = _core.gram_products(new_run(n_jobs), data, mean, basis)[:, 1 + kept] @ inverse
    gram[:, poor] = gram[poor].T
    refined = np.zeros_like(factor)
    refined[kept] = scipy.linalg.cholesky(gram) @ factor[kept]
    return refined


def is_mostly_zeros(X: Features) -> bool:
    """Whether QR, which writes every row out in full, would cost far more than X'WX."""
    matrix, (rows, columns) = X.matrix, X.matrix.shape
    if type(matrix) is np.ndarray or rows * columns**2 < _COSTLY_QR:
        return False
    return 4 * (len(matrix.parts) if type(matrix) is Table else matrix.nnz / rows) < columns


def _factor_gram(
    run: _core.Run,
    X: Features,
    data: _core.Data,
    weights: Array | None,
    intercept: bool,
    n_jobs: int | None,
    centre: Array | None = None,
) -> tuple[Array, Array, Array, int]:
    """`_core.factor_gram`, which for a sparse X is refined in place of the engine's dense QR."""
    if not is_mostly_zeros(X):
        return _core.factor_gram(run, data, intercept, CHOLESKY_ERROR, centre)
    found = centre, whole, _, _ = _core.factor_gram(run, data, intercept, _REFINABLE_ERROR, centre)
    mean = centre + whole[0, 1:] / whole[0, 0] if intercept else centre
    total = X.matrix.shape[0] if weights is None else _core.total(weights)
    whole[1:, 1:] = _refined(whole[1:, 1:], data, mean, total, n_jobs)
    return found


def whiten(
    rows: Data,
    target: Array,
    weights: Array | None,
    intercept: bool,
    n_jobs: int | None,
    fixed: Array | None = None,
) -> tuple[Whitening, float]:
    """Also gives the weighted sum of squares of `target` that the columns explain. Those that
    `fixed` marks are left out."""
    data = _core.Data(rows.X.design, target, weights)
    run = rows.run(n_jobs)
    mean, whole, projection, _ = _factor_gram(run, rows.X, data, weights, intercept, n_jobs)
    factor = whole[1:, 1:]  # of the centred columns, without the intercept
    if fixed is not None:
        factor[:], projection[1:] = _refactored(factor * ~fixed, projection[1:], n_jobs)
    explained = _core.dot(projection, projection)

    kept, basis = invert_factor(whole)
    if len(kept) < len(whole):
        basis, inverse = np.zeros((len(whole), len(kept))), basis
        basis[kept] = inverse
    if len(kept) == intercept + len(factor):
        return Whitening(mean, basis, intercept, _NO_COLUMNS, basis[1:, :0], None), explained
    left_out = factor.diagonal() == 0
    dependent = np.flatnonzero(left_out if fixed is None else left_out & ~fixed)
    null = -basis[1:] @ whole[np.ix_(kept, 1 + dependent)]
    null[dependent, np.arange(len(dependent))] = 1
    total = len(target) if weights is None else _core.total(weights)
    spreads = row_lengths(factor.T) / np.sqrt(total)
    return Whitening(mean, basis, intercept, dependent, null, spreads), explained
