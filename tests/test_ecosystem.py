"""Tools that were written for scikit-learn's estimators work on fastreg's."""

import numpy as np
import pandas as pd
import pytest
import shap
import skops.io
from catalogue import draw, each_model, fit, outputs
from numpy.testing import assert_allclose, assert_array_equal

import fastreg


@pytest.mark.parametrize("name", ["least squares", "lasso", "logistic", "softmax", "Poisson"])
def test_shap_splits_the_linear_predictor_among_the_columns(name, rng):
    model, X, y = draw(name, rng, 80, 3)
    explanation = shap.LinearExplainer(model.fit(X, y), X)(X)
    expected = (X - X.mean(axis=0))[:, :, None] * np.atleast_2d(model.coef_).T
    assert_allclose(explanation.values.reshape(expected.shape), expected, atol=1e-12)
    total = explanation.values.sum(axis=1) + explanation.base_values
    assert_allclose(total, np.squeeze(X @ model.coef_.T + model.intercept_))


def through_skops(model):
    stored = skops.io.dumps(model)
    unknown = skops.io.get_untrusted_types(data=stored)
    given = {f"{type(v).__module__}.{type(v).__name__}" for v in model.get_params().values()}
    assert set(unknown) - given <= {f"fastreg.{name}" for name in fastreg.__all__}
    return skops.io.loads(stored, trusted=unknown)


@each_model
def test_skops_needs_to_trust_only_public_classes(name, rng):
    model, X, y = draw(name, rng, 60, 2)
    fit(model, X, y)
    assert_array_equal(outputs(through_skops(model), X), outputs(model, X))


@pytest.mark.parametrize("levels", [["a", "b", "c"], ["1", "2"], [1, 2, 3], [0.5, 1.5]])
def test_skops_keeps_the_levels_of_a_category(levels, rng):
    X = pd.DataFrame({"x": rng.normal(size=60), "kind": pd.Categorical(np.resize(levels, 60))})
    model = fastreg.LinearRegression().fit(X, rng.normal(size=60))
    assert_array_equal(through_skops(model).predict(X), model.predict(X))
