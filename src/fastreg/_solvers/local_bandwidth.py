"""The automatic bandwidth of a local regression, chosen by leaving out one observation at a time.

An *observation* is a row that was measured on its own. Copies of a row are one observation, or
each would predict the others perfectly and the narrowest bandwidth would win.
"""

import math

import numpy as np

from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._solvers.local_points import Points
from fastreg._solvers.local_smoother import Smoother

# The most points at which a bandwidth is judged: with one column, and with more.
BANDWIDTH_SAMPLE = 32_768, 1_024
# In standard deviations of the columns. The fit is then all but global.
WIDEST_TAU = 32
# Halvings of that, after which a bandwidth is below the rounding of x.
MOST_HALVINGS = 60
# The factors by which the best halving is refined, to within 9%.
REFINEMENTS = 2**0.5, 2**0.25, 2**0.125
# Rounding must not decide between bandwidths that fit alike, so a narrower one must lower the
# error by this share of it, and by this much of the squared range of y.
RELATIVE_GAIN, ABSOLUTE_GAIN = 1e-7, 1e-20
# The halving stops once less than this share of the windows hold as much as one observation.
LEAST_OCCUPIED = 0.25

# A window should hold this many observations for each term of the local polynomial.
OBSERVATIONS_PER_TERM = 10
# The bandwidth over the distance to the last of them. The two kernels then have about the same
# standard deviation. With more, the crowded part of a skewed column outweighs its tail.
FULL_WIDENING = {"gaussian": 0.4, "tricube": 1.05}
# A narrow bandwidth widens at no more than this share of the rows, and so by less than that ratio.
# This lets the fit follow a small sample that has little noise.
THIN_SHARE = 0.5
# Such a fit is erratic between the rows, where no error is measured. So its error is multiplied by
# this power of the factor by which it widens less: by 1.4 for each halving.
NARROWNESS_PENALTY = 0.5

# A share that is exactly a half must count as one, whatever its rounding.
HALF = 0.5 - 1e-9
# With no more points than this, they are the levels of a design and not a sample of x.
FEW_POINTS = 20


def count_observations(points: Points, y: Array, counts: Array) -> Array:
    """Each point's effective number of observations, (sum w)² / sum w² over their weights w.

    Rows that are equal in x and y are copies. But where y has few values, as a yes or no has, rows
    are equal by chance, and only a factor that is common to all their counts is due to copying.
    Weights then count rows only in a frequency table, which lists each pair of x and y equally
    often. Elsewhere they may be survey weights, which say nothing of the size of the sample.
    """
    by_rows = 1 / points.total((counts / points.for_each_row(points.total(counts))) ** 2)
    if np.diff(np.sort(y)).all():  # no two rows are equal
        return by_rows
    # A cell is a point with one value of y.
    values, value_of = np.unique(y, return_inverse=True)
    pairs = points.for_each_row(np.arange(points.x.shape[1])) * len(values) + value_of
    cells, cell_of, rows = np.unique(pairs, return_inverse=True, return_counts=True)
    point, value = np.divmod(cells, len(values))
    weights = np.bincount(cell_of, counts)
    squares = (weights / np.bincount(point, weights)[point]) ** 2
    if _repeats_by_chance(point, value, weights / weights.sum()):
        is_table = rows.min() == rows.max() and (weights % 1 == 0).all() and weights.max() < 2**53
        if not is_table:
            return np.maximum(by_rows / np.gcd.reduce(rows), 1)
        repeats = weights.astype(np.int64)
        squares /= repeats / np.gcd.reduce(repeats)
    return 1 / np.bincount(point, squares)


def _repeats_by_chance(point: Array, value: Array, shares: Array) -> bool:
    """Whether the points run out of values of y, given each cell's share of the weight.

    A point has run out if it has several values, and those make up half of all y.
    """
    covered = np.bincount(point, np.bincount(value, shares)[value])
    has_run_out = (np.bincount(point) > 1) & (covered >= HALF)
    if len(has_run_out) <= FEW_POINTS:
        return bool(has_run_out.any())
    return bool(shares[has_run_out[point]].sum() >= HALF)


def left_out_errors(
    residuals: Array, leverage: Array, observations: Array, deviations: Array
) -> Array:
    """Each point's mean squared error over its observations, each left out in turn.

    `residuals` are of its mean y under the fit without the whole point, and `leverage` is what its
    total weight would have in that fit. The error omits `deviations`², which no bandwidth changes.
    """
    others = observations - 1
    # The point's other observations get this share of the fit when they are put back.
    own = np.where(others > 0, 1 - 1 / (1 + leverage * others / observations), 0)
    pull = np.where(others > 0, own / others, 0)
    return ((1 - own) * residuals) ** 2 + deviations**2 * pull * (2 + pull)


def choose_bandwidth(
    smoother: Smoother, unit: float, deviations: Array | None, n_jobs: int | None
) -> None:
    """Set the smoother's bandwidth and widening. `unit` is a standard deviation in its metric."""
    table = smoother.table
    chosen, shares = smoother.sample(BANDWIDTH_SAMPLE)
    x, y, counts = table.x.take(chosen, axis=1), table.y[chosen], table.counts[chosen]
    y_range = np.ptp(y)
    if table.observations is not None:
        counts = counts / table.observations[chosen]  # of one observation
    terms = math.comb(len(x) + table.degree, table.degree)
    neighbours = min(OBSERVATIONS_PER_TERM * terms, _core.MOST_NEIGHBOURS)
    smoother.table = table = table._replace(neighbours=neighbours)
    distances = smoother.neighbour_distances(x, n_jobs)
    level = 1 - THIN_SHARE + 1e-9  # equal shares can add up to just that, and rounding would decide
    thin = np.quantile(distances, level, weights=shares, method="inverted_cdf")
    full = FULL_WIDENING[table.kernel]

    leverage = np.empty(len(y))
    best = widest = WIDEST_TAU * unit
    least = math.inf

    def widening(bandwidth: float) -> float:
        return full if full * thin <= bandwidth else float(bandwidth / thin)

    def improves(bandwidth: float) -> bool:
        nonlocal best, least
        bandwidths = np.maximum(bandwidth, widening(bandwidth) * distances)
        value = smoother.values(
            x, n_jobs, bandwidths=bandwidths, left_out=chosen, leverage=leverage
        )
        residuals = (value - y) / y_range
        if table.observations is None or deviations is None:
            errors = residuals**2
        else:
            replicates = table.observations[chosen], deviations[chosen] / y_range
            errors = left_out_errors(residuals, table.weights[chosen] * leverage, *replicates)
        error = (shares * errors).sum() * (full / widening(bandwidth)) ** NARROWNESS_PENALTY
        if better := error < least * (1 - RELATIVE_GAIN) - ABSOLUTE_GAIN:
            best, least = bandwidth, error
        return better

    # The error can have several minima, so halve until most windows have emptied.
    for halvings in range(MOST_HALVINGS if y_range else 0):
        improved = improves(widest / 2**halvings)
        if not improved and shares[counts * leverage < 1].sum() < LEAST_OCCUPIED:
            break
    for step in REFINEMENTS if best < widest else ():
        if not improves(best / step):
            improves(best * step)
    smoother.table = table._replace(bandwidth=best, widening=widening(best))
