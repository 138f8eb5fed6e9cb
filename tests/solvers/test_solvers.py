"""Each named solver on the smooth models, and gradient descent against the textbook."""

import pickle
import re
from functools import partial

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import coefficients, draw_labels, linear_scores, raw_columns, read_real

import fastreg
from fastreg import GradientDescent, LinearRegression, LogisticRegression, Ridge, reference

CURVED = ["newton", "newton-cg", "lbfgs", "bfgs", "dfp"]
each_solver = pytest.mark.parametrize("solver", [*CURVED, "gd"])
each_kind = pytest.mark.parametrize("kind", ["linear", "ridge", "logistic", "softmax"])


def problem(kind, rng, X):
    """A model's constructor and a target; and the reference's loss, scores and summed alpha."""
    if kind in ("linear", "ridge"):
        y = linear_scores(rng, X)[:, 0] + rng.normal(size=len(X)) + 3
        make = LinearRegression if kind == "linear" else partial(Ridge, 2.0)
        return make, y, (reference.squared, 1, 2.0 * (kind == "ridge"))
    y = draw_labels(rng, X, 2 if kind == "logistic" else 3)
    return LogisticRegression, y, (getattr(reference, kind), 1 if kind == "logistic" else 3, 1.0)


@each_solver
@each_kind
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_reaches_the_optimum_on_raw_units(solver, kind, layout, rng):
    X, w = raw_columns(rng, 300, 7), rng.integers(0, 4, 300)
    make, y, _ = problem(kind, rng, X)
    model = make(solver=solver).fit(layout(X), y, w)
    assert model.converged_ and fastreg.verify(model, X, y, w).gap < 1e-12
    assert len(model.loss_curve_) == model.n_iter_[0]
    assert (np.diff(model.loss_curve_) <= 1e-10 * model.loss_curve_[0]).all()


@pytest.mark.parametrize("solver", CURVED)
@pytest.mark.parametrize(
    ("name", "target"),
    [("california_housing", "median_house_value"), ("spambase", "type"), ("a9a", None)],
)
def test_real_data(solver, name, target, data_dir):
    X, y = read_real(data_dir, name, target)
    X, y = X[:5000], y[:5000]
    model = LinearRegression if name == "california_housing" else LogisticRegression
    best, fitted = (model(solver=s).fit(X, y) for s in ("auto", solver))
    scores = getattr(best, "decision_function", best.predict)(X)
    found = getattr(fitted, "decision_function", fitted.predict)(X)
    assert fitted.converged_ and np.std(found - scores) < 1e-5 * np.std(scores)


@pytest.mark.parametrize("solver", ["auto", *CURVED])
@pytest.mark.parametrize("kind", ["linear", "logistic", "softmax"])
@pytest.mark.parametrize("bits", [14, 18, 25, 30])
def test_nearly_equal_columns_are_told_apart_or_reported(solver, kind, bits, rng):
    """X is an exact recombination of Z, so both have the same fitted values."""
    Z = rng.integers(-500, 500, (400, 5)) / 256
    X = Z.copy()
    X[:, 1], X[:, 4] = Z[:, 0] + Z[:, 1] / 2**bits, Z[:, 2] - Z[:, 3] + Z[:, 4] / 2**bits
    make, y, _ = problem(kind, rng, Z)
    make = make if kind == "linear" else partial(make, C=np.inf)
    predict = "predict" if kind == "linear" else "predict_proba"
    expected = getattr(make().fit(Z, y), predict)(Z)
    for columns in X, np.c_[X, X[:, 1]]:
        model = make(solver=solver)
        if bits > 20 and (kind, solver) != ("linear", "auto"):  # the Hessian loses the difference
            with pytest.warns(ConvergenceWarning, match="stopped short"):
                model.fit(columns, y)
        else:
            assert_allclose(getattr(model.fit(columns, y), predict)(columns), expected, 0, 1e-4)


@each_solver
def test_columns_equal_but_for_rounding_share_the_slope(solver, rng):
    celsius = rng.normal(15, 8, 150)
    y = 3 * celsius + rng.normal(size=150)
    model = LinearRegression(solver=solver).fit(np.c_[celsius, celsius + 273.15], y)
    assert_allclose(model.coef_, np.polyfit(celsius, y, 1)[0] / 2, 1e-8)


@pytest.mark.parametrize("solver", ["auto", *CURVED])
@pytest.mark.parametrize("classes", [3, 4, 5])
def test_softmax_on_dependent_columns_is_shortest(solver, classes, rng):
    Z = np.c_[np.eye(4)[rng.integers(0, 4, 600)], rng.normal(size=(600, 3))]
    X, y = np.c_[Z, Z[:, 4] - Z[:, 5]], draw_labels(rng, Z, classes)
    model = LogisticRegression(C=np.inf, solver=solver).fit(X, y)
    null_vectors = np.array([[1, 1, 1, 1, 0, 0, 0, 0], [0, 0, 0, 0, 1, -1, 0, -1]])
    assert fastreg.verify(model, X, y)
    assert_allclose(model.coef_ @ null_vectors.T, 0, 0, 1e-8)


@each_solver
def test_separation_is_named(solver):
    X, y = np.r_[np.zeros(40), np.ones(12)][:, None], np.r_[np.arange(40) % 2, np.ones(12)]
    with pytest.warns(ConvergenceWarning, match="separation.*column 0"):
        LogisticRegression(C=np.inf, solver=solver).fit(X, y)


@each_solver
def test_a_perfect_fit(solver, rng):
    X = raw_columns(rng, 50, 3)
    model = LinearRegression(solver=solver).fit(X, X @ [1, 2, 3] + 4)
    assert_allclose(model.coef_, [1, 2, 3], 1e-8)


@each_solver
def test_verbose_shows_a_bar(solver, rng, capsys):
    X = rng.normal(size=(50, 3))
    model = LogisticRegression(solver=solver, verbose=True).fit(X, draw_labels(rng, X, 2))
    shown = capsys.readouterr()
    assert f"{solver}: {model.n_iter_[0]}it" in shown.err and "loss=" in shown.err
    assert not shown.out


def test_a_matrix_too_large_is_refused():
    X = sp.csr_array(np.tile(np.eye(4), 250_000))  # empty columns would be left out
    with pytest.raises(MemoryError, match="GiB"):
        LogisticRegression(solver="bfgs").fit(X, [0, 1, 0, 1])


@parametrize_with_checks([LogisticRegression(solver="dfp"), Ridge(solver="bfgs")])
def test_checks(estimator, check):
    check(estimator)


class TestGradientDescent:
    @each_kind
    @pytest.mark.parametrize("intercept", [True, False])
    @pytest.mark.parametrize("warm", [True, False])
    def test_textbook_update(self, kind, intercept, warm, isa, rng):
        X, w = rng.normal(2, [1, 3, 0.1], (60, 3)), rng.random(60)
        make, y, (loss, scores, alpha) = problem(kind, rng, X)
        free = np.r_[intercept, 1, 1, 1]
        start = rng.normal(size=(scores, 4)) * free * warm
        start -= start.mean(axis=0) * (kind == "softmax")
        data = (X, y, alpha / w.sum(), w)
        path = reference.gradient_descent(
            lambda coef: reference.gradient(loss, coef, *data) * free, start, 0.01, 25
        )
        model = make(solver=GradientDescent(0.01, False), max_iter=25, fit_intercept=intercept)
        given = {"coef_init": start[:, 1:], "intercept_init": start[:, 0]} if warm else {}
        with pytest.warns(ConvergenceWarning, match="25 iterations"):
            model.fit(X, y, w, **given)
        assert_allclose(coefficients(model), np.r_[path[-1, :, 0], path[-1, :, 1:].ravel()], 1e-10)
        assert_allclose(model.loss_curve_, [reference.cost(loss, c, *data) for c in path], 1e-12)

    def test_a_fixed_rate_ends_on_a_textbook_step(self, rng):
        X = rng.normal(1, 1, (60, 2))
        y = X @ [1, 2] + rng.normal(size=60)
        model = LinearRegression(solver=GradientDescent(0.1, False)).fit(X, y)
        gradient = partial(reference.gradient, reference.squared, X=X, y=y)
        path = reference.gradient_descent(gradient, np.zeros((1, 3)), 0.1, model.n_iter_[0])
        assert_allclose(coefficients(model), path[-1, 0], 1e-11)
        assert fastreg.verify(model, X, y)

    @each_kind
    @pytest.mark.parametrize("standardize", [True, False])
    @pytest.mark.parametrize("rate", [100.0, 1e300])
    def test_divergence_suggests_a_rate_that_works(self, kind, standardize, rate, rng):
        X = rng.normal(1, 2, (200, 2))
        make, y, _ = problem(kind, rng, X)
        model = make(solver=GradientDescent(rate, standardize))
        with pytest.raises(ValueError, match="diverged") as caught:
            model.fit(X, y)
        assert not hasattr(model, "coef_")
        suggested = float(re.search(r"Try learning_rate=([^,]+)", str(caught.value))[1])
        model.set_params(solver__learning_rate=suggested).fit(X, y)
        assert fastreg.verify(model, X, y) and (np.diff(model.loss_curve_) < 1e-15).all()

    def test_finds_its_own_rate_in_raw_units(self, rng):
        X = rng.normal(1, 2, (200, 2)) * 1e4
        y = X @ [1, 2] + rng.normal(size=200)
        model = LinearRegression(solver=GradientDescent(standardize=False), fit_intercept=False)
        assert fastreg.verify(model.fit(X, y), X, y)

    def test_a_narrow_valley_gets_a_warning(self, rng):
        Z = rng.normal(size=(100, 2))
        with pytest.warns(ConvergenceWarning, match="stopped short"):
            model = LinearRegression(solver="gd").fit(Z @ [[1, 1], [0, 1e-6]], Z @ [1, 1])
        assert not model.converged_

    def test_as_a_parameter(self, rng):
        X = rng.normal(size=(30, 2))
        model = clone(Ridge(solver=GradientDescent(0.5))).fit(X, X[:, 0])
        assert model.solver_ == "gd"
        assert_array_equal(pickle.loads(pickle.dumps(model)).fit(X, X[:, 0]).coef_, model.coef_)
        for name, value in ("learning_rate", 0), ("learning_rate", "fast"), ("standardize", 2):
            with pytest.raises(ValueError, match=name):
                Ridge(solver=GradientDescent(**{name: value})).fit(X, X[:, 0])
