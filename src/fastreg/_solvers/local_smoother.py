"""Local fits over distinct points, and the statistics that are built from them."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._data.errors import overflow_error
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

# The most points at which the noise is measured: with one column, and with more.
NOISE_SAMPLE = 65_536, 4_096
# Each round caps the largest sampling probabilities and scales up the rest. A few are enough.
CAPPING_ROUNDS = 8
# Residual degrees of freedom for each row. Fewer are only the rounding of a fit that interpolates.
LEAST_FREEDOM = 1e-7

# E[w r^2] / E[w] for standard normal residuals r and their bisquare weights w.
BISQUARE_VARIANCE = 0.7756


class LocalData(NamedTuple):
    """All that a prediction needs, as plain values. The first nine are `fr_local_data`."""

    x: Array
    metric: Array
    y: Array
    weights: Array
    plain_y: Array
    counts: Array
    kernel: str
    degree: int
    rank: float
    bandwidth: float
    scatter: float = 0.0  # the weighted root mean square of y about its points' means
    robust: bool = False
    # A query's bandwidth is at least `widening` times the distance within which it has `neighbours`
    # observations. `observations` counts those of each point, unless all have one.
    widening: float = 0.0
    neighbours: int = 0
    observations: Array | None = None


class Smoother:
    """The data of a local regression, with the engine's tree over it."""

    def __init__(self, table: LocalData, n_jobs: int | None) -> None:
        self.table = table
        self.model = _core.LocalModel(new_run(n_jobs, overflow_error), table)
        self._noise: float | None = None

    def neighbour_distances(
        self, x: Array, n_jobs: int | None, order: Array | None = None, least: float = 0
    ) -> Array:
        """The distance from each query to the table's number of neighbours, or `least` if more."""
        table = self.table
        wanted = table.observations, table.neighbours, least
        return self.model.distances(new_run(n_jobs), x, order, *wanted)

    def bandwidths(self, x: Array, n_jobs: int | None, order: Array | None = None) -> Array | None:
        """Each query's bandwidth, in `order`, if that widens where rows are few."""
        if not (widening := self.table.widening):
            return None
        distances = self.neighbour_distances(x, n_jobs, order, self.table.bandwidth / widening)
        return np.multiply(distances, widening, out=distances)

    def values(
        self, x: Array, n_jobs: int | None, order: Array | None = None, **more: Array | None
    ) -> Array:
        """The fit at x. `more` holds the optional arguments of `LocalModel.predict`."""
        value, run = np.empty(x.shape[1]), new_run(n_jobs)
        if "bandwidths" not in more:
            more["bandwidths"] = self.bandwidths(x, n_jobs, order)
        self.model.predict(run, x, self.table.bandwidth, value, order=order, **more)
        return value

    def sample(self, sizes: tuple[int, int]) -> tuple[Array, Array]:
        """An importance sample of the points, and the share of the weight that each stands for.

        Isolated points have by far the largest errors, so half of the draws are in proportion to
        the squared distance to the next point in the tree's order. `sizes` is the number of draws
        with one column, and with more.
        """
        table, size = self.table, sizes[len(self.table.x) > 1]
        shares = table.weights / table.weights.sum()
        if np.count_nonzero(shares) <= size:
            chosen = np.flatnonzero(shares)
            return chosen, shares[chosen]
        steps = sum(
            (np.diff(x) * scale) ** 2 for x, scale in zip(table.x, table.metric, strict=True)
        )
        isolation = shares * np.minimum(np.r_[steps, np.inf], np.r_[np.inf, steps])
        # No point needs more than one draw, or the farthest would take them all.
        for _ in range(CAPPING_ROUNDS):
            isolation = np.minimum(isolation / (isolation.sum() or 1), 2 / size)
        density = shares + isolation
        # Systematic sampling: evenly spaced draws from one seeded start.
        total = np.cumsum(density)
        draws = (np.arange(size) + np.random.default_rng(0).random()) / size * total[-1]
        chosen, hits = np.unique(np.searchsorted(total, draws), return_counts=True)
        shares = hits * shares[chosen] / density[chosen]
        return chosen, shares / shares.sum()

    def noise(self, n_jobs: int | None) -> float:
        """The standard deviation of y about the curve: sqrt(RSS / trace((I - L)'(I - L)))."""
        if self._noise is None:
            table = self.table
            chosen, shares = self.sample(NOISE_SAMPLE)
            variance, leverage = np.empty(len(chosen)), np.empty(len(chosen))
            x = table.x.take(chosen, axis=1)
            fitted = self.values(x, n_jobs, variance=variance, leverage=leverage)
            residuals = table.y[chosen] - fitted
            freedom = (shares * (1 - 2 * leverage + variance)).sum()
            if not freedom > LEAST_FREEDOM:
                raise ValueError(
                    "The fit leaves no residual degrees of freedom, so the noise in y is unknown. "
                    "Widen tau or span. Note that sample_weight holds counts of rows."
                )
            size = math.hypot(root_mean_square(residuals, shares), table.scatter)
            self._noise = size / math.sqrt(freedom * (BISQUARE_VARIANCE if table.robust else 1))
        return self._noise


def root_mean_square(values: Array, weights: Array) -> float:
    values = np.where(weights > 0, values, 0)
    unit = np.abs(values).max() or 1
    return float(unit * np.sqrt((weights / weights.sum() * (values / unit) ** 2).sum()))
