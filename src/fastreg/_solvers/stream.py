"""What least squares remembers of the rows that it has seen, so that more can be added."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.features import read_features
from fastreg._data.rows import Rows
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

MOST_COLUMNS = 16_384
MOST_COLUMNS_AFTER_FIT = 63  # wider fits take their sums in float32, and refine only the answer
_EPSILON = np.finfo(np.float64).eps


class Seen(NamedTuple):
    """A summary of rows. Models store it as a dict."""

    table: Array  # see csrc/lstsq/ls_summary.h
    weight: float
    rows: int
    batches: int
    input_rounding: float
    intercept: bool
    target_shape: tuple[int, ...]  # of a row's y
    alpha: float  # the penalty that a `fit` left in the table

    @property
    def root(self) -> Array:
        return self.table[2:, : len(self.table) - 2]

    def plain_slopes(self, n_jobs: int | None) -> Array | None:
        """A row per target, unless the columns are so nearly dependent that they need more care."""
        summary = _core.RowSummary(self.table, self.weight)
        return summary.solve(new_run(n_jobs), self.input_rounding)

    def root_rows(self, for_rank: bool) -> Rows:
        """A square problem, without an intercept, that has the same slopes."""
        columns = len(self.table) - 2
        X = read_features(self.root)
        if for_rank:
            spread = np.hypot.reduce(X.matrix, axis=0) / np.sqrt(self.weight)
            offset = np.abs(self.table[0, :columns]) / np.where(spread > 0, spread, np.inf)
            own = _EPSILON * (self.rows**0.5 / 8 + self.batches**0.5)
            X.design.inherit(own + self.input_rounding * (1 + offset))
        return Rows(X, self.table[2:, columns:].reshape(columns, *self.target_shape).copy())

    def intercepts(self, slopes: Array) -> Array:
        """For a row of slopes per target."""
        x_means, y_means = self.table[:2, : slopes.shape[1]], self.table[:2, slopes.shape[1] :]
        return (y_means - np.einsum("ij,kj->ik", x_means, slopes)).sum(axis=0)


def new_summary(rows: Rows) -> _core.RowSummary:
    columns = rows.X.matrix.shape[1]
    return _core.RowSummary(np.empty((2 + columns, columns + rows.targets)))


def describe(
    rows: Rows, summary: _core.RowSummary, intercept: bool, alpha: float
) -> tuple[Any, ...]:
    """The fields of `Seen`, as a plain tuple: small fits would notice the making of more."""
    rounding, shape = _core.input_rounding(rows.X.design), rows.y.shape[1:]
    return summary.table, summary.weight, rows.count, 1, rounding, intercept, shape, alpha


def add_rows(before: Seen | None, rows: Rows, intercept: bool, n_jobs: int | None) -> Seen:
    """A new summary, of the earlier rows and these."""
    if rows.X.matrix.shape[1] > MOST_COLUMNS:
        raise ValueError(
            f"X has {rows.X.matrix.shape[1]:,} columns, but partial_fit keeps a square matrix and "
            f"takes at most {MOST_COLUMNS:,}. Use fit, or SGDRegressor."
        )
    if before and before.intercept != intercept:
        raise ValueError("fit_intercept has changed since the earlier rows. Start a new model.")
    summary = new_summary(rows)
    if before is None:
        summary.table.fill(0)
    elif before.table.shape == summary.table.shape:
        summary.table[...] = before.table
        summary = _core.RowSummary(summary.table, before.weight)
    else:
        earlier = before.table.shape[1] + 2 - len(before.table)
        raise ValueError(f"y has {rows.targets} target(s), but the earlier rows had {earlier}.")
    summary.add(new_run(n_jobs), rows.data(), intercept)
    batch = Seen(*describe(rows, summary, intercept, 0.0))
    if before is None:
        return batch
    return before._replace(
        table=summary.table,
        weight=summary.weight,
        rows=before.rows + rows.count,
        batches=before.batches + 1,
        input_rounding=max(before.input_rounding, batch.input_rounding),
    )
