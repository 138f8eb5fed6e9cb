"""Column statistics that can be merged from batch to batch."""

import numpy as np

from fastreg._data.vectors import Array
from fastreg._engine import _core


class Moments:
    """An entry per column, over the rows of positive weight. See `design/statistics.h`."""

    def __init__(self, table: Array) -> None:
        self.table = table  # as models store it

    weight = property(lambda self: self.table[0])
    mean = property(lambda self: self.table[1])
    deviation = property(lambda self: self.table[2])
    low = property(lambda self: self.table[3])
    high = property(lambda self: self.table[4])
    stored = property(lambda self: self.table[5])


def measure(
    run: _core.Run,
    design: _core.Design,
    weights: Array | None,
    *,
    centre: bool = True,
    skip_nan: bool = False,
) -> Moments:
    """Without `centre` the extremes are exact, but include zero."""
    return Moments(_core.describe_columns(run, design, weights, centre, skip_nan))


def merged(earlier: Array | None, new: Moments, least_weight: float = 0) -> Moments:
    """The statistics of both batches. Zeros bring each `earlier` column up to `least_weight`."""
    if earlier is None:
        return new
    return Moments(_core.merge_statistics(np.ascontiguousarray(earlier), least_weight, new.table))
