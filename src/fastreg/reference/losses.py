"""Losses. Each maps predictors z of shape (n, k) and targets y of shape (n,) to the rows' values
(n,), gradients (n, k) and curvatures (n, k, k)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Derivatives = tuple[Array, Array, Array]
Loss = Callable[[Array, Array], Derivatives]


def squared(z: Array, y: Array) -> Derivatives:
    """(z - y)**2 / 2"""
    residual = z - y[:, None]
    return residual[:, 0] ** 2 / 2, residual, np.ones((len(z), 1, 1))


def logistic(z: Array, y: Array) -> Derivatives:
    """log(1 + exp(z)) - y z, for y from 0 to 1."""
    y = y[:, None]
    minus_log_p, minus_log_q = np.logaddexp(0, -z), np.logaddexp(0, z)
    p, q = np.exp(-minus_log_p), np.exp(-minus_log_q)
    value = y * minus_log_p + (1 - y) * minus_log_q
    return value[:, 0], (1 - y) * p - y * q, (p * q)[:, :, None]


def softmax(z: Array, y: Array) -> Derivatives:
    """log(sum(exp(z))) - z[y], for y the index of a class."""
    own = np.arange(z.shape[1]) == y[:, None]
    z = z - z[own][:, None]
    value = np.logaddexp.reduce(z, axis=1)
    p = np.exp(z - value[:, None])
    apart = 1 - np.eye(z.shape[1])
    rest = p @ apart  # 1 - p, with all its digits
    curvature = p[:, :, None] * np.where(apart, -p[:, None, :], rest[:, :, None])
    return value, np.where(own, -rest, p), curvature
