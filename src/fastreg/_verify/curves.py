"""`verify` for local and polynomial regression."""

from typing import Any

import numpy as np

from fastreg import reference
from fastreg._data.dataset import read_data
from fastreg._data.features import read_features
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._models.local import LocallyWeightedRegression
from fastreg._models.polynomial import PolynomialRegression
from fastreg._verify.base import (
    TOLERANCE,
    Verification,
    check,
    counted_rows,
    dense_copy,
    require_memory,
    worst,
)

LOCAL_QUERIES = 100


@check.register
def _(model: LocallyWeightedRegression, X: Any, y: Any, sample_weight: Any) -> Verification:
    """The fit at rows spread through X, for the model's own bandwidth and robust weights.

    There is no one objective, so the gap is the largest error.
    """
    features = model._read_like_fit(X, sample_weight, sparse=False)
    rows, columns = features.matrix.shape
    y, weights = read_weighted_targets(y, sample_weight, rows)
    robust = model.robust_weights_
    if robust is not None and len(robust) != rows:
        raise ValueError(f"X has {rows} rows, but the model was fitted to {len(robust)}.")
    terms = (columns + 1) ** model.degree
    require_memory(8 * (rows * (LOCAL_QUERIES + 6 * terms) + 3 * terms**2))
    X = dense_copy(features, y)
    used = np.arange(rows) if weights is None else np.flatnonzero(weights)
    chosen = used[:: -(-len(used) // LOCAL_QUERIES)]
    expected = reference.local_regression(
        X,
        y,
        X[chosen],
        tau=model.tau_,
        span=model.span,
        kernel=model.kernel,
        degree=model.degree,
        sample_weight=weights,
        robust_weights=robust,
        widening=model.widening_,
        n_neighbors=model.n_neighbors_,
    ).values
    values = model._evaluate(read_features(X[chosen]))
    error = float(np.abs(values - expected).max() / _spread(y[used]))
    return Verification(error, error, error <= TOLERANCE)


@check.register
def _(model: PolynomialRegression, X: Any, y: Any, sample_weight: Any) -> Verification:
    data = read_data(model._read_like_fit(X, sample_weight, sparse=False), y, sample_weight)
    terms = 1 + model.coef_.shape[-1]
    require_memory(8 * 5 * terms * (data.count + terms))
    (X, y, weights), factors = counted_rows(data), model._factors(data.X)
    y, alpha = y.reshape(len(y), -1), model.alpha * (1 if factors is None else factors)
    best = reference.polynomial_regression(X, y, model.degree, alpha=alpha, sample_weight=weights)
    results, all_fitted = [], model.predict(read_features(X)).reshape(y.shape)
    for target, coef, fitted, best_coef, best_fitted in zip(
        y.T, np.atleast_2d(model.coef_), all_fitted.T, best[0], best[1].T, strict=True
    ):
        spread = _spread(target)
        value, least = (
            (weights * ((target - f) / spread) ** 2).sum() + ((alpha**0.5 * c / spread) ** 2).sum()
            for c, f in ((coef, fitted), (best_coef[1:], best_fitted))
        )
        # Where the optimum is zero, what remains is the rounding of the fitted values.
        rounding = weights.sum() * (1e-14 * np.abs(target).max() / spread) ** 2 + 1e-300
        gap = float((value - least) / (least + rounding / TOLERANCE))
        error = float(np.abs(fitted - best_fitted).max() / spread)
        results.append(Verification(gap, error, gap <= TOLERANCE))
    return worst(results)


def _spread(y: Array) -> float:
    """The standard deviation, kept above what the rounding of y itself would fail."""
    size = np.abs(y).max() or 1
    return float(size * max((y / size).std(), 1e-6))
