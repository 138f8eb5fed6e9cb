"""Firth's penalised likelihood, for the binomial family with the logit link and Poisson's with the
log link. `coef` has the intercept first, and weights count repeats."""

import numpy as np
from scipy.special import expit

from fastreg.reference.families import glm_loss
from fastreg.reference.linear import _halved, _in_user_units, standardise
from fastreg.reference.losses import Array

_LINKS = {"binomial": "logit", "poisson": "log"}


def _derivatives(
    A: Array, coef: Array, y: Array, family: str, offset: Array | float, weights: Array, rank: int
) -> tuple[float, Array, Array]:
    """Half the deviance less half the log determinant of the information; its gradient; and the
    Hessian of the data that Firth's pseudo-observations are added to."""
    z = A @ coef
    value, gradient, curvature = (
        a.ravel() for a in glm_loss(family, _LINKS[family], offset=offset)(z[:, None], y)
    )
    if not np.isfinite(curvature).all():
        return np.inf, coef, np.eye(len(coef))
    U, sizes, _ = np.linalg.svd(A * np.sqrt(weights * curvature)[:, None], full_matrices=False)
    leverage = np.sum(U[:, :rank] ** 2, axis=1)
    skew = 1 - 2 * expit(z + offset) if family == "binomial" else 1  # d log curvature / dz
    added = leverage * (curvature if family == "binomial" else 0.5)
    with np.errstate(divide="ignore"):
        total = weights @ value - np.sum(np.log(sizes[:rank]))
    return (
        total,
        (weights * gradient - leverage * skew / 2) @ A,
        (A.T * (weights * curvature + added)) @ A,
    )


def firth_cost(
    coef: Array,
    X: Array,
    y: Array,
    family: str,
    offset: Array | float = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
) -> float:
    """Minus the penalised log-likelihood, up to a constant that depends on the data alone."""
    weights = np.ones(len(y)) if weights is None else weights
    Z, centre, scale = standardise(X, 0.0, weights, fit_intercept)
    A = np.column_stack([np.full(len(y), fit_intercept), Z])
    standard = np.r_[coef[0] + coef[1:] @ centre, coef[1:] * scale]
    return _derivatives(
        A, standard, y, family, offset, weights, np.linalg.matrix_rank(A[weights > 0])
    )[0]


def fit_firth(
    X: Array,
    y: Array,
    family: str,
    offset: Array | float = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    without: int | None = None,
) -> Array:
    """The minimum of `firth_cost`. The entry `without` of `coef` stays at zero, though its column
    still counts in the penalty, as the penalised likelihood-ratio test requires."""
    weights = np.ones(len(y)) if weights is None else weights
    Z, centre, scale = standardise(X, 0.0, weights, fit_intercept and without != 0)
    A = np.column_stack([np.full(len(y), fit_intercept), Z])
    problem = (y, family, offset, weights, np.linalg.matrix_rank(A[weights > 0]))
    coef, free = np.zeros(A.shape[1]), np.arange(A.shape[1]) != without
    for _ in range(1000):
        _, gradient, hessian = _derivatives(A, coef, *problem)
        step = np.zeros(len(coef))
        step[free] = -np.linalg.lstsq(hessian[np.ix_(free, free)], gradient[free], rcond=1e-13)[0]
        coef = coef + _halved(lambda c: _derivatives(A, c, *problem)[0], coef, step)
        if np.abs(step).max() < 1e-11:
            break
    return _in_user_units(coef[None], centre, scale)[0]
