"""A numeric y, and the offset."""

from typing import Any

import numpy as np
from sklearn.exceptions import DataConversionWarning

from fastreg._data.errors import not_finite
from fastreg._data.vectors import Array, check_length, read_numbers, read_per_row
from fastreg._data.weights import first_fault, read_weights, source_rows
from fastreg._engine.warning_filters import warn

_FLOAT64 = np.dtype(np.float64)


def check_target_shape(y: Array, rows: int, many: bool) -> Array:
    if y.ndim == 2 and y.shape[1] == 1 and not many:
        warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
        )
        y = y[:, 0]
    if not (y.ndim == 1 or (many and y.ndim == 2 and y.shape[1])):
        expected = "a 1d or 2d array" if many else "a 1d array"
        raise ValueError(f"y should be {expected}, got an array of shape {y.shape} instead.")
    check_length("y", len(y), rows)
    return y


def require_target(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def read_targets(y: Any, rows: int, *, many: bool = False, weights: Array | None = None) -> Array:
    """Numeric y as contiguous float64: a vector, or with `many` perhaps a column per target.

    Rows that have none of the `weights` may hold anything; they get another row's y.
    """
    if not (
        type(y) is np.ndarray and y.dtype == _FLOAT64 and y.shape == (rows,) and y.flags.carray
    ):
        require_target(y)
        y = np.ascontiguousarray(check_target_shape(read_numbers("y", y), rows, many))
    if weights is None or (source := source_rows(weights)) is None:
        return y
    # The engine would report a NaN in the first row that has a copy of it, so it is found here.
    return _finite("y", y[source], weights)


def _finite(name: str, values: Array, weights: Array | None) -> Array:
    if not np.isfinite(values).all():
        at = first_fault(~np.isfinite(values), weights)
        raise not_finite(name, values[at], *at)
    return values


def read_weighted_targets(
    y: Any, sample_weight: Any, rows: int, *, many: bool = False
) -> tuple[Array, Array | None]:
    """y and the weights."""
    weights = read_weights(sample_weight, rows)
    return read_targets(y, rows, many=many, weights=weights), weights


def require_offset(offset: Any, fitted_with_one: Any) -> None:
    if offset is None and fitted_with_one:
        raise ValueError(
            "This model was fitted with an offset, so it needs one here too. Pass each row's as "
            "offset=, or offset=0 for rates per unit of exposure."
        )


def read_offset(offset: Any, rows: int, weights: Array | None = None) -> Array | None:
    """A finite offset for each row, as contiguous float64. `weights` is as in `read_targets`."""
    if offset is None:
        return None
    values, source = read_per_row("offset", offset, rows), source_rows(weights)
    return _finite("offset", values if source is None else values[source], weights)
