"""Quantile regression, by the engine's interior-point method."""

from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import by_rows, numeric_copy, with_matrix
from fastreg._data.vectors import Array
from fastreg._engine import _core

# An iteration costs the square of the columns. From this many on, it pays to leave out those that
# the penalty keeps at zero.
_MANY_COLUMNS = 100
_LEAST_ADDED = 20  # columns in a round; fewer would save little of its time
_TIE = 1e-9  # a gradient within this share of its penalty moves nothing
# While the working set is far from complete, a solve need only close this share of its duality gap,
# which takes a third of the iterations.
_ROUGH_TOLERANCE = 1e-3
_MOST_ROUGH_ROUNDS = 20  # they may drop columns, so they need not come to an end
# A column is likely to be needed if its gradient is at least this share of its penalty.
_LIKELY = 0.9
# Exact solves begin once the columns that are missing are at most this share of the likely ones.
_NEARLY_COMPLETE = 0.05


class QuantileFit(NamedTuple):
    coef: Array  # the intercept first
    iterations: int
    optimal: bool


def _solve(
    data: Data,
    quantile: float,
    intercept: bool,
    l1: Array | None,
    n_jobs: int | None,
    dual: Array | None = None,
    tolerance: float = 0.0,
) -> QuantileFit:
    coef, iterations, optimal, dependent = _core.fit_quantile(
        data.run(n_jobs), data.engine(), quantile, intercept, l1, dual, tolerance
    )
    if dependent and l1 is None:
        # Least squares on the fitted values gives the same fit with the minimum-norm slopes.
        fitted = _core.predict(data.run(n_jobs), data.X.design, coef[1:], coef[:1], "linear")
        exact = data.with_y(fitted[:, 0]).engine()
        if direct := _core.least_squares(data.run(n_jobs), exact, 0.0, intercept, "auto", False):
            coef = direct[0][0]
    return QuantileFit(coef, iterations, optimal)


def _by_working_set(
    data: Data, quantile: float, intercept: bool, l1: Array, n_jobs: int | None
) -> QuantileFit:
    """Column generation. It solves for a few columns, and adds those whose gradient, by the dual
    solution, exceeds their penalty, until there are none."""
    X, total, dual = numeric_copy(data.X), data.total_weight(), np.empty(data.count)
    always, iterations, rough_rounds = l1 == 0, 0, _MOST_ROUGH_ROUNDS
    always[0] = True  # the engine needs a column
    used = always.copy()
    while True:
        part = data.replace(X=by_rows(with_matrix(X, X.matrix[:, np.flatnonzero(used)])))
        tolerance = _ROUGH_TOLERANCE if rough_rounds else 0.0
        found = _solve(part, quantile, intercept, l1[used], n_jobs, dual, tolerance)
        iterations += found.iterations
        weighted = data.with_y(dual if data.weights is None else dual * data.weights).engine()
        gradient = _core.column_sums(data.run(n_jobs), weighted, np.zeros(len(l1)))[0, 1:] / total
        if not np.isfinite(gradient).all():
            raise data.not_finite_error()
        ratios = np.divide(np.abs(gradient), l1, out=np.zeros(len(l1)), where=l1 > 0)
        missing, likely = np.count_nonzero(~used & (ratios > 1 + _TIE)), ratios > _LIKELY
        if not (missing or rough_rounds):
            coef = np.zeros(1 + len(l1))
            coef[np.append(True, used)] = found.coef
            return QuantileFit(coef, iterations, found.optimal)
        candidates, count = np.flatnonzero(~used & likely), np.count_nonzero(used & likely)
        if rough_rounds:
            used = always | (used & likely)
            rough_rounds = 0 if missing <= _NEARLY_COMPLETE * count else rough_rounds - 1
        strongest = candidates[np.argsort(-ratios[candidates], kind="stable")]
        used[strongest[: max(_LEAST_ADDED, min(count, 2 * missing))]] = True


def fit_quantile(
    data: Data, quantile: float, intercept: bool, l1: Array | None, n_jobs: int | None
) -> QuantileFit:
    """Minimise the mean pinball loss + sum(l1 * abs(slopes)), for rows in memory."""
    if l1 is not None and len(l1) >= _MANY_COLUMNS:
        return _by_working_set(data, quantile, intercept, l1, n_jobs)
    if (X := by_rows(data.X)) is not data.X:
        data = data.replace(X=X)
    return _solve(data, quantile, intercept, l1, n_jobs)
