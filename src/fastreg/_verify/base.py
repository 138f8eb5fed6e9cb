"""Checking a fitted model against the NumPy reference."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import singledispatch
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg import reference
from fastreg._data.classes import counted_weights
from fastreg._data.dataset import Data
from fastreg._data.features import Features, not_finite_error
from fastreg._data.vectors import Array
from fastreg._engine.runtime import MEMORY_LIMIT
from fastreg._models.base import Estimator
from fastreg._models.concurrency import snapshot
from fastreg._problem.penalty import Penalty
from fastreg.reference.l1 import Bounds
from fastreg.reference.linear import standardise
from fastreg.reference.losses import Loss

TOLERANCE = 1e-9  # the relative distance from the least objective that a fit promises


@dataclass(frozen=True)
class Verification:
    """How far a model is from the reference. True if it is as close as fastreg promises.

    Attributes
    ----------
    gap : float
        How far the model's objective is above the reference's, relatively. It is negative where
        the model is the more accurate of the two.
    score_error : float
        The largest difference between their linear predictors, relative to the spread of those.
    ok : bool
    """

    gap: float
    score_error: float
    ok: bool

    def __bool__(self) -> bool:
        return self.ok


def verify(model: Any, X: Any, y: Any, sample_weight: Any = None, **more: Any) -> Verification:
    """Fit the same model again in plain NumPy, and report how far `model` is from that optimum.

    The reference makes dense float64 copies of X and is far slower than the fit.

    Parameters
    ----------
    model : a fitted fastreg estimator
    X, y, sample_weight
        The data that it was fitted to.
    **more
        Any other data that `fit` had, such as `offset`.

    Returns
    -------
    Verification
        With `gap`, `score_error` and `ok`; true if the gap is within 1e-9, or 0.05 for SGD.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> fastreg.verify(fastreg.LogisticRegression().fit(X, y), X, y).ok
    True
    """
    return check(
        snapshot(model) if isinstance(model, Estimator) else model, X, y, sample_weight, **more
    )


@singledispatch
def check(model: Any, X: Any, y: Any, sample_weight: Any, **more: Any) -> Verification:
    """`verify` for one kind of estimator."""
    raise TypeError(f"verify takes a fastreg estimator, not {type(model).__name__}.")


def require_memory(needed: float) -> None:
    if needed > MEMORY_LIMIT:
        raise MemoryError(
            f"The dense reference would need about {needed / 2**30:,.0f} GiB. "
            "Verify a fit to fewer rows or columns."
        )


def dense_copy(X: Features, y: Array, outputs: int = 1) -> Array:
    """X for the reference, refused if the reference's arrays could not fit in memory."""
    rows, columns = X.matrix.shape
    require_memory(8 * (rows * (5 * columns + 3 * outputs**2) + 6 * (outputs * columns) ** 2))
    dense = np.asarray(X.matrix.toarray() if sp.issparse(X.matrix) else X.matrix, np.float64)
    if not (np.isfinite(dense).all() and np.isfinite(y).all()):
        raise not_finite_error(X, y)
    return dense


def counted_rows(data: Data, outputs: int = 1) -> tuple[Array, Array, Array]:
    """A dense X, y and the weights, in the rows that have any."""
    kept = data.row_weights() > 0
    return dense_copy(data.X, data.y, outputs)[kept], data.y[kept], data.row_weights()[kept]


def read_like_fit(model: Any, X: Any, y: Any, sample_weight: Any) -> Data:
    """For a `FullBatchModel`."""
    counted = counted_weights(y, sample_weight, getattr(model, "class_weight", None))
    data = model._data_for_fit(model._read_like_fit(X, counted), y, sample_weight)
    if data.classes is not None and not np.array_equal(data.classes, model.classes_):
        raise ValueError(
            f"y has classes {data.classes}, but the model was fitted to {model.classes_}."
        )
    return data


# What the input's rounding leaves open of the objective, given: the loss, centred X, y, the model's
# coefficients for it, the centre, and the reference's linear predictors.
Rounding = Callable[[Loss, Array, Array, Array, Array, Array], float]


def reference_penalty(penalty: Penalty, data: Data) -> tuple[Any, float, Bounds | None]:
    """As the reference takes it: alpha against the mean loss, the L1 share, and the bounds."""
    l1, l2, for_sum, factor, lower, upper, _ = penalty
    alpha = (l1 + l2) / (data.total_weight() if for_sum else 1) * (1 if factor is None else factor)
    bounds = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return alpha, l1 / (l1 + l2) if l1 else 0.0, bounds if penalty.is_bounded else None


def moved(coef: Array, origin: Array) -> Array:
    """The coefficients that give the same linear predictors on X - origin."""
    return np.column_stack([coef[:, 0] + coef[:, 1:] @ origin, coef[:, 1:]])


def compare(
    rounding: Rounding,
    loss: Loss,
    coef: Array,
    best: Array,
    X: Array,
    y: Array,
    alpha: float | Array,
    weights: Array | None,
    l1_ratio: float = 0.0,
    bounds: Bounds | None = None,
) -> Verification:
    """The objective at `coef` against that at `best`. A `coef` outside its bounds is not ok."""
    slopes = coef[:, 1:]
    is_within = bounds is None or bool(np.all((bounds[0] <= slopes) & (slopes <= bounds[1])))
    if weights is not None:
        X, y, weights = X[weights > 0], y[weights > 0], weights[weights > 0]
    # On centred columns, the rounding of a large offset is the same in every row.
    centre = standardise(X, alpha, weights, True)[1]
    X = X - centre
    coef, best = moved(coef, centre), moved(best, centre)
    if loss is reference.softmax:  # a large shift that they share would round the differences
        coef[:, 0] -= coef[:, 0].mean()
        best[:, 0] -= best[:, 0].mean()
    value, least = (
        reference.cost(loss, c, X, y, alpha * (1 - l1_ratio), weights)
        + np.sum(alpha * l1_ratio * np.abs(c[:, 1:]))
        for c in (coef, best)
    )
    z, best_z = (c[:, 0] + X @ c[:, 1:].T for c in (coef, best))
    if loss is reference.softmax:
        z, best_z = (z - z.mean(axis=1, keepdims=True) for z in (z, best_z))
    found = judge(value, least, rounding(loss, X, y, coef, centre, best_z), z, best_z)
    return replace(found, ok=is_within and found.ok)


def judge(value: float, least: float, rounding: float, z: Array, best_z: Array) -> Verification:
    """From the model's objective and the reference's, and what rounding leaves open of them."""
    gap = (value - least) / (abs(least) + rounding / TOLERANCE + 1e-300)
    error = np.abs(z - best_z).max() / (best_z.std() or 1)
    return Verification(float(gap), float(error), bool(gap <= TOLERANCE))


def worst(results: list[Verification]) -> Verification:
    gap, error = max(r.gap for r in results), max(r.score_error for r in results)
    return Verification(gap, error, all(results))
