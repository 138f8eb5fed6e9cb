"""Each method in plain NumPy: slow, short, and sharing nothing with the C engine."""

from fastreg.reference.effects import indicators, informative_rows, within
from fastreg.reference.families import (
    dirichlet,
    fit_dirichlet,
    fit_glm,
    fit_negative_binomial,
    glm_loss,
)
from fastreg.reference.firth import firth_cost, fit_firth
from fastreg.reference.huber import fit_huber, huber_cost, huber_loss
from fastreg.reference.l1 import fit_l1
from fastreg.reference.linear import cost, fit, gradient, hessian, least_squares
from fastreg.reference.local import bisquare_weights, local_regression
from fastreg.reference.losses import logistic, softmax, squared
from fastreg.reference.optimisers import (
    bfgs_update,
    descend,
    dfp_update,
    gradient_descent,
    lbfgs_step,
)
from fastreg.reference.ordinal import fit_ordinal, ordinal_loss, ordinal_probabilities
from fastreg.reference.polynomial import polynomial_powers, polynomial_regression
from fastreg.reference.quantile import fit_quantile, quantile_cost
from fastreg.reference.stochastic import scale_features, sgd, sgd_cost, sgd_optimum, shuffles

__all__ = [
    "bfgs_update",
    "bisquare_weights",
    "cost",
    "descend",
    "dfp_update",
    "dirichlet",
    "firth_cost",
    "fit",
    "fit_dirichlet",
    "fit_firth",
    "fit_glm",
    "fit_huber",
    "fit_l1",
    "fit_negative_binomial",
    "fit_ordinal",
    "fit_quantile",
    "glm_loss",
    "gradient",
    "gradient_descent",
    "hessian",
    "huber_cost",
    "huber_loss",
    "indicators",
    "informative_rows",
    "lbfgs_step",
    "least_squares",
    "local_regression",
    "logistic",
    "ordinal_loss",
    "ordinal_probabilities",
    "polynomial_powers",
    "polynomial_regression",
    "quantile_cost",
    "scale_features",
    "sgd",
    "sgd_cost",
    "sgd_optimum",
    "shuffles",
    "softmax",
    "squared",
    "within",
]
