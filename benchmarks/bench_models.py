"""Quantile, Huber and ordinal regression, Firth's fit, and the negative binomial's dispersion.

Where a reference would take minutes, fastreg's own fit is what a peer must come near.
"""

from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
import workloads as w
from r_peers import NotInstalled, r_peer
from scipy.stats import nbinom
from sklearn import linear_model

import fastreg
from fastreg import reference

SHAPES = {"": (200_000, 20), "-small": (200, 5), "-wide": (5_000, 300)}
each_shape = pytest.mark.parametrize("shape", SHAPES)


def goal_for(shape, goal):
    return 2 if shape else goal


def heavy_tails(shape):
    """t noise on 3 degrees of freedom, whose spread follows the first column."""
    X = w.dense(*SHAPES[shape])
    return X, w.scores(X)[:, 0] + np.random.default_rng(2).standard_t(3, len(X)) * np.exp(
        X[:, 0] / 2
    )


def latent(shape):
    X = w.dense(*SHAPES[shape])
    return X, w.scores(X)[:, 0] / 2 + np.random.default_rng(2).logistic(size=len(X))


def stacked(fit):
    return fit if isinstance(fit, np.ndarray) else np.r_[fit.intercept_, np.ravel(fit.coef_)]


def above(cost, best):
    """How far a result's cost is above that of `best`, relatively."""
    least = cost(best)
    return lambda result: (cost(result) - least) / abs(least)


@each_shape
def test_quantile(race, shape):
    X, y = heavy_tails(shape)
    fit = partial(fastreg.QuantileRegressor(quantile=0.9, alpha=0).fit, X, y)
    methods = {"": ["pfn", "fn"], "-small": ["br", "fn"], "-wide": ["fn"]}[shape]
    peers = {
        f"quantreg {method}": r_peer(
            "quantreg", f'rq.fit(A, y, 0.9, method = "{method}")', A=sm.add_constant(X), y=y
        )
        for method in methods
    }
    best = reference.fit_quantile(X, y, 0.9) if shape == "-small" else fit()
    error = above(lambda found: reference.quantile_cost(stacked(found), X, y, 0.9), best)
    race("quantile" + shape, goal_for(shape, 5), fit, peers, error)


@each_shape
def test_huber(race, shape):
    X, y = heavy_tails(shape)
    fit = partial(fastreg.HuberRegressor().fit, X, y)
    tight = linear_model.HuberRegressor(tol=1e-12, max_iter=10_000).fit(X, y)
    error = above(
        lambda found: reference.huber_cost(stacked(found), found.scale_, X, y, 1.35, 1e-4), tight
    )
    peers = {"scikit-learn": partial(linear_model.HuberRegressor(max_iter=1000).fit, X, y)}
    race("huber" + shape, goal_for(shape, 15), fit, peers, error)


@each_shape
def test_ordinal(race, shape):
    X, z = latent(shape)
    y = np.digitize(z, np.quantile(z, [0.15, 0.4, 0.6, 0.9]))
    fit = partial(fastreg.OrdinalRegression().fit, X, y)

    def cost(found):
        """R has the thresholds first."""
        if not isinstance(found, np.ndarray):
            found = np.r_[found.thresholds_, found.coef_]
        probabilities = reference.ordinal_probabilities(X @ found[4:], found[:4])
        return -np.log(probabilities[np.arange(len(y)), y]).mean()

    peers = {"ordinal": r_peer("ordinal", "clm(y ~ X)", setup="y <- ordered(y)", X=X, y=y)}
    best = np.concatenate(reference.fit_ordinal(X, y)[::-1]) if shape == "-small" else fit()
    race("ordinal" + shape, goal_for(shape, 80), fit, peers, above(cost, best))


@each_shape
def test_negative_binomial(race, shape):
    X = w.dense(*SHAPES[shape])
    y = np.random.default_rng(2).negative_binomial(2, 2 / (2 + np.exp(1 + w.scores(X)[:, 0] / 4)))
    model = fastreg.GeneralizedLinearRegressor("negative_binomial", dispersion=None)
    A = sm.add_constant(X)

    def cost(found):
        if not isinstance(found, np.ndarray):
            found = np.r_[stacked(found), found.dispersion_]
        return -nbinom.logpmf(y, 1 / found[-1], 1 / (1 + found[-1] * np.exp(A @ found[:-1]))).mean()

    def peer(method):
        return sm.NegativeBinomial(y, A).fit(method=method, maxiter=1000, disp=0).params

    peers = {f"statsmodels {method}": partial(peer, method) for method in ("bfgs", "newton")}
    fit = partial(model.fit, X, y)
    race(
        "estimated-dispersion" + shape, goal_for(shape, 50), fit, peers, above(cost, peer("newton"))
    )


@each_shape
def test_firth(race, shape):
    X, z = latent(shape)
    y = 1.0 * (z > np.quantile(z, 0.9))

    def peer():
        try:
            from firthmodels import FirthLogisticRegression
        except ImportError:
            raise NotInstalled("firthmodels") from None
        return FirthLogisticRegression().fit(X, y)

    fit = partial(fastreg.GeneralizedLinearRegressor("binomial", firth=True).fit, X, y)
    best = reference.fit_firth(X, y, "binomial") if shape == "-small" else fit()
    error = above(lambda found: reference.firth_cost(stacked(found), X, y, "binomial"), best)
    race("firth" + shape, goal_for(shape, 8), fit, {"firthmodels": peer}, error)
