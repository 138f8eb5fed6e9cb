import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import draw_labels, exact_ridge, raw_columns

import fastreg
from fastreg import reference


def differences(function, at):
    steps = 1e-5 * np.eye(at.size).reshape(-1, *at.shape)
    return np.array([np.ravel(function(at + h) - function(at - h)) / 2e-5 for h in steps])


@pytest.mark.parametrize(
    ("loss", "scores"), [(reference.squared, 1), (reference.logistic, 1), (reference.softmax, 3)]
)
def test_derivatives_by_finite_differences(loss, scores, rng):
    X, y = rng.normal(size=(20, 3)), rng.integers(0, max(scores, 2), 20)
    coef, rest = rng.normal(size=(scores, 4)), (X, y, 0.3, rng.random(20))
    slope = differences(lambda c: reference.cost(loss, c, *rest), coef)
    curvature = differences(lambda c: reference.gradient(loss, c, *rest), coef)
    assert_allclose(reference.gradient(loss, coef, *rest).ravel(), slope[:, 0], atol=1e-8)
    assert_allclose(reference.hessian(loss, coef, *rest), curvature, atol=1e-8)


def test_both_fits_solve_least_squares(rng):
    X, y, w = raw_columns(rng, 30, 3), rng.normal(size=30), rng.random(30)
    expected = exact_ridge(X, y, 2.0, w)
    assert_allclose(reference.least_squares(X, y, 2 / w.sum(), w)[0], expected, 1e-9)
    assert_allclose(reference.fit(reference.squared, X, y, 2 / w.sum(), w)[0], expected, 1e-9)


@pytest.mark.parametrize("model", [fastreg.Ridge(), fastreg.LogisticRegression()], ids=repr)
def test_verify_tells_the_optimum_from_a_near_miss(model, rng):
    X = raw_columns(rng, 200, 3)
    y = draw_labels(rng, X, 3)
    report = fastreg.verify(model.fit(X, y), X, y)
    assert report and report.score_error < 1e-7
    assert not fastreg.verify(model, X, y, sample_weight=rng.random(200))
    model.coef_[..., 0] *= 1.01
    assert not fastreg.verify(model, X, y)


def test_verify_refuses_what_it_cannot_check():
    with pytest.raises(TypeError, match="fastreg estimator"):
        fastreg.verify(object(), [[1]], [1])
