"""The conditions that hold at the optimum of an L1 fit, and only there."""

import numpy as np
import scipy.sparse as sp


def assert_optimal(
    loss, model, X, y, alpha, l1_ratio=1.0, weights=None, positive=False, tolerance=1e-6
):
    """`alpha` is against the mean loss. Slopes are compared on standardised columns, and against
    the spread that the loss's slope has at zero scores."""
    coef = np.atleast_2d(model.coef_)
    shares = np.ones(len(y)) if weights is None else np.asarray(weights, float)
    shares = shares / shares.sum()
    X = X.astype(float)
    scores = X @ coef.T + model.intercept_
    residuals = loss(scores, y)[1] * shares[:, None]
    unit = np.sqrt(shares @ loss(0 * scores, y)[1] ** 2).max()
    mean = shares @ X * model.fit_intercept
    if sp.issparse(X):
        spread = np.sqrt(np.maximum(shares @ X.multiply(X) - mean**2, 0))
    else:
        spread = np.sqrt(shares @ (X - mean) ** 2)
    slope = residuals.T @ X - np.outer(residuals.sum(axis=0), mean) + alpha * (1 - l1_ratio) * coef
    l1 = alpha * l1_ratio
    at_zero = np.maximum((-slope if positive else np.abs(slope)) - l1, 0)
    error = np.where(coef == 0, at_zero, np.abs(slope + l1 * np.sign(coef)))
    assert np.max(error / (spread + np.sqrt(alpha * (1 - l1_ratio)) + 1e-8)) <= tolerance * unit
    assert not positive or coef.min() >= 0
    if model.fit_intercept:
        assert np.abs(residuals.sum(axis=0)).max() <= tolerance * unit
    else:
        assert not np.any(model.intercept_)
