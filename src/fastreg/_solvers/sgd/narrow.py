"""Where sparse X stores few of its columns, as hashed features do, training on those alone.

A wide model is too large to copy for each batch. So training leaves it alone, and gives patches to
apply to it in place once nothing can fail.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastreg._data.dataset import Data
from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.sgd.batch import State, Trained, by_rows
from fastreg._solvers.sgd.plan import Options
from fastreg._solvers.sgd.train import train
from fastreg._solvers.stored_columns import LOOK_BELOW, NARROW_BELOW


class Patch(NamedTuple):
    """See `sgd/patch.h`."""

    whole: Array
    part: Array
    places: Array | None
    keep: float = 1
    heir: Array | None = None


class Outcome(NamedTuple):
    """`slopes`, and the arrays in the state, hold their new values once they are patched."""

    slopes: Array
    found: Trained
    patches: list[Patch]


class NarrowedRows:
    """As much of a CSR array as training asks of X. SciPy's takes long to make, and to check."""

    def __init__(self, whole: Any, columns: Array) -> None:
        self.whole, self.columns = whole, columns
        self.shape, self.size = (whole.shape[0], len(columns)), whole.nnz

    def __getitem__(self, key: Any) -> Any:
        data, indices = self.whole.data[: self.size], self.whole.indices[: self.size]
        arrays = data, self.columns.searchsorted(indices), self.whole.indptr
        return sp.csr_array(arrays, self.shape)[key]


def train_anew(o: Options, batch: Data, start: Array | None) -> Outcome:
    """A whole fit. From zero, the slope of a column that is never stored stays zero."""
    rows, stored = _prepared(o, batch, narrow=start is None)
    return _widened(train(o, rows, start, None, batch.X), batch, stored, None, {})


def train_more(o: Options, batch: Data, model: tuple[Array, Array] | None, past: State) -> Outcome:
    """One epoch from the `model`'s slopes and intercepts, if there is one yet."""
    averages = o.average or o.schedule == "auto"
    if "lead" in past and not averages:  # the parameters have changed: go on from the average
        steps, level, _, rate_sum = past["counters"]
        past = {**past, "counters": (steps, level, 0.0, rate_sum)}
        del past["lead"]
    # Unless they are standardised, these change every slope in a way of its own, stored or not.
    rows, stored = _prepared(o, batch, narrow=o.standardize or not (o.l1 or averages))
    part, start, slopes = past, None, None
    if stored is not None:
        part = past | {key: past[key].take(at, 1) for key, at in _places(past, stored).items()}
    if model is not None:
        slopes = model[0].reshape(batch.outputs, -1)
        own = slopes if stored is None else slopes.take(stored, axis=1)
        start = np.concatenate((model[1].reshape(-1, 1), own), axis=1)
        if not np.isfinite(start).all():
            raise ValueError("coef_ or intercept_ has NaN or infinity.")
    return _widened(train(o, rows, start, part, batch.X), batch, stored, slopes, past)


def _prepared(o: Options, batch: Data, narrow: bool) -> tuple[Data, Array | None]:
    """The batch as the engine takes it, and which columns it has if not all."""
    X, stored = by_rows(batch.X, o.n_jobs), None
    matrix, width = X.matrix, X.matrix.shape[1]
    if narrow and not isinstance(matrix, np.ndarray) and matrix.nnz < LOOK_BELOW * width:
        design, columns = _core.narrow(new_run(o.n_jobs), X.design)
        if len(columns) < NARROW_BELOW * width:
            X, stored = Features(NarrowedRows(matrix, columns), design), columns
    return batch if X is batch.X else batch.replace(X=X), stored


def _places(state: State, stored: Array) -> dict[str, Array]:
    """Where the stored columns are in each array of the state. Coefficients have an intercept."""
    shifted = np.zeros(len(stored) + 1, np.int64)
    np.add(stored, 1, out=shifted[1:])
    places = {"lead": shifted, "paid": shifted, "X": stored}
    return {key: at for key, at in places.items() if key in state}


def _own(array: Array | None, shape: tuple[int, int]) -> Array:
    if array is None:
        return np.zeros(shape)
    return array if array.flags.carray else array.copy()


def _widened(
    found: Trained, batch: Data, stored: Array | None, slopes: Array | None, past: State
) -> Outcome:
    learned, width = np.ascontiguousarray(found.coef[:, 1:]), batch.X.matrix.shape[1]
    if stored is None:
        if slopes is None or not slopes.flags.carray:
            return Outcome(learned, found, [])
        return Outcome(slopes, found, [Patch(slopes, learned, None)])
    shrink, lag = (1, 1) if slopes is None else found.idle
    slopes, state, patches = _own(slopes, (batch.outputs, width)), found.state, []
    # The other slopes only shrink, or move with their averages towards their iterates.
    for key, places in _places(state, stored).items():
        part, keep = state[key], 1.0
        if key in past and key != "X":
            keep = lag if key == "lead" else past["counters"][-1] / state["counters"][-1]
        state[key] = _own(past.get(key), (len(part), width + (key != "X")))
        heir = slopes if key == "lead" else None
        patches.append(Patch(state[key], part, places, keep, heir))
    patches.append(Patch(slopes, learned, stored, 1 if "lead" in past else shrink))
    return Outcome(slopes, found, patches)
