"""Matrix-free fits without an intercept, whose columns cannot be centred."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastreg


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("name", ["LogisticRegression", "PoissonRegressor", "Ridge"])
def test_conjugate_gradients_agree_with_newton_where_means_are_large(name, form, rng):
    X = rng.poisson(rng.uniform(0.1, 30, 40), (500, 40)).astype(float)
    X[:, 0], X[:, 1], X[:, 2] = 1, 0, 1e3 + rng.normal(size=500)
    y = (X[:, 2] - 1e3 + rng.normal(size=500) > 0).astype(float)
    by_products, by_factor = (
        getattr(fastreg, name)(fit_intercept=False, solver=solver, tol=1e-14).fit(form(X), y)
        for solver in ("newton-cg", "newton")
    )
    assert by_products.converged_
    assert_allclose(X @ by_products.coef_.T, X @ by_factor.coef_.T, atol=1e-5)
