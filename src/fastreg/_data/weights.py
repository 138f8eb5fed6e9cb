"""Sample weights. A row of zero weight is dropped: nothing in it but X is checked."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from fastreg._data.errors import ArgumentError, DataError
from fastreg._data.vectors import Array, read_per_row

_Method = TypeVar("_Method", bound=Callable[..., Any])


class NoWeightError(ArgumentError):
    """No row has any weight."""


def no_weight_error() -> NoWeightError:
    return NoWeightError("sample_weight", "is zero in every row. At least one must be positive.")


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    """Finite, non-negative weights that are not all zero, as contiguous float64."""
    if sample_weight is None:
        return None
    weights = read_per_row("sample_weight", sample_weight, rows)
    # As unsigned integers, negative, infinite and NaN doubles all exceed the finite positive ones.
    largest = int(weights.view(np.uint64).max())
    if largest == 0 or largest >= 0x7FF << 52:
        bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(bad):
            advice = "Weights must be finite and not negative."
            raise DataError("sample_weight", f"is {weights[bad[0]]}", advice, bad[0])
        if not weights.any():
            raise no_weight_error()
    return weights


def source_rows(weights: Array | None) -> Array | None:
    """For each row, the row to read in its place: itself, or if it has no weight one that has.

    The engine multiplies such a row's loss by zero, so the loss must be finite. None if every row
    stands for itself.
    """
    if weights is None or weights.min() > 0:
        return None
    return np.where(weights > 0, np.arange(len(weights)), weights.argmax())


def first_fault(faulty: Array, weights: Array | None) -> tuple[int, ...]:
    """The row, and in a table the column, of the first true entry in a row that has weight."""
    places = np.argwhere(faulty)
    return tuple(places[0 if weights is None else np.argmax(weights[places[:, 0]] > 0)].tolist())


def skips_weightless_batch(partial_fit: _Method) -> _Method:
    """Makes a batch that has no weight leave a fitted model as it is."""

    @functools.wraps(partial_fit)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return partial_fit(self, *args, **kwargs)
        except NoWeightError:
            if not self.__sklearn_is_fitted__():
                raise
            return self

    return cast(_Method, method)
