"""Fits on shapes and kinds of input that nothing was tuned to. Each should be twice its peer.

A case is "model rows columns" and then any of the words in FORMS and TWISTS, or "k=" classes or
targets. Peers get the same input.
"""

import itertools
from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import workloads as w
from sklearn import linear_model, multiclass, preprocessing

import fastreg


def grid(*lists):
    return map(" ".join, itertools.product(*lists))


FORMS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "float32": np.float32,
    "integer": np.int32,
    "frame": lambda X: pd.DataFrame(X).add_prefix("x"),
    "CSR": sp.csr_array,
    "CSC": sp.csc_array,
}
TWISTS = ["weighted", "collinear", "separable"]
SHAPES = ["37 1", "301 7", "70001 1", "70001 3", "9001 211", "3001 1201", "401 5003"]
SMOOTH = "ols", "logistic", "poisson"
CASES = [
    *grid(SMOOTH[:2], SHAPES),
    *grid(SMOOTH, ["4000037 11"]),
    *grid(SMOOTH, ["60001 27"], [*FORMS, *TWISTS[:2]]),
    *grid(["lasso", "sgd", "scaler"], ["60001 27"], FORMS),
    *grid(["ridge", "poisson", "lasso", "sgd", "scaler"], SHAPES[1::2]),
    *grid(["ridge-cv", "lasso-cv", "logistic-cv"], ["301 7", "9001 41", "151 701"]),
    *grid(["logistic 9001 211"], ["Fortran", "CSR", "separable", "collinear", "k=5"]),
    *grid(["l1-logistic"], ["301 7", "60001 27", "3001 1201", "9001 41 k=5"]),
    *grid(["logistic"], ["151 4 k=3", "1801 64 k=10", "30001 7 k=30", "10001 33 k=100"]),
    "logistic 1501 901 k=7",
    *grid(["logistic"], ["101 20001", "301 3001 k=10", "1001 1601", "1001 5001", "2001 401 k=30"]),
    "logistic 60001 27 separable",
    "logistic 20001 27 k=4 separable",
    "ols 60001 27 k=7",
    "ols 9001 41 k=100",
    "ols 9001 211 collinear",
    "ridge 401 5003",
    "ridge 9001 2001 CSR",
    "ols 9001 1009 CSR",
    "ols 1009 503",
    "ridge 1009 997",
    "ridge-cv 1201 3001",
    "ridge-cv 401 5003",
    *grid(["lasso"], ["20011 503", "1009 503", "20011 503 Fortran", "3001 1201 Fortran"]),
    "lasso 401 5003",
    "lasso 401 5003 Fortran",
    "ridge-cv 151 701 k=20 weighted",
    "ridge-cv 9001 301 CSR",
    "logistic-cv 2001 1001 CSR",
    "lasso 60001 27 collinear",
    "sgd-classifier 301 7",
    "sgd-classifier 10001 33 k=100",
    "one-vs-rest 301 7 k=3",
    "one-vs-one 301 7 k=3",
]
FIVE_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}


def columns_for(rows, columns, words):
    X = w.dense(rows, columns)
    if "collinear" in words:
        X[:, 1::2] = X[:, : columns // 2 * 2 : 2] + 1e-4 * X[:, 1::2]
    if {"CSR", "CSC"} & set(words):
        X *= np.random.default_rng(7).random(X.shape) < min(0.1, 20 / columns)
    if "integer" in words:
        X = np.round(3 * X)
    return X.astype("f4").astype("f8") if "float32" in words else X


def targets_for(model, X, count, words):
    if model == "poisson":
        return np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] / 3)).astype(float)
    if not any(word in model for word in ("logistic", "classifier", "one-vs")):
        noisy = [w.noisy_target(X, 2 + k) for k in range(count or 1)]
        return np.column_stack(noisy) if count else noisy[0]
    if "separable" not in words:
        return w.labels(X, count or 2)
    z = w.scores(X, count or 2)
    return np.argmax(z + np.random.default_rng(2).gumbel(size=z.shape) / 100, axis=1)


def objective_for(model, X, y, weights):
    """Of the models that have one optimum."""
    rows = np.ones(len(y)) if weights is None else weights

    def objective(fitted):
        z, coef = w.linear_scores(fitted, X), np.asarray(fitted.coef_, float)
        squares, sizes = np.sum(coef**2), abs(coef).sum()
        if "logistic" in model:
            z = np.c_[np.zeros(len(z)), z] if z.shape[1] == 1 else z
            loss = np.logaddexp.reduce(z, axis=1) - z[np.arange(len(z)), y]
            return rows @ loss + (sizes if "l1" in model else squares / 2)
        if model == "poisson":
            loss = np.exp(z[:, 0]) - y - y * (z[:, 0] - np.log(np.maximum(y, 1)))
            return np.average(loss, weights=rows) + 0.01 * squares / 2
        loss = rows @ ((z - y.reshape(z.shape)) ** 2).sum(axis=1)
        if model == "lasso":
            return loss / rows.sum() / 2 + 0.05 * sizes
        return loss + (squares if model == "ridge" else 1e-6 * y.size)  # a perfect fit has no scale

    return objective


def tolerances(make, **parameters):
    return [partial(make, tol=tol, **parameters) for tol in w.TOLERANCES]


def contenders(model, X, y, plain):
    """Our estimator, and the peers': each a maker, or a list of them by tolerance."""
    lm, unknowns = (
        linear_model,
        X.shape[1] * (len(set(y)) if y.dtype.kind == "i" and y.max() > 1 else 1),
    )
    newton = ["newton-cholesky"] * (unknowns <= 1000)
    intelex = None if sp.issparse(X) else w.intelex
    if model in ("ols", "ridge"):
        name = "Ridge" if model == "ridge" else "LinearRegression"
        peers = {"intelex": getattr(intelex, name)} if intelex else {}
        if model == "ols" and plain and y.ndim == 1 and X.shape[0] > X.shape[1]:
            peers["NumPy normal equations"] = w.NormalEquations
        make = getattr(lm, name)
        return getattr(fastreg, name), {
            **peers,
            "scikit-learn": tolerances(make) if sp.issparse(X) else make,
        }
    if model == "logistic":
        solvers = [*newton, "lbfgs", "newton-cg"] + ["liblinear"] * (
            len(y) < 1000 and len(set(y)) == 2
        )
        peers = {
            f"scikit-learn {s}": tolerances(lm.LogisticRegression, solver=s, max_iter=500)
            for s in solvers
        }
        if intelex:
            peers["intelex"] = tolerances(intelex.LogisticRegression, max_iter=500)
        return fastreg.LogisticRegression, peers
    if model == "l1-logistic":
        options = (
            {"solver": "saga"} if y.max() > 1 else {"solver": "liblinear", "intercept_scaling": 30}
        )
        peer = tolerances(lm.LogisticRegression, l1_ratio=1, max_iter=1000, **options)
        return partial(fastreg.LogisticRegression, l1_ratio=1), {"scikit-learn": peer}
    if model == "poisson":
        peers = {
            f"scikit-learn {s}": tolerances(lm.PoissonRegressor, alpha=0.01, solver=s)
            for s in [*newton, "lbfgs"]
        }
        return partial(fastreg.PoissonRegressor, alpha=0.01), peers
    if model == "lasso":
        peers = {
            "scikit-learn" + ", Gram" * gram: tolerances(lm.Lasso, alpha=0.05, precompute=gram)
            for gram in [True] * (X.shape[0] > X.shape[1] and not sp.issparse(X)) + [False]
        }
        return partial(fastreg.Lasso, 0.05), peers
    if model.startswith("one-vs"):
        name = "OneVsRestClassifier" if "rest" in model else "OneVsOneClassifier"
        theirs = partial(getattr(multiclass, name), lm.LogisticRegression(solver="liblinear"))
        return partial(getattr(fastreg, name), fastreg.LogisticRegression()), {
            "scikit-learn": theirs
        }
    if model == "scaler":
        centre = {"with_mean": not sp.issparse(X)}
        return partial(fastreg.FeatureScaler, **centre), {
            "scikit-learn": partial(preprocessing.StandardScaler, **centre)
        }
    name, ours, theirs = {
        "sgd": ("SGDRegressor", FIVE_EPOCHS, FIVE_EPOCHS),
        "sgd-classifier": (
            "SGDClassifier",
            FIVE_EPOCHS,
            {**FIVE_EPOCHS, "n_jobs": -1 if len(y) > 1000 else 1},
        ),
        "ridge-cv": ("RidgeCV", {}, {}),
        "lasso-cv": ("LassoCV", {}, {}),
        "logistic-cv": ("LogisticRegressionCV", {}, {"scoring": "neg_log_loss"}),
    }[model]
    return partial(getattr(fastreg, name), **ours), {
        "scikit-learn": partial(getattr(lm, name), **theirs)
    }


def contest(case):
    """The arguments of `race`, but for the name and the goal."""
    model, rows, columns, *words = case.split()
    count = next((int(word[2:]) for word in words if word.startswith("k=")), 0)
    X = columns_for(int(rows), int(columns), words)
    y = targets_for(model, X, count, words)
    weights = np.random.default_rng(4).uniform(0.5, 2, len(X)) if "weighted" in words else None
    form = next((word for word in words if word in FORMS), None)
    given = FORMS[form](X) if form else X
    ours, peers = contenders(model, given, y, weights is None and form in (None, "Fortran"))

    def fit(make):
        return make().fit(given, y, **{} if weights is None else {"sample_weight": weights})

    calls = {
        name: [partial(fit, one) for one in make] if isinstance(make, list) else partial(fit, make)
        for name, make in peers.items()
    }
    error = None
    if model in ("ols", "ridge", "lasso", "logistic", "l1-logistic", "poisson"):
        error = w.relative_to(objective_for(model, X, y, weights), fit(partial(ours, tol=1e-14)))
    return partial(fit, ours), calls, error


@pytest.mark.filterwarnings("ignore:The best")
@pytest.mark.parametrize("case", CASES)
def test_sweep(race, case):
    race(case, 2, *contest(case))
