"""Stochastic gradient descent for five shuffled epochs, and feature scaling.

The error of an SGD fit is how far its objective is above scikit-learn's after the same epochs.
"""

import numpy as np
import pytest
import scipy.sparse as sp
import workloads as w
from sklearn import linear_model, preprocessing

import fastreg
from fastreg import reference

FIVE_EPOCHS = {"max_iter": 5, "tol": None, "random_state": 0}
ALPHA = 1e-4

# name: loss, classes, goal, X. The "-odd" shapes are a check that nothing is tuned to the others.
WORKLOADS = {
    "sgd": ("squared_error", 0, 6, lambda: w.dense(500_000, 50)),
    "sgd-odd": ("squared_error", 0, 4, lambda: w.dense(333_337, 43)),
    "sgd-small": ("squared_error", 0, 2, lambda: w.dense(1_000, 10)),
    "sgd-wide": ("squared_error", 0, 2, lambda: w.dense(20_000, 1_000)),
    "sgd-hinge": ("hinge", 2, 4, lambda: w.dense(500_000, 50)),
    "sgd-log": ("log_loss", 2, 4, lambda: w.dense(500_000, 50)),
    "sgd-log-odd": ("log_loss", 2, 4, lambda: w.dense(333_337, 43)),
    "sgd-10-classes": ("hinge", 10, 4, lambda: w.dense(100_000, 50)),
    "sgd-sparse-hinge": ("hinge", 2, 2, lambda: w.zipf(200_000, 50_000, 50)),
    "sgd-sparse-log": ("log_loss", 2, 2, lambda: w.zipf(200_000, 50_000, 50)),
    "sgd-sparse-odd": ("hinge", 5, 2, lambda: w.zipf(77_773, 131_071, 37)),
    "sgd-sparse-wide": ("hinge", 2, 2, lambda: w.zipf(1_001, 200_001, 50)),
    "sgd-sparse-square": ("hinge", 2, 2, lambda: w.zipf(40_000, 50_000, 50)),
    "sgd-sparse-regression": ("squared_error", 0, 2, lambda: w.zipf(40_000, 50_000, 50)),
}
# At the defaults. name: loss, classes, X
DEFAULTS = {
    "sgd-default-tall": ("log_loss", 2, lambda: w.dense(100_000, 50)),
    "sgd-default-wide": ("squared_error", 0, lambda: w.dense(300, 1_000)),
    "sgd-default-wide-hinge": ("hinge", 2, lambda: w.dense(100, 2_000)),
    "sgd-default-square": ("squared_error", 0, lambda: w.dense(500, 500)),
    "sgd-default-text": ("hinge", 2, lambda: w.zipf(3_000, 10_000, 50)),
    "sgd-default-topics": ("hinge", 10, lambda: w.zipf(2_003, 30_011, 50)),
}


def objective(loss, X, y):
    def of(model):
        rows = np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])
        targets = [y]
        if hasattr(model, "classes_"):
            targets = [np.where(y == label, 1.0, -1.0) for label in model.classes_[-len(rows) :]]
        pairs = zip(rows, targets, strict=True)
        return sum(reference.sgd_cost(loss, row, X, target, ALPHA) for row, target in pairs)

    return of


@pytest.mark.parametrize("name", WORKLOADS)
def test_sgd(race, name):
    loss, classes, goal, make = WORKLOADS[name]
    X = make()
    y = w.labels(X, classes) if classes else w.noisy_target(X)
    ours = (fastreg.SGDClassifier if classes else fastreg.SGDRegressor)(loss, **FIVE_EPOCHS)
    peer = linear_model.SGDRegressor(loss, **FIVE_EPOCHS)
    if classes:
        peer = linear_model.SGDClassifier(loss, n_jobs=-1, **FIVE_EPOCHS)
    error = w.relative_to(objective(loss, X, y), peer.fit(X, y))
    race(name, goal, lambda: ours.fit(X, y), {"scikit-learn": lambda: peer.fit(X, y)}, error)


@pytest.mark.parametrize("name", DEFAULTS)
def test_defaults(race, request, name):
    """scikit-learn gets up to 4,096 epochs to come within 1% of the same objective.

    If it never does, its time is that of all those epochs, and the true ratio is higher.
    """
    loss, classes, make = DEFAULTS[name]
    X = make()
    y = w.labels(X, classes) if classes else w.noisy_target(X)
    kind, cost = "SGDClassifier" if classes else "SGDRegressor", objective(loss, X, y)
    ours = getattr(fastreg, kind)(loss, random_state=0).fit(X, y)
    peer, label = getattr(linear_model, kind)(loss, random_state=0, tol=None), "scikit-learn"
    for epochs in () if request.config.option.alone else 4 ** np.arange(1, 7):
        if (excess := cost(peer.set_params(max_iter=epochs).fit(X, y)) / cost(ours)) <= 1.01:
            label = f"scikit-learn, {epochs:,} epochs"
            break
        label = f"scikit-learn, {excess:.3g} times the objective"
    race(name, 2, lambda: ours.fit(X, y), {label: lambda: peer.fit(X, y)})


STREAMS = {
    "stream": lambda: w.dense(1_000, 50),
    "stream-row": lambda: w.dense(20, 50),
    "stream-hashed": lambda: w.zipf(1_000, 2**20, 50),
    "stream-large": lambda: w.zipf(10_000, 2**18, 50),
    "stream-long": lambda: w.zipf(500, 2**16, 300),
    "stream-sparse": lambda: w.zipf(1_000, 20_000, 50),
}


@pytest.mark.parametrize("name", STREAMS)
def test_partial_fit(race, name):
    X = STREAMS[name]()
    y, classes = w.labels(X), np.arange(2)
    if name == "stream-row":
        X, y = X[:1], y[:1]
    ours, peer = fastreg.SGDClassifier(), linear_model.SGDClassifier()
    peers = {"scikit-learn": lambda: peer.partial_fit(X, y, classes)}
    race(f"sgd-{name}", 2, lambda: ours.partial_fit(X, y, classes), peers)


@pytest.mark.parametrize("name", ["scaler", "scaler-nan", "scaler-small", "scaler-sparse"])
def test_scaler(race, name):
    X = w.dense(1_000, 10) if name == "scaler-small" else w.dense(500_000, 50)
    if name == "scaler-nan":
        X[::7, ::3] = np.nan
    elif name == "scaler-sparse":
        X = w.zipf(200_000, 50_000, 50)
    ours, peer = (
        make(with_mean=not sp.issparse(X))
        for make in (fastreg.FeatureScaler, preprocessing.StandardScaler)
    )
    race(name, 2, lambda: ours.fit_transform(X), {"scikit-learn": lambda: peer.fit_transform(X)})
