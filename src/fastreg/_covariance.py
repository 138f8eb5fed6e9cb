"""The covariance of fitted coefficients, worked out on whitened columns to keep its digits."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastreg import _core
from fastreg._input import Array, Features, numeric_copy
from fastreg._runtime import new_run

_ROOT_ERROR = 1e-11
_CHUNK_ENTRIES = 2**19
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
    kept = np.flatnonzero(root.diagonal())
    square = root[np.ix_(kept, kept)]
    return kept, scipy.linalg.lapack.dtrtri(square)[0] if len(kept) else square


class Whitening(NamedTuple):
    """Columns t = (1, x - mean) @ basis whose weighted Gram matrix is the identity."""

    mean: Array
    basis: Array  # (1 + columns, rank); without an intercept its first row is zero
    null: Array  # the same for the dependences among the columns, each scaled to its largest term
    rounding: float = _EPSILON  # of the values in X, relatively

    def uncentred(self, matrix: Array) -> Array:
        """Coefficients of (1, x - mean), in columns, as coefficients of (1, x)."""
        return np.vstack([matrix[0] - np.einsum("j,jr->r", self.mean, matrix[1:]), matrix[1:]])

    def leeway(self, X: Features) -> Array:
        """How far a row of X may depart from each dependence, and still be one that obeys it."""
        terms = np.abs(self.null[1:])
        rounding = (
            4 * max(self.rounding, _rounding(X)) * np.einsum("j,jd->d", np.abs(self.mean), terms)
        )
        # A constant column has no spread to measure a departure against.
        return rounding + 1e-5 * (np.count_nonzero(terms, axis=0) > 1)

    def chunks(self, X: Features, width: int = 1) -> Iterator[tuple[slice, Array]]:
        """(1, x - mean), for as many rows at a time as suits `width` copies of them."""
        matrix = numeric_copy(X).matrix
        matrix = matrix.tocsr() if sp.issparse(matrix) else matrix
        step = max(64, _CHUNK_ENTRIES // (width * len(self.basis)))
        for start in range(0, matrix.shape[0], step):
            part = matrix[start : start + step]
            centred = np.ones((part.shape[0], len(self.basis)))
            np.subtract(part.toarray() if sp.issparse(part) else part, self.mean, centred[:, 1:])
            yield slice(start, start + step), centred


def whiten(
    X: Features, target: Array, weights: Array | None, intercept: bool, n_jobs: int | None
) -> tuple[Whitening, float, Array]:
    """Also gives the weighted sum of squares of `target` that the columns explain, and which
    terms take part in a dependence."""
    data = _core.Data(X.design, target, weights)
    mean = data.measure(new_run(n_jobs), intercept) * intercept
    (coef,), root = triangular_root(data, 0, intercept, n_jobs)
    total = len(target) if weights is None else weights.sum()
    level = intercept * np.average(target, weights=weights)
    explained = total * level**2 + np.sum(np.einsum("ij,j->i", root, coef[1:]) ** 2)

    (kept, inverse), dropped = invert_root(root), np.flatnonzero(root.diagonal() == 0)
    basis = np.zeros((1 + len(root), intercept + len(kept)))
    basis[0, :intercept] = total**-0.5
    basis[1 + kept, intercept:] = inverse

    # A term takes part in a dependence if it adds more to it than rounding could.
    null = np.zeros((1 + len(root), len(dropped)))
    null[1 + kept] = -np.einsum("ik,kd->id", inverse, root[np.ix_(kept, dropped)])
    null[1 + dropped, np.arange(len(dropped))] = 1
    sizes = np.abs(null[1:]) * np.hypot.reduce(root)[:, None] / np.sqrt(total)
    null[1:][sizes < 1e-6 * sizes.max(axis=0)] = 0
    null /= np.where(sizes.any(axis=0), sizes.max(axis=0), 1)
    whitening = Whitening(mean, basis, null, _rounding(X))
    aliased = np.count_nonzero(null, axis=1) > 0
    offsets = np.einsum("j,jd->d", np.abs(mean), np.abs(null[1:]))
    aliased[0] = np.any(np.abs(whitening.uncentred(null)[0]) > 1e-6 * (offsets + sizes.any(axis=0)))
    return whitening, float(explained), aliased


def _by_score(values: Array, t: Array) -> Array:
    """Each row's Kronecker product."""
    return (values[:, :, None] * t[:, None, :]).reshape(len(t), -1)


def softmax_information(
    X: Features, whitening: Whitening, p: Array, slopes: Array, weights: Array
) -> tuple[Array, Array]:
    """The Hessian and gradient on whitened columns. p and the slopes omit the first class."""
    scores, rank = p.shape[1], whitening.basis.shape[1]
    hessian, gradient = np.zeros((scores * rank, scores * rank)), np.zeros((scores, rank))
    own = np.zeros((scores * rank, rank))
    for rows, centred in whitening.chunks(X, scores):
        root = np.sqrt(weights[rows])[:, None]
        t = (centred * root) @ whitening.basis
        weighted = _by_score(p[rows], t)
        hessian -= weighted.T @ weighted
        own += weighted.T @ t
        gradient += (slopes[rows] * root).T @ t
    return hessian + scipy.linalg.block_diag(*np.split(own, scores)), gradient.ravel()


def _free_of(leverage: Array, rows: slice) -> Array:
    free = 1 - leverage
    if free.min() < 1e-9:
        raise ValueError(
            f"Row {rows.start + free.min(axis=1).argmin()} alone decides a coefficient (its "
            'leverage is 1), so HC2 and HC3 are undefined. Drop it, or use cov_type="HC1".'
        )
    return free


def leverage_corrected(slopes: Array, curvature: Array, power: int, rows: slice, t: Array) -> Array:
    """The slopes of some rows with one score, over (1 - leverage)**(power / 2)."""
    leverage = curvature[rows] * np.einsum("ir,ir->i", t, t)
    return slopes[rows] * _free_of(leverage[:, None], rows) ** (-power / 2)


def softmax_corrected(
    slopes: Array, p: Array, precision: Array, root: Array, power: int, rows: slice, t: Array
) -> Array:
    """The same for softmax: (I - W V)**(-power / 2) times the slopes, where W is a row's curvature
    and V the covariance of its scores. `root` is that of the inverse information."""
    scores, u = p.shape[1], np.sqrt(p[rows])
    spread = np.stack([t @ part for part in np.split(root, scores)], axis=1)
    covariance = spread @ spread.mT
    # W = L L', which turns the power into one of the symmetric L' V L.
    rest = 1 + np.sqrt(np.maximum(1 - p[rows].sum(axis=1), 0))
    L = u[:, :, None] * (np.eye(scores) - u[:, :, None] * (u / rest[:, None])[:, None])
    L *= np.sqrt(precision[rows])[:, None, None]
    leverage, vectors = np.linalg.eigh(L.mT @ covariance @ L)
    free, L = _free_of(leverage, rows), L @ vectors
    gain = 1 / (free if power == 2 else free + np.sqrt(free))  # (free**(-power / 2) - 1) / leverage
    own = slopes[rows, :, None]
    return (own + (L * gain[:, None]) @ (L.mT @ (covariance @ own)))[:, :, 0]


def sandwich_filling(
    X: Features,
    whitening: Whitening,
    slopes: Array,
    counts: Array,
    correct: Callable[[slice, Array], Array] | None = None,
    clusters: Array | None = None,
) -> Array:
    """The sum of the outer products of the rows' (or clusters') gradients on whitened columns.

    A row has the gradient `slopes` and occurs `counts` times. `correct` gives the slopes of some
    rows in place of those, from their whitened columns.
    """
    size = slopes.shape[1] * whitening.basis.shape[1]
    total = np.zeros((size if clusters is None else clusters.max() + 1, size))
    for rows, centred in whitening.chunks(X, slopes.shape[1]):
        t = (centred * (counts[rows, None] > 0)) @ whitening.basis
        factor: Any = counts[rows] if clusters is not None else np.sqrt(counts[rows])
        own = slopes[rows] if correct is None else correct(rows, t)
        gradients = _by_score(own * factor[:, None], t)
        if clusters is None:
            total += gradients.T @ gradients
        else:
            present, local = np.unique(clusters[rows], return_inverse=True)
            members = sp.csc_array((np.ones(len(t)), local, np.arange(len(t) + 1)))
            total[present] += members @ gradients
    return total if clusters is None else total.T @ total
