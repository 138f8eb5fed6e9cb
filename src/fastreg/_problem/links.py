"""Link functions with their derivatives, for inference. Fits and predictions use the engine's."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import erfcx, exprel, log_expit, log_ndtr, logit, ndtr, ndtri

_Curve = Callable[[NDArray[Any]], NDArray[Any]]
_EXP_LIMIT = 690  # exp is finite and positive within this distance of zero


class Link(NamedTuple):
    """`mean` and its derivative are functions of the linear predictor z."""

    function: Callable[[Any], Any]  # from the mean to z
    mean: _Curve
    mean_derivative: _Curve
    y_power: int = 0  # z is in the unit of y to this power


def _exp(z: NDArray[Any]) -> NDArray[Any]:
    return np.exp(np.minimum(np.maximum(z, -_EXP_LIMIT), _EXP_LIMIT))


def _logistic(z: NDArray[Any]) -> NDArray[Any]:
    return 1 / (1 + _exp(-z))


def _logistic_density(z: NDArray[Any]) -> NDArray[Any]:
    odds = _exp(z)
    return 1 / (odds + 2 + 1 / odds)


def _normal_density(z: NDArray[Any]) -> NDArray[Any]:
    return np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)


LINKS = {
    "identity": Link(np.positive, np.positive, np.ones_like, 1),
    "log": Link(np.log, _exp, _exp),
    "inverse": Link(np.reciprocal, np.reciprocal, lambda z: -1 / z**2, -1),
    "logit": Link(logit, _logistic, _logistic_density),
    "probit": Link(ndtri, ndtr, _normal_density),
    "cloglog": Link(
        lambda mean: np.log(-np.log1p(-mean)),
        lambda z: -np.expm1(-_exp(z)),
        lambda z: np.exp(z - _exp(z)),
    ),
}


def binomial_hazards(link: str, z: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """p' / p and p' / (1 - p) for the probability p, accurate also where p rounds to 0 or 1."""
    match link:
        case "logit":
            odds = _exp(z)
            failure = 1 / (1 + odds)
            return failure, odds * failure
        case "probit":
            peak, scaled = math.sqrt(2 / math.pi), z / math.sqrt(2)
            return peak / erfcx(-scaled), peak / erfcx(scaled)
        case "cloglog":
            return 1 / exprel(rate := _exp(z)), rate
        case "log":
            return np.ones(len(z)), 1 / np.expm1(-z)
    return 1 / z, 1 / (1 - z)


def binomial_log_probabilities(link: str, z: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """log(p) and log(1 - p), as accurately."""
    if link in ("logit", "probit"):
        log_mean = log_expit if link == "logit" else log_ndtr
        return log_mean(z), log_mean(-z)
    mean = LINKS[link].mean(z)
    return np.log(mean), -_exp(z) if link == "cloglog" else np.log1p(-mean)
