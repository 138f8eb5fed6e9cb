"""Every group's coefficients with their standard errors.

The engine gives the errors of least squares and the GLMs for all groups at once. A group that it
cannot vouch for, and any other model, gets its own estimator's `summary`.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import stdtr

from fastreg._data.dataset import Data
from fastreg._data.distinct import stand_ins, take
from fastreg._data.keys import shown_at
from fastreg._data.labels import places_among
from fastreg._data.vectors import Array, as_list
from fastreg._engine import _core
from fastreg._inference.coefficients import interval
from fastreg._inference.estimates import (
    ALIASED,
    LEVERAGE,
    NEGLIGIBLE_SHARE,
    NO_ERRORS,
    ZERO_ERROR,
    judged,
)
from fastreg._inference.information import working_residuals
from fastreg._inference.likelihood import TooFewRowsError
from fastreg._inference.sandwich import FULL_LEVERAGE, LEVERAGE_POWERS
from fastreg._inference.standard_errors import ErrorOptions, nil_variance, read_error_options
from fastreg._meta.groups.fit import group_arguments
from fastreg._meta.groups.levels import group_terms, has_terms
from fastreg._problem.family import Family
from fastreg._solvers.cholesky import CHOLESKY_ERROR

NOT_FITTED = "not fitted"
# Of a Newton step, in squared standard errors: a fit this near its optimum needs no closer look.
_SURE_DECREMENT = 1e-5


class _Errors(NamedTuple):
    """The first four are [group][class][1 + term]. The classes are all but the first."""

    coef: Array
    std_err: Array
    reasons: Array
    p_value: Array  # of a group's own summary, which need not be Wald's; otherwise NaN
    n_obs: Array
    df_test: Array


def _count_rows(data: Data, codes: Array, count: int, options: ErrorOptions) -> Array:
    weights = data.weights
    counted = weights if weights is None or options.frequency else weights > 0
    return np.bincount(codes, counted, count).astype(np.float64)


def _robust(
    options: ErrorOptions, sums: Sequence[Array], n_obs: Array, pearson: Array
) -> tuple[Array, Array]:
    """Each group's errors, and the reasons for any NaN, by the rules of a single summary. `sums`
    are those of `groups/errors.h`."""
    variances, decrements, robust, undefined, traces = sums
    rank, variance = np.count_nonzero(variances, axis=1), pearson / n_obs
    nil = nil_variance(decrements, np.maximum(variance, traces / np.maximum(rank, 1)))
    scale = np.where(variance > 0, variance, 1) / NEGLIGIBLE_SHARE**2
    defects = {ZERO_ERROR: variances * nil[:, None], LEVERAGE: undefined * scale[:, None]}
    robust, reasons = judged(robust, defects)
    if options.cov_type == "HC1":
        robust = robust * (n_obs / (n_obs - rank))[:, None]
    return np.sqrt(robust), reasons


def _all_at_once(
    model: Any,
    family: Family,
    data: Data,
    codes: Array,
    own: Array,
    options: ErrorOptions,
    found: _Errors,
) -> Array:
    """Fills in the groups that the engine can vouch for, and says which those are."""
    count, n_jobs, intercept = len(own), model._threads(), bool(model.estimator.fit_intercept)
    coef = np.nan_to_num(found.coef[:, 0])
    given = data.run(n_jobs), data.X.design, coef[:, 1:].copy(), coef[:, :1].copy()
    z = _core.predict(*given, "linear", groups=codes, offset=data.offset)[:, 0]
    residuals, weights = data.y - z, data.weights
    if not family.is_linear:
        gradients, curvature = family.derivatives(data.y, z)
        residuals = working_residuals(gradients, curvature)
        weights = curvature if weights is None else curvature * weights
    if weights is not None:
        counted = weights > 0 if data.weights is None else (weights > 0) & (data.weights > 0)
        residuals, weights = np.where(counted, residuals, 0), np.where(counted, weights, 0)
    working = _core.Data(data.X.design, residuals, weights)
    power = None if options.cov_type == "classical" else LEVERAGE_POWERS.get(options.cov_type, 0)
    sandwich = power, data.weights if options.frequency else None, FULL_LEVERAGE
    sums = _core.group_errors(
        data.run(n_jobs), working, codes, count, intercept, CHOLESKY_ERROR, *sandwich
    )
    variances, decrements = sums[:2]
    squares = residuals * residuals
    pearson = np.bincount(codes, squares if weights is None else squares * weights, count)
    df_resid = found.n_obs - np.count_nonzero(variances, axis=1)
    dispersion = np.ones(count)
    exact = (family.has_scale or options.cov_type == "HC1") & (df_resid <= 0)
    if family.has_scale:
        found.df_test[:] = df_resid
        dispersion = np.where(exact, np.nan, pearson / df_resid)
    # A constant column has a coefficient of zero. To leave any other out would change the rest.
    aliased = own & (variances == 0)
    errors = np.sqrt(variances * dispersion[:, None])
    unit = dispersion if family.has_scale or data.weights is None else min(1, data.weights.max())
    vouched = (decrements <= _SURE_DECREMENT * unit) & ~np.any(aliased & (coef != 0), axis=1)
    vouched &= np.isfinite(errors).all(axis=1) & errors.any(axis=1)
    if power is not None:
        errors, reasons = _robust(options, sums, found.n_obs, pearson)
        found.reasons[vouched, 0] = reasons[vouched]
        errors[exact] = np.nan
    found.std_err[:, 0] = np.where(aliased, np.nan, errors)
    aliased &= vouched[:, None]
    found.coef[:, 0][aliased], found.reasons[:, 0][aliased] = np.nan, ALIASED
    exact &= variances.any(axis=1)
    found.reasons[exact] = NO_ERRORS
    return vouched | exact


def _summarise_alone(
    model: Any, data: Data, labels: Any, rows: Array, g: int, options: ErrorOptions, found: _Errors
) -> None:
    """`labels` is y in a container that declares the order of its classes, if it has one."""
    (X, y, weights), keywords = group_arguments(data, model._levels, g, rows)
    y = y if labels is None else take(labels, rows)
    choices = {"cov_type": options.cov_type, "weight_type": options.weight_type}
    try:
        summary = model._estimator_at(g).summary(X, y, weights, **keywords, **choices)
    except TooFewRowsError:
        found.std_err[g], found.reasons[g] = np.nan, NO_ERRORS
        return
    except ValueError as error:
        raise ValueError(f"Group {shown_at(model.groups_, g)} has no summary. {error}") from None
    terms = np.arange(1, 1 + data.columns)[group_terms(data.X, model._levels, g)[1]]
    terms = np.r_[0, terms] if summary._has_intercept else terms
    classes = np.zeros(1, np.intp)
    if data.classes is not None:
        classes = places_among(data.classes, summary.classes[1:]) - 1
    for name in "coef", "std_err", "reasons", "p_value":
        values = np.atleast_2d(getattr(summary, name))
        getattr(found, name)[g][np.ix_(classes, terms)] = values[:, : len(terms)]
    found.df_test[g] = summary.df_test


def _against_first_class(coef: Array) -> tuple[Array, Array]:
    """Each later class against the first that its group has, and which classes those are."""
    present = ~np.isneginf(coef[:, :, 0])
    groups, first = np.arange(len(coef)), present.argmax(axis=1)
    present[groups, first] = False
    return (coef - coef[groups, first][:, None])[:, 1:], present[:, 1:]


def _key_columns(model: Any, groups: Array) -> dict[str, Any]:
    keys = model.groups_
    if type(keys[0]) is not tuple:
        return {"group": keys[groups] if keys.dtype != object else keys[groups].tolist()}
    labels = model.__dict__.get("_key_labels") or range(len(keys[0]))
    names = [label if isinstance(label, str) else f"group_{label}" for label in labels]
    parts = zip(*keys[groups].tolist(), strict=True)
    return dict(zip(names, map(list, parts), strict=True))


def _as_frame(
    model: Any, data: Data, found: _Errors, listed_rows: Array, level: float, backend: Any
) -> Any:
    groups, classes, terms = listed_rows.nonzero()
    coef, errors, reasons, p_value = (values[listed_rows] for values in found[:4])
    df, labels = found.df_test[groups], {}
    if data.classes is not None and listed_rows.shape[1] > 1:
        labels["class"] = data.classes[1 + classes].tolist()
    labels["term"] = np.array(["intercept", *model.term_names_], object)[terms].tolist()
    # Student's quantile is slow, and the groups have few distinct degrees of freedom.
    distinct, places = np.unique(found.df_test, return_inverse=True)
    half = np.array([interval(np.zeros(()), np.ones(()), df, level)[1] for df in distinct])[places]
    statistic = coef / errors
    columns = labels | {
        "coef": coef,
        "std_err": errors,
        "t" if np.isfinite(found.df_test).any() else "z": statistic,
        "p_value": np.where(np.isnan(p_value), 2 * stdtr(df, -np.abs(statistic)), p_value),
        "lower": coef - half[groups] * errors,
        "upper": coef + half[groups] * errors,
        "reason": reasons.tolist(),
        "n_obs": found.n_obs[groups],
    }
    keys = {f"group_{n}" if n in columns else n: v for n, v in _key_columns(model, groups).items()}
    return nw.from_dict(keys | columns, backend=backend).to_native()


def summarise_groups(
    model: Any,
    data: Data,
    y: Any,
    codes: Array,
    cov_type: Any,
    weight_type: Any,
    level: float,
    backend: Any,
) -> Any:
    """`data` has the terms of the fit, with each group's own baseline. `codes` index `groups_`.
    Its classes are in the order of the table, which `y`, as the user gave it, may declare."""
    count, n_jobs, fitted = len(model.groups_), model._threads(), model.fitted_
    if cov_type in ("cluster", "HAC"):
        raise ValueError(
            f"cov_type={cov_type!r} is for one group at a time: call estimator_for(key).summary."
        )
    options = read_error_options(data, n_jobs, cov_type, weight_type=weight_type)
    n_obs = _count_rows(data, codes, count, options)
    if len(absent := np.flatnonzero(fitted & (n_obs == 0))):
        key = shown_at(model.groups_, absent[0])
        raise ValueError(f"Group {key} has no rows here. Pass the rows of the fit.")
    one = model._estimator_at(int(fitted.argmax()))
    family, (slopes, intercept) = one._summary_family(), model._coefficients(data.columns)
    coef = np.concatenate([intercept[..., None], slopes.reshape(*intercept.shape, -1)], axis=2)
    own = has_terms(data.X, model._levels, count)
    own = np.column_stack([np.full(count, bool(one.fit_intercept)), own])
    with np.errstate(all="ignore"):
        classes, labels = np.ones((count, 1), bool), None
        if data.classes is not None and not np.array_equal(data.classes, model.classes_):
            order = places_among(model.classes_, as_list(data.classes))
            coef, labels = coef[:, order] if coef.shape[1] > 1 else -coef, stand_ins(y)[0]
        if coef.shape[1] > 1:
            coef, classes = _against_first_class(coef)
        errors, reasons = np.full(coef.shape, np.nan), np.full(coef.shape, "", object)
        found = _Errors(coef, errors, reasons, errors.copy(), n_obs, np.full(count, math.inf))
        waiting = fitted.copy()
        if one._why_no_errors():
            reasons[:], waiting[:] = NO_ERRORS, False
        elif coef.shape[1] == 1 and not (
            family.bounds_predictor or "dispersion_" in model.__dict__
        ):
            waiting &= ~_all_at_once(model, family, data, codes, own, options, found)
        if waiting.any():
            order, starts = _core.sort_rows(data.run(n_jobs), codes, count)
            for g in np.flatnonzero(waiting).tolist():
                rows = order[starts[g] : starts[g + 1]]
                _summarise_alone(model, data, labels, rows, g, options, found)
        coef[~fitted], errors[~fitted], reasons[~fitted] = np.nan, np.nan, NOT_FITTED
        return _as_frame(model, data, found, classes[:, :, None] & own[:, None], level, backend)
