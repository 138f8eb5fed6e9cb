"""Penalised fits whose Hessian is dear: near-square X, and wide X through its rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS, draw_labels, linear_scores, raw_columns

from fastreg import GeneralizedLinearRegressor, LogisticRegression


def assert_is_the_optimum(model, X, y, **more):
    """Newton-CG on X itself takes neither route."""
    found = model.fit(X, y, **more).loss_curve_[-1], model.coef_
    model.set_params(solver="newton-cg", tol=1e-14).fit(X, y, **more)
    assert_allclose(found[0], model.loss_curve_[-1], 1e-9)
    assert_allclose(found[1], model.coef_, atol=1e-4 * np.abs(model.coef_).max())


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_wide_data_in_any_layout(layout, classes, isa, rng):
    X = rng.normal(size=(61, 903)).astype("f4").astype("f8")
    assert_is_the_optimum(LogisticRegression(), LAYOUTS[layout](X), draw_labels(rng, X, classes))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("twist", ["raw", "weights", "repeats", "strong", "weak"])
@pytest.mark.parametrize("shape", [(61, 903), (401, 397)])
def test_hard_data(shape, twist, intercept, rng):
    X = raw_columns(rng, *shape) if twist == "raw" and intercept else rng.normal(size=shape)
    y, weights = draw_labels(rng, X, 3), None
    if twist == "weights":
        weights = rng.integers(0, 4, len(X))
        X[weights == 0] *= 1e30
    if twist == "repeats":
        X[1::2] = X[:-1:2]
    C = {"strong": 1e-20, "weak": 1e4}.get(twist, 1)
    model = LogisticRegression(C=C, fit_intercept=intercept)
    assert_is_the_optimum(model, X, y, sample_weight=weights)


@pytest.mark.parametrize("family", ["poisson", "gamma"])
def test_wide_amounts_with_an_offset(family, rng):
    X, offset = rng.normal(size=(61, 903)) + 5, rng.normal(size=61)
    y = 1 + rng.poisson(np.exp(offset + linear_scores(rng, X)[:, 0] / 2))
    assert_is_the_optimum(GeneralizedLinearRegressor(family, alpha=0.1), X, y, offset=offset)


def test_the_square_leaves_nothing_to_search_for_on_any_number_of_threads(rng):
    X = rng.normal(size=(150, 3000))
    y = draw_labels(rng, X, 2)
    one, two = (LogisticRegression(n_jobs=jobs).fit(X, y) for jobs in (1, 2))
    assert one.n_iter_[0] <= 3
    assert_array_equal(one.coef_, two.coef_)
