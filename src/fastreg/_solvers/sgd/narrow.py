"""Where sparse X stores few of its columns, as hashed features do, training on those alone.

A wide model is too large to copy for each batch. So training leaves it alone, and it is overwritten
in place once nothing can fail.
"""

import functools
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import Features, PartOf
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import count_threads
from fastreg._solvers.sgd.batch import COEF, LEAD, PAID, State, Trained, by_rows, is_sparse
from fastreg._solvers.sgd.plan import Options
from fastreg._solvers.sgd.train import train
from fastreg._solvers.stored_columns import LOOK_BELOW, NARROW_BELOW

_VALUES_PER_COLUMN = 30  # about how many a call holds at once
_LARGEST_BLOCK = 2**21  # values; glibc takes no notice of twice as many


class Outcome(NamedTuple):
    """`slopes`, and the arrays in the state, hold their new values after `overwrite()`."""

    slopes: Array
    found: Trained
    overwrite: Callable[[], None] | None = None


def train_anew(o: Options, batch: Data, start: Array | None) -> Outcome:
    """A whole fit. From zero, the slope of a column that is never stored stays zero."""
    rows, stored = _narrowed(o, batch, allowed=start is None)
    layers = None
    if start is not None:
        layers = np.zeros((3, *start.shape))
        layers[COEF] = start
    return _widened(o, train(o, rows, layers, None, stored), batch, stored, None, {})


def train_more(o: Options, batch: Data, model: tuple[Array, Array] | None, past: State) -> Outcome:
    """One epoch from the `model`'s slopes and intercepts, if there is one yet."""
    if "X" in past and (terms := past["X"].shape[1]) != batch.columns:
        raise ValueError(f"X has {batch.columns} terms, but earlier had {terms}.")
    averages = o.average or o.schedule == "auto"
    if "lead" in past and not averages:  # the parameters have changed: go on from the average
        steps, level, _, rate_sum = past["counters"]
        past = {**past, "counters": (steps, level, 0.0, rate_sum)}
        del past["lead"]
    # Unless they are standardised, these change every slope in a way of its own, stored or not.
    rows, stored = _narrowed(o, batch, allowed=o.standardize or not (o.l1 or averages))
    if model is None:
        return _widened(o, train(o, rows, None, past, stored), batch, stored, None, past)
    # glibc returns free memory to the system once there is twice as much as the largest block
    # that it has seen freed. Mapping it again for each batch would take a third of the time.
    np.empty(min(_VALUES_PER_COLUMN * rows.columns, _LARGEST_BLOCK))
    slopes = model[0].reshape(batch.outputs, -1)
    layers = np.zeros((3, batch.outputs, 1 + rows.columns))
    layers[COEF, :, 0] = model[1]
    _take(slopes, stored, layers[COEF, :, 1:])
    if not np.isfinite(layers[COEF]).all():
        raise ValueError("coef_ or intercept_ has NaN or infinity.")
    places = None if stored is None else np.concatenate(([0], stored + 1))  # with the intercept
    for layer, key in (LEAD, "lead"), (PAID, "paid"):
        if key in past:
            _take(past[key], places, layers[layer])
    return _widened(o, train(o, rows, layers, past, stored), batch, stored, slopes, past)


def _take(whole: Array, columns: Array | None, out: Array) -> None:
    if columns is None:
        out[:] = whole
    else:
        whole.take(columns, axis=1, out=out, mode="clip")  # "raise" would go through a copy


def _narrowed(o: Options, batch: Data, allowed: bool) -> tuple[Data, Array | None]:
    """The batch as the engine takes it, and which columns it has if not all."""
    X, stored = by_rows(batch.X, o.n_jobs), None
    if allowed and X.design.entries < LOOK_BELOW * batch.columns and is_sparse(X):
        design, columns = _core.narrow(batch.run(o.n_jobs), X.design)
        if len(columns) < NARROW_BELOW * batch.columns:
            X, stored = Features(PartOf(X.matrix, (batch.count, len(columns))), design), columns
    return batch if X is batch.X else batch.replace(X=X), stored


def _writable(array: Array | None, shape: tuple[int, int], order: Literal["C", "F"] = "C") -> Array:
    """The array itself if it may be overwritten, and otherwise a copy. None gives zeros."""
    if array is None:
        return np.zeros(shape, order=order)
    return array if array.flags.behaved and array.flags[order] else array.copy(order)


def _widened(
    o: Options, found: Trained, batch: Data, stored: Array | None, slopes: Array | None, past: State
) -> Outcome:
    """The outcome on all columns, in the earlier `slopes` and the arrays of `past` if possible."""
    learned, state, shape = found.coef[:, 1:], found.state, (batch.outputs, batch.columns)
    if stored is None:
        if slopes is None:
            return Outcome(learned.copy(), found)
        slopes = _writable(slopes, shape)
        return Outcome(slopes, found, functools.partial(np.copyto, slopes, learned))

    # The other slopes only shrink, or move with their averages towards their iterates.
    shrink, lag = (1, 1) if slopes is None else found.unstored
    slopes, lead = _writable(slopes, shape), state.get("lead")
    patches: list[tuple[Array, Array, float, Array | None]] = []  # see `sgd/patch.h`

    def widen(key: str, keep: float, gainer: Array | None) -> None:
        part, state[key] = state[key], _writable(past.get(key), (shape[0], 1 + shape[1]))
        patches.append((state[key][:, 1:], part[:, 1:], keep, gainer))

    if "lead" in state:
        widen("lead", lag if "lead" in past else 1, slopes)
    if "paid" in state:
        widen("paid", past["counters"][-1] / state["counters"][-1] if "paid" in past else 1, None)
    if "X" in state:  # in Fortran order, a column's statistics share a line of the cache
        part = state["X"]
        state["X"] = _writable(past.get("X"), (len(part), batch.columns), "F")
        patches.append((state["X"], part, 1, None))
    patches.append((slopes, learned, 1 if "lead" in past else shrink, None))

    def overwrite() -> None:
        _core.apply_patches(count_threads(o.n_jobs), patches, stored)
        if lead is not None:
            state["lead"][:, 0] = lead[:, 0]

    return Outcome(slopes, found, overwrite)
