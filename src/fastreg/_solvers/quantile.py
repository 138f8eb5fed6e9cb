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
_TIE = 1e-9  # a pull within this share of its penalty moves nothing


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
) -> QuantileFit:
    coef, iterations, optimal, dependent = _core.fit_quantile(
        data.run(n_jobs), data.engine(), quantile, intercept, l1, dual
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
    """Solves for a few columns, and adds those that the dual solution pulls harder than their
    penalty holds them, until there are none."""
    X, total = numeric_copy(data.X), data.total_weight()
    used, dual, iterations = l1 == 0, np.empty(data.count), 0
    used[0] = True  # the engine needs a column
    while True:
        part = data.replace(X=by_rows(with_matrix(X, X.matrix[:, np.flatnonzero(used)])))
        found = _solve(part, quantile, intercept, l1[used], n_jobs, dual)
        iterations += found.iterations
        pulled = data.with_y(dual if data.weights is None else dual * data.weights).engine()
        pull = np.abs(_core.column_sums(data.run(n_jobs), pulled, np.zeros(len(l1)))[0, 1:]) / total
        if not np.isfinite(pull).all():
            raise data.not_finite_error()
        wanted = np.flatnonzero(~used & (pull > l1 * (1 + _TIE)))
        if not len(wanted):
            coef = np.zeros(1 + len(l1))
            coef[np.append(True, used)] = found.coef
            return QuantileFit(coef, iterations, found.optimal)
        strongest = wanted[np.argsort(l1[wanted] / pull[wanted], kind="stable")]
        used[strongest[: max(_LEAST_ADDED, np.count_nonzero(found.coef))]] = True


def fit_quantile(
    data: Data, quantile: float, intercept: bool, l1: Array | None, n_jobs: int | None
) -> QuantileFit:
    """Minimise the mean pinball loss + sum(l1 * abs(slopes)), for rows in memory."""
    if l1 is not None and len(l1) >= _MANY_COLUMNS:
        return _by_working_set(data, quantile, intercept, l1, n_jobs)
    if (X := by_rows(data.X)) is not data.X:
        data = data.replace(X=X)
    return _solve(data, quantile, intercept, l1, n_jobs)
