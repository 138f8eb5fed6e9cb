"""A whole fit by steps that remember each row's last slope. See `sgd/dual.h`."""

import math

import numpy as np

from fastreg._data.input import Array
from fastreg._data.moments import Moments
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.sgd.batch import Batch, Survey, Trained, engine_problem, watching
from fastreg._solvers.sgd.plan import Options, Target

_GAP_PER_TOL = 5
_EPOCHS, _ENTRIES = 1000, 10**9  # the default limit is the larger
_GROUP, _GROUP_VALUES = 8, 2**22  # and so is the number of classes that are fitted together


def ascend(
    o: Options,
    batch: Batch,
    survey: Survey,
    start: Array | None,
    objectives: Array | None = None,
    last: int = 0,
    trusting: bool = False,
) -> Trained:
    """Updates `objectives`. The `last` of the batch's visits end each epoch."""
    state, target, frame = survey
    matrix, (rows, columns) = batch.X.matrix, batch.X.matrix.shape
    coef = np.zeros((batch.scores, 1 + columns))
    coef[:, 0] = target.start * o.intercept
    unit = _score_unit(o, survey)
    if unit == 0 and o.intercept:  # y is constant, but its weighted mean is rounded
        coef[:, 0] = batch.y[0 if batch.weights is None else batch.weights.argmax()]
    if start is not None:
        coef[:] = start
    if objectives is None:
        objectives = np.full(batch.scores, np.inf)
    floors = _class_floors(batch) if o.classifies else _regression_floor(o, batch, target)
    # Steps on many rows disturb one another, and need damping. Those on few, long rows hardly do,
    # but there the intercept must count for as much as a row's share of the columns.
    wideness = frame.dimension / _effective_rows(batch)
    relief = min(max(1, 6 * columns / rows) ** 2, 1000)  # many columns keep even short rows apart
    tolerance = max(_GAP_PER_TOL * (o.tol or 0), 1e-10)
    settings = {
        "damping": 3 * target.curvature * min(wideness, 1 / wideness) / relief,
        "one": max(1, wideness) ** 0.5,
        "unit": math.hypot(unit, o.epsilon if o.loss.endswith("insensitive") else 0),
        "visits": batch.visits,
        "last": last,
        "shuffle": o.shuffle,
        "seed": o.seed,
        "epochs": o.max_iter or max(_EPOCHS, _ENTRIES // (matrix.size + 50 * rows + 1000)),
        "tolerance": tolerance,
        "ceiling": target.ceiling,
        "warm": start is not None or last > 0,
        "trusting": trusting,
    }
    size, curve, converged = max(_GROUP, _GROUP_VALUES // (rows + 4 * columns)), np.zeros(1), True
    with watching(o) as observer:
        for first in range(0, batch.scores, size):
            group = slice(first, first + size)
            own, done = _core.dual_ascent(
                new_run(o.n_jobs),
                engine_problem(o, batch._replace(scores=len(coef[group])), survey),
                coef[group],
                objectives[group],
                observer,
                first_class=1 if batch.scores == 1 else first,
                floors=floors[group],
                **settings,
            )
            curve, converged = _added(curve, own) if first else own, converged and done
    # To a later `partial_fit`, the fit is an average of all these steps, and it has no lead.
    steps = float(len(curve) * state["rows"])
    state = {**state, "counters": (steps, 1.0, steps, 0.0)}
    trouble = None
    if not converged:
        trouble = (
            f"SGD stopped after {len(curve)} epochs, before it could tell that its objective was "
            f"within {100 * tolerance:.2g}% of the least. Raise max_iter, tol or alpha."
        )
    return Trained(coef, state, curve, converged, trouble, (1, 1))


def ascend_twice(
    o: Options, batch: Batch, plain: Survey, robust: Survey, outlying: Array, start: Array | None
) -> Trained:
    """The better of the fits on two scales, for each score: with the outlying rows, and without.

    Only the second can tell how much the other rows have left to give.
    """
    objectives = np.full(batch.scores, np.inf)
    first = ascend(o, batch, plain, start, objectives)
    rivals = objectives.copy()
    usual = np.ones(len(batch.y), bool) if batch.weights is None else batch.weights > 0
    usual[outlying] = False
    batch = batch._replace(visits=np.concatenate((np.flatnonzero(usual), outlying)))
    second = ascend(o, batch, robust, start, objectives, len(outlying), first.converged)
    second.coef[rivals < objectives] = first.coef[rivals < objectives]
    return second


def _added(a: Array, b: Array) -> Array:
    """The sum of two curves, each of which stays where it ended."""
    epochs = np.arange(max(len(a), len(b)))
    return np.asarray(a.take(epochs, mode="clip") + b.take(epochs, mode="clip"))


def _effective_rows(batch: Batch) -> float:
    if batch.weights is None:
        return len(batch.y)
    return float(1 / np.square(batch.weights / batch.weights.sum()).sum())


def _score_unit(o: Options, survey: Survey) -> float:
    if o.classifies or o.loss == "poisson":
        return 1
    y = Moments(survey.state["y"])
    return math.hypot(y.deviation[0], 0 if o.intercept else y.mean[0])


def _regression_floor(o: Options, batch: Batch, target: Target) -> Array:
    """The spread of y overstates an insensitive loss, most of all under uneven weights.

    An intercept alone can gain up to `epsilon` in each row by leaving the mean.
    """
    if not o.loss.endswith("insensitive"):
        return np.array([target.floor])
    excess = np.maximum(np.abs(batch.y - target.start * o.intercept) - 2 * o.epsilon, 0)
    shares = 1 / len(excess) if batch.weights is None else batch.weights / batch.weights.sum()
    with np.errstate(over="ignore"):
        loss = (shares * excess * (1 if o.robust else excess)).sum()
    return np.array([min(target.floor, 1e-4 * loss)])


def _class_floors(batch: Batch) -> Array:
    """A hundredth of the loss of an intercept alone, which is about twice the lesser share."""
    totals = np.bincount(batch.y.astype(np.intp), batch.weights, max(batch.scores, 2))
    ranked = np.sort(totals)
    lesser = np.minimum(totals, ranked[:-1].sum())
    return np.asarray(0.02 * lesser[-batch.scores :] / ranked.sum())
