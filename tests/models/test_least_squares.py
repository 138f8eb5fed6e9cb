import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from support import (
    LAYOUTS,
    coefficients,
    exact_ridge,
    linear_scores,
    raw_columns,
    read_nist,
    read_real,
)

import fastreg
from fastreg import LinearRegression, Ridge
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

each_direct = pytest.mark.parametrize("solver", ["auto", "qr"])
each_format = pytest.mark.parametrize("form", [np.asarray, sp.csr_array, sp.csc_array])


def shortest(X, y, w=None, fit_intercept=True):
    w = np.ones(len(y)) if w is None else w
    mean, y_mean = (np.average(a, 0, w) * fit_intercept for a in (X, y))
    root = np.sqrt(w)
    slopes = np.linalg.pinv((X - mean) * root[:, None], rtol=1e-12) @ ((y - y_mean) * root)
    return np.r_[y_mean - mean @ slopes, slopes]


@each_direct
@each_format
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_any_units(alpha, form, solver, isa, rng):
    X = rng.normal(size=(60, 5)) * [1e5, 1e-2, 1e-9, 30, 1] + [4e5, 0.05, 0, 1.75e9, 0]
    y, w = linear_scores(rng, X)[:, 0] + rng.normal(size=60), rng.random(60)
    model = Ridge(alpha, solver=solver).fit(form(X), y, w)
    assert_allclose(coefficients(model), exact_ridge(X, y, alpha, w), 1e-14)


@pytest.mark.parametrize("x_unit", [1e-170, 1, 1e150])
@pytest.mark.parametrize("y_unit", [1e-130, 1e130])
@each_format
def test_extreme_magnitudes(x_unit, y_unit, form, rng):
    X, y, w = rng.normal(size=(3000, 3)), rng.normal(size=3000), rng.random(3000)
    expected = LinearRegression().fit(X, y, w).coef_
    model = LinearRegression().fit(form(X * x_unit), y * y_unit, w * x_unit)
    assert_allclose(model.coef_ * x_unit / y_unit, expected, 1e-11)


@pytest.mark.parametrize("columns", [3, 70])
@pytest.mark.parametrize("value", [1e-200, 1e-30, 1e30, 1e200])
def test_a_column_that_the_first_look_misses(value, columns, rng):
    X, y = rng.normal(size=(3000, columns)), rng.normal(size=3000)
    X[:, 0] = np.arange(3000) == 1234
    expected = LinearRegression().fit(X, y).coef_
    X[:, 0] *= value
    assert_allclose(
        LinearRegression().fit(X, y).coef_ * np.r_[value, [1] * (columns - 1)], expected, 1e-9
    )


def test_float32_with_many_rows(rng):
    X = rng.integers(5000, 5100, (200_000, 2)).astype("f4")
    model = LinearRegression().fit(X, 2 * X[:, 0] - X[:, 1] + 7)
    assert_allclose(coefficients(model), [7, 2, -1], 1e-10)


@each_direct
@pytest.mark.parametrize("copies", [1, 500])
@pytest.mark.parametrize("degree", [2, 4, 6, 9])
def test_ill_conditioned_with_large_residuals(degree, copies, solver, isa, rng):
    X = np.linspace(3, 9, 40)[:, None] ** np.arange(1, degree + 1)
    y = X.sum(axis=1) + 1e3 * rng.normal(size=40)
    model = LinearRegression(solver=solver).fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert_allclose(coefficients(model), exact_ridge(X, y), 1e-12)


@pytest.mark.parametrize("closeness", [1, 1e-1, 1e-2, 1e-4, 1e-7])
def test_many_columns_are_as_accurate_as_few(closeness, isa, rng):
    """From 64 columns the products start in float; an exact fit shows every lost digit."""
    X = rng.integers(-1000, 1000, (2000, 80)) + np.round(
        rng.normal(size=(2000, 1)) * 500 / closeness
    )
    slopes = rng.integers(1, 10, 80)
    assert_allclose(LinearRegression().fit(X, X @ slopes + 3).coef_, slopes, 1e-12)


@pytest.mark.parametrize("offset", [0, 300])
@pytest.mark.parametrize("kind", ["plain", "levels", "repeats", "twins", "twins in most rows"])
def test_refinement_stops_no_sooner_than_it_may(kind, offset, rng):
    """Rows come in pairs whose residuals cancel, so the exact answer is known."""
    X = np.round(rng.normal(size=(6000, 70)) * (2 if kind == "levels" else 2**20)) / 2**20
    if kind == "repeats":
        X = X[np.arange(6000) % 150]
    if kind.startswith("twins"):
        X[:, 1] = X[:, 0] + np.round(X[:, 1] * 2**7) / 2**20
        X[1234, 1] += kind != "twins"
    X, slopes, noise = X + offset, rng.integers(1, 10, 70), np.round(rng.normal(size=6000) * 8)
    y = X @ slopes + 3000
    scale = 2**-20 if kind == "levels" else 1
    model = LinearRegression().fit(np.r_[X, X], np.r_[y + scale * noise, y - scale * noise])
    assert_allclose(model.coef_, slopes, atol=1e-13 * np.linalg.norm(slopes), rtol=0)
    assert_allclose(model.intercept_, 3000, 1e-13)


@pytest.mark.parametrize("copies", [1, 300])
@pytest.mark.parametrize(
    "name", ["Norris", "Longley", "NoInt1", "NoInt2", "Pontius", *(f"Wampler{i}" for i in "12345")]
)
def test_nist(name, copies, data_dir, isa):
    X, y, certified = read_nist(data_dir, name)
    if name[0] in "PW":
        X = X ** np.arange(1, len(certified))
    model = LinearRegression(fit_intercept=not name.startswith("NoInt"))
    model.fit(np.tile(X, (copies, 1)), np.tile(y, copies))
    assert_allclose(coefficients(model)[-len(certified) :], certified, 1e-12)


def test_california_housing(data_dir):
    X, y = read_real(data_dir, "california_housing", "median_house_value")
    report = fastreg.verify(LinearRegression().fit(X, y), X, y)
    assert report and report.score_error < 1e-10


@each_direct
@pytest.mark.parametrize("rows", [150, 20_000])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(("dtype", "error"), [("f8", 1e-10), ("f4", 1e-5)])
def test_collinear_but_for_rounding(dtype, error, order, rows, solver, rng):
    celsius = rng.normal(15, 8, rows)
    y = 3 * celsius + rng.normal(size=rows)
    X = np.c_[celsius, celsius + 273.15][:, ::order].astype(dtype)
    model = LinearRegression(solver=solver).fit(X, y)
    assert model.rank_ == 1
    assert_allclose(model.coef_, np.polyfit(celsius, y, 1)[0] / 2, error)


@each_direct
@each_format
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("extra", [2, 70])
def test_dependent_columns_get_the_shortest_slopes(extra, fit_intercept, form, solver, rng):
    levels, numbers = np.eye(4)[rng.integers(0, 4, 500)], rng.normal(size=(500, extra))
    X = np.c_[levels, np.full(500, 0.1), numbers, np.zeros(500), numbers @ rng.normal(size=extra)]
    y, w = rng.normal(size=500), rng.random(500)
    model = LinearRegression(fit_intercept=fit_intercept, solver=solver).fit(form(X), y, w)
    assert_allclose(coefficients(model), shortest(X, y, w, fit_intercept), atol=1e-12)
    assert model.rank_ == extra + 4 - fit_intercept


@each_direct
def test_duplicates_beside_a_column_of_tiny_values(solver, rng):
    large, tiny, y = rng.normal(size=(3, 100)) * [[1e9], [1e-9], [1]]
    _, a, b = exact_ridge(np.c_[large, tiny], y)
    model = LinearRegression(solver=solver).fit(np.c_[large, tiny, large], y)
    assert_allclose(model.coef_, [a / 2, b, a / 2], 1e-10)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("layout", ["C", "Fortran float32", "CSR"])
@pytest.mark.parametrize("shape", [(1, 3), (1, 200), (12, 40), (30, 300), (41, 1500)])
def test_more_columns_than_rows(shape, layout, fit_intercept, rng):
    rows = shape[0]
    X = (rng.normal(size=shape) + 2).astype("f4").astype("f8")
    y, w = rng.normal(size=(rows, 2)), rng.random(rows) * (np.arange(rows) != 3)
    error = 1e-6 if layout == "CSR" and shape[1] > 1024 else 1e-11  # that one is matrix-free
    model = LinearRegression(fit_intercept=fit_intercept).fit(LAYOUTS[layout](X), y, w)
    expected = shortest(X, y[:, 1], w, fit_intercept)
    assert_allclose(model.coef_[1], expected[1:], atol=error)
    ridge = Ridge(3.0, fit_intercept=fit_intercept).fit(LAYOUTS[layout](X), y, w)
    A = (X - np.average(X, 0, w) * fit_intercept) * np.sqrt(w)[:, None]
    b = (y - np.average(y, 0, w) * fit_intercept) * np.sqrt(w)[:, None]
    assert_allclose(ridge.coef_.T, A.T @ np.linalg.solve(A @ A.T + 3 * np.eye(rows), b), atol=error)


@pytest.mark.parametrize("columns", [200, 5000])
def test_wide_with_a_huge_column_and_a_repeated_row(columns, rng):
    X, y = rng.normal(size=(30, columns)), rng.normal(size=30)
    X[:, 0] *= 1e9
    X[1] = X[0]
    expected = np.r_[[y[:2].mean()] * 2, y[2:]]
    assert_allclose(LinearRegression().fit(X, y).predict(X), expected, atol=1e-6)
    ridge = Ridge().fit(X, y)
    slope = X.T @ (y - ridge.predict(X)) - ridge.coef_
    assert_allclose(slope / X.std(axis=0), 0, atol=1e-5)


@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_large_sparse_is_matrix_free_and_shortest(alpha, rng):
    a, b = rng.integers(0, [[1500], [40]], (2, 6000))
    one_hot = sp.hstack([sp.eye_array(1500).tocsr()[a], sp.eye_array(40).tocsr()[b]])
    X = sp.hstack([one_hot, rng.normal(6e4, 2e4, (6000, 1))]).tocsr()
    y = rng.normal(size=6000) + b / 10
    model, direct = Ridge(alpha).fit(X, y), Ridge(alpha, solver="cholesky").fit(X, y)
    assert len(model.loss_curve_) and not len(direct.loss_curve_)
    assert_allclose(coefficients(model), coefficients(direct), atol=1e-4)
    costs = [np.sum((m.predict(X) - y) ** 2) + alpha * m.coef_ @ m.coef_ for m in (model, direct)]
    assert_allclose(*costs, 1e-10)


@pytest.mark.parametrize("solver", ["newton", "newton-cg", "lbfgs", "sparse_cg"])
@pytest.mark.parametrize("noise", [0, 1])
def test_iterative_solvers(solver, noise, rng):
    X = raw_columns(rng, 200, 6)
    y = linear_scores(rng, X, 2) + noise * rng.normal(size=(200, 2))
    for model in LinearRegression(solver=solver), Ridge([0.5, 20], solver=solver):
        assert fastreg.verify(model.fit(X, y), X, y)
        assert model.converged_ and model.n_iter_.min() >= 1


@each_format
def test_weights_are_counts_and_zero_drops_a_row(form, rng):
    X, y, counts = raw_columns(rng, 90, 4), rng.normal(size=90), rng.integers(0, 4, 90)
    expected = coefficients(Ridge().fit(X.repeat(counts, 0), y.repeat(counts)))
    X[counts == 0], y[counts == 0] = 1e200, -1e200
    for solver in "auto", "qr", "newton", "newton-cg":
        model = Ridge(solver=solver).fit(form(X), y, counts)
        assert_allclose(coefficients(model), expected, 1e-8)


@pytest.mark.parametrize("shape", [(50, 4), (20, 100)])
def test_singular_values_survive_a_pickle(shape, rng):
    X = rng.normal(size=shape) * 7
    stored = pickle.dumps(LinearRegression().fit(X, X[:, 0]))
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(pickle.loads(stored).singular_, expected, atol=1e-10)


def test_a_wide_models_pickle_is_small_and_has_the_singular_values_that_were_read(rng):
    X = rng.normal(size=(300, 200))
    model = LinearRegression().fit(X, X[:, 0])
    unread = pickle.dumps(model)
    with pytest.raises(AttributeError, match="read it once before you pickle"):
        _ = pickle.loads(unread).singular_
    expected = np.linalg.svd(X - X.mean(axis=0), compute_uv=False)
    assert_allclose(model.singular_, expected)
    read = pickle.dumps(model)
    assert_allclose(pickle.loads(read).singular_, expected)
    assert len(unread) < len(read) < 5000


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "factor", "raw", "repeats", "weighted", "tiny"])
def test_wide_ridge_keeps_its_digits_where_it_starts_in_float(kind, fit_intercept, isa, rng):
    X, y = rng.normal(size=(300, 700)), rng.normal(size=(300, 2)) * [1, 0]
    w = rng.integers(0, 9, 300) if kind == "weighted" else None
    if kind == "factor":
        X += 2 * rng.normal(size=(300, 1))
    if kind == "raw":
        X *= np.exp(rng.normal(size=700))
    if kind == "repeats":
        X[150:] = X[:150]
    if kind == "tiny":
        X *= 1e-30
    root = np.sqrt(np.ones(300) if w is None else w)[:, None]
    A, b = ((a - np.average(a, 0, w) * fit_intercept) * root for a in (X, y))
    U, sizes, Vt = np.linalg.svd(A, full_matrices=False)
    expected = (b.T @ U * sizes / (sizes**2 + 1)) @ Vt
    found = Ridge(fit_intercept=fit_intercept).fit(X, y, w).coef_
    assert_allclose(found, expected, rtol=0, atol=1e-11 * abs(expected).max())


def test_constant_targets_and_columns():
    model = LinearRegression().fit(np.full((5000, 2), 0.1), np.full(5000, 0.3))
    assert coefficients(model).tolist() == [0.3, 0, 0] and model.rank_ == 0


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_wide_with_repeated_rows_is_still_direct(fit_intercept, rng):
    X, y, w = rng.normal(size=(30, 5000)), rng.normal(size=30), rng.random(30)
    X[[7, 9, 20]] = X[[0, 0, 3]]
    model = LinearRegression(fit_intercept=fit_intercept).fit(X, y, w)
    assert_allclose(coefficients(model), shortest(X, y, w, fit_intercept), atol=1e-13)
    assert model.rank_ == 27 - fit_intercept and not len(model.loss_curve_)


def test_wide_sparse_columns_of_unequal_size_get_the_shortest_slopes(rng):
    X = sp.random_array((300, 2500), density=0.004, rng=rng)
    X, y = sp.csr_array(X @ sp.diags_array(10 ** rng.uniform(-3, 3, 2500))), rng.normal(size=300)
    best = np.linalg.lstsq(X.toarray() - X.mean(axis=0), y - y.mean(), rcond=1e-13)[0]
    found = fastreg.LinearRegression().fit(X, y).coef_
    assert_allclose(np.linalg.norm(found), np.linalg.norm(best), rtol=1e-3)


def test_a_huge_constant_column_leaves_the_ridge_intercept_alone(rng):
    X, y = np.c_[np.full(40, 1e12 / 3), rng.normal(size=40)], rng.normal(size=40)
    w = np.exp(3 * rng.normal(size=40))
    model = fastreg.Ridge(1e-5).fit(X, y, w)
    assert_allclose(coefficients(model), exact_ridge(X, y, 1e-5, w), 1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_a_number_that_is_constant_within_a_category(seed):
    rng = np.random.default_rng(seed)
    codes = rng.integers(0, 60, 3000)
    X = np.c_[rng.normal(size=3000), rng.normal(100, 10, 60)[codes], np.eye(60)[codes, 1:]]
    y = X[:, 0] + rng.normal(size=60)[codes] + rng.normal(size=3000)
    model = fastreg.LinearRegression().fit(sp.csr_array(X), y)
    assert model.rank_ == 60
    assert_allclose(model.coef_, np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ y, atol=1e-9)


@pytest.mark.parametrize("method", ["cholesky", "qr"])
@pytest.mark.parametrize("shape", [(200, 6), (5000, 70), (40, 150)])
def test_the_direct_solver_takes_a_penalty_for_each_column(rng, method, shape):
    X, y = rng.normal(3, 1, shape), rng.normal(size=shape[0])
    factor = np.r_[0, 0, 10 ** rng.uniform(-2, 2, shape[1] - 2)]
    data = _core.Data(_core.dense_design(X), y, None)
    coef, _, cholesky = _core.least_squares(
        new_run(1), data, 2.0, True, method, True, 1e-11, factor=factor
    )
    centred = X - X.mean(axis=0)
    matrix = centred.T @ centred + np.diag(2 * factor)
    assert_allclose(cholesky.T @ cholesky, matrix, atol=1e-8)
    assert_allclose(coef[0, 1:], np.linalg.solve(matrix, centred.T @ y), atol=1e-10)
