"""Checking a fitted model against the NumPy reference."""

from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg import reference
from fastreg._classes import counted_weights, prior_shift, read_classes
from fastreg._input import (
    Array,
    Features,
    not_finite_error,
    read_targets,
    read_weights,
)
from fastreg._lasso import ElasticNet
from fastreg._lasso_cv import ElasticNetCV, LassoCV
from fastreg._least_squares import LinearRegression, Ridge
from fastreg._logistic import LogisticRegression
from fastreg._runtime import MEMORY_LIMIT
from fastreg.reference.linear import standardise
from fastreg.reference.losses import Loss

TOLERANCE = 1e-9


@dataclass(frozen=True)
class Verification:
    """How far a model is from the reference. True if it is as close as fastreg promises.

    Attributes
    ----------
    gap : float
        How far the model's objective is above the reference's, relatively. It is negative where
        the model is the more accurate of the two.
    score_error : float
        The largest difference between their scores on X, relative to the scores' spread.
    ok : bool
    """

    gap: float
    score_error: float
    ok: bool

    def __bool__(self) -> bool:
        return self.ok


def verify(model: Any, X: Any, y: Any, sample_weight: Any = None, **more: Any) -> Verification:
    """Fit the same model again in plain NumPy, and report how far `model` is from that optimum.

    The reference makes dense float64 copies of X and is far slower than the fit.

    Parameters
    ----------
    model : a fitted fastreg estimator
    X, y, sample_weight
        The data that it was fitted to.
    **more
        Any other data that `fit` had, such as `offset`.

    Returns
    -------
    Verification
        With `gap`, `score_error` and `ok`; true if the gap is within 1e-9, or 0.05 for SGD.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> fastreg.verify(fastreg.LogisticRegression().fit(X, y), X, y).ok
    True
    """
    return check(model, X, y, sample_weight, **more)


@singledispatch
def check(model: Any, X: Any, y: Any, sample_weight: Any, **more: Any) -> Verification:
    """`verify` for one kind of estimator."""
    raise TypeError(f"verify takes a fastreg estimator, not {type(model).__name__}.")


def require_memory(needed: float) -> None:
    if needed > MEMORY_LIMIT:
        raise MemoryError(
            f"The dense reference would need about {needed / 2**30:,.0f} GiB. "
            "Verify a fit to fewer rows or columns."
        )


def dense_copy(X: Features, y: Array, scores: int = 1) -> Array:
    """X for the reference, refused if the reference's arrays could not fit in memory."""
    rows, columns = X.matrix.shape
    require_memory(8 * (rows * (5 * columns + 3 * scores**2) + 6 * (scores * columns) ** 2))
    dense = np.asarray(X.matrix.toarray() if sp.issparse(X.matrix) else X.matrix, np.float64)
    if not (np.isfinite(dense).all() and np.isfinite(y).all()):
        raise not_finite_error(X, y)
    return dense


def _compare(
    loss: Loss,
    coef: Array,
    best: Array,
    X: Array,
    y: Array,
    alpha: float,
    weights: Array | None,
    l1_ratio: float = 0.0,
) -> Verification:
    if weights is not None:
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    # On centred columns, the rounding of a large offset is the same in every row.
    centre = standardise(X, alpha, weights, True)[1]
    X = X - centre
    coef, best = (np.column_stack([c[:, 0] + c[:, 1:] @ centre, c[:, 1:]]) for c in (coef, best))
    value, least = (
        reference.cost(loss, c, X, y, alpha * (1 - l1_ratio), weights)
        + alpha * l1_ratio * np.abs(c[:, 1:]).sum()
        for c in (coef, best)
    )
    scores, best_scores = (c[:, 0] + X @ c[:, 1:].T for c in (coef, best))
    if loss is reference.softmax:
        scores, best_scores = (z - z.mean(axis=1, keepdims=True) for z in (scores, best_scores))
    # Where the optimum is zero, what remains is the rounding of the scores.
    terms = np.abs(coef[:, 0]) + np.abs(coef[:, 1:]) @ (np.abs(centre) + np.abs(X).max(axis=0))
    rounding = max((1e-15 * terms.max()) ** 2, 1e-15 * (loss is not reference.squared), 1e-300)
    gap = (value - least) / (abs(least) + rounding / TOLERANCE)
    error = np.abs(scores - best_scores).max() / (best_scores.std() or 1)
    return Verification(float(gap), float(error), bool(gap <= TOLERANCE))


def worst(results: list[Verification]) -> Verification:
    gap, error = max(r.gap for r in results), max(r.score_error for r in results)
    return Verification(gap, error, all(results))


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
    y, weights = read_targets(y, rows, many=True), read_weights(sample_weight, rows)
    X, coef = dense_copy(features, y), model._stacked()
    alphas = np.broadcast_to(alpha, len(coef)) / (_total(weights, rows) if l1_ratio is None else 1)
    ratio, positive, results = l1_ratio or 0.0, getattr(model, "positive", False), []
    for row, target, alpha in zip(coef, y.reshape(rows, -1).T, alphas, strict=True):
        loss, rest = reference.squared, (weights, model.fit_intercept)
        if positive or alpha * ratio:
            best = reference.fit_l1(loss, X, target, alpha, ratio, *rest, positive=positive)
        else:
            best = reference.least_squares(X, target, alpha, *rest)
        found = _compare(loss, row[None], best, X, target, alpha, weights, ratio)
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
    X, alpha = dense_copy(features, y, len(coef)), 1 / model.C / _total(weights, rows)
    loss = reference.logistic if len(coef) == 1 else reference.softmax
    rest = (weights, model.fit_intercept, len(coef))
    if alpha and model.l1_ratio:
        best = reference.fit_l1(loss, X, y, alpha, model.l1_ratio, *rest)
    else:
        best = reference.fit(loss, X, y, alpha, *rest)
    return _compare(loss, coef, best, X, y, alpha, weights, model.l1_ratio)
