"""Least squares, logistic and softmax regression."""

import numpy as np
import pytest
import workloads as w

import fastreg

# The "-odd" shapes are a check that nothing is tuned to the round ones.
LEAST_SQUARES = {
    "ols-small": (1_000, 10, 2),
    "ols-tall": (1_000_000, 20, 3),
    "ols-mid": (200_000, 100, 2),
    "ols-wide": (20_000, 1_000, 1.5),
    "ols-odd": (333_337, 43, 2),
}
LOGISTIC = {
    "logistic-small": (1_000, 10, 2, 10),
    "logistic-tall": (1_000_000, 20, 2, 10),
    "logistic-mid": (200_000, 100, 2, 8),
    "logistic-raw": (200_000, 50, 2, 10),
    "logistic-wide": (20_000, 1_000, 2, 2),
    "logistic-odd": (333_337, 43, 2, 8),
    "softmax": (100_000, 50, 10, 5),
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
    race_logistic(race, "logistic-sparse", 3, X, w.labels(X))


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
