"""Data in pieces: partial_fit, and Dask on worker processes."""

import dask.array as da
import numpy as np
import pytest
import workloads as w
from dask_glm import estimators
from distributed import Client, LocalCluster, wait

import fastreg

STREAMS = {"partial-fit": (1_000_000, 20, 50_000), "partial-fit-odd": (133_337, 143, 7_001)}
CLUSTER = {
    "dask-logistic": (1_000_000, 20, 8),
    "dask-logistic-odd": (1_333_337, 43, 11),
    "dask-poisson": (1_000_000, 50, 8),
    "dask-ols": (1_000_000, 50, 8),
}


@pytest.mark.parametrize("name", STREAMS)
def test_partial_fit(race, name):
    rows, columns, size = STREAMS[name]
    X = w.dense(rows, columns)
    y = w.noisy_target(X)
    batches = [(X[at : at + size], y[at : at + size]) for at in range(0, rows, size)]

    def ours():
        model = fastreg.LinearRegression()
        for batch in batches:
            model.partial_fit(*batch)
        return model

    def normal_equations():
        gram, right = np.zeros((columns + 1, columns + 1)), np.zeros(columns + 1)
        for part, target in batches:
            sums = part.sum(axis=0)
            gram += np.block([[part.T @ part, sums[:, None]], [sums, len(part)]])
            right += np.r_[target @ part, target.sum()]
            np.linalg.solve(gram, right)

    best = fastreg.LinearRegression().fit(X, y)
    assert w.relative_to(w.squared_objective(X, y), best)(ours()) < 1e-12
    race(name, 2, ours, {"NumPy normal equations": normal_equations})


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.filterwarnings("ignore:Sending large graph")
@pytest.mark.parametrize("name", CLUSTER)
def test_dask(race, client, name):
    rows, columns, blocks = CLUSTER[name]
    X = w.dense(rows, columns)
    if "logistic" in name:
        y, peer = w.labels(X).astype(float), estimators.LogisticRegression
        model, objective = fastreg.LogisticRegression(C=1e9), w.logistic_objective(X, y, 1e9)
    elif "poisson" in name:
        y = np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] / 4)).astype(float)
        model, peer = fastreg.PoissonRegressor(alpha=0), estimators.PoissonRegression

        def objective(fitted):
            z = X @ fitted.coef_ + fitted.intercept_
            return np.mean(np.exp(z) - y - y * (z - np.log(np.maximum(y, 1))))
    else:
        y, peer = w.noisy_target(X), estimators.LinearRegression
        model, objective = fastreg.LinearRegression(), w.squared_objective(X, y)
    error = w.relative_to(objective, model.fit(X, y))
    size = -(-rows // blocks)
    held = client.persist([da.from_array(X, (size, columns)), da.from_array(y, size)])
    wait(held)
    peers = {"dask-glm newton": w.fits(peer, *held, (10, 1, 0.3, 0.1, 0.01), solver="newton")}
    race(name, 5, lambda: model.fit(*held), peers, error)
