"""The quantile solver against a linear program."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS, raw_columns

from fastreg import reference
from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run


def solve(X, y, quantile=0.5, alpha=0.0, weights=None, intercept=True, n_jobs=None):
    data, l1 = _core.Data(read_features(X).design, y, weights), np.full(X.shape[1], float(alpha))
    coef, _, optimal, _ = _core.fit_quantile(
        new_run(n_jobs), data, quantile, intercept, l1, None, 0
    )
    assert optimal
    return coef


def assert_optimal(coef, X, y, quantile=0.5, alpha=0.0, weights=None, intercept=True):
    best = reference.fit_quantile(X, y, quantile, alpha, weights, intercept)
    own, least = (reference.quantile_cost(c, X, y, quantile, alpha, weights) for c in (coef, best))
    rounding = 1e-13 * (1 + np.abs(y).mean() + (np.abs(X) @ np.abs(coef[1:])).mean())
    assert own <= least * (1 + 1e-10) + rounding


def degenerate_case(seed, sizes):
    """Ties in X and y, dependent columns, exact fits, heavy tails and uneven weights."""
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice(sizes), rng.choice([1, 2, 3, 8])
    normal = rng.normal(size=(rows, columns))
    X = [
        normal,
        rng.integers(0, 3, normal.shape) * 1.0,
        np.eye(columns + 1)[np.minimum(rng.zipf(2.5, rows) - 1, columns)][:, 1:],
        normal * 10 ** rng.uniform(-3, 3, columns) + 100,
        rng.standard_cauchy(normal.shape),
        np.column_stack([normal, 2 * normal[:, 0]]),
        np.vander(rng.uniform(20, 60, rows), 6)[:, :-1],
    ][rng.integers(7)]
    z, noise = X / (X.std(axis=0) + 1e-9) @ rng.normal(size=X.shape[1]), rng.normal(size=rows)
    y = [
        z + noise,
        np.round(z + noise),
        rng.integers(0, 3, rows) * 1.0,
        np.maximum(z - z.mean() + noise - 1, 0),
        z + rng.standard_cauchy(rows),
        z + (rng.random(rows) < 0.3) * noise,
    ][rng.integers(6)]
    counts = np.r_[1.0, rng.integers(0, 4, rows - 1)]
    weights = [None, None, counts, np.exp(2 * rng.normal(size=rows))][rng.integers(4)]
    quantile, alpha = (
        rng.choice([0.5, 0.5, 0.25, 0.9, 0.01]),
        rng.choice([0, 0, 0, 1e-4, 0.01, 0.1]),
    )
    return X, y, quantile, alpha, weights, rng.random() < 0.85


@pytest.mark.parametrize("seeds", range(0, 200, 50))
def test_degenerate_cases(isa, seeds):
    for seed in range(seeds, seeds + 50):
        case = degenerate_case(seed, [1, 2, 5, 10, 30, 100])
        assert_optimal(solve(*case), *case)


@pytest.mark.parametrize("seed", range(16))
def test_degenerate_cases_in_a_band(seed):
    case = degenerate_case(seed, [5000])
    assert_optimal(solve(*case), *case)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [61, 20_000])
def test_every_layout_gives_the_same_vertex(rng, layout, rows):
    X = raw_columns(rng, rows, 4)
    y = X[:, 0] + rng.standard_t(3, rows)
    coef = solve(LAYOUTS[layout](X), y, 0.8)
    assert_allclose(coef, solve(X, y, 0.8), 1e-8)
    assert np.count_nonzero(np.abs(y - coef[0] - X @ coef[1:]) < 1e-9) == 5


def test_a_band_gives_what_all_rows_give(rng):
    """CSC cannot pick out rows, so it is solved whole."""
    level = np.minimum(rng.zipf(3, 60_000), 12)
    X = np.column_stack([rng.lognormal(size=60_000), level[:, None] == np.arange(2, 13)])
    y = 10 * level + X[:, 0] * rng.standard_t(2, 60_000)
    for quantile in 0.02, 0.5:
        assert_allclose(solve(X, y, quantile), solve(LAYOUTS["CSC"](X), y, quantile), 1e-9)


def test_of_several_optima_it_takes_the_lower_quantile(rng):
    groups, y = np.repeat(np.arange(4), [4, 8, 12, 400]), rng.normal(size=424)
    X = np.eye(4)[groups][:, 1:]
    for quantile in 0.25, 0.5:
        coef = solve(X, y, quantile)
        right = [np.quantile(y[groups == g], quantile, method="inverted_cdf") for g in range(4)]
        assert_allclose(coef[0] + np.r_[0, coef[1:]], right, atol=1e-12)


def test_a_tie_does_not_depend_on_order_or_repeats(rng):
    X = np.array([[a, b] for a in (0.0, 1) for b in (0.0, 1)] * 6)
    y, order = rng.normal(size=24), rng.permutation(48)
    repeated = solve(np.tile(X, (2, 1))[order], np.tile(y, 2)[order])
    assert_allclose(repeated, solve(X, y, weights=np.full(24, 2.0)), atol=1e-12)


def test_the_size_of_an_outlier_does_not_matter(rng):
    X, y = rng.normal(size=(301, 3)), rng.normal(size=301)
    near, far = (solve(X, np.r_[y[:-5], np.full(5, size)]) for size in (100, 1e14))
    assert_allclose(far, near, atol=1e-12)


@pytest.mark.parametrize("unit", [1e-120, 1e120])
def test_units_do_not_matter(rng, unit):
    X, y = rng.normal(size=(101, 3)), rng.normal(size=101)
    assert_allclose(solve(X / unit, y * unit), solve(X, y) * [unit, *[unit**2] * 3], 1e-11)


def test_the_same_bits_on_any_number_of_threads(rng, many_cores):
    X, y = rng.normal(size=(50_000, 8)), rng.standard_t(2, 50_000)
    assert_array_equal(solve(X, y, 0.7, n_jobs=1), solve(X, y, 0.7, n_jobs=5))
