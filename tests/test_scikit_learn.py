"""fastreg's estimators as scikit-learn's tools use them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

import fastreg

ESTIMATORS = [
    fastreg.ElasticNet(0.001),
    fastreg.GammaRegressor(alpha=1e-3),
    fastreg.GeneralizedLinearRegressor(),
    fastreg.GeneralizedLinearRegressor("tweedie"),
    fastreg.HuberRegressor(),
    fastreg.Lasso(0.01),
    fastreg.LinearRegression(),
    fastreg.LogisticRegression(),
    fastreg.LogisticRegressionCV(cv=3),
    fastreg.LogisticRegression(l1_ratio=1),
    fastreg.PoissonRegressor(),
    fastreg.QuantileRegressor(alpha=1e-4),
    fastreg.Ridge(),
    fastreg.RidgeCV(),
    fastreg.TweedieRegressor(alpha=1e-3),
]
WRAPPERS = [
    wrapper(inner, **options)
    for wrapper, options in [
        (fastreg.OneVsRestClassifier, {}),
        (fastreg.OneVsOneClassifier, {}),
        (fastreg.OutputCodeClassifier, {"random_state": 0}),
    ]
    for inner in [
        fastreg.LogisticRegression(),
        linear_model.LogisticRegression(solver="newton-cg", tol=1e-10),
    ]
]
pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")
each_estimator = pytest.mark.parametrize("model", ESTIMATORS, ids=repr)


def data_for(model):
    return (load_iris if is_classifier(model) else load_diabetes)(return_X_y=True)


def refusals(model):
    is_ordinal = isinstance(model, fastreg.OrdinalRegression)
    return {"check_classifiers_classes": "text labels have no order"} if is_ordinal else {}


@parametrize_with_checks(
    [*ESTIMATORS, *WRAPPERS, fastreg.OrdinalRegression(alpha=0.01), fastreg.QuantileRegressor()],
    expected_failed_checks=refusals,
)
def test_checks(estimator, check):
    check(estimator)


@each_estimator
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@each_estimator
def test_in_a_pipeline_and_a_search(model):
    X, y = data_for(model)
    pipeline = make_pipeline(StandardScaler(), clone(model))
    grid = {f"{pipeline.steps[-1][0]}__fit_intercept": [False, True]}
    search = GridSearchCV(
        pipeline, grid, cv=3, scoring="accuracy" if is_classifier(model) else None
    ).fit(X, y)
    assert list(search.best_params_.values()) == [True]
    assert search.best_score_ > 0.4


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("shape", [(30,), (30, 1), (30, 3)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_least_squares_attributes_match(name, shape, fit_intercept, rng):
    X, y, w = rng.normal(size=(30, 4)), rng.normal(size=shape), rng.random(30)
    ours = getattr(fastreg, name)(fit_intercept=fit_intercept).fit(X, y, w)
    theirs = getattr(linear_model, name)(fit_intercept=fit_intercept).fit(X, y, w)
    for key in {"coef_", "intercept_", "rank_", "singular_"} & set(vars(theirs)):
        assert np.shape(getattr(ours, key)) == np.shape(getattr(theirs, key))
        assert_allclose(getattr(ours, key), getattr(theirs, key), 1e-10)
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-10, strict=True)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3.0}])
def test_logistic_attributes_match(classes, class_weight, rng):
    X, y, w = rng.normal(size=(90, 4)), rng.integers(0, classes, 90), rng.random(90)
    options = {"C": 0.3, "class_weight": class_weight}
    ours = fastreg.LogisticRegression(**options).fit(X, y, w)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-12, **options).fit(X, y, w)
    for key in "coef_", "intercept_":
        assert_allclose(getattr(ours, key), getattr(theirs, key), atol=1e-8, strict=True)
    for method in "decision_function", "predict_proba", "predict_log_proba", "predict":
        assert_allclose(
            getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8, strict=True
        )
    assert ours.n_iter_.shape == theirs.n_iter_.shape
