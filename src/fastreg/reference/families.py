"""Generalised linear models and Dirichlet regression, by Fisher scoring.

These losses give the mean of the curvature over y, which is never negative.
"""

import numpy as np
from scipy.optimize import brentq
from scipy.special import (
    digamma,
    expit,
    gammaln,
    log_expit,
    log_ndtr,
    logit,
    ndtri,
    polygamma,
    softmax,
    xlogy,
)

from fastreg.reference.l1 import Bounds, fit_l1
from fastreg.reference.linear import cost, fit
from fastreg.reference.losses import Array, Derivatives, Loss, squared

# z -> the mean, its log, and the log's derivative
_MEANS = {
    "identity": lambda z: (z, np.log(z), 1 / z),
    "log": lambda z: (np.exp(z), z, np.ones_like(z)),
    "inverse": lambda z: (1 / z, -np.log(z), -1 / z),
}
# z -> the logs of the mean, of 1 - the mean, and of the mean's derivative
_BINOMIAL_LINKS = {
    "identity": lambda z: (np.log(z), np.log1p(-z), 0 * z),
    "log": lambda z: (z, np.log(-np.expm1(z)), z),
    "logit": lambda z: (log_expit(z), log_expit(-z), log_expit(z) + log_expit(-z)),
    "probit": lambda z: (log_ndtr(z), log_ndtr(-z), -(z**2 + np.log(2 * np.pi)) / 2),
    "cloglog": lambda z: (np.log(-np.expm1(-np.exp(z))), -np.exp(z), z - np.exp(z)),
}
_LINKS = {
    "identity": lambda mu: mu,
    "log": np.log,
    "inverse": lambda mu: 1 / mu,
    "logit": logit,
    "probit": ndtri,
    "cloglog": lambda mu: np.log(-np.log1p(-mu)),
}


def _half_deviance(
    family: str, y: Array, mu: Array, log_mu: Array, p: float, dispersion: float
) -> Derivatives:
    """Half the deviance, its gradient and its mean curvature by log mu, all kept finite."""
    if family == "gaussian":
        return (y - mu) ** 2 / 2, (mu - y) * mu, mu**2
    u = log_mu - np.log(y)
    if family == "poisson" or (family == "negative_binomial" and not dispersion):
        return np.where(y > 0, np.where(u < 1, y * np.expm1(u), mu - y) - y * u, mu), mu - y, mu
    if family == "gamma":
        return np.expm1(-u) + u, -np.expm1(-u), np.ones_like(mu)
    if family == "inverse_gaussian":
        return (y / mu - 1) ** 2 / (2 * y), (1 - y / mu) / mu, 1 / mu
    if family == "negative_binomial":
        k, odds = 1 / dispersion, log_mu + np.log(dispersion)
        value = np.where(y > 0, -y * (log_expit(odds) + np.log1p(k / y)), 0)
        value -= k * (log_expit(-odds) + np.log1p(y / k))
        return value, k * expit(odds) - y * expit(-odds), k * expit(odds)
    saturated = np.maximum(y, 0) ** (2 - p) / ((1 - p) * (2 - p))
    seen, expected = np.where(y == 0, 0, y * np.exp((1 - p) * log_mu)), np.exp((2 - p) * log_mu)
    return saturated - seen / (1 - p) + expected / (2 - p), expected - seen, expected


def glm_loss(
    family: str,
    link: str,
    power: float = 1.5,
    dispersion: float = 1.0,
    offset: Array | float = 0.0,
) -> Loss:
    """Half the deviance at z plus `offset`; infinite outside the family's range."""

    @np.errstate(all="ignore")
    def loss(z: Array, y: Array) -> Derivatives:
        if family == "binomial":
            p, q, rate = _BINOMIAL_LINKS[link](z[:, 0] + offset)
            value = xlogy(y, y) - y * p + xlogy(1 - y, 1 - y) - (1 - y) * q
            gradient = (1 - y) * np.exp(rate - q) - y * np.exp(rate - p)
            curvature, inside = np.exp(2 * rate - p - q), np.isfinite(value)
        elif (family, link) == ("gaussian", "identity"):
            return squared(z + np.reshape(offset, (-1, 1)), y)
        else:
            mu, log_mu, rate = _MEANS[link](z[:, 0] + offset)
            value, gradient, curvature = _half_deviance(family, y, mu, log_mu, power, dispersion)
            gradient, curvature = gradient * rate, curvature * rate * rate
            inside = (mu >= 0) | (family == "gaussian")
        return np.where(inside, value, np.inf), gradient[:, None], curvature[:, None, None]

    return loss


def _with_barrier(loss: Loss, weight: float, offset: Array | float) -> Loss:
    """The loss less `weight` times the log of the linear predictor."""

    @np.errstate(all="ignore")
    def barred(z: Array, y: Array) -> Derivatives:
        (value, gradient, curvature), z = loss(z, y), z + np.reshape(offset, (-1, 1))
        value = np.where(z[:, 0] > 0, value - weight * np.log(z[:, 0]), np.inf)
        return value, gradient - weight / z, curvature + (weight / z / z)[:, None]

    return barred


def fit_glm(
    X: Array,
    y: Array,
    family: str,
    link: str,
    power: float = 1.5,
    dispersion: float = 1.0,
    offset: Array | float = 0.0,
    alpha: float | Array = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    start: Array | None = None,
    l1_ratio: float = 0.0,
    bounds: Bounds | None = None,
) -> Array:
    """The minimum of `cost` for `glm_loss`. `start` must be in range; by default it is flat."""
    if start is None:
        start = np.zeros((1, 1 + X.shape[1]))
        if fit_intercept:
            extreme = np.max if (family, link) == ("binomial", "log") else np.min
            shift = np.mean if link == "log" and family != "binomial" else extreme
            mean = np.average(y if link == "inverse" else abs(y), weights=weights)
            start[0, 0] = _LINKS[link](mean) - shift(offset)
    loss = glm_loss(family, link, power, dispersion, offset)
    # The optimum may have a mean of exactly 0 or 1. It is approached through targets that are
    # pulled towards their mean, ever less.
    needs_pull = (family, link) == ("binomial", "log") or (
        link == "identity" and family != "gaussian"
    )
    needs_pull = needs_pull and bool(np.isin(y, (0, 1)).any())
    # No target keeps these means from the boundary, so a barrier has to.
    barred = family == "tweedie" and link == ("identity" if power < 1 else "inverse" * (power > 2))
    barred |= (family, link) == ("inverse_gaussian", "inverse")
    weights = np.ones(len(y)) if weights is None else weights
    coef, typical = start, np.average(y, weights=weights)
    for pull in 10.0 ** -np.arange(1, 11) if barred or needs_pull else [0]:
        # Every row gains the same weight of the mean target, however light it is.
        added = 0 if barred else pull * weights.mean() * (weights > 0)
        pulled, total = y + added / (weights + added + 1e-300) * (typical - y), weights + added
        weight = pull / 10 * cost(loss, start, X, y, 0.0, weights) if barred else 0
        problem = _with_barrier(loss, weight, offset) if weight else loss, X, pulled, alpha
        if bounds or np.any(alpha * l1_ratio):
            coef = fit_l1(*problem, l1_ratio, total, fit_intercept, start=coef, bounds=bounds)
        else:
            coef = fit(*problem, total, fit_intercept, start=coef)
    return coef


def dispersion_score(dispersion: float, y: Array, mu: Array, weights: Array | None) -> float:
    """The derivative of the negative binomial's mean log-likelihood by its dispersion."""
    if not dispersion:
        return float(np.average((y - mu) ** 2 - y, weights=weights) / 2)
    k = 1 / dispersion
    by_k = digamma(y + k) - digamma(k) - np.log1p(mu / k) + (mu - y) / (mu + k)
    return float(-k * k * np.average(by_k, weights=weights))


def best_dispersion(y: Array, mu: Array, weights: Array | None = None) -> float:
    """The dispersion of greatest likelihood at these means; 0 without overdispersion."""
    at_zero = dispersion_score(0, y, mu, weights)
    if not at_zero > 0:
        return 0.0
    high = min(2 * at_zero / np.average(mu**2, weights=weights), 1)
    while dispersion_score(high, y, mu, weights) > 0:
        high *= 4
    return float(brentq(dispersion_score, 0, high, (y, mu, weights), 1e-15 * high))


def fit_negative_binomial(
    X: Array,
    y: Array,
    link: str = "log",
    offset: Array | float = 0.0,
    alpha: float = 0.0,
    weights: Array | None = None,
    fit_intercept: bool = True,
    l1_ratio: float = 0.0,
) -> tuple[Array, float]:
    """The coefficients and the dispersion of greatest penalised likelihood, fitted in turns."""
    dispersion, rest = 0.0, (offset, alpha, weights, fit_intercept, None, l1_ratio)
    for _ in range(100):
        coef = fit_glm(X, y, "negative_binomial", link, 1, dispersion, *rest)
        z = coef[0, 0] + X @ coef[0, 1:] + offset
        mean = np.exp(z) if link == "log" else z
        before, dispersion = dispersion, best_dispersion(y, mean, weights)
        if abs(dispersion - before) <= 1e-11 * dispersion:
            break
    return coef, dispersion


def dirichlet(z: Array, y: Array) -> Derivatives:
    """Minus the log density of shares y (n, k). The predictors are the log of each expected share
    over the last, and then the log of the precision."""
    k, own = y.shape[1], np.eye(y.shape[1])
    p = softmax(z * (np.arange(k) < k - 1), axis=1)
    phi = np.exp(z[:, -1:])
    a = phi * p
    value = np.sum(gammaln(a) - (a - 1) * np.log(y), axis=1) - gammaln(phi[:, 0])
    gradient = digamma(a) - digamma(phi) - np.log(y)
    information = polygamma(1, a)[:, :, None] * own - polygamma(1, phi)[:, :, None]
    jacobian = a[:, :, None] * (own - p[:, None, :])  # of a by z
    jacobian[:, :, -1] = a
    return value, np.einsum("ij,ijk->ik", gradient, jacobian), jacobian.mT @ information @ jacobian


def fit_dirichlet(
    X: Array, y: Array, weights: Array | None = None, fit_intercept: bool = True
) -> Array:
    """The minimum of `cost` for `dirichlet`, where the last predictor has an intercept alone."""
    free = np.ones((y.shape[1], 1 + X.shape[1]), bool)
    free[:-1, 0], free[-1, 1:] = fit_intercept, False
    with np.errstate(all="ignore"):
        return fit(dirichlet, X, y, 0.0, weights, fit_intercept, len(free), free=free)
