"""`partial_fit`, which on a batch that stores few of the columns works on those alone."""

import numpy as np
import scipy.sparse as sp

from fastreg._input import Array, not_finite_error, read_features
from fastreg._search import read_start
from fastreg._sgd_plan import Options
from fastreg._sgd_train import Batch, State, Trained, train

_NARROW_BELOW = 0.5  # stored entries per column


def train_more(o: Options, batch: Batch, model: tuple[Array, Array] | None, past: State) -> Trained:
    """One epoch from the `model`'s slopes and intercepts, if there is one yet."""
    X = batch.X.matrix
    # These change every slope in a way of its own, stored or not.
    touches_all = not o.standardize and (o.l1 or o.average or o.schedule == "auto")
    if sp.issparse(X) and X.nnz < _NARROW_BELOW * X.shape[1] and not touches_all:
        return _train_stored(o, batch, model, past)
    start = None if model is None else read_start(*model, (batch.scores, 1 + X.shape[1]))
    return train(o, batch, start, past)


def _train_stored(
    o: Options, batch: Batch, model: tuple[Array, Array] | None, past: State
) -> Trained:
    X = batch.X.matrix.tocsr()
    rows, width = X.shape
    values = X.data[: X.nnz]
    if not np.isfinite(values).all():
        raise not_finite_error(batch.X)
    stored, indices = np.unique(np.append(X.indices[: X.nnz], 0), return_inverse=True)
    places = np.append(0, 1 + stored)  # among the coefficients, which start with the intercept
    narrow = read_features(sp.csr_array((values, indices[:-1], X.indptr), (rows, len(stored))))
    part = {**past, **{key: past[key][:, places] for key in ("lead", "paid") if key in past}}
    if "X" in past:
        part["X"] = past["X"][:, stored]
    start, coef = None, np.zeros((batch.scores, 1 + width))
    if model is not None:
        slopes = model[0].reshape(batch.scores, width)
        start = read_start(slopes[:, stored], model[1], (batch.scores, len(places)))
    found = train(o, batch._replace(X=narrow), start, part)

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
