"""A whole fit by stochastic dual coordinate ascent. See `sgd/sdca.h`."""

import math

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.moments import Moments
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._solvers.sgd.batch import Survey, Trained, engine_problem, watching
from fastreg._solvers.sgd.plan import REGRESSION_FLOOR, Options, Target

# The duality gap overstates the true one a few times, so `tol` is multiplied by this.
_GAP_PER_TOL = 5
_LEAST_GAP = 1e-10  # what rounding lets the gap show
# By default a fit may take so many epochs, or read so many entries if that allows more. A row and
# an epoch have fixed costs too, here in entries.
_EPOCHS, _ENTRIES, _ROW_COST, _EPOCH_COST = 1000, 10**9, 50, 1000
# Each class keeps two numbers a row. So many are fitted together, or as many as need so many rows.
_GROUP, _GROUP_VALUES = 8, 2**22
# A classifier's objective counts as at least this share of that of an intercept alone.
_CLASS_FLOOR = 0.01
# The first damping, in units of the loss's curvature, where X is square. It only sets the pace of
# the first epochs, since the engine then adjusts it.
_DAMPING = 3
# With more than one column for so many rows, even short rows seldom share columns. The damping is
# then divided by the square of that excess, up to a limit.
_ROWS_PER_COLUMN, _MOST_DIVISOR = 6, 1000


def ascend(o: Options, batch: Data, survey: Survey, start: Array | None) -> Trained:
    """The fit from `start`, or from the best intercept."""
    state, target, rows, columns = survey.state, survey.target, batch.count, batch.columns
    coef = np.zeros((batch.outputs, 1 + columns))
    coef[:, 0] = target.start * o.intercept
    unit = _predictor_unit(o, survey)
    if unit == 0 and o.intercept:  # y is constant, but its weighted mean is rounded
        coef[:, 0] = batch.y[0 if batch.weights is None else batch.weights.argmax()]
    if start is not None:
        coef[:] = start
    floors = _class_floors(batch) if o.classifies else _regression_floor(o, batch, target)
    # Steps on many rows disturb one another, and need damping. Those on few, long rows hardly do,
    # but there the intercept must count for as much as a row's share of the columns.
    wideness = survey.dimension / _effective_rows(batch)
    divisor = min(max(1, _ROWS_PER_COLUMN * columns / rows) ** 2, _MOST_DIVISOR)
    tolerance = max(_GAP_PER_TOL * (o.tol or 0), _LEAST_GAP)
    settings = {
        "damping": _DAMPING * target.curvature * min(wideness, 1 / wideness) / divisor,
        "one": max(1, wideness) ** 0.5,
        "unit": math.hypot(unit, o.epsilon if o.loss.endswith("insensitive") else 0),
        "shuffle": o.shuffle,
        "seed": o.seed,
        "epochs": o.max_iter
        or max(
            _EPOCHS, _ENTRIES // (round(batch.X.design.entries) + _ROW_COST * rows + _EPOCH_COST)
        ),
        "tolerance": tolerance,
        "ceiling": target.ceiling,
        "warm": start is not None,
    }
    size, curve, converged = max(_GROUP, _GROUP_VALUES // (rows + 4 * columns)), np.zeros(1), True
    with watching(o) as observer:
        for first in range(0, batch.outputs, size):
            group = slice(first, first + size)
            own, done = _core.sdca(
                batch.run(o.n_jobs),
                engine_problem(o, batch, survey, len(coef[group])),
                coef[group],
                observer,
                first_class=1 if batch.outputs == 1 else first,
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


def _added(a: Array, b: Array) -> Array:
    """The sum of two curves, each of which stays where it ended."""
    epochs = np.arange(max(len(a), len(b)))
    return np.asarray(a.take(epochs, mode="clip") + b.take(epochs, mode="clip"))


def _effective_rows(batch: Data) -> float:
    if batch.weights is None:
        return len(batch.y)
    return float(1 / np.square(batch.weights / batch.weights.sum()).sum())


def _predictor_unit(o: Options, survey: Survey) -> float:
    if o.classifies or o.loss == "poisson":
        return 1
    y = Moments(survey.state["y"])
    return math.hypot(y.deviation[0], 0 if o.intercept else y.mean[0])


def _regression_floor(o: Options, batch: Data, target: Target) -> Array:
    """The spread of y overstates an insensitive loss, most of all under uneven weights.

    An intercept alone can gain up to `epsilon` in each row by leaving the mean.
    """
    if not o.loss.endswith("insensitive"):
        return np.array([target.floor])
    excess = np.maximum(np.abs(batch.y - target.start * o.intercept) - 2 * o.epsilon, 0)
    shares = 1 / len(excess) if batch.weights is None else batch.weights / batch.weights.sum()
    with np.errstate(over="ignore"):
        loss = (shares * excess * (1 if o.robust else excess)).sum()
    return np.array([min(target.floor, REGRESSION_FLOOR * loss)])


def _class_floors(batch: Data) -> Array:
    """The loss of an intercept alone is about twice the share of the class, or of the rest."""
    totals = np.bincount(batch.y.astype(np.intp), batch.weights, max(batch.outputs, 2))
    ranked = np.sort(totals)
    lesser = np.minimum(totals, ranked[:-1].sum())
    return np.asarray(_CLASS_FLOOR * 2 * lesser[-batch.outputs :] / ranked.sum())
