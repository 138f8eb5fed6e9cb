"""Each pass over X against the reference, on every instruction set and layout."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.special import log_softmax
from support import LAYOUTS, coefficients, draw_labels, linear_scores, raw_columns

import fastreg
from fastreg import reference
from fastreg._data.dataset import Data
from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

# Around the vector widths, the register tiles and the block sizes.
SHAPES = [(9, 1), (64, 2), (301, 3), (131, 7), (256, 8), (300, 13), (600, 25), (1100, 50)]
each_layout = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def some_weights(rng, rows):
    return rng.random(rows) * (np.arange(rows) % 5 != 1) if rows % 2 else None


@each_layout
@pytest.mark.parametrize(
    ("name", "scores"), [("squared", 1), ("logistic", 1), ("softmax", 3), ("softmax", 11)]
)
def test_derivatives(name, scores, layout, isa, rng):
    loss, alpha = getattr(reference, name), 0.01
    for rows, columns in SHAPES[: 6 if scores > 3 else None]:
        X, w = raw_columns(rng, rows, columns), some_weights(rng, rows)
        y = rng.integers(0, max(2, scores), rows).astype(float)
        Z, centre, scale = reference.linear.standardise(X, alpha, w, True)
        # Rows that sum to zero are free of softmax's shift, on which the two may differ.
        at, v = (
            a - (scores > 1) * a.mean(axis=0) for a in rng.normal(size=(2, scores, 1 + columns))
        )
        at /= np.sqrt(columns)
        user = np.c_[at[:, 0] - at[:, 1:] / scale @ centre, at[:, 1:] / scale]
        rest = (at, Z, y, alpha / scale**2, w)
        hessian = reference.hessian(loss, *rest)

        data = _core.Data(read_features(layout(X)).design, y, w)
        problem = _core.Problem(data, name, outputs=scores, l2=alpha)
        for rough, error in (False, 1e-10), (True, 1e-5):
            value, out = problem.probe(new_run(None), user, v, rough)
            matrix = out[4:] + np.triu(out[4:], 1).T
            assert_allclose(out[0].reshape(v.shape)[:, 1:], v[:, 1:] / scale, 1e-10)
            assert_allclose(value, reference.cost(loss, *rest), 1e-11)
            assert_allclose(out[1], reference.gradient(loss, *rest).ravel(), atol=1e-10)
            assert_allclose(out[2], hessian.diagonal(), atol=1e-10)
            assert_allclose(out[3], hessian @ v.ravel(), atol=1e-10)
            if scores == 1:
                assert_allclose(matrix, hessian, atol=error)
            else:  # the engine fixes the shift, which changes a step by a shift alone
                step = np.linalg.solve(matrix, out[3]).reshape(v.shape)
                assert_allclose(step - step.mean(axis=0), v, atol=100 * error)


@each_layout
@pytest.mark.parametrize("solver", ["cholesky", "qr"])
def test_least_squares(solver, layout, isa, rng):
    for (rows, columns), targets in zip(
        [*SHAPES, (701, 70)], [1, 2, 1, 1, 9, 1, 30, 3, 1], strict=True
    ):
        X, w = raw_columns(rng, rows, columns), some_weights(rng, rows)
        y = linear_scores(rng, X, targets) + rng.normal(size=(rows, targets))
        model = fastreg.LinearRegression(solver=solver).fit(layout(X), y, w)
        expected = reference.least_squares(X, y, 0, w)
        assert_allclose(coefficients(model), np.r_[expected[:, 0], expected[:, 1:].ravel()], 1e-8)
        assert model.rank_ == columns


@pytest.mark.parametrize("columns", [*range(15, 24), *range(78, 95), 257, 262])
def test_gram_matrices_of_every_ragged_width(columns, isa, rng):
    """The singular values come from the Gram matrix, and refinement cannot hide a fault in them.
    From 64 columns on, it is multiplied out in float32."""
    X, y = rng.normal(size=(600, columns)), rng.normal(size=600)
    model = fastreg.LinearRegression().fit(X, y)
    assert_allclose(model.singular_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False), 1e-5)


@each_layout
@pytest.mark.parametrize("classes", [2, 3, 19])
def test_predictions(classes, layout, isa, rng):
    model = fastreg.LogisticRegression()
    model.classes_ = np.arange(classes) * 10
    for rows, columns in [(1, 5), *SHAPES]:
        X = raw_columns(rng, rows, columns)
        model.coef_ = rng.normal(size=(1 if classes == 2 else classes, columns)) / 50
        model.intercept_ = rng.normal(size=len(model.coef_))
        z = X @ model.coef_.T + model.intercept_
        assert_allclose(model.decision_function(layout(X)).reshape(z.shape), z, atol=1e-12)
        z = np.c_[np.zeros(rows), z] if classes == 2 else z
        assert_allclose(model.predict_log_proba(layout(X)), log_softmax(z, 1), atol=1e-12)
        assert_allclose(model.predict_proba(layout(X)), np.exp(log_softmax(z, 1)), 1e-11)
        assert np.array_equal(model.predict(layout(X)), 10 * z.argmax(axis=1))


@each_layout
def test_many_blocks_and_chunks(layout, isa, rng):
    X = raw_columns(rng, 30_011, 5)
    y = draw_labels(rng, X, 2)
    for model in fastreg.LogisticRegression(), fastreg.Ridge(solver="qr"):
        expected = coefficients(model.fit(X, y))
        assert_allclose(coefficients(model.fit(layout(X), y)), expected, 1e-5)


@each_layout
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_subset_of_rows_is_as_good_as_a_copy(shuffled, layout, isa, rng):
    X, y, w = raw_columns(rng, 1500, 9), rng.normal(size=1500), rng.random(1500)
    rows = rng.integers(0, 1500, 1000) if shuffled else np.r_[:400, 700:1500]
    data = Data(read_features(layout(X)), y, w)
    coef = _core.least_squares(new_run(None), data.take(rows).engine(), 0.0, True, "auto", False)[0]
    assert_allclose(coef, reference.least_squares(X[rows], y[rows], 0, w[rows]), 1e-8)
    expected = coef[0, 0] + X[rows] @ coef[0, 1:]
    assert_allclose(data.predictor(rows, None)(coef, "linear")[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("layout", ["C", "Fortran", "C float32"])
def test_threads_share_the_blocks_of_a_wide_gram_matrix(layout, isa, rng):
    X = np.float32(rng.normal(size=(1203, 531)) + 3).astype(float)
    X[:, 300] = X[:, 7]  # dropped in a later panel of the factor
    y, w = X[:, :9].sum(axis=1) + rng.normal(size=1203), rng.random(1203)
    one, many = (fastreg.LinearRegression(n_jobs=n).fit(LAYOUTS[layout](X), y, w) for n in (1, 2))
    assert np.array_equal(one.coef_, many.coef_)
    assert one.rank_ == 530
    assert_allclose(coefficients(one), reference.least_squares(X, y, 0, w)[0], atol=1e-10)


def test_more_threads_than_chunks_share_blocks_and_keep_the_bits(isa, rng):
    data = _core.Data(read_features(rng.normal(size=(2500, 300))).design, rng.random(2500), None)
    few, many = (
        _core.least_squares(_core.Run(threads, 1e9), data, 0.0, True, "auto", True)[2]
        for threads in (2, 9)
    )
    assert np.array_equal(few, many)


@pytest.mark.parametrize("layout", [sp.csr_array, sp.csc_array])
def test_threads_share_a_sparse_gram_matrix_in_bands_and_keep_the_bits(layout, isa, rng):
    X = rng.normal(size=(1100, 700)) * (rng.random((1100, 700)) < 0.04)
    y, w = rng.normal(size=(1100, 2)), rng.random(1100)
    data = _core.Data(read_features(layout(X)).design, y, w)
    one, two, many = (
        _core.least_squares(_core.Run(threads, 1e9), data, 0.0, True, "auto", True)
        for threads in (1, 2, 9)
    )
    assert np.array_equal(one[2], two[2]) and np.array_equal(one[2], many[2])
    assert_allclose(two[0], reference.least_squares(X, y, 0, w), atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_short_sparse_rows_among_empty_and_long_ones(dtype, isa, rng):
    shares = rng.choice([0, 0.05, 0.9], (9001, 1), p=[0.2, 0.78, 0.02])
    shares[512:768] = 0.5  # a whole block of long rows
    X = (rng.normal(size=(9001, 70)) * (rng.random((9001, 70)) < shares)).astype(dtype)
    y = X[:, :9].sum(axis=1) + rng.logistic(size=9001) > 0
    sparse, dense = (fastreg.LogisticRegression(tol=1e-14).fit(A, y) for A in (sp.csr_array(X), X))
    assert_allclose(coefficients(sparse), coefficients(dense), atol=1e-6)
