"""Choosing the L1 penalty by cross-validation."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import LAYOUTS, raw_columns

import fastreg
from fastreg import ElasticNet, ElasticNetCV, LassoCV

any_edge = pytest.mark.filterwarnings("ignore:The best alpha")


def few_matter(rng, rows, columns):
    X = rng.normal(size=(rows, columns))
    return X, 3 + X[:, :3] @ [2, -1, 1] + rng.normal(size=rows)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LassoCV", {}),
        ("LassoCV", {"positive": True, "cv": TimeSeriesSplit(3)}),
        ("LassoCV", {"alphas": [0.01, 1, 0.1, 0], "cv": ShuffleSplit(1, random_state=0)}),
        ("ElasticNetCV", {"fit_intercept": False, "cv": 3}),
        ("ElasticNetCV", {"l1_ratio": [0.2, 1], "alphas": 12}),
        ("ElasticNetCV", {"l1_ratio": [0, 0.9], "alphas": [1e-3, 0.1, 1]}),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(no regularization|alpha=0|L1|l1_reg|did not converge)")
@any_edge
def test_attributes_match_scikit_learn(name, options, rng):
    (X, y), w = few_matter(rng, 90, 10), rng.random(90)
    ours = getattr(fastreg, name)(**options).fit(X, y, w)
    theirs = getattr(linear_model, name)(tol=1e-13, max_iter=9999, **options).fit(X, y, w)
    for key in [k for k in vars(theirs) if k.endswith("_") and k not in ("n_iter_", "l1_ratio_")]:
        assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-8, strict=True)
    assert getattr(ours, "l1_ratio_", None) == getattr(theirs, "l1_ratio_", None)
    assert fastreg.verify(ours, X, y, w)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("shape", [(60, 8), (40, 300), (30, 5000)])
@any_edge
def test_paths_equal_separate_fits(form, shape, rng):
    (X, y), w = few_matter(rng, *shape), rng.random(shape[0])
    X *= rng.random(shape) < 0.6
    cv = [(rng.integers(0, len(y), len(y)), rng.permutation(len(y))[:11]) for _ in range(2)]
    model = ElasticNetCV(l1_ratio=[1, 0.7], alphas=9, cv=cv).fit(form(X), y, w)
    for (k, step, fold), error in np.ndenumerate(model.mse_path_):
        train, test = cv[fold]
        one = ElasticNet(model.alphas_[k, step], l1_ratio=model.l1_ratio[k])
        residuals = one.fit(X[train], y[train], w[train]).predict(X[test]) - y[test]
        assert_allclose(error, np.average(residuals**2, weights=w[test]), 1e-5)


@pytest.mark.parametrize("shape", [(400, 150), (90, 250)])
@any_edge
def test_a_fine_path_on_an_ageing_factor(shape, isa, rng):
    X, y = few_matter(rng, *shape)
    X += rng.normal(size=(len(X), 1))
    train, test = np.arange(20, len(y)), np.arange(20)
    model = ElasticNetCV(eps=1e-5, cv=[(train, test)]).fit(X, y)
    for alpha, error in zip(model.alphas_[::11], model.mse_path_[::11], strict=True):
        residuals = ElasticNet(alpha).fit(X[train], y[train]).predict(X[test]) - y[test]
        assert_allclose(error, np.mean(residuals**2), 1e-6)


@pytest.mark.parametrize("layout", LAYOUTS)
@any_edge
def test_every_layout(layout, isa, rng):
    X, y = raw_columns(rng, 150, 9), rng.normal(size=150)
    expected, found = (LassoCV(alphas=130).fit(A, y) for A in (X, LAYOUTS[layout](X)))
    assert_allclose(found.mse_path_, expected.mse_path_, 1e-9)


@pytest.mark.parametrize("columns", [10, 5000])
@any_edge
def test_the_grid_starts_where_the_first_slope_does(columns, rng):
    X, y = few_matter(rng, 40, columns)
    top = ElasticNetCV(alphas=2, eps=0.1).fit(X, y).alphas_[0]
    assert not ElasticNet(top).fit(X, y).coef_.any()
    assert np.count_nonzero(ElasticNet(top * (1 - 1e-9)).fit(X, y).coef_) == 1


def test_the_edge_of_the_grid(rng):
    X, y = few_matter(rng, 200, 20)
    assert not LassoCV().fit(X, y).at_edge_
    with pytest.warns(UserWarning, match="edge of the grid.*smaller"):
        assert LassoCV(eps=0.3).fit(X, y).at_edge_
    with pytest.warns(UserWarning, match="edge of the grid.*larger"):
        assert LassoCV(alphas=[0.01, 0.02]).fit(X, y).at_edge_
    for nothing in np.ones(200), y - fastreg.Ridge(5).fit(X, y).predict(X):
        model = LassoCV().fit(X, nothing)
        assert model.at_edge_ and not model.coef_.any()


def test_groups_reach_the_splitter(rng):
    (X, y), groups = few_matter(rng, 60, 8), rng.integers(0, 6, 60)
    expected = LassoCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    assert_array_equal(
        LassoCV(cv=GroupKFold(3)).fit(X, y, groups=groups).mse_path_, expected.mse_path_
    )


@any_edge
def test_folds_do_not_copy_x(rng):
    X, y = few_matter(rng, 20_000, 100)
    tracemalloc.start()
    LassoCV(cv=KFold(3, shuffle=True, random_state=0), alphas=5).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 5


@any_edge
def test_folds_that_stop_short_are_reported(rng):
    X, y = few_matter(rng, 30, 5000)
    with pytest.warns(ConvergenceWarning) as caught:
        assert not LassoCV(alphas=3, max_iter=1).fit(X, y).converged_
    assert any("fits to the folds" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "bad",
    [
        {"alphas": 0},
        {"alphas": []},
        {"alphas": 0.1},
        {"alphas": [1, -1]},
        {"eps": 0},
        {"l1_ratio": 0},
        {"l1_ratio": [0.5, 2]},
    ],
)
def test_bad_parameters(bad, rng):
    with pytest.raises(ValueError, match=next(iter(bad))):
        ElasticNetCV(**bad).fit(*few_matter(rng, 20, 3))


@any_edge
@parametrize_with_checks([LassoCV(), ElasticNetCV(alphas=10)])
def test_checks(estimator, check):
    check(estimator)
