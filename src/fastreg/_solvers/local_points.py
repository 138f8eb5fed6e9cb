"""The rows of a local regression, merged into distinct points and put in the engine's order.

Here `x` has a row per column of X. Merging makes weights and repeated rows the same thing.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run


class Points(NamedTuple):
    x: Array
    rows: Array  # the rows of X, point after point
    repeats: Array | None  # how many rows each point has; None if all have one

    def for_each_row(self, values: Array) -> Array:
        return values if self.repeats is None else np.repeat(values, self.repeats)

    def total(self, values: Array) -> Array:
        """Each point's sum of values given in the order of `rows`."""
        if self.repeats is None:
            return values
        return np.add.reduceat(values, np.cumsum(self.repeats) - self.repeats)

    def mean(self, values: Array, weights: Array) -> Array:
        """Each point's weighted mean, or zero where it has no weight."""
        if self.repeats is None:
            return values
        totals = self.total(weights)
        return self.total(weights / self.for_each_row(np.where(totals, totals, 1)) * values)

    def deviations(self, values: Array, means: Array, weights: Array) -> Array:
        """Each point's weighted root mean square of the values about its mean."""
        residuals = np.where(weights > 0, values - self.for_each_row(means), 0)
        unit = np.abs(residuals).max() or 1
        return unit * np.sqrt(self.mean((residuals / unit) ** 2, weights))

    def reordered(self, order: Array) -> "Points":
        x = self.x.take(order, axis=1)
        if self.repeats is None:
            return Points(x, self.rows[order], None)
        repeats = self.repeats[order]
        shifts = np.cumsum(self.repeats)[order] - np.cumsum(repeats)
        return Points(x, self.rows[np.arange(len(self.rows)) + np.repeat(shifts, repeats)], repeats)


def distinct_points(x: Array, low: list[float], extent: list[float]) -> Points:
    """The distinct columns of x, in an order that depends neither on theirs nor on the units."""
    if len(x) == 1:
        order = x[0].argsort()
        x = x.take(order, axis=1)
        key = x[0]
        new = key[1:] != key[:-1]
    else:
        # Equal points have equal keys, and one sort of these is much faster than a sort per column.
        key = np.zeros(x.shape[1])
        for j, (column, least, size) in enumerate(zip(x, low, extent, strict=True)):
            key += (column - least) * (1 / (j + np.pi) / size)
        order = key.argsort()
        key = key[order]
        new = key[1:] != key[:-1]
        (ties,) = (~new).nonzero()
        if len(ties) and any(
            (column[order[ties]] != column[order[ties + 1]]).any() for column in x
        ):
            order = np.lexsort(x)
            new = np.diff(x.take(order, axis=1)).any(axis=0)
        x = x.take(order, axis=1)
    if np.count_nonzero(new) == len(new):
        return Points(x, order, None)
    starts = np.flatnonzero(np.concatenate(([True], new)))
    return Points(x.take(starts, axis=1), order, np.diff(starts, append=len(order)))


def standard_deviations(
    x: Array, counts: Array, low: list[float], extent: list[float]
) -> list[float]:
    """The columns' weighted standard deviations, or their extents where those underflow."""
    shares = counts / counts.sum()
    result = []
    for j, column in enumerate(x):
        unit = (column - low[j]) / extent[j]
        unit -= (shares * unit).sum()
        result.append(extent[j] * (math.sqrt((shares * unit * unit).sum()) or 1))
    return result


def tree_order(x: Array, metric: Array, n_jobs: int | None) -> Array:
    """An order in which neighbours in space are mostly neighbours in the list."""
    return x[0].argsort() if len(x) == 1 else _core.local_order(new_run(n_jobs), x, metric)
