"""Least squares in batches is least squares on all the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from support import LAYOUTS, coefficients, exact_ridge, raw_columns, read_nist

import fastreg


def streamed(model, X, y, w=None, cuts=(1, 3, 40, 41, 170)):
    for rows in np.split(np.arange(len(y)), [cut for cut in cuts if cut < len(y)]):
        model.partial_fit(X[rows], y[rows], None if w is None else w[rows])
    return model


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_batches_give_the_reference(layout, alpha, isa, rng):
    X, y, w = raw_columns(rng, 300, 11), rng.normal(size=(300, 2)), rng.integers(1, 4, 300)
    model = fastreg.Ridge(alpha)
    for rows in np.split(np.arange(300), [1, 3, 40, 41, 170]):
        model.partial_fit(LAYOUTS[layout](X[rows]), y[rows], w[rows])
    for k in range(2):
        found = np.r_[model.intercept_[k], model.coef_[k]]
        assert_allclose(
            found, fastreg.reference.least_squares(X, y[:, k], alpha / w.sum(), w)[0], 1e-8
        )


@pytest.mark.parametrize(
    "model",
    [
        fastreg.LinearRegression(),
        fastreg.LinearRegression(fit_intercept=False),
        fastreg.LinearRegression(positive=True),
        fastreg.Ridge([0.1, 20.0]),
    ],
    ids=repr,
)
@pytest.mark.parametrize("columns", [1, 7, 70])
def test_every_step_is_the_fit_so_far(model, columns, rng):
    X, y = rng.normal(size=(200, columns)) + 1, rng.normal(size=(200, 2))
    stream, whole = (type(model)(**model.get_params()) for _ in range(2))
    for start, end in (0, 4), (4, 5), (5, 150), (150, 200):
        stream.partial_fit(X[start:end], y[start:end])
        whole.fit(X[:end], y[:end])
        assert_allclose(stream.predict(X[:end]), whole.predict(X[:end]), atol=1e-6)
        if not model.positive:
            assert_allclose(coefficients(stream), coefficients(whole), atol=1e-10)
    if hasattr(whole, "singular_"):
        assert_allclose(stream.singular_, whole.singular_)
        assert stream.rank_ == whole.rank_


@pytest.mark.parametrize("size", [1, 7, 500])
def test_large_offsets_cost_no_digits(size, rng):
    X = np.c_[1.75e9 + np.arange(1000.0), 1e12 + rng.normal(size=1000), rng.normal(size=1000)]
    y = (X - X[0]) @ [0.25, -2, 3] + 1e8 + rng.normal(size=1000)
    model = streamed(fastreg.LinearRegression(), X, y, cuts=range(size, 1000, size))
    assert_allclose(coefficients(model), exact_ridge(X, y), 1e-12)


@pytest.mark.parametrize("x_unit, y_unit, w_unit", [(1e150, 1e150, 1e100), (1e-150, 1, 1e-100)])
def test_units(x_unit, y_unit, w_unit, rng):
    X, y, w = rng.normal(size=(200, 3)), rng.normal(size=200), rng.random(200)
    model = streamed(fastreg.LinearRegression(), X * x_unit, y * y_unit, w * w_unit)
    assert_allclose(model.coef_ * x_unit / y_unit, exact_ridge(X, y, 0, w)[1:], 1e-11)


@pytest.mark.parametrize("size", [1, 5, 66, 71, 72, 400])
def test_batches_around_the_number_of_columns(size, rng):
    X = rng.integers(-99, 99, (800, 70)) + 1e6 * (np.arange(70) % 2)
    slopes, w = rng.integers(1, 10, 70), rng.integers(0, 3, 800) + (np.arange(800) % size == 0)
    model = streamed(fastreg.LinearRegression(), X, X @ slopes, w, range(size, 800, size))
    assert_allclose(model.coef_, slopes, 1e-12)
    assert model.rank_ == 70


def test_longley(data_dir):
    X, y, certified = read_nist(data_dir, "Longley")
    model = streamed(fastreg.LinearRegression(), X, y, cuts=range(1, 16))
    assert_allclose(coefficients(model), certified, 1e-11)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dependent_and_constant_columns(dtype, rng):
    celsius = rng.normal(15, 8, 400)
    X = np.c_[celsius, celsius + 273.15, np.full(400, 0.1), np.arange(400) > 300].astype(dtype)
    y = celsius + rng.normal(size=400)
    model, whole = streamed(fastreg.LinearRegression(), X, y), fastreg.LinearRegression().fit(X, y)
    assert model.rank_ == whole.rank_ == 2
    assert_allclose(model.coef_, whole.coef_, atol=1e-5 if dtype == "f4" else 1e-11)


def test_memory_is_constant_and_a_pickle_resumes(rng):
    X, y = rng.normal(size=(3000, 5)), rng.normal(size=3000)
    first = fastreg.Ridge().partial_fit(X[:1000], y[:1000])
    stored = pickle.dumps(first)
    resumed = pickle.loads(stored).partial_fit(X[1000:], y[1000:])
    assert_array_equal(resumed.coef_, first.partial_fit(X[1000:], y[1000:]).coef_)
    size = len(pickle.dumps(resumed))
    assert len(pickle.dumps(resumed.partial_fit(X, y))) == size and b"fastreg._" not in stored


@pytest.mark.parametrize("model", [fastreg.LinearRegression(), fastreg.Ridge(50.0)], ids=repr)
@pytest.mark.parametrize("solver", ["auto", "qr"])
def test_a_fit_starts_afresh_and_cannot_be_continued(model, solver, rng):
    X, y, w = raw_columns(rng, 200, 5), rng.normal(size=200), rng.random(200) * 100
    model = clone(model).set_params(solver=solver).partial_fit(X + 1, y).fit(X, y, w)
    assert_allclose(coefficients(model), exact_ridge(X, y, getattr(model, "alpha", 0), w), 1e-10)
    with pytest.raises(AttributeError) as caught:
        model.partial_fit(X, y)
    assert "Give every batch" in str(caught.value.__cause__)


def test_it_never_forgets_silently(rng):
    X, y = rng.normal(size=(400, 3)), rng.normal(size=400)
    for model, words in [
        (fastreg.Ridge().partial_fit(X, y).set_params(fit_intercept=False), "has changed"),
        (fastreg.Ridge().partial_fit(X, np.c_[y, y]), "earlier rows had 2"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.partial_fit(X, y)


def test_alpha_may_change_between_batches(rng):
    X, y = rng.normal(size=(50, 3)), rng.normal(size=50)
    model = fastreg.Ridge(9.0).partial_fit(X[:20], y[:20]).set_params(alpha=0.5)
    assert_allclose(coefficients(model.partial_fit(X[20:], y[20:])), exact_ridge(X, y, 0.5))


@pytest.mark.parametrize("rows", [2, 30])
@pytest.mark.parametrize("name", "Xy")
def test_a_bad_batch_changes_nothing(name, rows, rng):
    X, y = rng.normal(size=(60, 3)), rng.normal(size=60)
    model = fastreg.LinearRegression().partial_fit(X[:30], y[:30])
    bad = {"X": X[:rows].copy(), "y": y[:rows].copy()}
    bad[name][1] = np.nan
    with pytest.raises(ValueError, match=f"{name} has NaN.*row 1"):
        model.partial_fit(**bad)
    assert_allclose(coefficients(model.partial_fit(X[30:], y[30:])), exact_ridge(X, y))


def test_frames_whose_first_batch_lacks_a_level(rng):
    X = pd.DataFrame({"a": rng.normal(size=90), "k": pd.Categorical(np.repeat(list("pqr"), 30))})
    y, model = rng.normal(size=90), fastreg.LinearRegression()
    for rows in slice(0, 20), slice(20, 50), slice(50, 90):
        model.partial_fit(X[rows], y[rows])
    assert_allclose(coefficients(model), coefficients(fastreg.LinearRegression().fit(X, y)))
    assert model.feature_names_in_.tolist() == ["a", "k"]


def test_positive_slopes(rng):
    X, y = rng.normal(size=(90, 8)), rng.normal(size=90)
    model = fastreg.Ridge(positive=True).partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(model.coef_, fastreg.Ridge(positive=True).fit(X, y).coef_, atol=1e-10)


def test_iterative_solvers_have_none():
    assert not hasattr(fastreg.Ridge(solver="lbfgs"), "partial_fit")


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 16,384"):
        fastreg.Ridge().partial_fit(np.zeros((2, 20_000)), [0, 1])
