"""The `Results` of generalised linear and softmax models."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastreg._data.dataset import Data
from fastreg._inference.estimates import Estimates
from fastreg._inference.information import (
    Fit,
    Information,
    family_information,
    softmax_information,
    softmax_logs,
    weighted_dot,
)
from fastreg._inference.overdispersion import overdispersion_notes
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions, estimate
from fastreg._problem.family import Family
from fastreg._problem.multivariate import SOFTMAX
from fastreg._problem.problem import mean_deviance
from fastreg._solvers.solve import null_deviance

# In squared standard errors: a fit counts as optimal if a Newton step would move it by 0.01 of one.
_MOST_DECREMENT = 1e-4


class TooFewRowsError(ValueError):
    """A fit leaves no residual degrees of freedom, so it can have no standard errors."""


def require_optimum(info: Information, fit: Fit, unit: float) -> None:
    """`unit` is the deviance that a step of one standard error would gain."""
    allowed = _MOST_DECREMENT * unit + 1e-9 * abs(info.deviance)
    if not (info.decrement <= allowed or info.decrement - info.rounding() <= allowed):
        raise not_at_optimum(fit)


def not_at_optimum(fit: Fit) -> ValueError:
    remedy = "Pass the X, y, sample_weight and offset that it was fitted with."
    if not fit.converged:
        remedy = "If its fit warned that it stopped short, follow that advice. Otherwise: " + remedy
    return ValueError(
        "The model is not at the optimum for this data, so its standard errors would be wrong. "
        + remedy
    )


def residual_freedom(options: ErrorOptions, rank: int, has_scale: bool) -> float:
    """The residual degrees of freedom, which must be positive if anything is estimated by them."""
    n = options.n_obs
    if n <= rank and (has_scale or options.cov_type in ("HC1", "cluster", "HAC")):
        raise TooFewRowsError(
            f"With {n:g} observations and {rank} coefficients, no degrees of freedom are left for "
            "standard errors. Fit fewer terms."
        )
    return n - rank


def fixed_scale_unit(rows: Data) -> float:
    """For `require_optimum`. Small weights shrink the decrement, and a fixed scale stays 1."""
    return 1.0 if rows.weights is None else min(1.0, rows.weights.max())


def null_deviance_of(family: Family, rows: Data, has_constant: bool, n_jobs: int | None) -> float:
    if family.is_linear:  # which needs no fit
        y, weights = rows.y if rows.offset is None else rows.y - rows.offset, rows.weights
        if has_constant:
            y = y - y[0 if weights is None else weights.argmax()]  # a constant leaves exact zeros
            y -= Data(rows.X, y, weights).mean()
        return weighted_dot(y, y, weights)
    if has_constant:
        return rows.total_weight() * null_deviance(family, rows, n_jobs)
    zeros = np.zeros(1 + rows.X.matrix.shape[1])
    return rows.total_weight() * mean_deviance(family, rows, zeros, n_jobs)


def class_null_deviance(rows: Data, classes: int, has_constant: bool) -> float:
    totals = np.bincount(rows.y.astype(np.intp), rows.weights, classes)
    return -2 * xlogy(totals, totals / totals.sum() if has_constant else 1 / classes).sum()


def family_results(
    family: Family,
    rows: Data,
    fit: Fit,
    options: ErrorOptions,
    extras: int = 0,
    info: Information | None = None,
    null: float | None = None,
    uncounted: int = 0,
) -> Results:
    """`extras` counts the family's own parameters that the fit estimated. `info` and the `null`
    deviance are for a fit that does not maximise the plain likelihood of these rows. A sandwich's
    correction leaves out `uncounted` parameters."""
    info = info or family_information(family, rows, fit)
    if null is None:
        null = null_deviance_of(family, rows, info.has_constant, fit.n_jobs)
    if math.isinf(null) and math.isinf(info.pearson):
        raise rows.not_finite_error()
    df_resid = residual_freedom(options, info.rank, family.has_scale)
    dispersion = info.pearson / df_resid if family.has_scale else 1.0
    require_optimum(info, fit, dispersion if family.has_scale else fixed_scale_unit(rows))
    estimates, notes = estimate(info, rows, fit, options, dispersion, df_resid + uncounted)

    sample = rows.y, rows.weights, options.frequency, info.deviance
    scale = family.likelihood_scale(*sample, options.n_obs)
    likelihood, figures = family.log_likelihood(*sample, scale), []
    if family.has_scale and not family.is_linear:
        figures.append(("dispersion", dispersion))
        if math.isfinite(likelihood):
            figures.append(("dispersion in the likelihood", scale))
    if family.name == "negative_binomial":
        label = "dispersion, estimated," if extras else "dispersion, as given,"
        figures.append((label, family.stored()["dispersion"]))
    return Results(
        family=family.name,
        link=family.link,
        df_resid=df_resid,
        df_test=options.test_freedom(df_resid) if family.has_scale else math.inf,
        n_parameters=info.rank + family.has_scale + extras,
        deviance=info.deviance,
        null_deviance=null,
        log_likelihood=likelihood,
        dispersion=dispersion,
        _estimates=estimates,
        _has_constant=info.has_constant,
        _figures=figures,
        _notes=[*overdispersion_notes(family, rows, fit, options, info), *notes],
        _nests_null=options.cov_type == "classical" and not extras,
    )


def fixed_scale_results(
    info: Information, rows: Data, fit: Fit, options: ErrorOptions, **fields: Any
) -> Results:
    """For any other likelihood that has no scale to estimate. `fields` describe the model."""
    df_resid = residual_freedom(options, info.rank, has_scale=False)
    require_optimum(info, fit, fixed_scale_unit(rows))
    estimates, notes = estimate(info, rows, fit, options, 1.0, df_resid)
    return Results(
        df_resid=df_resid,
        df_test=math.inf,
        n_parameters=info.rank,
        _estimates=estimates,
        _has_constant=info.has_constant,
        _notes=notes,
        **fields,
    )


def class_results(
    info: Information, rows: Data, fit: Fit, options: ErrorOptions, classes: int, **fields: Any
) -> Results:
    """The same where y is the index of a class, so that a perfect fit has a likelihood of 1."""
    fields["null_deviance"] = class_null_deviance(rows, classes, info.has_constant)
    fields["deviance"], fields["log_likelihood"] = info.deviance, -info.deviance / 2
    fields["_nests_null"] = options.cov_type == "classical"
    return fixed_scale_results(info, rows, fit, options, **fields)


def softmax_results(rows: Data, fit: Fit, options: ErrorOptions) -> Results:
    """The coefficients are against the first class."""
    info, classes = softmax_information(rows, fit), 1 + len(fit.coef)
    return class_results(info, rows, fit, options, classes, family="softmax", link="logit")


def results_without_errors(family: Family, rows: Data, fit: Fit, why: str) -> Results:
    """For coefficients that do not maximise the likelihood."""
    if family is SOFTMAX:
        own = softmax_logs(rows, fit)[np.arange(rows.count), rows.y.astype(np.intp)]
        deviance = -2 * rows.row_weights() @ own
        null = class_null_deviance(rows, 1 + len(fit.coef), fit.intercept)
    else:
        deviance = rows.total_weight() * mean_deviance(family, rows, fit.coef[0], fit.n_jobs)
        null = null_deviance_of(family, rows, fit.intercept, fit.n_jobs)
    if not math.isfinite(deviance):
        rows.refuse_not_finite()
    return Results.without_errors(
        Estimates.without_errors(fit.coef),
        why,
        family=family.name,
        link=family.link,
        deviance=deviance,
        null_deviance=null,
        _has_constant=fit.intercept,
    )
