"""Least squares, logistic and softmax regression."""

import contextlib
import os
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
import workloads as w
from r_peers import NotInstalled

import fastreg

liblinearutil = None
with contextlib.suppress(ImportError):
    from liblinear import liblinearutil

# The "-odd" shapes are a check that nothing is tuned to the round ones.
LEAST_SQUARES = {
    "ols-small": (1_000, 10, 4),
    "ols-tall": (1_000_000, 20, 4.5),
    "ols-mid": (200_000, 100, 4),
    "ols-wide": (20_000, 1_000, 2.7),
    "ols-odd": (333_337, 43, 2),
}
LOGISTIC = {
    "logistic-small": (1_000, 10, 2, 18),
    "logistic-tall": (1_000_000, 20, 2, 20),
    "logistic-mid": (200_000, 100, 2, 16),
    "logistic-raw": (200_000, 50, 2, 20),
    "logistic-wide": (20_000, 1_000, 2, 4),
    "logistic-odd": (333_337, 43, 2, 8),
    "softmax": (100_000, 50, 10, 16),
    "softmax-odd": (77_773, 31, 7, 5),
}
REAL = {"spambase": "type", "letter": "lettr", "shuttle": "Class", "a9a": None}


def race_least_squares(race, name, goal, X, y):
    best = fastreg.LinearRegression(solver="qr").fit(X, y)
    error = w.relative_to(w.squared_objective(X, y), best)
    peers = w.least_squares_peers(X, y)
    race(name, goal, lambda: fastreg.LinearRegression().fit(X, y), peers, error)


def race_logistic(race, name, goal, X, y):
    best = fastreg.LogisticRegression(tol=1e-14).fit(X, y)
    error = w.relative_to(w.logistic_objective(X, y), best)
    race(name, goal, lambda: fastreg.LogisticRegression().fit(X, y), w.logistic_peers(X, y), error)


@pytest.mark.parametrize("name", LEAST_SQUARES)
def test_least_squares(race, name):
    rows, columns, goal = LEAST_SQUARES[name]
    X = w.dense(rows, columns)
    race_least_squares(race, name, goal, X, w.noisy_target(X))


@pytest.mark.parametrize("name", LOGISTIC)
def test_logistic(race, name):
    rows, columns, classes, goal = LOGISTIC[name]
    X = w.dense(rows, columns)
    y = w.labels(X, classes)
    race_logistic(race, name, goal, w.in_raw_units(X) if name == "logistic-raw" else X, y)


def test_logistic_sparse(race):
    X = w.zipf(200_000, 50_000, 50)
    race_logistic(race, "logistic-sparse", 25, X, w.labels(X))


def test_words(race):
    """logistic-sparse without an intercept, which LIBLINEAR would penalise."""
    X = w.zipf(200_000, 50_000, 50)
    y, model = w.labels(X), fastreg.LogisticRegression(fit_intercept=False)
    best = fastreg.LogisticRegression(fit_intercept=False, tol=1e-14).fit(X, y)
    rows = liblinearutil and liblinearutil.problem(y, sp.csr_matrix(X))

    def liblinear(tol):
        if not liblinearutil:
            raise NotInstalled("liblinear-multicore")
        options = liblinearutil.parameter(f"-s 0 -q -m {os.cpu_count()} -e {tol}")
        fitted = liblinearutil.train(rows, options)
        coef, _ = fitted.get_decfun(fitted.get_labels().index(1))
        return SimpleNamespace(coef_=np.pad(coef, (0, X.shape[1] - len(coef))), intercept_=0.0)

    peers = {"multi-core LIBLINEAR": [partial(liblinear, tol) for tol in w.TOLERANCES[1:]]}
    error = w.relative_to(w.logistic_objective(X, y), best)
    race("words", 4, lambda: model.fit(X, y), peers, error)


def test_hashed_softmax(race):
    """Here the peer is fastreg itself, on the same entries without the empty columns."""
    X = w.zipf(10_000, 20_000, 50)
    places = np.sort(np.random.default_rng(4).choice(2**20, X.shape[1], replace=False))
    hashed = sp.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], 2**20))
    y, model = w.labels(X, 10), fastreg.LogisticRegression()
    race("softmax, hashed", 0.5, lambda: model.fit(hashed, y), {"itself": lambda: model.fit(X, y)})


@pytest.mark.parametrize("name", REAL)
def test_real_classes(race, name):
    race_logistic(race, name, 3, *w.real(name, REAL[name]))


def test_real_housing(race):
    X, y = w.real("california_housing", "median_house_value")
    race_least_squares(race, "California housing", 3, X, y)


@pytest.mark.parametrize("variant", ["Fortran", "weighted", "float32"])
@pytest.mark.parametrize("name", ["ols-tall", "ols-mid", "logistic-tall", "logistic-mid"])
def test_variant(race, name, variant):
    """Here the peer is fastreg itself, on plain float64 in C order."""
    X = w.dense(*{**LEAST_SQUARES, **LOGISTIC}[name][:2])
    if name in LEAST_SQUARES:
        model, y = fastreg.LinearRegression(), w.noisy_target(X)
    else:
        model, y = fastreg.LogisticRegression(), w.labels(X)
    other = {"Fortran": np.asfortranarray, "float32": np.float32}.get(variant, np.asarray)(X)
    weights = np.random.default_rng(4).uniform(0.5, 2, len(X)) if variant == "weighted" else None
    goal = 1 if variant == "float32" else 0.77
    plain = {"itself, plain": lambda: model.fit(X, y)}
    race(f"{name}, {variant}", goal, lambda: model.fit(other, y, weights), plain)
