"""Robust covariances: the sum of the outer products of the rows' or the clusters' gradients,
between two inverses of the information."""

import numpy as np

from fastreg._data.input import Array, Features
from fastreg._data.rows import Rows
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.covariance import Whitening, by_score, triangular_root
from fastreg._inference.information import Information

_POWERS = {"HC2": 1, "HC3": 2}  # of 1 / (1 - leverage), in a row's squared gradient


def robust_root(
    info: Information, rows: Rows, frequency: bool, cov_type: str, n_jobs: int | None
) -> Array:
    """A root of HC0, HC2 or HC3, on the whitened columns."""
    weights, slopes = rows.weights, info.slopes
    precision = None if frequency else weights
    if precision is not None:
        slopes = slopes * precision[:, None]
    if (power := _POWERS.get(cov_type)) and info.root is None:
        slopes = slopes * _free_share(info, rows, precision, n_jobs) ** (-power / 2)
    elif power:
        slopes = _softmax_corrected(info, rows, slopes, precision, power)
    if frequency and weights is not None:
        slopes = slopes * np.sqrt(weights)[:, None]
    filling = None if info.root is not None else _by_engine(rows.X, info.whitening, slopes, n_jobs)
    if filling is None:
        filling = _by_chunks(rows.X, info.whitening, slopes)
    return _sandwiched(info, filling)


def clustered_root(
    info: Information, rows: Rows, codes: Array, count: int, n_jobs: int | None
) -> Array:
    """The same for clusters. `codes` gives each row's, of `count`."""
    X, weights, whitening = rows.X, rows.weights, info.whitening
    parts = []
    for slopes in info.slopes.T:
        weighted = np.ascontiguousarray(slopes) if weights is None else slopes * weights
        data = _core.Data(X.design, weighted, weights)
        sums = _core.cluster_sums(new_run(n_jobs), data, whitening.mean, codes, count)
        parts.append(sums @ whitening.basis)
    gradients = np.concatenate(parts, axis=1)
    few = count <= gradients.shape[1]
    return _sandwiched(info, gradients.T if few else _root_of(gradients.T @ gradients))


def _sandwiched(info: Information, filling: Array) -> Array:
    return filling if info.root is None else info.root @ (info.root.T @ filling)


def _root_of(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))


def _by_engine(
    X: Features, whitening: Whitening, slopes: Array, n_jobs: int | None
) -> Array | None:
    """For one score, the filling is the Gram matrix with the squared slopes as weights. None if
    under those a column seems dependent, since the engine then leaves out what remains of it."""
    basis, unit = whitening.basis, np.abs(slopes).max()
    if not 0 < unit < np.inf:
        return None
    weights, intercept = np.square(slopes[:, 0] / unit), whitening.has_intercept
    data = _core.Data(X.design, np.zeros(len(weights)), weights)
    mean = data.measure(new_run(n_jobs), intercept)
    root = triangular_root(data, 0, intercept, n_jobs)[1]
    if np.count_nonzero(root.diagonal()) + intercept < basis.shape[1]:
        return None
    filling = np.zeros(basis.shape)
    filling[1:] = root @ basis[1:]
    if intercept:
        filling[0] = weights.sum() ** 0.5 * (basis[0] + (mean - whitening.mean) @ basis[1:])
    return unit * filling.T


def _by_chunks(X: Features, whitening: Whitening, slopes: Array) -> Array:
    size = slopes.shape[1] * whitening.basis.shape[1]
    total = np.zeros((size, size))
    for some, t in whitening.chunks(X, np.count_nonzero(slopes, axis=1) > 0, slopes.shape[1]):
        gradients = by_score(slopes[some], t)
        total += gradients.T @ gradients
    return _root_of(total)


def _one_minus(leverage: Array, first_row: int) -> Array:
    free = 1 - leverage
    if free.min() < 1e-9:
        raise ValueError(
            f"Row {first_row + free.min(axis=1).argmin()} alone decides a coefficient (its "
            'leverage is 1), so HC2 and HC3 are undefined. Drop it, or use cov_type="HC1".'
        )
    return free


def _free_share(
    info: Information, rows: Rows, precision: Array | None, n_jobs: int | None
) -> Array:
    """1 - each row's leverage, for one score."""
    whitening = info.whitening
    leverage = whitening.squared_lengths(rows.X, whitening.basis, n_jobs, rows.weights)
    if rows.weights is not None:
        leverage[rows.weights == 0] = 0
    for factor in info.curvature, precision:
        if factor is not None:
            leverage *= factor
    return _one_minus(leverage[:, None], 0)


def _softmax_corrected(
    info: Information, rows: Rows, slopes: Array, precision: Array | None, power: int
) -> Array:
    """(I - W V)**(-power / 2) times each row's slopes, where W is its curvature and V the
    covariance of its scores."""
    assert info.root is not None and info.curvature is not None
    scores, corrected = slopes.shape[1], np.empty_like(slopes)
    counted = np.ones(rows.count) if rows.weights is None else rows.weights > 0
    for some, t in info.whitening.chunks(rows.X, counted, scores):
        spread = np.stack([t @ part for part in np.split(info.root, scores)], axis=1)
        covariance, p = spread @ spread.mT, info.curvature[some]
        # W = L L', which turns the power into one of the symmetric L' V L.
        u, rest = np.sqrt(p), 1 + np.sqrt(np.maximum(1 - p.sum(axis=1), 0))
        L = u[:, :, None] * (np.eye(scores) - u[:, :, None] * (u / rest[:, None])[:, None])
        if precision is not None:
            L *= np.sqrt(precision[some])[:, None, None]
        leverage, vectors = np.linalg.eigh(L.mT @ covariance @ L)
        free, L = _one_minus(leverage, some.start), L @ vectors
        # This is (free**(-power / 2) - 1) / leverage.
        gain = 1 / (free if power == 2 else free + np.sqrt(free))
        own = slopes[some, :, None]
        corrected[some] = (own + (L * gain[:, None]) @ (L.mT @ (covariance @ own)))[:, :, 0]
    return corrected
