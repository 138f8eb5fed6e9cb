"""Models and data for the tests of stochastic gradient descent."""

import numpy as np
import pytest
import scipy.sparse as sp

from fastreg import SGDClassifier, SGDRegressor

LOSSES = ["squared_error", "huber", "poisson", "hinge", "log_loss"]
LOSSES += ["squared_hinge", "modified_huber", "epsilon_insensitive", "squared_epsilon_insensitive"]
CLASSIFYING = LOSSES[3:7]
REGRESSING = [loss for loss in LOSSES if loss not in CLASSIFYING]
TEXTBOOK = {"learning_rate": "constant", "standardize": False, "tol": None, "random_state": 3}
each_loss = pytest.mark.parametrize("loss", LOSSES)
each_format = pytest.mark.parametrize("form", [np.asarray, sp.csr_array], ids=["dense", "sparse"])


def model_for(loss, **parameters):
    make = SGDClassifier if loss in CLASSIFYING else SGDRegressor
    return make(loss, **{"random_state": 0, **parameters})


def problem(rng, loss, rows=300, columns=5, classes=2, density=1.0):
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < density)
    z = X @ rng.normal(size=(columns, classes)) / np.sqrt(columns * density)
    if loss in CLASSIFYING:
        y = np.argmax(z + rng.gumbel(size=z.shape), axis=1)
        y[:classes] = range(classes)
        return X, y
    if loss == "poisson":
        return X, rng.poisson(np.exp(z[:, 0] / 2)).astype(float)
    return X, 1 + z[:, 0] + rng.normal(size=rows)


def stacked(model):
    return np.column_stack([model.intercept_, np.atleast_2d(model.coef_)])
