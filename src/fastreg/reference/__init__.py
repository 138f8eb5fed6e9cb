"""Each method in plain NumPy: slow, short, and sharing nothing with the C engine."""

from fastreg.reference.linear import cost, fit, gradient, hessian, least_squares
from fastreg.reference.local import bisquare_weights, local_regression
from fastreg.reference.losses import logistic, softmax, squared
from fastreg.reference.polynomial import polynomial_powers, polynomial_regression

__all__ = [
    "bisquare_weights",
    "cost",
    "fit",
    "gradient",
    "hessian",
    "least_squares",
    "local_regression",
    "logistic",
    "polynomial_powers",
    "polynomial_regression",
    "softmax",
    "squared",
]
