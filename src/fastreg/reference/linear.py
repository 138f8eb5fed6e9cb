"""Linear models: the weighted mean of loss(intercept + X @ slopes) + alpha * |slopes|**2 / 2.

`coef` has a row per output, with the intercept first. X is a dense array.
"""

from collections.abc import Callable

import numpy as np

from fastreg.reference.losses import Array, Loss


def _with_ones(X: Array) -> Array:
    return np.column_stack([np.ones(len(X)), X])


def _shares(X: Array, weights: Array | None) -> Array:
    return np.full(len(X), 1 / len(X)) if weights is None else weights / np.sum(weights)


def _penalties(coef: Array, alpha: float | Array) -> Array:
    penalties = np.zeros(coef.shape)
    penalties[:, 1:] = alpha
    return penalties


def cost(
    loss: Loss,
    coef: Array,
    X: Array,
    y: Array,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
) -> float:
    """The objective. `alpha` may differ by column."""
    values = loss(_with_ones(X) @ coef.T, y)[0]
    return float(_shares(X, weights) @ values + np.sum(_penalties(coef, alpha) * coef * coef) / 2)


def gradient(
    loss: Loss,
    coef: Array,
    X: Array,
    y: Array,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
) -> Array:
    """The derivative of `cost`, shaped as `coef`."""
    A = _with_ones(X)
    by_predictor = loss(A @ coef.T, y)[1]
    return (by_predictor.T * _shares(X, weights)) @ A + _penalties(coef, alpha) * coef


def hessian(
    loss: Loss,
    coef: Array,
    X: Array,
    y: Array,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
) -> Array:
    """The second derivative of `cost` by the flattened `coef`."""
    A = _with_ones(X)
    curvature = loss(A @ coef.T, y)[2] * _shares(X, weights)[:, None, None]
    outputs = range(len(coef))
    blocks = [[(A.T * curvature[:, k, m]) @ A for m in outputs] for k in outputs]
    return np.block(blocks) + np.diag(_penalties(coef, alpha).ravel())


def standardise(
    X: Array, alpha: float | Array, weights: Array | None, fit_intercept: bool
) -> tuple[Array, Array, Array]:
    """(X - centre) / scale, the centre and the scale: columns on which solving is accurate."""
    shares = _shares(X, weights)
    first = X[np.argmax(shares)]
    centre = first + shares @ (X - first) if fit_intercept else np.zeros(X.shape[1])
    scale = np.hypot(np.hypot.reduce((X - centre) * np.sqrt(shares)[:, None]), np.sqrt(alpha))
    scale[scale == 0] = 1
    return (X - centre) / scale, centre, scale


def _in_standard_units(coef: Array, centre: Array, scale: Array) -> Array:
    return np.column_stack([coef[:, 0] + coef[:, 1:] @ centre, coef[:, 1:] * scale])


def _in_user_units(coef: Array, centre: Array, scale: Array) -> Array:
    slopes = coef[:, 1:] / scale
    return np.column_stack([coef[:, 0] - slopes @ centre, slopes])


def _halved(value: Callable[[Array], float], coef: Array, step: Array) -> Array:
    """The step, halved until the value does not rise; zero if it never gets there."""
    before = value(coef)
    while 1e-15 * np.abs(coef).max() < np.abs(step).max() < np.inf:
        if value(coef + step) <= before + 1e-14 * abs(before):
            return step
        step = step / 2
    return np.zeros(step.shape)


def fit(
    loss: Loss,
    X: Array,
    y: Array,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    outputs: int = 1,
    start: Array | None = None,
    free: Array | None = None,
) -> Array:
    """The minimum of `cost`, by Newton's method with step halving.

    Only the entries of `coef` that are `free` move: by default all, bar an unwanted intercept.
    """
    Z, centre, scale = standardise(X, alpha, weights, fit_intercept)
    problem = (Z, y, (np.sqrt(alpha) / scale) ** 2, weights)
    coef = np.zeros((outputs, 1 + X.shape[1]))
    if start is not None:
        coef = _in_standard_units(start, centre, scale)
    if free is None:
        free = np.ones(coef.shape, bool)
        free[:, 0] = fit_intercept
    free = free & _with_ones(Z).any(axis=0)
    for _ in range(200):
        value, first = cost(loss, coef, *problem), gradient(loss, coef, *problem)[free]
        curvature = hessian(loss, coef, *problem)[np.ix_(free.ravel(), free.ravel())]
        if not np.isfinite(curvature).all():
            break
        step = np.zeros(coef.shape)
        step[free] = -np.linalg.lstsq(curvature, first, rcond=1e-14)[0]
        last = -first @ step[free] <= 1e-15 * abs(value)
        step = _halved(lambda c: cost(loss, c, *problem), coef, step)
        coef = coef + step
        if last or not step.any():
            break
    return _in_user_units(coef, centre, scale)


def least_squares(
    X: Array,
    y: Array,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
) -> Array:
    """The minimum of `cost` for the squared loss, by the SVD. y may have a column per target."""
    Z, centre, scale = standardise(X, alpha, weights, fit_intercept)
    shares, y = _shares(X, weights), y.reshape(len(y), -1)
    mean, root = (shares @ y) * fit_intercept, np.sqrt(shares)[:, None]
    A, b = root * Z, root * (y - mean)
    if np.any(alpha):
        A = np.vstack([A, np.diag(np.sqrt(alpha) / scale)])
        b = np.vstack([b, np.zeros((len(scale), y.shape[1]))])
    slopes = np.linalg.lstsq(A, b, rcond=1e-13)[0]
    return _in_user_units(np.column_stack([mean, slopes.T]), centre, scale)
