"""From a fitted model and its data to a `Summary`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg._data.alignment import check_row_order
from fastreg._data.dataset import Data
from fastreg._data.effects import effect_names
from fastreg._data.features import Features
from fastreg._data.label_order import declared_labels
from fastreg._data.labels import class_indices, places_among
from fastreg._data.targets import read_targets
from fastreg._data.vectors import Array, as_array, as_list, dimensions, library_of, name_of
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import MEMORY_LIMIT
from fastreg._inference.absorbed import absorb, absorbed_figures, absorbed_results, warn_of_trouble
from fastreg._inference.influence import Influence, family_influence, softmax_influence
from fastreg._inference.information import Fit
from fastreg._inference.likelihood import family_results, results_without_errors, softmax_results
from fastreg._inference.response import LinkResponse, Response, SoftmaxResponse
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import (
    COV_TYPES,
    ErrorOptions,
    read_error_options,
    read_weight_type,
)
from fastreg._inference.summary import Summary
from fastreg._inference.terms import EstimatorSpecification, Sample, Specification
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.family import Family
from fastreg._problem.multivariate import SOFTMAX
from fastreg._solvers.effects.fit import Absorbed

_MOST_COEFFICIENTS = 15_000  # whose covariance takes minutes
_SQUARE_MATRICES = 6  # that are alive at once


def _class_order(model: Any, classes: list[Any]) -> Array:
    """Where each of a summary's classes is in `classes_`."""
    return places_among(model._labels(), classes)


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


def summarise(
    model: Any,
    sample: Sample,
    specification: Specification | None = None,
    *,
    outcome: str | None = None,
    classes: list[Any] | None = None,
    cov_type: Any = None,
    clusters: Any = None,
    weight_type: Any = None,
    lags: Any = None,
) -> Summary:
    """Of a `Summarised` model that was fitted to `sample`.

    Without a `specification`, each column of X is a term. `classes` names the 0 and the 1 of a
    binomial y that was given as numbers.
    """
    model = _shallow_copy(model)
    if hasattr(model, "classes_"):
        classes = model._summary_classes(sample.y)
    rows = model._summary_rows(sample, classes)
    fit = model._summary_fit(rows, classes)
    try:
        with np.errstate(all="ignore"):
            if why := model._why_no_errors() or _why_bounds_leave_no_errors(fit):
                options = ErrorOptions("none", None, float(rows.count_weighted()), [], {}, None)
                results = model._results_without_errors(rows, fit, why)
            else:
                _require_room(model, fit.coef.size)
                options = read_error_options(
                    rows, fit.n_jobs, cov_type, clusters, weight_type, lags, model._cov_types
                )
                results = model._results(rows, fit, options)
    except _core.NotFinite:
        raise rows.not_finite_error() from None
    has_intercept = fit.intercept and model._shows_intercept
    names = model._term_names()
    if not model._shows_intercept and specification and not specification.terms:
        names = []  # y ~ 1 is fitted to a column of ones, whose place the thresholds take too
    return Summary(
        results,
        model=model,
        terms=["intercept", *names, *results._extra_names][not has_intercept :],
        outcome=outcome or name_of(sample.y),
        classes=classes,
        cov_type=options.cov_type,
        weight_type=options.weight_type,
        clusters=options.clusters,
        lags=options.lags,
        n_obs=options.n_obs,
        n_dropped=0 if sample.kept is None else len(sample.kept) - rows.count,
        _has_intercept=has_intercept,
        _has_offset=rows.offset is not None,
        _specification=specification,
        _sample=sample,
        _rows=rows,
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
    missing = 0 if sample.kept is None else len(sample.kept) - rows.count
    return Summary(
        results,
        **figures,
        model=model,
        terms=terms,
        outcome=outcome or name_of(sample.y),
        classes=classes,
        cov_type=options.cov_type,
        weight_type=weight_type,
        clusters=options.clusters,
        lags=options.lags,
        n_obs=options.n_obs,
        n_dropped=missing + figures["n_singletons"] + figures["n_separated"],
        _has_intercept=False,
        _has_offset=rows.offset is not None,
        _specification=specification,
        _sample=sample,
        _rows=rows,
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


class Summarised:
    """Gives a linear model its `summary`.

    A generalised linear model need only give `_summary_family`. Any other overrides `_results`, and
    then `_response` and `_influence` as they apply.
    """

    _cov_types: tuple[str, ...] = COV_TYPES  # the first is the default
    _shows_intercept = True  # false where thresholds take its place

    def _summary_classes(self: Any, y: Any) -> list[Any]:
        """A classifier's classes, in the order that y declares if it is categorical."""
        labels, declared = self._labels(), declared_labels(y)
        order = [] if declared is None else [k for k in places_among(labels, declared) if k >= 0]
        return as_list(labels[order] if len(order) == len(labels) else labels)

    def _summary_family(self) -> Family:
        raise NotImplementedError

    def _family_to_absorb(self: Any, family: Family | None = None) -> Family:
        """The family that a fit with absorbed effects has, if the model allows one. A classifier
        that is not yet fitted must be told its `family`."""
        limits = {
            "a penalty": self._is_penalised(),
            "bounds": getattr(self, "positive", False) or getattr(self, "bounds", None) is not None,
            "Firth's correction": getattr(self, "firth", False),
            "class_weight": getattr(self, "class_weight", None) is not None,
            "class_prior": getattr(self, "class_prior", None) is not None,
        }
        fault = next((f"with {name}" for name, applies in limits.items() if applies), "")
        family = self._family() if hasattr(self, "_family") else family
        if family is None and not fault and type(self)._results is Summarised._results:
            family = self._summary_family()
        if fault or family is None or family is SOFTMAX:
            raise ValueError(
                "Effects can be absorbed only in least squares and generalised linear models, not "
                f"in {type(self).__name__} {fault or 'of this kind'}. If they have no more than a "
                "few thousand levels, fit them as categories."
            )
        return family

    def _why_no_errors(self: Any) -> str | None:
        """A note for the table, if the coefficients can have no valid standard errors."""
        if not self._is_penalised():
            return None
        if hasattr(self, "alpha"):
            refit = "alpha=0"
        elif hasattr(self, "classes_"):
            refit = "LogisticRegression(C=np.inf)"
        else:  # cross-validation chose the penalty
            is_linear = self._summary_family().is_linear
            refit = "LinearRegression()" if is_linear else "GeneralizedLinearRegressor"
        return (
            "There are no standard errors: a penalty biases the coefficients, so tests and "
            f"intervals would mislead. For those, refit with {refit}."
        )

    def _coefficients_on_bound(self, X: Features, slopes: Array) -> Array | None:
        """Whether a bound holds each of these coefficients; None for a model without bounds."""
        return None

    def _summary_offset(
        self: Any, offset: Any, rows: int, weights: Array | None = None
    ) -> Array | None:
        if hasattr(self, "_read_offset"):
            return self._read_offset(offset, rows, weights)
        if offset is not None:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        return None

    def _summary_rows(self: Any, sample: Sample, classes: list[Any] | None) -> Data:
        """The sample, checked. A classifier's y is the index in `classes`."""
        y, rows = sample.y, sample.X.matrix.shape[0]
        weights = read_weights(sample.weights, rows)
        if classes is not None and hasattr(self, "classes_"):
            indices = class_indices(y, self._labels(), rows, weights)
            if indices.min() < 0:
                raise ValueError(f"y has a label that is not among the classes {classes}.")
            y = np.argsort(_class_order(self, classes)).astype(np.float64)[indices]
        else:
            family = self._summary_family()
            if dimensions(y) == 2 and np.shape(y) == (rows, 1):
                y = as_array(y).ravel()
            y = read_targets(y, rows, weights=weights)
            if not family.is_linear:
                family.check_range(y, weights)
        return Data(sample.X, y, weights, self._summary_offset(sample.offset, rows, weights))

    def _summary_fit(self: Any, rows: Data, classes: list[Any] | None) -> Fit:
        """A classifier's coefficients are those of each later class against the first."""
        slopes, intercept = self._coefficients(rows.columns)
        coef = np.empty((len(intercept), 1 + rows.columns))
        coef[:, 0], coef[:, 1:] = intercept, slopes
        on_bound = self._coefficients_on_bound(rows.X, coef[:, 1:])
        if classes is not None and hasattr(self, "classes_"):
            order = _class_order(self, classes)
            coef = coef[order[1:]] - coef[order[0]] if len(coef) > 1 else (-1) ** order[0] * coef
        return Fit(
            coef,
            bool(self.fit_intercept),
            self.n_jobs,
            bool(getattr(self, "converged_", True)),
            on_bound.any(axis=0) if on_bound is not None and on_bound.any() else None,
        )

    def _results(self, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
        if (family := self._summary_family()) is SOFTMAX:
            return softmax_results(rows, fit, options)
        estimated = family.name == "negative_binomial" and getattr(self, "dispersion", 0) is None
        return family_results(family, rows, fit, options, extras=int(estimated))

    def _results_without_errors(self, rows: Data, fit: Fit, why: str) -> Results:
        return results_without_errors(self._summary_family(), rows, fit, why)

    def _response(self) -> Response:
        family = self._summary_family()
        return SoftmaxResponse() if family is SOFTMAX else LinkResponse(family.link)

    def _influence(self, rows: Data, fit: Fit, summary: Summary) -> Influence:
        frequency = summary.weight_type != "precision"
        if (family := self._summary_family()) is SOFTMAX:
            return softmax_influence(rows, fit, frequency)
        return family_influence(family, rows, fit, frequency, summary.dispersion, summary.df_resid)

    def summary(
        self: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        cov_type: str | None = None,
        clusters: Any = None,
        weight_type: str | None = None,
        lags: int | None = None,
        absorb: str | Sequence[str] | None = None,
    ) -> Summary:
        """The table of the fit, with standard errors, tests and measures of fit.

        A penalised model gets its coefficients without errors.

        Parameters
        ----------
        X, y, sample_weight, offset
            What the model was fitted with. Other data is refused.
        cov_type : str, optional
            "classical", "HC0", "HC1", "HC2", "HC3", "cluster" or "HAC" (Newey-West). By default
            classical, unless `clusters` or `lags` is given. Quantile regression has "nid" in
            its place, and Huber regression "HC1". They and ordinal regression lack HC2 and HC3.
        clusters : array of shape (n_samples,), or a list or frame of several, optional
            A label for each row. Rows that share a label in any column may be correlated.
        weight_type : "frequency" or "precision", optional
            Whether a row stands for that many rows, or has its variance divided by that much.
            Required for weights other than 0 and 1.
        lags : int, optional
            For "HAC": how many rows apart errors may be correlated, with the rows in the order of
            time. By default 4 * (n / 100)**(2 / 9), rounded down.
        absorb : str or list of str, optional
            Columns of the frame X to treat as fixed effects, which get no rows in the table. The
            other terms are fitted anew, with an effect for each value of these columns.

        Returns
        -------
        Summary
        """
        self._require_fitted()
        check_row_order(X, y=y, sample_weight=sample_weight, offset=offset, clusters=clusters)
        features = self._read_like_fit(X, sample_weight)
        # The user may go on to change a pandas frame, which a shallow copy does not follow.
        is_pandas = type(X) is not np.ndarray and library_of(X) == "pandas"
        data = X.copy(deep=False) if is_pandas else X, y, sample_weight, offset
        sample = Sample(data, features, y, sample_weight, offset)
        errors = {
            "cov_type": cov_type,
            "clusters": clusters,
            "weight_type": weight_type,
            "lags": lags,
        }
        if absorb is None:
            return summarise(self, sample, **errors)
        names = effect_names(absorb, getattr(self, "feature_names_in_", None))
        sample = EstimatorSpecification(self, names).with_effects(sample, X)
        return summarise_absorbed(self, sample, **errors)


class LeastSquaresSummary(Summarised):
    coef_: Any

    def _summary_family(self) -> Family:
        coef: Any = getattr(self, "coef_", 0)
        if dimensions(coef) > 1 and len(coef) > 1:
            raise ValueError("A summary describes one target. Fit each column of y apart.")
        return LEAST_SQUARES
