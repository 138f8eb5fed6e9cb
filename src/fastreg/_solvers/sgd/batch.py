"""The rows of one call of stochastic gradient descent, what they are like, and what comes of it."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np

from fastreg._data import features as _features
from fastreg._data.dataset import Data
from fastreg._data.features import Features, read_features
from fastreg._data.moments import Moments, measure, merged
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._solvers.options import progress_bar
from fastreg._solvers.sgd import plan
from fastreg._solvers.sgd.plan import Options

# What `partial_fit` needs of the past, as numbers and arrays:
#   rows, weight   how many rows of positive weight were seen, and their total weight
#   X, y           tables of Moments, where the schedule uses them
#   X_weight       the weight behind X; a column with less has been zero since it was last stored
#   dimension      the latest Survey's
#   counters, paid see `sgd/sgd.h`
#   lead           the same, where the coefficients are an average
#   start_loss     the loss of a start that the user gave
State = dict[str, Any]

# A fit's place on the batch's columns is an array of these layers. Each has a row per output, with
# the intercept first. See `fr_sgd_state`.
COEF, LEAD, PAID = range(3)

_RECENT_ROWS = 1000  # over which a stream averages the length of its sparse rows


class Trained(NamedTuple):
    coef: Array  # a row per output, the intercept first
    state: State
    curve: Array
    converged: bool
    trouble: str | None
    unstored: tuple[float, float]  # `shrink` and `lag` in `sgd/sgd.h`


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
    # Steps are taken in the coordinates z = (x - shift) * scale.
    axes: Array  # shift, scale, and the frequency: the share of rows that store each column
    dimension: float  # the mean of |z|**2, with 1 for the intercept
    validation: Array | None = None  # the weights of the rows held out


def survey_of(
    o: Options,
    batch: Data,
    past: State,
    columns: Moments | None,
    usual: Array | None,
    stored: Array | None,
    shrunk: Array | None,
) -> Survey:
    """`columns` are the batch's statistics under the weights `usual`, which also measure y.

    They are the columns `stored` of the past, which is merged into them. Early slopes in `shrunk`
    are shrunk in place; see `sgd/coordinates.h`.
    """
    count, rows, run = batch.count_weighted(), past.get("rows", 0), batch.run(o.n_jobs)
    state = {**past, "rows": rows + count, "weight": past.get("weight", 0) + batch.total_weight()}
    y = None
    if not o.classifies:
        design = _core.dense_design(batch.y[:, None])
        if o.robust and o.schedule == "auto":  # far values of y must not set the rates
            design = _core.dense_design(
                batch.y.clip(*_core.usual_range(run, design, usual))[:, None]
            )
        y = merged(past.get("y"), measure(run, design, usual))
        state["y"] = y.table
    target = plan.target_sizes(o, y, batch.outputs)
    if columns is None:
        return Survey(state, target, _plain_axes(batch.columns), 1)

    earlier = past.get("X"), stored, rows, past.get("X_weight", 0)
    sparse, penalty_size = is_sparse(batch.X), math.sqrt(o.l2 / target.curvature)
    axes, dimension = _core.sgd_survey(
        run, columns.table, count, *earlier, shrunk, sparse, o.intercept, penalty_size
    )
    state["X"], state["X_weight"] = columns.table, float(columns.weight[0])
    if not o.standardize:
        with np.errstate(over="ignore"):
            axes, dimension = (
                _plain_axes(batch.columns),
                float(np.sum(columns.mean**2 + columns.deviation**2)),
            )
    dimension += 1
    if sparse:  # one small batch says little about the length of a row
        recent = min(rows, _RECENT_ROWS)
        kept = recent / (recent + count)
        state["dimension"] = dimension = (
            kept * past.get("dimension", dimension) + (1 - kept) * dimension
        )
    if not math.isfinite(dimension + target.floor):
        raise batch.not_finite_error()
    return Survey(state, target, axes, dimension)


def _plain_axes(columns: int) -> Array:
    axes = np.ones((3, columns))
    axes[0] = 0
    return axes


def engine_problem(o: Options, batch: Data, survey: Survey, outputs: int) -> _core.SgdProblem:
    state, target, axes, dimension, _ = survey
    # One step's L2 penalty may take half of a slope at most.
    most_decay = 0.5 / plan.first_rate(o, dimension, target.curvature)
    objective = o.loss, target.epsilon, o.l2, o.l1, most_decay, state["rows"] / state["weight"]
    return _core.SgdProblem(
        batch.engine(), axes, outputs, *objective, o.intercept, not o.standardize
    )


def watching(o: Options) -> contextlib.AbstractContextManager[Any]:
    """Gives the engine's observer."""
    return progress_bar("sgd") if o.verbose else contextlib.nullcontext()
