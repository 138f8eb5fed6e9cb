"""One call of stochastic gradient descent: from checked input to coefficients and new state."""

import math
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.moments import Moments, measure
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.sgd import plan
from fastreg._solvers.sgd.batch import (
    COEF,
    LEAD,
    PAID,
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


def train(
    o: Options, batch: Data, layers: Array | None, past: State | None, stored: Array | None
) -> Trained:
    """A whole fit if `past` is None, and otherwise one more epoch. `layers` is overwritten.

    The batch has the columns `stored` of the past, or all of them.
    """
    validation = None
    if o.held_out:
        training, validation = _hold_out(o, batch)
        batch = batch.replace(weights=training)
    if layers is not None and not o.intercept:
        layers[COEF, :, 0] = 0
    X, weights, columns, outlying = batch.X, batch.weights, None, np.empty(0, np.intp)
    if o.standardize or o.schedule == "auto":
        columns = measure(batch.run(o.n_jobs), X.design, weights)
    elif batch.count_weighted() < batch.count:
        # No step visits a row of zero weight, so a prediction must find any NaN there.
        batch.refuse_not_finite()  # no step would visit a row of zero weight
    by_sdca = past is None and o.uses_sdca
    if columns and o.schedule == "auto":
        outlying = _core.outlying_rows(
            batch.run(o.n_jobs), X.design, weights, columns.table, by_sdca
        )
    if columns and len(outlying):
        # On a scale set by outlying rows the others would hardly differ, and teach nothing.
        weights = np.ones(len(batch.y)) if weights is None else weights.copy()
        weights[outlying] = 0
        entries, columns = columns.stored, measure(batch.run(o.n_jobs), X.design, weights)
        columns.stored[:] = entries
    shrinks = o.schedule == "auto" and not len(outlying)
    shrunk = layers[:PAID] if layers is not None and shrinks else None
    survey = survey_of(o, batch, past or {}, columns, weights, stored, shrunk)
    if by_sdca:
        found = ascend(o, batch, survey, None if layers is None else layers[COEF])
    else:
        found = _descend(o, batch, survey._replace(validation=validation), layers, past)
    if found.trouble and len(outlying):
        return found._replace(
            trouble=f"{found.trouble} X has outlying values, which slow SGD, in {len(outlying):,} "
            f"of its rows; the first is row {outlying[0]}. Check them, or take their logarithm."
        )
    return found


def _run(
    o: Options, batch: Data, survey: Survey, layers: Array, observer: Any = None, **changes: Any
) -> tuple[tuple[float, ...], Array, bool, float, tuple[float, float]]:
    """One epoch in the engine, unless `changes` say otherwise."""
    state, target, _, dimension, validation = survey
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
        **plan.rates(o, dimension, target.curvature),
        **changes,
    }
    problem = engine_problem(o, batch, survey, batch.outputs)
    counters = state.get("counters", (0.0, 1.0, 0.0, 0.0))
    if o.schedule == "auto":
        run = batch.run(o.n_jobs)
    else:
        run = new_run(o.n_jobs, lambda: batch.find_not_finite() or _diverged(o))
    return _core.sgd(run, problem, layers, counters, observer, **settings)


def _descend(
    o: Options, batch: Data, survey: Survey, layers: Array | None, past: State | None
) -> Trained:
    state = survey.state
    if layers is None:
        layers = np.zeros((3, batch.outputs, 1 + batch.columns))
        layers[COEF, :, 0] = survey.target.start * o.intercept
    elif not past:
        if o.schedule != "auto":
            state["start_loss"] = _run(
                o, batch, survey, layers.copy(), epochs=0, check_rows=batch.count
            )[3]
        if o.standardize and (o.l1 or o.l2) and is_sparse(batch.X):
            # No row would bring the penalty to these.
            layers[COEF, :, 1:][:, Moments(state["X"]).stored == 0] = 0
    limits = plan.stopping(o, survey.dimension, state["rows"]) if past is None else {}
    with watching(o) as observer:
        counters, curve, converged, loss, unstored = _run(
            o, batch, survey, layers, observer, **limits
        )

    steps, level, averaged, rate_sum = counters
    # "auto" lowered its rate to settle on these rows, but must be free to learn from the next.
    state["counters"] = steps, 1.0 if o.schedule == "auto" else level, averaged, rate_sum
    if averaged:
        state["lead"] = layers[LEAD]
    if o.l1:
        state["paid"] = layers[PAID]
    trouble = None if o.schedule == "auto" else _inspect(o, state, batch.outputs, loss)
    if past is not None or o.tol is None:
        return Trained(layers[COEF], state, curve, False, None, unstored)
    if not (converged or trouble):
        trouble = (
            f"SGD stopped after {len(curve)} epochs, before its loss had settled. Raise max_iter, "
            "or pass tol=None to run that many epochs without this warning."
        )
    return Trained(layers[COEF], state, curve, not trouble, trouble, unstored)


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
