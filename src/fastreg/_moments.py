"""Column statistics that can be merged from batch to batch."""

from typing import NamedTuple

import numpy as np

from fastreg import _core
from fastreg._input import Array
from fastreg._runtime import new_run


class Moments(NamedTuple):
    """An entry per column, over the rows of positive weight. See `design/columns.h`."""

    weight: Array
    mean: Array
    deviation: Array
    low: Array
    high: Array
    stored: Array

    def spread(self) -> Array:
        """The deviation, or zero where it is only the rounding of the mean."""
        return np.where(self.deviation > 4e-16 * np.abs(self.mean), self.deviation, 0)


def measure(
    design: _core.Design,
    weights: Array | None,
    n_jobs: int | None,
    *,
    centre: bool = True,
    skip_nan: bool = False,
) -> Moments:
    """Raises `_core.NotFinite`. Without `centre` the extremes are exact, but include zero."""
    data = _core.Data(design, np.empty(0), weights)
    return Moments(*_core.describe_columns(new_run(n_jobs), data, centre, skip_nan))


def merged(earlier: Array | None, new: Moments) -> Moments:
    """The statistics of both batches. `earlier` is stacked `Moments`, as models store them."""
    if earlier is None:
        return new
    old = Moments(*earlier)
    weight = old.weight + new.weight
    kept, added = (part.weight / np.where(weight > 0, weight, 1) for part in (old, new))
    gap = new.mean - old.mean
    within = np.hypot(np.sqrt(kept) * old.deviation, np.sqrt(added) * new.deviation)
    return Moments(
        weight,
        old.mean + added * gap,
        np.hypot(within, np.sqrt(kept * added) * gap),
        np.minimum(np.where(kept > 0, old.low, new.low), np.where(added > 0, new.low, old.low)),
        np.maximum(np.where(kept > 0, old.high, new.high), np.where(added > 0, new.high, old.high)),
        old.stored + new.stored,
    )


def with_zeros(earlier: Array, weight: float) -> Array:
    """Stacked `Moments`, after as many zeros as bring each column up to `weight`."""
    missing = np.maximum(weight - earlier[0], 0)
    if not missing.any():
        return earlier
    whole = merged(earlier, Moments(missing, *np.zeros((5, len(missing)))))
    return np.array(whole._replace(weight=np.full(len(missing), weight)))
