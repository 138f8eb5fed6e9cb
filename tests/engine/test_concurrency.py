"""Every kind of estimator among other threads, signals and processes."""

import gc
import os
import pickle
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # the targets are noise
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MODELS = [
    fastreg.LinearRegression(),
    fastreg.RidgeCV(),
    fastreg.Lasso(1e-4),
    fastreg.LassoCV(alphas=5, cv=2),
    fastreg.LogisticRegression(),
    fastreg.LogisticRegression(l1_ratio=1),
    fastreg.LogisticRegressionCV(Cs=2, cv=2),
    fastreg.PoissonRegressor(),
    fastreg.BetaRegressor(),
    fastreg.SGDRegressor(random_state=0, max_iter=3, tol=None),
    fastreg.SGDClassifier(random_state=0, max_iter=3, tol=None),
    fastreg.PolynomialRegression(2),
    fastreg.OneVsOneClassifier(fastreg.LogisticRegression()),
    fastreg.LocallyWeightedRegression(tau=2.0),
    fastreg.FeatureScaler(),
]


def target(model, rows):
    share = 0.5 + 0.4 * np.sin(np.arange(rows) ** 1.3)
    return (share * 3).astype(int) if is_classifier(model) else share


def output(model, X):
    names = "transform", "decision_function", "predict"
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_eight_threads_get_the_serial_answers(model, many_cores, rng):
    X, y = rng.normal(size=(12_007, 8)), target(model, 12_000)

    def answer(k):
        return output(clone(model).fit(X[k : k + len(y)], y), X[:20])

    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(answer, range(8))), list(map(answer, range(8))))


def test_threads_share_one_model(many_cores, rng):
    X = rng.normal(size=(8, 30_000, 8))
    model = fastreg.LogisticRegression().fit(X[0], np.arange(30_000) % 3)
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(
            list(pool.map(model.predict_proba, X)), [model.predict_proba(x) for x in X]
        )


@pytest.mark.skipif("OMP_NUM_THREADS" in os.environ, reason="workers inherit that limit")
def test_worker_processes_divide_the_cores(rng):
    search = GridSearchCV(
        fastreg.Ridge(),
        {"alpha": [1, 2]},
        scoring=lambda model, X, y: fastreg._engine.runtime.count_threads(model.n_jobs),
        n_jobs=2,
        cv=2,
    )
    search.fit(rng.normal(size=(20, 2)), rng.normal(size=20))
    assert search.best_score_ == max(1, joblib.cpu_count() // 2)


COUNT_HELPERS = """
import os, joblib, numpy as np, fastreg
from sklearn.model_selection import GridSearchCV
from fastreg._engine import _core
from fastreg._engine import runtime

runtime.CORES = 4
_core.init_team(4)
X = np.random.default_rng(0).normal(size=(60_000, 10))
count = lambda *fitted: len(os.listdir("/proc/self/task"))
search = GridSearchCV(fastreg.LogisticRegression(), {"C": [1, 2, 3]}, scoring=count, n_jobs=3)
with joblib.parallel_config("threading"):
    idle = max(joblib.Parallel(3)(joblib.delayed(count)() for _ in range(9)))
    search.fit(X, X[:, 0] > np.sin(np.arange(len(X))))
print(round(search.cv_results_["mean_test_score"].min()) - idle)
"""


@linux
def test_worker_threads_share_the_helpers():
    """With a team for each, three workers on four cores would start nine more threads."""
    environment = {**os.environ, "OMP_NUM_THREADS": "4"}
    assert (
        1
        <= int(subprocess.check_output([sys.executable, "-c", COUNT_HELPERS], env=environment))
        <= 3
    )


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_while_another_thread_fits(many_cores, rng):
    X, y = rng.normal(size=(100_000, 10)), np.arange(100_000) % 2
    expected, done = fastreg.Ridge().fit(X, y).coef_, threading.Event()

    def agrees():
        return np.array_equal(fastreg.Ridge().fit(X, y).coef_, expected)

    def keep_fitting():
        while not done.is_set():
            assert agrees()

    with ThreadPoolExecutor(1) as pool:
        fitting = pool.submit(keep_fitting)
        try:
            for _ in range(5):
                if not (child := os.fork()):
                    signal.alarm(600)
                    os._exit(not agrees())
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        fitting.result()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_ctrl_c_leaves_the_model_as_it_was(model, rng):
    """X is one vector seen through a sliding window, so the fit is long but takes little memory."""
    rows, columns = {
        "PolynomialRegression": (10**6, 40),
        "LocallyWeightedRegression": (10**5, 12),
    }.get(type(model).__name__, (10**6, 5000 if hasattr(model, "transform") else 1000))
    model = clone(model).fit(rng.normal(size=(60, 2)), target(model, 60))
    if hasattr(model, "tau"):
        model.set_params(tau="auto", robust_iter=3)
    X = np.lib.stride_tricks.sliding_window_view(rng.normal(size=rows + columns - 1), columns)
    before, y = pickle.dumps(model), target(model, rows)
    timer = threading.Timer(0.15, signal.raise_signal, [signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_fits_and_refusals_let_go_of_their_input(model, rng):
    """The engine's own memory is followed by benchmarks/concurrency.py."""
    X, y = rng.normal(size=(40, 2)), target(model, 40)
    bad, model = np.where(X > 1, np.inf, X), clone(model)

    def references_after(rounds):
        for _ in range(rounds):
            output(model.fit(X, y), X)
            with pytest.raises(ValueError, match="infinity"):
                output(model, bad)
        gc.collect(1)
        return sys.getrefcount(X) + sys.getrefcount(y) + sys.getrefcount(bad)

    assert references_after(2) == references_after(5)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_memory_mapped_file_is_read_in_place(order, dtype, tmp_path, rng):
    X = np.array(rng.normal(size=(20_000, 100)), dtype, order=order)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    names = ["LinearRegression", "Lasso", "LogisticRegression", "PoissonRegressor"]
    names += ["SGDRegressor"] * (order == "C")  # it shuffles rows, so it copies Fortran order
    for model in (model for model in MODELS if type(model).__name__ in names):
        model, y = clone(model), target(model, len(X))
        tracemalloc.start()
        try:
            found = output(model.fit(mapped, y), mapped)
            assert tracemalloc.get_traced_memory()[1] < X.nbytes / 3
        finally:
            tracemalloc.stop()
        assert_array_equal(found, output(model.fit(X, y), X))
