"""Ridge fits at many penalties from one factorisation.

The alphas are positive and rising, and y has a column for each target.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastreg._data.features import numeric_copy, read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._problem.problem import Problem
from fastreg._solvers.cholesky import cholesky_factor
from fastreg._solvers.large_category import Elimination, eliminations
from fastreg._solvers.least_squares import solve_least_squares
from fastreg._solvers.options import Options

# Past this many columns, a solve per alpha may be matrix-free and is the cheaper way.
_MOST_PATH_COLUMNS = 2000
# Past this many, leave-one-out takes gigabytes and many minutes.
_MOST_LEFT_OUT_COLUMNS = 15_000
# Up to this condition number, a path's slopes need no refinement.
_MILD_CONDITION = 100
# Up to so many alphas, a factor for each costs less than a path. It works on the Gram matrix, and
# so keeps eleven digits only up to this condition number.
_FEW_ALPHAS, _WORST_CONDITION = 5, 5e4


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
    return np.concatenate([path.solve(want_diagonals) for path in paths], axis=1)


def _conditions(paths: list[_core.RidgePath]) -> Array:
    return np.concatenate([path.conditions for path in paths])


def _by_columns(
    problem: Problem, measured: _core.Data, alphas: Array, n_jobs: int | None
) -> list[_core.RidgePath]:
    factor = problem.penalty.factor

    def reduce(alpha: float, shifts: Array) -> _core.RidgePath:
        run = problem.data.run
        coef, cholesky = cholesky_factor(run(n_jobs), measured, alpha, problem.intercept, factor)
        right = np.einsum("ij,kj->ki", cholesky, coef[:, 1:], order="C")
        shifts = shifts if factor is None else shifts[:1]  # a shift adds to every column alike
        return _core.RidgePath(run(n_jobs), cholesky, right, False, None, shifts)

    return _paths(alphas, reduce)


def _measured(problem: Problem, n_jobs: int | None) -> tuple[_core.Data, Array]:
    """The data, and the means of its columns."""
    measured = problem.data.engine()
    return measured, measured.measure(problem.data.run(n_jobs), problem.intercept)


def _with_intercepts(problem: Problem, slopes: Array, x_mean: Array) -> Array:
    data = problem.data
    weights = data.weights
    y_mean = data.y.sum(axis=0) / data.count if weights is None else np.average(data.y, 0, weights)
    level = y_mean - np.einsum("...j,j", slopes, x_mean)
    return np.concatenate([level[..., None] * problem.intercept, slopes], axis=-1)


def ridge_path(problem: Problem, alphas: Array, n_jobs: int | None) -> Array:
    """Coefficients shaped (alphas, targets, 1 + columns). The first alpha may be zero."""
    data, penalty = problem.data, problem.penalty
    if alphas[0] and (targets := eliminations(problem, n_jobs)):
        return np.array([[own.ridge(alpha) for own in targets] for alpha in alphas.tolist()])
    if alphas[0] and penalty.is_smooth and data.columns <= min(data.count, _MOST_PATH_COLUMNS):
        return _from_one_factor(problem, alphas, n_jobs)
    coefs, start = np.empty((len(alphas), *problem.shape)), None
    for coef, alpha in zip(coefs[::-1], alphas[::-1].tolist(), strict=True):
        own = problem._replace(penalty=penalty.at(alpha, 0))
        result = solve_least_squares(own, Options(n_jobs=n_jobs), start if alpha else None)
        coef[:] = start = result.coef
    return coefs


def _from_one_factor(problem: Problem, alphas: Array, n_jobs: int | None) -> Array:
    measured, x_mean = _measured(problem, n_jobs)
    slopes = _solved(_by_columns(problem, measured, alphas, n_jobs))
    return _with_intercepts(problem, slopes.swapaxes(0, 1), x_mean)


def _residuals(problem: Problem, rows: Array, coefs: Array, n_jobs: int | None) -> Array:
    """Of some rows, as (rows, targets, alphas)."""
    fitted = problem.data.predictor(rows, n_jobs)(coefs.reshape(-1, coefs.shape[2]), "linear")
    return problem.data.y[rows, :, None] - fitted.reshape(-1, *coefs.shape[:2]).swapaxes(1, 2)


def _squares(weights: Array, residuals: Array) -> Array:
    return np.einsum("i,ika,ika->ka", weights, residuals, residuals)


def leave_one_out(
    problem: Problem, alphas: Array, want_residuals: bool, n_jobs: int | None
) -> LeftOut:
    data, intercept = problem.data, problem.intercept
    if (counted := data.count_weighted()) <= intercept:
        raise ValueError("Leave-one-out needs two rows with weight, but X has 1 sample.")
    if targets := eliminations(problem, n_jobs):
        return _by_elimination(problem, targets, alphas)
    if (size := min(counted, data.columns)) > _MOST_LEFT_OUT_COLUMNS:
        raise MemoryError(
            f"Exact leave-one-out needs dense matrices of {size:,} rows and columns. Give folds, "
            "such as cv=5. To control for categories without a penalty, absorb them in regress."
        )
    measured, x_mean = _measured(problem, n_jobs)
    if counted <= data.columns + intercept and problem.penalty.factor is None:
        return _by_rows(problem, measured, x_mean, alphas, n_jobs)
    paths = _by_columns(problem, measured, alphas, n_jobs)

    def fit(chosen: Array) -> Array | None:
        if not _conditions(paths)[chosen].max() <= _MILD_CONDITION:
            return None
        return _with_intercepts(problem, _solved(paths)[np.arange(data.targets), chosen], x_mean)

    if not want_residuals:
        sums = [path.leave_one_out(measured, intercept, False)[0] for path in paths]
        squares = np.concatenate(sums, axis=1)
        if not np.isnan(squares).any():
            return LeftOut(squares, None, fit)
    parts: list[Any] = [path.leave_one_out(measured, intercept, True)[1] for path in paths]
    residuals = np.dstack(parts) if len(parts) > 1 else parts[0]
    weights = data.row_weights()
    # A row that alone decides a coefficient has to be left out in fact.
    for row in np.flatnonzero(np.isnan(residuals).any(axis=(1, 2))):
        others = data.replace(weights=weights * (np.arange(data.count) != row))
        coefs = _from_one_factor(problem._replace(data=others), alphas, n_jobs)
        residuals[row] = _residuals(problem, np.array([row]), coefs, n_jobs)[0]
    return LeftOut(_squares(weights, residuals), residuals, fit)


def _by_elimination(problem: Problem, targets: list[Elimination], alphas: Array) -> LeftOut:
    data = problem.data
    residuals = np.array([[own.left_out_residuals(alpha) for alpha in alphas] for own in targets])
    residuals = residuals.transpose(2, 0, 1)

    def fit(chosen: Array) -> Array:
        pairs = zip(targets, np.broadcast_to(alphas[chosen], len(targets)), strict=True)
        return np.array([own.ridge(alpha) for own, alpha in pairs])

    weights = data.row_weights()
    return LeftOut(_squares(weights, residuals), residuals, fit)


def _rows_as_columns(
    problem: Problem, measured: _core.Data, kept: Array, alpha: float, n_jobs: int | None
) -> tuple[_core.Design, int]:
    """The design A', for A the `kept` rows times the roots of their weights. If X is dense they are
    centred, and A has one more column; see `lstsq/row_gram.h`. Also its count of rows."""
    data = problem.data
    X = numeric_copy(data.X, n_jobs=n_jobs)
    weights = np.ones(len(kept)) if data.weights is None else data.weights[kept]
    if sp.issparse(X.matrix):
        A = sp.diags_array(np.sqrt(weights)) @ sp.csr_array(X.matrix)[kept]
        return read_features(A.T).design, A.shape[1]
    if X is not data.X or len(kept) < data.count:
        measured = _core.Data(X.design.take(kept), data.y[kept], weights)
    return _core.RowsAsColumns(
        data.run(n_jobs), measured, problem.intercept, alpha
    ), data.columns + 1


def _by_rows(
    problem: Problem, measured: _core.Data, x_mean: Array, alphas: Array, n_jobs: int | None
) -> LeftOut:
    """Where the fit can pass through every row, so that 1 - leverage would cancel.

    With Z = (A A' + alpha)^-1 for the weighted rows A, the residuals are (Z y)[i] / Z[i, i] and the
    slopes A' Z y. A free intercept confines Z to the vectors orthogonal to the weights' roots.
    """
    data, intercept, y = problem.data, problem.intercept, problem.data.y
    if not np.isfinite(y).all():
        raise data.not_finite_error()
    weights = data.row_weights()
    kept, dropped = np.flatnonzero(weights), np.flatnonzero(weights == 0)
    roots = np.sqrt(weights[kept])
    design, height = _rows_as_columns(problem, measured, kept, alphas[-1], n_jobs)
    transposed = _core.Data(design, np.zeros((height, 0)), None)
    centred = y[kept] - np.average(y[kept], 0, weights[kept]) * intercept
    right = np.multiply(centred.T, roots, order="C")
    normal = roots if intercept else None

    @lru_cache(1)
    def factor(alpha: float) -> Array:
        cholesky = cholesky_factor(data.run(n_jobs), transposed, alpha, False)[1]
        # A row that is lost to rounding is still held by the penalty.
        np.fill_diagonal(cholesky, np.where(cholesky.diagonal(), cholesky.diagonal(), alpha**0.5))
        return cholesky

    def reduce(alpha: float, shifts: Array) -> _core.RidgePath:
        return _core.RidgePath(data.run(n_jobs), factor(alpha), right, True, normal, shifts)

    condition = np.inf
    if len(alphas) <= _FEW_ALPHAS:
        found, condition = _core.ridge_solve_each(
            data.run(n_jobs), factor(alphas[0]), right, normal, alphas - alphas[0], _WORST_CONDITION
        )
    conditions = np.full(len(alphas), condition)
    if condition > _WORST_CONDITION:
        paths = _paths(alphas, reduce)
        found, conditions = _solved(paths, want_diagonals=True), _conditions(paths)
    duals, diagonals = found[:-1], found[-1]

    def fit(chosen: Array) -> Array | None:
        if not conditions[chosen].max() <= _MILD_CONDITION:
            return None
        own = duals[np.arange(len(duals)), chosen]
        slopes = _core.predict(data.run(n_jobs), design, own, np.zeros(len(duals)), "linear")
        return _with_intercepts(problem, slopes[: data.columns].T, x_mean)

    residuals = np.empty((*y.shape, len(alphas)))
    residuals[kept] = (duals / (diagonals * roots)).transpose(2, 0, 1)
    if len(dropped):  # these rows are left out already
        coefs = [fit(np.array([a])) for a in range(len(alphas))]
        if any(coef is None for coef in coefs):
            coefs = list(ridge_path(problem, alphas, n_jobs))
        residuals[dropped] = _residuals(problem, dropped, np.array(coefs), n_jobs)
    return LeftOut(_squares(weights, residuals), residuals, fit)
