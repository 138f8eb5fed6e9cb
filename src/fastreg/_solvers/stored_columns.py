"""A problem without the columns in which a sparse X stores nothing, as hashed features have.

Their slopes are zero at the optimum, but a solver would carry them in each of its vectors.
"""

from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import Features, PartOf
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.problem import Problem

NARROW_BELOW = 0.75  # the share of columns that are stored, under which narrowing repays its copy
LOOK_BELOW = 8  # stored entries per coefficient, above which the empty columns cost little
_LEAST_COEFFICIENTS = 10_000  # fewer cost less than the search for empty columns


class Narrowed(NamedTuple):
    problem: Problem  # with a copy of X's entries
    columns: Array  # where its columns are in X
    width: int  # of X

    def cut(self, coef: Array) -> Array:
        """The intercepts, and the slopes of the stored columns."""
        return coef.take(self._places(), axis=-1)

    def widen(self, coef: Array | None) -> Array | None:
        """The reverse of `cut`, with zeros for the other slopes."""
        if coef is None:
            return None
        whole = np.zeros((*coef.shape[:-1], 1 + self.width))
        whole[..., self._places()] = coef
        return whole

    def select(self, data: Data, n_jobs: int | None) -> Data:
        """The same columns of other rows."""
        design = _core.select_columns(new_run(n_jobs), data.X.design, self.columns)
        return _with_design(data, design, len(self.columns))

    def _places(self) -> Array:
        return np.concatenate(([0], self.columns + 1))


def _with_design(data: Data, design: _core.Design, width: int) -> Data:
    return data.replace(X=Features(PartOf(data.X.matrix, (data.count, width)), design))


def narrowed(problem: Problem, n_jobs: int | None) -> Narrowed | None:
    """None unless X is sparse and enough of its columns are empty."""
    data, penalty = problem.data, problem.penalty
    if not data.in_memory or type(matrix := data.X.matrix) is np.ndarray:
        return None
    layout = getattr(matrix.whole if type(matrix) is PartOf else matrix, "format", None)
    coefficients = problem.shape[0] * data.columns
    if layout is None or coefficients < _LEAST_COEFFICIENTS or penalty.is_bounded:
        return None
    if data.X.design.entries >= LOOK_BELOW * coefficients:
        return None
    if layout == "csr":
        design, columns = _core.narrow(new_run(n_jobs), data.X.design)
    else:
        columns = np.union1d(0, np.flatnonzero(np.diff(matrix.indptr)))  # never none at all
        design = _core.select_columns(new_run(n_jobs), data.X.design, columns)
    if len(columns) >= NARROW_BELOW * data.columns:
        return None
    if penalty.factor is not None:
        penalty = penalty._replace(factor=penalty.factor[columns])
    own = problem._replace(data=_with_design(data, design, len(columns)), penalty=penalty)
    return Narrowed(own, columns, data.columns)
