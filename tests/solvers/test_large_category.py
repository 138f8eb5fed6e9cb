"""Eliminating a large category gives what its indicator columns give."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import fastreg
from fastreg._data.dataset import read_data
from fastreg._data.features import read_features
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.problem import Problem
from fastreg._solvers import large_category, least_squares

pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")
each_intercept = pytest.mark.parametrize("intercept", [True, False])


@pytest.fixture
def _small_counts_as_large(monkeypatch):
    monkeypatch.setattr(large_category, "_LEAST_LEVELS", 2)
    monkeypatch.setattr(large_category, "_LEVELS_PER_COLUMN", 0)
    monkeypatch.setattr(least_squares, "_LARGE_CHOLESKY", 0)


def table(rng, rows=300, levels=60):
    """With singletons, a number that is constant in each level, and a nested category."""
    g = rng.zipf(1.3, rows) % levels
    X = pd.DataFrame({"a": rng.normal(50, 2, rows), "nested": rng.normal(size=levels)[g]})
    X["g"], X["b"], X["h"] = pd.Categorical(g), X["a"] + g % 7, pd.Categorical(g % 3)
    y = X["a"].to_numpy() + rng.normal(size=levels)[g] + rng.normal(size=rows)
    return X, y, rng.integers(1, 4, rows) * (np.arange(rows) % 50 > 0) * 1.0


def written_out(model, X):
    return np.asarray(model._read_like_fit(X, None).matrix)


@pytest.mark.usefixtures("_small_counts_as_large")
class TestElimination:
    @each_intercept
    @pytest.mark.parametrize("weighted", [False, True])
    def test_ridge_and_leave_one_out(self, rng, intercept, weighted):
        X, y, weights = table(rng)
        y, weights = np.c_[y, rng.normal(size=len(y))], weights + 1 if weighted else None
        options = {"fit_intercept": intercept, "store_cv_results": True, "alpha_per_target": True}
        ours = fastreg.RidgeCV([1e-3, 1, 300], **options).fit(X, y, weights)
        dense = fastreg.RidgeCV([1e-3, 1, 300], **options).fit(written_out(ours, X), y, weights)
        assert_allclose(ours.cv_results_, dense.cv_results_, 1e-6)
        ridge = fastreg.Ridge(ours.alpha_, fit_intercept=intercept).fit(X, y, weights)
        for model in ours, ridge:
            assert_allclose(model.coef_, dense.coef_, atol=1e-9)
            assert_allclose(model.intercept_, dense.intercept_, atol=1e-8)

    @each_intercept
    @pytest.mark.parametrize("alphas", [[1e-3, 1, 300], [0, 1]])
    def test_folds(self, rng, intercept, alphas):
        X, y, weights = table(rng)
        y, model = np.c_[y, rng.normal(size=len(y))], fastreg.RidgeCV(alphas, cv=4)
        ours = model.set_params(fit_intercept=intercept).fit(X, y, weights).scores_
        assert_allclose(ours, model.fit(written_out(model, X), y, weights).scores_, 1e-7)

    def test_penalty_factors_and_rows_without_weight(self, rng):
        X, y, weights = table(rng)
        kept, factor = weights > 0, {"g": 5, "a": 0.01}
        model = fastreg.RidgeCV([0.1, 3], penalty_factor=factor).fit(
            X[kept], y[kept], weights[kept]
        )
        plain = fastreg.Ridge(model.alpha_, penalty_factor=factor, solver="qr")
        assert_allclose(model.coef_, plain.fit(X[kept], y[kept], weights[kept]).coef_, atol=1e-9)
        whole = fastreg.RidgeCV([0.1, 3], penalty_factor=factor).fit(X, y, weights)
        assert_allclose(whole.scores_ * len(y), model.scores_ * kept.sum())

    @each_intercept
    @pytest.mark.parametrize("columns", [["a", "g"], ["g"], ["a", "nested", "g", "b", "h"]])
    @pytest.mark.parametrize("baseline", [False, True])
    def test_minimum_norm(self, rng, intercept, columns, baseline):
        X, y, weights = table(rng)
        model = fastreg.LinearRegression() if baseline else fastreg.Ridge()
        features = model.fit(X[columns], y)._read_like_fit(X[columns], None)
        problem = Problem(read_data(features, y, weights), LEAST_SQUARES, intercept=intercept)
        coef, rank = large_category.eliminations(problem, 1)[0].minimum_norm()
        dense = fastreg.LinearRegression(fit_intercept=intercept)
        dense.fit(np.asarray(features.matrix), y, weights)
        assert rank == dense.rank_
        assert_allclose(coef, np.r_[dense.intercept_, dense.coef_], atol=1e-8)


def test_many_levels(rng):
    X, y, _ = table(rng, 60_000, 20_000)
    X["g"] = pd.Categorical(rng.integers(0, 20_000, len(y)))
    X["nested"] = X["g"].cat.codes % 11 / 3
    model = fastreg.LinearRegression().fit(X, y)
    residuals = pd.Series(y - model.predict(X))
    assert residuals.groupby(X["g"], observed=True).sum().abs().max() < 1e-10
    assert abs(residuals @ X["a"]) < 1e-5 and model.rank_ == len(model.coef_) - 1
    assert fastreg.RidgeCV().fit(X, y).alpha_ == 10
    with pytest.raises(MemoryError, match=r"Give folds.* absorb"):
        fastreg.RidgeCV().fit(sp.csr_array(read_features(X).matrix.copy()), y)
