"""`verify` for generalised linear models, and for Dirichlet, beta and ordinal regression."""

from functools import partial
from typing import Any

import numpy as np

from fastreg import reference
from fastreg._data.targets import require_offset
from fastreg._data.vectors import Array
from fastreg._models.glm_base import FamilyRegressor
from fastreg._models.ordinal import OrdinalRegression
from fastreg._models.shares import SharesRegressor
from fastreg._problem.links import LINKS
from fastreg._verify.base import (
    TOLERANCE,
    Verification,
    check,
    compare,
    counted_rows,
    judge,
    moved,
    read_like_fit,
    reference_penalty,
    worst,
)
from fastreg.reference.families import best_dispersion, dispersion_score
from fastreg.reference.losses import Loss


def _rounding(
    loss: Loss, X: Array, y: Array, coef: Array, centre: Array, z: Array, far: float = 0.0
) -> float:
    """It enters through the linear predictors z, and the terms whose difference is the loss.

    Rows on the boundary of their range also feel the rounding of terms of size `far`.
    """
    if not y.any():  # zeros have no scale, and a barrier keeps the means about 1e-11 above them
        return 1e-10
    _, gradients, curvature = loss(z, y)
    sizes = curvature.trace(axis1=1, axis2=2) * (1 + np.sum(z**2, axis=1))
    parts = np.median(sizes), np.mean(np.abs(gradients) * (np.abs(z) + z.std() + far))
    return 1e-15 * float(np.nan_to_num(parts, posinf=0).sum())


@check.register
def _(
    model: FamilyRegressor, X: Any, y: Any, sample_weight: Any, offset: Any = None
) -> Verification:
    require_offset(offset, model.__dict__.get("requires_offset_"))
    family = model._fitted_family()
    data = family.read_data(model._read_like_fit(X, sample_weight), y, sample_weight, offset)
    (X, y, counts), coef = counted_rows(data), model._stacked()
    weights = counts / counts.max()
    offset = 0.0 if data.offset is None else data.offset[data.row_weights() > 0]
    name, link, power, dispersion = family.stored().values()
    name = name.removeprefix("quasi")  # which has the same estimates
    kind = name, link, power, dispersion, offset
    if getattr(model, "firth", False):
        return _check_firth(coef[0], X, y, name, offset, counts, model.fit_intercept)
    far = 0.0
    if model.fit_intercept and family.bounds_predictor:  # keeps the reference's means valid
        far = float(np.abs(coef[0, 1:]) @ np.abs(X[0]))
        X, coef = X - X[0], moved(coef, X[0])
    # Without an intercept, the model's own slopes are the only ones known to be in range.
    start = None if model.fit_intercept else coef
    alpha, l1_ratio, bounds = reference_penalty(model._fitted_penalty(data.X), data)
    best = reference.fit_glm(
        X, y, *kind, alpha, weights, model.fit_intercept, start, l1_ratio, bounds
    )
    rounding = partial(_rounding, far=far)
    found = compare(
        rounding, reference.glm_loss(*kind), coef, best, X, y, alpha, weights, l1_ratio, bounds
    )
    if not model._family().extras or name != "negative_binomial":
        return found
    mean = LINKS[link].mean(coef[0, 0] + X @ coef[0, 1:] + offset)
    gap = _dispersion_gap(dispersion, y, mean, weights)
    return worst([found, Verification(gap, 0.0, gap <= TOLERANCE)])


def _check_firth(coef: Array, X: Array, *problem: Any) -> Verification:
    """The objective may be near zero, so the gap is of at least one unit of log-likelihood."""
    best = reference.fit_firth(X, *problem)
    value, least = (reference.firth_cost(c, X, *problem) for c in (coef, best))
    return judge(value, least, TOLERANCE, *(c[0] + X @ c[1:] for c in (coef, best)))


def _dispersion_gap(dispersion: float, y: Array, mean: Array, weights: Array) -> float:
    """What the best dispersion would add to the mean log-likelihood, by the trapezoid rule."""
    distance = best_dispersion(y, mean, weights) - dispersion
    return abs(distance * dispersion_score(dispersion, y, mean, weights)) / 2


@check.register
def _(model: SharesRegressor, X: Any, y: Any, sample_weight: Any) -> Verification:
    data = read_like_fit(model, X, y, sample_weight)
    X, y, weights = counted_rows(data, data.targets)
    y, weights = y / y.sum(axis=1, keepdims=True), weights / weights.max()
    last = np.append(np.log(model.precision_), np.zeros(data.columns))
    coef = np.vstack([model._to_ratios(model._stacked()), last])
    if len(coef) != y.shape[1]:
        raise ValueError(f"y has {y.shape[1]} shares, but the model was fitted to {len(coef)}.")
    best = reference.fit_dirichlet(X, y, weights, model.fit_intercept)
    return compare(_rounding, reference.dirichlet, coef, best, X, y, 0.0, weights)


@check.register
def _(model: OrdinalRegression, X: Any, y: Any, sample_weight: Any) -> Verification:
    data = read_like_fit(model, X, y, sample_weight)
    X, y, weights = counted_rows(data, data.outputs)
    y, weights, columns = y.astype(np.intp), weights / weights.max(), data.columns
    alpha = reference_penalty(model._fitted_penalty(data.X), data)[0]

    def as_rows(slopes: Array, thresholds: Array) -> Array:
        coef = np.zeros((len(thresholds), 1 + columns))
        coef[:, 0], coef[0] = thresholds - thresholds[0], np.append(-thresholds[0], slopes)
        return coef

    best = as_rows(*reference.fit_ordinal(X, y, model.link_, alpha, weights))
    loss, coef = reference.ordinal_loss(model.link_), as_rows(*model._parameters(columns))
    return compare(_rounding, loss, coef, best, X, y, alpha, weights)
