"""`verify` for the SGD estimators and the scaler."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg import reference
from fastreg._data.weights import read_weights
from fastreg._models.scaler import FeatureScaler
from fastreg._models.sgd import SGDClassifier, SGDRegressor
from fastreg._solvers.sgd.plan import read_options
from fastreg._verify.base import TOLERANCE, Verification, check, counted_rows, worst

SGD_TOLERANCE = 0.05


@check.register
def _(model: SGDRegressor | SGDClassifier, X: Any, y: Any, sample_weight: Any) -> Verification:
    features, o = model._read_like_fit(X, sample_weight), read_options(model, model._losses)
    coef = model._stacked()
    batch = model._batch(features, y, sample_weight)
    X, y, weights = counted_rows(batch)
    targets = [y]
    if (classes := batch.classes) is not None:
        if not np.array_equal(classes, model.classes_):
            raise ValueError(
                f"y has classes {classes}, but the model was fitted to {model.classes_}."
            )
        targets = [np.where(y == k, 1.0, -1.0) for k in range(len(classes))][-len(coef) :]
    results = []
    for row, target in zip(coef, targets, strict=True):
        problem = X, target, o.l2, o.l1, weights
        best = reference.sgd_optimum(o.loss, *problem, o.intercept, o.epsilon)
        flat = np.zeros(len(row))
        flat[0] = reference.sgd_optimum(o.loss, X[:, :0], *problem[1:], o.intercept, o.epsilon)[0]
        value, least, null = (
            reference.sgd_cost(o.loss, c, *problem, o.epsilon) for c in (row, best, flat)
        )
        # SGD does not chase an optimum that is next to nothing beside the loss of no slopes.
        gap = (value - least) / (least + (1e-2 if o.classifies else 1e-4) * null + 1e-300)
        z, best_z = (c[0] + X @ c[1:] for c in (row, best))
        error = np.abs(z - best_z).max() / (best_z.std() or 1)
        results.append(Verification(gap, float(error), gap <= SGD_TOLERANCE))
    return worst(results)


@check.register
def _(model: FeatureScaler, X: Any, y: Any, sample_weight: Any) -> Verification:
    matrix = model._read_like_fit(X, sample_weight).matrix
    dense = np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, np.float64)
    weights = read_weights(sample_weight, len(dense))
    expected = reference.scale_features(dense, model.method, weights, model.with_mean)
    wrong = np.abs((dense - model.offset_) / model.scale_ - expected)
    # The reference's own mean is rounded, which shows in a column far from zero.
    size = 1 + np.abs(expected) + 1e-5 * np.abs(dense) / model.scale_
    error = float(np.nanmax(wrong / size, initial=0))
    return Verification(error, error, error <= TOLERANCE)
