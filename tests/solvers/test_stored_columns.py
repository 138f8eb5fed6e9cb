"""Fits to sparse X whose columns are mostly empty, against fits to the other columns alone."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import fastreg

WIDTH = 2**15
STORED = np.arange(7, WIDTH, 1500)


@pytest.fixture(params=[sp.csr_array, sp.csc_array])
def hashed(request, rng):
    """X with its stored columns alone, X, and three classes."""
    few = rng.poisson(0.4, (200, len(STORED))).astype(float)
    rows, columns = few.nonzero()
    X = request.param((few[rows, columns], (rows, STORED[columns])), (200, WIDTH))
    return few, X, np.argmax(few[:, :3] + rng.gumbel(size=(200, 3)), axis=1)


def assert_same_slopes(wide, few):
    assert_allclose(wide[..., STORED], few, atol=1e-5)
    assert not np.delete(wide, STORED, axis=-1).any()


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_softmax_with_factors_and_a_start(hashed, l1_ratio, rng):
    few, X, y = hashed
    factor, settings = rng.uniform(0.5, 2, WIDTH), {"l1_ratio": l1_ratio, "tol": 1e-14}
    model = fastreg.LogisticRegression(penalty_factor=factor, **settings)
    model.fit(X, y, coef_init=np.full((3, WIDTH), 0.1))
    expected = fastreg.LogisticRegression(penalty_factor=factor[STORED], **settings).fit(few, y)
    assert_same_slopes(model.coef_, expected.coef_)
    assert_allclose(model.predict_proba(X), expected.predict_proba(few), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The best C")
def test_cross_validation_scores_the_same_folds(hashed):
    few, X, y = hashed
    model, expected = (
        fastreg.LogisticRegressionCV(Cs=[1e-3, 0.3, 1e3], tol=1e-14).fit(own, y) for own in (X, few)
    )
    assert_allclose(model.scores_, expected.scores_, atol=1e-4)
    assert_same_slopes(model.coef_, expected.coef_)


def test_a_path(hashed):
    few, X, y = hashed
    model = fastreg.PoissonRegressor(tol=1e-14)
    path, expected = (
        fastreg.regularization_path(model, own, y, alphas=[1, 0.1]) for own in (X, few)
    )
    assert_same_slopes(path.coef, expected.coef)


def test_messages_name_the_columns_of_x(hashed):
    _, X, _ = hashed
    y = X[:, [STORED[5]]].toarray()[:, 0] > 0
    with pytest.warns(ConvergenceWarning, match=f"separation.*column {STORED[5]}"):
        fastreg.LogisticRegression(C=np.inf).fit(X, y)
    row = np.flatnonzero(y)[0]
    X[row, STORED[5]] = np.nan
    with pytest.raises(ValueError, match=f"column {STORED[5]}, row {row}"):
        fastreg.LogisticRegression().fit(X, y)
