"""The density of a Tweedie distribution with a power between 1 and 2."""

import math

import numpy as np
from scipy.special import gammaln

from fastreg._data.vectors import Array

_NORMAL_LOG_RATE = 17  # of the Poisson number, from which the normal limit is used
_NEGLIGIBLE_LOG = 36  # a term this far below the sum, in logs, is lost to rounding
_GRID_POINTS = 4096  # over log precision, between which the log density is as good as linear


def saturated_log_density(power: float, y: Array, precision: Array) -> Array:
    """Tweedie's log density at its own mean y > 0: that of a Poisson number of gamma amounts.

    The terms form a bell over that number. A wide one is summed in strides, which loses nothing.
    """
    log_rate = (2 - power) * np.log(y) + np.log(precision / (2 - power))
    shape, rate = (2 - power) / (power - 1), np.exp(np.minimum(log_rate, _NORMAL_LOG_RATE))
    stride = np.maximum(np.floor(np.sqrt(rate * (power - 1)) / 1.5), 1)
    peak, total = np.maximum(np.rint(rate), 1), np.full(len(y), -np.inf)
    gain, fixed = log_rate + shape * (log_rate + math.log(shape)), rate * (1 + shape)
    for step in stride, -stride:
        rows, count = np.flatnonzero(log_rate < _NORMAL_LOG_RATE), peak + np.minimum(step, 0)
        while len(rows := rows[count[rows] >= 1]):
            j = count[rows]
            term = j * gain[rows] - gammaln(j + 1) - gammaln(j * shape) - fixed[rows]
            total[rows] = np.logaddexp(total[rows], term)
            count[rows] += step[rows]
            rows = rows[term > total[rows] - _NEGLIGIBLE_LOG]
    # Past that rate the terms cancel, and the normal limit is the more accurate.
    normal = (log_rate - math.log(2 * math.pi / (2 - power))) / 2
    return np.where(log_rate < _NORMAL_LOG_RATE, total + np.log(stride), normal) - np.log(y)


def condensed(
    power: float, y: Array, weights: Array | None, frequency: bool
) -> tuple[Array, Array]:
    """A few precisions with frequencies, for amounts of 1, whose saturated log-likelihood depends
    on the scale as that of these rows does.

    A zero does not depend on it, and another row only through y**(2 - power) times its precision.
    Many rows are each shared between the two nearest points of a grid.
    """
    weights = np.ones(len(y)) if weights is None else weights
    used = (y > 0) & (weights > 0)
    logs, counts = (2 - power) * np.log(y[used]), weights[used]
    if not frequency:
        logs, counts = logs + np.log(counts), np.ones(len(logs))
    if len(logs) <= _GRID_POINTS or logs.min() == logs.max():
        return np.exp(logs), counts
    grid, step = np.linspace(logs.min(), logs.max(), _GRID_POINTS, retstep=True)
    places = (logs - grid[0]) / step
    below = np.minimum(places.astype(np.intp), _GRID_POINTS - 2)
    above = counts * (places - below)
    totals = np.bincount(below, counts - above, _GRID_POINTS) + np.bincount(
        below + 1, above, _GRID_POINTS
    )
    return np.exp(grid), totals
