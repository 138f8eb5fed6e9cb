"""Linear models penalised by alpha * (l1_ratio * |slopes|_1 + (1 - l1_ratio) * |slopes|**2 / 2).

`alpha` may differ by column, and the slopes may have bounds. `coef` has a row per output, with the
intercept first. X is a dense array.
"""

import numpy as np

from fastreg.reference.linear import (
    _halved,
    _in_standard_units,
    _in_user_units,
    cost,
    gradient,
    hessian,
    standardise,
)
from fastreg.reference.losses import Array, Loss

Bounds = tuple[Array | float, Array | float]  # the lower and the upper ones of the slopes


def _minimise_quadratic(
    H: Array, gradient: Array, start: Array, l1: Array, lower: Array, upper: Array
) -> Array:
    """The minimum of gradient @ d + d @ H @ d / 2 + l1 @ |x| for x = start + d within its bounds.

    This is Lawson and Hanson's active-set method. Each unknown is either fixed at a kink, which is
    a bound or the lasso's zero, or free between two kinks.
    """
    H = H + np.diag(1e-13 * H.diagonal() + 1e-300)
    x = start.copy()
    free = (x != lower) & (x != upper) & ((x != 0) | (l1 == 0))
    side = np.sign(x)  # of zero, on which a free unknown lies
    for _ in range(100 + 20 * len(x)):
        step, pull = np.zeros(len(x)), gradient + H @ (x - start) + side * l1
        step[free] = -np.linalg.solve(H[np.ix_(free, free)], pull[free])
        low = np.where(side * l1 > 0, np.maximum(lower, 0), lower)
        high = np.where(side * l1 < 0, np.minimum(upper, 0), upper)
        kink = np.where(step > 0, high, low)
        crossing = np.flatnonzero((x + step > high) | (x + step < low))
        if len(crossing):
            j = crossing[np.argmin((kink - x)[crossing] / step[crossing])]
            x = np.clip(x + (kink[j] - x[j]) / step[j] * step, low, high)
            x[j], free[j] = kink[j], False
            side[j] = np.sign(x[j])
            continue
        x += step
        # A fixed unknown is released if the objective falls in a direction that is open to it.
        pull = gradient + H @ (x - start)
        up = np.where(x < upper, -pull - np.where(x >= 0, l1, -l1), -np.inf)
        down = np.where(x > lower, pull - np.where(x <= 0, l1, -l1), -np.inf)
        excess = np.maximum(up, down) - 1e-10 * l1 - 1e-14 * np.abs(gradient)
        j = np.argmax(np.where(free, -np.inf, excess))
        if free[j] or excess[j] <= 0:
            break
        free[j], side[j] = True, np.sign(x[j]) or np.sign(up[j] - down[j])
    return x


def fit_l1(
    loss: Loss,
    X: Array,
    y: Array,
    alpha: float | Array,
    l1_ratio: float = 1.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    outputs: int = 1,
    positive: bool = False,
    start: Array | None = None,
    bounds: Bounds | None = None,
) -> Array:
    """The minimum of the mean loss plus the penalty, by proximal Newton with step halving."""
    ridge = alpha * (1 - l1_ratio)
    Z, centre, scale = standardise(X, ridge, weights, fit_intercept)
    problem = (Z, y, (np.sqrt(ridge) / scale) ** 2, weights)
    low, high = bounds or (0 if positive else -np.inf, np.inf)
    limit = np.inf if fit_intercept else 0
    l1, lower, upper = (
        np.tile(np.r_[for_intercept, for_slopes], outputs)
        for for_intercept, for_slopes in [
            (0, alpha * l1_ratio / scale),
            (-limit, low * scale),
            (limit, high * scale),
        ]
    )

    def value(coef: Array) -> float:
        return cost(loss, coef, *problem) + float(l1 @ np.abs(coef).ravel())

    coef = np.zeros((outputs, 1 + X.shape[1]))
    if start is not None:
        coef = _in_standard_units(start, centre, scale)
    coef = np.clip(coef.ravel(), lower, upper).reshape(coef.shape)
    for _ in range(200):
        H, g = hessian(loss, coef, *problem), gradient(loss, coef, *problem).ravel()
        target = _minimise_quadratic(H, g, np.clip(coef.ravel(), lower, upper), l1, lower, upper)
        before, step = value(coef), target.reshape(coef.shape) - coef
        coef = coef + _halved(value, coef, step)
        if before - value(coef) <= 1e-15 * abs(before):
            break
    return _in_user_units(coef, centre, scale)
