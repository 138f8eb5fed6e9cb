"""Ridge fits at many penalties from one factorisation."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from fastreg import _core
from fastreg._covariance import invert_root, triangular_root
from fastreg._input import Array, Features, numeric_copy, read_features
from fastreg._least_squares import Ridge
from fastreg._runtime import new_run
from fastreg._selection import Subset


class RidgePath(NamedTuple):
    """At the a-th alpha, (X'WX + alpha)^-1 is basis diag(gains[a]) basis', and the slopes for
    target k are basis (gains[a] * amounts[k])."""

    basis: Array
    gains: Array
    amounts: Array

    def slopes(self) -> Array:
        """Shaped (alphas, targets, columns)."""
        return np.einsum("js,as,ks->akj", self.basis, self.gains, self.amounts)


def ridge_path(data: _core.Data, alphas: Array, intercept: bool, n_jobs: int | None) -> RidgePath:
    """For positive alphas.

    It takes the SVD of the inverse of R, where columns of huge values are negligible; in the SVD
    of R they would swamp the rest.
    """
    coef, root = triangular_root(data, alphas.min(), intercept, n_jobs)
    kept, inverse = invert_root(root)
    _, values, rotation = scipy.linalg.svd(inverse, check_finite=False)
    basis = np.zeros((len(root), len(kept)))
    basis[kept] = scipy.linalg.blas.dgemm(1, inverse, rotation, trans_b=True)
    amounts = np.einsum("si,ki->ks", rotation, np.einsum("ij,kj->ki", root[kept], coef[:, 1:]))
    gains = 1 / (1 + (alphas - alphas.min())[:, None] * values**2)
    return RidgePath(basis, gains, np.ascontiguousarray(amounts))


def ridge_fits(
    X: Features, y: Array, weights: Array | None, alphas: Array, intercept: bool, n_jobs: int | None
) -> Array:
    """Coefficients shaped (alphas, targets, 1 + columns), the intercepts first."""
    data = _core.Data(X.design, y, weights)
    x_mean = data.measure(new_run(n_jobs), intercept)
    slopes = ridge_path(data, alphas, intercept, n_jobs).slopes()
    intercepts = np.average(y, 0, weights) - np.einsum("akj,j->ak", slopes, x_mean)
    return np.concatenate([intercepts[:, :, None] * intercept, slopes], axis=2)


def leave_one_out(
    X: Features,
    y: Array,
    weights: Array | None,
    alphas: Array,
    intercept: bool,
    want_residuals: bool,
    n_jobs: int | None,
) -> tuple[Array, Array | None]:
    """The weighted sums of squared leave-one-out residuals as (targets, alphas), and the residuals
    as (rows, targets, alphas) if they are wanted. y has a column per target."""
    rows, columns = X.matrix.shape
    counted = rows if weights is None else np.count_nonzero(weights)
    if counted <= intercept:
        raise ValueError("Leave-one-out needs two rows with weight, but X has 1 sample.")
    data = _core.Data(X.design, y, weights)
    data.measure(new_run(n_jobs), intercept)
    if counted > columns + intercept:
        path = ridge_path(data, alphas, intercept, n_jobs)
        found = _core.leave_one_out(new_run(n_jobs), data, intercept, *path, want_residuals)
        if not np.isnan(found[0]).any():
            return found
    weights = np.ones(rows) if weights is None else weights
    if counted > columns + intercept:
        residuals = _core.leave_one_out(new_run(n_jobs), data, intercept, *path, True)[1]
        assert residuals is not None
        # A row that alone decides a coefficient has to be left out in fact.
        for row in np.flatnonzero(np.isnan(residuals).any(axis=(1, 2))):
            others = weights * (np.arange(rows) != row)
            coefs = ridge_fits(X, y, others, alphas, intercept, n_jobs)
            fitted = Subset(X, [row]).predict(coefs.reshape(-1, 1 + columns), "scores", n_jobs)
            residuals[row] = (y[row] - fitted.reshape(len(alphas), -1)).T
    else:
        residuals = _by_rows(numeric_copy(X, n_jobs=n_jobs), y, weights, alphas, intercept, n_jobs)
    return np.einsum("i,ika,ika->ka", weights, residuals, residuals), residuals


def _by_rows(
    X: Features, y: Array, weights: Array, alphas: Array, intercept: bool, n_jobs: int | None
) -> Array:
    """The residuals where the fit can pass through every row, so that 1 - leverage would cancel.

    With Z = (A A' + alpha)^-1 for the weighted rows A, they are (Z y)[i] / Z[i, i].
    """
    if not np.isfinite(y).all():
        raise _core.NotFinite
    kept, dropped = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    root_weights = np.sqrt(weights[kept])[:, None]
    mean = np.average(y[kept], 0, weights[kept]) * intercept
    if sp.issparse(X.matrix):
        A = sp.diags_array(root_weights[:, 0]) @ sp.csr_array(X.matrix)[kept]
    else:
        A = (X.matrix[kept] - X.matrix[kept[0]].astype(np.float64) * intercept) * root_weights
    transposed = _core.Data(read_features(A.T).design, np.zeros(A.shape[1]), None)
    root = triangular_root(transposed, alphas.min(), False, n_jobs)[1]
    # A free intercept confines the problem to the vectors orthogonal to the weights' roots.
    free = scipy.linalg.qr(root_weights)[0][:, 1:] if intercept else np.eye(len(kept))
    _, values, rotation = scipy.linalg.svd(root @ free, full_matrices=False, check_finite=False)
    vectors = free @ rotation.T
    gains = 1 / (np.maximum(values**2 - alphas.min(), 0)[:, None] + alphas)
    amounts = vectors.T @ ((y[kept] - mean) * root_weights)
    duals = np.tensordot(vectors, amounts[:, :, None] * gains[:, None], 1)
    residuals = np.empty((*y.shape, len(alphas)))
    residuals[kept] = duals / ((vectors**2 @ gains) * root_weights)[:, None]
    for a, alpha in enumerate(alphas if len(dropped) else []):  # these rows are left out already
        model = Ridge(alpha, fit_intercept=intercept, n_jobs=n_jobs).fit(X, y, weights)
        residuals[dropped, :, a] = (y - model.predict(X).reshape(y.shape))[dropped]
    return residuals
