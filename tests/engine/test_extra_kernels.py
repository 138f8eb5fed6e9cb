"""The ordinal and Huber losses, and Firth's penalty, against the reference."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from support import LAYOUTS, linear_scores, raw_columns

from fastreg import reference
from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

SHAPES = [(9, 1, "C"), (131, 7, "Fortran"), (300, 13, "CSR"), (601, 3, "C float32")]
each_link = pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])


def some_weights(rng, rows):
    return rng.random(rows) * (np.arange(rows) % 5 != 1) if rows % 2 else None


def engine_problem(X, y, weights, loss, offset=None, **options):
    return _core.Problem(_core.Data(read_features(X).design, y, weights, offset), loss, **options)


def both_derivatives(rng, shape, draw_y, loss, extras, engine_extras, name, **options):
    """The value, gradient and Hessian from the engine, and then from the reference."""
    rows, columns, layout = shape
    X, w, y = raw_columns(rng, rows, columns), some_weights(rng, rows), draw_y(rows)
    Z, centre, scale = reference.linear.standardise(X, 0, w, True)
    at = np.zeros((1 + len(extras), 1 + columns))
    at[0], at[1:, 0] = rng.normal(size=1 + columns) / np.sqrt(1 + columns) / 2, extras
    user = np.r_[at[0, 0] - at[0, 1:] / scale @ centre, at[0, 1:] / scale, engine_extras]
    problem = engine_problem(LAYOUTS[layout](X), y, w, name, extras=len(extras), **options)
    v = rng.normal(size=len(user))
    value, out = problem.probe(new_run(None), user, v, False)
    matrix = out[4:] + np.triu(out[4:], 1).T
    assert_allclose(out[2], matrix.diagonal(), 1e-9, 1e-12)
    assert_allclose(out[3], matrix @ v, 1e-9, 1e-12)
    # The reference gives each extra a row of slopes.
    own, rest = np.r_[: 1 + columns, 1 + columns : at.size : 1 + columns], (loss, at, Z, y, 0, w)
    gradient, hessian = reference.gradient(*rest).ravel(), reference.hessian(*rest)
    return (value, out[1], matrix), (
        reference.cost(*rest),
        gradient[own],
        hessian[np.ix_(own, own)],
    )


@each_link
@pytest.mark.parametrize("classes", [2, 3, 7])
def test_ordinal_derivatives(link, classes, isa, rng):
    distances, loss = np.arange(1, classes - 1) ** 1.2 / 4, reference.ordinal_loss(link)

    def draw(rows):
        return 1.0 * (np.arange(rows) // (1 + (rows > 100)) % classes)

    for shape in SHAPES[classes > 3 :]:
        found = both_derivatives(rng, shape, draw, loss, distances, distances, "ordinal", link=link)
        for own, right in zip(*found, strict=True):
            assert_allclose(own, right, 1e-9, 1e-10)


@each_link
@pytest.mark.parametrize("z", [-6, -0.2, 0.6, 30, 500])
def test_ordinal_tails_keep_their_digits(link, z, isa):
    F = {
        "logit": lambda u: 1 / (1 + mpmath.exp(-u)),
        "probit": mpmath.ncdf,
        "cloglog": lambda u: -mpmath.expm1(-mpmath.exp(u)),
    }[link]
    with mpmath.workdps(900):
        edges = [0, *(F(mpmath.mpf(t) - z) for t in (0, 0.5, 1.5)), 1]
        right = [float(-mpmath.log(edges[y + 1] - edges[y])) for y in range(4)]
    for y in range(4):
        problem = engine_problem(
            np.zeros((1, 1)), np.full(1, 1.0 * y), None, "ordinal", extras=2, link=link
        )
        assert_allclose(problem.cost(new_run(None), [z, 0], [0.5, 1.5]), right[y], 1e-11, 1e-300)


def test_thresholds_out_of_order_are_out_of_range(isa):
    problem = engine_problem(np.zeros((1, 1)), np.zeros(1), None, "ordinal", extras=2, link="logit")
    assert problem.cost(new_run(None), [0, 0], [1, 0.5]) == np.inf


def test_huber_derivatives(isa, rng):
    scale, loss = 0.8, reference.huber_loss(1.35)
    for shape in SHAPES[1:]:
        own, right = both_derivatives(
            rng, shape, rng.standard_normal, loss, [scale], [np.log(scale)], "huber", parameter=1.35
        )
        by_log = np.r_[np.ones(1 + shape[1]), scale]
        assert_allclose(own[0], right[0], 1e-11)
        assert_allclose(own[1], right[1] * by_log, 1e-9, 1e-11)
        # The engine adds a little curvature, and takes none away.
        added = np.linalg.eigvalsh(own[2] - right[2] * by_log * by_log[:, None])
        assert added.min() > -1e-12 and added.max() < 0.1


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("family", "loss", "link"),
    [
        ("binomial", "logistic", "logit"),
        ("binomial", "binomial", "logit"),
        ("poisson", "poisson", "log"),
    ],
)
def test_firth_fits_and_tests(family, loss, link, intercept, isa, rng):
    for rows, columns, layout in (31, 1, "C"), (61, 4, "Fortran"), (100, 9, "CSR"):
        X, w = raw_columns(rng, rows, columns), some_weights(rng, rows)
        X[:, -1] -= 2999
        z, offset = linear_scores(rng, X)[:, 0], rng.normal(size=rows) / 3
        trials = 1 if loss == "logistic" else 3
        y = (
            1.0 * rng.poisson(np.exp(z / 2))
            if link == "log"
            else rng.binomial(trials, expit(z)) / trials
        )
        problem = engine_problem(
            LAYOUTS[layout](X), y, w, loss, offset, link=link, intercept=intercept, firth=True
        )
        found, rest = (
            problem.fit(new_run(None), None, "auto", 1e-10, 200, None),
            (X, y, family, offset, w, intercept),
        )
        best = reference.fit_firth(*rest)
        assert found["outcome"] == "converged"
        assert_allclose((found["coef"][0] - best)[1:] * X.std(axis=0), 0, atol=1e-6)
        statistics = problem.firth_tests(new_run(None), found["coef"], 1e-10, 200)
        assert np.isnan(statistics[0]) != intercept
        for j in {int(not intercept), columns}:
            costs = [reference.firth_cost(c, *rest) for c in (reference.fit_firth(*rest, j), best)]
            assert_allclose(statistics[j], 2 * (costs[0] - costs[1]), 1e-6, 1e-7)
