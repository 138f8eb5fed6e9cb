"""All reading and checking of X, y and weights.

Finiteness is the one check left to the engine, which sees NaN in its sums at no cost and raises
`_core.NotFinite`; `not_finite_error` then finds the place.
"""

import warnings
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from fastreg import _core

Array = NDArray[Any]

_FLOAT64 = np.dtype(np.float64)
_FLOATS = (_FLOAT64, np.dtype(np.float32))


class Features(NamedTuple):
    """X as the engine takes it: a float array of any strides, or a valid CSR or CSC matrix."""

    matrix: Any
    names: Array | None = None

    def column(self, index: int) -> str:
        """How messages refer to a column."""
        return f"column {index if self.names is None else repr(self.names[index])}"


def read_features(X: Any, *, sparse: bool = True) -> Features:
    """X without a copy where its type allows, and otherwise converted once."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in _FLOATS and X.size and X.flags.aligned:
        return Features(X)
    if sp.issparse(X):
        if not sparse:
            raise TypeError("X is sparse, but this estimator needs dense data. Use X.toarray().")
        return Features(_read_sparse(X))
    names = _column_names(X)
    matrix = check_array(
        _unmasked(X), dtype=list(_FLOATS), ensure_all_finite=False, input_name="X"
    )
    return Features(np.require(matrix, requirements="AE"), names)


def _column_names(X: Any) -> Array | None:
    if not nw.dependencies.is_into_dataframe(X):
        return None
    names = nw.from_native(X).columns
    return np.array(names, dtype=object) if all(isinstance(n, str) for n in names) else None


def _unmasked(values: Any) -> Any:
    """Masked entries are missing, whatever number lies under the mask."""
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values


def _read_sparse(X: Any) -> Any:
    return X


def _numbers(name: str, values: Any) -> Array:
    if type(values) is np.ndarray and values.dtype == _FLOAT64 and values.flags.aligned:
        return values
    if sp.issparse(values):
        raise TypeError(f"{name} is sparse, but must be dense. Use {name}.toarray().")
    array = np.asarray(_unmasked(values))
    if array.dtype.kind in "cmM":
        kind = "Complex data" if array.dtype.kind == "c" else "Dates and durations are"
        raise ValueError(f"{kind} not supported in {name}. Convert it to real numbers.")
    try:
        return np.require(array, _FLOAT64, "A")
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers only: {error}") from None


def _check_length(name: str, values: Array, rows: int) -> None:
    if len(values) != rows:
        raise ValueError(
            f"X has {rows} rows but {name} has {len(values)}: inconsistent numbers of samples."
        )


def _check_target_shape(y: Array, rows: int, many: bool) -> Array:
    if y.ndim == 2 and y.shape[1] == 1 and not many:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Use y.ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
        y = y[:, 0]
    if not (y.ndim == 1 or (many and y.ndim == 2 and y.shape[1])):
        expected = "a 1d or 2d array" if many else "a 1d array"
        raise ValueError(f"y should be {expected}, got an array of shape {y.shape} instead.")
    _check_length("y", y, rows)
    return y


def _require_target(y: Any) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")


def read_targets(y: Any, rows: int, *, many: bool = False) -> Array:
    """Numeric y as contiguous float64: a vector, or with `many` perhaps a column per target."""
    _require_target(y)
    return np.ascontiguousarray(_check_target_shape(_numbers("y", y), rows, many))


def read_weights(sample_weight: Any, rows: int) -> Array | None:
    """Finite, non-negative weights that are not all zero, as contiguous float64."""
    if sample_weight is None:
        return None
    weights = _numbers("sample_weight", sample_weight)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.ndim != 1:
        raise ValueError(f"sample_weight must be a 1d array, not one of shape {weights.shape}.")
    _check_length("sample_weight", weights, rows)
    weights = np.ascontiguousarray(weights)
    # As unsigned integers, negative, infinite and NaN doubles all exceed the finite positive ones.
    largest = int(weights.view(np.uint64).max())
    if largest == 0 or largest >= 0x7FF << 52:
        bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(bad):
            raise ValueError(
                f"sample_weight is {weights[bad[0]]} in row {bad[0]}. "
                "Weights must be finite and not negative."
            )
        if not weights.any():
            raise ValueError("sample_weight is zero in every row. At least one must be positive.")
    return weights


def _first_not_finite(values: Array) -> tuple[int, ...] | None:
    step = max(1, 2**18 * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        found = np.argwhere(~np.isfinite(values[start : start + step]))
        if len(found):
            return start + int(found[0, 0]), *map(int, found[0, 1:])
    return None


def _not_finite(name: str, value: float, place: str) -> ValueError:
    what = "NaN" if np.isnan(value) else "infinity"
    return ValueError(f"{name} has {what} in {place}. Drop or impute it.")


def not_finite_error(X: Features, y: Array | None = None) -> ValueError:
    """The error that says where X or y is not finite, or that finite values overflowed."""
    matrix = X.matrix
    if not sp.issparse(matrix):
        if at := _first_not_finite(matrix):
            return _not_finite("X", matrix[at], f"{X.column(at[1])}, row {at[0]}")
    elif at := _first_not_finite(matrix.data[: matrix.indptr[-1]]):
        line, within = np.searchsorted(matrix.indptr, at[0], "right") - 1, matrix.indices[at]
        row, column = (line, within) if matrix.format == "csr" else (within, line)
        return _not_finite("X", matrix.data[at], f"{X.column(column)}, row {row}")
    if y is not None and (at := _first_not_finite(y)):
        return _not_finite("y", y[at], f"column {at[1]}, row {at[0]}" if at[1:] else f"row {at[0]}")
    return ValueError(
        "The computation overflowed float64. Rescale X and y, and check that any coefficients "
        "set by hand are finite."
    )
