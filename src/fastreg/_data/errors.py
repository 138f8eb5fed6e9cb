"""The error for a fault at one place in the data."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DataError(ValueError):
    """A value that cannot be used, and where it is.

    The message reads "`argument` `fault` in column `column`, row `row`", and then `sequel`: a
    clause, or a new sentence if it begins with a capital. Rows count from 0, by position.
    """

    def __init__(
        self, argument: str, fault: str, sequel: str, row: Any, column: Any = None
    ) -> None:
        self.argument, self.fault, self.sequel = argument, fault, sequel
        self.row, self.column = int(row), column
        place = f"row {self.row}" if column is None else f"column {column!r}, row {self.row}"
        stop = "." if sequel[:1].isupper() else ","
        super().__init__(f"{argument} {fault} in {place}{stop} {sequel}")

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.argument, self.fault, self.sequel, self.row, self.column
        return type(self), arguments, self.__dict__

    def at_row(self, row: Any) -> "DataError":
        """The same error in another row."""
        return DataError(self.argument, self.fault, self.sequel, row, self.column)

    def in_block(self, start: int) -> "DataError":
        """The error of a block that begins at row `start`, numbered as in the whole."""
        return self.at_row(start + self.row)

    def in_subset(self, rows: Sequence[int] | NDArray[np.integer[Any]]) -> "DataError":
        """The error of a copy of these rows, numbered as in the whole."""
        return self.at_row(rows[self.row])


def not_finite(argument: str, value: float, row: Any, column: Any = None) -> DataError:
    what = "NaN" if math.isnan(value) else "infinity"
    return DataError(argument, f"has {what}", "Drop or impute it.", row, column)


def overflow_error() -> ValueError:
    return ValueError(
        "The computation overflowed float64. Rescale X and y, and check that any coefficients "
        "set by hand are finite."
    )
