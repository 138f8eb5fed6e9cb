"""`score` from a few sums for each block."""

from functools import partial
from typing import Any

import numpy as np

from fastreg._data.dask.labels import read_own_labels
from fastreg._data.dataset import Data, read_data
from fastreg._data.vectors import Array


def _squares(model: Any, rows: Data) -> Array:
    """For each target: the weight, the mean, and the sums of squares about it and about the fit."""
    y, predicted = rows.y.reshape(rows.count, -1), model.predict(rows.X).reshape(rows.count, -1)
    if not np.isfinite(y).all():
        raise rows.not_finite_error()
    if y.shape != predicted.shape:
        raise ValueError(f"y has {y.shape[1]} target(s), but the model has {predicted.shape[1]}.")
    total = np.full(y.shape[1], rows.total_weight())
    if not total[0]:
        return np.zeros((4, y.shape[1]))
    mean = np.average(y, 0, rows.weights)
    squares = (
        total * np.average((y - centre) ** 2, 0, rows.weights) for centre in (mean, predicted)
    )
    return np.array([total, mean, *squares])


def r_squared(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    rows = model._read_data_like_fit(X, y, sample_weight, None, read_data)
    weight, mean, spread, error = np.stack(rows.each(partial(_squares, model)), axis=1)
    spread = (spread + weight * (mean - np.average(mean, 0, weight)) ** 2).sum(axis=0)
    error = error.sum(axis=0)
    unexplained = np.divide(error, spread, out=np.sign(error), where=spread > 0)
    return float(1 - unexplained.mean())


def _hits(model: Any, block: Any) -> float:
    if isinstance(block.classes[0], str) != isinstance(model.classes_[0], str):
        raise ValueError("y and the model's classes must be both text or both numbers.")
    hits = block.classes[block.y.astype(np.intp)] == model.predict(block.X)
    return float(hits.sum() if block.weights is None else block.weights[hits].sum())


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any) -> float:
    rows = model._read_data_like_fit(X, y, sample_weight, None, read_own_labels)
    return float(sum(rows.each(partial(_hits, model))) / rows.total_weight())


def _decisions(model: Any, block: Any) -> tuple[Array, Array, Array]:
    weights = block.row_weights()
    return model.decision_function(block.X), block.classes[block.y.astype(np.intp)], weights


def gather_decisions(model: Any, X: Any, y: Any, sample_weight: Any) -> tuple[Array, ...]:
    """The decision function, label and weight of every row, for a score that is no sum."""
    rows = model._read_data_like_fit(X, y, sample_weight, None, read_own_labels)
    return tuple(map(np.concatenate, zip(*rows.each(partial(_decisions, model)), strict=True)))
