"""A model for each group of rows."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags

from fastreg._data.alignment import check_column_order, check_row_order
from fastreg._data.classes import counted_weights
from fastreg._data.dataset import Data
from fastreg._data.features import Features, by_rows
from fastreg._data.keys import (
    find_few,
    find_keys,
    key_labels,
    read_keys,
    recoded,
    shown_at,
    sort_keys,
)
from fastreg._data.labels import in_declared_order, known_class_indices
from fastreg._data.targets import read_offset, require_offset
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._inference.terms import Sample
from fastreg._meta.groups.failures import announce_failures, no_model_error
from fastreg._meta.groups.fit import CHOSEN, check_takes_offset, fit_groups, read_groups
from fastreg._meta.groups.levels import GroupLevels, own_terms, refuse_unseen, split_levels
from fastreg._meta.groups.summary import summarise_groups
from fastreg._models.base import Estimator
from fastreg._models.concurrency import available_if
from fastreg._models.glm import GeneralizedLinearRegressor
from fastreg._models.glm_base import FamilyRegressor
from fastreg._models.least_squares_base import LeastSquares
from fastreg._models.logistic import LogisticModel
from fastreg._models.scoring import accuracy, r_squared

_SUPPORTED = (LeastSquares, LogisticModel, FamilyRegressor)
_OF_FAMILIES = ("family_", "requires_offset_")
_SHARED = ("n_features_in_", "feature_names_in_", "_encoding", "_column_labels", *_OF_FAMILIES)
_OPTIONAL = ("classes_", *_OF_FAMILIES, *CHOSEN)  # that one fit may set, and the next not
_KEYS = {"groups": True}


def _classifies(model: "GroupedModel") -> bool:
    return isinstance(model.estimator, LogisticModel)


class GroupedModel(MetaEstimatorMixin, Estimator):
    """A model for each group of rows, all fitted in one call.

    Each group gets what `estimator` gives on that group's rows alone. A group that cannot be
    fitted is listed in `failures_`, with one `FitFailedWarning` for all of them.

    Parameters
    ----------
    estimator : a fastreg estimator
        `LinearRegression`, `Ridge`, `Lasso`, `ElasticNet`, `LogisticRegression` or a generalised
        linear model. Their cross-validated forms work too, a group at a time.
    n_jobs : int, optional
        Threads; by default the estimator's. The result does not depend on it.

    Attributes
    ----------
    groups_ : ndarray of shape (n_groups,)
        The keys, sorted. With several key columns, each is a tuple.
    coef_, intercept_ : ndarray
        Entry i is that of the estimator for `groups_[i]`, or NaN if that group failed. Of three or
        more classes, one that a group lacks has zero slopes and an intercept of minus infinity.
        The slope is zero for a level that a group lacks and, without a penalty, for its baseline.
    classes_ : ndarray
        For a classifier, the labels of all groups together.
    fitted_ : ndarray of bool
        Whether each group has a model.
    failures_ : dict
        The cause for each key that has none.
    n_samples_, n_iter_ : ndarray of shape (n_groups,)
        Each group's rows and iterations.
    alpha_, C_, l1_ratio_, at_edge_ : ndarray
        What a cross-validated estimator chose in each group, and whether at an end of its grid.

    Examples
    --------
    >>> X, y, shop = [[0], [1], [0], [1]], [1, 3, 5, 4], ["north", "north", "east", "east"]
    >>> model = fastreg.GroupedModel(fastreg.LinearRegression()).fit(X, y, groups=shop)
    >>> model.groups_.tolist(), model.coef_.tolist()
    (['east', 'north'], [[-1.0], [2.0]])
    >>> model.predict([[2], [2]], groups=["north", "east"])
    array([5., 3.])
    """

    groups_: Array
    coef_: Array
    intercept_: Array
    classes_: Array
    fitted_: Array
    failures_: dict[Any, str]
    family_: dict[str, Any]
    _levels: GroupLevels | None = None  # release 0.3.0 did not note them

    # No method works without the keys, so with metadata routing on they need not be asked for.
    __metadata_request__fit = __metadata_request__score = __metadata_request__predict = _KEYS
    __metadata_request__decision_function = __metadata_request__predict_proba = _KEYS
    __metadata_request__predict_log_proba = _KEYS

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _threads(self) -> int | None:
        return getattr(self.estimator, "n_jobs", None) if self.n_jobs is None else self.n_jobs

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> Self:
        """Fit a model to the rows of each key in `groups`, with weights as counts.

        `groups` is a vector or series of keys in any order, or several columns of them. `offset`
        is for generalised linear models.
        """
        if not isinstance(self.estimator, _SUPPORTED):
            kind = type(self.estimator)
            raise TypeError(
                "GroupedModel takes one of fastreg's least-squares, lasso, logistic or generalised "
                f"linear estimators, such as fastreg.Ridge(), not {kind.__module__}."
                f"{kind.__name__}. Fit other estimators in a loop over the groups."
            )
        estimator, n_jobs = self.estimator, self._threads()
        counted = counted_weights(y, sample_weight, getattr(estimator, "class_weight", None))
        features = by_rows(estimator._read_for_fit(X, counted, y=y, groups=groups, offset=offset))
        keys, codes = sort_keys(read_keys(groups, features.matrix.shape[0], n_jobs), n_jobs)
        data, levels = read_groups(estimator, features, y, sample_weight, offset), None
        if features.encoding:
            rebased, levels = split_levels(features, data.weights, codes, len(keys))
            data = data.replace(X=rebased)
        fits = fit_groups(estimator, data, levels, codes, len(keys), n_jobs)
        fitted, failures = announce_failures(keys, fits.causes)

        coef = fits.coef[:, 0] if data.classes is None and data.y.ndim == 1 else fits.coef
        attributes: dict[str, Any] = {
            "groups_": keys,
            "coef_": coef[..., 1:].copy(),
            "intercept_": coef[..., 0].copy(),
            "fitted_": fitted,
            "failures_": failures,
            "n_samples_": fits.sizes,
            "n_iter_": fits.iterations,
            "_levels": levels,
            "_key_labels": key_labels(groups),
            **fits.chosen,
        }
        if data.classes is not None:
            attributes["classes_"] = data.classes
        if isinstance(estimator, FamilyRegressor):
            family = attributes["family_"] = estimator._family().stored()
            if "dispersion_" in attributes:  # `score` needs one deviance for all the groups
                family["dispersion"] = float(np.nanmedian(attributes["dispersion_"]))
            attributes["requires_offset_"] = offset is not None
        self._store_fit(features, attributes, _OPTIONAL)
        return self

    def _places(self, groups: Any, rows: int, *, fitted: bool = True) -> Array:
        """Each row's index in `groups_`."""
        few = find_few(self.groups_, groups, rows)
        if few is not None and np.count_nonzero(self.fitted_.take(few)) == rows:
            return few
        n_jobs = self._threads()
        keys = read_keys(groups, rows, n_jobs)
        check_column_order("groups", self.__dict__.get("_key_labels"), key_labels(groups))
        places = find_keys(self.groups_, keys.values)
        usable = (places >= 0) & (self.fitted_[places] if fitted else True)
        if usable.all():
            return recoded(keys, places, n_jobs)
        k = int(np.argmin(np.where(usable, rows, keys.first)))
        raise no_model_error(self, shown_at(keys.values, k), places[k], keys.first[k])

    def _coefficients(self, columns: int) -> tuple[Array, Array]:
        """As [group][output][column] and [group][output]. Users may have set them."""
        coef, intercept = self._numbers("coef_"), self._numbers("intercept_")
        count, classes = len(self.groups_), self._labels() if "classes_" in self.__dict__ else None
        if (
            coef.shape != (*intercept.shape, columns)
            or intercept.shape[0] != count
            or intercept.ndim > 2
            or not intercept.size
            or (classes is not None and max(intercept.size // count, 2) != len(classes))
        ):
            raise ValueError(
                f"coef_ and intercept_ have shapes {coef.shape} and {intercept.shape}, which do "
                f"not suit this model's {count} groups and X's {columns} columns"
                f"{'' if classes is None else f', or classes_ of length {len(classes)}'}."
            )
        return coef, intercept.reshape(count, -1)

    def _read(self, X: Any, sample_weight: Any = None, **beside: Any) -> Features:
        check_row_order(X, sample_weight=sample_weight, **beside)
        return self._read_like_fit(X, sample_weight)

    def _read_offset(self, offset: Any, rows: int, weights: Array | None = None) -> Array | None:
        check_takes_offset(self.estimator, offset)
        require_offset(offset, self.__dict__.get("requires_offset_"))
        return read_offset(offset, rows, weights)

    def _predict(
        self,
        X: Features,
        groups: Any,
        kind: str,
        offset: Array | None = None,
        link: str = "identity",
        sample_weight: Any = None,
    ) -> Array:
        rows, columns = X.matrix.shape
        places = self._places(groups, rows)
        if self._levels:
            refuse_unseen(X, read_weights(sample_weight, rows), places, self._levels, self.groups_)
        given = X.run(self._threads()), by_rows(X).design, *self._coefficients(columns)
        return _core.predict(*given, kind, link, groups=places, offset=offset)

    def predict(self, X: Any, *, groups: Any = None, offset: Any = None) -> Array:
        """Each row's prediction by the model of its group.

        A key that is unknown, or whose group failed, is a ValueError. Without a penalty, so is a
        level that the row's group never had.
        """
        return self._predictions(self._read(X, groups=groups, offset=offset), groups, offset)

    def _predictions(
        self, X: Features, groups: Any, offset: Any, sample_weight: Any = None
    ) -> Array:
        state, offset = self.__dict__, self._read_offset(offset, X.matrix.shape[0])
        predict = partial(self._predict, X, groups, sample_weight=sample_weight)
        if "classes_" in state:
            return self._labels().take(predict("classes"))
        if "family_" in state:
            return predict("means", offset, state["family_"]["link"])[:, 0]
        predictors = predict("linear")
        return predictors[:, 0] if np.ndim(self.coef_) == 2 else predictors

    @available_if(_classifies)
    def decision_function(self, X: Any, *, groups: Any = None) -> Array:
        """The linear predictors: for two classes a vector, positive towards `classes_[1]`."""
        predictors = self._predict(self._read(X, groups=groups), groups, "linear")
        return predictors[:, 0] if predictors.shape[1] == 1 else predictors

    @available_if(_classifies)
    def predict_proba(self, X: Any, *, groups: Any = None) -> Array:
        """The probability of each of `classes_`: zero for one that the row's group lacked."""
        return self._predict(self._read(X, groups=groups), groups, "probabilities")

    @available_if(_classifies)
    def predict_log_proba(self, X: Any, *, groups: Any = None) -> Array:
        """The log of `predict_proba`, accurate even where that rounds to 0 or 1."""
        return self._predict(self._read(X, groups=groups), groups, "log")

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, offset: Any = None
    ) -> float:
        """The estimator's own score (R², accuracy or D²), over the rows of all groups together."""
        features = self._read(X, sample_weight, y=y, groups=groups, offset=offset)
        if "family_" not in self.__dict__:
            predicted = self._predictions(features, groups, offset, sample_weight)
            if "classes_" in self.__dict__:
                return accuracy(y, predicted, self._labels(), sample_weight)
            return r_squared(y, predicted, sample_weight)
        # To the deviance, all groups are one model whose only column is their linear predictor.
        rows = features.matrix.shape[0]
        offset = self._read_offset(offset, rows, read_weights(sample_weight, rows))
        pooled = GeneralizedLinearRegressor(n_jobs=self._threads())
        pooled.__dict__.update(
            coef_=np.ones(1), intercept_=0.0, n_features_in_=1, family_=self.family_
        )
        predictors = self._predict(features, groups, "linear", sample_weight=sample_weight)
        return pooled.score(predictors, y, sample_weight, offset=offset)

    def summary(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        offset: Any = None,
        cov_type: str | None = None,
        weight_type: str | None = None,
        level: float = 0.95,
        backend: Any = "pandas",
    ) -> Any:
        """One frame of every group's coefficients, with their errors, tests and intervals.

        It has a row for each term of each group, with the figures of `estimator_for(key).summary`.
        A group that failed, or has too few rows for errors, has NaN and a `reason`.

        Parameters
        ----------
        X, y, sample_weight, groups, offset
            What the model was fitted with.
        cov_type : {"classical", "HC0", "HC1", "HC2", "HC3"}, optional
        weight_type : "frequency" or "precision", optional
            As for an estimator's `summary`.
        backend : "pandas", "polars" or "pyarrow"
        """
        features = by_rows(self._read(X, sample_weight, y=y, groups=groups, offset=offset))
        rows, classes = features.matrix.shape[0], self.__dict__.get("classes_")
        places = self._places(groups, rows, fitted=False)
        weights = read_weights(sample_weight, rows)
        if classes is None:
            sample = Sample(None, features, y, weights, offset)
            data = self._estimator_at(int(self.fitted_.argmax()))._summary_rows(sample, None)
        else:
            classes = in_declared_order(self._labels(), y)
            indices = known_class_indices(y, classes, rows, weights)
            data = Data(features, indices, weights, self._read_offset(offset, rows), classes)
        if self._levels:
            data = data.replace(X=split_levels(features, weights, places, len(self.groups_))[0])
        return summarise_groups(self, data, y, places, cov_type, weight_type, level, backend)

    def estimator_for(self, key: Any) -> Any:
        """One group's model as an estimator of its own, to predict with or to call `summary` on.

        It has the terms that it would have had alone, so only the levels of that group.
        """
        self._require_fitted()
        return self._estimator_at(int(self._places([key], 1)[0]))

    def _estimator_at(self, g: int) -> Any:
        model, state = clone(self.estimator), self.__dict__
        vars(model).update({name: state[name] for name in _SHARED if name in state})
        vars(model).update({name: state[name][g] for name in CHOSEN if name in state})
        if "dispersion_" in state:
            model.family_ = {**self.family_, "dispersion": model.dispersion_}
        coef, intercept = self.coef_[g].copy(), self.intercept_[g].copy()
        if self._levels:
            model._encoding, terms = own_terms(state["_encoding"], self._levels, g)
            coef = coef.take(terms, axis=-1)
        if "classes_" in state:
            present = np.isfinite(intercept) if len(coef) > 1 else np.ones(2, bool)
            model.classes_ = self.classes_[present]
            if len(coef) > 1:
                outputs = np.flatnonzero(present)[int(present.sum() == 2) :]  # one for two classes
                coef, intercept = coef[outputs], intercept[outputs]
        model.coef_, model.intercept_, model.converged_ = coef, intercept, True
        return model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if isinstance(self.estimator, _SUPPORTED):
            inner = get_tags(self.estimator)
            for name in "estimator_type", "target_tags", "classifier_tags", "regressor_tags":
                setattr(tags, name, getattr(inner, name))
        tags.input_tags.sparse = True
        return tags
