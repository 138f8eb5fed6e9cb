"""Optima that rounding all but hides: near dependence, weak penalties, and the end of a range."""

import warnings

import numpy as np
import pytest
import scipy.optimize
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import LinearRegression, LogisticRegression
from fastreg._engine import runtime


@pytest.fixture
def matrix_free(monkeypatch):
    """Leaves no room for the Hessian of 600 columns."""
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 12e6)


def converges(model, X, y):
    """Fits, and says whether there was no warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.fit(X, y)
    assert {one.category for one in caught} <= {ConvergenceWarning}
    assert model.converged_ == (not caught)
    return model.converged_


def scattered(rng, rows, columns, per_row):
    places = np.arange(rows).repeat(per_row), rng.integers(0, columns, rows * per_row)
    return sp.csr_array((rng.normal(size=rows * per_row), places), (rows, columns))


@pytest.mark.parametrize("closeness", [1e-4, 1e-6, 1e-8])
@pytest.mark.parametrize("signal", [0.0, 0.5])
@pytest.mark.parametrize("classes", [False, True])
def test_nearly_equal_columns_without_a_matrix(classes, signal, closeness, matrix_free, rng):
    X, (a, b) = scattered(rng, 6000, 600, 8), rng.normal(size=(2, 6000))
    twin = a + closeness * b
    y = X @ rng.normal(0, 0.1, 600) + signal * b + rng.logistic(size=6000)
    model, y = (LogisticRegression(C=np.inf), y > 0) if classes else (LinearRegression(), y)

    apart, near = (sp.hstack([X, np.c_[a, c]], "csr") for c in ((twin - a) / closeness, twin))
    expected = model.fit(apart, y).coef_.ravel().copy()
    if not converges(model, near, y):
        assert closeness < 1e-5
        return
    found = model.coef_.ravel()
    assert getattr(model, "rank_", None) is None
    assert_allclose(np.r_[found[:-2], found[-1] * closeness], np.delete(expected, -2), atol=3e-5)


@pytest.mark.parametrize("seed", [1, 2, 5])
def test_a_fit_that_rests_on_a_difference_near_rounding_warns(seed, matrix_free):
    rng = np.random.default_rng(seed)
    X, (a, b) = scattered(rng, 6000, 600, 8), rng.normal(size=(2, 6000))
    near = sp.hstack([X, np.c_[a, a + 1e-8 * b]], "csr")
    assert not converges(LogisticRegression(C=np.inf), near, b / 2 + rng.logistic(size=6000) > 0)


def test_columns_equal_but_for_rounding_without_a_matrix(matrix_free, rng):
    X, celsius = scattered(rng, 6000, 600, 8), rng.normal(15, 8, 6000)
    X = sp.hstack([X, np.c_[celsius, celsius + 273.15]], "csr")
    model = LinearRegression().fit(X, 3 * celsius + rng.normal(size=6000))
    assert model.rank_ is None
    assert_allclose(model.coef_[-2:], 1.5, 1e-2)


@pytest.mark.parametrize("offset", [0, 273.15])
@pytest.mark.parametrize("classes", [False, True])
def test_float32_copies_without_a_matrix_fit_no_worse(classes, offset, matrix_free, rng):
    X, a = scattered(rng, 6000, 600, 12), rng.normal(size=(6000, 1))
    X = sp.hstack([X, a + offset, (a + offset) / 3], "csr", "f4")
    y = a[:, 0] + 2 * rng.normal(size=6000)
    model, y = (LogisticRegression(C=np.inf), y > 0) if classes else (LinearRegression(), y)
    alone = model.fit(X[:, :-1], y).loss_curve_[-1]
    assert not converges(model, X, y) or model.loss_curve_[-1] <= alone * (1 + 1e-7)


@pytest.mark.parametrize("orders", [0, 3, 6])
def test_the_minimum_norm_fit_of_wide_data_in_any_units(orders, rng):
    X = scattered(rng, 100, 1200, 40) @ sp.diags_array(10 ** rng.uniform(-orders, orders, 1200))
    y = rng.normal(size=100)
    model = LinearRegression(fit_intercept=False).fit(X, y)
    expected = np.linalg.lstsq(X.toarray(), y)[0]
    assert model.rank_ is None
    assert_allclose(model.coef_, expected, atol=1e-10 * np.abs(expected).max())


@pytest.mark.parametrize("orders", [0, 2])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_the_minimum_norm_fit_of_tall_data_in_mixed_units(classes, orders, matrix_free, rng):
    X, units = scattered(rng, 6000, 600, 12), 10 ** rng.uniform(-orders, orders, 620)
    X = sp.hstack([X, X[:, :20]], "csr") @ sp.diags_array(units)
    model = LogisticRegression(C=np.inf) if classes else LinearRegression()
    coef = np.atleast_2d(model.fit(X, rng.integers(0, classes or 9, 6000)).coef_)
    # Copies share their effect in proportion to their sizes.
    sizes = np.array([units[:20], units[600:]])
    pairs = np.stack([coef[:, :20], coef[:, 600:]], axis=1)
    effect = (pairs * sizes).sum(axis=1, keepdims=True)
    length = np.hypot(*sizes)
    assert_allclose(pairs * length, effect * sizes / length, atol=1e-7)


@pytest.mark.parametrize("alpha", [1e-6, 1e-8, 1e-12, 1e-30])
@pytest.mark.parametrize("orders", [(0, 0), (4, 4), (-2, 6)])
def test_a_very_weak_lasso_on_wide_data_is_basis_pursuit_or_says_so(orders, alpha, rng):
    X, y = rng.normal(size=(20, 300)) * 10 ** rng.uniform(*orders, 300), rng.normal(size=20)
    model = fastreg.Lasso(alpha * 10.0 ** (orders[1] - 2), fit_intercept=False)
    if not converges(model, X, y):
        assert alpha < 1e-8
        return
    unit = np.abs(X).max()
    best = scipy.optimize.linprog(np.ones(600), A_eq=np.c_[X, -X] / unit, b_eq=y).x / unit
    assert np.count_nonzero(model.coef_) == 20
    assert_allclose(model.coef_, best[:300] - best[300:], atol=1e-5 * best.max())


@pytest.mark.parametrize("l1_ratio", [0.01, 0.5])
def test_an_elastic_net_that_rounding_hides_says_so(l1_ratio, rng):
    X, y = rng.normal(size=(30, 400)), rng.normal(size=30)
    assert converges(fastreg.ElasticNet(1e-8, l1_ratio=l1_ratio), X, y)
    assert not converges(fastreg.ElasticNet(1e-18, l1_ratio=l1_ratio), X, y)


@pytest.mark.parametrize(
    ("family", "link", "power", "alpha"),
    [
        *(("tweedie", "identity", power, 0) for power in (0.5, 1.5, 1.7, 1.9)),
        ("tweedie", "identity", 1.5, 0.01),
        ("poisson", "identity", 1, 0.01),
        ("binomial", "identity", 1, 0.01),
        ("binomial", "log", 1, 0.01),
    ],
)
def test_an_optimum_on_the_boundary(family, link, power, alpha, rng):
    X = rng.random((200, 3))
    mean = np.maximum(3 * X[:, 0] - 0.5, 0)
    y = 1.0 * (rng.random(200) < mean / 2) if family == "binomial" else rng.poisson(mean)
    model = Glm(family, link, power=power, alpha=alpha, l1_ratio=1).fit(X, y)
    fitted = model.predict(X)
    assert 0 < (1 - fitted if link == "log" else fitted).min() < 1e-6
    assert fastreg.verify(model, X, y)


def test_dependent_columns_on_a_steep_boundary(rng):
    X = rng.random((200, 3))
    y = rng.poisson(np.maximum(3 * X[:, 0] - 0.5, 0))
    plain, twins = (
        Glm("tweedie", "identity", power=1.9).fit(A, y) for A in (X, np.c_[X, 2 * X[:, 0]])
    )
    assert_allclose(twins.coef_[[0, 3]], plain.coef_[0] * np.array([1, 2]) / 5, 1e-6)


@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_wide_counts_with_zeros_are_separated(family, rng):
    for _ in range(5):
        with pytest.warns(ConvergenceWarning, match="separation"):
            Glm(family).fit(rng.normal(size=(8, 16)), np.r_[0, 0, rng.poisson(2, 6)])


def test_the_negative_binomial_deviance_of_huge_counts(isa, rng):
    """Far above 1 / dispersion, the family is the gamma."""
    X, y = rng.normal(size=(50, 2)), rng.gamma(2, 1, 50)
    huge = Glm("negative_binomial", dispersion=1).fit(X, y * 1e150)
    assert_allclose(huge.score(X, y * 1e150), Glm("gamma").fit(X, y).score(X, y), 1e-9)


@pytest.mark.parametrize("dtype, offset", [("f8", 1e6), ("f4", 273.15), ("f4", 1e4)])
@pytest.mark.parametrize("name", ["logistic", "softmax", "poisson"])
def test_columns_that_differ_by_rounding_alone_count_as_one(name, dtype, offset, rng):
    for rows in 60, 200, 500, 30_000:
        base = rng.normal(size=(rows, 2))
        X = np.c_[base + offset, (base[:, 0] + offset) / 3].astype(dtype)
        y = np.digitize(base[:, 0] + 2 * rng.normal(size=rows), [0, 1][: 1 + (name != "logistic")])
        model = (
            fastreg.PoissonRegressor(alpha=0)
            if name == "poisson"
            else fastreg.LogisticRegression(C=np.inf)
        )
        alone = np.atleast_2d(model.fit(X[:, :2], y).coef_)
        shortest = np.c_[0.9 * alone[:, 0], alone[:, 1], 0.3 * alone[:, 0]]
        assert_allclose(
            np.atleast_2d(model.fit(X, y).coef_), shortest, atol=2e-3 if dtype == "f4" else 1e-5
        )


@pytest.mark.parametrize("solver", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize("shape", [(5, 9), (20, 50), (60, 110), (100, 120)])
def test_more_columns_than_rows_give_the_minimum_norm_fit(shape, solver, rng):
    X, z = rng.random(shape), rng.normal(size=shape[0])
    X[1:, 0] = 0  # its one value lies far from the rest
    shortest = np.linalg.pinv(X - X.mean(axis=0), 1e-10) @ z
    assert_allclose(fastreg.LinearRegression(solver=solver).fit(X, z).coef_, shortest, atol=1e-6)
    assert_allclose(Glm("gamma", solver=solver).fit(X, np.exp(z)).coef_, shortest, atol=1e-6)


@pytest.mark.parametrize("rows", [200, 1000])
def test_many_classes_on_columns_that_differ_by_coarse_rounding(rows):
    for rng in map(np.random.default_rng, range(20)):
        base = rng.normal(size=(rows, 3))
        X = np.float32(np.c_[base + 1e4, (base[:, 0] + 1e4) / 3])
        y = np.argmax(base @ rng.normal(size=(3, 5)) * 0.4 + rng.gumbel(size=(rows, 5)), axis=1)
        alone, model = (LogisticRegression(C=np.inf).fit(A, y) for A in (X[:, :3], X))
        assert_allclose(model.coef_[:, [0, 3]], alone.coef_[:, :1] * [0.9, 0.3], atol=3e-3)
        assert model.n_iter_[0] < 25


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
def test_softmax_under_weights_of_any_size_is_right_or_says_so(l1_ratio):
    converged = 0
    for rng in map(np.random.default_rng, [*range(80), 164]):
        X, y, w = rng.normal(size=(40, 1)), rng.integers(0, 3, 40), 10 ** rng.uniform(-150, 150, 40)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, w)
        assert not model.converged_ or fastreg.verify(model, X, y, w)
        converged += model.converged_
    assert converged >= 68


@pytest.mark.parametrize("l1_ratio", [0, 1])
@pytest.mark.parametrize("family", ["poisson", "binomial"])
@pytest.mark.parametrize("twist", ["offset", "weights"])
def test_rows_on_the_boundary_stay_in_range(twist, family, l1_ratio):
    for rng in map(np.random.default_rng, range(5)):
        X, w = rng.random((200, 3)), 10 ** rng.uniform(-10, 10, 200) if twist == "weights" else None
        mean = np.maximum(3 * X[:, 0] - 0.5, 0)
        y = 1.0 * (rng.random(200) < mean / 2) if family == "binomial" else rng.poisson(mean)
        X[:, 0] += 1.7e9 * (twist == "offset")
        model = Glm(family, "identity", alpha=1e-3 * l1_ratio, l1_ratio=1).fit(X, y, w)
        assert np.isfinite(model.score(X, y))
        assert fastreg.verify(model, X, y, w)


def test_wide_counts_under_the_identity_link_are_fitted_exactly():
    for rng in map(np.random.default_rng, range(20)):
        X, y = np.float32(rng.normal(size=(31, 33))), rng.poisson(1.5, 31)
        assert Glm("poisson", "identity").fit(X, y).score(X, y) > 1 - 1e-9


@pytest.mark.parametrize("size", [1e-150, 1e150])
@pytest.mark.parametrize("family", ["poisson", "gamma", "negative_binomial"])
def test_verify_takes_targets_of_any_size(family, size, rng):
    X, y = rng.normal(size=(60, 2)), rng.gamma(2, size, 60)
    for intercept in True, False:
        assert fastreg.verify(Glm(family, dispersion=1, fit_intercept=intercept).fit(X, y), X, y)


@pytest.mark.parametrize("outlier", [1e8, 1e30, 1e150])
def test_a_penalised_polynomial_beside_an_outlier_beats_its_own_linear_part(outlier):
    """The square of that column fits the outlying row at no cost."""
    for rng in map(np.random.default_rng, range(20)):
        X, y = rng.normal(size=(40, 5)), rng.normal(size=40)
        X[0, 0] = outlier
        full, part = fastreg.PolynomialRegression(2, 1).fit(X, y), fastreg.Ridge().fit(X[1:], y[1:])
        cost = np.sum((y - full.predict(X)) ** 2) + np.sum(full.coef_**2)
        assert cost < np.sum((y - part.predict(X))[1:] ** 2) + np.sum(part.coef_**2)


def test_a_penalised_polynomial_in_columns_of_any_size(rng):
    """Only their product can matter of the huge column and the tiny one."""
    X, y = rng.normal(size=(60, 3)) * [1, 1e150, 1e-150], rng.normal(size=60)
    model = fastreg.PolynomialRegression(2, 1).fit(X, y)
    terms = np.prod(X[:, None] ** model.powers_, axis=2)
    assert_allclose(model.coef_, fastreg.Ridge().fit(terms, y).coef_, atol=1e-9)


def test_counts_that_are_all_zero_under_the_identity_link(rng):
    X, y = rng.normal(size=(60, 2)), np.zeros(60)
    assert fastreg.verify(Glm("poisson", "identity").fit(X, y), X, y)
