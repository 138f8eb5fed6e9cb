"""Ridge fits at many penalties from one factorisation. The alphas are positive and rising."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastreg._data.input import Array, Features, numeric_copy, read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.covariance import triangular_root
from fastreg._meta.selection import Subset
from fastreg._models.least_squares import Ridge

# Up to this condition number, a family's slopes need no refinement.
_MILD_CONDITION = 100
_FEW_ALPHAS = 6  # up to which wide data gets a factor for each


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


def _families(
    alphas: Array, reduce: Callable[[float, Array], _core.RidgeFamily]
) -> list[_core.RidgeFamily]:
    """As many as cover the alphas: one, unless they span too many powers of ten."""
    families = []
    while len(alphas):
        families.append(reduce(alphas[0], alphas - alphas[0]))
        alphas = alphas[len(families[-1].conditions) :]
    return families


def _solved(families: list[_core.RidgeFamily], want_diagonals: bool = False) -> Array:
    return np.hstack([family.solve(want_diagonals) for family in families])


def _mild(families: list[_core.RidgeFamily], chosen: Array) -> bool:
    conditions = np.concatenate([family.conditions for family in families])
    return bool(conditions[chosen].max() <= _MILD_CONDITION)


def _by_columns(problem: RidgeProblem, data: _core.Data, alphas: Array) -> list[_core.RidgeFamily]:
    def reduce(alpha: float, shifts: Array) -> _core.RidgeFamily:
        coef, root = triangular_root(data, alpha, problem.intercept, problem.n_jobs)
        right = np.einsum("ij,kj->ki", root, coef[:, 1:], order="C")
        return _core.RidgeFamily(new_run(problem.n_jobs), root, right, False, None, shifts)

    return _families(alphas, reduce)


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
        return _by_separate_factors(problem, data, alphas) or _by_rows(problem, x_mean, alphas)
    families = _by_columns(problem, data, alphas)

    def fit(chosen: Array) -> Array | None:
        if not _mild(families, chosen):
            return None
        return _with_intercepts(problem, _solved(families)[np.arange(y.shape[1]), chosen], x_mean)

    if not want_residuals:
        squares = np.hstack(
            [family.leave_one_out(data, intercept, False)[0] for family in families]
        )
        if not np.isnan(squares).any():
            return LeftOut(squares, None, fit)
    parts: list[Any] = [family.leave_one_out(data, intercept, True)[1] for family in families]
    residuals = np.dstack(parts) if len(parts) > 1 else parts[0]
    weights = np.ones(rows) if weights is None else weights
    # A row that alone decides a coefficient has to be left out in fact.
    for row in np.flatnonzero(np.isnan(residuals).any(axis=(1, 2))):
        others = problem._replace(weights=weights * (np.arange(rows) != row))
        residuals[row] = _misses(problem, [row], ridge_fits(others, alphas))[0]
    return LeftOut(_squares(weights, residuals), residuals, fit)


def _by_separate_factors(problem: RidgeProblem, data: _core.Data, alphas: Array) -> LeftOut | None:
    """For wide, dense and well-conditioned X at a few alphas."""
    if len(alphas) > _FEW_ALPHAS:
        return None
    found = _core.dual_leave_one_out(new_run(problem.n_jobs), data, problem.intercept, alphas)
    if found is None:
        return None
    residuals, coefs, conditions = found

    def fit(chosen: Array) -> Array | None:
        mild = conditions[chosen].max() <= _MILD_CONDITION
        return coefs[chosen, np.arange(coefs.shape[1])] if mild else None

    weights = np.ones(len(residuals)) if problem.weights is None else problem.weights
    return LeftOut(_squares(weights, residuals), residuals, fit)


def _weighted_rows(problem: RidgeProblem, x_mean: Array, kept: Array, roots: Array) -> Any:
    """The rows times the roots of their weights. If dense, centred and with one more column."""
    matrix = numeric_copy(problem.X, n_jobs=problem.n_jobs).matrix
    if sp.issparse(matrix):
        return sp.diags_array(roots) @ sp.csr_array(matrix)[kept]
    A = np.empty((len(kept), matrix.shape[1] + 1))
    np.subtract(matrix if len(kept) == len(matrix) else matrix[kept], x_mean, A[:, :-1])
    # Centred rows are dependent. A constant column mends that, and a free intercept ignores it.
    A[:, -1] = problem.intercept * np.abs(A[0, :-1]).max()
    return A if problem.weights is None else np.multiply(A, roots[:, None], A)


def _by_rows(problem: RidgeProblem, x_mean: Array, alphas: Array) -> LeftOut:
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
    A = _weighted_rows(problem, x_mean * intercept, kept, roots)
    design = read_features(A.T).design
    transposed = _core.Data(design, np.zeros(A.shape[1]), None)
    centred = y[kept] - np.average(y[kept], 0, weights[kept]) * intercept
    right = np.multiply(centred.T, roots, order="C")

    def reduce(alpha: float, shifts: Array) -> _core.RidgeFamily:
        root = triangular_root(transposed, alpha, False, n_jobs)[1]
        # A row that is lost to rounding is still held by the penalty.
        np.fill_diagonal(root, np.where(root.diagonal(), root.diagonal(), alpha**0.5))
        normal = roots if intercept else None
        return _core.RidgeFamily(new_run(n_jobs), root, right, True, normal, shifts)

    families = _families(alphas, reduce)
    found = _solved(families, want_diagonals=True)
    duals, diagonals = found[:-1], found[-1]

    def fit(chosen: Array) -> Array | None:
        if not _mild(families, chosen):
            return None
        amounts = duals[np.arange(len(duals)), chosen]
        slopes = _core.predict(new_run(n_jobs), design, amounts, np.zeros(len(duals)), "scores")
        return _with_intercepts(problem, slopes[: X.matrix.shape[1]].T, x_mean)

    residuals = np.empty((*y.shape, len(alphas)))
    residuals[kept] = (duals / (diagonals * roots)).transpose(2, 0, 1)
    if len(dropped):  # these rows are left out already
        coefs = [fit(np.array([a])) for a in range(len(alphas))]
        if any(coef is None for coef in coefs):
            coefs = list(separate_fits(problem, alphas))
        residuals[dropped] = _misses(problem, dropped, np.array(coefs))
    return LeftOut(_squares(weights, residuals), residuals, fit)
