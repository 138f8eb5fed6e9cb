"""LocallyWeightedRegression against the reference, exact arithmetic and published values."""

import json
import pickle
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg import LocallyWeightedRegression as Local
from fastreg import verify
from fastreg._solvers.local_bandwidth import left_out_errors
from fastreg.reference.local import bisquare_weights, local_regression

KERNELS = "gaussian", "tricube"

SHAPES = {
    "normal": lambda rng, size: rng.normal(size=size),
    "skewed": lambda rng, size: np.exp(1.5 * rng.normal(size=size)),
    "tied": lambda rng, size: np.round(4 * rng.normal(size=size)),
    "timestamps": lambda rng, size: 1.75e9 + rng.uniform(0, 1000, size),
    "clusters": lambda rng, size: rng.integers(0, 4, size) + 0.01 * rng.normal(size=size),
}


def wave(rng, X):
    return np.sin(2 * (X - X.mean(axis=0)) / X.std(axis=0)).sum(axis=1) + rng.normal(0, 0.3, len(X))


def check(X, y, queries, weights=None, **settings):
    """Values, slopes and the variance factor all match the reference."""
    model = Local(**settings).fit(X, y, weights)
    expected = local_regression(X, y, queries, sample_weight=weights, **settings)
    assert_allclose(
        model.predict(queries) - y.mean(), expected.values - y.mean(), 1e-9, 1e-9 * y.std()
    )
    slopes = expected.slopes * X.std(axis=0)
    errors = abs(model.predict_slopes(queries) * X.std(axis=0) - slopes).max(axis=1)
    assert (errors <= 1e-7 * (y.std() + abs(slopes).max(axis=1))).all()

    variance = np.empty(len(queries))
    model._evaluate(model._read_like_fit(queries), variance=variance)
    counts = np.ones(len(y)) if weights is None else np.where(weights, weights, 1)
    assert_allclose(variance, (expected.smoother**2 / counts).sum(axis=1), 1e-7)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("columns", [1, 2, 3])
def test_matches_the_reference(columns, kernel, degree, isa):
    rng = np.random.default_rng([columns, degree])
    for draw in SHAPES.values():
        X = draw(rng, (rng.integers(20, 700), columns))
        y = wave(rng, X)
        queries = np.r_[
            draw(rng, (7, columns)), X[:2], X.max(axis=0, keepdims=True) + X.std(axis=0)
        ]
        weights = rng.integers(0, 4, len(X)) * rng.choice([1, 0.37]) if rng.random() < 0.5 else None
        settings = {"kernel": kernel, "degree": degree}
        check(X, y, queries, weights, tau=X.std(axis=0) * 10 ** rng.uniform(-1, 0.5), **settings)
        check(X, y, queries, weights, span=10 ** rng.uniform(-1.3, 0), **settings)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("settings", [{"tau": 0.05}, {"span": 0.2, "kernel": "tricube"}])
def test_series_over_a_deep_tree(settings, degree, isa, rng):
    X = rng.normal(size=(6001, 1))
    queries = np.r_[rng.normal(0.3, 0.01, 9), -4.5, -1, 2.9, 5][:, None]
    check(X, wave(rng, X), queries, degree=degree, **settings)


@pytest.mark.parametrize("settings", [{"tau": 0.4}, {"span": 0.05, "kernel": "tricube"}])
def test_full_groups_of_queries(settings, isa, rng):
    X = rng.normal(size=(1500, 2))
    check(X, wave(rng, X), rng.normal(size=(71, 2)), **settings)


@pytest.mark.parametrize(("rows", "columns"), [(300, 13), (9, 40), (290, 270)])
def test_many_columns(rows, columns, isa, rng):
    X = rng.normal(size=(rows, columns))
    check(X, wave(rng, X), rng.normal(size=(1 if columns > 99 else 5, columns)), tau=columns**0.5)


@pytest.mark.parametrize("degree", [1, 2])
def test_indicators(degree, isa, rng):
    X = np.c_[rng.normal(size=900), np.eye(3)[rng.integers(0, 3, 900)], rng.random(900) < 0.3]
    check(X, wave(rng, X), X[:12], tau=X.std(axis=0) * [0.3, 0.8, 0.8, 0.8, 0.3], degree=degree)


@pytest.mark.parametrize("seed", range(8))
def test_indicators_that_only_light_rows_tell_apart(seed, isa):
    rng = np.random.default_rng(seed)
    X = np.c_[rng.normal(size=150), np.eye(3)[rng.integers(0, 3, 150)], rng.random((150, 2)) < 0.3]
    queries = np.r_[X[:2], rng.permuted(X, axis=0)[:4]]
    check(X, wave(rng, X), queries, tau=X.std(axis=0) * rng.uniform(0.2, 0.5), degree=2)


@pytest.mark.parametrize("light", [1e-8, 1e-13, 1e-16])
@pytest.mark.parametrize("rows", [40, 3000])
def test_a_group_of_light_rows_gets_its_own_fit(light, rows, isa, rng):
    """The indicators are equal but in those rows, which so have a line of their own."""
    x, group = rng.normal(size=rows), np.arange(rows) % 3
    X, y = np.c_[x, group > 0, group > 1], rng.normal(size=rows)
    weights = np.where(group == 1, light, 1)
    terms = np.c_[np.eye(3)[group], np.eye(3)[group] * x[:, None], x**2]
    square = np.linalg.lstsq(terms * weights[:, None] ** 0.5, y * weights**0.5, 0)[0][-1]
    line = np.polyfit(x[group == 1], (y - square * x**2)[group == 1], 1)
    model = Local(1e20, degree=2).fit(X, y, weights)
    assert_allclose(model.predict([[0.5, 1, 0]]), np.polyval([square, *line], 0.5), 0, 1e-9)


def test_collinear_columns_over_several_blocks(isa, rng):
    x = rng.normal(15, 8, (5000, 1))
    X, y = np.c_[x, x + 273.15], wave(rng, x)
    check(X, y, X[:4], tau=3.0)
    alone = Local(3 / 2**0.5).fit(x, y).predict(x[:4])
    assert_allclose(Local(3).fit(X, y).predict(X[:4]), alone, 1e-9)


@pytest.mark.parametrize("query", [[0.5, 0.5], [1.6, 0.2], [-2, 3]])
def test_steeply_falling_weights_against_exact_arithmetic(query, isa, rng):
    X, y, tau = rng.random((30, 2)), rng.normal(size=30), 0.12
    with mpmath.workdps(400):
        terms = mpmath.matrix(
            [[1, a - query[0], b - query[1]] for a, b in mpmath.matrix(X).tolist()]
        )
        weights = [mpmath.exp(-(u**2 + v**2) / (2 * tau**2)) for _, u, v in terms.tolist()]
        left = terms.T * mpmath.diag(weights)
        exact = [float(b) for b in mpmath.lu_solve(left * terms, left * mpmath.matrix(y))]
    model = Local(tau).fit(X, y)
    assert_allclose(np.r_[model.predict([query]), model.predict_slopes([query])[0]], exact, 1e-9)


@pytest.mark.parametrize("unit", [1e-150, 1.0, 1e9, 1e150])
def test_queries_in_a_gap(unit):
    x = np.r_[np.linspace(0, 1, 21), np.linspace(9, 10, 21)]
    model = Local(0.1 * unit).fit(x[:, None] * unit, (3 + 2 * x) * unit)
    queries = np.array([5, 4.5, 4, 0, -5])
    assert_allclose(model.predict(queries[:, None] * unit) / unit, 3 + 2 * queries, 1e-10)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("columns", [1, 2])
def test_far_from_the_data_the_nearest_row_decides(kernel, columns, rng):
    X, y = rng.random((200, columns)), rng.normal(size=200)
    X[0], X[1] = -0.1, 1.1
    model = Local(0.05, kernel).fit(X, y)
    for distance in 1e3, 1e7 if kernel == "tricube" else 1e300:
        assert_array_equal(model.predict(np.outer([-distance, distance], np.ones(columns))), y[:2])
    assert_array_equal(Local(1e-200, kernel).fit(X, y).predict(X + 1e-9), y)


@pytest.mark.parametrize("settings", [{}, {"kernel": "tricube", "robust_iter": 1}])
@pytest.mark.parametrize("unit", [1e-280, 1e280])
@pytest.mark.parametrize("columns", [1, 2])
def test_extreme_sizes_of_x_y_and_weights(columns, unit, settings, rng):
    X, weights = rng.normal(size=(200, columns)).round(1), rng.uniform(1, 2, 200)
    y = wave(rng, X)
    expected = Local(**settings).fit(X, y, weights).predict(X)
    model = Local(**settings).fit(X * unit, y / unit, weights * unit)
    assert_allclose(model.predict(X * unit) * unit, expected, 0, 1e-8)


def test_a_huge_tau_gives_the_global_fit(rng):
    X, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    design = np.c_[np.ones(100), X]
    expected = design @ np.linalg.lstsq(design, y)[0]
    assert_allclose(Local(1e250).fit(X, y).predict(X), expected, 0, 1e-12)


@pytest.mark.parametrize("settings", [{}, {"tau": 1}, {"span": 1, "robust_iter": 1}])
def test_the_degree_drops_to_what_the_data_support(settings):
    model, queries = Local(degree=2, **settings), [[-1.0], [0.5], [3.0]]
    assert_allclose(model.fit([[2.0]], [7]).predict(queries), 7)
    assert_allclose(model.fit([[2.0], [2.0]], [6, 8]).predict(queries), 7)
    assert_allclose(
        model.fit([[0.0], [1.0], [1.0], [0.0]], [0, 2, 4, 2]).predict(queries), [-1, 2, 7]
    )


def test_rounding_in_x_is_no_slope():
    model = Local(0.01).fit([[0.3], [0.1 + 0.2], [9.0]], [1, 3, 0])
    assert_allclose(model.predict([[0.3], [0.32]]), 2)


def test_rows_that_tie_at_the_radius_all_count():
    x = np.arange(30) / 10
    model = Local(kernel="tricube", span=2 / 30).fit(x[:, None], x**2)
    assert_allclose(model.predict(x[1:, None] - 0.05), (x[1:] ** 2 + x[:-1] ** 2) / 2)


def test_constant_columns_change_nothing(rng):
    x = rng.normal(size=(80, 1))
    y, X = wave(rng, x), np.c_[np.full(80, 0.1), x]
    model = Local().fit(X, y)
    assert_array_equal(model.predict(X), Local().fit(x, y).predict(x))
    assert_array_equal(model.predict_slopes(X)[:, 0], 0)


@pytest.mark.parametrize("columns", [1, 3])
def test_a_quadratic_and_its_slopes_are_reproduced(columns, rng):
    X, queries = rng.normal(size=(400, columns)), rng.normal(size=(20, columns))
    model = Local(0.7, degree=2).fit(X, 5 + X.sum(axis=1) ** 2)
    total = queries.sum(axis=1)
    assert_allclose(model.predict(queries), 5 + total**2, 1e-10)
    assert_allclose(model.predict_slopes(queries), np.outer(2 * total, np.ones(columns)), 0, 1e-9)


@pytest.mark.parametrize("settings", [{}, {"kernel": "tricube", "span": 0.3, "robust_iter": 2}])
@pytest.mark.parametrize(("rows", "columns"), [(150, 1), (1800, 2)])
def test_weights_order_and_units_do_not_matter(rows, columns, settings, rng):
    X, queries = rng.normal(size=(rows, columns)), rng.normal(size=(20, columns))
    y, counts = wave(rng, X), rng.integers(0, 4, rows)
    values, std = Local(**settings).fit(X, y, counts).predict(queries, return_std=True)
    repeats, unit = rng.permutation(np.repeat(np.arange(rows), counts)), [1e6, 1e-3][:columns]
    other = Local(**settings).fit(X[repeats] * unit, y[repeats] * 1e-8)
    assert_allclose(
        other.predict(queries * unit, return_std=True), [values * 1e-8, std * 1e-8], 1e-8
    )


class TestAutomaticBandwidth:
    @pytest.mark.parametrize("kernel", KERNELS)
    @pytest.mark.parametrize("columns", [1, 2])
    def test_left_out_fits_match_a_refit(self, kernel, columns, isa, rng):
        X = rng.normal(size=(150, columns))
        smoother = Local(0.5, kernel).fit(X, wave(rng, X), rng.integers(1, 4, 150))._smoother()
        table, chosen = smoother.table, [*range(0, 150, 13), 149]
        values = smoother.values(table.x[:, chosen].copy(), None, left_out=np.array(chosen))
        for i, value in zip(chosen, values, strict=True):
            weights = np.where(np.arange(150) == i, 0, table.weights)
            refit = Local(0.5, kernel).fit(table.x.T, table.y, weights)
            assert_allclose(value, refit.predict(table.x.T[[i]]), 1e-8)

    def test_it_has_the_least_leave_one_out_error(self, rng):
        X = rng.random((60, 2)) * [1, 1000]
        y = wave(rng, X)

        def error(tau):
            fits = (Local(tau).fit(X, y, np.arange(60) != i).predict(X[[i]])[0] for i in range(60))
            return ((y - list(fits)) ** 2).sum()

        tau = Local().fit(X, y).tau_
        assert_allclose(tau / X.std(axis=0), tau[0] / X[:, 0].std())
        assert error(tau) < min(error(tau * factor) for factor in (0.5, 0.85, 1.18, 2, 10))

    def test_duplicates_and_weights_do_not_shrink_it(self, rng):
        X = rng.random((100, 1))
        y = wave(rng, X)
        tau = Local().fit(X, y).tau_
        assert_allclose(Local().fit(np.tile(X, (5, 1)), np.tile(y, 5)).tau_, tau)
        assert_allclose(Local().fit(X, y, np.full(100, 1e-3)).tau_, tau)

    @pytest.mark.parametrize("is_binary", [False, True])
    def test_nor_does_a_resample(self, is_binary, rng):
        X = rng.uniform(0, 4, (400, 1)).round(3)
        y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.7, 400)
        y, counts = y > 0 if is_binary else y, rng.integers(1, 30, 400)
        assert Local().fit(X, y, counts).tau_ > Local().fit(X, y).tau_ / 2

    @pytest.mark.parametrize("settings", [{}, {"kernel": "tricube"}, {"degree": 0}, {"degree": 2}])
    @pytest.mark.parametrize("kind", ["amounts", "counts", "yes or no"])
    @pytest.mark.parametrize(
        "levels", [[1, 8, 1], [7, 7, 7, 7, 7, 2, 7, 7, 7, 7], [0, 0, 0, 9, 10, 10]], ids=len
    )
    def test_it_follows_a_few_x_with_many_rows(self, levels, kind, settings, rng):
        years, truth = 2015.0 + np.arange(len(levels))[:, None], np.repeat(levels, 200)
        X, y = (
            years.repeat(200, axis=0),
            {
                "amounts": rng.normal(truth),
                "counts": rng.poisson(truth),
                "yes or no": 10 * (rng.random(len(truth)) < truth / 10),
            }[kind],
        )
        model = Local(**settings).fit(X, y)
        assert_allclose(model.predict(years), y.reshape(-1, 200).mean(axis=1), atol=0.5)
        assert verify(model, X, y)
        assert_allclose(Local(**settings).fit(np.tile(X, (3, 1)), np.tile(y, 3)).tau_, model.tau_)
        table, counts = np.unique(np.c_[X, y], axis=0, return_counts=True)
        assert_allclose(Local(**settings).fit(table[:, :1], table[:, 1], counts).tau_, model.tau_)
        assert_allclose(Local(**settings).fit(X, y, np.full(len(y), 0.37)).tau_, model.tau_)

    def test_whole_survey_weights_are_not_a_huge_sample(self, rng):
        ages, weights = rng.integers(18, 80, (1500, 1)), rng.integers(500, 20_000, 1500)
        chance = 0.2 + ages[:, 0] / 150
        y = 1.0 * (rng.random(1500) < chance)
        model = Local().fit(ages, y, weights)
        assert_allclose(model.tau_, Local().fit(ages, y, weights / weights.mean()).tau_)
        assert np.abs(model.predict(ages) - chance).mean() < 0.04  # each age alone is 0.09 off

    @pytest.mark.parametrize("passes", [0, 2])
    def test_it_follows_the_cells_of_a_design(self, passes, rng):
        cells, means = np.indices((3, 4)).reshape(2, -1).T, rng.normal(0, 3, 12)
        model = Local(robust_iter=passes).fit(
            cells.repeat(100, axis=0), rng.normal(means.repeat(100))
        )
        assert_allclose(model.predict(cells), means, atol=0.4)

    def test_it_still_smooths_over_a_few_x(self, rng):
        X = np.arange(10.0).repeat(50)[:, None]
        taus = [Local().fit(X, rng.normal(X[:, 0])).tau_[0] for _ in range(9)]
        assert np.median(taus) > 2

    def test_errors_of_left_out_observations_match_refits(self, rng):
        X, y = np.arange(5.0).repeat(4)[:, None], rng.normal(size=20)
        refits = [Local(0.8).fit(X, y, np.arange(20) != i).predict(X[[i]])[0] for i in range(20)]
        smoother, leverage, by_point = (
            Local(0.8).fit(X, y)._smoother(),
            np.empty(5),
            y.reshape(5, 4),
        )
        values = smoother.values(smoother.table.x, None, left_out=np.arange(5), leverage=leverage)
        errors = left_out_errors(
            by_point.mean(1) - values, 4 * leverage, np.full(5, 4), by_point.std(1)
        )
        assert_allclose(errors + by_point.var(1), ((y - refits) ** 2).reshape(5, 4).mean(1))

    @pytest.mark.parametrize("degree", [0, 1, 2])
    @pytest.mark.parametrize("kernel", KERNELS)
    @pytest.mark.parametrize("columns", [1, 2, 3])
    def test_widened_fits_match_the_reference(self, columns, kernel, degree, isa):
        rng = np.random.default_rng([columns, degree])
        for draw in SHAPES.values():
            X = draw(rng, (rng.choice([12, 90, 400]), columns))
            y = wave(rng, X) if rng.random() < 0.7 else 1.0 * (wave(rng, X) > 0)
            weights = rng.integers(1, 4, len(X)) * rng.choice([1, 0.37])
            queries = np.r_[X[:3], rng.uniform(X.min(0), X.max(0) + X.std(0), (9, columns))]
            settings = {"kernel": kernel, "degree": degree}
            model = Local(**settings).fit(X, y, weights)
            settings.update(
                tau=model.tau_, widening=model.widening_, n_neighbors=model.n_neighbors_
            )
            expected = local_regression(X, y, queries, sample_weight=weights, **settings).values
            assert_allclose(model.predict(queries), expected, 1e-9, 1e-9 * y.std())

    @pytest.mark.parametrize("settings", [{}, {"kernel": "tricube"}, {"robust_iter": 2}])
    @pytest.mark.parametrize("seed", range(4))
    def test_the_curve_stays_near_the_data_in_a_thin_tail(self, seed, settings):
        rng = np.random.default_rng(seed)
        X = np.exp(rng.normal(size=(5000, 1)))
        y = np.tanh(3 * X[:, 0]) + rng.normal(0, 0.1, 5000)
        grid = np.linspace(X.min(), X.max(), 2000)
        model = Local(**settings).fit(X, y)
        assert_allclose(model.predict(grid[:, None]), np.tanh(3 * grid), atol=0.3)
        assert verify(model, X, y)

    @pytest.mark.parametrize("kernel", KERNELS)
    @pytest.mark.parametrize(
        ("doses", "means"),
        [([0, 1, 10, 100, 1000], [0, 1, 5, 9, 10]), ([0, 1, 2, 10, 11], [5, 0, 10, 10, 2])],
    )
    def test_and_between_uneven_doses(self, doses, means, kernel, rng):
        model = Local(kernel=kernel).fit(
            np.c_[np.repeat(doses, 100)], rng.normal(np.repeat(means, 100))
        )
        assert_allclose(model.predict(np.c_[doses]), means, atol=0.4)
        curve = model.predict(np.linspace(0, doses[-1], 1000)[:, None])
        assert curve.min() > -1 and curve.max() < (12 if kernel == "gaussian" else 14)

    def test_a_small_sample_without_noise_is_followed(self):
        x = np.linspace(0, 6, 20)
        assert_allclose(
            Local().fit(x[:, None], np.sin(x)).predict(x[:, None]), np.sin(x), atol=0.05
        )

    def test_one_from_release_0_3_0_does_not_widen(self):
        path = Path(__file__).parents[1] / "stored" / "local" / "thin-tail.pickle"
        model, grid, expected = pickle.loads(path.read_bytes())
        assert_allclose(model.predict(grid, return_std=True), expected, 1e-7)
        assert model.widening_ == 0

    @pytest.mark.parametrize("rows", [3000, 40_000])
    def test_it_finds_fine_detail(self, rows, rng):
        X = rng.random((rows, 1))
        truth = np.sin(300 * X[:, 0])
        assert np.std(Local().fit(X, truth + rng.normal(0, 0.2, rows)).predict(X) - truth) < 0.08

    def test_isolated_rows_are_not_missed_by_the_sample(self, rng, monkeypatch):
        X = rng.standard_t(3, (2500, 2))
        y = np.tanh(X).prod(axis=1) + rng.normal(0, 0.1, 2500)
        sampled = Local().fit(X, y).tau_
        monkeypatch.setattr("fastreg._solvers.local_bandwidth.BANDWIDTH_SAMPLE", (2500, 2500))
        assert_allclose(sampled, Local().fit(X, y).tau_, 0.2)


class TestRobustPasses:
    @pytest.mark.parametrize("settings", [{"tau": 0.6}, {"kernel": "tricube", "span": 0.4}])
    @pytest.mark.parametrize("columns", [1, 2])
    def test_matches_the_reference(self, columns, settings, rng):
        X = rng.normal(size=(90, columns)).round(1)
        y, counts = wave(rng, X) + 9 * (rng.random(90) < 0.1), rng.integers(1, 3, 90)
        settings, robust = {**settings, "sample_weight": counts}, None
        for _ in range(2):
            fitted = local_regression(X, y, X, robust_weights=robust, **settings).values
            robust = bisquare_weights(y, fitted, counts)
        expected = local_regression(X, y, X, robust_weights=robust, **settings).values
        del settings["sample_weight"]
        model = Local(robust_iter=2, **settings).fit(X, y, counts)
        assert_allclose(model.robust_weights_, robust, 0, 1e-9)
        assert_allclose(model.predict(X), expected, 0, 1e-8)

    @pytest.mark.parametrize("passes", [2, 3, 4])
    @pytest.mark.parametrize("slope", [0, 0.3])
    @pytest.mark.parametrize("span", [0.1, 0.3, 0.7])
    def test_one_outlier_on_an_exact_line(self, span, slope, passes):
        x = np.arange(100.0)
        y = 2 + slope * x + 50 * (x == 40)
        model = Local(kernel="tricube", span=span, robust_iter=passes).fit(x[:, None], y)
        assert_allclose(model.predict(x[:, None]), 2 + slope * x, 0, 1e-9)

    def test_a_flat_majority_does_not_reject_the_signal(self, rng):
        x = np.arange(500.0)
        truth = np.maximum(x - 350, 0) / 10
        y = truth + (x > 350) * rng.normal(0, 0.2, 500)
        model = Local(kernel="tricube", span=0.06, robust_iter=3).fit(x[:, None], y)
        assert_allclose(model.predict(x[:, None]), truth, 0, 0.3)
        assert np.mean(model.robust_weights_[x > 350]) > 0.7

    def test_exact_data_keep_every_row(self):
        x = np.linspace(0, 1, 50)
        model = Local(kernel="tricube", span=0.3, robust_iter=3).fit(x[:, None], 1e6 + x / 3)
        assert_array_equal(model.robust_weights_, 1)

    @pytest.mark.parametrize("size", [30, 1e12])
    def test_outliers_do_not_spoil_the_automatic_bandwidth(self, size, rng):
        X = rng.uniform(0, 10, (600, 1))
        y = np.sin(X[:, 0]) + rng.normal(0, 0.1, 600) + size * (np.arange(600) < 6)
        assert np.std(Local(robust_iter=3).fit(X, y).predict(X) - np.sin(X[:, 0])) < 0.05


class TestStandardErrors:
    @pytest.mark.parametrize("settings", [{"tau": 0.5}, {"kernel": "tricube", "span": 0.4}])
    @pytest.mark.parametrize("columns", [1, 2])
    def test_matches_the_smoother_matrix(self, columns, settings, isa, rng):
        X, queries = rng.normal(size=(70, columns)).round(1), rng.normal(size=(5, columns))
        y = wave(rng, X)
        rest = np.eye(70) - local_regression(X, y, X, **settings).smoother
        noise = np.sqrt(((rest @ y) ** 2).sum() / (rest**2).sum())
        norms = np.linalg.norm(local_regression(X, y, queries, **settings).smoother, axis=1)
        assert_allclose(Local(**settings).fit(X, y).predict(queries, True)[1], noise * norms, 1e-8)

    @pytest.mark.parametrize(("columns", "passes"), [(1, 0), (1, 2), (2, 0)])
    def test_they_measure_the_scatter_of_the_fit(self, columns, passes, rng):
        X, queries = rng.random((40_000 // columns**2, columns)), rng.random((1500, columns))
        model = Local([3e-4, 0.015][columns - 1], robust_iter=passes).fit(
            X, rng.normal(size=len(X))
        )
        values, std = model.predict(queries, return_std=True)
        assert 0.92 < np.std(values / std) < 1.08

    def test_an_interpolating_fit_has_none(self, rng):
        with pytest.raises(ValueError, match="degrees of freedom"):
            Local(1e-3).fit(np.arange(9.0)[:, None], rng.random(9)).predict([[1]], return_std=True)


class TestPublished:
    @staticmethod
    def load(data_dir, name):
        table = json.loads((data_dir / "published/published.json").read_text())["tables"][name]
        frame = pd.read_csv(data_dir / "published" / table["data"])
        return table, frame, np.array(table["printed"]["fitted"], dtype=float)

    @pytest.mark.parametrize("name", ["lowess_plain", "lowess_robust2"])
    def test_clevelands_check_values(self, name, data_dir):
        table, frame, printed = self.load(data_dir, name)
        model = Local(kernel="tricube", span=0.25, robust_iter=table["robust_iterations"])
        assert_allclose(model.fit(frame[["x"]], frame["y"]).predict(frame[["x"]]), printed, 0, 6e-4)

    def test_r_loess_on_cars(self, data_dir):
        table, frame, printed = self.load(data_dir, "loess_cars")
        model = Local(kernel="tricube", span=0.75, degree=2).fit(
            frame[["speed"]].values, frame["dist"]
        )
        assert_allclose(model.predict(np.c_[table["at"]]), printed, 0, 1e-6)
