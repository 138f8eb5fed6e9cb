"""Choosing a penalty by cross-validation: a path on each fold, and a rule to pick from the grid."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from fastreg._data.dataset import Data
from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine.runtime import side_by_side
from fastreg._engine.warning_filters import in_turn
from fastreg._models.full_batch import FullBatchModel
from fastreg._parameters import choice, numbers
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options, progress_bar
from fastreg._solvers.path import Path

# At an end of the grid, a loss that falls by this share of itself over a factor of 10 in the
# penalty is still improving.
_STILL_IMPROVING = 0.01


class CrossValidated(FullBatchModel):
    """An estimator that chooses its penalty."""

    cv: Any
    rule = "min"  # also for models that were stored before it was a parameter
    _fits_on_dask = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty, and fit all rows with it. `groups` goes to the splitter."""
        data = self._data_for_fit(X, y, sample_weight, groups=groups)
        return self._store(data, self._estimate(data, groups))

    def _is_penalised(self) -> bool:
        return True

    def _read_grid(
        self, name: str, values: Any, high: float = np.inf, closed: str = "left"
    ) -> list[float]:
        if not (grid := numbers(name, values, high, closed=closed)):
            raise ValueError(f"{name} is empty. Give at least one value.")
        return grid

    def _fitted_penalty(self, X: Features) -> Penalty:
        penalty, state = self._penalty(X), self.__dict__
        alpha = 1 / state["C_"] if "C_" in state else np.asarray(state["alpha_"]).tolist()
        if isinstance(alpha, list):  # a ridge penalty for each target
            return penalty._replace(l2=alpha)
        return penalty.at(alpha, state.get("l1_ratio_", penalty.l1))

    def _rule(self) -> str:
        return choice("rule", self.rule, ("min", "1se"))

    def get_metadata_routing(self) -> Any:
        """The metadata that each method asks for. `fit` asks for `groups` if its splitter does."""
        routing = super().get_metadata_routing()
        if routing.fit.requests.get("groups") is None:
            wanted = get_routing_for_object(self.cv).split.requests.get("groups")
            routing.fit.add_request(param="groups", alias=wanted or False)
        return routing


class Fold(NamedTuple):
    """The numbers of its rows."""

    train: Array
    test: Array


def _read_rows(rows: Any, total: int) -> Array:
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (total,):
        rows = np.flatnonzero(rows)
    if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
        raise ValueError("cv must give each fold a non-empty list of row numbers.")
    if rows.min() < 0 or rows.max() >= total:
        raise ValueError(f"cv names a row outside the {total} that X has.")
    return np.ascontiguousarray(rows, np.int64)


@in_turn
def read_folds(cv: Any, data: Data, groups: Any) -> list[Fold]:
    """From anything that scikit-learn takes as `cv`. Both parts of each fold have some weight."""
    if not np.isfinite(data.y).all():
        raise data.not_finite_error()
    splitter = check_cv(cv, data.y, classifier=data.classes is not None)
    folds = [
        Fold(_read_rows(train, data.count), _read_rows(test, data.count))
        for train, test in splitter.split(data.X.matrix, data.y, groups)
    ]
    if (weights := data.weights) is not None:
        folds = [fold for fold in folds if all(weights[rows].any() for rows in fold)]
    if not folds:
        raise ValueError("cv gave no fold with both training and test rows of positive weight.")
    return folds


# Given the problem of a fold's training rows, the grid, the numbers of its test rows and the
# options: the path, and the loss of each of its fits on the test rows.
Validate = Callable[[Problem, Array, Array, Options], tuple[Path, Array]]


def run_folds(
    problem: Problem,
    ratios: list[float],
    grids: Array,
    folds: list[Fold],
    options: Options,
    validate: Validate,
    *,
    by_weights: bool = False,
) -> tuple[list[Path], Array]:
    """The paths, by fold and then by L1 share, and the losses as (shares, alphas, folds).

    Small folds run side by side. With `by_weights`, a fold keeps all of X, and its other rows have
    no weight.
    """
    data, losses = problem.data, np.empty((*grids.shape, len(folds)))
    take = data.reweighted if by_weights else data.take
    with progress_bar("paths") if options.verbose else contextlib.nullcontext() as advance:

        def run_fold(f: int, threads: int) -> list[Path]:
            train, own, paths = take(folds[f].train), options._replace(n_jobs=threads), []
            for r, ratio in enumerate(ratios):
                part = problem._replace(data=train, penalty=problem.penalty.at(1.0, ratio))
                path, losses[r, :, f] = validate(
                    part, grids[r], folds[f].test, own._replace(verbose=False)
                )
                paths.append(path)
                if advance:
                    advance(losses[r, :, f].min())
            return paths

        entries = data.X.design.entries * len(folds[0].train) / data.count + data.columns
        by_fold = side_by_side(run_fold, range(len(folds)), options.n_jobs, entries)
    return [path for paths in by_fold for path in paths], losses


def mean_and_error(losses: Array) -> tuple[Array, Array]:
    """The mean over the folds, which are the last axis, and its standard error.

    A fold that has no loss at all is left out, unless that is every fold.
    """
    usable = ~np.isnan(losses).reshape(-1, losses.shape[-1]).all(axis=0)
    losses = losses[..., usable] if usable.any() else losses
    with np.errstate(invalid="ignore"):
        mean, count = losses.mean(axis=-1), losses.shape[-1]
        spread = np.hypot.reduce(losses - mean[..., None], axis=-1)
    return mean, spread / np.sqrt(count * (count - 1) or 1)


class Choice(NamedTuple):
    index: int  # type: ignore[assignment]
    at_edge: bool  # the least loss is at an end of the grid
    warnings: list[Warning]


def best_row(mean: Array) -> int:
    """Of losses by L1 share and alpha, the share that has the least."""
    return int(np.where(np.isnan(mean), np.inf, mean).min(axis=1).argmin())


def pick(name: str, grid: Array, mean: Array, error: Array | None, rule: str) -> int:
    """The index that the rule chooses on a grid of "alpha" or of "C", which is its inverse."""
    best = int(np.fmin(mean, np.inf).argmin())  # NaN counts as infinite
    if rule == "min" or error is None or not np.isfinite(error[best]):
        return best
    near = np.flatnonzero(mean <= mean[best] + error[best])
    return int(near[np.argmin(grid[near]) if name == "C" else np.argmax(grid[near])])


def choose(name: str, grid: Array, mean: Array, error: Array | None, rule: str) -> Choice:
    """`pick`, with a warning if the loss is still falling at an end of the grid."""
    best = pick(name, grid, mean, error, "min")
    chosen = best if rule == "min" else pick(name, grid, mean, error, rule)
    value, values = grid[best], grid.tolist()
    if (value == min(values)) == (value == max(values)):  # inside the grid, or its only value
        return Choice(chosen, False, [])
    others = (grid != value).nonzero()[0]
    neighbour = others[np.argmin(np.abs(grid[others] - value))] if np.isfinite(value) else best
    if 0 < value < np.inf and 0 < grid[neighbour] < np.inf:
        decades = abs(np.log10(grid[neighbour] / value))
        if mean[neighbour] - mean[best] > _STILL_IMPROVING * decades * abs(mean[best]):
            side = "smaller" if value == min(values) else "larger"
            advice = (
                f"The best {name}, {value:.3g}, is at the edge of the grid, and the score is still "
                f"improving there. Extend the grid to {side} values with {name}s=, or, if the "
                "columns differ in size, put FeatureScaler() first."
            )
            return Choice(chosen, True, [UserWarning(advice)])
    return Choice(chosen, True, [])
