"""A fit by stochastic gradient descent comes near the optimum, with no tuning."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sgd_support import (
    CLASSIFYING,
    REGRESSING,
    TEXTBOOK,
    each_format,
    each_loss,
    model_for,
    problem,
    stacked,
)
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import SGDRegressor, reference
from fastreg._data.features import read_features
from fastreg._data.moments import measure
from fastreg._engine import _core


class TestAuto:
    def test_raw_units(self):
        rng = np.random.default_rng(18)
        X = rng.uniform(40, 250, (200, 1))
        y = 3 * X[:, 0] + 50 + rng.normal(0, 5, 200)
        assert_allclose(
            SGDRegressor(random_state=0).fit(X, y).coef_, np.polyfit(*X.T, y, 1)[0], 2e-3
        )

    def test_the_intercept_on_sparse_input(self, rng):
        X = rng.normal(size=(200, 5)) * (rng.random((200, 5)) < 0.3)
        model = SGDRegressor(random_state=0).fit(sp.csr_array(X), X @ [1, 2, 3, 4, 5] + 10)
        assert_allclose(stacked(model), [[10, 1, 2, 3, 4, 5]], 2e-3)

    @each_loss
    @each_format
    @pytest.mark.parametrize("penalty", [None, "l2", "elasticnet", "l1"])
    def test_near_the_optimum_in_any_units(self, isa, rng, loss, form, penalty):
        X, y = problem(rng, loss, 400, 6, classes=3, density=0.5)
        X = X * [1e-3, 0.1, 1, 30, 1e6, 1e4] + [0, 0, 0, 0, 0, 1.75e9]
        weights = rng.integers(0, 4, 400)
        model = model_for(loss, penalty=penalty, alpha=3e-3).fit(form(X), y, weights)
        assert model.converged_
        assert -1e-4 < fastreg.verify(model, X, y, weights).gap < 0.01

    @each_loss
    @pytest.mark.parametrize("options", [{"fit_intercept": False}, {"standardize": False}])
    def test_without_centring(self, rng, loss, options):
        X, y = problem(rng, loss)
        assert fastreg.verify(model_for(loss, **options).fit(X + 1, y), X + 1, y).gap < 0.01

    @pytest.mark.parametrize(
        ("loss", "load"),
        [
            ("squared_error", load_diabetes),
            ("poisson", load_diabetes),
            ("hinge", load_breast_cancer),
            ("log_loss", load_breast_cancer),
            ("squared_hinge", load_breast_cancer),
            ("modified_huber", load_breast_cancer),
            ("epsilon_insensitive", load_diabetes),
            ("squared_epsilon_insensitive", load_diabetes),
        ],
    )
    def test_real_data(self, loss, load):
        X, y = load(return_X_y=True)
        assert fastreg.verify(model_for(loss).fit(X, y), X, y)

    def test_verify_sees_a_poor_fit(self, rng):
        X, y = problem(rng, "squared_error")
        assert not fastreg.verify(SGDRegressor(**TEXTBOOK, eta0=1e-5, max_iter=1).fit(X, y), X, y)

    @each_loss
    @each_format
    @pytest.mark.parametrize("factor", [-1e6, -30, 1e3, 1e6])
    def test_an_outlying_row(self, rng, loss, form, factor):
        X, y = problem(rng, loss, 500)
        X[7] *= factor
        assert fastreg.verify(model_for(loss).fit(form(X), y), X, y).gap < 0.02

    def test_huber_ignores_gross_errors_in_y(self, rng):
        X = rng.normal(size=(1000, 3))
        y = X @ [1000, 2000, 3000] + rng.normal(0, 50, 1000)
        y[::20] = 1e9
        assert_allclose(model_for("huber", penalty=None).fit(X, y).coef_, [1000, 2000, 3000], 0.01)

    @pytest.mark.parametrize("unit", [1e-150, 1e-8, 1e8, 1e150])
    def test_units_change_nothing(self, rng, unit):
        X, y = problem(rng, "squared_error")
        model = SGDRegressor(penalty=None, random_state=0)
        expected = stacked(model.fit(X, y))
        assert_allclose(stacked(model.fit(X * unit, y * unit)) / [unit, *[1] * 5], expected, 1e-9)

    @each_format
    def test_l1_gives_exact_zeros(self, rng, form):
        X = rng.normal(size=(2000, 30))
        y = X[:, :3] @ [1, -2, 3] + rng.normal(size=2000)
        model = SGDRegressor(penalty="l1", alpha=0.1, random_state=0).fit(form(X), y)
        assert_array_equal(np.flatnonzero(model.coef_), [0, 1, 2])

    @each_loss
    @each_format
    def test_constant_columns(self, rng, loss, form):
        X, y = problem(rng, loss)
        X[:, 1], X[:, 2] = 0, 0.1
        assert_array_equal(model_for(loss, penalty=None).fit(form(X), y).coef_[..., 1:3], 0)

    @pytest.mark.parametrize("loss", REGRESSING)
    @pytest.mark.parametrize("value", [0, 7])
    def test_a_constant_target(self, rng, loss, value):
        X = rng.normal(size=(50, 2))
        assert_allclose(model_for(loss).fit(X, np.full(50, value)).predict(X), value, atol=1e-3)


class TestHardData:
    """Kinds of data on which a stalled objective says nothing about the distance left."""

    @staticmethod
    def assert_near(model, X, y, weights=None):
        assert model.fit(X, y, weights).converged_
        assert fastreg.verify(model, X, y, weights).gap < 0.01
        assert (np.diff(model.loss_curve_) <= 1e-12 * model.loss_curve_[1:]).all()

    @each_loss
    @pytest.mark.parametrize("orders", [20, 300])
    def test_weights_over_many_orders(self, rng, loss, orders):
        for rows, columns in (40, 2), (67, 5), (300, 5):
            X, y = problem(rng, loss, rows, columns, classes=3)
            self.assert_near(model_for(loss), X, y, 10 ** (orders * rng.uniform(-0.5, 0.5, rows)))

    @each_loss
    @each_format
    @pytest.mark.parametrize("shape", [(4, 33), (9, 8), (16, 17), (20, 90)])
    def test_no_more_rows_than_unknowns(self, isa, rng, loss, form, shape):
        X, y = problem(rng, loss, *shape, density=0.8)
        self.assert_near(model_for(loss), form(X), y)

    @pytest.mark.parametrize("loss", ["squared_error", "poisson", "hinge", "log_loss"])
    @pytest.mark.parametrize("penalty", ["l2", "l1"])
    def test_wide_data_in_raw_units(self, rng, loss, penalty):
        X, y = problem(rng, loss, 12, 40)
        self.assert_near(model_for(loss, penalty=penalty), X * np.logspace(-2, 2, 40) + 50, y)

    @each_loss
    def test_a_huge_entry(self, rng, loss):
        X, y = problem(rng, loss, 67, 3, classes=3)
        X[3, 0] = 1e8
        self.assert_near(model_for(loss), X, y)

    @pytest.mark.parametrize("value", [1e30, 1e150])
    def test_an_entry_too_large_to_fit_is_pointed_out(self, rng, value):
        X, y = problem(rng, "squared_error", 67, 3)
        X[3, 0] = value
        with pytest.warns(ConvergenceWarning, match="outlying values.* the first is row 3"):
            assert not model_for("squared_error", max_iter=500).fit(X, y).converged_

    @each_loss
    @each_format
    @pytest.mark.parametrize(("rows", "far"), [(3, 1), (6, 1), (67, 7)])
    def test_outlying_rows_that_are_not_few(self, rng, loss, form, rows, far):
        X, y = problem(rng, loss, rows, 5)
        X[-far:] *= 1e5
        self.assert_near(model_for(loss), form(X), y)

    @pytest.mark.parametrize("loss", CLASSIFYING)
    def test_a_rare_class_that_is_nearly_separable(self, rng, loss):
        X = rng.normal(size=(5000, 4))
        self.assert_near(model_for(loss), X, X.sum(axis=1) + rng.normal(0, 0.05, 5000) > 5.5)

    @each_loss
    def test_a_signal_between_nearly_equal_columns(self, rng, loss):
        X, y = problem(rng, loss)
        self.assert_near(model_for(loss), 0.03 * X + rng.normal(size=(300, 1)), y)

    def test_counts_of_words_need_few_epochs(self, rng):
        words = np.minimum(rng.zipf(1.2, 200 * 50), 900) - 1
        X = sp.csr_array((np.ones(10_000), words, np.arange(0, 10_001, 50)), (200, 900))
        X.sum_duplicates()
        model = model_for("hinge").fit(X, rng.integers(0, 2, 200))
        assert model.converged_ and model.n_iter_ < 300

    def test_digits(self):
        X, y = load_digits(return_X_y=True)
        self.assert_near(model_for("log_loss"), X[:600], y[:600] % 3)

    def test_a_constant_target_with_weights_is_exact(self, rng):
        X = rng.normal(size=(40, 2))
        for value in rng.normal(size=20):
            model = SGDRegressor().fit(X, np.full(40, value), np.exp(rng.normal(size=40)))
            assert_array_equal(model.predict(X), value)


class TestSdca:
    @each_format
    def test_the_seed_alone_decides_the_model(self, rng, many_cores, monkeypatch, form):
        X, y = problem(rng, "hinge", 8000, 20, 11, density=0.5)
        expected = model_for("hinge", n_jobs=1).fit(form(X), y)
        monkeypatch.setattr(
            fastreg._solvers.sgd.sdca, "_GROUP_VALUES", 0
        )  # eight classes at a time
        model = model_for("hinge", n_jobs=5).fit(form(X), y)
        assert_array_equal(stacked(model), stacked(expected))
        assert_allclose(model.loss_curve_, expected.loss_curve_, 1e-14)

    @each_loss
    def test_tol_bounds_the_gap(self, rng, loss):
        X, y = problem(rng, loss)
        model = model_for(loss, tol=1e-6).fit(X, y)
        assert model.converged_ and fastreg.verify(model, X, y).gap < 5e-6

    def test_the_curve_ends_at_the_objective(self, rng):
        X, y = problem(rng, "huber")
        model = model_for("huber").fit(X, y)
        expected = reference.sgd_cost("huber", stacked(model)[0], X, y, 1e-4)
        assert_allclose(model.loss_curve_[-1], expected, 1e-12)

    def test_a_warm_start_loses_nothing(self, rng):
        X, y = problem(rng, "hinge")
        model = model_for("hinge", tol=1e-6, warm_start=True)
        reached = model.fit(X, y).loss_curve_[-1]
        assert model.set_params(tol=0.1).fit(X, y).loss_curve_[-1] <= reached * (1 + 1e-12)

    @pytest.mark.parametrize("penalty", ["l2", "l1"])
    def test_a_stream_goes_on_from_a_fit(self, rng, penalty):
        X, y = problem(rng, "log_loss", 2000)
        model = model_for("log_loss", penalty=penalty).fit(X, y).partial_fit(X[:50], y[:50])
        assert fastreg.verify(model, X, y).gap < 0.01

    @each_loss
    def test_a_fixed_count_of_plain_steps_also_copes_with_an_outlying_row(self, rng, loss):
        X, y = problem(rng, loss, 500)
        X[7] *= 1e3
        assert fastreg.verify(model_for(loss, tol=None, max_iter=400).fit(X, y), X, y)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("thorough", [False, True])
def test_outlying_rows_are_those_that_were_planted(rng, sparse, thorough):
    X = rng.lognormal(size=(900, 6)) * (rng.random((900, 6)) < [1, 1, 0.7, 0.3, 0.3, 0.1])
    X[[5, 77, 400, 401], [0, 3, 3, 5]] = 1e6
    weights = np.r_[np.ones(401), 0, np.ones(498)]
    features = read_features(sp.csr_array(X) if sparse else X)
    run = features.run(None)
    table = measure(run, features.design, weights).table
    found = _core.outlying_rows(run, features.design, weights, table, thorough)
    assert found.tolist() == [5, 77, 400]
