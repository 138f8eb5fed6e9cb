"""Stochastic gradient descent: what holds for every schedule."""

import pickle
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sgd_support import (
    REGRESSING,
    TEXTBOOK,
    each_format,
    each_loss,
    model_for,
    problem,
    stacked,
)
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from fastreg import SGDClassifier, SGDRegressor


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
