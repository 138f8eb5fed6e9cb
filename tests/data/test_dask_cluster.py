"""Fits on worker processes, over loopback."""

import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from support import coefficients, draw_labels

import fastreg
from fastreg._data.dask.rounds import Rounds
from fastreg._engine import runtime

pytestmark = pytest.mark.process_memory
WORKER_MEMORY = 600e6


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": WORKER_MEMORY}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


def sorted_classes(rng):
    X = rng.normal(size=(3000, 6))
    y = draw_labels(rng, X, 3)
    X, y, cuts = X[np.argsort(y)], np.sort(y), (700, 0, 1, 1299, 1000)
    return X, y, da.from_array(X, (cuts, 6)), da.from_array(y, (cuts,))


@pytest.mark.parametrize("name", ["LinearRegression", "LogisticRegression", "PoissonRegressor"])
def test_the_answer_in_memory(client, name, rng):
    X, y, blocks, y_blocks = sorted_classes(rng)
    make = getattr(fastreg, name)
    found, expected = make().fit(blocks, y_blocks), make().fit(X, y)
    assert_allclose(coefficients(found), coefficients(expected), atol=1e-6)
    assert_allclose(found.predict(blocks).compute(), found.predict(X))
    with dask.config.set(scheduler="synchronous"):
        assert_array_equal(make().fit(blocks, y_blocks).coef_, found.coef_)


@pytest.mark.skipif(runtime.CORES < 2, reason="needs two cores")
def test_n_jobs_overrides_the_one_thread_that_dask_sets(client):
    assert client.submit(os.getenv, "OMP_NUM_THREADS").result() == "1"
    found = client.gather(client.map(runtime.count_threads, [None, 1, 2, -1, 9999]))
    assert found == [1, 1, 2, runtime.CORES, runtime.CORES]


def test_a_shuffled_frame_keeps_its_rows_together(client, rng):
    X, y, *_ = sorted_classes(rng)
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=y, key=np.arange(len(y)) % 11)
    frame = dd.from_pandas(table, 5).shuffle("key")
    found = fastreg.Ridge().fit(frame[list("abcdef")], frame.y)
    assert_allclose(found.coef_, fastreg.Ridge().fit(X, y).coef_)


@pytest.mark.parametrize("step", ["join", "sort"])
def test_arrays_from_a_peer_to_peer_shuffle(client, step, rng):
    table = pd.DataFrame({"a": rng.normal(size=900), "key": np.arange(900) % 30})
    frame = dd.from_pandas(table.assign(y=table.a), 3)
    keys = dd.from_pandas(pd.DataFrame({"key": range(30)}), 2)
    frame = frame.merge(keys, broadcast=False) if step == "join" else frame.sort_values("key")
    model = fastreg.LinearRegression()
    with pytest.raises(ValueError, match="one Dask frame"):
        model.fit(frame[["a"]].values, frame.y.values)
    assert_allclose(model.fit(frame[["a"]], frame.y).coef_, [1])
    frame = frame.persist()
    assert_allclose(model.fit(frame[["a"]].values, frame.y.values).coef_, [1])


def test_more_data_than_the_workers_can_hold(client, rng):
    X, count = rng.normal(size=(100_000, 40)), 38
    y = draw_labels(rng, X, 2)
    source = dask.delayed(client.scatter(np.c_[X, y], broadcast=True))
    copies = [dask.delayed(np.array)(source) for _ in range(count)]
    table = da.concatenate([da.from_delayed(copy, (len(X), 41), float) for copy in copies])
    assert table.nbytes > 2 * WORKER_MEMORY
    before = client.run(os.getpid)
    for model in fastreg.Ridge(1e6), fastreg.LogisticRegression(C=1e-5):
        found = coefficients(model.fit(table[:, :40], table[:, 40]))
        assert_allclose(found, coefficients(model.fit(X, y, count)), atol=1e-6)
    assert client.run(os.getpid) == before


def test_a_worker_that_dies_changes_nothing(client, rng, monkeypatch):
    *_, blocks, y_blocks = sorted_classes(rng)
    expected = fastreg.LogisticRegression().fit(blocks, y_blocks)
    before, rounds, run = client.run(os.getpid), [], Rounds._run

    def run_and_kill(self, *given):
        rounds.append(None)
        if len(rounds) == 5:
            holder = max(client.has_what().items(), key=lambda held: len(held[1]))[0]
            os.kill(before[holder], 9)
        return run(self, *given)

    monkeypatch.setattr(Rounds, "_run", run_and_kill)
    assert_array_equal(fastreg.LogisticRegression().fit(blocks, y_blocks).coef_, expected.coef_)
    client.wait_for_workers(2)
    assert len(rounds) > 5 and client.run(os.getpid) != before
