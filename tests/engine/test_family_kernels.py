"""Each family's loss against the reference and exact arithmetic, on every instruction set."""

import mpmath
import numpy as np
import pytest
from family_support import draw_scores, draw_shares, draw_targets, each_case, mean_at, model_for
from numpy.testing import assert_allclose
from scipy.stats import dirichlet
from support import LAYOUTS, raw_columns

from fastreg import reference
from fastreg._data.dataset import Data
from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.families import read_family
from fastreg._problem.links import LINKS
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem, mean_deviance

SHAPES = [(9, 1, "C"), (131, 7, "Fortran"), (300, 13, "CSR"), (601, 3, "C float32")]


def some_weights(rng, rows):
    return rng.random(rows) * (np.arange(rows) % 5 != 1) if rows % 2 else None


def probed(problem, coef, v):
    value, out = problem.probe(new_run(None), coef, v, False)
    return value, out[1], out[2], out[3], out[4:] + np.triu(out[4:], 1).T


@each_case
def test_derivatives(case, isa, rng):
    family = model_for(case)._family()
    for rows, columns, layout in SHAPES:
        X, w = raw_columns(rng, rows, columns), some_weights(rng, rows)
        z = draw_scores(rng, case, X)
        y = draw_targets(rng, case, z)
        Z, centre, scale = reference.linear.standardise(X, 0.01, w, True)
        at, v = rng.normal(size=(2, 1, 1 + columns))
        user = np.c_[at[:, 0] - at[:, 1:] / scale @ centre, at[:, 1:] / scale]
        offset = z - at[0, 0] - Z @ at[0, 1:]
        loss = reference.glm_loss(*family.stored().values(), offset)
        problem = Problem(
            Data(read_features(LAYOUTS[layout](X)), y, w, offset), family, Penalty(l2=0.01)
        ).engine()
        value, gradient, diagonal, product, matrix = probed(problem, user, v)
        rest = (at, Z, y, 0.01 / scale**2, w)
        assert_allclose(value, reference.cost(loss, *rest), 1e-9)
        assert_allclose(gradient, reference.gradient(loss, *rest)[0], 1e-8, 1e-9)
        plain = reference.cost(loss, at, Z, y, 0, w)
        assert_allclose(problem.cost(new_run(None), user), plain, 1e-8)

        def curved(z, y, least, loss=loss):
            observed = (loss(z + 1e-6, y)[1] - loss(z - 1e-6, y)[1])[:, :, None] / 2e-6
            return None, None, np.maximum(observed, least * loss(z, y)[2])

        # Where the true curvature can be negative, it is held above an eighth of its mean.
        exact, held = (
            reference.hessian(lambda z, y, least=least: curved(z, y, least), *rest)
            for least in (-np.inf, 1 / 8)
        )
        is_convex = family.name == "binomial" or (family.name, family.link) in [
            *((name, "log") for name in ("poisson", "gamma", "negative_binomial")),
            *((name, "inverse") for name in ("gamma", "inverse_gaussian")),
            ("poisson", "identity"),
        ]
        hessian = exact if is_convex or case == ("tweedie", 1.4, "log") else held
        error = 1e-7 * np.abs(hessian).max()
        assert_allclose(matrix, hessian, atol=error)
        assert_allclose(diagonal, hessian.diagonal(), atol=error)
        assert_allclose(product, hessian @ v[0], atol=10 * error)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("count", [2, 3, 10])
def test_dirichlet_derivatives(count, intercept, isa, rng):
    for (rows, columns, layout), precision in zip(SHAPES, [0.1, 3, 25, 900], strict=True):
        X, w = raw_columns(rng, rows, columns), some_weights(rng, rows)
        y = draw_shares(rng, X, count, precision)
        Z, centre, scale = reference.linear.standardise(X, 0, w, intercept)
        free = np.ones((count, 1 + columns), bool)
        free[:-1, 0], free[-1, 1:] = intercept, False
        at, v = rng.normal(size=(2, *free.shape)) * free / 3
        at[-1, 0] = np.log(precision)
        user = np.c_[at[:, 0] - at[:, 1:] / scale @ centre, at[:, 1:] / scale]
        data = _core.Data(read_features(LAYOUTS[layout](X)).design, y, w)
        problem = _core.Problem(data, "dirichlet", outputs=count - 1, extras=1, intercept=intercept)
        own = slice(at.size - columns)  # the reference gives the precision a row of slopes
        value, gradient, diagonal, product, matrix = probed(
            problem, user.ravel()[own], v.ravel()[own]
        )
        rest, free = (reference.dirichlet, at, Z, y, 0, w), free.ravel()
        hessian = reference.hessian(*rest)
        hessian = np.where(np.outer(free, free), hessian, np.eye(len(free)))[own, own]
        assert_allclose(value, reference.cost(*rest), 1e-10)
        assert_allclose(gradient, (reference.gradient(*rest).ravel() * free)[own], 1e-9, 1e-9)
        assert_allclose(matrix, hessian, 1e-9, 1e-9)
        assert_allclose(diagonal[free[own]], hessian.diagonal()[free[own]], 1e-9, 1e-9)
        assert_allclose(product, hessian @ v.ravel()[own], 1e-9, 1e-9)


def exact_half_deviance(family, z, y):
    z, y, exp, log = mpmath.mpf(z), mpmath.mpf(y), mpmath.exp, mpmath.log

    def y_log(y, mu):
        return y * log(y / mu) if y else 0

    if family.name == "binomial":
        p, q = {
            "logit": lambda: (1 / (1 + exp(-z)), 1 / (1 + exp(z))),
            "probit": lambda: (mpmath.ncdf(z), mpmath.ncdf(-z)),
            "cloglog": lambda: (-mpmath.expm1(-exp(z)), exp(-exp(z))),
        }[family.link]()
        return y_log(y, p) + y_log(1 - y, q)
    mu, p = exp(z), mpmath.mpf(family.power)
    if family.name == "negative_binomial":
        k = 1 / mpmath.mpf(family.dispersion)
        return y_log(y, mu) - y_log(y + k, mu + k)
    if p in (1, 2):
        return y_log(y, mu) - y + mu if p == 1 else y / mu - 1 - log(y / mu)
    return y ** (2 - p) / (1 - p) / (2 - p) - y * mu ** (1 - p) / (1 - p) + mu ** (2 - p) / (2 - p)


NEAR_AND_FAR = [(25.00001, np.exp(25)), (-800, 3), (1e-3, 1), (30, 1), (-30, 0), (2, 0), (-3, 1e-9)]
TAILS = [(z, y) for z in (-900, -37, -8, -0.3, 0, 1, 3, 6) for y in (0, 0.25, 1)]


@pytest.mark.parametrize(
    ("family", "points"),
    [
        (read_family("poisson", "log"), NEAR_AND_FAR),
        (read_family("gamma", "log"), [(25.00001, np.exp(25)), (900, 3), (-30, 1), (1e-3, 1)]),
        (read_family("tweedie", "log", 1.5), [p for p in NEAR_AND_FAR if p[0] > -800]),
        *[(read_family("negative_binomial", "log", 0, a), NEAR_AND_FAR) for a in (1e-9, 1, 1e4)],
        *[(read_family("binomial", link), TAILS) for link in ("logit", "probit", "cloglog")],
    ],
    ids=lambda value: "" if isinstance(value, list) else str(value),
)
def test_deviance_keeps_its_digits_near_a_fit_and_in_the_tails(family, points, isa):
    X = read_features(np.zeros((1, 1)))
    for z, y in points:
        found = mean_deviance(family, Data(X, np.array([y], float)), np.r_[z, 0.0], 1)
        with mpmath.workdps(330):
            expected = float(2 * exact_half_deviance(family, z, y))
        assert_allclose(found, expected, 2e-9 if z == 25.00001 else 1e-12, 1e-290)


@pytest.mark.parametrize("precision", [1e-6, 0.7, 15.99, 16.01, 300, 1e12])
def test_dirichlet_density_keeps_its_digits(precision, isa):
    y = np.array([[0.5 + 2.0**-20, 0.5 - 2.0**-20]])
    data = _core.Data(read_features(np.zeros((1, 1))).design, y, None)
    coef = np.array([[0, 0], [np.log(precision), 0]])
    with mpmath.workdps(50):
        a = mpmath.exp(coef[1, 0]) / 2
        expected = mpmath.log(mpmath.beta(a, a)) - (a - 1) * sum(map(mpmath.log, y[0]))
    found = _core.Problem(data, "dirichlet", extras=1).cost(new_run(1), coef[0], coef[1, 0])
    assert_allclose(found, float(expected), 1e-10 if precision > 1e6 else 1e-13)


@pytest.mark.parametrize("link", LINKS)
def test_links(link, isa, rng):
    X = np.r_[rng.normal(size=90), -37, -20, 5][:, None]
    offset, design = rng.normal(size=len(X)) / 9, read_features(X).design
    z = X[:, 0] + 0.25 + offset
    mean = _core.predict_linked(new_run(None), design, np.ones(1), 0.25, offset, link)
    assert_allclose(mean, mean_at(link, z), 1e-12)
    z = z[abs(z) < 2]
    assert_allclose(LINKS[link].function(mean_at(link, z)), z, 1e-10)
    slope = (mean_at(link, z + 1e-7) - mean_at(link, z - 1e-7)) / 2e-7
    assert_allclose(LINKS[link].mean_derivative(z), slope, 1e-6)


@each_case
def test_reference_by_finite_differences(case, rng):
    family = model_for(case)._family()
    z = draw_scores(rng, case, rng.normal(size=(30, 2)))
    loss, mean, y = (
        reference.glm_loss(*family.stored().values()),
        mean_at(case[2], z),
        draw_targets(rng, case, z),
    )
    z = z[:, None]
    slope = (loss(z + 1e-6, y)[0] - loss(z - 1e-6, y)[0]) / 2e-6
    curvature = (loss(z + 1e-6, mean)[1] - loss(z - 1e-6, mean)[1]) / 2e-6
    assert_allclose(loss(z, y)[1][:, 0], slope, 1e-6, 1e-7)
    assert_allclose(loss(z, y)[2][:, 0], curvature, 1e-6)
    assert_allclose(loss(z, mean)[0], 0, atol=1e-12)
    expected = LINKS[family.link].mean_derivative(z[:, 0]) ** 2 / family.deviation(mean) ** 2
    assert_allclose(curvature[:, 0], expected, 1e-6)


def test_dirichlet_reference(rng):
    z, y = rng.normal(size=(1, 3)), rng.dirichlet([2, 3, 4], 1)
    a = np.exp(np.r_[z[0, :2], 0] + z[0, 2]) / (np.exp(z[0, :2]).sum() + 1)
    value, slope, curvature = reference.dirichlet(z, y)
    assert_allclose(value, -dirichlet.logpdf(y[0], a))
    up, down = (reference.dirichlet(z + h * np.eye(3), y.repeat(3, 0))[0] for h in (1e-6, -1e-6))
    assert_allclose(slope[0], (up - down) / 2e-6, 1e-6)
    slopes = reference.dirichlet(z.repeat(50_000, 0), rng.dirichlet(a, 50_000))[1]
    assert_allclose(curvature[0], np.cov(slopes.T), atol=0.05)
