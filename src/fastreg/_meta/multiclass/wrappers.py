"""Many classes from binary classifiers: three code matrices on one implementation."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils import Tags, check_random_state

from fastreg._data.features import read_features
from fastreg._data.vectors import Array, as_array
from fastreg._data.weights import read_weights, source_rows
from fastreg._engine.warning_filters import in_turn
from fastreg._meta.multiclass import codes as _codes
from fastreg._meta.multiclass.base import CodeClassifier
from fastreg._meta.multiclass.fit import BinaryProblems, fit_binary_models
from fastreg._models.linear import predict
from fastreg._parameters import integer, number


def _read_indicators(y: Any, rows: int, weights: Array | None) -> Any:
    """Several labels a row, as CSC."""
    y = y if sp.issparse(y) else as_array(y)
    if not sp.issparse(y) and len(y) == rows and (source := source_rows(weights)) is not None:
        y = y[source]
    values = y.tocoo().data if sp.issparse(y) else y
    if values.dtype.kind in "OU":  # pandas' NA cannot be compared
        known = set(values.flat) <= {0, 1}
    else:
        known = bool(np.isin(values, (0, 1)).all())
    if y.shape[0] != rows or not known:
        raise ValueError(
            f"A y of several columns must hold only 0 and 1, in {rows} rows as X does. "
            "scikit-learn's MultiLabelBinarizer makes one from sets of labels."
        )
    return sp.csc_array(y.astype(np.int8), dtype=int)


class OneVsRestClassifier(CodeClassifier):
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

    _decodings = None, "one-vs-rest"
    multilabel_: bool

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        self.estimator = estimator
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit a binary model to each class or label, with weights as counts."""
        integer("verbose", self.verbose, 0)
        y = y if y is None or hasattr(y, "shape") else as_array(y)
        if y is None or len(y.shape) != 2 or y.shape[1] == 1:
            return super().fit(X, y, sample_weight)
        X, rows = self._read(X, sample_weight, y)
        weights = read_weights(sample_weight, rows)
        labels = _read_indicators(y, rows, weights)
        count = labels.shape[1]
        problems = BinaryProblems(count, 1, lambda c: (None, labels[:, [c]].toarray()[:, 0]))
        models = fit_binary_models(self, X, problems, weights)
        code = 2 * np.eye(count, dtype=np.int8) - 1
        state = self._described(np.arange(count), code) | {"multilabel_": True}
        self._store(X, estimators_=models, **state)
        return self

    def predict(self, X: Any) -> Array:
        """The class with the highest score, or with several labels whether each applies."""
        self._require_fitted()
        if self.multilabel_:
            return (self.decision_function(X) > 0).astype(int)
        return super().predict(X)

    def predict_proba(self, X: Any) -> Array:
        """Each binary model's probability; unless rows have several labels, scaled to sum to 1."""
        self._require_fitted()
        if self.multilabel_:
            return predict(self, *self._odds(X, True), "means", "logit")
        return super().predict_proba(X)

    @property
    def label_binarizer_(self) -> LabelBinarizer:
        """What turns y into the binary models' targets."""
        self._require_fitted()
        labels = self.code_book_ > 0 if self.multilabel_ else self.classes_
        return in_turn(LabelBinarizer(sparse_output=True).fit)(labels)

    def _described(self, classes: Array, code: Array) -> dict[str, Any]:
        return {**super()._described(classes, code), "multilabel_": False}

    def _code(self, classes: int) -> Array:
        return _codes.one_vs_rest(classes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


class OneVsOneClassifier(CodeClassifier):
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


class OutputCodeClassifier(CodeClassifier):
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
            slopes = np.ascontiguousarray(np.einsum("kc,cj->kj", words, coef))
            return predict(self, rows, slopes, np.einsum("kc,c", words, intercept), kind)
        if coef is not None:
            rows = read_features(predict(self, rows, coef, intercept, "linear"))
        return predict(self, rows, words, np.zeros(len(words)), kind)
