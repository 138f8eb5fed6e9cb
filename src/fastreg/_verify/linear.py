"""`verify` for least squares, the lasso and logistic regression."""

from dataclasses import replace
from typing import Any

import numpy as np

from fastreg import reference
from fastreg._data.classes import counted_weights, prior_shift, read_classes
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._meta.lasso_cv import ElasticNetCV, LassoCV
from fastreg._models.lasso import ElasticNet
from fastreg._models.least_squares import LinearRegression, Ridge
from fastreg._models.logistic import LogisticRegression
from fastreg._verify.base import Verification, check, compare, dense_copy, worst
from fastreg.reference.losses import Loss


def _rounding(loss: Loss, X: Array, y: Array, coef: Array, centre: Array, scores: Array) -> float:
    """Where the optimum is zero, what remains is the rounding of the scores."""
    terms = np.abs(coef[:, 0]) + np.abs(coef[:, 1:]) @ (np.abs(centre) + np.abs(X).max(axis=0))
    return float(max((1e-15 * terms.max()) ** 2, 1e-15 * (loss is not reference.squared), 1e-300))


def _total(weights: Array | None, rows: int) -> float:
    return rows if weights is None else float(weights.sum())


@check.register
def _(model: LinearRegression | Ridge, X: Any, y: Any, sample_weight: Any) -> Verification:
    return _check_squares(model, X, y, sample_weight, getattr(model, "alpha", 0.0), None)


@check.register
def _(model: ElasticNet, X: Any, y: Any, sample_weight: Any) -> Verification:
    return _check_squares(model, X, y, sample_weight, model.alpha, model.l1_ratio)


@check.register
def _(model: LassoCV | ElasticNetCV, X: Any, y: Any, sample_weight: Any) -> Verification:
    model._require_fitted()
    return _check_squares(model, X, y, sample_weight, model.alpha_, getattr(model, "l1_ratio_", 1))


def _check_squares(
    model: Any, X: Any, y: Any, sample_weight: Any, alpha: Any, l1_ratio: float | None
) -> Verification:
    """`alpha` is against the mean loss if there is an `l1_ratio`, and otherwise against the sum."""
    features = model._read_like_fit(X, sample_weight)
    rows = features.matrix.shape[0]
    y, weights = read_weighted_targets(y, sample_weight, rows, many=True)
    X, coef = dense_copy(features, y), model._stacked()
    alphas = np.broadcast_to(alpha, len(coef)) / (_total(weights, rows) if l1_ratio is None else 1)
    ratio, positive, results = l1_ratio or 0.0, getattr(model, "positive", False), []
    for row, target, alpha in zip(coef, y.reshape(rows, -1).T, alphas, strict=True):
        loss, rest = reference.squared, (weights, model.fit_intercept)
        if positive or alpha * ratio:
            best = reference.fit_l1(loss, X, target, alpha, ratio, *rest, positive=positive)
        else:
            best = reference.least_squares(X, target, alpha, *rest)
        found = compare(_rounding, loss, row[None], best, X, target, alpha, weights, ratio)
        results.append(replace(found, ok=False) if positive and row[1:].min() < 0 else found)
    return worst(results)


@check.register
def _(model: LogisticRegression, X: Any, y: Any, sample_weight: Any) -> Verification:
    features = model._read_like_fit(X, counted_weights(y, sample_weight, model.class_weight))
    rows = features.matrix.shape[0]
    classes, codes, weights = target = read_classes(y, sample_weight, model.class_weight, rows)
    if not np.array_equal(classes, model.classes_):
        raise ValueError(f"y has classes {classes}, but the model was fitted to {model.classes_}.")
    coef, y = model._stacked(), codes.astype(np.float64)
    coef[:, 0] -= prior_shift(model.class_prior, target)
    C, l1_ratio = model._strength()
    X, alpha = dense_copy(features, y, len(coef)), 1 / C / _total(weights, rows)
    loss = reference.logistic if len(coef) == 1 else reference.softmax
    rest = (weights, model.fit_intercept, len(coef))
    if alpha and l1_ratio:
        best = reference.fit_l1(loss, X, y, alpha, l1_ratio, *rest)
    else:
        best = reference.fit(loss, X, y, alpha, *rest)
    return compare(_rounding, loss, coef, best, X, y, alpha, weights, l1_ratio)
