"""`verify` for generalised linear models, and for Dirichlet and beta regression."""

from typing import Any

import numpy as np

from fastreg import reference
from fastreg._glm import FamilyRegressor
from fastreg._input import Array, read_targets, read_weights
from fastreg._shares import SharesRegressor
from fastreg._verify.base import Verification, check, compare, dense_copy
from fastreg.reference.losses import Loss


def _counted(weights: Array | None, rows: int) -> tuple[Any, Array]:
    """The rows that count, and their weights."""
    if weights is None:
        return slice(None), np.ones(rows)
    return weights > 0, weights[weights > 0] / weights.max()


def _rounding(loss: Loss, X: Array, y: Array, coef: Array, centre: Array, scores: Array) -> float:
    """It enters through the scores, and through the terms whose difference is the loss."""
    _, slopes, curvature = loss(scores, y)
    sizes = curvature.trace(axis1=1, axis2=2) * (1 + np.sum(scores**2, axis=1))
    return 1e-15 * float(
        np.median(sizes) + np.mean(np.abs(slopes) * (np.abs(scores) + scores.std()))
    )


@check.register
def _(
    model: FamilyRegressor, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> Verification:
    features, family = model._read_like_fit(X, sample_weight), model._fitted_family()
    rows = features.matrix.shape[0]
    y, offset = read_targets(y, rows), model._read_offset(offset, rows)
    family.check_range(y)
    kept, weights = _counted(read_weights(sample_weight, rows), rows)
    X, y, coef = dense_copy(features, y)[kept], y[kept], model._stacked()
    kind = *family, 0.0 if offset is None else offset[kept]
    # Without an intercept, the model's own slopes are the only ones known to be in range.
    start = None if model.fit_intercept else coef
    alpha, l1_ratio = model.alpha, model._l1_ratio()
    best = reference.fit_glm(X, y, *kind, alpha, weights, model.fit_intercept, start, l1_ratio)
    return compare(_rounding, reference.glm_loss(*kind), coef, best, X, y, alpha, weights, l1_ratio)


@check.register
def _(model: SharesRegressor, X: Any, y: Any, sample_weight: Any) -> Verification:
    features = model._read_like_fit(X, sample_weight)
    rows, columns = features.matrix.shape
    y = model._read_shares(y, rows)
    kept, weights = _counted(read_weights(sample_weight, rows), rows)
    X, y = dense_copy(features, y, y.shape[1])[kept], (y / y.sum(axis=1, keepdims=True))[kept]
    last = np.append(np.log(model.precision_), np.zeros(columns))
    coef = np.vstack([model._to_ratios(model._stacked()), last])
    if len(coef) != y.shape[1]:
        raise ValueError(f"y has {y.shape[1]} shares, but the model was fitted to {len(coef)}.")
    best = reference.fit_dirichlet(X, y, weights, model.fit_intercept)
    return compare(_rounding, reference.dirichlet, coef, best, X, y, 0.0, weights)
