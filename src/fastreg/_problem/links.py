"""Link functions: the linear predictor as a function of the mean. The engine holds the inverses."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit, ndtri


class Link(NamedTuple):
    function: Callable[[Any], Any]  # from the mean to the linear predictor
    mean_derivative: Callable[[NDArray[Any]], NDArray[Any]]  # at a linear predictor
    y_power: int = 0  # the linear predictor is in the unit of y to this power


LINKS = {
    "identity": Link(np.positive, np.ones_like, 1),
    "log": Link(np.log, np.exp),
    "inverse": Link(np.reciprocal, lambda z: -1 / z**2, -1),
    "logit": Link(logit, lambda z: np.exp(-abs(z)) / (1 + np.exp(-abs(z))) ** 2),
    "probit": Link(ndtri, lambda z: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)),
    "cloglog": Link(lambda mu: np.log(-np.log1p(-mu)), lambda z: np.exp(z - np.exp(z))),
}
