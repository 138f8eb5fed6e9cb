"""What the multiclass wrappers share: a binary model for each column of a code, and decoding."""

import contextlib
import copy
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import validate_data

from fastreg._data.alignment import check_row_order
from fastreg._data.classes import read_classes
from fastreg._data.features import Features, column_names, read_features
from fastreg._data.frames import as_frame
from fastreg._data.names import check_columns
from fastreg._data.vectors import Array
from fastreg._data.weights import skips_weightless_batch
from fastreg._meta.multiclass.fit import code_problems, fit_binary_models, take_columns
from fastreg._meta.multiclass.stream import add_batch
from fastreg._models.base import Estimator
from fastreg._models.concurrency import available_if
from fastreg._models.linear import LinearClassifier, predict
from fastreg._models.scoring import ClassifierMixin

_LARGEST = 1e300  # the log odds that stand for infinite ones
_MANY_COLUMNS = 2**13  # whose slopes take longer to copy than each model takes to be called
_SURE = 745.0  # the log odds that stand for a probability of exactly 0 or 1


def _log_odds(model: Any, X: Any, probabilities: bool) -> Array:
    """From the model's probabilities or its decision function, whichever is wanted and on offer."""
    has_probabilities = hasattr(model, "predict_proba")
    if hasattr(model, "decision_function") and not (probabilities and has_probabilities):
        return np.ravel(model.decision_function(X))
    if not has_probabilities:
        return 2.0 * np.ravel(model.predict(X)) - 1
    logs = np.log(np.maximum(model.predict_proba(X), np.exp(-_SURE)))
    if len(model.classes_) == 1:
        return logs[:, 0] + (_SURE if model.classes_[0] else -_SURE)
    return logs[:, 1] - logs[:, 0]


def _stacked(models: list[Any], columns: int) -> tuple[Array, Array]:
    """The slopes and intercepts of linear binary models, a row for each."""
    with contextlib.suppress(ValueError, TypeError):  # if users have set them to something else
        coef = np.concatenate([model.coef_ for model in models], dtype=np.float64)
        intercept = np.concatenate([model.intercept_ for model in models], dtype=np.float64)
        if coef.shape == (len(models), columns) and intercept.shape == (len(models),):
            return np.ascontiguousarray(coef), intercept
    slopes, intercepts = zip(*(model._coefficients(columns) for model in models), strict=True)
    return np.vstack(slopes).reshape(len(models), columns), np.concatenate(intercepts, axis=None)


class CodeClassifier(MetaEstimatorMixin, ClassifierMixin, Estimator):
    estimator: Any
    n_jobs: int | None
    classes_: Array
    code_book_: Array
    estimators_: list[Any]
    # How the engine turns the models' log odds into decisions, and into log likelihoods.
    _decodings: tuple[str | None, str | None]

    def _code(self, classes: int) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a binary model to each column of the code, with weights as counts."""
        X, rows = self._read(X, sample_weight, y)
        classes, codes, weights = read_classes(y, sample_weight, None, rows)
        code = self._code(len(classes))
        problems = code_problems(code, codes)
        models = fit_binary_models(self, X, problems, weights)
        state = self._described(classes, code)
        if get_tags(self.estimator).input_tags.pairwise:
            state["pairwise_indices_"] = [problems.make(c)[0] for c in range(problems.size)]
        self._store(X, estimators_=models, **state)
        return self

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Give each binary model its rows of a batch. The first call must list all `classes`."""
        add_batch(self, X, y, classes, sample_weight)
        return self

    def _described(self, classes: Array, code: Array) -> dict[str, Any]:
        return {"classes_": classes, "n_classes_": len(classes), "code_book_": code}

    def _read(self, X: Any, sample_weight: Any, y: Any = None) -> tuple[Any, int]:
        """X for the binary models, and its length. fastreg's own share one reading of it."""
        if isinstance(self.estimator, LinearClassifier):
            features = self.estimator._read_for_fit(X, sample_weight, y=y)
            return features, features.matrix.shape[0]
        check_row_order(X, y=y, sample_weight=sample_weight)
        if sp.issparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape") and not isinstance(X, list):
            X = np.asarray(X)
        return X, X.shape[0] if hasattr(X, "shape") else len(X)

    def _store(self, X: Any, **state: Any) -> None:
        if isinstance(X, Features):
            self._set_fitted(X, **state)
        else:
            columns = Estimator()  # receives their number and names, if X has them
            validate_data(columns, X, skip_check_array=True)
            if (frame := as_frame(X)) and (names := column_names(frame)) is not None:
                columns.feature_names_in_ = names  # which older scikit-learn may not have read
            self._replace_fit(vars(columns) | state, drop=("n_features_in_",))

    def _odds(self, X: Any, probabilities: bool) -> tuple[Features, Array | None, Array]:
        """Rows, slopes and intercepts whose linear predictors are the binary models' log odds.
        Without slopes, the rows are the log odds themselves."""
        self._require_fitted()
        models, code = self.estimators_, self.code_book_
        count = len(models) if isinstance(models, (list, tuple)) else 0
        shape = len(self._labels()), count
        if getattr(code, "shape", None) != shape or not (count and np.isfinite(code).all()):
            raise ValueError(
                f"estimators_ has {count} models and classes_ {shape[0]} labels, so code_book_ "
                f"must be a finite array of shape {shape}."
            )
        if all(issubclass(kind, LinearClassifier) for kind in set(map(type, models))):
            features = self._read_to_predict(X)
            matrix = features.matrix
            columns = matrix.shape[1]
            # A few sparse rows cost less than a copy of all the slopes would.
            if not (sp.issparse(matrix) and columns > _MANY_COLUMNS + matrix.data.size):
                return features, *_stacked(models, columns)
            odds = [model.decision_function(features) for model in models]
        else:
            if hasattr(self, "n_features_in_") and len(getattr(X, "shape", ())) == 2:
                check_columns(self, X)
            kept = getattr(self, "pairwise_indices_", None) or [None] * len(models)
            inputs = (X if c is None else take_columns(X, c) for c in kept)
            odds = [_log_odds(m, x, probabilities) for m, x in zip(models, inputs, strict=True)]
        table = np.array(odds, np.float64).clip(-_LARGEST, _LARGEST)
        if np.isnan(table).any():
            model, row = np.argwhere(np.isnan(table))[0]
            raise ValueError(f"estimators_[{model}] gives NaN for row {row} of X.")
        return read_features(table.T), None, np.zeros(len(models))

    def _predict(self, X: Any, kind: str) -> Array:
        likely = kind == "probabilities"
        return predict(self, *self._odds(X, likely), kind, None, self._decodings[likely])

    def decision_function(self, X: Any) -> Array:
        """A score per class, or for two classes one that is positive towards `classes_[1]`."""
        scores = self._predict(X, "linear")
        if scores.shape[1] == 2 and not self.__dict__.get("multilabel_"):
            return scores[:, 1] - scores[:, 0]
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> Array:
        """The class with the highest `decision_function`."""
        return self._predict(X, "classes")

    def predict_proba(self, X: Any) -> Array:
        """The probability of each class. A model that gives only scores is read as log odds."""
        return self._predict(X, "probabilities")

    def get_metadata_routing(self) -> Any:
        """Unless told otherwise, the wrapper asks for weights just if its estimator does."""
        routing, inner = super().get_metadata_routing(), get_routing_for_object(self.estimator)
        for method in "fit", "partial_fit":
            own = getattr(routing, method)
            if own.requests.get("sample_weight") is not None:
                continue
            if hasattr(inner, method):
                wanted = getattr(inner, method).requests.get("sample_weight")
            else:  # a router, such as a pipeline
                wanted = True if inner.consumes(method, ["sample_weight"]) else None
            own.add_request(param="sample_weight", alias=wanted)
        return routing

    def __sklearn_is_fitted__(self) -> bool:
        return "estimators_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags
