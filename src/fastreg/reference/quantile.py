"""Quantile regression as a linear program. `coef` has the intercept first."""

import numpy as np
from scipy.optimize import linprog

from fastreg.reference.linear import standardise
from fastreg.reference.losses import Array


def quantile_cost(
    coef: Array,
    X: Array,
    y: Array,
    quantile: float = 0.5,
    alpha: Array | float = 0.0,
    weights: Array | None = None,
) -> float:
    """The weighted mean of the pinball loss, plus sum(alpha * abs(slopes))."""
    residual = y - coef[0] - X @ coef[1:]
    pinball = np.maximum(quantile * residual, (quantile - 1) * residual)
    return float(np.average(pinball, weights=weights) + np.sum(alpha * np.abs(coef[1:])))


def fit_quantile(
    X: Array,
    y: Array,
    quantile: float = 0.5,
    alpha: Array | float = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
) -> Array:
    """A minimum of `quantile_cost`, as the multipliers of the dual program: maximise y @ d, where
    (quantile - 1) w <= d <= quantile w, sum(d) = 0 and abs(X.T @ d) <= alpha sum(w)."""
    rows, columns = X.shape
    weights = np.ones(rows) if weights is None else weights / weights.mean()
    Z, centre, scale = standardise(X, 0.0, weights, fit_intercept)
    origin = np.median(y[weights > 0]) if fit_intercept else 0.0
    unit = np.average(np.abs(y - origin), weights=weights) or 1.0
    # A slack for each slope takes up what the penalty allows of X.T @ d.
    constraints = np.block(
        [[np.full(rows, fit_intercept), np.zeros(columns)], [Z.T, np.eye(columns)]]
    )
    limit = alpha * rows / scale
    solved = linprog(
        np.r_[(origin - y) / unit, np.zeros(columns)],
        A_eq=constraints,
        b_eq=np.zeros(1 + columns),
        bounds=np.c_[np.r_[(quantile - 1) * weights, -limit], np.r_[quantile * weights, limit]],
        options={"dual_feasibility_tolerance": 1e-10, "primal_feasibility_tolerance": 1e-10},
    )
    coef = -solved.eqlin.marginals * unit / np.r_[1, scale]
    coef[0] = coef[0] + origin - centre @ coef[1:] if fit_intercept else 0
    return coef
