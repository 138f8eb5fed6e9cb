"""The lasso, its cross-validation, and logistic regression with an L1 penalty.

On the large sparse workloads the peers take minutes.
"""

import contextlib
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
import workloads as w
from sklearn import linear_model

import fastreg

skglm = None
with contextlib.suppress(ImportError):
    import skglm

DATA = {
    "tall": partial(w.dense, 500_000, 50),
    "mid": partial(w.dense, 200_000, 100),
    "odd": partial(w.dense, 77_773, 231),
    "wide": partial(w.dense, 20_000, 1_000),
    "square": partial(w.dense, 2_000, 500),
    "genes": partial(w.dense, 500, 20_000),
    "few genes": partial(w.dense, 200, 5_000),
    "sparse": partial(w.zipf, 200_000, 50_000, 50),
    "text": partial(w.zipf, 20_000, 500_000, 100),
    "short text": partial(w.zipf, 3_000, 10_000, 50),
}
# Each has its data, how many columns matter (None for all), and its alpha or C.
LASSO = {
    "lasso": ("tall", None, 0.01, 10),
    "lasso-odd": ("odd", 40, 0.01, 2),
    "lasso-wide": ("wide", 50, 0.02, 2),
    "lasso-genes": ("genes", 20, 0.05, 2),
    "lasso-sparse": ("sparse", None, 1e-4, 2),
}
LASSO_CV = {
    "lasso-cv": ("mid", 20),
    "lasso-cv-square": ("square", 50),
    "lasso-cv-genes": ("few genes", 20),
    "lasso-cv-sparse": ("short text", None),
}
LOGISTIC = {
    "l1-logistic-mid": ("mid", 20, 0.01),
    "l1-logistic-odd": ("odd", 40, 1.0),
    "l1-logistic-wide": ("wide", 50, 0.02),
    "l1-logistic-genes": ("genes", 20, 0.1),
    "l1-logistic-short-text": ("short text", None, 1.0),
    "l1-logistic-sparse": ("sparse", None, 0.05),
    "l1-logistic-text": ("text", None, 1.0),
}


def columns_that_matter(X, count):
    return X if count is None else X[:, np.random.default_rng(5).choice(X.shape[1], count, False)]


def for_peers(X):
    """The order that coordinate descent wants. Peers are not charged for the conversion."""
    return sp.csc_matrix(X) if sp.issparse(X) else np.asfortranarray(X)


def compiled(make, X, y, **parameters):
    """skglm's fits, once Numba has compiled them."""
    make(max_iter=2, **parameters).fit(for_peers(X[:200, :20]), y[:200])
    return w.fits(make, X, y, max_iter=200, **parameters)


@pytest.mark.parametrize("name", LASSO)
def test_lasso(race, name):
    data, count, alpha, goal = LASSO[name]
    X = DATA[data]()
    y, columns = w.noisy_target(columns_that_matter(X, count)), for_peers(X)

    def objective(model):
        return w.squared_objective(X, y)(model) / (2 * len(y)) + alpha * abs(model.coef_).sum()

    make = partial(linear_model.Lasso, alpha, max_iter=100_000)
    peers = {}
    if X.shape[1] <= 1000:
        peers["scikit-learn, Gram"] = w.fits(make, columns, y, precompute=True)
    if skglm:
        peers["skglm"] = compiled(skglm.Lasso, columns, y, alpha=alpha)
    peers["scikit-learn"] = w.fits(make, columns, y)
    error = w.relative_to(objective, fastreg.Lasso(alpha, tol=1e-14).fit(X, y))
    race(name, goal, lambda: fastreg.Lasso(alpha).fit(X, y), peers, error)


def test_elastic_net_with_half_the_columns_in_use(race):
    X = w.dense(301, 1_009)
    y, alpha, ratio = w.noisy_target(X), 0.1, 0.1

    def objective(model):
        penalty = ratio * abs(model.coef_).sum() + (1 - ratio) * np.sum(model.coef_**2) / 2
        return w.squared_objective(X, y)(model) / (2 * len(y)) + alpha * penalty

    ours = partial(fastreg.ElasticNet, alpha, l1_ratio=ratio)
    make = partial(linear_model.ElasticNet, alpha, l1_ratio=ratio, max_iter=100_000)
    error = w.relative_to(objective, ours(tol=1e-14).fit(X, y))
    peers = {"scikit-learn": w.fits(make, for_peers(X), y)}
    race("elastic-net-wide", 2, lambda: ours().fit(X, y), peers, error)


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("name", LASSO_CV)
def test_lasso_cv(race, name):
    """The peer runs at its default tolerance, whatever accuracy that reaches."""
    data, count = LASSO_CV[name]
    X = DATA[data]()
    y = w.noisy_target(columns_that_matter(X, count))
    peers = {"scikit-learn": lambda: linear_model.LassoCV(n_jobs=-1).fit(X, y)}
    race(name, 3, lambda: fastreg.LassoCV().fit(X, y), peers)


def race_logistic(race, name, X, y, C):
    y, columns = np.unique(y, return_inverse=True)[1], for_peers(X)
    alpha = 1 / (C * len(y))
    # liblinear penalises the intercept, so on small data it needs that scaled up to be accurate.
    scaling = 1 if C * len(y) > 10_000 else 30
    make = partial(linear_model.LogisticRegression, C=C, l1_ratio=1, solver="liblinear")
    peers = {
        "liblinear": w.fits(make, X, y, intercept_scaling=scaling, max_iter=1000, random_state=0)
    }
    if skglm and name != "l1-logistic, a9a":  # its dependent columns stall skglm
        peers["skglm"] = compiled(skglm.SparseLogisticRegression, columns, y, alpha=alpha)
    if w.glum and X.shape[1] <= 1000:  # it holds a matrix of columns x columns

        def make_glum(tol):
            return w.glum.GeneralizedLinearRegressor(
                family="binomial", alpha=alpha, l1_ratio=1, gradient_tol=tol
            )

        peers["glum"] = w.fits(make_glum, columns, y, w.TOLERANCES[1:])
    ours = partial(fastreg.LogisticRegression, C=C, l1_ratio=1)
    error = w.relative_to(w.logistic_objective(X, y, C, 1), ours(tol=1e-14).fit(X, y))
    race(name, 2, lambda: ours().fit(X, y), dict(reversed(peers.items())), error)


@pytest.mark.parametrize("name", LOGISTIC)
def test_l1_logistic(race, name):
    data, count, C = LOGISTIC[name]
    X = DATA[data]()
    race_logistic(race, name, X, w.labels(columns_that_matter(X, count)), C)


@pytest.mark.parametrize(("name", "target"), [("a9a", None), ("spambase", "type")])
def test_l1_real(race, name, target):
    race_logistic(race, f"l1-logistic, {name}", *w.real(name, target), 1.0)
