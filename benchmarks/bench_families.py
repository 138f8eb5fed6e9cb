"""Generalised linear models, and Dirichlet and beta regression."""

import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import statsmodels.api as sm
import workloads as w
from scipy.special import digamma, expit, gammaln, ndtr, softmax
from sklearn import linear_model
from statsmodels.othermod.betareg import BetaModel

import fastreg
from fastreg import reference

ALPHA = 1e-4
POISSON = {
    "poisson": (500_000, 50, 18),
    "poisson-odd": (333_337, 43, 10),
    "poisson-small": (1_000, 10, 2),
    "poisson-wide": (20_000, 500, 2),
}
# name: family, link, and y given standard normal scores
OTHERS = {
    "gamma": ("gamma", "log", lambda r, z: r.gamma(2, np.exp(z + 7) / 2)),
    "gamma-inverse": ("gamma", "inverse", lambda r, z: r.gamma(2, 0.5 / (7 + z))),
    "tweedie": ("tweedie", "log", lambda r, z: r.gamma(r.poisson(np.exp(z / 2)), np.exp(z / 2))),
    "inverse-gaussian": ("inverse_gaussian", "log", lambda r, z: r.wald(np.exp(z / 2), 3)),
    "negative-binomial": ("negative_binomial", "log", lambda r, z: r.geometric(expit(-z)) - 1),
    "gaussian-log": ("gaussian", "log", lambda r, z: r.normal(np.exp(z / 2 + 1))),
    "poisson-identity": ("poisson", "identity", lambda r, z: r.poisson(7 + z)),
    "proportions": ("binomial", "logit", lambda r, z: r.binomial(10, expit(2 * z)) / 10),
    "probit": ("binomial", "probit", lambda r, z: r.random(len(z)) < ndtr(z)),
    "cloglog": ("binomial", "cloglog", lambda r, z: z > np.log(r.exponential(size=len(z)))),
}
POWERS = {"gaussian": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2, "inverse_gaussian": 3}


def as_model(coef):
    return SimpleNamespace(intercept_=coef[0], coef_=coef[1:])


def peers_for(family, link, X, y, alpha):
    peers = {}
    if link == "log" and family in POWERS:
        named = {"poisson": linear_model.PoissonRegressor, "gamma": linear_model.GammaRegressor}
        general = partial(linear_model.TweedieRegressor, power=POWERS[family], link=link)
        for solver in ["newton-cholesky"] * (X.shape[1] <= 2000) + ["lbfgs"]:
            options = {"alpha": alpha, "solver": solver, "max_iter": 1000}
            peers[f"scikit-learn {solver}"] = w.fits(named.get(family, general), X, y, **options)
    if link in ("probit", "inverse"):
        kind = sm.families.Binomial(sm.families.links.Probit())
        with warnings.catch_warnings(action="ignore"):
            kind = sm.families.Gamma() if link == "inverse" else kind
        model = sm.GLM(y, sm.add_constant(X), kind)
        fit = partial(model.fit, method="newton", max_start_irls=1)
        peers["statsmodels"] = [lambda t=t: as_model(fit(tol=t).params) for t in w.TOLERANCES]
    elif w.glum and X.shape[1] <= 2000:
        name = {"tweedie": "tweedie (1.5)", "gaussian": "normal"}.get(family, family)
        make = partial(w.glum.GeneralizedLinearRegressor, family=name.replace("_", "."), link=link)
        peers["glum"] = w.fits(lambda tol: make(alpha=alpha, l1_ratio=0, gradient_tol=tol), X, y)
    return peers


def race_family(race, name, goal, family, link, X, y, alpha):
    y, loss = y.astype(float), reference.glm_loss(family, link)
    make = partial(fastreg.GeneralizedLinearRegressor, family, link, alpha)

    def objective(model):
        return loss(w.linear_scores(model, X), y)[0].mean() + alpha * np.sum(model.coef_**2) / 2

    error = w.relative_to(objective, make(tol=1e-14).fit(X, y))
    race(name, goal, lambda: make().fit(X, y), peers_for(family, link, X, y, alpha), error)


def counts(X, spread=2):
    return np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] * spread / 2))


@pytest.mark.parametrize("name", POISSON)
def test_poisson(race, name):
    rows, columns, goal = POISSON[name]
    X = w.dense(rows, columns)
    race_family(race, name, goal, "poisson", "log", X, counts(X), ALPHA)


def test_poisson_sparse(race):
    X = w.zipf(30_000, 5_000, 30)
    race_family(race, "poisson-sparse", 2, "poisson", "log", X, counts(X, 1), ALPHA)


def test_real_claims(race):
    frame = pd.read_csv(w.real_path("car_insurance.csv.gz"))
    levels = frame[["veh_body", "veh_age", "gender", "area", "agecat"]].astype(str)
    X = np.c_[frame["veh_value"], pd.get_dummies(levels, drop_first=True)].astype(float, order="C")
    race_family(race, "car claims", 2, "poisson", "log", X, frame["numclaims"].to_numpy(), ALPHA)


@pytest.mark.parametrize("name", OTHERS)
def test_other_family(race, name):
    family, link, draw = OTHERS[name]
    X = w.dense(100_000, 30)
    y = draw(np.random.default_rng(2), w.scores(X)[:, 0] / 2)
    race_family(race, name, 2, family, link, X, y, 0)


@pytest.mark.parametrize("method", ["predict", "score"])
def test_fitted_poisson(race, method):
    X = w.dense(500_000, 20)
    y = counts(X, 1).astype(float)
    given = (X, y) if method == "score" else (X,)
    ours, theirs = (
        partial(getattr(library.PoissonRegressor().fit(X[:1000], y[:1000]), method), *given)
        for library in (fastreg, linear_model)
    )
    race(f"poisson {method}", 2, ours, {"scikit-learn": theirs})


@pytest.mark.parametrize(("name", "count"), [("beta", 2), ("dirichlet", 5)])
def test_shares(race, name, count):
    X = w.dense(50_000, 20)
    y = np.random.default_rng(2).gamma(30 * softmax(w.scores(X, count) / 4, axis=1))
    y /= y.sum(axis=1, keepdims=True)
    A, log_y = sm.add_constant(X), np.log(y)

    def cost(theta):
        """At the coefficients of every share, then the log precision."""
        p, phi = softmax(A @ theta[:-1].reshape(-1, count), axis=1), np.exp(theta[-1])
        value = np.sum(gammaln(phi * p) - (phi * p - 1) * log_y) / len(y) - gammaln(phi)
        slopes = phi * p * (digamma(phi * p) - digamma(phi) - log_y) / len(y)
        total = slopes.sum(axis=1, keepdims=True)
        return value, np.append(A.T @ (slopes - p * total), total.sum())

    def ours(**options):
        model = fastreg.DirichletRegressor(**options).fit(X, y)
        return np.append(np.vstack([model.intercept_, model.coef_.T]), np.log(model.precision_))

    def by_scipy(tol):
        start = np.append(np.zeros(A.shape[1] * count), 1)
        return scipy.optimize.minimize(cost, start, jac=True, method="L-BFGS-B", tol=tol).x

    def by_statsmodels(tol):
        found = BetaModel(y[:, 0], A).fit(disp=0, gtol=tol, skip_hessian=True).params
        return np.append(np.c_[found[:-1], 0 * found[:-1]], found[-1])

    least = cost(ours(tol=1e-14))[0]
    ways = {"SciPy L-BFGS-B": by_scipy, **({"statsmodels": by_statsmodels} if count == 2 else {})}
    peers = {peer: [partial(way, tol) for tol in w.TOLERANCES[2:]] for peer, way in ways.items()}
    race(name, 2, ours, peers, lambda theta: (cost(theta)[0] - least) / abs(least))
