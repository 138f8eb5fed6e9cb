"""What a model must say of itself to have a `summary`, with the answers of a GLM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastreg._data.alignment import check_row_order
from fastreg._data.dataset import Data
from fastreg._data.effects import effect_names
from fastreg._data.features import Features
from fastreg._data.labels import in_declared_order, known_class_indices, places_among
from fastreg._data.targets import read_targets
from fastreg._data.vectors import Array, as_array, as_list, dimensions, library_of
from fastreg._data.weights import read_weights
from fastreg._inference.influence import Influence, family_influence, softmax_influence
from fastreg._inference.information import Fit, family_information
from fastreg._inference.likelihood import family_results, results_without_errors, softmax_results
from fastreg._inference.response import LinkResponse, Response, SoftmaxResponse
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import (
    COV_TYPES,
    ErrorOptions,
)
from fastreg._inference.summarise import summarise, summarise_absorbed
from fastreg._inference.summary import Summary
from fastreg._inference.terms import EstimatorSpecification, Sample
from fastreg._problem.family import Family
from fastreg._problem.multivariate import SOFTMAX


class Summarised:
    """Gives a linear model its `summary`.

    A generalised linear model need only give `_summary_family`. Any other overrides `_results`, and
    then `_response` and `_influence` as they apply.
    """

    _cov_types: tuple[str, ...] = COV_TYPES  # the first is the default
    _shows_intercept = True  # false where thresholds take its place

    def _summary_classes(self: Any, y: Any) -> list[Any]:
        """A classifier's classes, in the order that y declares if it is categorical."""
        return as_list(in_declared_order(self._labels(), y))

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
            labels = self._labels()
            y = known_class_indices(y, labels[places_among(labels, classes)], rows, weights)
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
            order = places_among(self._labels(), classes)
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
        info = family_information(family, rows, fit)
        return family_influence(family, rows, fit, info, frequency, summary)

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
        errors = dict(cov_type=cov_type, clusters=clusters, weight_type=weight_type, lags=lags)
        if absorb is None:
            return summarise(self, sample, **errors)
        names = effect_names(absorb, getattr(self, "feature_names_in_", None))
        sample = EstimatorSpecification(self, names).with_effects(sample, X)
        return summarise_absorbed(self, sample, **errors)
