"""Finding the few rows that would otherwise decide a column's scale, and bounding y's."""

from typing import Any

import numpy as np

from fastreg._data.moments import Moments
from fastreg._data.vectors import Array

_SAMPLE = 255  # rows, from which medians are taken
_GLANCE = 32  # rows, which show whether the sample is worth taking
_FEWEST = 8  # values, among which one can stand out
# In usual distances from a column's median: the deviation that shows it has outliers, which is also
# where y is clipped, and the distance of an outlying value.
_INFLATED, _OUTLYING = 10, 100
# Few rows can dominate a column's variance only if their squared z-scores are large: a share s of
# the rows that holds half of it has z**2 = 1 / (2 s). Above this, which is 1% of the rows, a column
# is looked at. A short column cannot reach it, as z**2 < rows, and has a lower limit.
_SUSPECT_SQUARE = 50


def _sample(weights: Array | None, rows: int) -> Array:
    """Some rows of positive weight. Steps of the golden ratio match no period in the data."""
    usable = None if weights is None else np.flatnonzero(weights)
    count = rows if usable is None else len(usable)
    places = np.arange(min(_SAMPLE, count))
    if count > _SAMPLE:
        places = (places * 0.6180339887498949 % 1 * count).astype(np.intp)
    return places if usable is None else usable[places]


def _middle_and_distance(sample: Array, fewest: int = 5) -> tuple[Array, Array]:
    """Each column's median, and the median distance from it of the values that differ from it."""
    middle = np.sort(sample, axis=0)[len(sample) // 2].astype(np.float64)
    distances = np.sort(np.abs(sample - middle), axis=0)
    differing = np.count_nonzero(distances, axis=0)
    usual = distances[-1 - differing // 2, np.arange(len(middle))]
    return middle, np.where(differing >= fewest, usual, np.inf)


def clipped(y: Array, weights: Array | None) -> Array:
    """y with its far values moved in."""
    with np.errstate(invalid="ignore"):
        middle, usual = _middle_and_distance(y[_sample(weights, len(y)), None])
        return np.clip(y, middle - _INFLATED * usual, middle + _INFLATED * usual)


def _has_far_values(columns: Moments, rows: int, sparse: bool) -> Array:
    """Whether each column's extreme is far enough out for a few rows to dominate its variance."""
    count, mean = columns.stored if sparse else rows, columns.mean
    extreme = np.maximum(columns.high - mean, mean - columns.low)
    if not sparse:
        return np.asarray(extreme > min(rows / 2, _SUSPECT_SQUARE) ** 0.5 * columns.deviation)
    thinning = (rows / count) ** 0.5
    # Entries that are all about their mean, as counts are, have no few that dominate them.
    alike = np.abs(mean) * thinning > 0.85 * np.hypot(mean, columns.deviation)
    far = extreme > np.minimum(count / 4, _SUSPECT_SQUARE) ** 0.5 * thinning * columns.deviation
    return np.asarray(far & (~alike | (count > 0.4 * rows)))


def _crowded(sample: Array, spread: Array) -> Array:
    """Whether a good share of each column's neighbouring values are very near one another."""
    steps = np.abs(sample[1:] - sample[:-1])
    differing = steps > 0
    near = np.count_nonzero(differing & (steps < spread / 20), axis=0)
    return np.asarray((4 * near > np.count_nonzero(differing, axis=0)) | (len(sample) < _FEWEST))


def _dense_sample(X: Any, rows: Array, columns: Array) -> Array:
    if isinstance(X, np.ndarray):
        return X[rows] if len(columns) == X.shape[1] else X[rows[:, None], columns]
    return np.asarray(X[rows][:, columns].toarray())


def outlying_rows(
    X: Any, weights: Array | None, columns: Moments, rows: int, thorough: bool
) -> Array:
    """Rows 100 usual distances out, in columns whose deviation they have raised to 10 of them.

    `columns` describes the `rows` rows of positive weight. Empty if such rows are over a twentieth
    of all. A `thorough` search takes longer, and finds up to half, among as few as three.
    """
    none, sparse = np.empty(0, np.intp), not isinstance(X, np.ndarray)
    fewest = 3 if thorough else _FEWEST
    if rows < fewest:
        return none
    spread, common = columns.deviation, np.arange(X.shape[1] * (not sparse))
    if sparse:
        common = (columns.stored >= max(min(rows / 2, _FEWEST), rows / 50)).nonzero()[0]
        columns = Moments(columns.table.take(common, axis=1))
        spread = columns.deviation * (rows / columns.stored) ** 0.5
    suspect = _has_far_values(columns, rows, sparse)
    if not (thorough or suspect.any()):
        return none
    chosen = _sample(weights, X.shape[0])
    if thorough:
        suspect |= _crowded(_dense_sample(X, chosen[:_GLANCE], common), spread)
    if not suspect.any():
        return none
    spread, suspects = spread[suspect], common[suspect]
    sample = _dense_sample(X, chosen, suspects)
    middle, usual = _middle_and_distance(sample, min(5, max(2, rows // 2)))
    spoiled = spread / _INFLATED > usual
    if not spoiled.any():
        return none
    suspects, middle, limit = suspects[spoiled], middle[spoiled], _OUTLYING * usual[spoiled]
    found = np.zeros(X.shape[0], bool)
    if sparse:
        part = X[:, suspects].tocoo()
        found[part.row[np.abs(part.data - middle[part.col]) > limit[part.col]]] = True
    else:
        step = 1 + 2**16 // len(suspects)
        for at in range(0, len(X), step):
            found[at : at + step] = (np.abs(X[at : at + step, suspects] - middle) > limit).any(1)
    outlying = np.flatnonzero(found if weights is None else found & (weights > 0))
    return outlying if len(outlying) <= max(1, rows / (2 if thorough else 20)) else none
