"""Log-likelihoods, by R's conventions: an unknown dispersion is taken as deviance / n."""

import math

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from fastreg._families import Family
from fastreg._input import Array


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
    return np.full(len(y), np.nan)  # Tweedie's density has no closed form


def log_likelihood(
    family: Family, y: Array, weights: Array | None, frequency: bool, deviance: float, n: float
) -> float:
    dispersion = deviance / n if family.has_scale else 1.0
    if dispersion <= 0:
        return math.inf
    if family.name == "binomial" and np.count_nonzero(y) == np.count_nonzero(y == 1):
        return -deviance / 2
    if weights is None:
        best = _saturated(family, y, 1.0, dispersion).sum()
    elif frequency:
        best = np.sum(weights * _saturated(family, y, 1.0, dispersion), where=weights > 0)
    else:
        best = _saturated(family, y[weights > 0], weights[weights > 0], dispersion).sum()
    return float(best - deviance / dispersion / 2)
