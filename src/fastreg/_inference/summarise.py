"""From a fitted model and its data to a `Summary`."""

from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import name_of
from fastreg._engine.runtime import MEMORY_LIMIT
from fastreg._inference.absorbed import absorb, absorbed_figures, absorbed_results, warn_of_trouble
from fastreg._inference.information import Fit
from fastreg._inference.standard_errors import (
    ErrorOptions,
    read_error_options,
    read_weight_type,
)
from fastreg._inference.summary import Summary
from fastreg._inference.terms import Sample, Specification
from fastreg._solvers.effects.fit import Absorbed

_MOST_COEFFICIENTS = 15_000  # whose covariance takes minutes
_SQUARE_MATRICES = 6  # that are alive at once


def _shallow_copy(model: Any) -> Any:
    """Unlike a snapshot, it has its own `__dict__`, which `set_params` on the model leaves alone.
    `copy.copy` is slow."""
    duplicate = object.__new__(type(model))
    duplicate.__dict__.update(model.__dict__)
    return duplicate


def _why_bounds_leave_no_errors(fit: Fit) -> str | None:
    if len(fit.coef) == 1 or fit.on_bound is None:
        return None
    return (
        "There are no standard errors: a bound limits the difference between two classes, so the "
        "fit is not the maximum of its likelihood. For errors, refit without bounds."
    )


def _can_absorb(model: Any) -> bool:
    try:
        model._family_to_absorb()
    except ValueError:
        return False
    return True


def _require_room(model: Any, size: int) -> None:
    """For the covariance of so many coefficients."""
    if size <= _MOST_COEFFICIENTS and _SQUARE_MATRICES * 8 * size**2 <= MEMORY_LIMIT:
        return
    advice = "Fit fewer terms, or merge rare levels."
    if (rules := getattr(model, "_encoding", None)) and _can_absorb(model):
        largest = max(rules, key=lambda rule: len(rule["levels"]))
        name, levels = largest["name"], len(largest["levels"])
        advice = (
            f"{name} has {levels:,} levels. If you need no error for each, absorb it: pass "
            f"absorb=[{name!r}] to summary, or write y ~ x | {name} in a formula."
        )
    raise MemoryError(
        f"Standard errors of {size:,} coefficients need several matrices of "
        f"{8 * size**2 / 2**30:,.1f} GiB. {advice}"
    )


def _sample_fields(
    sample: Sample, rows: Data, options: ErrorOptions, outcome: str | None
) -> dict[str, Any]:
    """The fields of a `Summary` that describe its rows and its kind of errors."""
    return {
        "outcome": outcome or name_of(sample.y),
        "cov_type": options.cov_type,
        "weight_type": options.weight_type,
        "clusters": options.clusters,
        "lags": options.lags,
        "n_obs": options.n_obs,
        "n_dropped": 0 if sample.kept is None else len(sample.kept) - rows.count,
        "_has_offset": rows.offset is not None,
        "_sample": sample,
        "_rows": rows,
    }


def summarise(
    model: Any,
    sample: Sample,
    specification: Specification | None = None,
    *,
    outcome: str | None = None,
    classes: list[Any] | None = None,
    **errors: Any,
) -> Summary:
    """Of a `Summarised` model that was fitted to `sample`.

    Without a `specification`, each column of X is a term. `classes` names the 0 and the 1 of a
    binomial y that was given as numbers. The `errors` go to `read_error_options`.
    """
    model = _shallow_copy(model)
    if hasattr(model, "classes_"):
        classes = model._summary_classes(sample.y)
    rows = model._summary_rows(sample, classes)
    fit = model._summary_fit(rows, classes)
    with np.errstate(all="ignore"):
        if why := model._why_no_errors() or _why_bounds_leave_no_errors(fit):
            options = ErrorOptions("none", None, float(rows.count_weighted()), [], {}, None)
            results = model._results_without_errors(rows, fit, why)
        else:
            _require_room(model, fit.coef.size)
            options = read_error_options(rows, fit.n_jobs, cov_types=model._cov_types, **errors)
            results = model._results(rows, fit, options)
    has_intercept = fit.intercept and model._shows_intercept
    names = model._term_names()
    if not model._shows_intercept and specification and not specification.terms:
        names = []  # y ~ 1 is fitted to a column of ones, whose place the thresholds take too
    return Summary(
        results,
        _sample_fields(sample, rows, options, outcome),
        model=model,
        terms=["intercept", *names, *results._extra_names][not has_intercept :],
        classes=classes,
        _has_intercept=has_intercept,
        _specification=specification,
    )


def summarise_absorbed(
    model: Any,
    sample: Sample,
    specification: Specification | None = None,
    *,
    outcome: str | None = None,
    classes: list[Any] | None = None,
    weight_type: Any = None,
    **errors: Any,
) -> Summary:
    """Fits the model's family to a sample that has effects. The keywords are `summarise`'s.

    With a `specification`, the model has not been fitted, and is given the slopes.
    """
    model, family, n_jobs = _shallow_copy(model), model._family_to_absorb(), model.n_jobs
    if hasattr(model, "classes_"):
        classes = model._summary_classes(sample.y)
    terms = sample.X.term_names()
    if specification is None:
        rows = model._summary_rows(sample, classes)
    else:
        rows = family.read_data(sample.X, sample.y, sample.weights, sample.offset)
    weight_type = read_weight_type(weight_type, rows.weights)
    with np.errstate(all="ignore"):
        fit, effects = absorb(family, rows, sample.effects, weight_type != "precision", n_jobs)
        warn_of_trouble(fit, terms)
        kept = rows.replace(weights=fit.rows.weights)
        options = read_error_options(kept, n_jobs, weight_type=weight_type, **errors)
        results = absorbed_results(fit, kept, options, terms, family.extras)
    if specification is not None:
        _keep_slopes(model, rows, fit)
    figures = absorbed_figures(fit, effects, results.deviance)
    fields = _sample_fields(sample, rows, options, outcome)
    fields["n_dropped"] += figures["n_singletons"] + figures["n_separated"]
    fields["weight_type"] = weight_type  # `options` takes dropped rows for weights of zero
    return Summary(
        results,
        figures | fields,
        model=model,
        terms=terms,
        classes=classes,
        _has_intercept=False,
        _specification=specification,
    )


def _keep_slopes(model: Any, rows: Data, fit: Absorbed) -> None:
    """Makes a `GeneralizedLinearRegressor` the fit at the average of the effects."""
    sizes = fit.structure.sizes
    pairs = zip(sizes, fit.structure.by_factor(fit.effects), strict=True)
    model._set_fitted(
        rows.X,
        **fit.family.attributes(),
        coef_=fit.slopes.copy(),
        intercept_=sum(np.einsum("l,l", counts, values) for counts, values in pairs)
        / sizes[0].sum(),
        requires_offset_=rows.offset is not None,
        converged_=fit.converged and not fit.separated.any(),
        n_iter_=fit.iterations,
        loss_curve_=np.zeros(0),
    )
