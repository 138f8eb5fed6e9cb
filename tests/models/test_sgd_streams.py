"""`partial_fit` of stochastic gradient descent."""

import pickle
from pathlib import Path

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sgd_support import (
    CLASSIFYING,
    TEXTBOOK,
    each_format,
    each_loss,
    model_for,
    problem,
    stacked,
)
from sklearn import linear_model
from sklearn.base import clone

import fastreg
from fastreg import SGDRegressor, reference


class TestAuto:
    @each_loss
    @each_format
    @pytest.mark.parametrize(("rows", "size"), [(400, 1), (4000, 100)])
    def test_a_stream_in_raw_units(self, rng, loss, form, rows, size):
        X, y = problem(rng, loss, rows, 3, density=0.7)
        X = X * [1, 100, 1e4] + [0, 0, 1e6]
        model, extra = model_for(loss), [[0, 1]] * (loss in CLASSIFYING)
        for at in range(0, rows, size):
            model.partial_fit(form(X[at : at + size]), y[at : at + size], *extra)
        assert fastreg.verify(model, X, y).gap < 20 / rows + 0.01

    def test_an_outlying_row_does_not_stall_a_stream(self, rng):
        X, y = problem(rng, "log_loss", 4000)
        spoiled, model = X.copy(), model_for("log_loss")
        spoiled[3] *= 1e6
        for at in range(0, 4000, 200):
            model.partial_fit(spoiled[at : at + 200], y[at : at + 200], [0, 1])
        assert fastreg.verify(model, X, y).gap < 0.02


class TestWideStreams:
    """Batches that store few of the columns, which `partial_fit` narrows to those."""

    @staticmethod
    def streamed(rng, size, **options):
        words = np.minimum(rng.zipf(1.3, 2000 * 4), 500) - 1
        X = sp.csr_array((np.ones(8000), words, np.arange(0, 8001, 4)), (2000, 500))
        X.sum_duplicates()
        y = np.argmax(X @ rng.normal(size=(500, 3)) + rng.gumbel(size=(2000, 3)), axis=1)
        model = model_for("log_loss", alpha=0.01, **options)
        for at in range(0, 2000, size):
            model.partial_fit(X[at : at + size], y[at : at + size], [0, 1, 2])
        return model, X, y

    def test_a_whole_fit_ignores_empty_columns(self, rng):
        X, y = problem(rng, "hinge", 100, density=0.5)
        wide = sp.hstack([sp.csr_array(X), sp.csr_array((100, 900))], format="csr")
        model, expected = (model_for("hinge").fit(given, y) for given in (wide, sp.csr_array(X)))
        assert_allclose(model.coef_, np.pad(expected.coef_, [(0, 0), (0, 900)]), 1e-9)
        model.partial_fit(wide, y), expected.partial_fit(sp.csr_array(X), y)
        assert_allclose(model.coef_[:, :5], expected.coef_, 1e-9)

    def test_the_textbook_steps(self, rng):
        options = {**TEXTBOOK, "shuffle": False, "max_iter": 1}
        model, X, y = self.streamed(rng, 25, **options)
        assert_allclose(stacked(model), stacked(clone(model).fit(X, y)), atol=1e-13)

    @pytest.mark.parametrize("options", [{}, {"average": True}])
    def test_the_same_steps_as_on_all_columns(self, monkeypatch, options):
        options = {"learning_rate": "constant", **options}
        narrowed = self.streamed(np.random.default_rng(0), 25, **options)[0]
        monkeypatch.setattr(fastreg._solvers.sgd.narrow, "NARROW_BELOW", 0)
        whole = self.streamed(np.random.default_rng(0), 25, **options)[0]
        assert_allclose(stacked(narrowed), stacked(whole), atol=1e-7)

    @pytest.mark.parametrize("penalty", ["l2", "l1"])
    def test_auto_comes_near_the_optimum(self, rng, penalty):
        model, X, y = self.streamed(rng, 25, penalty=penalty)
        best = clone(model).fit(X, y)
        l2, l1 = (0.01, 0) if penalty == "l2" else (0, 0.01)
        for k, pair in enumerate(zip(stacked(model), stacked(best), strict=True)):
            signs = np.where(y == k, 1.0, -1.0)
            value, least = (reference.sgd_cost("log_loss", c, X, signs, l2, l1) for c in pair)
            assert value < 1.05 * least


class TestInPlace:
    """`partial_fit` changes the model's own arrays, and only once it has succeeded."""

    @staticmethod
    def hashed(rng, rows=60, width=70_001):
        X = sp.random_array((rows, width), density=5 / width, format="csr", rng=rng)
        return X, rng.normal(size=rows)

    @pytest.mark.parametrize("make", [SGDRegressor, linear_model.SGDRegressor])
    @pytest.mark.parametrize("wide", [False, True])
    def test_an_earlier_coef_follows_partial_fit_but_not_fit(self, rng, make, wide):
        X, y = self.hashed(rng) if wide else problem(rng, "squared_error")
        model = make(max_iter=2, tol=None).partial_fit(X, y)
        taken, copied = model.coef_, model.coef_.copy()
        assert_array_equal(model.partial_fit(X, y).coef_, taken)
        assert not np.array_equal(taken, copied)
        assert not np.shares_memory(model.fit(X, y).coef_, taken)

    @pytest.mark.parametrize("options", [{}, {"penalty": "l1"}, TEXTBOOK])
    def test_a_failure_on_wide_rows_changes_nothing(self, rng, options):
        X, y = self.hashed(rng)
        model = SGDRegressor(**options).partial_fit(X, y)
        before, X.data[-1] = pickle.dumps(model), np.nan
        with pytest.raises(ValueError, match=f"NaN in column {X.indices[-1]},"):
            model.partial_fit(X, y)
        assert pickle.dumps(model) == before

    def test_a_read_only_model_is_copied(self, rng, tmp_path):
        X, y = self.hashed(rng)
        model = SGDRegressor(penalty="elasticnet", random_state=0).partial_fit(X, y)
        joblib.dump(model, tmp_path / "model")
        mapped = joblib.load(tmp_path / "model", mmap_mode="r")
        assert_array_equal(mapped.partial_fit(X, y).coef_, model.partial_fit(X, y).coef_)

    @pytest.mark.parametrize("options", [{"average": True}, {"standardize": False}])
    def test_columns_that_a_batch_lacks_keep_up(self, isa, monkeypatch, many_cores, options):
        def streamed():
            rng = np.random.default_rng(0)
            model = SGDRegressor(learning_rate="constant", alpha=0.1, random_state=0, **options)
            for _ in range(4):
                model.partial_fit(*self.hashed(rng, width=300_001))
            return stacked(model)

        narrowed = streamed()
        monkeypatch.setattr(fastreg._solvers.sgd.narrow, "NARROW_BELOW", 0)
        assert_allclose(narrowed, streamed(), 1e-6, 1e-12)

    @each_format
    def test_a_stream_may_stop_averaging(self, rng, form):
        X, y = problem(rng, "squared_error")
        model = SGDRegressor(random_state=0).partial_fit(form(X), y)
        model.set_params(learning_rate="constant").partial_fit(form(X), y + 10)
        assert_allclose(model.intercept_, 11, atol=1)


def wide_batches():
    """Four batches of 40 rows, which store few of their 400 columns. Nothing here is random."""
    at = np.arange(160 * 5)
    words = (at**2 * 7919 % 401) ** 3 // 401**2 % 400
    X = sp.csr_array((1.5 + np.cos(at), words, np.arange(0, 801, 5)), (160, 400))
    X.sum_duplicates()
    y = X @ np.sin(np.arange(400) ** 2)
    return [(X[first : first + 40], y[first : first + 40]) for first in range(0, 160, 40)]


@pytest.mark.parametrize("release", ["0.3.0", "0.4.0"])
def test_a_stored_sparse_stream_goes_on_as_in_its_release(isa, release):
    """The file has a model after two batches, and that release's coefficients after all four."""
    path = Path(__file__).parents[1] / "stored" / "sgd" / f"sparse-stream-{release}.pickle"
    model, expected = pickle.loads(path.read_bytes())
    for X, y in wide_batches()[2:]:
        model.partial_fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-10)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_large_batch_on_any_number_of_threads(isa, rng, many_cores, index_type, weighted):
    words = np.minimum(rng.zipf(1.2, 6000 * 30), 100_003) - 1
    X = sp.csr_array((rng.normal(size=len(words)), words, np.arange(0, len(words) + 1, 30)))
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(index_type), X.indptr.astype(index_type)
    y, weights = X @ rng.normal(size=X.shape[1]), rng.integers(0, 3, 6000) if weighted else None
    one, three = (
        SGDRegressor(random_state=0, n_jobs=n).partial_fit(X, y, weights).partial_fit(X, y, weights)
        for n in (1, 3)
    )
    assert_array_equal(one.coef_, three.coef_)
    table = fastreg._data.moments.Moments(three._state["X"])
    shares = np.full(6000, 1 / 6000) if weights is None else weights / weights.sum()
    assert_allclose(table.mean, shares @ X, atol=1e-14)
    assert_allclose(table.deviation**2, shares @ X.power(2) - (shares @ X) ** 2, atol=1e-13)
    assert_array_equal(table.stored, 2 * np.bincount(X[shares > 0].indices, minlength=X.shape[1]))
