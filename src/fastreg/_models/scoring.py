"""`score`: scikit-learn's measures, for every y that `fit` takes."""

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn import base

from fastreg._data import dask
from fastreg._data.alignment import check_row_order
from fastreg._data.errors import not_finite
from fastreg._data.frames import is_dask
from fastreg._data.labels import class_indices
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array, as_array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.warning_filters import accuracy_score, r2_score

_ROUNDING = 1e-10  # of a mean, relatively
# Pairs of NumPy kinds in which any value is a label, and equal labels compare equal.
_PLAIN_LABELS = frozenset({"UU", *(a + b for a in "biu" for b in "biu")})


def _sums(values: Array, weights: Array | None) -> Any:
    """Over the rows: a number, or one for each target."""
    if values.ndim == 1:
        return _core.total(values) if weights is None else _core.dot(weights, values)
    return values.sum(axis=0) if weights is None else np.einsum("i,ik->k", weights, values)


def _sums_of_squares(values: Array, weights: Array | None) -> Any:
    if weights is not None:
        return np.einsum("i,i...,i...->...", weights, values, values)
    return _core.dot(values, values) if values.ndim == 1 else np.einsum("ik,ik->k", values, values)


@np.errstate(all="ignore")
def _mean_r_squared(y: Array, predicted: Array, weights: Array | None) -> float:
    """NaN if a target is constant but for rounding, where scikit-learn's conventions apply."""
    total = len(y) if weights is None else _core.total(weights)
    mean = _sums(y, weights) / total
    differences = y - mean
    spread = _sums_of_squares(differences, weights)
    varies = spread > _ROUNDING**2 * mean * mean * total
    if not (varies if y.ndim == 1 else varies.all()):
        return math.nan
    unexplained = _sums_of_squares(np.subtract(y, predicted, differences), weights) / spread
    return 1 - float(unexplained if y.ndim == 1 else unexplained.mean())


def r_squared(y: Any, predicted: Array, sample_weight: Any) -> float:
    y, weights = read_weighted_targets(y, sample_weight, len(predicted), many=True)
    if y.size == predicted.size:
        value = _mean_r_squared(y, predicted.reshape(y.shape), weights)
        if math.isfinite(value):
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
    kinds = y.dtype.kind + predicted.dtype.kind if type(y) is np.ndarray else ""
    if kinds in _PLAIN_LABELS and y.shape == predicted.shape:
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
            return dask.r_squared(self, X, y, sample_weight)
        predicted = self.predict(X)
        return r_squared(y, predicted, sample_weight)


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the weighted share of rows whose class is predicted."""
        check_row_order(X, y=y, sample_weight=sample_weight)
        if is_dask(X) and self._predicts_on_dask:
            return dask.accuracy(self, X, y, sample_weight)
        predicted = self.predict(X)
        return accuracy(y, predicted, np.asarray(self.classes_), sample_weight)
