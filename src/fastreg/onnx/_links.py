"""From the linear predictor z to means and probabilities, with their digits kept in the tails."""

import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import erfcx

from fastreg.onnx._graph import Graph

_ERFC_DEGREE = 24  # the least at which the interpolant is right to 1e-14


def logistic(graph: Graph, z: str) -> str:
    """1 / (1 + exp(-z)). onnxruntime's Sigmoid rounds small values to 0."""
    return graph.node("Reciprocal", graph.node("Add", graph.node("Exp", graph.node("Neg", z)), 1))


def log_logistic(graph: Graph, z: str) -> str:
    """min(z, 0) + log(logistic(|z|)), which does not underflow."""
    near_zero = graph.node("Log", logistic(graph, graph.node("Abs", z)))
    return graph.node("Add", graph.node("Min", z, 0), near_zero)


def softmax(graph: Graph, z: str) -> str:
    return graph.node("Softmax", z, axis=1)


def _normal_cdf(graph: Graph, z: str) -> str:
    """ONNX has no erfc, and 1 + erf loses the lower tail.

    With x = |z| / sqrt(2) and t = 2 / (2 + x), erfc(x) = t exp(-x^2) f(t) for a smooth f on [0, 1].
    A polynomial in u = 2 t - 1 stands in for f / 2, and gives the area of the tail beyond |z|.
    """
    interpolant = chebyshev.chebinterpolate(
        lambda u: erfcx(4 / (u + 1) - 2) / (u + 1), _ERFC_DEGREE
    )
    x = graph.node("Div", graph.node("Abs", z), math.sqrt(2))
    t = graph.node("Div", 2, graph.node("Add", x, 2))
    u = graph.node("Sub", graph.node("Mul", t, 2), 1)
    value, *coefficients = chebyshev.cheb2poly(interpolant)[::-1]
    for coefficient in coefficients:
        value = graph.node("Add", graph.node("Mul", value, u), coefficient)
    decay = graph.node("Exp", graph.node("Mul", graph.node("Mul", z, z), -0.5))
    tail = graph.node("Mul", graph.node("Mul", t, decay), value)
    return graph.node("Where", graph.node("Less", z, 0), tail, graph.node("Sub", 1, tail))


def _gumbel_cdf(graph: Graph, z: str) -> str:
    """1 - exp(-r) for r = exp(z). ONNX has no expm1, so this is 2 h / (1 + h), h = tanh(r / 2)."""
    h = graph.node("Tanh", graph.node("Div", graph.node("Exp", z), 2))
    return graph.node("Div", graph.node("Mul", h, 2), graph.node("Add", h, 1))


def huber_probabilities(graph: Graph, z: str, classes: int) -> str:
    """1 + z, clipped to [0, 2], as shares of its row's sum; equal shares where that sum is 0."""
    ones = np.ones((classes, 1))
    own = graph.node("Add", graph.node("Min", graph.node("Max", z, -1), 1), 1)
    empty = graph.node("Not", graph.node("Greater", graph.node("MatMul", own, ones), 0))
    own = graph.node("Add", own, graph.as_float64(empty))
    return graph.node("Div", own, graph.node("MatMul", own, ones))


INVERSE_LINKS: dict[str, Callable[[Graph, str], str]] = {
    "identity": lambda graph, z: z,
    "log": lambda graph, z: graph.node("Exp", z),
    "inverse": lambda graph, z: graph.node("Reciprocal", z),
    "logit": logistic,
    "probit": _normal_cdf,
    "cloglog": _gumbel_cdf,
}
