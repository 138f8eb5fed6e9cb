"""Stochastic gradient descent with an explicit schedule takes the textbook steps."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sgd_support import (
    CLASSIFYING,
    LOSSES,
    TEXTBOOK,
    each_format,
    each_loss,
    model_for,
    problem,
    stacked,
)
from sklearn import linear_model
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import SGDClassifier, SGDRegressor, reference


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


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("kind", [SGDRegressor, SGDClassifier])
def test_textbook_steps_refuse_nan_in_a_row_of_zero_weight(rng, kind, layout):
    X, y = rng.normal(size=(20, 2)), np.arange(20) % 2
    X[3, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in column 1, row 3"):
        kind(learning_rate="constant", standardize=False).fit(layout(X), y, np.arange(20) != 3)
