"""The lasso, the elastic net, and least squares with positive slopes."""

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from optimality import assert_optimal
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import LAYOUTS, coefficients, exact_ridge, linear_scores, raw_columns, read_nist

import fastreg
from fastreg import ElasticNet, Lasso, LinearRegression, Ridge, reference

# One for each route: the normal equations, and working sets.
SHAPES = [(200, 12), (40, 900)]


def noisy(rng, X):
    return 5 + linear_scores(rng, X)[:, 0] + rng.normal(size=len(X))


def check(model, X, y, weights=None, tolerance=1e-7):
    model.fit(X, y, weights)
    penalty = model.alpha, model.l1_ratio
    assert_optimal(reference.squared, model, X, y, *penalty, weights, model.positive, tolerance)
    assert model.converged_
    return model


@pytest.mark.parametrize("seed", range(40))
def test_agrees_with_the_reference(seed, isa):
    rng = np.random.default_rng(seed)
    X = raw_columns(rng, rng.integers(3, 100), rng.integers(1, 50))
    y, w = noisy(rng, X), rng.integers(0, 4, len(X)) + np.eye(len(X))[0] if seed % 2 else None
    model = ElasticNet(10 ** rng.uniform(-4, 0.5), l1_ratio=rng.choice([1, 1, 0.5, 0]))
    model.set_params(fit_intercept=seed % 5 > 0, positive=seed % 3 == 0)
    assert fastreg.verify(check(model, X, y, w), X, y, w)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", SHAPES)
def test_every_layout_gives_the_same_zeros(layout, shape, rng):
    X = raw_columns(rng, *shape)
    y = noisy(rng, X)
    expected, found = check(Lasso(0.3), X, y), Lasso(0.3).fit(LAYOUTS[layout](X), y)
    assert 0 < np.count_nonzero(found.coef_) < min(shape)
    assert_array_equal(found.coef_ == 0, expected.coef_ == 0)
    assert_allclose(found.predict(X), expected.predict(X), atol=1e-8)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("l1_ratio", [1, 0.05])
@pytest.mark.parametrize("alpha", [0.1, 1e-3, 1e-6])
def test_many_correlated_columns(alpha, l1_ratio, positive, rng):
    X = rng.normal(size=(100, 1200)) + 3 * rng.normal(size=(100, 1))
    model = check(ElasticNet(alpha, l1_ratio=l1_ratio, positive=positive), X, noisy(rng, X))
    assert l1_ratio < 1 or np.count_nonzero(model.coef_) < 100


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("alpha", [3e-3, 1e-4])
def test_wide_and_sparse(form, alpha, rng):
    X = sp.random_array((600, 5000), density=0.003, format=form, rng=rng)
    check(Lasso(alpha), X, X @ rng.normal(size=5000), rng.random(600), 1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_sum_of_others_a_twin_and_a_constant(shape, rng):
    X = rng.normal(size=shape)
    y = 4 * X[:, :3].sum(axis=1) + rng.normal(size=len(X))
    X[:, 3], X[:, 4], X[:, 5] = X[:, 0] + X[:, 1], X[:, 2], 0.1
    model = check(Lasso(0.01), X, y)
    assert model.coef_[5] == 0 and 0 in model.coef_[:2] and model.coef_[3] > 2


@pytest.mark.parametrize("layout", ["C", "Fortran", "Fortran float32"])
@pytest.mark.parametrize("twins", [False, True])
@pytest.mark.parametrize("used", [90, 420])
def test_hundreds_of_columns_in_use(used, twins, layout, rng):
    """Their Hessian starts in float, on a working set or on all the columns."""
    X = np.float32(rng.normal(size=(8203, 420)) + 5)
    if twins:
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    X = X.astype(float)
    y = X[:, :used] @ rng.normal(size=used) + rng.normal(size=len(X))
    model = Lasso(0.03).fit(LAYOUTS[layout](X), y)
    assert_optimal(reference.squared, model, X, y, 0.03, 1, None, False, 1e-7)


def test_nearly_identical_columns(rng):
    a, b = rng.normal(size=(2, 300))
    X, y = np.c_[a, a + 1e-6 * b], b + 0.1 * rng.normal(size=300)
    assert fastreg.verify(Lasso(1e-9).fit(X, y), X, y)
    assert_allclose(Lasso(1e-18).fit(X, y).coef_, exact_ridge(X, y)[1:], 1e-7)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-170, 1), (1e170, 1), (1, 1e-120), (1e-9, 1e99)])
def test_units_do_not_matter(shape, x_unit, y_unit, rng):
    X = rng.normal(size=shape)
    y = noisy(rng, X)
    found = Lasso(0.1 * x_unit * y_unit).fit(X * x_unit, y * y_unit).coef_
    assert_allclose(found * x_unit / y_unit, Lasso(0.1).fit(X, y).coef_, atol=1e-10)


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_unix_seconds(form):
    k = np.arange(120.0)
    model = Lasso(0.5).fit(form(1.75e9 + k[:, None]), 1e9 + k / 4)
    assert_allclose(model.coef_, [0.25 - 0.5 / k.var()], 1e-12)


def test_a_column_that_varies_only_between_the_rows_that_are_glanced_at(rng):
    X = np.c_[rng.normal(size=1000), np.zeros(1000)]
    X[501, 1] = 1e200
    y = X[:, 0] + 1e-198 * X[:, 1]
    assert_allclose(Lasso(1e-9).fit(X, y).coef_, [1, 1e-198], 1e-8)


@pytest.mark.parametrize("shape", SHAPES)
def test_weights_are_counts(shape, rng):
    X, w = rng.normal(size=shape), rng.integers(0, 4, shape[0])
    y = noisy(rng, X)
    expected = ElasticNet(0.1).fit(X.repeat(w, axis=0), y.repeat(w))
    X[w == 0], y[w == 0] = 1e200, -1e100
    assert_allclose(coefficients(ElasticNet(0.1).fit(X, y, w)), coefficients(expected), atol=1e-7)


@pytest.mark.parametrize("shape", [*SHAPES, (20, 5000)])
def test_each_target_is_fitted_by_itself(shape, rng):
    X = rng.normal(size=shape)
    Y = np.c_[noisy(rng, X), np.full(len(X), 3.0), 100 * noisy(rng, X)]
    model = Lasso(0.1, warm_start=True).fit(X, Y)
    expected = [Lasso(0.1).fit(X, y).coef_ for y in Y.T]
    assert_allclose(model.coef_, expected, atol=1e-8)
    assert model.fit(X, Y).n_iter_ == [1, 1, 1]
    assert_allclose(model.sparse_coef_.toarray(), expected, atol=1e-8)
    assert_allclose(model.intercept_[1], 3)


@pytest.mark.parametrize("y_shape", [(30,), (30, 1), (30, 3)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"positive": True}])
@pytest.mark.parametrize("name", ["Lasso", "ElasticNet"])
def test_attributes_match_scikit_learn(name, options, y_shape, rng):
    X, y, w = rng.normal(size=(30, 6)), rng.normal(size=y_shape), rng.random(30)
    ours = getattr(fastreg, name)(0.05, **options).fit(X, y, w)
    theirs = getattr(linear_model, name)(0.05, tol=1e-14, **options).fit(X, y, w)
    for key in "coef_", "intercept_", "dual_gap_":
        assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-10, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-10, strict=True)
    assert type(ours.n_iter_) is type(theirs.n_iter_)


def test_the_duality_gap_bounds_what_a_short_fit_leaves(rng):
    X = rng.normal(size=(100, 2000))
    y = noisy(rng, X)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        short = Lasso(0.01, max_iter=1).fit(X, y)
    best = Lasso(0.01).fit(X, y)
    assert short.dual_gap_ >= short.loss_curve_[-1] - best.loss_curve_[-1] > 1e-6
    assert not short.converged_ and best.dual_gap_ < 1e-10
    objective = np.mean((best.predict(X) - y) ** 2) / 2 + 0.01 * np.abs(best.coef_).sum()
    assert_allclose(best.loss_curve_[-1], objective, 1e-12)


def test_no_penalty_is_least_squares(rng):
    X, y = rng.normal(size=(10, 30)), rng.normal(size=10)
    assert_array_equal(Lasso(0).fit(X, y).coef_, LinearRegression().fit(X, y).coef_)


@pytest.mark.parametrize("shape", [*SHAPES, (500, 150)])
@pytest.mark.parametrize("alpha", [0, 2.0])
def test_positive_least_squares(shape, alpha, rng):
    X, w = np.abs(rng.normal(size=shape)) ** 3, rng.random(shape[0])
    y, root = noisy(rng, X) - 4, np.sqrt(w)
    model = Ridge(alpha) if alpha else LinearRegression()
    model.set_params(positive=True, fit_intercept=False).fit(X, y, w)
    A = np.r_[root[:, None] * X, np.sqrt(alpha) * np.eye(shape[1])]
    expected = scipy.optimize.nnls(A, np.r_[root * y, np.zeros(shape[1])])[0]
    assert_allclose(model.coef_, expected, atol=1e-7)
    assert_array_equal(model.coef_ == 0, expected == 0)
    model.set_params(fit_intercept=True).fit(X, y, w)
    assert_optimal(reference.squared, model, X, y, alpha / w.sum(), 0, w, positive=True)


@pytest.mark.parametrize("shape", [(61, 301), (101, 2003), (53, 5003)])
def test_wide_positive_least_squares_stops_at_an_exact_fit(shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = LinearRegression(positive=True).fit(X, y)
    assert_allclose(model.predict(X), y, atol=1e-12)
    assert model.coef_.min() == 0 and np.count_nonzero(model.coef_) < 2 * len(y)


def test_verify_rejects_a_negative_slope(rng):
    X = rng.normal(size=(50, 3))
    y = X @ [1, -1, 1]
    assert fastreg.verify(LinearRegression(positive=True).fit(X, y), X, y)
    assert not fastreg.verify(LinearRegression().fit(X, y).set_params(positive=True), X, y)


@pytest.mark.parametrize("name", ["Wampler1", "Wampler5"])
def test_an_idle_bound_costs_no_digits(name, data_dir):
    x, y, certified = read_nist(data_dir, name)
    model = LinearRegression(positive=True).fit(x ** np.arange(1, 6), y)
    assert_allclose(coefficients(model), certified, 1e-12)


@pytest.mark.parametrize("shape", [(30_000, 12), (300, 3000)])
def test_the_same_bits_on_any_number_of_threads(shape, many_cores, rng):
    X = rng.normal(size=shape)
    y = noisy(rng, X)
    one, five = (Lasso(0.02, n_jobs=n).fit(X, y) for n in (1, 5))
    assert_array_equal(coefficients(one), coefficients(five))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("model", [Lasso(), Ridge(positive=True), fastreg.LassoCV()], ids=repr)
def test_nan_is_located(model, shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    y[7] = np.inf
    with pytest.raises(ValueError, match="y has infinity in row 7"):
        clone(model).fit(X, y)
    X[5, 3], y[7] = np.nan, 0
    with pytest.raises(ValueError, match="X has NaN in column 3, row 5"):
        clone(model).fit(X, y)


@pytest.mark.parametrize("bad", [{"alpha": -1}, {"l1_ratio": 2}, {"positive": "yes"}])
def test_bad_parameters(bad):
    with pytest.raises(ValueError, match=f"{next(iter(bad))} must be"):
        ElasticNet(**bad).fit([[0], [1]], [0, 1])


@parametrize_with_checks([Lasso(), Ridge(positive=True)])
def test_checks(estimator, check):
    check(estimator)


def test_a_perfect_positive_fit_has_converged(rng):
    for _ in range(100):
        X = rng.normal(size=(5, 15)) + 1
        y = X @ rng.random(15)
        model = fastreg.LinearRegression(positive=True).fit(X, y)
        assert model.converged_
        assert_allclose(model.predict(X), y, atol=1e-9)


@pytest.mark.parametrize("alpha", [1e-16, 1e-25])
def test_a_penalty_below_rounding_gives_the_fit_of_least_l1_norm(alpha, rng):
    X = rng.normal(size=(30, 400))
    y = X[:, :3].sum(axis=1) + rng.normal(size=30)
    with pytest.warns(ConvergenceWarning, match="rounding"):
        model = Lasso(alpha).fit(X, y)
    centred = X - X.mean(axis=0)
    parts = scipy.optimize.linprog(
        np.ones(800), A_eq=np.c_[centred, -centred][1:], b_eq=(y - y.mean())[1:]
    ).x
    assert_allclose(model.coef_, parts[:400] - parts[400:], atol=1e-8)


def test_long_columns_whose_first_sets_are_solved_on_a_sample(rng):
    X = np.asfortranarray(rng.normal(size=(8200, 450)).astype(np.float32))
    y = noisy(rng, X[:, :150])
    peer = linear_model.Lasso(0.02, precompute=True, tol=1e-14).fit(X.astype(float), y)
    assert_allclose(Lasso(0.02).fit(X, y).coef_, peer.coef_, atol=1e-7)
