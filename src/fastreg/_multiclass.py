"""Many classes from binary classifiers: three code matrices on one implementation."""

import contextlib
import copy
import re
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.dummy import DummyClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags, _safe_indexing, check_random_state, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.metaestimators import available_if
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter, validate_data

from fastreg import _codes
from fastreg._alignment import check_row_order
from fastreg._base import Estimator
from fastreg._classes import read_classes
from fastreg._input import Array, Features, label_array, read_features, read_weights
from fastreg._linear import LinearClassifier, predict
from fastreg._logistic import LogisticRegression
from fastreg._multiclass_stream import add_batch
from fastreg._parameters import integer, number
from fastreg._runtime import side_by_side
from fastreg._scoring import ClassifierMixin
from fastreg._selection import Subset

_LARGEST = 1e300  # the score that stands for an infinite one
_SURE = 745.0  # the log odds that stand for a probability of exactly 0 or 1

# A binary problem: its rows (None for all) and their labels, 0 or 1.
_Problem = tuple[Array | None, Array]


@contextlib.contextmanager
def _numbered_as_in_x(rows: Array | None) -> Iterator[None]:
    """A model that is given a copy of some rows numbers them anew in its errors."""
    try:
        yield
    except ValueError as error:
        found = re.match(r"X has [^\n]* row (\d+)", str(error))
        if rows is not None and found and int(found[1]) < len(rows):
            text = str(error)
            error.args = (f"{text[: found.start(1)]}{rows[int(found[1])]}{text[found.end(1) :]}",)
        raise


def _fit_other(estimator: Any, X: Any, problem: _Problem, weights: Array | None) -> Any:
    rows, y = problem
    if rows is not None:
        X, weights = _safe_indexing(X, rows), None if weights is None else weights[rows]
        X = _safe_indexing(X, rows, axis=1) if get_tags(estimator).input_tags.pairwise else X
    model = (
        clone(estimator) if np.ptp(y if weights is None else y[weights > 0]) else DummyClassifier()
    )
    with _numbered_as_in_x(rows):
        model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    return model


def _log_odds(model: Any, X: Any, probabilities: bool) -> Array:
    """From the model's probabilities or its scores, whichever is wanted and on offer."""
    if hasattr(model, "decision_function") and not (
        probabilities and hasattr(model, "predict_proba")
    ):
        return np.ravel(model.decision_function(X))
    if not hasattr(model, "predict_proba"):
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


class _CodeClassifier(MetaEstimatorMixin, ClassifierMixin, Estimator):
    estimator: Any
    n_jobs: int | None
    classes_: Array
    code_book_: Array
    estimators_: list[Any]
    # How the engine turns the models' log odds into scores, and into log likelihoods.
    _decodings: tuple[str | None, str | None]

    def _code(self, classes: int) -> Array:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a binary model to each column of the code, with weights as counts."""
        check_row_order(X, y=y)
        X, rows = self._read(X, sample_weight)
        classes, codes, weights = read_classes(y, sample_weight, None, rows)
        code, codes = self._code(len(classes)), codes.astype(np.intp)
        members = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])

        def problem(column: int) -> _Problem:
            sides = code[:, column]
            if sides.all():
                return None, (sides > 0).astype(int)[codes]
            rows = np.sort(
                np.concatenate([members[k] for k in np.flatnonzero(sides)]), kind="stable"
            )
            return rows, (sides > 0).astype(int)[codes[rows]]

        models = self._fit_all(X, problem, code.shape[1], np.mean(code != 0), weights)
        state = self._described(classes, code)
        if get_tags(self.estimator).input_tags.pairwise:
            state["pairwise_indices_"] = [problem(c)[0] for c in range(code.shape[1])]
        self._store(X, estimators_=models, **state)
        return self

    @available_if(lambda self: hasattr(self.estimator, "partial_fit"))
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Give each binary model its rows of a batch. The first call must list all `classes`."""
        add_batch(self, X, y, classes, sample_weight)
        return self

    def _described(self, classes: Array, code: Array) -> dict[str, Any]:
        return {"classes_": classes, "n_classes_": len(classes), "code_book_": code}

    def _read(self, X: Any, sample_weight: Any) -> tuple[Any, int]:
        """X for the binary models, and its length. fastreg's own share one reading of it."""
        if isinstance(self.estimator, LinearClassifier):
            features = self.estimator._read_for_fit(X, sample_weight)
            return features, features.matrix.shape[0]
        if sp.issparse(X):
            X = X.tocsr()
        elif not hasattr(X, "shape") and not isinstance(X, list):
            X = np.asarray(X)
        return X, X.shape[0] if hasattr(X, "shape") else len(X)

    def _store(self, X: Any, **state: Any) -> None:
        if isinstance(X, Features):
            self._set_fitted(X, **state)
        else:
            validate_data(self, X, skip_check_array=True)
            self.__dict__.pop("_encoding", None)
            self.__dict__.update(state)

    def _fit_all(
        self,
        X: Any,
        problem: Callable[[int], _Problem],
        count: int,
        share: Any,
        weights: Array | None,
    ) -> list[Any]:
        if weights is not None and not has_fit_parameter(self.estimator, "sample_weight"):
            raise ValueError(
                f"sample_weight was given, but {type(self.estimator).__name__} takes none."
            )
        if not isinstance(X, Features):
            jobs = (
                delayed(_fit_other)(self.estimator, X, problem(c), weights) for c in range(count)
            )
            return Parallel(self.n_jobs, verbose=getattr(self, "verbose", 0))(jobs)

        template, (length, columns) = clone(self.estimator), X.matrix.shape
        n_jobs = self.n_jobs if template.n_jobs is None else template.n_jobs

        def fit_one(column: int, threads: int) -> Any:
            rows, y = problem(column)
            # The others may hold a random generator, which threads must not share.
            duplicate = copy.copy if type(template) is LogisticRegression else copy.deepcopy
            model, part, part_weights = duplicate(template), X, weights
            if rows is not None and hasattr(template, "cv"):  # its folds must see only these rows
                own = read_features(X.matrix[rows])
                part = X._replace(matrix=own.matrix, design=own.design)
                part_weights = None if weights is None else weights[rows]
            elif rows is not None:
                subset = Subset(X, rows, by_weight=type(template) is not LogisticRegression)
                part, y, part_weights = subset.select(y, weights, y_is_selected=True)
            if not np.ptp(y if part_weights is None else y[part_weights > 0]):
                return DummyClassifier().fit(X.matrix, y, part_weights)
            model.n_jobs = threads
            with _numbered_as_in_x(rows if hasattr(template, "cv") else None):
                model.fit(part, y, part_weights)
            model.n_jobs = template.n_jobs
            return model

        return side_by_side(fit_one, range(count), n_jobs, share * length * columns)

    def _odds(self, X: Any, probabilities: bool) -> tuple[Features, Array | None, Array]:
        """Rows, slopes and intercepts whose scores are the binary models' log odds. Without
        slopes, the rows are the log odds themselves."""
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
            if not (sp.issparse(matrix) and columns > 2**13 + matrix.data.size):
                return features, *_stacked(models, columns)
            odds = [model.decision_function(features) for model in models]
        else:
            if hasattr(self, "n_features_in_") and len(getattr(X, "shape", ())) == 2:
                validate_data(self, X, reset=False, skip_check_array=True)
            kept = getattr(self, "pairwise_indices_", None) or [None] * len(models)
            inputs = (X if c is None else _safe_indexing(X, c, axis=1) for c in kept)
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
        scores = self._predict(X, "scores")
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
            if own.requests.get("sample_weight") is None and hasattr(inner, method):
                wanted = getattr(inner, method).requests.get("sample_weight")
                own.add_request(param="sample_weight", alias=wanted)
        return routing

    def __sklearn_is_fitted__(self) -> bool:
        return "estimators_" in self.__dict__

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags


class OneVsRestClassifier(_CodeClassifier):
    """A binary model for each class against all the others.

    y may also be a matrix of 0 and 1 with a column per label, of which a row may have several.

    Parameters
    ----------
    estimator : a binary classifier
        fastreg's own share X without copies, and predict in one pass.
    n_jobs : int, optional
        For fastreg's estimators, threads: by default all permitted cores. For others, joblib's
        workers: by default one.
    verbose : int, default=0
        joblib's verbosity.

    Attributes
    ----------
    estimators_ : list
    classes_ : ndarray of shape (n_classes,)
    code_book_ : ndarray of shape (n_classes, n_estimators)
    multilabel_ : bool
    label_binarizer_ : LabelBinarizer

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> len(fastreg.OneVsRestClassifier(fastreg.LogisticRegression()).fit(X, y).estimators_)
    3
    """

    _decodings = None, "rivals"
    multilabel_: bool

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a binary model to each class or label, with weights as counts."""
        integer("verbose", self.verbose, 0)
        y = y if y is None or hasattr(y, "shape") else label_array(y)
        if y is None or len(y.shape) != 2 or y.shape[1] == 1:
            return super().fit(X, y, sample_weight)
        check_row_order(X, y=y)
        X, rows = self._read(X, sample_weight)
        labels = sp.csc_array(y if sp.issparse(y) else np.asarray(y))
        if labels.shape[0] != rows or not np.isin(labels.data, (0, 1)).all():
            raise ValueError(
                f"A y of several columns must hold only 0 and 1, in {rows} rows as X does."
            )
        count, weights = labels.shape[1], read_weights(sample_weight, rows)
        models = self._fit_all(
            X, lambda c: (None, labels[:, [c]].toarray()[:, 0].astype(int)), count, 1, weights
        )
        code = 2 * np.eye(count, dtype=np.int8) - 1
        state = self._described(np.arange(count), code) | {"multilabel_": True}
        self._store(X, estimators_=models, **state)
        return self

    def predict(self, X: Any) -> Array:
        """The class with the highest score, or with several labels whether each applies."""
        self._require_fitted()
        return (
            (self.decision_function(X) > 0).astype(int) if self.multilabel_ else super().predict(X)
        )

    def predict_proba(self, X: Any) -> Array:
        """Each binary model's probability; unless rows have several labels, scaled to sum to 1."""
        self._require_fitted()
        if self.multilabel_:
            return predict(self, *self._odds(X, True), "means", "logistic")
        return super().predict_proba(X)

    @property
    def label_binarizer_(self) -> LabelBinarizer:
        """What turns y into the binary models' targets."""
        self._require_fitted()
        labels = self.code_book_ > 0 if self.multilabel_ else self.classes_
        return LabelBinarizer(sparse_output=True).fit(labels)

    def _described(self, classes: Array, code: Array) -> dict[str, Any]:
        return {**super()._described(classes, code), "multilabel_": False}

    def _code(self, classes: int) -> Array:
        return _codes.one_vs_rest(classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class OneVsOneClassifier(_CodeClassifier):
    """A binary model for each pair of classes.

    `predict` counts votes and breaks ties by the scores, as scikit-learn does. `predict_proba`
    couples the pairs' odds, so in a close contest its highest class may be another.

    Parameters
    ----------
    estimator, n_jobs
        As in `OneVsRestClassifier`.

    Attributes
    ----------
    estimators_ : list of n_classes * (n_classes - 1) / 2 models
    classes_ : ndarray of shape (n_classes,)
    code_book_ : ndarray of shape (n_classes, n_estimators)
    pairwise_indices_ : list or None
        Each model's training rows, if the estimator takes a precomputed kernel.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> len(fastreg.OneVsOneClassifier(fastreg.LogisticRegression()).fit(X, y).estimators_)
    45
    """

    _decodings = "votes", "coupled"

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs

    def _described(self, classes: Array, code: Array) -> dict[str, Any]:
        return {**super()._described(classes, code), "pairwise_indices_": None}

    def _code(self, classes: int) -> Array:
        return _codes.one_vs_one(classes)


class OutputCodeClassifier(_CodeClassifier):
    """Many against many: each class has a code word, and each binary model predicts one bit.

    The words are distinct and far apart, and no bit is the same in all of them.

    Parameters
    ----------
    estimator, n_jobs
        As in `OneVsRestClassifier`.
    code_size : float, default=1.5
        Binary models per class; never fewer in all than it takes to tell the classes apart.
    random_state : int or RandomState, optional
        Draws the code.

    Attributes
    ----------
    estimators_ : list
    classes_ : ndarray of shape (n_classes,)
    code_book_ : ndarray of shape (n_classes, n_estimators)

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = fastreg.OutputCodeClassifier(fastreg.LogisticRegression(), random_state=0)
    >>> model.fit(X, y).code_book_.shape
    (10, 15)
    """

    def __init__(
        self,
        estimator: Any,
        *,
        code_size: float = 1.5,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.code_size = code_size
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _code(self, classes: int) -> Array:
        length = int(classes * number("code_size", self.code_size, closed="neither"))
        return _codes.output_code(classes, length, check_random_state(self.random_state))

    def _predict(self, X: Any, kind: str) -> Array:
        """The bits are taken as independent, so a word's log likelihood is linear in the odds."""
        rows, coef, intercept = self._odds(X, kind == "probabilities")
        words = np.ascontiguousarray(self.code_book_ / 2)
        if coef is not None and rows.matrix.shape[0] > coef.shape[1]:
            coef, intercept = (
                np.einsum("kc,cj->kj", words, coef),
                np.einsum("kc,c", words, intercept),
            )
            return predict(self, rows, np.ascontiguousarray(coef), intercept, kind)
        if coef is not None:
            rows = read_features(predict(self, rows, coef, intercept, "scores"))
        return predict(self, rows, words, np.zeros(len(words)), kind)
