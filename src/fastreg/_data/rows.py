"""The rows of a fit: X with its targets, weights and offset."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastreg._data.errors import overflow_error
from fastreg._data.features import Features, find_not_finite
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._engine import _core

_T = TypeVar("_T")


class Rows:
    """Checked rows in memory. A fit that goes through these methods also runs on Dask's blocks."""

    in_memory = True

    def __init__(
        self, X: Features, y: Array, weights: Array | None = None, offset: Array | None = None
    ) -> None:
        self.X, self.y, self.weights, self.offset = X, y, weights, offset
        self.count: int = X.matrix.shape[0]

    @property
    def targets(self) -> int:
        return 1 if self.y.ndim == 1 else self.y.shape[1]

    def data(self) -> _core.Data:
        return _core.Data(self.X.design, self.y, self.weights, self.offset)

    def each(self, job: Callable[["Rows"], _T]) -> list[_T]:
        """job(block) for each block, of which there is one in memory."""
        return [job(self)]

    def changed(self, change: Callable[["Rows"], "Rows"]) -> "Rows":
        """The rows that `change` makes of each block. It must keep the weights."""
        return change(self)

    def with_y(self, y: Array, offset: Array | None = None) -> "Rows":
        """For use within `changed`."""
        return Rows(self.X, y, self.weights, offset)

    def target(self, index: int) -> "Rows":
        """With one column of y alone."""
        if self.y.ndim == 1:
            return self
        return self.changed(lambda rows: rows.with_y(rows.y[:, index].copy()))

    def total_weight(self) -> float:
        return float(self.count if self.weights is None else self.weights.sum())

    def mean(self, *, absolute: bool = False) -> float:
        """The weighted mean of y, or of its size."""
        values = np.abs(self.y) if absolute else self.y
        if self.weights is None:
            return float(values.sum()) / self.count
        weights = self.weights / self.weights.max()
        return float(np.einsum("i,i", values, weights) / weights.sum())

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest y that has any weight."""
        counted = self.y if self.weights is None else self.y[self.weights > 0]
        return counted.min(), counted.max()

    def is_binary(self) -> bool:
        """Whether a y that lies between 0 and 1 is always one of the two."""
        return np.count_nonzero(self.y > 0) == np.count_nonzero(self.y == 1)

    def guess(self, problem: Callable[["Rows", float], _core.Problem]) -> Array | None:
        """A start for the smooth `problem(rows, their share of the weight)`, if that saves time."""
        return None

    def find_not_finite(self) -> ValueError | None:
        return find_not_finite(self.X, self.y)

    def not_finite_error(self) -> ValueError:
        return self.find_not_finite() or overflow_error()

    def refuse_not_finite(self) -> None:
        if error := self.find_not_finite():
            raise error


def read_rows(X: Features, y: Any, sample_weight: Any, offset: None = None) -> Rows:
    """With one or many numeric targets."""
    return Rows(X, *read_weighted_targets(y, sample_weight, X.matrix.shape[0], many=True))


# Checks a user's y, weights and offset against X, which has been read.
Reader = Callable[[Features, Any, Any, Any], Rows]
