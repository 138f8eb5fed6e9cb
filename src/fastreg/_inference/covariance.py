"""The covariance of fitted coefficients, worked out on whitened columns to keep its digits."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastreg._data.input import Array, Features, by_rows, not_finite_error, numeric_copy
from fastreg._data.rows import Rows
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

_ROOT_ERROR = 1e-11
_CHUNK_ENTRIES = 2**19
_BLAS_ENTRIES = 2**16  # of a basis, from which BLAS multiplies dense rows by it sooner
_EPSILON = 2.0**-52


def _rounding(X: Features) -> float:
    return 2.0**-23 if getattr(X.matrix, "dtype", None) == np.float32 else _EPSILON


def triangular_root(
    data: _core.Data, alpha: float, intercept: bool, n_jobs: int | None
) -> tuple[Array, Array]:
    """Least-squares coefficients, and the triangular R with R'R = X'WX + alpha for centred X."""
    found = _core.least_squares(
        new_run(n_jobs), data, alpha, intercept, "cholesky", True, _ROOT_ERROR
    )
    assert found is not None and found[2] is not None
    return found[0], found[2]


def invert_root(root: Array) -> tuple[Array, Array]:
    """The columns that do not depend on earlier ones, and the inverse of R on those."""
    kept = root.diagonal().nonzero()[0]
    square = root if len(kept) == len(root) else root[np.ix_(kept, kept)]
    return kept, scipy.linalg.lapack.dtrtri(square)[0] if len(kept) else square


class Whitening(NamedTuple):
    """Columns t = (1, x - mean) @ basis whose weighted Gram matrix is the identity."""

    mean: Array
    basis: Array  # (1 + columns, rank); without an intercept its first row is zero
    null: Array  # the same for the dependences among the columns, each scaled to its largest term
    rounding: float = _EPSILON  # of the values in X, relatively

    @property
    def has_intercept(self) -> bool:
        return bool(self.basis.size and self.basis[0, 0])

    def uncentred(self, matrix: Array) -> Array:
        """Coefficients of (1, x - mean), in columns, as coefficients of (1, x)."""
        result = matrix.copy()
        result[0] -= self.mean @ matrix[1:]
        return result

    def squared_lengths(
        self, X: Features, basis: Array, n_jobs: int | None, weights: Array | None = None
    ) -> Array:
        """Of each row of (1, x - mean) @ basis. X must be finite."""
        if not basis.size:
            return np.zeros(X.matrix.shape[0])
        if type(X.matrix) is np.ndarray and basis.size > _BLAS_ENTRIES:
            chunks = self._replace(basis=basis).chunks(X, np.ones(len(X.matrix)), 1)
            with np.errstate(over="ignore", invalid="ignore"):
                return np.concatenate([np.einsum("ir,ir->i", t, t) for _, t in chunks])
        data = _core.Data(X.design, None, weights)
        try:
            return _core.squared_lengths(
                new_run(n_jobs), data, self.mean, np.ascontiguousarray(basis)
            )
        except _core.NotFinite:
            raise not_finite_error(X) from None

    def breaks_dependence(self, X: Features, n_jobs: int | None) -> Array:
        """Whether each row of X departs from the fit's dependences by more than rounding."""
        terms = np.abs(self.null[1:])
        leeway = 4 * max(self.rounding, _rounding(X)) * (np.abs(self.mean) @ terms)
        # A constant column has no spread to measure a departure against.
        leeway += np.where(np.count_nonzero(terms, axis=0) > 1, 1e-5, 1e-300)
        return ~(self.squared_lengths(X, self.null / leeway, n_jobs) <= len(leeway))

    def chunks(self, X: Features, factors: Array, width: int) -> Iterator[tuple[slice, Array]]:
        """The rows of t times their factors, as many at a time as suits `width` copies of them."""
        matrix = by_rows(numeric_copy(X)).matrix
        step = max(64, _CHUNK_ENTRIES // (width * len(self.basis)))
        for start in range(0, matrix.shape[0], step):
            some = slice(start, start + step)
            part = matrix[some]
            centred = np.ones((part.shape[0], len(self.basis)))
            np.subtract(part.toarray() if sp.issparse(part) else part, self.mean, centred[:, 1:])
            yield some, (centred * factors[some, None]) @ self.basis


def by_score(values: Array, t: Array) -> Array:
    """Each row's Kronecker product."""
    return (values[:, :, None] * t[:, None, :]).reshape(len(t), -1)


def whiten(
    X: Features, target: Array, weights: Array | None, intercept: bool, n_jobs: int | None
) -> tuple[Whitening, float, Array]:
    """Also gives the weighted sum of squares of `target` that the columns explain, and which
    terms take part in a dependence."""
    data = _core.Data(X.design, target, weights)
    mean = data.measure(new_run(n_jobs), intercept)
    mean = mean if intercept else np.zeros(len(mean))
    coef, root = triangular_root(data, 0, intercept, n_jobs)
    total, moved = len(target) if weights is None else weights.sum(), root @ coef[0, 1:]
    level = Rows(X, target, weights).mean() if intercept else 0
    explained = float(total * level * level + moved @ moved)

    kept, inverse = invert_root(root)
    basis = np.zeros((1 + len(root), intercept + len(kept)))
    basis[0, :intercept] = total**-0.5
    if len(kept) == len(root):
        basis[1:, intercept:] = inverse
        null, aliased = np.zeros((len(basis), 0)), np.zeros(len(basis), bool)
    else:
        basis[1 + kept, intercept:] = inverse
        null, aliased = _dependences(root, kept, inverse, mean, total)
    return Whitening(mean, basis, null, _rounding(X)), explained, aliased


def _dependences(
    root: Array, kept: Array, inverse: Array, mean: Array, total: float
) -> tuple[Array, Array]:
    """`Whitening.null`, and whether each term takes part in a dependence."""
    dropped = np.flatnonzero(root.diagonal() == 0)
    null = np.zeros((1 + len(root), len(dropped)))
    slopes = null[1:]
    slopes[kept] = -inverse @ root[np.ix_(kept, dropped)]
    slopes[dropped, np.arange(len(dropped))] = 1
    # A term takes part if it adds more to the dependence than rounding could.
    sizes = np.abs(slopes) * lengths(root.T)[:, None] / np.sqrt(total)
    largest = sizes.max(axis=0)
    slopes[sizes < 1e-6 * largest] = 0
    slopes /= np.where(largest > 0, largest, 1)
    aliased = np.count_nonzero(null, axis=1) > 0
    offsets = np.abs(mean) @ np.abs(slopes)
    aliased[0] = np.any(np.abs(mean @ slopes) > 1e-6 * (offsets + (largest > 0)))
    return null, aliased


def lengths(matrix: Array) -> Array:
    """Of its rows, also where their squares are beyond float64."""
    if matrix.size < 1000:
        return np.hypot.reduce(matrix, axis=1, initial=0)
    units = np.maximum(np.abs(matrix).max(axis=1), 1e-300)  # quicker for many
    return units * np.linalg.norm(matrix / units[:, None], axis=1)
