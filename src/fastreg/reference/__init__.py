"""Each method in plain NumPy: slow, short, and sharing nothing with the C engine."""

from fastreg.reference.linear import cost, fit, gradient, hessian, least_squares
from fastreg.reference.losses import logistic, softmax, squared

__all__ = [
    "cost",
    "fit",
    "gradient",
    "hessian",
    "least_squares",
    "logistic",
    "softmax",
    "squared",
]
