"""LocallyWeightedRegression as an estimator: input, errors, storage and threads."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import LocallyWeightedRegression as Local
from fastreg._engine import runtime
from fastreg._solvers.local_points import distinct_points


@parametrize_with_checks([Local(), Local(kernel="tricube", span=0.9, robust_iter=1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(300, 2))
    return X, np.sin(X).sum(axis=1) + rng.normal(0, 0.1, 300)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tau": 0}, "tau must be"),
        ({"tau": [1, np.nan]}, "tau must be"),
        ({"tau": "scott"}, "tau must be"),
        ({"tau": None}, "tau must be"),
        ({"tau": [1, 2, 3]}, "X has 2 columns"),
        ({"tau": 1, "span": 0.5}, "span and tau"),
        ({"span": 0}, "span must be"),
        ({"span": 1.5}, "span must be"),
        ({"kernel": "box"}, "kernel must be"),
        ({"degree": 3}, "degree must be 0, 1 or 2"),
        ({"robust_iter": -1}, "robust_iter must be"),
    ],
)
def test_bad_parameters(settings, message, data):
    with pytest.raises(ValueError, match=message):
        Local(**settings).fit(*data)


def test_bad_input_is_named_and_changes_nothing(data):
    X, y = pd.DataFrame(data[0], columns=["age", "dose"]), data[1]
    model = Local(0.5).fit(X, y)
    before, broken = model.predict(X), X.copy()
    broken.loc[17, "dose"] = np.nan
    for call in model.predict, model.predict_slopes, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="NaN in column 'dose', row 17"):
            call(broken)
    with pytest.raises(ValueError, match="y has infinity in row 3"):
        model.fit(X, np.where(np.arange(300) == 3, np.inf, y))
    with pytest.raises(ValueError, match="overflowed"):
        model.fit([[-1e308], [1e308]], [0, 1])
    with pytest.raises(TypeError, match="sparse"):
        model.fit(sp.csr_array(X), y)
    assert_array_equal(model.predict(X), before)


def test_too_many_terms_are_refused(monkeypatch, rng):
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 2**30)
    with pytest.raises(MemoryError, match="GiB"):
        Local(1, degree=2).fit(rng.random((100, 3000)), rng.random(100))


@pytest.mark.parametrize("columns", [1, 2])
def test_input_is_neither_changed_nor_kept(columns, data):
    X, y = np.asfortranarray(data[0][:, :columns]), data[1]
    weights, queries = np.ones(300), np.full((3, columns), 1e200, order="F")
    model = Local(0.5, robust_iter=1).fit(X, y, weights)
    original = X.copy()
    before = model.predict(X)
    model.predict(queries)
    assert_array_equal(X, original)
    assert_array_equal(queries, 1e200)
    X[:], y[:], weights[:] = 0, 0, 0
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(original), before)


def test_float32_and_strided_input(data):
    X, y = data[0].astype(np.float32)[::-2], data[1][::2]
    wide = X.astype(float)
    assert_array_equal(Local().fit(X, y).predict(X), Local().fit(wide, y).predict(wide))


def test_a_kernel_from_a_grid_of_strings(data):
    model = Local(kernel=np.array(["tricube"])[0]).fit(*data)
    assert_array_equal(model.tau_, Local(kernel="tricube").fit(*data).tau_)


def test_state_is_plain(data):
    model = Local(robust_iter=1).fit(*data)
    expected = model.predict(data[0], return_std=True)
    assert {type(value) for value in model.__getstate__().values()} <= {
        np.ndarray, str, int, float, bool, type(None)
    }  # fmt: skip
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(data[0], True), expected)


def test_parameters_take_effect_at_the_next_fit(data):
    model = Local(0.5).fit(*data)
    before = model.predict(data[0])
    model.set_params(tau=2, degree=0)
    assert_array_equal(model.predict(data[0]), before)
    assert_array_equal(
        model.fit(*data).predict(data[0]), Local(2, degree=0).fit(*data).predict(data[0])
    )


def test_tau_given_back_gives_the_same_fit_where_rows_are_many(data):
    model = Local().fit(*data)
    same = np.isclose(
        Local(model.tau_).fit(*data).predict(data[0]), model.predict(data[0]), 0, 1e-9
    )
    assert same.mean() >= 0.5


@pytest.mark.parametrize("settings", [{}, {"kernel": "tricube", "span": 0.1, "robust_iter": 1}])
@pytest.mark.parametrize(("rows", "columns"), [(9000, 1), (2500, 2)])
def test_same_bits_on_any_number_of_threads(rows, columns, settings, many_cores, rng):
    X = rng.normal(size=(rows, columns))
    y = np.sin(3 * X[:, 0]) + rng.normal(size=rows)
    one, three = (Local(n_jobs=n, **settings).fit(X, y).predict(X, True) for n in (1, 3))
    assert_array_equal(one, three)


def test_one_model_serves_many_threads(data):
    model = Local(0.4).fit(*data)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict, [data[0]] * 16):
            assert_array_equal(result, model.predict(data[0]))


def test_memory_does_not_grow_as_queries_by_rows(monkeypatch, rng):
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 2**22)
    X, y = rng.random((10_000, 2)), rng.random(10_000)
    tracemalloc.start()
    values = Local(0.02, n_jobs=2).fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22
    assert abs(values.mean() - y.mean()) < 0.01


def test_points_are_merged_even_when_their_sort_keys_collide():
    x = np.array([[1, 1, 1, 0, 1], [1e-30, 2e-30, 1e-30, 1, 2e-30]])
    points = distinct_points(x, x.min(axis=1), np.ptp(x, axis=1))
    assert sorted(points.repeats) == [1, 2, 2]
    assert_array_equal(np.repeat(points.x, points.repeats, axis=1), x[:, points.rows])
