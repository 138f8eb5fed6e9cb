"""PolynomialRegression against exact arithmetic, NIST's values and scikit-learn."""

import pickle
import re
import tracemalloc

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.preprocessing import PolynomialFeatures
from sklearn.utils.estimator_checks import parametrize_with_checks

from fastreg import PolynomialRegression
from fastreg._engine import runtime
from fastreg.reference.polynomial import polynomial_powers, polynomial_regression


@parametrize_with_checks([PolynomialRegression(), PolynomialRegression(alpha=0.1)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def coefficients(model):
    return np.r_[model.intercept_, model.coef_]


def exact(X, y, degree, alpha=0):
    """The raw coefficients and the fitted values, to 300 digits."""
    with mpmath.workdps(300):
        powers = polynomial_powers(X.shape[1], degree).tolist()
        rows = mpmath.matrix(X).tolist()
        terms = mpmath.matrix([[mpmath.fprod(map(pow, row, e)) for e in powers] for row in rows])
        gram = terms.T * terms + mpmath.diag([0] + [alpha] * (len(powers) - 1))
        coef = mpmath.lu_solve(gram, terms.T * mpmath.matrix(y))
        return np.array(list(coef), dtype=float), np.array(list(terms * coef), dtype=float)


@pytest.mark.parametrize("alpha", [0, 0.7])
@pytest.mark.parametrize(
    ("rows", "columns", "degree"), [(9, 1, 1), (37, 1, 5), (203, 2, 4), (1301, 6, 3), (333, 11, 2)]
)
def test_matches_the_reference(rows, columns, degree, alpha, isa, rng):
    X = rng.normal(0.5, 1, (rows, columns)) * rng.uniform(0.5, 2, columns)
    y, weights = np.cos(X @ rng.random((columns, 2))), rng.integers(0, 5, rows) / 2
    for targets, w in (y[:, 0], None), (y, weights):
        model = PolynomialRegression(degree, alpha).fit(X, targets, w)
        coef, fitted = polynomial_regression(X, targets, degree, alpha=alpha, sample_weight=w)
        assert_allclose(model.coef_, coef[..., 1:], 0, 1e-10)
        assert_allclose(model.intercept_, coef[..., 0], 0, 1e-10)
        assert_allclose(model.predict(X), fitted, 0, 1e-10)


def test_same_order_and_penalty_as_scikit_learn(rng):
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    features = PolynomialFeatures(3, include_bias=False).fit(X)
    model, expected = (
        PolynomialRegression(3, 2.5).fit(X, y),
        Ridge(2.5).fit(features.transform(X), y),
    )
    assert_allclose(coefficients(model), coefficients(expected), 1e-9)
    assert_array_equal(model.powers_, features.powers_)


@pytest.mark.parametrize("name", ["Filip", "Pontius", *(f"Wampler{i}" for i in range(1, 6))])
def test_nist(name, isa, data_dir):
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    table = np.loadtxt(lines[60:])
    model = PolynomialRegression(len(certified) - 1).fit(table[:, 1:], table[:, 0])
    assert_allclose(coefficients(model), certified, 1e-12)


@pytest.mark.parametrize("rows", [30, 3000])
def test_small_coefficients_of_large_values(rows, isa, rng):
    X = rng.integers(0, 21, (rows, 1)).astype(float)
    model = PolynomialRegression(5).fit(X, (X ** np.arange(6)).sum(axis=1))
    assert_allclose(coefficients(model), 1, 1e-12)


HARD_COLUMNS = {
    "calendar years": (lambda rng: np.arange(1985.0, 2025.0), 7),
    "timestamps": (lambda rng: 1.75e9 + rng.uniform(0, 86400, 40), 4),
    "narrow": (lambda rng: rng.normal(1000, 0.01, 40), 4),
    "tiny": (lambda rng: rng.normal(0, 1e-9, 40), 5),
    "skewed": (lambda rng: np.exp(2 * rng.normal(size=40)), 7),
    "high degree": (lambda rng: rng.random(40), 25),
}


@pytest.mark.parametrize("alpha", [0, 1e-8, 10])
@pytest.mark.parametrize("name", HARD_COLUMNS)
def test_hard_columns_against_exact_arithmetic(name, alpha, rng):
    draw, degree = HARD_COLUMNS[name]
    X = draw(rng)[:, None]
    y = np.sin(np.argsort(np.argsort(X[:, 0])) / 8) + rng.normal(0, 0.1, 40)
    model, (coef, fitted) = (
        PolynomialRegression(degree, alpha).fit(X, y),
        exact(X, y, degree, alpha),
    )
    assert_allclose(model.predict(X), fitted, 0, 1e-10)
    assert_allclose(coefficients(model), coef, 1e-8, 1e-12 * abs(coef[1:]).max() * (alpha > 0))


@pytest.mark.parametrize("alpha", [0, 1])
def test_a_year_a_price_and_a_rate(alpha, isa, rng):
    X = np.c_[rng.integers(2000, 2020, 45), rng.normal(4e5, 1e5, 45), rng.normal(0.05, 0.01, 45)]
    y = rng.normal(size=45)
    model, (coef, fitted) = PolynomialRegression(3, alpha).fit(X, y), exact(X, y, 3, alpha)
    assert_allclose(model.predict(X), fitted, 0, 1e-11)
    assert_allclose(coefficients(model), coef, 1e-7 if alpha else 1e-12)


def test_cubic_in_calendar_years():
    x = np.arange(1985.0, 2025.0)[:, None]
    u = (x[:, 0] - 2005) / 20
    y = 5 + u - 2 * u**2 + 3 * u**3
    assert_allclose(PolynomialRegression(3).fit(x, y).predict(x), y, 0, 1e-12)


def test_degree_one_hundred(rng):
    x = rng.uniform(-1, 1, 5000)
    y = np.cos(100 * np.arccos(x))
    assert_allclose(PolynomialRegression(100).fit(x[:, None], y).predict(x[:, None]), y, 0, 1e-10)


def test_powers_that_a_column_cannot_support_get_zero(rng):
    x, rare = rng.normal(size=5000), np.arange(5000) == 1234
    model = PolynomialRegression(2).fit(np.c_[x, rare, np.full(5000, 0.1)], 1 + x**2)
    assert model.rank_ == 3
    model.fit(np.c_[x, rare | (x > 1), np.full(5000, 0.1)], 1 + x**2 + 3 * (rare | (x > 1)))
    assert_allclose(coefficients(model), [1, 0, 3, 0, 1, 0, 0, 0, 0, 0], 0, 1e-12)
    line = PolynomialRegression(4).fit([[1.0], [3.0], [3.0]], [0, 1, 3])
    assert_allclose(coefficients(line), [-1, 1, 0, 0, 0], 0, 1e-15)


@pytest.mark.parametrize("alpha", [1e-9, 1])
def test_a_penalty_shares_a_slope_among_equal_monomials(alpha, rng):
    X, y = np.c_[rng.normal(size=40), rng.random(40) < 0.5, np.full(40, 3.0)], rng.normal(size=40)
    assert_allclose(
        coefficients(PolynomialRegression(3, alpha).fit(X, y)), exact(X, y, 3, alpha)[0], 0, 1e-9
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_celsius_beside_kelvin(dtype, rng):
    celsius = rng.normal(15, 3, (150, 1))
    X, y = np.c_[celsius, celsius + 273.15].astype(dtype), rng.normal(size=150)
    model = PolynomialRegression(3).fit(X, y)
    assert model.rank_ == 3
    assert_allclose(
        model.predict(X), PolynomialRegression(3).fit(celsius, y).predict(celsius), 0, 1e-4
    )


def test_more_terms_than_rows(rng):
    X, y = rng.normal(size=(50, 20)), rng.normal(size=50)
    model = PolynomialRegression(3).fit(X, y)
    assert_allclose(model.predict(X), y, 0, 1e-10)
    terms = PolynomialFeatures(3).fit_transform(X)
    assert_allclose(terms @ coefficients(model), y, 0, 1e-10)


@pytest.mark.parametrize("offset", [0, 100])
def test_more_terms_than_rows_with_a_penalty(offset, rng):
    X, y, weights = rng.normal(offset, 1, (40, 13)), rng.normal(size=40), rng.integers(0, 3, 40)
    model = PolynomialRegression(3, 30).fit(X, y, weights)
    coef, fitted = polynomial_regression(X, y, 3, alpha=30, sample_weight=weights)
    assert_allclose(model.predict(X), fitted, 0, 1e-8)
    assert_allclose(model.coef_, coef[1:], 0, 1e-7 * abs(coef[1:]).max())


@pytest.mark.parametrize("unit", [1e-60, 1e60])
def test_units_do_not_matter(unit, rng):
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    model, other = PolynomialRegression(3).fit(X, y), PolynomialRegression(3).fit(X * [unit, 1], y)
    assert_allclose(other.coef_ * unit ** model.powers_[:, 0], model.coef_, 1e-10)


def test_layouts_and_threads_give_the_same_bits(many_cores, rng):
    X, y = rng.normal(size=(20_001, 4)).astype(np.float32).astype(float), rng.normal(size=20_001)
    expected = PolynomialRegression(3, n_jobs=1).fit(X, y)
    for same in X, np.asfortranarray(X), np.repeat(X, 2, axis=1)[:, ::2], X.astype(np.float32):
        model = PolynomialRegression(3, n_jobs=3).fit(same, y)
        assert_array_equal(model.coef_, expected.coef_)
        assert_array_equal(pickle.loads(pickle.dumps(model)).predict(same), expected.predict(X))


def test_the_terms_are_never_held_whole(monkeypatch, rng):
    X, y = rng.normal(size=(50_000, 6)), rng.normal(size=50_000)
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 6 * 2**20)  # the terms would take 32 MiB
    tracemalloc.start()
    model = PolynomialRegression(3, n_jobs=2).fit(X, y)
    assert model.score(X, y) > 0
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**21


@pytest.mark.parametrize(("columns", "degree"), [(50, 10), (1, 10**9), (3000, 10**6)])
def test_too_many_terms_are_refused_at_once(columns, degree):
    with pytest.raises(MemoryError, match="terms"):
        PolynomialRegression(degree).fit(np.eye(2, columns), [0, 1])


@pytest.mark.parametrize("alpha", [0, 1])
def test_bad_input_is_named_and_changes_nothing(alpha, rng):
    X, y = pd.DataFrame(rng.normal(size=(5000, 2)), columns=["age", "dose"]), rng.normal(size=5000)
    model = PolynomialRegression(2, alpha).fit(X, y)
    before = model.predict(X)
    for row in 0, 17:
        broken = X.copy()
        broken.loc[row, "dose"] = np.nan
        for call in model.predict, lambda X: model.fit(X, y):
            with pytest.raises(ValueError, match=f"NaN in column 'dose', row {row}"):
                call(broken)
    with pytest.raises(ValueError, match="y has infinity in row 3"):
        model.fit(X, np.where(np.arange(5000) == 3, np.inf, y))
    with pytest.raises(ValueError, match=r"overflowed.*Rescale"):
        model.fit(X * 1e-200, y)
    with pytest.raises(TypeError, match="sparse"):
        model.fit(sp.csr_array(X), y)
    assert_array_equal(model.predict(X), before)


@pytest.mark.parametrize("settings", [{"degree": -1}, {"degree": 2.5}, {"alpha": -1}])
def test_bad_parameters(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        PolynomialRegression(**settings).fit([[0], [1]], [0, 1])
