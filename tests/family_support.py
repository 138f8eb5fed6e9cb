"""Every family with every link, and data drawn from each."""

import numpy as np
import pytest
from scipy.special import expit, ndtr
from support import linear_scores

import fastreg

LINKS = {
    ("gaussian", 0): "identity log inverse",
    ("binomial", "outcomes"): "logit probit cloglog log identity",
    ("binomial", "proportions"): "logit probit cloglog log identity",
    ("poisson", 1): "log identity",
    ("gamma", 2): "log inverse identity",
    ("inverse_gaussian", 3): "log inverse identity",
    ("negative_binomial", 0.4): "log identity",
    ("tweedie", -1): "identity log",
    ("tweedie", 1.4): "log identity",
    ("tweedie", 2.5): "log inverse identity",
}
CASES = [(*key, link) for key, links in LINKS.items() for link in links.split()]
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: "-".join(map(str, case)))


def model_for(case, **options):
    family, detail, link = case
    if family in ("tweedie", "negative_binomial"):
        options["power" if family == "tweedie" else "dispersion"] = detail
    return fastreg.GeneralizedLinearRegressor(family, link, **options)


def draw_scores(rng, case, X):
    """Scores that keep every mean well inside the family's range."""
    family, _, link = case
    z = linear_scores(rng, X)[:, 0]
    z = z / (np.abs(z).max() or 1)
    if family == "binomial":
        return {"log": 0.6 * z - 1, "identity": 0.5 + 0.3 * z}.get(link, 1.5 * z - 0.3)
    return {"log": 1 + z, "identity": 5 + 2 * z, "inverse": 0.3 + 0.15 * z}[link]


def mean_at(link, z):
    inverses = {"log": np.exp, "inverse": np.reciprocal, "logit": expit, "probit": ndtr}
    return -np.expm1(-np.exp(z)) if link == "cloglog" else inverses.get(link, np.positive)(z)


def draw_targets(rng, case, z):
    family, detail, link = case
    mu = mean_at(link, z)
    if family == "binomial":
        trials = 1 if detail == "outcomes" else 7
        return rng.binomial(trials, mu) / trials
    if family == "poisson":
        return rng.poisson(mu).astype(float)
    if family == "negative_binomial":
        return rng.poisson(rng.gamma(1 / detail, mu * detail)).astype(float)
    if family == "inverse_gaussian":
        return rng.wald(mu, 20)
    if detail <= 0:
        return rng.normal(mu, 1.0)
    return rng.gamma(rng.poisson(mu), 1.0) if detail < 2 else rng.gamma(4, mu / 4)


def draw(rng, case, X):
    return draw_targets(rng, case, draw_scores(rng, case, X))


def draw_shares(rng, X, count, precision):
    mean = np.exp(linear_scores(rng, X, count) / 2)
    amounts = rng.gamma(precision * mean / mean.sum(axis=1, keepdims=True)) + 1e-200
    return amounts / amounts.sum(axis=1, keepdims=True)
