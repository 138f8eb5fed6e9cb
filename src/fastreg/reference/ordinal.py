"""Cumulative link models: P(y <= j) = F(thresholds[j] - X @ slopes), for y = 0, 1, 2, ..."""

import numpy as np
from scipy import stats

from fastreg.reference.linear import fit
from fastreg.reference.losses import Array, Derivatives, Loss

# The distribution F, and the derivative of the log of its density.
_DISTRIBUTIONS = {
    "logit": (stats.logistic, lambda u: -np.tanh(u / 2)),
    "probit": (stats.norm, lambda u: -u),
    "cloglog": (stats.gumbel_l, lambda u: 1 - np.exp(u)),
}


def ordinal_probabilities(z: Array, thresholds: Array, link: str = "logit") -> Array:
    """Of each class, for each z = X @ slopes. A difference is taken in the nearer tail."""
    F, edges = _DISTRIBUTIONS[link][0], np.r_[-np.inf, thresholds, np.inf] - z[:, None]
    with np.errstate(over="ignore"):
        return np.where(edges[:, :-1] > 0, -np.diff(F.sf(edges)), np.diff(F.cdf(edges)))


def ordinal_loss(link: str) -> Loss:
    """Minus the log probability of the class y. The predictors are X @ slopes less the first
    threshold, and then each later threshold less the first."""
    F, log_density_derivative = _DISTRIBUTIONS[link]

    @np.errstate(all="ignore")
    def loss(z: Array, y: Array) -> Derivatives:
        count, y = z.shape[1], y.astype(int)
        p = ordinal_probabilities(z[:, 0], np.r_[0, z[0, 1:]], link)[np.arange(len(y)), y]
        edges = np.eye(count)  # each threshold less X @ slopes, as a combination of z
        edges[:, 0] = -1
        first, second = np.zeros(z.shape), np.zeros((len(z), count, count))  # of p, over p
        for sign, threshold in (1, y), (-1, y - 1):
            edge = edges[np.clip(threshold, 0, count - 1)]
            u = np.sum(edge * z, axis=1)
            density = sign * F.pdf(u) / p * (threshold >= 0) * (threshold < count)
            change = np.where(density != 0, density * log_density_derivative(u), 0)
            first += density[:, None] * edge
            second += change[:, None, None] * edge[:, :, None] * edge[:, None, :]
        curvature = first[:, :, None] * first[:, None, :] - second
        return np.where(p > 0, -np.log(p), np.inf), -first, curvature

    return loss


def fit_ordinal(
    X: Array,
    y: Array,
    link: str = "logit",
    alpha: Array | float = 0.0,
    weights: Array | None = None,
) -> tuple[Array, Array]:
    """The slopes and the thresholds that minimise the weighted mean of `ordinal_loss`, plus
    alpha * sum(slopes**2) / 2."""
    totals = np.bincount(y.astype(int), weights).cumsum()
    thresholds = _DISTRIBUTIONS[link][0].ppf(totals[:-1] / totals[-1])
    start = np.zeros((len(thresholds), 1 + X.shape[1]))
    start[:, 0] = np.r_[-thresholds[0], thresholds[1:] - thresholds[0]]
    free = np.ones(start.shape, bool)
    free[1:, 1:] = False
    coef = fit(ordinal_loss(link), X, y, alpha, weights, True, len(start), start, free)
    return coef[0, 1:], np.r_[0, coef[1:, 0]] - coef[0, 0]
