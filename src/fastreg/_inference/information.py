"""The derivatives of a fit's likelihood, which its standard errors come from."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import xlogy

from fastreg._data.input import Array
from fastreg._data.rows import Rows
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.covariance import Whitening, by_score, invert_root, whiten
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg._solvers.glm import null_deviance


class Information(NamedTuple):
    """On columns whitened by the curvature or, for softmax, by the weights."""

    whitening: Whitening
    aliased: Array
    root: Array | None  # of the inverse information; None for the identity
    slopes: Array  # (rows, scores), for a weight of 1
    curvature: Array | None  # the same, or None for ones; for softmax, the probabilities
    decrement: float  # the deviance that a Newton step would gain
    deviance: float
    null_deviance: float
    pearson: float


def _weighted_dot(a: Array, b: Array, weights: Array | None) -> float:
    b = b if weights is None else b * weights
    # For long vectors BLAS would wake its threads, which then spin against the engine's.
    return float(a.dot(b) if len(a) < 2**13 else np.einsum("i,i", a, b))


def _largest(values: Array, weights: Array | None) -> float:
    counted = values if weights is None else values[weights > 0]
    return float(np.abs(counted).max())


def _working_values(
    family: Family, rows: Rows, z: Array, n_jobs: int | None
) -> tuple[Array, Array]:
    """Each row's residual on the scale of its score z, and its curvature."""
    design = _core.dense_design(z[:, None])
    mean = _core.predict_linked(new_run(n_jobs), design, np.ones(1), 0, None, family.link)
    gain, spread = LINKS[family.link].mean_derivative(z), family.deviation(mean)
    working, curvature = (rows.y - mean) / gain, (gain / spread) ** 2
    # A row whose mean has rounded to the end of its range carries no information.
    live = (spread > 0) & (gain != 0)
    if rows.weights is not None:
        live &= rows.weights > 0
    working[~live] = curvature[~live] = 0
    return working, curvature


def _squares_about_mean(rows: Rows, intercept: bool) -> float:
    """The null deviance of least squares, which needs no fit."""
    y, weights = rows.y if rows.offset is None else rows.y - rows.offset, rows.weights
    if intercept:
        y = y - y[0 if weights is None else weights.argmax()]  # a constant leaves exact zeros
        y -= rows.with_y(y).mean()
    return _weighted_dot(y, y, weights)


def one_score_information(model: Any, family: Family, rows: Rows, coef: Array) -> Information:
    """`coef` has the intercept first."""
    intercept, n_jobs, weights = bool(model.fit_intercept), model.n_jobs, rows.weights
    z = _core.predict_linked(
        new_run(n_jobs), rows.X.design, coef[1:], coef[0], rows.offset, "identity"
    )
    if family.is_linear:
        working = slopes = rows.y - z if weights is None else (rows.y - z) * (weights > 0)
        curvature, full = None, weights
    else:
        working, curvature = _working_values(family, rows, z, n_jobs)
        slopes, full = working * curvature, curvature if weights is None else curvature * weights
    whitening, decrement, aliased = whiten(rows.X, working, full, intercept, n_jobs)
    pearson, total = _weighted_dot(working, slopes, weights), rows.total_weight()

    # Coefficients rounded to float64 miss the optimum by the rounding of their largest term.
    rounding = 1e-14 * _largest(rows.y if family.is_linear else z, weights)
    rounding += 1e-15 * (abs(coef[0]) + np.abs(coef[1:]) @ np.abs(whitening.mean))
    decrement -= rounding * rounding * (rows.count if full is None else full.sum())

    if family.is_linear:
        deviance, null = pearson, _squares_about_mean(rows, intercept)
    else:
        deviance = total * family.mean_deviance(rows, coef, n_jobs)
        if intercept:
            null = total * null_deviance(family, rows, n_jobs)
        else:
            null = total * family.mean_deviance(rows, np.zeros(len(coef)), n_jobs)
    return Information(
        whitening, aliased, None, slopes[:, None], curvature, decrement, deviance, null, pearson
    )


def _softmax_derivatives(
    rows: Rows, whitening: Whitening, p: Array, slopes: Array, weights: Array
) -> tuple[Array, Array]:
    """The Hessian and gradient on whitened columns. p and the slopes omit the first class."""
    scores, rank = p.shape[1], whitening.basis.shape[1]
    hessian, gradient = np.zeros((scores * rank, scores * rank)), np.zeros((scores, rank))
    own = np.zeros((scores * rank, rank))
    roots = np.sqrt(weights)
    for some, t in whitening.chunks(rows.X, roots, scores):
        weighted = by_score(p[some], t)
        hessian -= weighted.T @ weighted
        own += weighted.T @ t
        gradient += (slopes[some] * roots[some, None]).T @ t
    return hessian + scipy.linalg.block_diag(*np.split(own, scores)), gradient.ravel()


def softmax_information(model: Any, rows: Rows) -> Information:
    """Of each later class against the first. y is the index of the class."""
    y, intercept = rows.y.astype(np.intp), bool(model.fit_intercept)
    weights = np.ones(rows.count) if rows.weights is None else rows.weights
    logs = model.predict_log_proba(rows.X)
    p, classes = np.exp(logs[:, 1:]), logs.shape[1]
    slopes = (y[:, None] == np.arange(1, classes)) - p
    whitening, _, aliased = whiten(rows.X, np.zeros(len(y)), rows.weights, intercept, model.n_jobs)
    hessian, gradient = _softmax_derivatives(rows, whitening, p, slopes, weights)
    root = invert_root(scipy.linalg.cholesky(hessian))[1]
    totals = np.bincount(y, weights, classes)
    shares = totals / totals.sum() if intercept else 1 / classes
    deviance, null = -2 * weights @ logs[np.arange(len(y)), y], -2 * xlogy(totals, shares).sum()
    decrement = np.sum((gradient @ root) ** 2)
    return Information(whitening, aliased, root, slopes, p, decrement, deviance, null, math.nan)
