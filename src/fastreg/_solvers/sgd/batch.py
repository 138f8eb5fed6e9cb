"""The rows of one call of stochastic gradient descent, what they are like, and what comes of it."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from fastreg._data import features as _features
from fastreg._data.dataset import Data
from fastreg._data.features import Features, read_features
from fastreg._data.moments import Moments, measure, merged
from fastreg._data.outliers import clipped
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._solvers.options import progress_bar
from fastreg._solvers.sgd import plan
from fastreg._solvers.sgd.plan import Coordinates, Options

# What `partial_fit` needs of the past, as numbers and arrays:
#   rows, weight   how many rows of positive weight were seen, and their total weight
#   X, y           tables of Moments, where the schedule uses them
#   X_weight       the weight behind X; a column with less has been zero since it was last stored
#   dimension      the latest Coordinates'
#   counters, paid see `sgd/sgd.h`
#   lead           the same, where the coefficients are an average
#   start_loss     the loss of a start that the user gave
State = dict[str, Any]

_RECENT_ROWS = 1000  # over which a stream averages the length of its sparse rows


class Trained(NamedTuple):
    coef: Array  # a row per output, the intercept first
    state: State
    curve: Array
    converged: bool
    trouble: str | None
    idle: tuple[float, float]  # `shrink` and `lag` in `sgd/sgd.h`


def is_sparse(X: Features) -> bool:
    return not isinstance(X.matrix, np.ndarray)


def by_rows(X: Features, n_jobs: int | None) -> Features:
    """X with each row's entries side by side, copied if they are not."""
    matrix = X.matrix
    if is_sparse(X):
        if matrix.shape[1] >= 2**32:
            raise ValueError(f"X has {matrix.shape[1]:,} columns, but SGD takes fewer than 2**32.")
        return _features.by_rows(X)
    columns = matrix.shape[1]
    if matrix.strides[0] >= 0 and (columns == 1 or matrix.strides[1] == matrix.itemsize):
        return X
    same = np.zeros(columns), np.ones(columns)
    return read_features(_core.rescale(X.run(n_jobs), X.design, *same, False, matrix.shape, False))


class Survey(NamedTuple):
    """What a batch is like, together with those before it."""

    state: State
    target: plan.Target
    coordinates: Coordinates
    validation: Array | None = None  # the weights of the rows held out


def survey_of(
    o: Options, batch: Data, past: State, columns: Moments | None, usual: Array | None
) -> Survey:
    """`columns` are the batch's statistics under the weights `usual`, which also measure y."""
    weights, count = batch.weights, batch.count_weighted()
    state = {**past, "rows": past.get("rows", 0) + count}
    state["weight"] = past.get("weight", 0) + float(
        len(batch.y) if weights is None else weights.sum()
    )
    y = None
    if not o.classifies:
        robust = o.robust and o.schedule == "auto"
        design = _core.dense_design((clipped(batch.y, usual) if robust else batch.y)[:, None])
        y = merged(past.get("y"), measure(design, usual, o.n_jobs))
        state["y"] = y.table
    target = plan.target_sizes(o, y, batch.outputs)
    if columns is None:
        return Survey(state, target, plan.plain_coordinates(batch.X.matrix.shape[1]))
    latest = columns if is_sparse(batch.X) else None
    columns = merged(past.get("X"), columns, past.get("X_weight", 0))
    state["X"], state["X_weight"] = columns.table, float(columns.weight[0])
    coordinates = plan.choose_coordinates(
        o, columns, state["rows"], latest, count, target.curvature
    )
    if latest:  # one small batch says little about the length of a sparse row
        recent = min(past.get("rows", 0), _RECENT_ROWS)
        kept = recent / (recent + count)
        dimension = (
            kept * past.get("dimension", coordinates.dimension) + (1 - kept) * coordinates.dimension
        )
        state["dimension"], coordinates = dimension, Coordinates(coordinates.axes, dimension)
        plan.cap_scales(o, coordinates, target.curvature)
    if not math.isfinite(coordinates.dimension + target.floor):
        raise _core.NotFinite
    return Survey(state, target, coordinates)


def engine_problem(o: Options, batch: Data, survey: Survey, outputs: int) -> _core.SgdProblem:
    state, target, coordinates, _ = survey
    objective = o.loss, target.epsilon, o.l2, o.l1, state["rows"] / state["weight"]
    return _core.SgdProblem(
        batch.engine(), coordinates.axes, outputs, *objective, o.intercept, not o.standardize
    )


def watching(o: Options) -> contextlib.AbstractContextManager[Any]:
    """Gives the engine's observer."""
    return progress_bar("sgd") if o.verbose else contextlib.nullcontext()
