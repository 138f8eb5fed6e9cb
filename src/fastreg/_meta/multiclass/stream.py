"""The multiclass wrappers' `partial_fit`: each binary model learns from its rows of a batch."""

import copy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier

from fastreg._data.classes import declared_classes, read_batch_classes
from fastreg._data.dataset import Data
from fastreg._data.features import Features, numeric_copy
from fastreg._data.names import check_columns
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import in_turn
from fastreg._meta.multiclass.fit import check_class_weight, take_rows
from fastreg._models.linear import LinearClassifier


def add_batch(wrapper: Any, X: Any, y: Any, classes: Any, sample_weight: Any) -> None:
    """Updates copies of the binary models, so that a failure changes nothing."""
    state = wrapper.__dict__
    check_class_weight(wrapper.estimator)
    if state.get("multilabel_"):
        raise ValueError("partial_fit takes one label a row, but this model has several.")
    classes = declared_classes(classes, wrapper._labels() if "classes_" in state else None)
    X, rows = _read(wrapper, X, sample_weight)
    _, codes, weights = read_batch_classes(y, sample_weight, None, rows, classes)
    if "estimators_" in state:
        code, models = wrapper.code_book_, wrapper.estimators_
    else:
        # A pair of classes stands at even odds until a batch has one of them.
        code = wrapper._code(len(classes))
        models = [in_turn(DummyClassifier().fit)([[0], [0]], [0, 1])] * code.shape[1]
    codes = codes.astype(np.intp)
    models = [
        _updated(model, wrapper.estimator, X, sides[codes], weights)
        for model, sides in zip(models, code.T, strict=True)
    ]
    wrapper._store(X, estimators_=models, **wrapper._described(classes, code))


def _read(wrapper: Any, X: Any, sample_weight: Any) -> tuple[Any, int]:
    fitted = wrapper.__sklearn_is_fitted__()
    if not isinstance(wrapper.estimator, LinearClassifier):
        if fitted and len(getattr(X, "shape", ())) == 2:
            check_columns(wrapper, X)
        return wrapper._read(X, sample_weight)
    features = wrapper._read_batch(X, sample_weight, wrapper.estimator)
    return numeric_copy(features, n_jobs=wrapper.n_jobs), features.matrix.shape[0]


def _updated(model: Any, template: Any, X: Any, sides: Array, weights: Array | None) -> Any:
    rows, y = np.flatnonzero(sides), (sides > 0).astype(int)
    if not len(rows) or (weights is not None and not weights[rows].any()):
        return model
    if len(rows) < len(sides) and isinstance(X, Features):
        weights = Data(X, y, weights).reweighted(rows).weights
    elif len(rows) < len(sides):
        X, y, weights = take_rows(X, rows), y[rows], None if weights is None else weights[rows]
    model = clone(template) if isinstance(model, DummyClassifier) else copy.deepcopy(model)
    given = {} if weights is None else {"sample_weight": weights}
    model.partial_fit(X, y, classes=np.arange(2), **given)
    return model
