"""Ridge fits at many penalties from one factorisation. The alphas are positive and rising."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastreg._data.features import Features, numeric_copy, read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.covariance import triangular_root
from fastreg._meta.selection import Subset
from fastreg._models.least_squares import Ridge

# Up to this condition number, a path's slopes need no refinement.
_MILD_CONDITION = 100


class RidgeProblem(NamedTuple):
    X: Features
    y: Array  # a column per target
    weights: Array | None
    intercept: bool
    n_jobs: int | None


class LeftOut(NamedTuple):
    squares: Array  # the weighted sums of squared residuals, as (targets, alphas)
    residuals: Array | None  # (rows, targets, alphas)
    # Given each target's index in the alphas, the fit to all rows unless it needs refinement.
    fit: Callable[[Array], Array | None]


def _paths(
    alphas: Array, reduce: Callable[[float, Array], _core.RidgePath]
) -> list[_core.RidgePath]:
    """As many as cover the alphas: one, unless they span too many powers of ten."""
    paths = []
    while len(alphas):
        paths.append(reduce(alphas[0], alphas - alphas[0]))
        alphas = alphas[len(paths[-1].conditions) :]
    return paths


def _solved(paths: list[_core.RidgePath], want_diagonals: bool = False) -> Array:
    return np.hstack([path.solve(want_diagonals) for path in paths])


def _mild(paths: list[_core.RidgePath], chosen: Array) -> bool:
    conditions = np.concatenate([path.conditions for path in paths])
    return bool(conditions[chosen].max() <= _MILD_CONDITION)


def _by_columns(problem: RidgeProblem, data: _core.Data, alphas: Array) -> list[_core.RidgePath]:
    def reduce(alpha: float, shifts: Array) -> _core.RidgePath:
        coef, cholesky = triangular_root(data, alpha, problem.intercept, problem.n_jobs)
        right = np.einsum("ij,kj->ki", cholesky, coef[:, 1:], order="C")
        return _core.RidgePath(new_run(problem.n_jobs), cholesky, right, False, None, shifts)

    return _paths(alphas, reduce)


def _measured(problem: RidgeProblem) -> tuple[_core.Data, Array]:
    """The data, and the means of its columns."""
    data = _core.Data(problem.X.design, problem.y, problem.weights)
    return data, data.measure(new_run(problem.n_jobs), problem.intercept)


def _with_intercepts(problem: RidgeProblem, slopes: Array, x_mean: Array) -> Array:
    level = np.average(problem.y, 0, problem.weights) - np.einsum("...j,j", slopes, x_mean)
    return np.concatenate([level[..., None] * problem.intercept, slopes], axis=-1)


def ridge_fits(problem: RidgeProblem, alphas: Array) -> Array:
    """Coefficients shaped (alphas, targets, 1 + columns), the intercepts first."""
    data, x_mean = _measured(problem)
    slopes = _solved(_by_columns(problem, data, alphas))
    return _with_intercepts(problem, slopes.swapaxes(0, 1), x_mean)


def separate_fits(problem: RidgeProblem, alphas: Array) -> Array:
    """The same from a solve for each alpha, which may be zero."""
    X, y, weights, intercept, n_jobs = problem
    coefs = np.empty((len(alphas), y.shape[1], 1 + X.matrix.shape[1]))
    start: dict[str, Array] = {}
    for coef, alpha in zip(coefs[::-1], alphas[::-1], strict=True):
        model = Ridge(alpha, fit_intercept=intercept, n_jobs=n_jobs)
        coef[:] = model.fit(X, y, weights, **(start if alpha else {}))._stacked()
        start = {"coef_init": coef[:, 1:], "intercept_init": coef[:, 0]}
    return coefs


def _misses(problem: RidgeProblem, rows: Any, coefs: Array) -> Array:
    """The residuals of some rows, as (rows, targets, alphas)."""
    flat = coefs.reshape(-1, coefs.shape[2])
    fitted = Subset(problem.X, rows).predict(flat, "scores", problem.n_jobs)
    return problem.y[rows, :, None] - fitted.reshape(-1, *coefs.shape[:2]).swapaxes(1, 2)


def _squares(weights: Array, residuals: Array) -> Array:
    return np.einsum("i,ika,ika->ka", weights, residuals, residuals)


def leave_one_out(problem: RidgeProblem, alphas: Array, want_residuals: bool) -> LeftOut:
    X, y, weights, intercept, _ = problem
    rows, columns = X.matrix.shape
    counted = rows if weights is None else np.count_nonzero(weights)
    if counted <= intercept:
        raise ValueError("Leave-one-out needs two rows with weight, but X has 1 sample.")
    data, x_mean = _measured(problem)
    if counted <= columns + intercept:
        return _by_rows(problem, data, x_mean, alphas)
    paths = _by_columns(problem, data, alphas)

    def fit(chosen: Array) -> Array | None:
        if not _mild(paths, chosen):
            return None
        return _with_intercepts(problem, _solved(paths)[np.arange(y.shape[1]), chosen], x_mean)

    if not want_residuals:
        squares = np.hstack([path.leave_one_out(data, intercept, False)[0] for path in paths])
        if not np.isnan(squares).any():
            return LeftOut(squares, None, fit)
    parts: list[Any] = [path.leave_one_out(data, intercept, True)[1] for path in paths]
    residuals = np.dstack(parts) if len(parts) > 1 else parts[0]
    weights = np.ones(rows) if weights is None else weights
    # A row that alone decides a coefficient has to be left out in fact.
    for row in np.flatnonzero(np.isnan(residuals).any(axis=(1, 2))):
        others = problem._replace(weights=weights * (np.arange(rows) != row))
        residuals[row] = _misses(problem, [row], ridge_fits(others, alphas))[0]
    return LeftOut(_squares(weights, residuals), residuals, fit)


def _rows_as_columns(
    problem: RidgeProblem, data: _core.Data, kept: Array, alpha: float
) -> tuple[_core.Design, int]:
    """The design A', for A the `kept` rows times the roots of their weights. If X is dense they are
    centred, and A has one more column; see `lstsq/row_gram.h`. Also its count of rows."""
    X = numeric_copy(problem.X, n_jobs=problem.n_jobs)
    weights = np.ones(len(kept)) if problem.weights is None else problem.weights[kept]
    if sp.issparse(X.matrix):
        A = sp.diags_array(np.sqrt(weights)) @ sp.csr_array(X.matrix)[kept]
        return read_features(A.T).design, A.shape[1]
    if X is not problem.X or len(kept) < len(problem.y):
        data = _core.Data(X.design.take(kept), problem.y[kept], weights)
    run = new_run(problem.n_jobs)
    return _core.RowsAsColumns(run, data, problem.intercept, alpha), X.matrix.shape[1] + 1


def _by_rows(problem: RidgeProblem, data: _core.Data, x_mean: Array, alphas: Array) -> LeftOut:
    """Where the fit can pass through every row, so that 1 - leverage would cancel.

    With Z = (A A' + alpha)^-1 for the weighted rows A, the residuals are (Z y)[i] / Z[i, i] and the
    slopes A' Z y. A free intercept confines Z to the vectors orthogonal to the weights' roots.
    """
    X, y, weights, intercept, n_jobs = problem
    if not np.isfinite(y).all():
        raise _core.NotFinite
    weights = np.ones(len(y)) if weights is None else weights
    kept, dropped = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    roots = np.sqrt(weights[kept])
    design, height = _rows_as_columns(problem, data, kept, alphas[-1])
    transposed = _core.Data(design, np.zeros(height), None)
    centred = y[kept] - np.average(y[kept], 0, weights[kept]) * intercept
    right = np.multiply(centred.T, roots, order="C")

    def reduce(alpha: float, shifts: Array) -> _core.RidgePath:
        cholesky = triangular_root(transposed, alpha, False, n_jobs)[1]
        # A row that is lost to rounding is still held by the penalty.
        np.fill_diagonal(cholesky, np.where(cholesky.diagonal(), cholesky.diagonal(), alpha**0.5))
        normal = roots if intercept else None
        return _core.RidgePath(new_run(n_jobs), cholesky, right, True, normal, shifts)

    paths = _paths(alphas, reduce)
    found = _solved(paths, want_diagonals=True)
    duals, diagonals = found[:-1], found[-1]

    def fit(chosen: Array) -> Array | None:
        if not _mild(paths, chosen):
            return None
        own = duals[np.arange(len(duals)), chosen]
        slopes = _core.predict(new_run(n_jobs), design, own, np.zeros(len(duals)), "scores")
        return _with_intercepts(problem, slopes[: X.matrix.shape[1]].T, x_mean)

    residuals = np.empty((*y.shape, len(alphas)))
    residuals[kept] = (duals / (diagonals * roots)).transpose(2, 0, 1)
    if len(dropped):  # these rows are left out already
        coefs = [fit(np.array([a])) for a in range(len(alphas))]
        if any(coef is None for coef in coefs):
            coefs = list(separate_fits(problem, alphas))
        residuals[dropped] = _misses(problem, dropped, np.array(coefs))
    return LeftOut(_squares(weights, residuals), residuals, fit)
