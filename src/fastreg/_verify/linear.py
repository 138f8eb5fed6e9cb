"""`verify` for least squares, the lasso and logistic regression."""

from typing import Any

import numpy as np

from fastreg import reference
from fastreg._data.classes import prior_shift
from fastreg._data.vectors import Array
from fastreg._models.least_squares_base import LeastSquares
from fastreg._models.logistic import LogisticModel
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.problem import Problem
from fastreg._verify.base import (
    Verification,
    check,
    compare,
    dense_copy,
    read_like_fit,
    reference_penalty,
    worst,
)
from fastreg.reference.losses import Loss


def _rounding(loss: Loss, X: Array, y: Array, coef: Array, centre: Array, z: Array) -> float:
    """Where the optimum is zero, what remains is the rounding of the linear predictors z."""
    terms = np.abs(coef[:, 0]) + np.abs(coef[:, 1:]) @ (np.abs(centre) + np.abs(X).max(axis=0))
    return float(max((1e-15 * terms.max()) ** 2, 1e-15 * (loss is not reference.squared), 1e-300))


@check.register
def _(model: LeastSquares, X: Any, y: Any, sample_weight: Any) -> Verification:
    data = read_like_fit(model, X, y, sample_weight)
    X, loss, results = dense_copy(data.X, data.y), reference.squared, []
    problem = Problem(data, LEAST_SQUARES, model._fitted_penalty(data.X))
    for coef, one in zip(model._stacked(), problem.each_target(), strict=True):
        y, rest = one.data.y, (data.weights, model.fit_intercept)
        alpha, ratio, bounds = reference_penalty(one.penalty, data)
        if one.penalty.is_smooth:
            best = reference.least_squares(X, y, alpha, *rest)
        else:
            best = reference.fit_l1(loss, X, y, alpha, ratio, *rest, bounds=bounds)
        results.append(
            compare(_rounding, loss, coef[None], best, X, y, alpha, data.weights, ratio, bounds)
        )
    return worst(results)


@check.register
def _(model: LogisticModel, X: Any, y: Any, sample_weight: Any) -> Verification:
    data = read_like_fit(model, X, y, sample_weight)
    coef, y, penalty = model._stacked(), data.y.astype(np.float64), model._fitted_penalty(data.X)
    if model.class_prior is not None:
        coef[:, 0] -= prior_shift(model.class_prior, model.classes_, data.class_totals())
    X, (alpha, ratio, bounds) = dense_copy(data.X, y, len(coef)), reference_penalty(penalty, data)
    loss = reference.logistic if len(coef) == 1 else reference.softmax
    rest = (data.weights, model.fit_intercept, len(coef))
    if penalty.is_smooth:
        best = reference.fit(loss, X, y, alpha, *rest)
    else:
        best = reference.fit_l1(loss, X, y, alpha, ratio, *rest, bounds=bounds)
    return compare(_rounding, loss, coef, best, X, y, alpha, data.weights, ratio, bounds)
