import pickle
import warnings

import numpy as np
import pytest
from family_support import draw_shares
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import dirichlet
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.othermod.betareg import BetaModel
from support import LAYOUTS, coefficients, raw_columns

import fastreg
from fastreg import BetaRegressor, DirichletRegressor
from fastreg._engine import _core


def test_beta_agrees_with_statsmodels(rng):
    X = rng.normal(size=(300, 3))
    y = draw_shares(rng, X, 2, 12)[:, 0]
    with warnings.catch_warnings(action="ignore"):
        theirs = BetaModel(y, np.c_[np.ones(300), X]).fit(method="newton", tol=1e-12, disp=0)
    model = BetaRegressor().fit(X, y)
    assert_allclose(np.r_[coefficients(model), np.log(model.precision_)], theirs.params, atol=1e-7)
    assert_allclose(model.predict(X), theirs.fittedvalues, 1e-6, strict=True)
    assert_allclose(model.loss_curve_[-1], -theirs.llf / 300, 1e-12)
    assert model.coef_.shape == (3,) and isinstance(model.intercept_, float)
    both = DirichletRegressor().fit(X, np.c_[y, 1 - y])
    assert_allclose(both.coef_, np.outer([0.5, -0.5], model.coef_))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("precision", [0.3, 5, 1e3, 1e9])
@pytest.mark.parametrize("count", [2, 3, 9])
def test_reaches_the_optimum(count, precision, intercept, rng):
    X, w = raw_columns(rng, 120, 3), rng.integers(0, 3, 120)
    y = draw_shares(rng, X, count, precision)
    model = DirichletRegressor(fit_intercept=intercept).fit(X, y, w)
    assert model.converged_ and fastreg.verify(model, X, y, w)
    assert intercept or not model.intercept_.any()
    assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)
    model.precision_ *= 1.3
    assert precision > 1e6 or not fastreg.verify(model, X, y, w)


def test_the_curve_ends_at_the_log_likelihood(rng):
    X = rng.normal(size=(40, 2))
    y = draw_shares(rng, X, 4, 20)
    model = DirichletRegressor().fit(X, y)
    density = list(map(dirichlet.logpdf, y, model.precision_ * model.predict(X)))
    assert_allclose(model.loss_curve_[-1], -np.mean(density), 1e-12)


@pytest.mark.parametrize("solver", _core.SOLVERS)
def test_every_solver_with_dependent_columns(solver, rng):
    X = rng.normal(size=(150, 2))
    y = draw_shares(rng, X, 3, 8)
    best = DirichletRegressor().fit(X, y)
    model = DirichletRegressor(solver=solver).fit(np.c_[X, X[:, 1], np.ones(150)], y)
    assert_allclose(model.coef_, best.coef_[:, [0, 1, 1, 1]] * [1, 0.5, 0.5, 0], atol=1e-5)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts_and_threads(layout, many_cores, rng):
    X = raw_columns(rng, 12_007, 3)
    y = draw_shares(rng, X, 3, 30)
    one, many = (DirichletRegressor(n_jobs=n).fit(layout(X), y) for n in (1, 3))
    assert_array_equal(coefficients(one), coefficients(many))
    assert_allclose(one.predict(layout(X)), DirichletRegressor().fit(X, y).predict(X), 1e-6)


@pytest.mark.parametrize("model", [BetaRegressor(), DirichletRegressor()], ids=repr)
def test_with_scikit_learn_and_starts(model, rng):
    X = raw_columns(rng, 200, 3)
    y = draw_shares(rng, X, 3, 90)
    y = y[:, 0] if isinstance(model, BetaRegressor) else y
    pipeline = make_pipeline(StandardScaler(), clone(model))
    search = GridSearchCV(pipeline, {f"{pipeline.steps[-1][0]}__tol": [1e-3, 1e-10]}).fit(X, y)
    model = clone(model).set_params(warm_start=True).fit(X, y)
    assert search.best_score_ > 0.5
    assert_allclose(search.predict(X), model.predict(X), 1e-3)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    assert b"fastreg." not in pickle.dumps(model)
    assert model.n_iter_ > 3 and model.fit(X, y).n_iter_ == 1
    for factor in 1, -50:
        start = {"coef_init": factor * model.coef_, "intercept_init": model.intercept_}
        assert_allclose(clone(model).fit(X, y, **start).predict(X), model.predict(X), 1e-6)


@pytest.mark.parametrize("y", [[0.2, 0.5, 0.6], [0.3] * 30, [0.5] * 30])
def test_an_exact_fit_has_no_finite_precision(y, rng):
    X = rng.normal(size=(len(y), 2))
    with pytest.warns(ConvergenceWarning, match="separation.*precision"):
        model = BetaRegressor().fit(X, y)
    assert not model.converged_
    assert_allclose(model.predict(X), y, 1e-9)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (BetaRegressor(), [0.5, 0], "y is 0.0 in row 1.*strictly between 0 and 1.*Shrink"),
        (BetaRegressor(), [1, 0.5], "y is 1.0 in row 0.*Shrink"),
        (BetaRegressor(), [0.5, 40], "y is 40.0 in row 1.*Divide"),
        (BetaRegressor(), [0.5, np.nan], "y has NaN in row 1"),
        (DirichletRegressor(), [[0.5, 0.5], [1, 0]], "y is 0.0 in column 1, row 1"),
        (DirichletRegressor(), [[0.5, 0.5], [0.5, 0.4]], "y sums to 0.9 in row 1"),
        (DirichletRegressor(), [0.5, 0.4], "use BetaRegressor"),
    ],
)
def test_bad_shares(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1]], y)
