"""Choosing a penalty by cross-validation: folds that do not copy X, and the report on the grid."""

import warnings
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv

from fastreg import _core
from fastreg._input import Array, Features
from fastreg._runtime import new_run


class Subset:
    """Some rows of X, read in place. A row that is listed twice counts twice."""

    def __init__(self, X: Features, rows: Any) -> None:
        total = X.matrix.shape[0]
        rows = np.asarray(rows)
        if rows.dtype == bool and rows.shape == (total,):
            rows = np.flatnonzero(rows)
        if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
            raise ValueError("cv must give each fold a non-empty list of row numbers.")
        if rows.min() < 0 or rows.max() >= total:
            raise ValueError(f"cv names a row outside the {total} that X has.")
        self.rows = np.ascontiguousarray(rows, np.int64)
        # CSC cannot pick out rows, so there the others get a weight of zero.
        self._by_weight = getattr(X.matrix, "format", None) == "csc"
        self._design = X.design if self._by_weight else X.design.take(self.rows)

    def data(self, y: Array, weights: Array | None) -> _core.Data:
        """These rows to fit to, given y and the weights of all rows."""
        if self._by_weight:
            counts = np.bincount(self.rows, minlength=len(y)).astype(np.float64)
            weights = counts if weights is None else counts * weights
        else:
            y, weights = y[self.rows], None if weights is None else weights[self.rows]
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero in every row of a fold. Use other folds.")
        return _core.Data(self._design, y, weights)

    def predict(self, coef: Array, kind: str, n_jobs: int | None) -> Array:
        """`_core.predict` on these rows, for a row of `coef` per score with its intercept first."""
        slopes, intercepts = np.ascontiguousarray(coef[:, 1:]), np.ascontiguousarray(coef[:, 0])
        result = _core.predict(new_run(n_jobs), self._design, slopes, intercepts, kind)
        return result[self.rows] if self._by_weight else result


def folds(
    cv: Any, X: Features, y: Array, groups: Any = None, *, classifier: bool = False
) -> list[tuple[Subset, Subset]]:
    """The training and test rows of each fold, for anything that scikit-learn takes as `cv`."""
    splits = check_cv(cv, y, classifier=classifier).split(X.matrix, y, groups)
    found = [(Subset(X, train), Subset(X, test)) for train, test in splits]
    if not found:
        raise ValueError("cv gave no folds.")
    return found


def best_on_grid(name: str, grid: Array, losses: Array) -> tuple[int, bool]:
    """The index of the least loss, and whether that is at an end of the grid.

    Warns if the loss is still falling there by enough to matter: by over 1% of itself for each
    factor of 10 in the parameter.
    """
    best = int(np.argmin(np.where(np.isnan(losses), np.inf, losses)))
    value, others = grid[best], np.flatnonzero(grid != grid[best])
    if not len(others) or grid.min() < value < grid.max():
        return best, False
    neighbour = others[np.argmin(np.abs(grid[others] - value))] if np.isfinite(value) else best
    if 0 < value < np.inf and 0 < grid[neighbour] < np.inf:
        decades = abs(np.log10(grid[neighbour] / value))
        if losses[neighbour] - losses[best] > 0.01 * decades * abs(losses[best]):
            side = "smaller" if value == grid.min() else "larger"
            warnings.warn(
                f"The best {name}, {value:.3g}, is at the edge of the grid, and the score is still "
                f"improving there. Extend the grid to {side} values.",
                stacklevel=3,
            )
    return best, True
