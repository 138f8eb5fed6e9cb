"""Stochastic gradient descent: the textbook steps, and the automatic schedule."""

import pickle
import signal

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import SGDClassifier, SGDRegressor, reference

LOSSES = ["squared_error", "huber", "poisson", "hinge", "log_loss"]
LOSSES += ["squared_hinge", "modified_huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASSIFYING = LOSSES[3:7]
REGRESSING = [loss for loss in LOSSES if loss not in CLASSIFYING]
TEXTBOOK = {"learning_rate": "constant", "standardize": False, "tol": None, "random_state": 3}
each_loss = pytest.mark.parametrize("loss", LOSSES)
each_format = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def model_for(loss, **parameters):
    make = SGDClassifier if loss in CLASSIFYING else SGDRegressor
    return make(loss, **{"random_state": 0, **parameters})


def problem(rng, loss, rows=300, columns=5, classes=2, density=1.0):
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    z = X @ rng.normal(size=(columns, classes)) / np.sqrt(columns * density)
    if loss in CLASSIFYING:
        y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
        y[:classes] = range(classes)
        return X, y
    if loss == "poisson":
        return X, rng.poisson(np.exp(z[:, 0] / 2)).astype(float)
    return X, 1 + z[:, 0] + rng.normal(size=rows)


def stacked(model):
    return np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])


def replayed(model, X, y, rate, **options):
    """The reference's steps on the same rows, for each score."""
    targets = [y]
    if model.loss in CLASSIFYING:
        targets = [np.where(y == k, 1.0, -1.0) for k in model.classes_[-len(model.coef_) :]]
    orders = list(reference.shuffles(len(y), model.max_iter, model.random_state))
    return [reference.sgd(model.loss, X, target, orders, rate, **options) for target in targets]


def with_long_indices(X):
    X = sp.csr_array(X)
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


class TestTextbook:
    @each_loss
    @pytest.mark.parametrize("seed", range(6))
    def test_step_for_step(self, isa, loss, seed):
        rng = np.random.default_rng([seed, LOSSES.index(loss)])
        columns, classes = rng.choice([1, 3, 8, 13, 21]), [2, 3, 2, 7, 2, 17][seed]
        X, y = problem(rng, loss, 37, columns, classes, density=0.6)
        X = X.astype(rng.choice(["f4", "f8"]))
        weights = rng.uniform(0.2, 2, 37) if seed % 2 else None
        share, average = [0, 0, 0.4, 0.4, 1, 0][seed], [0, 1, 0, 30, 1, 50][seed]
        power, intercept = [0, 0.25, 0.5][seed % 3], seed != 2
        model = model_for(loss, **TEXTBOOK).set_params(
            learning_rate="invscaling", eta0=0.03, power_t=power, max_iter=2, average=average
        )
        model.set_params(penalty="elasticnet", alpha=0.2, l1_ratio=share, fit_intercept=intercept)
        expected = replayed(
            model.fit(X, y, weights),
            X.astype(float),
            y,
            lambda t: 0.03 / t**power,
            l2=0.2 * (1 - share),
            l1=0.2 * share,
            weights=weights,
            intercept=intercept,
            average_from=average,
        )
        for form in np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array, with_long_indices:
            assert_allclose(stacked(model.fit(form(X), y, weights)), expected, atol=1e-12)

    @each_format
    @pytest.mark.parametrize("alpha", [3, 30])
    def test_a_penalty_that_leaves_little_or_nothing(self, rng, form, alpha):
        X, y = problem(rng, "squared_error", 200, density=0.5)
        model = SGDRegressor(**TEXTBOOK, eta0=0.1, alpha=alpha, max_iter=2, average=True)
        expected = replayed(model, X, y, lambda t: 0.1, l2=alpha, average_from=1)
        assert_allclose(stacked(model.fit(form(X), y)), expected, atol=1e-11)

    def test_rows_of_very_different_lengths(self, rng, many_cores):
        X = np.zeros((1200, 1500))
        X[:150] = rng.normal(size=(150, 1500))
        y = X[:, 0] + 1
        model = SGDRegressor(**TEXTBOOK, eta0=1e-4, max_iter=2, shuffle=False, n_jobs=3)
        expected = reference.sgd("squared_error", X, y, [range(1200)] * 2, lambda t: 1e-4, 1e-4)
        for form in np.asarray, sp.csr_array:
            assert_allclose(stacked(model.fit(form(X), y))[0], expected, atol=1e-12)

    @pytest.mark.parametrize("loss", [loss for loss in LOSSES if loss != "poisson"])
    @pytest.mark.parametrize("schedule", ["constant", "invscaling", "optimal"])
    @pytest.mark.parametrize("penalty", ["l2", "elasticnet"])
    def test_same_steps_as_scikit_learn(self, rng, loss, schedule, penalty):
        X, y = problem(rng, loss, 100, classes=3)
        X /= 4
        options = {"learning_rate": schedule, "penalty": penalty, "alpha": 0.3}
        options.update(tol=None, max_iter=3, shuffle=False)
        ours = model_for(loss, standardize=False, **options).fit(X, y)
        theirs = getattr(linear_model, type(ours).__name__)(loss, **options).fit(X, y)
        for name in "coef_", "intercept_", "t_", "n_iter_":
            assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-10, strict=True)
        assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")
        if hasattr(theirs, "predict_proba"):
            assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), 1e-9)

    @each_format
    @pytest.mark.parametrize("options", [{}, {"average": 70}, {"penalty": "l1", "alpha": 0.05}])
    def test_partial_fits_are_epochs(self, rng, form, options):
        X, y = problem(rng, "hinge", 50, classes=3, density=0.6)
        options = {**TEXTBOOK, "learning_rate": "invscaling", "shuffle": False, **options}
        model = SGDClassifier(**options)
        for _ in range(3):
            model = pickle.loads(pickle.dumps(model.partial_fit(form(X), y, [0, 1, 2])))
        whole = SGDClassifier(max_iter=3, **options).fit(form(X), y)
        assert_allclose(stacked(model), stacked(whole), atol=1e-13)
        assert model.t_ == whole.t_ == 151

    @each_format
    @pytest.mark.parametrize("loss", ["squared_error", "poisson"])
    @pytest.mark.parametrize("rows", [4, 200])
    def test_divergence_is_an_error(self, rng, form, loss, rows):
        X = rng.uniform(40, 250, (rows, 1))
        model = SGDRegressor(loss, **TEXTBOOK, max_iter=1)
        with pytest.raises(ValueError, match=r"diverged.*eta0=0.01.*'auto'"):
            model.fit(form(X), 3 * X[:, 0])
        assert not hasattr(model, "coef_")

    def test_a_model_worse_than_none_is_not_converged(self):
        X, y = load_breast_cancer(return_X_y=True)
        with pytest.warns(ConvergenceWarning, match="more than that of zero"):
            assert not SGDClassifier(**{**TEXTBOOK, "tol": 1e-3}).fit(X, y).converged_

    def test_a_far_start_is_not_divergence(self, rng):
        X, y = problem(rng, "squared_error")
        model = SGDRegressor(**TEXTBOOK, eta0=1e-9, max_iter=1)
        assert_allclose(model.fit(X, y, coef_init=np.full(5, 1e3)).coef_, 1e3, 1e-4)

    @pytest.mark.parametrize("options", [{"learning_rate": "adaptive"}, {"average": 500}])
    def test_adapting_or_averaging_removes_the_noise(self, rng, options):
        X, y = problem(rng, "squared_error", 2000)
        X = X * [1, 10, 100, 1e3, 1e4] + 50
        constant = SGDRegressor(learning_rate="constant", eta0=0.05, random_state=0)
        noisy = fastreg.verify(constant.fit(X, y), X, y).gap
        assert fastreg.verify(constant.set_params(**options).fit(X, y), X, y).gap < noisy / 10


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
        monkeypatch.setattr(fastreg._sgd_narrow, "_NARROW_BELOW", 0)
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
        monkeypatch.setattr(fastreg._sgd_narrow, "_NARROW_BELOW", 0)
        assert_allclose(narrowed, streamed(), 1e-6, 1e-12)

    @each_format
    def test_a_stream_may_stop_averaging(self, rng, form):
        X, y = problem(rng, "squared_error")
        model = SGDRegressor(random_state=0).partial_fit(form(X), y)
        model.set_params(learning_rate="constant").partial_fit(form(X), y + 10)
        assert_allclose(model.intercept_, 11, atol=1)


class TestContract:
    @each_format
    @pytest.mark.parametrize("classes", [2, 11])
    def test_the_seed_alone_decides_the_model(self, rng, many_cores, form, classes):
        X, y = problem(rng, "log_loss", 20_000, 20, classes, density=0.5)
        fits = [
            model_for("log_loss", max_iter=2, tol=None, random_state=seed, n_jobs=n).fit(form(X), y)
            for seed, n in [(0, 1), (0, 2), (0, 5), (1, 2)]
        ]
        for fit in fits[1:3]:
            assert_array_equal(stacked(fit), stacked(fits[0]))
            assert_array_equal(fit.loss_curve_, fits[0].loss_curve_)
        assert not np.array_equal(fits[3].coef_, fits[0].coef_)

    @each_loss
    @each_format
    @pytest.mark.parametrize("early_stopping", [False, True])
    def test_zero_weight_is_a_dropped_row(self, rng, loss, form, early_stopping):
        X, y = problem(rng, loss, density=0.6)
        keep = np.arange(300) % 3 > 0
        X[~keep] *= 1e9
        model = model_for(loss, early_stopping=early_stopping)
        expected = stacked(model.fit(form(X[keep]), y[keep]))
        assert_allclose(stacked(model.fit(form(X), y, keep)), expected, 1e-7)

    def test_class_weights_multiply_sample_weights(self, rng):
        X, y = problem(rng, "hinge", classes=3)
        weights, by_class = np.where(y == 1, 4.0, 1), model_for("hinge", class_weight={1: 4})
        assert_array_equal(by_class.fit(X, y).coef_, model_for("hinge").fit(X, y, weights).coef_)
        streamed = model_for("hinge", class_weight={1: 4}).partial_fit(X, y, [0, 1, 2])
        assert_array_equal(
            streamed.coef_, model_for("hinge").partial_fit(X, y, [0, 1, 2], weights).coef_
        )

    def test_early_stopping_ends_before_overfitting(self, rng):
        X, y = problem(rng, "squared_error", 2200, 200)
        early, late = (
            model_for("squared_error", early_stopping=stop).fit(X[:200], y[:200])
            for stop in (True, False)
        )
        assert early.t_ == 1 + 180 * early.n_iter_ and early.n_iter_ < late.n_iter_ / 10
        assert early.score(X[200:], y[200:]) > late.score(X[200:], y[200:])

    def test_the_epoch_limit_warns(self, rng):
        with pytest.warns(ConvergenceWarning, match="after 2 epochs"):
            model = SGDRegressor(max_iter=2).fit(*problem(rng, "huber"))
        assert not model.converged_ and model.n_iter_ == len(model.loss_curve_) == 2

    def test_a_warm_start_is_coef_init(self, rng):
        X, y = problem(rng, "squared_error")
        model = SGDRegressor(**TEXTBOOK, max_iter=1, eta0=1e-3, warm_start=True).fit(X, y)
        start = {"coef_init": model.coef_, "intercept_init": model.intercept_}
        other = SGDRegressor(**TEXTBOOK, max_iter=1, eta0=1e-3).fit(X, y, **start)
        assert_array_equal(model.fit(X, y).coef_, other.coef_)
        assert not np.array_equal(model.coef_, start["coef_init"])

    @pytest.mark.parametrize("view", [np.s_[::-1], np.s_[::2], np.s_[:, ::2], np.s_[:, 1:4]])
    def test_views(self, rng, view):
        X = rng.normal(size=(100, 7))[view]
        X.flags.writeable = False
        y, model = X.sum(axis=1), model_for("squared_error")
        assert_allclose(model.fit(X, y).coef_, model.fit(X.copy(), y).coef_, 1e-9)

    @each_loss
    @each_format
    @pytest.mark.parametrize("options", [{}, TEXTBOOK], ids=["auto", "textbook"])
    @pytest.mark.parametrize("value", [np.nan, np.inf])
    def test_a_failure_leaves_the_model_as_it_was(self, rng, loss, form, options, value):
        X, y = problem(rng, loss, 40)
        model = model_for(loss, **options, max_iter=500).fit(X, y)
        before, X[17, 2] = pickle.dumps(model), value
        for call in model.fit, model.partial_fit:
            with pytest.raises(ValueError, match=r"X has (NaN|infinity) in column 2, row 17"):
                call(form(X), y)
        assert pickle.dumps(model) == before

    @pytest.mark.parametrize("loss", REGRESSING)
    @pytest.mark.parametrize("value", [np.nan, np.inf])
    def test_y_must_be_finite(self, rng, loss, value):
        X, y = problem(rng, loss)
        y[5] = value
        with pytest.raises(ValueError, match=r"y has (NaN|infinity) in row 5"):
            model_for(loss).fit(X, y)

    @pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
    def test_an_interrupt(self, rng):
        X, y = problem(rng, "hinge", 20_000, 20)
        model = model_for("hinge", tol=None, max_iter=10**9)
        before = signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
        signal.signal(signal.SIGALRM, before)
        assert not hasattr(model, "coef_")

    @pytest.mark.parametrize(
        "parameter",
        [
            {"loss": "hinge"},
            {"penalty": "l3"},
            {"alpha": -1},
            {"learning_rate": "fast"},
            {"average": -1},
            {"max_iter": 0},
            {"validation_fraction": 1},
            {"eta0": -1},
        ],
    )
    def test_bad_parameters(self, parameter):
        with pytest.raises(ValueError, match=f"{next(iter(parameter))} must be"):
            SGDRegressor(**parameter).fit([[0.0], [1.0]], [0, 1])

    def test_refusals(self):
        X = [[0.0], [1.0]]
        with pytest.raises(ValueError, match=r"-1.0 in row 1.*Poisson"):
            SGDRegressor("poisson").fit(X, [0, -1])
        with pytest.raises(ValueError, match="classes must be passed"):
            SGDClassifier().partial_fit(X, [0, 1])
        with pytest.raises(ValueError, match="label 'c'"):
            SGDClassifier().partial_fit(X, ["a", "c"], ["a", "b"])
        with pytest.raises(ValueError, match="balanced"):
            SGDClassifier(class_weight="balanced").partial_fit(X, [0, 1], [0, 1])
        with pytest.raises(ValueError, match="early_stopping=False"):
            SGDRegressor(early_stopping=True).partial_fit(X, [0, 1])
        assert not hasattr(SGDClassifier(), "predict_proba")

    def test_a_frame_with_named_classes(self):
        X, y = load_wine(return_X_y=True, as_frame=True)
        y = pd.Series(np.array(["b", "c", "a"])[y])
        model = model_for("log_loss").fit(X, y).partial_fit(X[:5], y[:5])
        assert model.score(X, y) > 0.97 and list(model.feature_names_in_) == list(X)
        assert_array_equal(model.classes_[model.predict_proba(X).argmax(1)], model.predict(X))

    def test_verbose(self, rng, capsys):
        SGDRegressor(verbose=True, max_iter=3, tol=None).fit(*problem(rng, "huber"))
        assert "sgd: 3it" in capsys.readouterr().err


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])
def test_textbook_steps_refuse_nan_in_a_row_of_zero_weight(rng, kind, layout):
    X, y = rng.normal(size=(20, 2)), np.arange(20) % 2
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in column 1, row 3"):
        kind(learning_rate="constant", standardize=False).fit(layout(X), y, np.arange(20) != 3)
