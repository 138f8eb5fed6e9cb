"""What local and polynomial fits share: `verify`, storage and column names."""

import pickle
import pickletools

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

import fastreg

MODELS = [
    fastreg.LocallyWeightedRegression(),
    fastreg.LocallyWeightedRegression(kernel="tricube", span=0.5, degree=2, robust_iter=2),
    fastreg.PolynomialRegression(3),
    fastreg.PolynomialRegression(2, alpha=0.5),
]
each_model = pytest.mark.parametrize("model", MODELS, ids=repr)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(250, 2))
    y = np.sin(X).sum(axis=1) + rng.normal(0, 0.1, 250)
    return X * [1, 300] + [0, 2000], y, rng.integers(0, 3, 250)


@each_model
def test_a_fit_passes_and_a_fit_to_other_data_fails(model, data):
    X, y, weights = data
    model = clone(model).fit(X, y, weights)
    result = fastreg.verify(model, X, y, weights)
    assert result
    assert result.score_error < 1e-9
    assert not fastreg.verify(model, X, y + 1e-3, weights)
    assert not fastreg.verify(model, X, y)


@each_model
def test_an_exact_fit_passes(model, data):
    X = data[0]
    for y in np.full(len(X), 7.0), 1e6 + X[:, 0]:
        assert fastreg.verify(clone(model).fit(X, y), X, y)


def test_many_targets(data):
    X, y = data[0], np.c_[data[1], data[1] ** 2]
    model = fastreg.PolynomialRegression(3, alpha=1).fit(X, y)
    assert fastreg.verify(model, X, y)
    assert not fastreg.verify(model, X, y * [1, 1.01])


@each_model
def test_stored_models_name_only_public_classes(model, data):
    stored = pickle.dumps(clone(model).fit(*data))
    assert not [a for _, a, _ in pickletools.genops(stored) if str(a).startswith("fastreg.")]


@pytest.mark.parametrize("model", MODELS[::2], ids=repr)
def test_column_names(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)
