"""`score`: scikit-learn's measures, without its checks where the input plainly passes them."""

import math
from typing import Any

import numpy as np
from sklearn import base
from sklearn.metrics import accuracy_score, r2_score

from fastreg._data.alignment import check_row_order
from fastreg._data.frames import is_dask, packed
from fastreg._data.input import Array, read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import new_run


def _plain(y: Any, predicted: Array) -> Array | None:
    """y as an array, if it has an entry for each prediction."""
    if type(y) not in (np.ndarray, list) and type(y).__name__ not in ("Series", "DataFrame"):
        return None
    y = np.asarray(y)
    return y if type(predicted) is np.ndarray and y.shape == predicted.shape else None


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of y that is explained; its mean over several targets."""
        check_row_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if is_dask(predicted):
            from fastreg._data.dask import r_squared

            return r_squared(self, X, y, sample_weight)
        known = _plain(y, predicted)
        if known is not None and known.dtype.kind in "fiub":
            tables = packed(known, np.float64), packed(predicted, np.float64)
            weights = read_weights(sample_weight, len(known))
            value = _core.r_squared(new_run(self.n_jobs), *tables, weights)
            if math.isfinite(value):
                return value
        return float(r2_score(y, predicted, sample_weight=sample_weight))


def _hits(y: Array, predicted: Array, classes: Array) -> Array | None:
    """None if y may hold something that is no label."""
    kinds = {y.dtype.kind, predicted.dtype.kind}
    if y.ndim != 1 or not (kinds <= set("biuf") or kinds <= set("UO")):
        return None
    try:
        hits = y == predicted
        if y.dtype.kind == "f":
            return hits if np.isin(y[~hits], classes).all() else None
        if "O" in kinds and not set(y[~hits].tolist()) <= set(classes.tolist()):
            return None
    except TypeError:  # pandas' NA, or a list for a label
        return None
    return hits


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy: the weighted share of rows whose class is predicted."""
        check_row_order(X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X)
        if is_dask(predicted):
            from fastreg._data.dask import accuracy

            return accuracy(self, X, y, sample_weight)
        known = _plain(y, predicted)
        if known is None or (hits := _hits(known, predicted, np.asarray(self.classes_))) is None:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        if (weights := read_weights(sample_weight, len(hits))) is None:
            return float(np.count_nonzero(hits) / len(hits))
        return float((weights * hits).sum() / weights.sum())
