"""Linear models penalised by alpha * (l1_ratio * |slopes|_1 + (1 - l1_ratio) * |slopes|**2 / 2).

`coef` has a row per score, with the intercept first. X is a dense array.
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


def _minimise_quadratic(H: Array, slope: Array, start: Array, up: Array, down: Array) -> Array:
    """The minimum of slope @ d + d @ H @ d / 2 + the cost of x = start + d, where a unit of x costs
    `up` above zero and `down` below it. Lawson and Hanson's active-set method."""
    H = H + np.diag(1e-13 * H.diagonal() + 1e-300)
    x, kinked = start.copy(), up + down > 0
    side = np.sign(x)
    for _ in range(100 + 20 * len(x)):
        free = (side != 0) | ~kinked
        pull = slope + H @ (x - start) + np.where(side > 0, up, np.where(side < 0, -down, 0))
        step = np.zeros(len(x))
        step[free] = -np.linalg.solve(H[np.ix_(free, free)], pull[free])
        crossing = np.flatnonzero(kinked & ((x + step) * side < 0))
        if len(crossing):
            j = crossing[np.argmin(-x[crossing] / step[crossing])]
            x -= x[j] / step[j] * step
            x[j] = side[j] = 0
            continue
        x += step
        pull = slope + H @ (x - start)
        excess = np.abs(pull) - np.where(pull < 0, up, down) * (1 + 1e-10) - 1e-14 * np.abs(slope)
        j = np.argmax(np.where(free, -np.inf, excess))
        if free[j] or excess[j] <= 0:
            break
        side[j] = -np.sign(pull[j])
    return x


def fit_l1(
    loss: Loss,
    X: Array,
    y: Array,
    alpha: float,
    l1_ratio: float = 1.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    scores: int = 1,
    positive: bool = False,
    start: Array | None = None,
) -> Array:
    """The minimum of the mean loss plus the penalty, by proximal Newton with step halving."""
    ridge = alpha * (1 - l1_ratio)
    Z, centre, scale = standardise(X, ridge, weights, fit_intercept)
    problem = (Z, y, (np.sqrt(ridge) / scale) ** 2, weights)
    up = np.tile(np.r_[0 if fit_intercept else 1e300, alpha * l1_ratio / scale], (scores, 1))
    down = up.copy()
    if positive:
        down[:, 1:] = 1e300

    def value(coef: Array) -> float:
        return cost(loss, coef, *problem) + float(np.sum(up * np.abs(coef)))

    coef = np.zeros(up.shape)
    if start is not None:
        coef = _in_standard_units(start, centre, scale)
    for _ in range(200):
        H, slope = hessian(loss, coef, *problem), gradient(loss, coef, *problem)
        target = _minimise_quadratic(H, slope.ravel(), coef.ravel(), up.ravel(), down.ravel())
        before, step = value(coef), target.reshape(coef.shape) - coef
        coef = coef + _halved(value, coef, step)
        if before - value(coef) <= 1e-15 * abs(before):
            break
    return _in_user_units(coef, centre, scale)
