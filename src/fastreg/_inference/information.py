"""The gradients and the Fisher information of a fit, which its standard errors come from."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._inference.covariance import (
    Whitening,
    column_sums,
    is_mostly_zeros,
    row_kronecker,
    whiten,
)
from fastreg._inference.estimates import BOUNDARY, NEGLIGIBLE_SHARE, SEPARATED
from fastreg._problem.family import NEAR_END, Family
from fastreg._problem.problem import mean_deviance

# A row far on the wrong side has a gradient but next to no curvature. Giving it this much of its
# gradient keeps their ratio, the working residual, within what least squares can add up.
_LEAST_CURVATURE = 1e-12
# On whitened columns, one row among n gives a direction a curvature of about 1 / n.
_NO_CURVATURE = 1e-12


class Fit(NamedTuple):
    """Coefficients, and how they were found."""

    coef: Array  # a row for each output, with the intercept first
    intercept: bool
    n_jobs: int | None
    converged: bool = True
    on_bound: Array | None = None  # whether a bound holds each column's coefficient, if any does
    extras: tuple[float, ...] = ()  # the parameters that follow the coefficients


class Information(NamedTuple):
    """On whitened columns, with a block of them for each output."""

    whitening: Whitening
    inverse_factor: Array | None  # F with F F' = the inverse information; None for the identity
    gradients: Array  # (rows, outputs): of the log density by the linear predictor, for weight 1
    curvature: Array | None  # of each row, or None for ones; for softmax, the probabilities
    decrement: float  # the deviance that a Newton step would gain
    deviance: float
    pearson: float
    rank: int  # how many coefficients the fit had to estimate
    has_constant: bool
    defects: dict[str, Array]  # as in `Estimates`, at a scale of 1
    # Gives the part of the decrement that the coefficients' rounding can explain. Few fits need it.
    rounding: Callable[[], float] = lambda: 0.0
    # (rows, extras): by the parameters that follow the coefficients, such as a precision. They have
    # the last rows of `inverse_factor`.
    extra_gradients: Array | None = None
    # What absorbed effects add to each row's leverage, divided by its weight and its curvature.
    effect_leverages: Array | None = None

    @property
    def all_gradients(self) -> Array:
        extras = self.extra_gradients
        return self.gradients if extras is None else np.hstack([self.gradients, extras])

    def unwhitened(self, matrix: Array) -> Array:
        """Directions on the whitened columns, as directions on (1, x - mean)."""
        return _unwhitened(self.whitening, self.gradients.shape[1], matrix)


def _unwhitened(whitening: Whitening, outputs: int, matrix: Array) -> Array:
    basis, count = whitening.basis, matrix.shape[1]
    size = outputs * basis.shape[1]
    if outputs == 1 and size == len(matrix):
        return basis.dot(matrix)
    blocks = basis @ matrix[:size].reshape(outputs, basis.shape[1], count)
    return np.vstack([blocks.reshape(outputs * len(basis), count), matrix[size:]])


def weighted_dot(a: Array, b: Array, weights: Array | None) -> float:
    return _core.dot(a, b if weights is None else b * weights)


def _largest(values: Array, weights: Array | None) -> float:
    return _core.largest_size(values if weights is None else values[weights > 0])


def _typical_error(curvatures: Array) -> float:
    return float(np.median(curvatures)) ** -0.5 if len(curvatures) else 1.0


def _restricted(
    plain: Whitening, rows: Data, fit: Fit, curvature: Array, vanishing: Array, fixed: Array
) -> tuple[Whitening, Array, dict[str, Array]]:
    """Columns whitened by the curvature, for just the directions that move some row inside the
    range; such a basis of the directions in which the gradient is zero; and the defects.

    A separated direction moves only the `vanishing` rows, whose means have run to the end of their
    range. A row that is `fixed` on the boundary has a gradient, and infinite expected information.
    It counts for nothing here: taking its mean as known would make the errors far too small.
    """
    weights = rows.row_weights()

    def span(row_weights: Array) -> tuple[Array, Array]:
        """Orthonormal directions that move these rows, and those that do not."""
        factor, rank = plain.gram_factor(rows.X, row_weights, fit.n_jobs)
        vectors = np.linalg.svd(factor, full_matrices=False)[0]
        return vectors[:, :rank], vectors[:, rank:]

    factor = plain.gram_factor(rows.X, weights * curvature, fit.n_jobs)[0]

    def whitened(directions: Array) -> tuple[Array, Array]:
        axes, sizes, _ = np.linalg.svd(directions.T @ factor, full_matrices=False)
        return plain.basis @ (directions @ axes / sizes), sizes

    free, separated = span(weights * ~vanishing)
    stationary, bounded = free, free[:, :0]
    if fixed.any():
        bounded = span(weights * fixed)[0]
        stationary = free @ np.linalg.svd(free.T @ bounded)[0][:, bounded.shape[1] :]
        free = span(weights * ~(vanishing | fixed))[0]
    basis, sizes = whitened(free)
    error = _typical_error(sizes**2)
    defects = {
        SEPARATED: plain.basis @ separated * (error / NEGLIGIBLE_SHARE),
        BOUNDARY: plain.basis @ bounded * (error * NEGLIGIBLE_SHARE),
    }
    defects = {reason: found for reason, found in defects.items() if found.size}
    return plain._replace(basis=basis), whitened(stationary)[0] if fixed.any() else basis, defects


def family_information(family: Family, rows: Data, fit: Fit) -> Information:
    """Of a generalised linear model."""
    X, weights, n_jobs, coef = rows.X, rows.weights, fit.n_jobs, np.ascontiguousarray(fit.coef[0])
    z = rows.linear_predictor(coef, n_jobs)
    if family.is_linear:
        residuals = rows.y - z if weights is None else np.where(weights > 0, rows.y - z, 0)
        deviance = weighted_dot(residuals, residuals, weights)
        return row_information(rows, fit, residuals, None, deviance, rows.y)

    gradients, curvature = family.derivatives(rows.y, z)
    vanishing = fixed = None
    if family.bounds_predictor or not fit.converged:
        vanishing, fixed = family.rows_at_ends(rows, z)
        gradients[fixed] = curvature[fixed] = 0
    if weights is not None:
        gradients[weights == 0] = curvature[weights == 0] = 0
    deviance = rows.total_weight() * mean_deviance(family, rows, coef, n_jobs)
    if vanishing is None or fixed is None or not (vanishing.any() or fixed.any()):
        return row_information(rows, fit, gradients, curvature, deviance, z)

    plain = whiten(rows, np.zeros(rows.count), weights, fit.intercept, n_jobs, fit.on_bound)[0]
    whitening, stationary, defects = _restricted(plain, rows, fit, curvature, vanishing, fixed)
    weighted = gradients if weights is None else gradients * weights
    step = column_sums(X, plain.mean, weighted, n_jobs, weights) @ stationary
    return Information(
        whitening,
        inverse_factor=None,
        gradients=gradients[:, None],
        curvature=curvature,
        decrement=step @ step,
        deviance=deviance,
        pearson=weighted_dot(working_residuals(gradients, curvature), gradients, weights),
        rank=plain.basis.shape[1],
        has_constant=plain.spans_constant(X, weights, n_jobs),
        defects=defects,
    )


def working_residuals(gradients: Array, curvature: Array) -> Array:
    return gradients / np.maximum(curvature, 5e-324)


def row_information(
    rows: Data,
    fit: Fit,
    gradients: Array,
    curvature: Array | None,
    deviance: float,
    predictors: Array,
) -> Information:
    """Of any loss that is a sum over rows, from each row's derivatives by its linear predictor.
    Rows without weight must have zeros. Only the size of the `predictors` matters."""
    weights, working, full, pearson = rows.weights, gradients, rows.weights, deviance
    if curvature is not None:
        pearson = weighted_dot(working_residuals(gradients, curvature), gradients, weights)
        curvature = np.maximum(curvature, _LEAST_CURVATURE * np.abs(gradients))
        working = working_residuals(gradients, curvature)
        full = curvature if weights is None else curvature * weights
    whitening, decrement = whiten(rows, working, full, fit.intercept, fit.n_jobs, fit.on_bound)

    def rounding() -> float:
        # Coefficients rounded to float64 miss the optimum by the rounding of their largest term.
        coef = np.abs(fit.coef[0])
        terms = coef[0] + coef[1:].dot(np.abs(whitening.mean))
        miss = 1e-14 * _largest(predictors, weights) + 1e-15 * terms
        return miss * miss * (rows.count if full is None else full.sum())

    return Information(
        whitening,
        inverse_factor=None,
        gradients=gradients[:, None],
        curvature=curvature,
        decrement=decrement,
        deviance=deviance,
        pearson=pearson,
        rank=whitening.basis.shape[1],
        has_constant=whitening.spans_constant(rows.X, full, fit.n_jobs),
        defects={},
        rounding=rounding,
    )


def _hessian_by_pairs(
    rows: Data, whitening: Whitening, p: Array, weights: Array, n_jobs: int | None
) -> Array:
    """From a Gram matrix for each two classes, so that X stays sparse."""
    outputs, rank = p.shape[1], whitening.basis.shape[1]
    blocks = np.empty((outputs, rank, outputs, rank))
    for j, k in itertools.combinations_with_replacement(range(outputs), 2):
        other = np.maximum(1 - p[:, k], 0) if j == k else p[:, k]
        factor = whitening.gram_factor(rows.X, weights * p[:, j] * other, n_jobs)[0]
        blocks[j, :, k] = blocks[k, :, j] = (1 if j == k else -1) * (factor @ factor.T)
    return blocks.reshape(outputs * rank, -1)


def _softmax_hessian(
    rows: Data, whitening: Whitening, p: Array, weights: Array, n_jobs: int | None
) -> Array:
    """On whitened columns, for the probabilities p of all classes but the first."""
    if is_mostly_zeros(rows.X):
        return _hessian_by_pairs(rows, whitening, p, weights, n_jobs)
    outputs, rank = p.shape[1], whitening.basis.shape[1]
    hessian, own = np.zeros((outputs * rank, outputs * rank)), np.zeros((outputs * rank, rank))
    for some, t in whitening.chunks(rows.X, np.sqrt(weights), outputs):
        weighted = row_kronecker(p[some], t)
        hessian -= weighted.T @ weighted
        own += weighted.T @ t
    return hessian + scipy.linalg.block_diag(*np.split(own, outputs))


def softmax_logs(rows: Data, fit: Fit) -> Array:
    """Each row's log probability of each class."""
    coef = np.vstack([np.zeros(fit.coef.shape[1]), fit.coef])
    slopes, intercepts = coef[:, 1:].copy(), coef[:, 0].copy()
    return _core.predict(rows.run(fit.n_jobs), rows.X.design, slopes, intercepts, "log")


def softmax_information(rows: Data, fit: Fit) -> Information:
    """Of each later class against the first. y is the index of the class."""
    X, y, n_jobs, outputs = rows.X, rows.y.astype(np.intp), fit.n_jobs, len(fit.coef)
    weights = rows.row_weights()
    logs = softmax_logs(rows, fit)
    p, observed = np.exp(logs), y[:, None] == np.arange(1 + outputs)
    gradients = (observed - p)[:, 1:]
    whitening = whiten(rows, np.zeros(len(y)), rows.weights, fit.intercept, n_jobs)[0]
    hessian = _softmax_hessian(rows, whitening, p[:, 1:], weights, n_jobs)

    free, separated = np.eye(len(hessian)), hessian[:, :0]
    if not fit.converged:
        # Give equal shares to the classes that a row can still have. A separated direction then
        # has no curvature at all, and every other has plenty.
        possible = observed | (p > NEAR_END * (weights @ observed) / weights.sum())
        shares = possible[:, 1:] / possible.sum(axis=1, keepdims=True)
        values, vectors = np.linalg.eigh(_softmax_hessian(rows, whitening, shares, weights, n_jobs))
        free, separated = vectors[:, values > _NO_CURVATURE], vectors[:, values <= _NO_CURVATURE]
        hessian = free.T @ hessian @ free
    values, vectors = np.linalg.eigh(hessian)
    inverse_factor, defects = free @ vectors / np.sqrt(values), {}
    if separated.size:
        size = _typical_error(values) / NEGLIGIBLE_SHARE
        defects[SEPARATED] = _unwhitened(whitening, outputs, separated * size)
    sums = column_sums(X, whitening.mean, gradients * weights[:, None], n_jobs, rows.weights)
    step = (sums @ whitening.basis).ravel() @ inverse_factor
    return Information(
        whitening,
        inverse_factor,
        gradients,
        curvature=p[:, 1:],
        decrement=step @ step,
        deviance=-2 * weighted_dot(logs[np.arange(len(y)), y], weights, None),
        pearson=math.nan,
        rank=outputs * whitening.basis.shape[1],
        has_constant=whitening.spans_constant(X, rows.weights, n_jobs),
        defects=defects,
    )
