"""What least squares keeps of the rows that it has seen, so that more can be added."""

from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.least_squares import solve_least_squares
from fastreg._solvers.options import Options
from fastreg._solvers.result import Result

MOST_COLUMNS = 16_384  # at which the table takes 2 GiB
_EPSILON = np.finfo(np.float64).eps


class SufficientStatistics(NamedTuple):
    """Models store them as a dict."""

    # The means in two rows, above a Cholesky factor; see `_core.LeastSquaresStatistics`.
    table: Array
    weight: float
    rows: int
    batches: int
    input_rounding: float
    intercept: bool
    target_shape: tuple[int, ...]  # of a row's y
    alpha: float = 0.0  # a ridge penalty that is in the table; only release 0.3.0 left one there

    @property
    def cholesky(self) -> Array:
        return self.table[2:, : len(self.table) - 2]

    def solve(self, penalty: Penalty, options: Options) -> tuple[Problem, Result]:
        """A square problem that has the slopes of all the rows, and the fit to all the rows."""
        if np.min(penalty.l2) < self.alpha:
            raise ValueError(
                f"The first rows were fitted with alpha={self.alpha:g}, so partial_fit cannot "
                "lower it. Give every batch to a new model."
            )
        if self.alpha:
            penalty = penalty._replace(l2=(np.asarray(penalty.l2) - self.alpha).tolist())
        problem, result = Problem(self._as_rows(), LEAST_SQUARES, penalty, False), None
        if penalty.l2 == 0 and not penalty.is_bounded:
            result = self._back_substitute(options.n_jobs)
            if result is None and not self.alpha:
                problem.data.X.design.inherit(self._rounding())
        result = result or solve_least_squares(problem, options, None)
        columns = len(self.cholesky)
        x_means, y_means = self.table[:2, :columns], self.table[:2, columns:]
        result.coef[:, 0] = (y_means - np.einsum("ij,kj->ik", x_means, result.coef[:, 1:])).sum(0)
        return problem, result

    def _back_substitute(self, n_jobs: int | None) -> Result | None:
        """None if the columns are so nearly dependent that they need more care."""
        engine = _core.LeastSquaresStatistics(self.table, self.weight)
        if (slopes := engine.solve(new_run(n_jobs), self.input_rounding)) is None:
            return None
        coef = np.empty((len(slopes), 1 + slopes.shape[1]))
        coef[:, 1:] = slopes
        return Result(coef, (), slopes.shape[1])

    def _as_rows(self) -> Data:
        columns = len(self.cholesky)
        y = self.table[2:, columns:].reshape(columns, *self.target_shape).copy()
        return Data(read_features(self.cholesky), y)

    def _rounding(self) -> Array:
        """Of each column of the factor, relative to its length, for the decision on rank."""
        spread = np.hypot.reduce(self.cholesky, axis=0) / np.sqrt(self.weight)
        offset = np.abs(self.table[0, : len(spread)]) / np.where(spread > 0, spread, np.inf)
        own = _EPSILON * (self.rows**0.5 / 8 + self.batches**0.5)
        return own + self.input_rounding * (1 + offset)


def add_rows(
    before: SufficientStatistics | None, batch: Problem, n_jobs: int | None
) -> SufficientStatistics:
    """The statistics of the earlier rows and of the batch's."""
    data, intercept = batch.data, batch.intercept
    if data.columns > MOST_COLUMNS:
        raise ValueError(
            f"X has {data.columns:,} columns, but partial_fit keeps a square matrix and takes at "
            f"most {MOST_COLUMNS:,}. Use fit, or SGDRegressor."
        )
    shape = 2 + data.columns, data.columns + data.targets
    if before is None:
        before = SufficientStatistics(np.zeros(shape), 0.0, 0, 0, 0.0, intercept, data.y.shape[1:])
    if before.intercept != intercept:
        raise ValueError("fit_intercept has changed since the earlier rows. Start a new model.")
    if before.table.shape != shape:
        earlier = before.table.shape[1] + 2 - len(before.table)
        raise ValueError(f"y has {data.targets} target(s), but the earlier rows had {earlier}.")
    engine = _core.LeastSquaresStatistics(before.table.copy(), before.weight)
    engine.add(data.run(n_jobs), data.engine(), intercept)
    return before._replace(
        table=engine.table,
        weight=engine.weight,
        rows=before.rows + data.count,
        batches=before.batches + 1,
        input_rounding=max(before.input_rounding, _core.input_rounding(data.X.design)),
    )
