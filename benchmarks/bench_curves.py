"""Local and polynomial regression. Local times cover `fit` and `predict` together."""

import contextlib

import numpy as np
import pytest
import workloads as w
from r_peers import r_peer
from sklearn import linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.nonparametric.smoothers_lowess import lowess

import fastreg

fastlowess = None
with contextlib.suppress(ImportError):
    import fastlowess

# rows, columns, queries, tau, goal
LOCAL = {
    "local-1d": (100_000, 1, 2_000, 0.05, 400),
    "local-3d": (20_000, 3, 2_000, 0.3, 10),
    "local-10d": (20_000, 10, 2_000, 1.5, 4),
    "local-odd": (13_337, 5, 777, 0.7, 2),
    "local-small": (300, 2, 100, 0.5, 2),
}
# rows, span, goal
LOWESS = {
    "lowess": (20_000, 0.1, 80),
    "lowess-odd": (3_333, 0.37, 20),
    "lowess-small": (200, 0.3, 2),
    "lowess-tiny": (50, 0.3, 2),
}
# rows, columns, degree, alpha, goal
POLYNOMIAL = {
    "polynomial": (200_000, 6, 3, 0, 5),
    "polynomial-ridge": (200_000, 6, 3, 1, 2),
    "polynomial-odd": (33_337, 13, 2, 0, 5),
    "polynomial-1d": (1_000_000, 1, 8, 0, 2),
    "polynomial-small": (200, 1, 3, 0, 2),
}


def curved_target(X, seed=2):
    noise = np.random.default_rng(seed).normal(0, 0.3, len(X))
    return np.sin(w.scores(X)[:, 0]) + noise


def numpy_local_linear(X, y, queries, tau, block=16):
    """All pairs, as matrix products over a block of queries, with no checks."""
    terms = np.column_stack([np.ones(len(X)), X])
    first, second = np.triu_indices(terms.shape[1])
    products = np.column_stack([terms[:, first] * terms[:, second], terms * y[:, None]])
    scaled, halves = X.T / tau**2, (X**2).sum(axis=1) / (2 * tau**2)
    sums = np.empty((len(queries), products.shape[1]))
    for start in range(0, len(queries), block):
        exponents = queries[start : start + block] @ scaled - halves
        exponents -= exponents.max(axis=1, keepdims=True)
        sums[start : start + block] = np.exp(exponents, out=exponents) @ products
    gram = np.empty((len(queries), terms.shape[1], terms.shape[1]))
    gram[:, first, second] = gram[:, second, first] = sums[:, : len(first)]
    coef = np.linalg.solve(gram, sums[:, len(first) :, None])[:, :, 0]
    return coef[:, 0] + (coef[:, 1:] * queries).sum(axis=1)


def error_at_some(X, y, queries, count=40, **settings):
    """The largest distance from the all-pairs formula, over the spread of y."""
    step = len(queries) // count
    expected = fastreg.reference.local_regression(X, y, queries[::step], **settings).values
    return lambda values: np.abs(values[::step] - expected).max() / y.std()


@pytest.mark.parametrize("name", LOCAL)
def test_local(race, name):
    rows, columns, count, tau, goal = LOCAL[name]
    X, queries = w.dense(rows, columns), w.dense(count, columns, seed=5)
    y = curved_target(X)
    race(
        name,
        goal,
        lambda: fastreg.LocallyWeightedRegression(tau).fit(X, y).predict(queries),
        {"NumPy, 16 queries a block": lambda: numpy_local_linear(X, y, queries, tau)},
        error_at_some(X, y, queries, tau=tau),
    )


@pytest.mark.parametrize("name", LOWESS)
def test_lowess(race, name):
    rows, span, goal = LOWESS[name]
    X = w.dense(rows, 1)
    x, y, settings = X[:, 0], curved_target(X), {"kernel": "tricube", "span": span}
    model = fastreg.LocallyWeightedRegression(robust_iter=3, **settings)
    peers = {}
    if fastlowess:
        peer = fastlowess.Lowess(
            span, iterations=3, delta=0.0, boundary_policy="noboundary", scaling_method="mar"
        )
        peers["fastlowess"] = lambda: peer.fit(x, y).y
    if rows < 5000 or not peers:
        peers["statsmodels"] = lambda: lowess(y, x, span, 3, return_sorted=False)
    error = error_at_some(X, y, X, robust_weights=model.fit(X, y).robust_weights_, **settings)
    race(name, goal, lambda: model.fit(X, y).predict(X), peers, error)


@pytest.mark.parametrize("kernel", ["tricube", "gaussian"])
def test_loess(race, kernel):
    """At its defaults R fits at a few vertices and interpolates, so its values are not exact."""
    X = w.dense(100_000, 2)
    y, model = (
        curved_target(X),
        fastreg.LocallyWeightedRegression(kernel=kernel, degree=2, span=0.75),
    )
    peer = r_peer("stats", 'loess(y ~ X, statistics = "none")', "fitted(fit)", X=X, y=y)
    race(f"loess, {kernel}", 1, lambda: model.fit(X, y).predict(X), {"R's loess": peer})


def test_a_million_rows_with_an_automatic_bandwidth(race):
    """No peer finishes this, so the goal is a time: under 5 seconds."""
    X = w.dense(1_000_000, 1)
    y, model = curved_target(X), fastreg.LocallyWeightedRegression()
    model.fit(X, y)
    chosen = {"tau": model.tau_, "widening": model.widening_, "n_neighbors": model.n_neighbors_}
    error = error_at_some(X, y, X, count=5, **chosen)
    race("local-million", 1, lambda: model.fit(X, y).predict(X), {}, error)


@pytest.mark.parametrize("name", POLYNOMIAL)
def test_polynomial(race, name):
    rows, columns, degree, alpha, goal = POLYNOMIAL[name]
    X = w.dense(rows, columns)
    y = curved_target(X)

    def objective(model):
        if isinstance(model, np.ndarray):
            return np.sum((np.polyval(model, X[:, 0]) - y) ** 2)
        coef = model[-1].coef_ if hasattr(model, "steps") else model.coef_
        return np.sum((model.predict(X) - y) ** 2) + alpha * np.sum(coef**2)

    def scikit_learn():
        last = linear_model.Ridge(alpha) if alpha else linear_model.LinearRegression()
        return make_pipeline(PolynomialFeatures(degree, include_bias=False), last).fit(X, y)

    peers = {"PolynomialFeatures and scikit-learn": scikit_learn}
    if columns == 1:
        peers["numpy.polyfit"] = lambda: np.polyfit(X[:, 0], y, degree)
    error = w.relative_to(objective, scikit_learn())
    race(name, goal, lambda: fastreg.PolynomialRegression(degree, alpha).fit(X, y), peers, error)
