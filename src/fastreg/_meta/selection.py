"""Choosing a penalty by cross-validation: folds that do not copy X, and the report on the grid."""

import warnings
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from fastreg._data.features import Features, PartOf
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run, side_by_side
from fastreg._engine.warning_filters import in_turn

_T = TypeVar("_T")


class RoutesGroups:
    """With metadata routing on, `fit` asks for `groups` just if its splitter does."""

    cv: Any

    def get_metadata_routing(self) -> Any:
        """The metadata that each method asks for."""
        routing = super().get_metadata_routing()  # type: ignore[misc]
        if routing.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups")
            routing.fit.add_request(param="groups", alias=wanted or False)
        return routing


class Subset:
    """Some rows of X, read in place. A row that is listed twice counts twice.

    CSC cannot pick out rows, so there, or with `by_weight`, the others get a weight of zero.
    """

    def __init__(self, X: Features, rows: Any, *, by_weight: bool = False) -> None:
        total, columns = X.matrix.shape
        rows = np.asarray(rows)
        if rows.dtype == bool and rows.shape == (total,):
            rows = np.flatnonzero(rows)
        if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
            raise ValueError("cv must give each fold a non-empty list of row numbers.")
        if rows.min() < 0 or rows.max() >= total:
            raise ValueError(f"cv names a row outside the {total} that X has.")
        self.rows = np.ascontiguousarray(rows, np.int64)
        self._whole = self._features = X
        if not (by_weight or getattr(X.matrix, "format", None) == "csc"):
            self._features = X._replace(
                matrix=PartOf(X.matrix, (len(rows), columns)), design=X.design.take(self.rows)
            )

    def select(
        self, y: Array, weights: Array | None, *, y_is_selected: bool = False
    ) -> tuple[Features, Array, Array | None]:
        """X, y and weights that stand for these rows, given the weights (and y) of all rows."""
        if self._features is not self._whole:
            return self._features, y if y_is_selected else y[self.rows], self.take(weights)
        counts = np.bincount(self.rows, minlength=self._whole.matrix.shape[0]).astype(np.float64)
        if y_is_selected:
            y, selected = np.zeros(len(counts), y.dtype), y
            y[self.rows] = selected
        return self._whole, y, counts if weights is None else counts * weights

    def data(self, y: Array, weights: Array | None) -> _core.Data:
        """`select`, as the engine takes it."""
        features, y, weights = self.select(y, weights)
        if weights is not None and not weights.any():
            raise ValueError("sample_weight is zero in every row of a fold. Use other folds.")
        return _core.Data(features.design, y, weights)

    def take(self, weights: Array | None) -> Array | None:
        """The weights of these rows, given those of all."""
        return None if weights is None else weights[self.rows]

    def copy(self) -> Any:
        """The rows themselves, for code that is not ours."""
        return self._whole.matrix[self.rows]

    def predict(self, coef: Array, kind: str, n_jobs: int | None) -> Array:
        """`_core.predict` on these rows, for a row of `coef` per score with its intercept first."""
        slopes, intercepts = np.ascontiguousarray(coef[:, 1:]), np.ascontiguousarray(coef[:, 0])
        result = _core.predict(new_run(n_jobs), self._features.design, slopes, intercepts, kind)
        return result[self.rows] if self._features is self._whole else result


@in_turn
def folds(
    cv: Any,
    X: Features,
    y: Array,
    groups: Any = None,
    *,
    classifier: bool = False,
    weights: Array | None = None,
) -> list[tuple[Subset, Subset]]:
    """The training and test rows of each fold, for anything that scikit-learn takes as `cv`.

    A fold in which either part has no weight is left out.
    """
    splits = check_cv(cv, y, classifier=classifier).split(X.matrix, y, groups)
    found = [(Subset(X, train), Subset(X, test)) for train, test in splits]
    if weights is not None:
        found = [fold for fold in found if all(weights[part.rows].any() for part in fold)]
    if not found:
        raise ValueError("cv gave no fold with both training and test rows of positive weight.")
    return found


def each_fold(
    job: Callable[[int, int], _T],
    splits: list[tuple[Subset, Subset]],
    X: Features,
    n_jobs: int | None,
    first: int = 0,
) -> list[_T]:
    """[job(fold, threads) for each fold from `first` on], several at once if they are small."""
    rows, columns = X.matrix.shape
    entries = X.design.entries * len(splits[0][0].rows) / rows + columns
    return side_by_side(job, range(first, len(splits)), n_jobs, entries)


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
