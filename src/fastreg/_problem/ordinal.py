"""Ordered classes: P(y <= j) = F(thresholds[j] - z), where F is the inverse of the link."""

from dataclasses import dataclass

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS


def _signed_tail(link: str, edges: Array) -> Array:
    """F below zero, and F - 1 from there on. Neither loses digits far out."""
    if link == "cloglog":
        rates = np.exp(np.minimum(edges, 700))
        return np.where(edges < 0, -np.expm1(-rates), -np.exp(-rates))
    tail = LINKS[link].mean(-np.abs(edges))
    return np.where(edges < 0, tail, -tail)


def mass_between(link: str, lower: Array, upper: Array) -> Array:
    """F(upper) - F(lower)."""
    return _signed_tail(link, upper) - _signed_tail(link, lower) + ((lower < 0) & (upper >= 0))


def class_probabilities(link: str, z: Array, thresholds: Array) -> Array:
    """(rows, classes), for the linear predictors z."""
    edges = thresholds[:, None] - z
    tails = np.zeros((len(thresholds) + 2, len(z)))
    tails[1:-1] = _signed_tail(link, edges)
    result = tails[1:] - tails[:-1]
    result[np.count_nonzero(edges < 0, axis=0), np.arange(len(z))] += 1  # the class that holds 0
    return np.ascontiguousarray(result.T)


def log_density_derivative(link: str, edges: Array) -> Array:
    """F'' / F'."""
    if link == "logit":
        return -np.tanh(edges / 2)
    return -edges if link == "probit" else -np.expm1(edges)


@dataclass(frozen=True)
class Ordinal(Family, offered=False):
    """y is the index of a class. The intercept is minus the first threshold, and the extra
    parameters are the others' distances from it."""

    classes: int

    name, links, power, has_scale = "ordinal", ("logit", "probit", "cloglog"), 1.0, False

    @property
    def extras(self) -> int:
        return self.classes - 2

    def unit(self, rows: Data) -> float:
        return 1.0

    def outputs(self, rows: Data) -> int:
        return 1
