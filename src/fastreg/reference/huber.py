"""Huber regression with a fitted scale. `coef` has the intercept first."""

import numpy as np
from scipy.optimize import minimize_scalar

from fastreg.reference.linear import fit
from fastreg.reference.losses import Array, Derivatives, Loss


def huber_cost(
    coef: Array,
    scale: float,
    X: Array,
    y: Array,
    epsilon: float = 1.35,
    alpha: Array | float = 0.0,
    weights: Array | None = None,
) -> float:
    """The weighted sum of scale + scale H(residual / scale), plus sum(alpha * slopes**2).
    H(u) is u**2 up to `epsilon`, and goes on from there in a straight line."""
    size = np.abs(y - coef[0] - X @ coef[1:])
    clipped = np.minimum(size, epsilon * scale) / scale if scale else epsilon
    values = scale + clipped * (2 * size - clipped * scale)
    return float(
        np.sum(values * (1 if weights is None else weights)) + np.sum(alpha * coef[1:] ** 2)
    )


def huber_loss(epsilon: float) -> Loss:
    """Half of a row's term in `huber_cost`. The predictors are the fitted value and the scale."""

    def loss(z: Array, y: Array) -> Derivatives:
        residual, scale = y - z[:, 0], z[:, 1]
        u = np.clip(residual / scale, -epsilon, epsilon)
        value = np.where(scale > 0, scale * (1 - u * u) / 2 + u * residual, np.inf)
        along = np.column_stack([np.ones(len(y)), u])
        inside = (np.abs(u) < epsilon) / scale
        curvature = inside[:, None, None] * along[:, :, None] * along[:, None, :]
        return value, np.column_stack([-u, (1 - u * u) / 2]), curvature

    return loss


def fit_huber(
    X: Array,
    y: Array,
    epsilon: float = 1.35,
    alpha: Array | float = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
) -> tuple[Array, float]:
    """The `coef` and the scale that minimise `huber_cost`: a search over the log of the scale, and
    at each scale Newton's method for the coefficients."""
    total, coef = len(y) if weights is None else weights.sum(), np.zeros((1, 1 + X.shape[1]))

    def least_cost(log_scale: float) -> float:
        nonlocal coef
        scale = np.exp(log_scale)

        def loss(z: Array, y: Array) -> Derivatives:
            value, gradient, curvature = huber_loss(epsilon)(np.c_[z, np.full(len(z), scale)], y)
            # A little curvature beyond epsilon keeps the Hessian from being singular.
            beyond = 1e-4 * epsilon / np.maximum(np.abs(y - z[:, 0]), epsilon * scale)
            return value, gradient[:, :1], np.maximum(curvature[:, :1, :1], beyond[:, None, None])

        coef = fit(loss, X, y, alpha / total, weights, fit_intercept, start=coef)
        return huber_cost(coef[0], scale, X, y, epsilon, alpha, weights)

    largest = np.log(2 * np.abs(y - fit_intercept * np.median(y)).max() or 1)
    bounds, options = (largest - 30, largest), {"xatol": 1e-10}
    log_scale = minimize_scalar(least_cost, bounds=bounds, options=options).x
    least_cost(log_scale)
    return coef[0], float(np.exp(log_scale))
