"""The table design against the reference on written-out indicators, on every instruction set."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.interpolate import BSpline
from support import coefficients, draw_labels, exact_ridge, linear_scores, raw_columns

import fastreg
from fastreg import reference
from fastreg._data.dataset import Data
from fastreg._data.features import Features
from fastreg._data.table import Indicators, Table
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

# Rows, and for each column 0 if it holds numbers, or else its count of indicators. These lie around
# the vector widths, the block size and the counts of levels at which the kernels change method.
# A pair is a count of indicators, and how many columns of numbers they are multiplied by.
SHAPES = [
    (41, [3]),
    (64, [0, 1]),
    (259, [2, 0, 0, 5, 0, 1, 1, 2, 3]),
    (512, [1, 27, 1, 4]),
    (777, [0] * 9),
    (1024, [0, 0, 0, 70, *[0] * 5, 9]),
    (2501, [0, 140, 0, 3]),
    (1100, [*[0] * 37, 16, *[0] * 14]),
]
INTERACTIONS = [
    (43, [(2, 1)]),
    (300, [0, 3, (3, 2), 0, (1, 1)]),
    (1024, [(40, 1), 0, 40, (9, 3), 0]),
    (2503, [(25, 9), 0, (2, 1)]),
    (3001, [0, 0, (140, 2), 7]),
]


def draw(rng, rows, widths, dtype="f8"):
    """Features of a table in which each category has a baseline, and the same as an array."""
    parts, dense = [], []
    numbers = iter(raw_columns(rng, rows, max(1, widths.count(0))).T)
    for k, shape in enumerate(widths):
        width, multipliers = shape if type(shape) is tuple else (shape, 0)
        if width:
            codes = rng.permutation(np.arange(rows) % (width + 1)).astype(f"u{2 ** (k % 3)}")
            level_of = rng.permutation(width + 1).astype(np.int32) - 1
            ones = level_of[codes, None] == np.arange(width)
            for values in raw_columns(rng, rows, multipliers).T.copy() if multipliers else [None]:
                parts.append(Indicators(codes, level_of, width, values))
                dense.append(ones if values is None else ones * values[:, None])
        else:
            dense.append(next(numbers))
            parts.append(dense[-1].astype(dtype))
    table = Table(rows, parts)
    return Features(table, table.design), np.column_stack(dense).astype(float)


def some_weights(rng, rows):
    return rng.random(rows) * (np.arange(rows) % 11 != 1) if rows % 2 else None


@pytest.mark.parametrize(
    ("name", "scores", "dtype"),
    [("squared", 1, "f4"), ("logistic", 1, "f8"), ("softmax", 3, "f8"), ("softmax", 9, "f4")],
)
def test_derivatives(name, scores, dtype, isa, rng):
    loss, alpha = getattr(reference, name), 0.01
    for rows, widths in (
        SHAPES[: 5 if scores > 3 else None] + INTERACTIONS[: 3 if scores > 1 else None]
    ):
        (features, X), w = draw(rng, rows, widths, dtype), some_weights(rng, rows)
        y, width = rng.integers(0, max(2, scores), rows).astype(float), 1 + X.shape[1]
        Z, centre, scale = reference.linear.standardise(X, alpha, w, True)
        at, v = (a - (scores > 1) * a.mean(axis=0) for a in rng.normal(size=(2, scores, width)))
        at /= np.sqrt(width)
        user = np.c_[at[:, 0] - at[:, 1:] / scale @ centre, at[:, 1:] / scale]
        rest = (at, Z, y, alpha / scale**2, w)
        hessian = reference.hessian(loss, *rest)

        problem = _core.Problem(_core.Data(features.design, y, w), name, outputs=scores, l2=alpha)
        value, out = problem.probe(new_run(None), user, v, False)
        matrix = out[4:] + np.triu(out[4:], 1).T
        assert_allclose(value, reference.cost(loss, *rest), 1e-11)
        assert_allclose(out[1], reference.gradient(loss, *rest).ravel(), atol=1e-10)
        assert_allclose(out[2], hessian.diagonal(), atol=1e-10)
        assert_allclose(out[3], hessian @ v.ravel(), atol=1e-10)
        if scores == 1:
            assert_allclose(matrix, hessian, atol=1e-10)
        else:  # the engine fixes the shift, which changes a step by a shift alone
            step = np.linalg.solve(matrix, out[3]).reshape(v.shape)
            assert_allclose(step - step.mean(axis=0), v, atol=1e-8)


@pytest.mark.parametrize("solver", ["cholesky", "qr"])
def test_least_squares_and_its_predictions(solver, isa, rng):
    counts = [2, 1, 9, 1, 1, 30, 1, 3, 1, 2, 9, 1, 3]
    for (rows, widths), targets in zip(SHAPES + INTERACTIONS, counts, strict=True):
        (features, X), w = draw(rng, rows, widths), some_weights(rng, rows)
        y = linear_scores(rng, X, targets) + rng.normal(size=(rows, targets))
        model = fastreg.LinearRegression(solver=solver).fit(features, y, w)
        best = reference.least_squares(X, y, 0, w)
        assert_allclose(coefficients(model), np.r_[best[:, 0], best[:, 1:].ravel()], 1e-8)
        assert model.rank_ == X.shape[1]
        assert_allclose(model.predict(features), X @ model.coef_.T + model.intercept_, atol=1e-10)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_copies(dtype, isa, rng):
    for rows, widths in SHAPES + INTERACTIONS:
        features, X = draw(rng, rows, widths, dtype)
        assert_array_equal(features.matrix.copy(sparse=False), X)
        assert_array_equal(features.matrix._compressed().toarray(), X)
        part = features.matrix[np.array([5, 2, 2])]
        assert_array_equal(part.toarray() if hasattr(part, "toarray") else part, X[[5, 2, 2]])


@pytest.mark.parametrize("widths", [[0, 4, 0, 90], [0] * 5, [3, 2], [0, (30, 2), 4]], ids=str)
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_subset_of_rows_is_as_good_as_a_copy(widths, shuffled, isa, rng):
    (features, X), y, w = draw(rng, 3000, widths), rng.normal(size=3000), rng.random(3000)
    rows = rng.integers(0, 3000, 2001) if shuffled else np.r_[:800, 1400:3000]
    data = Data(features, y, w)
    coef = _core.least_squares(new_run(None), data.take(rows).engine(), 0.0, True, "auto", False)[0]
    assert_allclose(coef, reference.least_squares(X[rows], y[rows], 0, w[rows]), 1e-8)
    expected = coef[0, 0] + X[rows] @ coef[0, 1:]
    assert_allclose(data.predictor(rows, None)(coef, "linear")[:, 0], expected, atol=1e-10)


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "qr"])
@pytest.mark.parametrize("last", [1, 30])
def test_a_level_that_every_counted_row_has_is_a_constant(solver, last, isa, rng):
    features, X = draw(rng, 900, [0, 3, last])
    y, w = rng.normal(size=900), rng.random(900) * X[:, 2]
    model = fastreg.Ridge(0.1, solver=solver, tol=1e-15).fit(features, y, w)
    assert_allclose(coefficients(model), coefficients(fastreg.Ridge(0.1).fit(X, y, w)), atol=1e-6)
    assert_allclose(model.coef_[1:4], 0, atol=1e-14)


@pytest.mark.parametrize("solver", ["auto", "newton-cg", "qr"])
@pytest.mark.parametrize("last", [1, 40])
def test_an_interaction_that_every_counted_row_has_is_centred(solver, last, isa, rng):
    codes, x = rng.integers(0, 3, 900).astype("u1"), 1e5 + rng.normal(size=900)
    other = Indicators(
        rng.integers(0, last + 1, 900).astype("u1"), np.arange(-1, last, dtype="i4"), last
    )
    table = Table(900, [Indicators(codes, np.arange(-1, 2, dtype="i4"), 2, x), other])
    y, w = x + rng.normal(size=900), rng.random(900) * (codes == 2)
    model = fastreg.Ridge(0.1, solver=solver, tol=1e-15).fit(Features(table, table.design), y, w)
    assert_allclose(model.coef_, fastreg.Ridge(0.1).fit(np.asarray(table), y, w).coef_, atol=1e-6)


@pytest.mark.parametrize("unit", [1e-200, 1, 1e200])
def test_an_interaction_keeps_its_digits_in_any_unit(unit, isa, rng):
    t, codes = 1e3 + rng.random(200), rng.integers(0, 4, 200).astype("u1")
    levels = Indicators(codes, np.arange(-1, 3, dtype=np.int32), 3)
    table = Table(200, [t, levels, levels._replace(values=t * unit)])
    y = t * codes + rng.normal(size=200)
    model = fastreg.LinearRegression().fit(Features(table, table.design), y)
    assert_allclose(coefficients(model), exact_ridge(np.asarray(table), y), 1e-12)


def test_least_squares_keeps_its_digits_beside_indicators(isa, rng):
    t, codes = 1e3 + rng.random(200), rng.integers(0, 4, 200).astype("u1")
    table = Table(200, [t, Indicators(codes, np.arange(-1, 3, dtype=np.int32), 3), t**2])
    y = t + codes + rng.normal(size=200)
    model = fastreg.LinearRegression().fit(Features(table, table.design), y)
    assert_allclose(coefficients(model), exact_ridge(np.asarray(table), y), 1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_same_bits_on_any_number_of_threads(classes, many_cores, rng):
    features, X = draw(rng, 40_003, [0, 5, 0, (3, 2), 0, 80])
    y = draw_labels(rng, X, classes)
    one, several = (fastreg.LogisticRegression(n_jobs=n).fit(features, y) for n in (1, 5))
    assert_array_equal(one.coef_, several.coef_)
    table, dense = (fastreg.LogisticRegression(tol=1e-14).fit(x, y) for x in (features, X))
    assert_allclose(table.coef_, dense.coef_, atol=1e-5)


@pytest.mark.parametrize("degree", [0, 1, 3])
@pytest.mark.parametrize("inner", [[], [0.2, 0.5, 0.5, 0.9], np.linspace(0.1, 0.9, 20)], ids=len)
def test_the_b_spline_basis(degree, inner, isa, many_cores, rng):
    knots = np.pad(np.r_[0, inner, 1.0], degree, mode="edge")
    for rows in (1, 9, 257, 40_003):
        x = np.r_[1, knots, rng.uniform(-0.2, 1.2, rows)][:rows]
        expected = BSpline.design_matrix(x, knots, degree, extrapolate=True).toarray()
        assert_allclose(_core.bspline_basis(new_run(3), x, knots, degree).T, expected, atol=1e-13)
