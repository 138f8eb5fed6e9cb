"""`GeneralizedLinearRegressorCV`, and the one-standard-error rule of every such estimator."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.stats import sem
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastreg
from fastreg import GeneralizedLinearRegressorCV as GlmCV

pytestmark = pytest.mark.filterwarnings("ignore:The best .* edge of the grid")


def claims(rng, rows=400):
    X, offset = rng.normal(size=(rows, 12)), np.log(rng.uniform(0.2, 5, rows))
    return X, rng.poisson(np.exp(offset + X[:, :3] @ [0.4, -0.3, 0.2])), offset


@pytest.mark.parametrize(("family", "power", "unit"), [("poisson", 1, 1), ("tweedie", 1.5, 3000)])
@pytest.mark.parametrize("layout", [np.asarray, sp.csc_array])
def test_the_deviances_are_those_of_single_fits(family, power, unit, layout, rng):
    (X, y, offset), weights, cv = claims(rng), rng.uniform(0.5, 2, 400), KFold(3)
    y = y * unit
    model = GlmCV(family, l1_ratio=[0.3, 1], alphas=4, cv=cv).fit(
        layout(X), y, weights, offset=offset
    )
    train, test = list(cv.split(X))[1]
    single = fastreg.GeneralizedLinearRegressor(family, "log", model.alphas_[0, 2], 0.3)
    single.fit(X[train], y[train], weights[train], offset=offset[train])
    predicted = single.predict(X[test], offset[test])
    expected = mean_tweedie_deviance(y[test], predicted, sample_weight=weights[test], power=power)
    assert_allclose(model.deviance_path_[0, 2, 1], expected, 1e-5)
    mean = model.deviance_path_.mean(axis=2)
    assert model.alpha_ == model.alphas_.flat[mean.argmin()]
    assert fastreg.verify(model, X, y, weights, offset=offset)


def test_an_offset_with_least_squares(rng):
    X, y, offset = claims(rng)
    model = GlmCV(l1_ratio=1, alphas=9, cv=KFold(3)).fit(X, y, offset=offset)
    expected = fastreg.LassoCV(alphas=9, cv=3).fit(X, y - offset)
    assert_allclose(model.deviance_path_, expected.mse_path_)
    assert_allclose(model.coef_, expected.coef_)


def test_rows_sorted_by_their_outcome(rng):
    X = rng.normal(size=(300, 10))
    y = 1.0 * (X[:, 0] + rng.normal(size=300) > 1.5)
    order = np.argsort(y)
    model = GlmCV("binomial", l1_ratio=1, rule="1se").fit(X[order], y[order])
    assert np.flatnonzero(model.coef_).tolist() == [0]


def test_the_dispersion_is_estimated(rng):
    X, y, offset = claims(rng, 3000)
    y = rng.poisson(np.exp(offset + 0.5 * X[:, 0]) * rng.gamma(2, 0.5, 3000))
    model = GlmCV("negative_binomial", l1_ratio=1, alphas=10).fit(X, y, offset=offset)
    assert_allclose([model.dispersion_, model.coef_[0]], [0.5, 0.5], 0.15)


def test_groups_reach_the_splitter(rng):
    (X, y, offset), groups = claims(rng), rng.integers(0, 6, 400)
    model = GlmCV("poisson", alphas=5, cv=GroupKFold(3)).fit(X, y, offset=offset, groups=groups)
    listed = GlmCV("poisson", alphas=5, cv=list(GroupKFold(3).split(X, y, groups)))
    assert_allclose(model.deviance_path_, listed.fit(X, y, offset=offset).deviance_path_)


@parametrize_with_checks([GlmCV("poisson", alphas=[0.1, 0.001], cv=2)])
def test_checks(estimator, check):
    check(estimator)


class TestOneStandardError:
    @staticmethod
    def strongest(alphas, losses):
        """`losses` is (alphas, folds)."""
        mean = losses.mean(axis=1)
        chosen = alphas[mean <= mean.min() + sem(losses[mean.argmin()])].max()
        assert chosen > alphas[mean.argmin()]
        return chosen

    def test_a_glm(self, rng):
        X, y, offset = claims(rng)
        model = GlmCV("poisson", l1_ratio=1, rule="1se").fit(X, y, offset=offset)
        assert model.alpha_ == self.strongest(model.alphas_, model.deviance_path_)
        assert fastreg.verify(model, X, y, offset=offset)

    def test_an_elastic_net_keeps_the_best_ratio(self, rng):
        X, y, _ = claims(rng)
        model = fastreg.ElasticNetCV(l1_ratio=[0.2, 1], rule="1se").fit(X, y)
        best = model.mse_path_.mean(axis=2).min(axis=1).argmin()
        assert model.l1_ratio_ == [0.2, 1][best]
        assert model.alpha_ == self.strongest(model.alphas_[best], model.mse_path_[best])

    def test_logistic_regression(self, rng):
        X, y, _ = claims(rng)
        model = fastreg.LogisticRegressionCV(Cs=30, rule="1se").fit(X, y > 1)
        assert_allclose(1 / model.C_, self.strongest(1 / model.Cs_, -model.scores_[:, 0].T))
        assert fastreg.verify(model, X, y > 1)

    def test_leave_one_out_takes_each_row_as_a_fold(self, rng):
        (X, y, _), alphas = claims(rng, 60), np.logspace(-1, 3, 13)
        model = fastreg.RidgeCV(alphas, rule="1se", store_cv_results=True).fit(X, y)
        assert model.alpha_ == self.strongest(alphas, model.cv_results_.T)
        by_folds = fastreg.RidgeCV(alphas, rule="1se", cv=60).fit(X, y)
        assert by_folds.alpha_ == model.alpha_
        assert_allclose(by_folds.score_errors_, model.score_errors_)

    @pytest.mark.parametrize(
        ("model", "words"),
        [
            (fastreg.LassoCV(rule="one"), "rule must be one of"),
            (fastreg.RidgeCV(rule="1se", scoring="r2"), "needs folds"),
            (fastreg.RidgeCV(bounds=(0, None)), "Give folds"),
            (fastreg.LogisticRegressionCV(rule="1se", refit=False), "refit=True"),
        ],
    )
    def test_refusals(self, model, words, rng):
        X, y, _ = claims(rng)
        with pytest.raises(ValueError, match=words):
            model.fit(X, y > 1)
