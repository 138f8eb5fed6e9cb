"""Finding the few rows that would otherwise decide a column's scale, and bounding y's."""

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.moments import Moments
from fastreg._data.vectors import Array
from fastreg._engine import _core

_SAMPLE = 255  # rows, from which medians are taken
_GLANCE = 32  # rows, which show whether the sample is worth taking
_BLOCK = 2**16  # values that are searched at a time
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


def _values(data: Data, rows: Array, columns: Array, n_jobs: int | None) -> Array:
    """Part of dense or CSR X, as an array."""
    X = data.X.matrix
    if isinstance(X, np.ndarray):
        return X[rows] if len(columns) == X.shape[1] else X[rows[:, None], columns]
    run = data.run(n_jobs)
    return _core.write_rows(run, _core.select_columns(run, data.X.design.take(rows), columns))


def outlying_rows(data: Data, columns: Moments, n_jobs: int | None, thorough: bool) -> Array:
    """Rows 100 usual distances out, in columns whose deviation they have raised to 10 of them.

    `columns` describes the rows of positive weight. Empty if such rows are over a twentieth of all.
    A `thorough` search takes longer, and finds up to half, among as few as three.
    """
    none, sparse = np.empty(0, np.intp), not isinstance(data.X.matrix, np.ndarray)
    rows, weights = data.count_weighted(), data.weights
    fewest = 3 if thorough else _FEWEST
    if rows < fewest:
        return none
    spread, common = columns.deviation, np.arange(data.columns * (not sparse))
    if sparse:
        common = (columns.stored >= max(min(rows / 2, _FEWEST), rows / 50)).nonzero()[0]
        columns = Moments(columns.table.take(common, axis=1))
        spread = columns.deviation * (rows / columns.stored) ** 0.5
    suspect = _has_far_values(columns, rows, sparse)
    if not (thorough or suspect.any()):
        return none
    chosen = _sample(weights, data.count)
    if thorough and len(common):
        suspect |= _crowded(_values(data, chosen[:_GLANCE], common, n_jobs), spread)
    if not suspect.any():
        return none
    spread, suspects = spread[suspect], common[suspect]
    sample = _values(data, chosen, suspects, n_jobs)
    middle, usual = _middle_and_distance(sample, min(5, max(2, rows // 2)))
    spoiled = spread / _INFLATED > usual
    if not spoiled.any():
        return none
    suspects, middle, limit = suspects[spoiled], middle[spoiled], _OUTLYING * usual[spoiled]
    found, step = np.zeros(data.count, bool), 1 + _BLOCK // len(suspects)
    for at in range(0, data.count, step):
        block = _values(data, np.arange(at, min(at + step, data.count)), suspects, n_jobs)
        far = np.abs(block - middle) > limit
        found[at : at + step] = (far & (block != 0) if sparse else far).any(axis=1)
    outlying = np.flatnonzero(found if weights is None else found & (weights > 0))
    return outlying if len(outlying) <= max(1, rows / (2 if thorough else 20)) else none
