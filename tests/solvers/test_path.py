"""The engine's paths, factors and bounds: each solution must meet the conditions of an optimum."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS

from fastreg import reference
from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

# The engine's loss and its options, and the reference's loss.
FAMILIES = {
    "squared": ({}, reference.squared),
    "logistic": ({"link": "logit"}, reference.logistic),
    "softmax": ({"outputs": 3}, reference.softmax),
    "poisson": ({"link": "log"}, reference.glm_loss("poisson", "log")),
    "gamma": ({"link": "log"}, reference.glm_loss("gamma", "log")),
    "bernoulli": ({"link": "probit"}, reference.glm_loss("binomial", "probit")),
}
FALLING = np.geomspace(1, 0.03, 30)


def draw(rng, name, rows, columns):
    X = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
    z = X[:, :4] @ [0.6, -0.6, 0.5, -0.3]
    y = {
        "squared": z + rng.normal(size=rows),
        "softmax": np.digitize(2 * z + rng.logistic(size=rows), [-1, 1]),
        "poisson": rng.poisson(np.exp(z)),
        "gamma": rng.gamma(3, np.exp(z) / 3),
    }.get(name, 2 * z + rng.logistic(size=rows) > 0)
    return np.float32(X * rng.uniform(0.5, 2, columns) + 2).astype(float), y.astype(float)


def problem_for(name, X, y, w=None, offset=None, **penalty):
    data = _core.Data(read_features(X).design, y, w, offset)
    return _core.Problem(data, name, **FAMILIES[name][0], **penalty)


def path_of(problem, alphas=FALLING, n_jobs=None, **options):
    return problem.path(new_run(n_jobs), alphas, 1e-10, 1000, **{"relative": True, **options})


def assert_optimal(name, coef, X, y, w=None, offset=None, alpha=1, intercept=True, **penalty):
    """No coefficient gains by a move that its bounds allow. Returns the mean loss."""
    shares = np.full(len(y), 1 / len(y)) if w is None else w / w.sum()
    z = X @ coef[:, 1:].T + coef[:, 0] + (0 if offset is None else offset[:, None])
    value, residuals, _ = FAMILIES[name][1](z, y)
    residuals, b = residuals * shares[:, None], coef[:, 1:]
    l1, l2 = (alpha * penalty.get(part, 0) * penalty.get("factor", 1) for part in ("l1", "l2"))
    lower, upper = penalty.get("lower", -np.inf), penalty.get("upper", np.inf)
    gradient = residuals.T @ (X - intercept * shares @ X) + l2 * b
    up = np.where(b < upper, gradient + np.where(b < 0, -l1, l1), 0)
    down = np.where(b > lower, -gradient + np.where(b > 0, -l1, l1), 0)
    assert (b >= lower).all() and (b <= upper).all()
    assert min(up.min(), down.min()) > -5e-6
    assert abs(residuals.sum(axis=0)).max() < 2e-6 if intercept else not coef[:, 0].any()
    return shares @ value


def assert_path_optimal(name, path, X, y, *rest, **penalty):
    assert path["converged"].all() and path["separation"] is None
    losses = [
        assert_optimal(name, coef, X, y, *rest, alpha=alpha, **penalty)
        for alpha, coef in zip(path["alphas"], path["coef"], strict=True)
    ]
    assert_allclose(path["loss"], losses, 1e-5)


def some_terms(rng, columns):
    """Factors and bounds of every kind, among them a bound that excludes zero."""
    factor = rng.choice([0.5, 1, 3], columns)
    lower, upper = rng.choice([-np.inf, -0.05, 0], columns), rng.choice([np.inf, 0.1, 0], columns)
    factor[[0, 5]], (lower[0], upper[0]), (lower[6], upper[6]) = 0, (-np.inf, np.inf), (0.01, 0.3)
    return {"factor": factor, "lower": lower, "upper": upper}


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("shape", [(300, 12), (101, 701)])
@pytest.mark.parametrize("l2", [0, 0.7])
def test_every_point_is_the_optimum(name, shape, l2, rng):
    X, y = draw(rng, name, *shape)
    path = path_of(problem_for(name, X, y, l1=1, l2=l2))
    assert_path_optimal(name, path, X, y, l1=1, l2=l2)
    assert not path["coef"][0, :, 1:].any() and path["coef"][1, :, 1:].any()


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_wide_data_in_any_layout(layout, isa, rng):
    X, y = draw(rng, "logistic", 61, 2101)
    path = path_of(problem_for("logistic", layout(X), y, l1=1), FALLING[:14])
    assert_path_optimal("logistic", path, X, y, l1=1)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(("intercept", "l2"), [(True, 0), (False, 3)])
def test_a_gram_matrix_that_outlasts_its_sets(layout, intercept, l2, isa, rng):
    X, y = draw(rng, "squared", 91, 2101)
    X[:, 7], X[0, 8], w = 3, 4096, 1.0 * rng.integers(0, 4, len(y))
    penalty = {"l1": 1, "l2": l2, "intercept": intercept, "factor": np.ones(2101)}
    penalty["factor"][8] = 0
    path = path_of(problem_for("squared", layout(X), y, w, **penalty), FALLING**1.5)
    assert_path_optimal("squared", path, X, y, w, **penalty)


@pytest.mark.parametrize("name", ["squared", "poisson", "softmax"])
@pytest.mark.parametrize("shape", [(300, 12), (120, 500)])
@pytest.mark.parametrize("form", [np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_factors_bounds_weights_and_an_offset(name, shape, form, intercept, rng):
    X, y = draw(rng, name, *shape)
    X = X * (rng.random(shape) < 0.7)
    rest = 1.0 * rng.integers(0, 4, len(y)), rng.random(len(y)) if name == "poisson" else None
    penalty = {"l1": 1, "l2": 0.2, "intercept": intercept, **some_terms(rng, shape[1])}
    problem = problem_for(name, form(X), y, *rest, **penalty)
    path = path_of(problem, np.r_[1, 0.999, FALLING[1:]])
    assert_path_optimal(name, path, X, y, *rest, **penalty)
    assert path["alphas"][0] == pytest.approx(problem.largest_alpha(new_run(None)))
    first, second = path["coef"][:2, :, 1:][..., penalty["factor"] > 0]
    assert set(first.ravel()) == {0, 0.01} and (first != second).any()


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax", "gamma"])
@pytest.mark.parametrize("shape", [(300, 12), (400, 150), (120, 500)])
@pytest.mark.parametrize(("l1", "bounded"), [(0.02, True), (0, True), (0, False)])
def test_single_fits_with_factors_and_bounds(name, shape, l1, bounded, rng):
    X, y = draw(rng, name, *shape)
    terms = some_terms(rng, shape[1])
    penalty = {"l1": l1, "l2": 0.05, **(terms if bounded else {"factor": terms["factor"]})}
    problem = problem_for(name, X, y, **penalty)
    for start in None, rng.normal(0, 0.01, problem.shape):
        found = problem.fit(new_run(None), start, "auto", 1e-10, 1000, None)
        assert found["outcome"] == "converged" and found["separation"] is None
        assert_optimal(name, found["coef"], X, y, **penalty)


def test_a_constant_column_that_is_bounded_away_from_zero(rng):
    X, y = draw(rng, "poisson", 100, 200)
    X[:, 9], lower = 3, np.where(np.arange(200) == 9, 0.25, -np.inf)
    path = path_of(problem_for("poisson", X, y, l1=1, lower=lower), FALLING[:9])
    assert_path_optimal("poisson", path, X, y, l1=1, lower=lower)


@pytest.mark.parametrize("name", ["squared", "logistic", "softmax"])
@pytest.mark.parametrize("shape", [(300, 12), (40, 600)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_ridge_paths(name, shape, form, rng):
    X, y = draw(rng, name, *shape)
    w, alphas = rng.uniform(0.5, 2, len(y)), np.geomspace(1e3, 0.1, 9)
    path = path_of(problem_for(name, form(X), y, w, l2=1, for_sum=True), alphas, relative=False)
    assert_path_optimal(name, path, X, y, w, l2=1 / w.sum())


@pytest.mark.parametrize("alphas", [[5, 1, 0.01, 0.01, 0.009, 1e-4, 0], [0.2], [0]])
@pytest.mark.parametrize("name", ["squared", "poisson"])
def test_uneven_grids(name, alphas, rng):
    X, y = draw(rng, name, 900, 200)
    path = path_of(problem_for(name, X, y, l1=1), np.array(alphas), relative=False)
    assert_path_optimal(name, path, X, y, l1=1)


def test_word_counts(rng):
    X = sp.random_array((500, 6000), density=0.004, format="csr", rng=rng).ceil()
    y = 1.0 * (X @ rng.normal(size=6000) > 0)
    assert_path_optimal("logistic", path_of(problem_for("logistic", X, y, l1=1)), X, y, l1=1)


def test_a_table(rng):
    frame = pd.DataFrame(
        {"x": rng.normal(size=900), "g": pd.Categorical(rng.integers(0, 150, 900))}
    )
    y = 1.0 * rng.poisson(np.exp(0.3 * frame["x"] + (frame["g"].cat.codes < 9)))
    dense = pd.get_dummies(frame, dtype=float).to_numpy()
    path = path_of(problem_for("poisson", frame, y, l1=1), FALLING**2)
    assert_path_optimal("poisson", path, dense, y, l1=1)


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        ("poisson", {"link": "identity"}),
        ("negative_binomial", {"link": "log", "extras": 1, "parameter": 1}),
    ],
)
@pytest.mark.parametrize("columns", [6, 150])
def test_a_boundary_or_a_dispersion_gives_the_single_fits(loss, options, columns, rng):
    X = rng.random((200, columns))
    y = 1.0 * rng.poisson(rng.gamma(2, 0.2 + 2 * X[:, 0]))
    data = _core.Data(read_features(X).design, y, None)
    path = path_of(_core.Problem(data, loss, l1=1, **options), FALLING[:20:4], held_out=data)
    assert_allclose(path["held_out_loss"], path["loss"], 1e-6)
    assert not path["coef"][0, 0, 1:].any() and path["coef"][1, 0, 1:].any()
    for k, alpha in enumerate(path["alphas"]):
        single = _core.Problem(data, loss, l1=alpha, **options)
        found = single.fit(new_run(None), None, "auto", 1e-10, 1000, None)
        assert_allclose(path["coef"][k], found["coef"], atol=1e-5)
        assert_allclose(path["extras"][k], found["extras"], atol=1e-5)


@pytest.mark.parametrize("name", ["squared", "softmax"])
@pytest.mark.parametrize("columns", [12, 700])
@pytest.mark.parametrize("keep_coef", [True, False])
def test_held_out_losses(name, columns, keep_coef, rng):
    X, y = draw(rng, name, 150, columns)
    problem, alphas = problem_for(name, X[:100], y[:100], l1=1), np.geomspace(1, 0.05, 40)
    held_out = _core.Data(read_features(X[100:]).design, y[100:], None)
    found = path_of(problem, alphas, held_out=held_out, keep_coef=keep_coef)["held_out_loss"]
    predictors = (X[100:] @ coef[:, 1:].T + coef[:, 0] for coef in path_of(problem, alphas)["coef"])
    assert_allclose(found, [FAMILIES[name][1](z, y[100:])[0].mean() for z in predictors], 1e-10)


@pytest.mark.parametrize("columns", [6, 300])
def test_an_unpenalised_term_that_separates_is_named(columns, rng):
    X, y = draw(rng, "logistic", 200, columns)
    X[:, 2] = y * (rng.random(200) < 0.2)
    penalty = {"l1": 0.05, "factor": 1.0 * (np.arange(columns) != 2)}
    problem = problem_for("logistic", X, y, **penalty)
    single = problem.fit(new_run(None), None, "auto", 1e-10, 1000, None)
    for found in single, path_of(problem, FALLING[:5]):
        assert found["separation"][0, 1:].argmax() == 2
    upper = np.where(np.arange(columns) == 2, 3, np.inf)
    bounded = problem_for("logistic", X, y, upper=upper, **penalty)
    found = bounded.fit(new_run(None), None, "auto", 1e-10, 1000, None)
    assert found["separation"] is None and found["coef"][0, 3] == 3


def test_the_observer_sees_each_objective_and_may_stop_the_path(rng):
    X, y = draw(rng, "poisson", 100, 300)
    problem, seen = problem_for("poisson", X, y, l1=1), []
    path = path_of(problem, observer=seen.append)
    assert_allclose(seen, path["loss"] + path["alphas"] * abs(path["coef"][:, 0, 1:]).sum(axis=1))
    with pytest.raises(ZeroDivisionError):
        path_of(problem, observer=lambda _: 1 / 0)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("name", ["squared", "logistic"])
def test_the_same_bits_on_any_number_of_threads(name, order, many_cores, rng):
    X, y = draw(rng, name, 400, 2500)
    problem = problem_for(name, np.asarray(X, order=order), y, l1=1)
    assert_array_equal(*(path_of(problem, n_jobs=n)["coef"] for n in (1, 5)))
