"""`score`: scikit-learn's measures, for every y that `fit` takes."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import base

from fastreg._data.alignment import check_row_order
from fastreg._data.errors import not_finite
from fastreg._data.frames import is_dask, packed
from fastreg._data.labels import class_indices
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array, as_array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._engine.warning_filters import accuracy_score, r2_score


def r_squared(y: Any, predicted: Array, sample_weight: Any, n_jobs: int | None) -> float:
    y, weights = read_weighted_targets(y, sample_weight, len(predicted), many=True)
    if y.size == predicted.size:
        table = packed(predicted, np.float64).reshape(y.shape)
        if math.isfinite(value := _core.r_squared(new_run(n_jobs), y, table, weights)):
            return value
    if len(faults := np.argwhere(~np.isfinite(y)).tolist()):
        raise not_finite("y", y[tuple(faults[0])], *faults[0])
    return float(r2_score(y, predicted, sample_weight=weights))


def accuracy(y: Any, predicted: Array, classes: Array, sample_weight: Any) -> float:
    if predicted.ndim == 2:  # several labels a row
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))
    weights = read_weights(sample_weight, len(predicted))
    if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
        y = as_array(y)[:, 0]
    elif isinstance(getattr(y, "dtype", None), np.dtype) and not sp.issparse(y):
        y = as_array(y)
    integers = type(y) is np.ndarray and y.dtype.kind in "biu" and predicted.dtype.kind in "biu"
    if integers and y.shape == predicted.shape:  # any integer is a label, so none needs a check
        hits = y == predicted
    else:
        indices = class_indices(y, classes, len(predicted), weights)
        hits = (indices >= 0) & (classes[indices] == predicted)
    if weights is None:
        return float(np.count_nonzero(hits) / len(hits))
    return float((weights * hits).sum() / weights.sum())


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of y that is explained; its mean over several targets."""
        check_row_order(X, y=y, sample_weight=sample_weight)
        if is_dask(X) and self._predicts_on_dask:
            from fastreg._data import dask

            return dask.r_squared(self, X, y, sample_weight)
        predicted = self.predict(X)
        return r_squared(y, predicted, sample_weight, self.n_jobs)


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the weighted share of rows whose class is predicted."""
        check_row_order(X, y=y, sample_weight=sample_weight)
        if is_dask(X) and self._predicts_on_dask:
            from fastreg._data import dask

            return dask.accuracy(self, X, y, sample_weight)
        predicted = self.predict(X)
        return accuracy(y, predicted, np.asarray(self.classes_), sample_weight)
