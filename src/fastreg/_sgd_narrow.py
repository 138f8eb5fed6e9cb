"""Where sparse X stores few of its columns, as hashed features do, training on those alone."""

import numpy as np
import scipy.sparse as sp

from fastreg._input import Array, not_finite_error, read_features
from fastreg._search import read_start
from fastreg._sgd_plan import Options
from fastreg._sgd_train import Batch, State, Trained, train

_NARROW_BELOW = 0.5  # stored entries per column


def train_anew(o: Options, batch: Batch, start: Array | None) -> Trained:
    """A whole fit. From zero, the slope of a column that is never stored stays zero."""
    X = batch.X.matrix
    if start is None and sp.issparse(X) and X.nnz < 4 * _NARROW_BELOW * X.shape[1]:
        return _train_stored(o, batch, None, None)
    return train(o, batch, start, None)


def train_more(o: Options, batch: Batch, model: tuple[Array, Array] | None, past: State) -> Trained:
    """One epoch from the `model`'s slopes and intercepts, if there is one yet."""
    X = batch.X.matrix
    # These change every slope in a way of its own, stored or not.
    touches_all = not o.standardize and (o.l1 or o.average or o.schedule == "auto")
    if sp.issparse(X) and X.nnz < _NARROW_BELOW * X.shape[1] and not touches_all:
        return _train_stored(o, batch, model, past)
    start = None if model is None else read_start(*model, (batch.scores, 1 + X.shape[1]))
    return train(o, batch, start, past)


def _renumbered(indices: Array, width: int) -> tuple[Array, Array]:
    """The columns in use, always with column 0, and each index's place among them."""
    if len(indices) < width / 16:
        stored, places = np.unique(np.append(indices, 0), return_inverse=True)
        return stored, places[:-1]
    used = np.zeros(width, bool)
    used[0] = used[indices] = True
    return np.flatnonzero(used), (used.cumsum(dtype=indices.dtype) - 1)[indices]


def _train_stored(
    o: Options, batch: Batch, model: tuple[Array, Array] | None, past: State | None
) -> Trained:
    X = batch.X.matrix.tocsr()
    rows, width = X.shape
    values = X.data[: X.nnz]
    if not np.isfinite(values).all():
        raise not_finite_error(batch.X)
    stored, indices = _renumbered(X.indices[: X.nnz], width)
    places = np.append(0, 1 + stored)  # among the coefficients, which start with the intercept
    narrow = read_features(sp.csr_array((values, indices, X.indptr), (rows, len(stored))))
    whole_fit, past = past is None, past or {}
    part = dict(past)
    for key in {"lead", "paid", "X"} & set(past):
        part[key] = past[key][:, stored if key == "X" else places]
    start, coef = None, np.zeros((batch.scores, 1 + width))
    if model is not None:
        slopes = model[0].reshape(batch.scores, width)
        start = read_start(slopes[:, stored], model[1], (batch.scores, len(places)))
    found = train(o, batch._replace(X=narrow), start, None if whole_fit else part)

    # The other slopes only shrink, or move with their averages towards their iterates.
    state, (shrink, lag) = found.state, found.idle
    if "lead" in past:
        np.multiply(past["lead"], 1 - lag, out=coef)
        coef[:, 1:] += slopes
    elif model is not None:
        np.multiply(slopes, shrink, out=coef[:, 1:])
    coef[:, places] = found.coef
    for key in {"lead", "paid"} & set(state):
        factor = lag if key == "lead" else past.get("counters", [0])[-1] / state["counters"][-1]
        whole = past[key] * factor if key in past else np.zeros(coef.shape)
        whole[:, places] = state[key]
        state[key] = whole
    if "X" in state:  # too large to copy for each batch, so it changes in place, and last
        table = np.require(past["X"], requirements="W") if "X" in past else np.zeros((6, width))
        table[:, stored] = state["X"]
        state["X"] = table
    return found._replace(coef=coef)
