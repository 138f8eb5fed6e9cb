"""Finding the few rows that would otherwise decide a column's scale, and bounding y's."""

from typing import Any

import numpy as np

from fastreg._input import Array
from fastreg._moments import Moments

_SAMPLE = 255
_FEWEST = 8  # values, among which one can stand out


def _sample(weights: Array | None, rows: int) -> Array:
    """Some rows of positive weight. Steps of the golden ratio match no period in the data."""
    usable = None if weights is None else np.flatnonzero(weights)
    count = rows if usable is None else len(usable)
    places = np.arange(min(_SAMPLE, count))
    if count > _SAMPLE:
        places = (places * 0.6180339887498949 % 1 * count).astype(np.intp)
    return places if usable is None else usable[places]


def _middle_and_distance(sample: Array) -> tuple[Array, Array]:
    """Each column's median, and the median distance from it of the values that differ from it."""
    middle = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    distances = np.sort(np.abs(sample - middle), axis=0)
    differing = np.count_nonzero(distances, axis=0)
    usual = distances[-1 - differing // 2, np.arange(len(middle))]
    return middle, np.where(differing >= 5, usual, np.inf)


def clipped(y: Array, weights: Array | None) -> Array:
    """y with its far values moved in."""
    with np.errstate(invalid="ignore"):
        middle, usual = _middle_and_distance(y[_sample(weights, len(y)), None])
        return np.clip(y, middle - 10 * usual, middle + 10 * usual)


def outlying_rows(X: Any, weights: Array | None, columns: Moments, rows: int) -> Array:
    """Rows 100 usual distances out, in columns whose deviation they have raised to 10 of them.

    `columns` describes the `rows` rows of positive weight. Empty if such rows are not few.
    """
    none, sparse = np.empty(0, np.intp), not isinstance(X, np.ndarray)
    if rows < _FEWEST:
        return none
    if sparse:
        common = (columns.stored >= max(_FEWEST, rows / 50)).nonzero()[0]
        columns = Moments(columns.table.take(common, axis=1))
    count, mean = columns.stored if sparse else rows, columns.mean
    reach = np.maximum(columns.high - mean, mean - columns.low)
    spread = columns.deviation * (rows / count) ** 0.5
    if sparse:
        suspect = reach > np.minimum(count / 4, 50) ** 0.5 * spread
        # Entries that are all about their mean, as counts are, have no few that dominate them.
        alike = np.abs(mean) * (rows / count) ** 0.5 > 0.85 * np.hypot(mean, columns.deviation)
        suspect &= ~alike | (count > 0.4 * rows)
    else:  # a twentieth of the rows must lie this far out to carry most of the variance
        suspect = reach > max(min(rows / 4, 50), 0.64 * min(rows - 1, 20)) ** 0.5 * spread
    suspects = suspect.nonzero()[0]
    if not len(suspects):
        return none
    spread, suspects = spread[suspects], common[suspects] if sparse else suspects
    chosen = _sample(weights, X.shape[0])
    sample = X[chosen][:, suspects].toarray() if sparse else X[chosen[:, None], suspects]
    middle, usual = _middle_and_distance(sample)
    spoiled = spread / 10 > usual
    if not spoiled.any():
        return none
    suspects, middle, limit = suspects[spoiled], middle[spoiled], 100 * usual[spoiled]
    found = np.zeros(X.shape[0], bool)
    if sparse:
        part = X[:, suspects].tocoo()
        found[part.row[np.abs(part.data - middle[part.col]) > limit[part.col]]] = True
    else:
        step = 1 + 2**16 // len(suspects)
        for at in range(0, len(X), step):
            found[at : at + step] = (np.abs(X[at : at + step, suspects] - middle) > limit).any(1)
    outlying = np.flatnonzero(found if weights is None else found & (weights > 0))
    return outlying if len(outlying) <= max(1, rows / 20) else none
