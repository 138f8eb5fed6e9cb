"""The errors for a fault in the data, which carry its place."""

import math
from collections.abc import Sequence
from typing import Any


class ArgumentError(ValueError):
    """A fault in an argument as a whole. The message is the argument's name and then `fault`."""

    def __init__(self, argument: str, fault: str) -> None:
        self.argument, self.fault = argument, fault
        super().__init__(f"{argument} {fault}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.argument, self.fault), self.__dict__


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


def not_finite(argument: str, value: float, row: Any, column: Any = None) -> DataError:
    what = "NaN" if math.isnan(value) else "infinity"
    return DataError(argument, f"has {what}", "Drop or impute it.", row, column)


def overflow_error() -> ValueError:
    return ValueError(
        "The computation overflowed float64. Rescale X and y, and check that any coefficients "
        "set by hand are finite."
    )


def some_of(names: Sequence[str], most: int = 6) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
