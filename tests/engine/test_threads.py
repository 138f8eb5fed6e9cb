"""One model shared between threads, and work that fastreg itself spreads over threads."""

import contextlib
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue import draw, each_model, keys_for, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier
from sklearn.metrics import f1_score, make_scorer

import fastreg
from fastreg._engine import _core, runtime

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
PATIENCE = 60  # seconds after which a thread is taken to be stuck
SGD = fastreg.SGDClassifier(random_state=0)
STREAMS = [
    fastreg.LinearRegression(),
    fastreg.Ridge(),
    fastreg.SGDRegressor(random_state=0),
    SGD,
    fastreg.FeatureScaler(),
    fastreg.OneVsRestClassifier(SGD),
    fastreg.OneVsOneClassifier(SGD),
    fastreg.OutputCodeClassifier(SGD, random_state=0),
]
each_stream = pytest.mark.parametrize("model", STREAMS, ids=lambda model: type(model).__name__)


class Interrupting:
    """An array that calls `action` when first read, as if another thread had run just then."""

    def __init__(self, array, action):
        self.array, self.shape, self.actions = array, array.shape, [action]

    def __array__(self, dtype=None, copy=None):
        if self.actions:
            self.actions.pop()()
        return self.array


def add(model, X):
    y = np.arange(X.shape[0]) % 3
    return model.partial_fit(X, y, **({"classes": [0, 1, 2]} if is_classifier(model) else {}))


def answer(model, X):
    names = "transform", "decision_function", "predict"
    return next(getattr(model, name) for name in names if hasattr(model, name))(X)


@contextlib.contextmanager
def frequent_switches():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        yield
    finally:
        sys.setswitchinterval(before)


@each_model
def test_a_refit_during_a_call_does_not_reach_it(name, rng):
    (model, X, y), (_, other, other_y) = draw(name, rng, 60, 2), draw(name, rng, 60, 3)
    keys = keys_for(model, X)
    names = "predict predict_proba predict_log_proba predict_slopes decision_function transform"
    calls = {method: () for method in [*names.split(), "inverse_transform"]} | {"score": (y,)}
    for method, more in calls.items():
        if hasattr(model, method):
            expected = getattr(model.fit(X, y, **keys), method)(X, *more, **keys)
            query = Interrupting(X, lambda: model.fit(other, other_y, **keys))
            assert_array_equal(getattr(model, method)(query, *more, **keys), expected)
            assert model.n_features_in_ == 3


def test_a_refit_during_a_summary_does_not_reach_it(rng):
    model, X, y = draw("least squares", rng, 60, 2)
    expected = str(model.fit(X, y).summary(X, y))
    assert str(model.summary(Interrupting(X, lambda: model.fit(X, -y)), y)) == expected


@each_model
def test_a_refit_leaves_the_earlier_state_whole(name, rng):
    model, X, y = draw(name, rng, 60, 2)
    state = vars(model.fit(pd.DataFrame(X, columns=["a", "b"]), y, **keys_for(model, X)))
    before = dict(state)
    outputs(model.fit(X, y, **keys_for(model, X)), X)
    assert state.keys() == before.keys() and all(state[key] is before[key] for key in state)
    assert not hasattr(model, "feature_names_in_")


@each_stream
def test_partial_fit_from_threads_loses_no_batch(model, rng):
    X, serial, shared = rng.normal(size=(300, 4)), clone(model), clone(model)
    with frequent_switches(), ThreadPoolExecutor(4) as pool:
        assert all(one is shared for one in pool.map(add, [shared] * 24, [X] * 24))
    for _ in range(24):
        add(serial, X)
    assert_array_equal(answer(shared, X), answer(serial, X))
    assert_array_equal(getattr(shared, "n_samples_seen_", 0), getattr(serial, "n_samples_seen_", 0))


@each_stream
def test_a_fit_that_ends_during_partial_fit_counts_as_later(model, rng):
    X, other, y = rng.normal(size=(30, 2)), rng.normal(size=(30, 3)), np.arange(30) % 3
    model = add(clone(model), X)
    add(model, Interrupting(X, lambda: model.fit(other, y)))
    assert_array_equal(answer(model, other), answer(clone(model).fit(other, y), other))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@each_stream
def test_a_fork_or_a_pickle_during_partial_fit_takes_no_lock_along(model, rng):
    X, inside, leave = rng.normal(size=(30, 2)), threading.Event(), threading.Event()
    model = add(clone(model), X)
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(add, model, Interrupting(X, lambda: (inside.set(), leave.wait())))
        try:
            assert inside.wait(PATIENCE)
            restored = add(pickle.loads(pickle.dumps(model)), X)
            if not (child := os.fork()):
                try:
                    signal.alarm(PATIENCE)
                    os._exit(not np.array_equal(answer(add(model, X), X), answer(restored, X)))
                finally:
                    os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
        finally:
            leave.set()
    assert_array_equal(answer(held.result(), X), answer(restored, X))


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("length", ["one long run", "many short runs"])
def test_ctrl_c_stops_the_jobs_on_other_threads(length, nested, many_cores, rng):
    X = np.lib.stride_tricks.sliding_window_view(rng.normal(size=10**6 + 999), 1000)
    X, repeats = (X, 1) if length == "one long run" else (X[:50, :2], 10**6)
    finished = []

    def job(index, threads):
        for _ in range(repeats):
            fastreg.Ridge(n_jobs=1).fit(X, X[:, 0])
        finished.append(index)

    def two_jobs(index, threads):
        runtime.side_by_side(job, range(2), 2, 0)

    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        runtime.side_by_side(two_jobs if nested else job, range(4), 2, 0)
    assert not finished
    assert runtime.side_by_side(lambda k, n: bool(runtime.new_run(n)), range(2), 2, 0) == [True] * 2


@pytest.mark.parametrize("error", [ValueError, TimeoutError])
def test_the_first_failure_is_reported_and_stops_the_other_jobs(error, many_cores):
    def job(index, threads):
        if index == 0:
            raise error("the cause")
        for _ in range(10**8):
            _core.Run(1, 0)

    with pytest.raises(error, match="the cause"):
        runtime.side_by_side(job, range(3), 2, 0)


def overlapping_filters(monkeypatch):
    """A list that gets an entry whenever two threads are inside `catch_warnings` at once."""
    inside, overlaps, manager = [], [], warnings.catch_warnings
    enter, leave = manager.__enter__, manager.__exit__

    def entered(self):
        inside.append(threading.get_ident())
        time.sleep(1e-4)  # lets another thread in, if it may come
        overlaps.extend(set(inside) - {threading.get_ident()})
        return enter(self)

    def left(self, *error):
        leave(self, *error)
        inside.remove(threading.get_ident())

    monkeypatch.setattr(manager, "__enter__", entered)
    monkeypatch.setattr(manager, "__exit__", left)
    return overlaps


@pytest.mark.parametrize(
    "model",
    [
        fastreg.Ridge(),
        fastreg.RidgeCV(cv=2, scoring="neg_mean_absolute_error"),
        fastreg.LassoCV(alphas=2, cv=2),
        fastreg.LogisticRegression(class_weight="balanced"),
        fastreg.LogisticRegressionCV(Cs=2, cv=2, scoring="roc_auc"),
        fastreg.LogisticRegressionCV(Cs=2, cv=2, scoring=make_scorer(f1_score)),
        fastreg.OneVsRestClassifier(fastreg.LogisticRegression()),
        fastreg.GroupedModel(fastreg.Ridge()),
    ],
    ids=repr,
)
def test_threads_leave_the_warning_filters_alone(model, many_cores, monkeypatch, rng):
    X = rng.normal(size=(40, 2)).astype(object)  # which scikit-learn converts
    y, before = np.arange(40) % 2, warnings.filters[:]
    keys = keys_for(model, X)
    with monkeypatch.context() as patch, ThreadPoolExecutor(3) as pool:
        overlaps = overlapping_filters(patch)
        list(pool.map(lambda _: clone(model).fit(X, y, **keys).score(X, y, **keys), range(3)))
    assert not overlaps and warnings.filters == before


def test_a_scorer_may_itself_cross_validate(many_cores, rng):
    X, y = rng.normal(size=(40, 2)), rng.normal(size=40)
    inner = fastreg.RidgeCV(cv=2, scoring="neg_mean_absolute_error")
    model = fastreg.RidgeCV([1.0], cv=2, scoring=lambda *_: clone(inner).fit(X, y).best_score_)
    assert model.fit(X, y).best_score_ == inner.fit(X, y).best_score_


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("model", STREAMS[2:4], ids=repr)
def test_sgd_updates_in_place_yet_readers_see_whole_fits(model, form, rng):
    X = rng.normal(size=(30, 40)) * (np.arange(40) < 5)
    model = add(clone(model), form(X))
    slopes, state, expected = model.coef_, model.__getstate__(), answer(model, X)
    during = answer(model, Interrupting(X, lambda: add(model, form(X + X))))
    assert np.shares_memory(model.coef_, slopes)
    assert_array_equal(during, answer(model, X))
    earlier = clone(model)
    earlier.__setstate__(state)  # as a pickle that was being written meanwhile
    assert_allclose(answer(earlier, X), expected)
    assert_array_equal(answer(add(earlier, form(X + X)), X), during)
