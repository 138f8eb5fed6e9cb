"""`score`: scikit-learn's measures, without its checks where the input plainly passes them."""

import math
from typing import Any

import numpy as np
from sklearn import base
from sklearn.metrics import accuracy_score, r2_score

from fastreg._input import Array, read_weights

_PIECE = 2**15  # entries whose temporaries stay in the cache


def _plain(y: Any, predicted: Array) -> Array | None:
    """y as an array, if it has an entry for each prediction."""
    if type(y) not in (np.ndarray, list) and type(y).__name__ not in ("Series", "DataFrame"):
        return None
    y = np.asarray(y)
    return y if y.shape == predicted.shape else None


def _squares(y: Array, centre: Array, weights: Array | None) -> Array:
    """The weighted sum of (y - centre)^2 down each column."""
    total, step = np.zeros(y.shape[1]), max(1, _PIECE // y.shape[1])
    for start in range(0, len(y), step):
        rows = slice(start, start + step)
        errors = y[rows] - (centre if centre.ndim == 1 else centre[rows])
        weighted = errors if weights is None else errors * weights[rows, None]
        total += np.einsum("ik,ik->k", weighted, errors)
    return total


def _r2(y: Array, predicted: Array, weights: Array | None) -> float:
    """NaN where y is constant or not finite."""
    y, predicted = y.reshape(len(y), -1), predicted.reshape(len(y), -1)
    with np.errstate(all="ignore"):
        if weights is None:
            mean = y.sum(axis=0, dtype=np.float64) / len(y)
        else:
            mean = np.einsum("i,ik->k", weights, y) / weights.sum()
        spread = _squares(y, mean, weights)
        if not (spread > 1e-20 * mean**2 * (len(y) if weights is None else weights.sum())).all():
            return math.nan
        return 1 - float((_squares(y, predicted, weights) / spread).sum()) / len(spread)


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², the share of the variance of y that is explained; its mean over several targets."""
        predicted = self.predict(X)
        known = _plain(y, predicted)
        if known is not None and known.dtype.kind in "fiub":
            value = _r2(known, predicted, read_weights(sample_weight, len(known)))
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
        predicted = self.predict(X)
        known = _plain(y, predicted)
        if known is None or (hits := _hits(known, predicted, np.asarray(self.classes_))) is None:
            return float(accuracy_score(y, predicted, sample_weight=sample_weight))
        if (weights := read_weights(sample_weight, len(hits))) is None:
            return float(np.count_nonzero(hits) / len(hits))
        return float((weights * hits).sum() / weights.sum())
