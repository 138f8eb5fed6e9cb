"""`verify` for quantile and Huber regression."""

from typing import Any

import numpy as np

from fastreg import reference
from fastreg._data.vectors import Array
from fastreg._models.robust import HuberRegressor, QuantileRegressor
from fastreg._verify.base import (
    Verification,
    check,
    counted_rows,
    judge,
    read_like_fit,
    reference_penalty,
)

_ROUNDING = 1e-12  # of a mean loss in the unit of y, relative to the terms of its residuals


def _read(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, Array, Array, Any]:
    """X, y and the weights of the rows that count, and the penalty against their mean loss."""
    data = read_like_fit(model, X, y, sample_weight)
    return *counted_rows(data), reference_penalty(model._fitted_penalty(data.X), data)[0]


def _judged(
    value: float, least: float, coef: Array, best: Array, X: Array, y: Array
) -> Verification:
    size = np.mean(np.abs(y) + np.abs(X) @ np.abs(coef[1:]))
    return judge(value, least, _ROUNDING * size, *(c[0] + X @ c[1:] for c in (coef, best)))


@check.register
def _(model: QuantileRegressor, X: Any, y: Any, sample_weight: Any) -> Verification:
    X, y, weights, alpha = _read(model, X, y, sample_weight)
    problem, coef = (X, y, model.quantile, alpha, weights), model._stacked()[0]
    best = reference.fit_quantile(*problem, model.fit_intercept)
    value, least = (reference.quantile_cost(c, *problem) for c in (coef, best))
    return _judged(value, least, coef, best, X, y)


@check.register
def _(model: HuberRegressor, X: Any, y: Any, sample_weight: Any) -> Verification:
    X, y, weights, alpha = _read(model, X, y, sample_weight)
    # With weights that sum to 1, the summed loss is the mean.
    problem, coef = (X, y, model.epsilon, alpha, weights / weights.sum()), model._stacked()[0]
    best, scale = reference.fit_huber(*problem, model.fit_intercept)
    value = reference.huber_cost(coef, model.scale_, *problem)
    return _judged(value, reference.huber_cost(best, scale, *problem), coef, best, X, y)
