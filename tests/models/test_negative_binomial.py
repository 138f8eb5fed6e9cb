"""The negative binomial with its dispersion estimated."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import nbinom, poisson
from support import LAYOUTS

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import reference

NB = "negative_binomial"


def counts(rng, rows=400, columns=4, dispersion=0.5, level=3.0, link="log"):
    X = rng.uniform(-1, 1, (rows, columns))
    effect = X[:, :2] @ [0.4, -0.3]
    mean = level * (np.exp(effect) if link == "log" else 1 + effect)
    return X, rng.poisson(rng.gamma(1 / dispersion, mean * dispersion)).astype(float)


def assert_matches(model, coef, dispersion, error=1e-8):
    assert_allclose(model.dispersion_, dispersion, error)
    assert_allclose(np.r_[model.intercept_, model.coef_], coef[0], 0, error * abs(coef).max())


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize(("dispersion", "level"), [(0.5, 3), (5, 0.5), (0.002, 5000), (2, 1e6)])
def test_agrees_with_the_reference(link, dispersion, level, isa, rng):
    X, y = counts(rng, dispersion=dispersion, level=level, link=link)
    w, offset = rng.integers(0, 4, len(y)), rng.uniform(0, 0.1, len(y))
    model = Glm(NB, link).fit(X, y, w, offset=offset)
    assert_matches(model, *reference.fit_negative_binomial(X, y, link, offset, 0, w), 1e-6)
    assert model.family_["dispersion"] == model.dispersion_
    assert fastreg.verify(model, X, y, w, offset=offset)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("columns", [4, 80])
def test_penalties(l1_ratio, columns, rng):
    X, y = counts(rng, columns=columns)
    model = Glm(NB, alpha=0.05, l1_ratio=l1_ratio).fit(X, y)
    expected = reference.fit_negative_binomial(X, y, alpha=0.05, l1_ratio=l1_ratio)
    assert_matches(model, *expected, 1e-6)


@pytest.mark.parametrize("solver", ["auto", "newton", "newton-cg", "lbfgs", "bfgs"])
@pytest.mark.parametrize("layout", ["C", "CSR"])
def test_solvers_and_layouts(solver, layout, rng):
    X, y = counts(rng)
    model = Glm(NB, solver=solver).fit(LAYOUTS[layout](X), y)
    assert_matches(model, *reference.fit_negative_binomial(X, y), 1e-7)


def test_the_curve_is_the_log_likelihood_from_the_saturated_poisson(rng):
    X, y = counts(rng, level=500)
    model = Glm(NB).fit(X, y)
    k = 1 / model.dispersion_
    loss = poisson.logpmf(y, y) - nbinom.logpmf(y, k, k / (k + model.predict(X)))
    assert_allclose(model.loss_curve_[-1], loss.mean(), 1e-10)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_counts_without_overdispersion_give_the_poisson_fit(l1_ratio, rng):
    X = rng.normal(size=(300, 3))
    y = rng.binomial(10, 1 / (1 + np.exp(-X[:, 0])))
    model, plain = (Glm(f, alpha=0.01 * l1_ratio, l1_ratio=1).fit(X, y) for f in (NB, "poisson"))
    assert model.dispersion_ == 0 and model.converged_
    assert_array_equal(model.coef_, plain.coef_)
    assert model.score(X, y) == plain.score(X, y) and fastreg.verify(model, X, y)


def test_poisson_counts_land_on_either_side_of_zero():
    found = []
    for rng in map(np.random.default_rng, range(30)):
        X = rng.normal(size=(2000, 2))
        y = rng.poisson(np.exp(0.5 + 0.3 * X[:, 0]))
        model = Glm(NB).fit(X, y)
        assert fastreg.verify(model, X, y)
        found.append(model.dispersion_)
    assert min(found) == 0 < max(found) < 0.1


def test_verify_rejects_a_wrong_dispersion(rng):
    X, y = counts(rng)
    wrong = Glm(NB, dispersion=1.01 * Glm(NB).fit(X, y).dispersion_).fit(X, y)
    assert fastreg.verify(wrong, X, y)
    assert not fastreg.verify(wrong.set_params(dispersion=None), X, y)


def test_many_rows_dask_blocks_and_threads(many_cores, rng):
    da = pytest.importorskip("dask.array")
    X, y = counts(rng, 60_000)
    model = Glm(NB, n_jobs=1).fit(X, y)
    assert_matches(model, *reference.fit_negative_binomial(X, y))
    assert Glm(NB, n_jobs=5).fit(X, y).dispersion_ == model.dispersion_
    blocks = Glm(NB).fit(da.from_array(X, (20_000, -1)), da.from_array(y, 20_000))
    assert_matches(blocks, model._stacked(), model.dispersion_)


def test_each_group_has_its_own(rng):
    parts = [counts(rng, dispersion=d) for d in (0.2, 2)]
    X, y = (np.concatenate(each) for each in zip(*parts, strict=True))
    groups = np.repeat([0, 1], 400)
    model = fastreg.GroupedModel(Glm(NB)).fit(X, y, groups=groups)
    assert_allclose(model.dispersion_, [Glm(NB).fit(*part).dispersion_ for part in parts])
    assert 0 < model.score(X, y, groups=groups) < 1
