"""Log-likelihoods, by R's conventions: an unknown dispersion is taken as deviance / n."""

import math

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from fastreg._data.input import Array
from fastreg._problem.families import Family


def _compound_poisson(power: float, y: Array, precision: Array) -> Array:
    """Tweedie's log density at its own mean y > 0: that of a Poisson number of gamma amounts.

    The terms form a bell over that number. A wide one is summed in strides, which loses nothing.
    """
    log_rate = (2 - power) * np.log(y) + np.log(precision / (2 - power))
    shape, rate = (2 - power) / (power - 1), np.exp(np.minimum(log_rate, 17))
    stride = np.maximum(np.floor(np.sqrt(rate * (power - 1)) / 1.5), 1)
    peak, total = np.maximum(np.rint(rate), 1), np.full(len(y), -np.inf)
    gain, fixed = log_rate + shape * (log_rate + math.log(shape)), rate * (1 + shape)
    for step in stride, -stride:
        rows, count = np.flatnonzero(log_rate < 17), peak + np.minimum(step, 0)
        while len(rows := rows[count[rows] >= 1]):
            j = count[rows]
            term = j * gain[rows] - gammaln(j + 1) - gammaln(j * shape) - fixed[rows]
            total[rows] = np.logaddexp(total[rows], term)
            count[rows] += step[rows]
            rows = rows[term > total[rows] - 36]
    # Past that rate the terms cancel, and the normal limit is the more accurate.
    normal = (log_rate - math.log(2 * math.pi / (2 - power))) / 2
    return np.where(log_rate < 17, total + np.log(stride), normal) - np.log(y)


def _saturated(family: Family, y: Array, precision: Array | float, dispersion: float) -> Array:
    """Each row's log density at a mean of y, where y is an average of `precision` draws."""
    total, shape = precision * y, precision / dispersion
    match family.name:
        case "gaussian":
            return -np.log(2 * np.pi / shape) / 2 * np.ones(len(y))
        case "gamma":
            return xlogy(shape, shape) - shape - gammaln(shape) - np.log(y)
        case "inverse_gaussian":
            return -(np.log(2 * np.pi / shape) + 3 * np.log(y)) / 2
        case "poisson":
            return xlogy(total, total) - total - gammaln(total + 1)
        case "binomial":
            ways = gammaln(precision + 1) - gammaln(total + 1) - gammaln(precision - total + 1)
            entropy = xlogy(total, y) + xlog1py(precision - total, -y)
            return entropy + ways * isinstance(precision, np.ndarray)
        case "negative_binomial":
            size = precision / family.dispersion
            ways = gammaln(total + size) - gammaln(size) - gammaln(total + 1)
            return ways + xlogy(total, total / (total + size)) - size * np.log1p(total / size)
        case "tweedie" if 1 < family.power < 2:
            result, some = np.zeros(len(y)), y > 0
            result[some] = _compound_poisson(family.power, y[some], (shape * np.ones(len(y)))[some])
            return result
    return np.full(len(y), np.nan)  # other Tweedie powers have no density, or no stable series


def _tallied(y: Array, weights: Array | None) -> tuple[Array, Array | None]:
    """Counts take few values, so each is given once, with its frequency."""
    if y.max() < len(y) / 4 and np.array_equal(whole := y.astype(np.intp), y):
        weights = np.bincount(whole, weights)
        y = np.arange(float(len(weights)))
    return y, weights


def log_likelihood(
    family: Family, y: Array, weights: Array | None, frequency: bool, deviance: float, n: float
) -> float:
    dispersion = deviance / n if family.has_scale else 1.0
    if dispersion <= 0:
        return math.inf
    if family.name == "binomial" and np.count_nonzero(y) == np.count_nonzero(y == 1):
        return -deviance / 2
    if frequency and family.name in ("poisson", "negative_binomial"):
        y, weights = _tallied(y, weights)
    if family.name == "gaussian" and frequency:
        best = -n * math.log(2 * math.pi * dispersion) / 2
    elif weights is None:
        best = _saturated(family, y, 1.0, dispersion).sum()
    elif frequency:
        best = np.sum(weights * _saturated(family, y, 1.0, dispersion), where=weights > 0)
    else:
        best = _saturated(family, y[weights > 0], weights[weights > 0], dispersion).sum()
    return float(best - deviance / dispersion / 2)
