"""A group that lacks some of a column's levels treats the column as it would alone."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import GroupedModel, LinearRegression, LogisticRegression, Ridge

pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")

SIZES = {"all": "LMS", "no first": "MS", "no middle": "LS", "one": "S"}
UNPENALISED = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(solver="cholesky"),
    LinearRegression(positive=True),
    LogisticRegression(C=np.inf),
    LogisticRegression(C=np.inf, class_prior=[1, 3]),
    Glm("poisson"),
    Glm("poisson", "identity"),
]
PENALISED = [Ridge(), fastreg.ElasticNet(0.01), LogisticRegression(), fastreg.RidgeCV()]
CONTAINERS = {
    "text": lambda X: X,
    "categories": lambda X: X.astype({"size": pd.CategoricalDtype(["XL", "M", "S", "L"])}),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
}


def sample(rng, estimator):
    shop = rng.permutation(np.repeat(list(SIZES), 120))
    X = pd.DataFrame(
        {
            "size": [rng.choice(list(SIZES[key])) for key in shop],
            "price": rng.normal(size=len(shop)),
            "day": [rng.choice(["fri", "sat", "sun"][key == "no middle" :]) for key in shop],
        }
    )
    y = rng.poisson(np.exp(2 + 0.1 * X["price"] + 0.2 * (X["size"] == "S")))
    return X, y > 7 if is_classifier(estimator) else y, shop


@pytest.mark.parametrize("estimator", UNPENALISED + PENALISED, ids=repr)
@pytest.mark.parametrize("container", CONTAINERS)
def test_each_group_has_its_own_terms(estimator, container, rng):
    (X, y, shop), convert = sample(rng, estimator), CONTAINERS[container]
    model = GroupedModel(estimator).fit(convert(X), y, groups=shop)
    method = "decision_function" if is_classifier(estimator) else "predict"
    predicted = getattr(model, method)(convert(X), groups=shop)
    assert fastreg.verify(model, convert(X), y, groups=shop)
    for coef, key in zip(model.coef_, model.groups_, strict=True):
        part, target = convert(X[shop == key]), y[shop == key]
        alone, own = clone(estimator).fit(part, target), model.estimator_for(key)
        assert own.term_names_.tolist() == alone.term_names_.tolist()
        assert_allclose(own.coef_, alone.coef_, atol=1e-6, strict=True)
        assert not coef[..., ~np.isin(model.term_names_, alone.term_names_)].any()
        for found in predicted[shop == key], getattr(own, method)(part):
            assert_allclose(found, getattr(alone, method)(part), atol=1e-6)


@pytest.mark.parametrize("estimator", [UNPENALISED[k] for k in (0, 1, 4, 6)], ids=repr)
def test_summaries_are_as_alone(estimator, rng):
    X, y, shop = sample(rng, estimator)
    model = GroupedModel(estimator).fit(X, y, groups=shop)
    for key in SIZES:
        rows = X[shop == key], y[shop == key]
        found, right = (
            model.estimator_for(key).summary(*rows),
            clone(estimator).fit(*rows).summary(*rows),
        )
        assert_allclose([found.coef, found.std_err], [right.coef, right.std_err], atol=1e-6)


@pytest.mark.parametrize("estimator", UNPENALISED, ids=repr)
@pytest.mark.parametrize("container", CONTAINERS)
def test_a_level_that_the_group_never_had_is_refused(estimator, container, rng):
    (X, y, shop), convert = sample(rng, estimator), CONTAINERS[container]
    model = pickle.loads(pickle.dumps(GroupedModel(estimator).fit(convert(X), y, groups=shop)))
    asked = convert(pd.DataFrame({"size": list("LSL"), "price": 0.0, "day": "sun"}))
    keys, target = ["all", "all", "no first"], [y.min(), y.max(), y.max()]
    for method in ["predict", "predict_proba"] if is_classifier(estimator) else ["predict"]:
        with pytest.raises(ValueError, match=r"'L' in column 'size', row 2.*group 'no first'"):
            getattr(model, method)(asked, groups=keys)
    with pytest.raises(ValueError, match="'L' in column 'size', row 0"):
        model.estimator_for("no first").predict(asked)
    with pytest.raises(ValueError, match="'L' in column 'size', row 2"):
        model.score(asked, target, groups=keys)
    assert np.isfinite(model.score(asked, target, [1, 1, 0], groups=keys))


def test_under_a_penalty_such_a_level_contributes_zero(rng):
    X, y, shop = sample(rng, Ridge())
    found = GroupedModel(Ridge()).fit(X, y, groups=shop).predict(X, groups=["one"] * len(X))
    assert_allclose(found, Ridge().fit(X[shop == "one"], y[shop == "one"]).predict(X))


def test_rows_without_weight_give_a_group_no_level(rng):
    X, y, shop = sample(rng, Ridge())
    w = 1.0 * ((shop != "all") | (X["size"] != "L")).to_numpy()
    own = GroupedModel(LinearRegression()).fit(X, y, w, groups=shop).estimator_for("all")
    kept = (shop == "all") & (w > 0)
    assert_allclose(own.coef_, LinearRegression().fit(X[kept], y[kept]).coef_)


@pytest.mark.parametrize("positive", [False, True])
def test_a_group_with_nothing_but_a_baseline_gets_its_mean(positive):
    X, shop = pd.DataFrame({"size": list("LMSMM")}), list("aaabb")
    model = GroupedModel(LinearRegression(positive=positive)).fit(X, [1, 2, 3, 4, 6], groups=shop)
    assert_allclose(model.predict(X, groups=shop), [1, 2, 3, 5, 5])
    assert_allclose(model.estimator_for("b").predict(X[3:]), 5)
    with pytest.raises(ValueError, match="'L'"):
        model.estimator_for("b").predict(X)


def test_separation_names_the_groups_own_term(rng):
    X, y, shop = sample(rng, Glm())
    y[(shop == "no first") & (X["size"] == "S")] = 0
    with pytest.warns(FitFailedWarning, match=r"'no first'.*size\[S\]"):
        GroupedModel(Glm("poisson")).fit(X, y, groups=shop)


def test_a_model_from_before_groups_had_their_own_levels():
    """Release 0.3.0 stored it, with what it predicted for each level in the group that lacks L."""
    path = Path(__file__).parents[1] / "stored" / "groups" / "lacking-levels.pickle"
    model, expected = pickle.loads(path.read_bytes())
    X = pd.DataFrame({"size": list("LMS")})
    assert_allclose(model.predict(X, groups=list("bbb")), expected)
    assert_allclose(model.estimator_for("b").predict(X), expected)
