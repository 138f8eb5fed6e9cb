"""One call of stochastic gradient descent: from checked input to coefficients and new state."""

import math
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.errors import overflow_error
from fastreg._data.features import Features, find_not_finite
from fastreg._data.moments import Moments, measure
from fastreg._data.outliers import outlying_rows
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.sgd import plan
from fastreg._solvers.sgd.batch import (
    State,
    Survey,
    Trained,
    engine_problem,
    is_sparse,
    survey_of,
    watching,
)
from fastreg._solvers.sgd.plan import Options
from fastreg._solvers.sgd.sdca import ascend

_CHECK_ROWS = 2048  # whose loss shows whether an explicit schedule has diverged


def train(
    o: Options, batch: Data, start: Array | None, past: State | None, given: Features
) -> Trained:
    """A whole fit if `past` is None, and otherwise one more epoch. Errors refer to `given`."""
    try:
        return _train(o, batch, start, past)
    except _core.NotFinite:
        error = find_not_finite(given, batch.y)
    raise error or (overflow_error() if o.schedule == "auto" else _diverged(o))


def _diverged(o: Options) -> ValueError:
    advice = "" if o.standardize else ", standardize=True"
    rate = "" if o.schedule == "optimal" else f", eta0={o.eta0:g}"
    return ValueError(
        f"SGD diverged: the steps of learning_rate={o.schedule!r}{rate} are too long for this "
        f"data. Use learning_rate='auto'{advice} or {'a lower eta0' if rate else 'a higher alpha'}."
    )


def _hold_out(o: Options, batch: Data) -> tuple[Array, Array]:
    """Weights for training and for validation. Each class is split in proportion."""
    weights = batch.row_weights()
    rows = np.random.default_rng(o.seed).permutation(np.flatnonzero(weights))
    if len(rows) < 2:
        raise ValueError("early_stopping needs at least 2 rows of positive weight, not 1 sample.")
    if o.classifies:
        rows = rows[np.argsort(batch.y[rows], kind="stable")]
    count = min(math.ceil(o.held_out * len(rows)), len(rows) - 1)
    held_out = rows[((np.arange(count) + 0.5) * (len(rows) / count)).astype(np.intp)]
    validation = np.zeros(len(weights))
    validation[held_out] = weights[held_out]
    return weights - validation, validation


def _train(o: Options, batch: Data, start: Array | None, past: State | None) -> Trained:
    validation = None
    if o.held_out:
        training, validation = _hold_out(o, batch)
        batch = batch.replace(weights=training)
    if start is not None and not o.intercept:
        start[:, 0] = 0
    X, weights, columns, outlying = batch.X, batch.weights, None, np.empty(0, np.intp)
    if o.standardize or o.schedule == "auto":
        columns = measure(X.design, weights, o.n_jobs)
    elif batch.count_weighted() < batch.count:
        # No step visits a row of zero weight, so a prediction must find any NaN there.
        _core.predict(
            new_run(o.n_jobs), X.design, np.zeros(X.matrix.shape[1]), np.zeros(1), "linear"
        )
    by_sdca = past is None and o.uses_sdca
    if columns and o.schedule == "auto":
        outlying = outlying_rows(
            X.matrix, weights, columns, batch.count_weighted(), thorough=by_sdca
        )
    if columns and len(outlying):
        # On a scale set by outlying rows the others would hardly differ, and teach nothing.
        weights = np.ones(len(batch.y)) if weights is None else weights.copy()
        weights[outlying] = 0
        stored, columns = columns.stored, measure(X.design, weights, o.n_jobs)
        columns.stored[:] = stored
    survey = survey_of(o, batch, past or {}, columns, weights)._replace(validation=validation)
    if past and "X" in past and start is not None and o.schedule == "auto" and not len(outlying):
        _shrink_early(start, survey.state, past, is_sparse(X))
    found = ascend(o, batch, survey, start) if by_sdca else _descend(o, batch, survey, start, past)
    if found.trouble and len(outlying):
        return found._replace(
            trouble=f"{found.trouble} X has outlying values, which slow SGD, in {len(outlying):,} "
            f"of its rows; the first is row {outlying[0]}. Check them, or take their logarithm."
        )
    return found


def _shrink_early(start: Array, state: State, past: State, sparse: bool) -> None:
    """Shrinks slopes learned from a column's first few values, if those prove far too narrow."""
    tables = np.ascontiguousarray(past["X"]), past["rows"], state["X"], state["rows"]
    _core.sgd_shrink_early(*tables, sparse, start)
    if "lead" in state:
        state["lead"] = state["lead"].copy()
        _core.sgd_shrink_early(*tables, sparse, state["lead"])


def _run(
    o: Options, batch: Data, survey: Survey, arrays: Any, observer: Any = None, **changes: Any
) -> tuple[tuple[float, ...], Array, bool, float, tuple[float, float]]:
    """One epoch in the engine, unless `changes` say otherwise."""
    state, target, coordinates, validation = survey
    settings = {
        "shuffle": o.shuffle,
        "seed": o.seed,
        "tolerance": 1e-3 if o.tol is None else o.tol,
        "floor": target.floor,
        "ceiling": target.ceiling,
        "validation": validation,
        "check_rows": 0 if o.schedule == "auto" else _CHECK_ROWS,
        "epochs": 1,
        "round_epochs": 1,
        "patience": 0,
        **plan.rates(o, coordinates.dimension, target.curvature),
        **changes,
    }
    problem = engine_problem(o, batch, survey, batch.outputs)
    counters = state.get("counters", (0.0, 1.0, 0.0, 0.0))
    return _core.sgd(new_run(o.n_jobs), problem, arrays, counters, observer, **settings)


def _loss(o: Options, batch: Data, survey: Survey, coef: Array) -> float:
    arrays = coef.copy(), np.zeros(coef.shape), np.zeros(coef.shape)
    return _run(o, batch, survey, arrays, epochs=0, check_rows=len(batch.y))[3]


def _descend(
    o: Options, batch: Data, survey: Survey, start: Array | None, past: State | None
) -> Trained:
    state, target, coordinates, _ = survey
    shape = batch.outputs, 1 + batch.X.matrix.shape[1]
    lead, paid = (
        state[key].copy() if key in state else np.zeros(shape) for key in ("lead", "paid")
    )
    if start is None:
        coef = np.zeros(shape)
        coef[:, 0] = target.start * o.intercept
    else:
        coef = start.copy()
        if not past and o.schedule != "auto":
            state["start_loss"] = _loss(o, batch, survey, start)
        if o.standardize and (o.l1 or o.l2) and not past and is_sparse(batch.X):
            coef[:, 1:][:, Moments(state["X"]).stored == 0] = 0  # no row would bring the penalty
    arrays = coef, lead, paid
    limits = plan.stopping(o, coordinates.dimension, state["rows"]) if past is None else {}
    with watching(o) as observer:
        counters, curve, converged, loss, idle = _run(o, batch, survey, arrays, observer, **limits)

    steps, level, averaged, rate_sum = counters
    # "auto" lowered its rate to settle on these rows, but must be free to learn from the next.
    state["counters"] = steps, 1.0 if o.schedule == "auto" else level, averaged, rate_sum
    if averaged:
        state["lead"] = lead
    if o.l1:
        state["paid"] = paid
    trouble = None if o.schedule == "auto" else _inspect(o, state, batch.outputs, loss)
    if past is not None or o.tol is None:
        return Trained(coef, state, curve, False, None, idle)
    if not (converged or trouble):
        trouble = (
            f"SGD stopped after {len(curve)} epochs, before its loss had settled. Raise max_iter, "
            "or pass tol=None to run that many epochs without this warning."
        )
    return Trained(coef, state, curve, not trouble, trouble, idle)


def _inspect(o: Options, state: State, outputs: int, loss: float) -> str | None:
    """Raises if an explicit schedule has diverged, and says if its model is worse than none."""
    largest = 0.0
    if not o.classifies:
        y = Moments(state["y"])
        largest = float(max(-y.low[0], y.high[0]))
    worst = max(outputs * plan.null_loss(o, largest), state.get("start_loss", 0))
    # A loss whose derivative is bounded cannot feed on its own errors; it is only noisy.
    if not loss <= worst * (10 if o.loss.startswith(("squared", "poisson")) else 1e6):
        raise _diverged(o)
    if loss > 2 * worst:
        return (
            f"SGD ended with a mean loss of {loss:.3g}, more than that of zero coefficients: its "
            "steps are too long. Use learning_rate='auto', or a lower rate."
        )
    return None
