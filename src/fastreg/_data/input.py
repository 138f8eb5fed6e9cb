"""All reading and checking of X, y and weights.

Finiteness is the one check left to the engine, which sees NaN in its sums at no cost and raises
`_core.NotFinite`; `not_finite_error` then finds the place.
"""

import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

from fastreg._data import encoding as _encoding
from fastreg._data.columns import Coded, date_error, frame_columns
from fastreg._data.encoding import Coding, Encoding
from fastreg._data.errors import DataError, not_finite, overflow_error
from fastreg._data.explicit_zeros import with_explicit_zeros
from fastreg._data.frames import Frame, as_frame, as_one_array, packed, unwrapped
from fastreg._data.table import Indicators, Table
from fastreg._engine import _core

Array = NDArray[Any]

_FLOAT64 = np.dtype(np.float64)
FLOATS = (_FLOAT64, np.dtype(np.float32))
_ALL_LEVELS = Coding()


class PartOf(NamedTuple):
    """Stands for some rows of a matrix, which only the engine reads."""

    whole: Any
    shape: tuple[int, int]


class Features(NamedTuple):
    """X as the engine takes it: a float array of any strides, valid CSR or CSC, or a `Table`.

    The matrix has a column for each term. `names` and `encoding` have an entry for each column
    that the user gave; there is an encoding only if some of those are not numbers. A frame whose
    column labels are not all text has `labels` in place of `names`.
    """

    matrix: Any
    design: _core.Design
    names: Array | None = None
    encoding: Encoding | None = None
    labels: list[Any] | None = None

    def column(self, index: int) -> str:
        """How messages refer to a column of the matrix."""
        return self.columns([index])[0]

    def label(self, index: int) -> Any:
        """The name, or else the position, of the user's column that gave this term."""
        if self.encoding:
            return _encoding.source_of(self.encoding, index)
        names = self.labels if self.names is None else self.names
        return index if names is None else names[index]

    def columns(self, indices: list[int]) -> list[str]:
        """The same for several, of which some may share a description."""
        if self.encoding:
            return _encoding.describe(self.encoding, indices)
        names = self.labels if self.names is None else self.names
        return [f"column {j if names is None else repr(names[j])}" for j in indices]


def read_features(
    X: Any, *, sparse: bool = True, coding: Coding = _ALL_LEVELS, sample_weight: Any = None
) -> Features:
    """X without a copy where its type allows, and otherwise converted once.

    Without `sparse` the matrix is always an array. The last two arguments decide which levels of a
    frame's categories get an indicator, and which zeros of a sparse X are stored; estimators pass
    them through `Estimator._read_for_fit`.
    """
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype in FLOATS and X.size and X.flags.aligned:
        return Features(X, _core.dense_design(X))
    if type(X) is Features:  # already read, by an estimator that wraps another
        return X
    if (array := _plain_numbers(X)) is not None:
        return Features(array, _core.dense_design(array))
    if sp.issparse(X):
        if not sparse:
            raise TypeError("X is sparse, but this estimator needs dense data. Use X.toarray().")
        features, weights = _read_sparse(X), read_weights(sample_weight, X.shape[0])
        if weights is None:
            return features
        filled = with_explicit_zeros(features.matrix, weights)
        return features if filled is features.matrix else _read_sparse(filled)
    if (frame := as_frame(X)) is not None:
        features = _read_frame(frame, coding, sample_weight)
        return features if sparse else numeric_copy(features, sparse=False)
    matrix = np.require(_converted(X), requirements=["A", "E"])
    return Features(matrix, _core.dense_design(matrix))


def _converted(X: Any) -> Array:
    """Any other X as floats, or an error that says what to make of it."""
    first = X[0] if isinstance(X, list) and X else X
    if isinstance(first, dict) or getattr(getattr(X, "dtype", None), "names", None):
        raise TypeError("X holds records or named columns. Make a frame, as with pd.DataFrame(X).")
    if isinstance(X, np.ndarray) and X.dtype.kind in "mM":
        raise date_error(0)
    X = np.asarray(X) if isinstance(X, np.matrix) else _unmasked(X)
    try:
        return check_array(X, dtype=list(FLOATS), ensure_all_finite=False, input_name="X")
    except ValueError:
        if text := next((v for v in np.array(X, object).flat if _is_word(v)), None):
            raise ValueError(f"X has text ({text!r}). For categories, pass X as a frame.") from None
        raise


def _is_word(value: Any) -> bool:
    """Whether it is text that spells no number."""
    if not isinstance(value, str):
        return False
    try:
        float(value)
    except ValueError:
        return True
    return False


def _plain_numbers(X: Any) -> Array | None:
    """Nested lists of numbers, or an array of integers, as float64. `check_array` is slow."""
    if type(X) is list and (array := _core.from_lists(X)) is not None:
        return array
    if type(X) in (list, tuple):
        try:
            X = np.asarray(X)
        except ValueError:
            return None
    if type(X) is np.ndarray and X.ndim == 2 and X.size:
        if X.dtype.kind in "iub":
            return X.astype(_FLOAT64)
        if X.dtype in FLOATS and X.flags.aligned:
            return X
    return None


def numeric_copy(X: Features, *, sparse: bool = True, n_jobs: int | None = None) -> Features:
    """For code that reads X itself, not through a design's operations.

    A `Table` is written out once: in C order, or as CSR if `sparse` allows and indicators make it
    mostly zeros. Any other X is returned as it is.
    """
    if type(X.matrix) is not Table:
        return X
    return with_matrix(X, X.matrix.copy(sparse=sparse, n_jobs=n_jobs))


def with_matrix(X: Features, matrix: Any) -> Features:
    """The same terms, in another matrix."""
    own = read_features(matrix)
    return X._replace(matrix=own.matrix, design=own.design)


def by_rows(X: Features) -> Features:
    """CSC cannot pick out rows, so it is copied once."""
    return with_matrix(X, X.matrix.tocsr()) if getattr(X.matrix, "format", None) == "csc" else X


def column_names(frame: Frame) -> Array | None:
    """As in scikit-learn, a frame has feature names only if they are all text."""
    names = frame.columns
    return (
        np.array(names, dtype=object)
        if all(issubclass(t, str) for t in set(map(type, names)))
        else None
    )


def column_labels(frame: Frame) -> list[Any]:
    """Of any type, as a model can store them."""
    labels = frame.columns
    return labels if set(map(type, labels)) == {int} else list(map(_encoding.plain, labels))


def _count_rows(shape: tuple[int, ...]) -> int:
    if 0 in shape:
        check_array(np.empty(shape), input_name="X")  # raises, in scikit-learn's words
    return shape[0]


def _read_frame(frame: Frame, coding: Coding, sample_weight: Any) -> Features:
    rows, names = _count_rows(frame.shape), column_names(frame)
    labels = column_labels(frame) if names is None else None
    if "__index_level_0__" in frame.columns:
        raise ValueError(
            "X has the column '__index_level_0__', which is the index of the pandas frame that it "
            "was written from. Drop the column, or rename it if it is meant as a feature."
        )
    if (array := as_one_array(frame)) is not None:
        return Features(*read_features(array)[:2], names, None, labels)
    columns, encoding = frame_columns(frame), None
    if any(type(column) is Coded for column in columns):
        weights = read_weights(sample_weight, rows)
        encoding, table = _encoding.learn(frame.columns, columns, rows, weights, coding)
    else:
        table = Table(rows, columns)
    return Features(table, table.design, names, encoding, labels)


def read_encoded(X: Any, encoding: Encoding | None, sample_weight: Any, strict: bool) -> Features:
    """The terms of a frame or a 2d array, which has the columns that a fit saw."""
    rows = _count_rows(X.shape)
    if encoding is None:
        if (array := as_one_array(X)) is not None:
            return read_features(array)
        table = Table(rows, list(map(_encoding.require_numbers, X.columns, frame_columns(X))))
    else:
        is_array = isinstance(X, np.ndarray)
        columns = _encoding.array_columns(encoding, X) if is_array else frame_columns(X)
        weights = read_weights(sample_weight, rows)
        table = _encoding.apply(encoding, columns, rows, weights, strict=strict)
    return Features(table, table.design, None, encoding)


def _unmasked(values: Any) -> Any:
    """Masked entries are missing, whatever number lies under the mask."""
    return values.astype(float).filled(np.nan) if np.ma.is_masked(values) else values


def _read_sparse(X: Any) -> Features:
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind == "c":
        check_array(X, accept_sparse=True, input_name="X")  # raises, in scikit-learn's words
    if X.format not in ("csr", "csc"):
        if hasattr(X, "check_format"):
            X.copy().check_format()
        elif X.format == "coo":
            X = type(X)((X.data, X.coords), X.shape)  # the constructor checks the indices
        X = X.tocsr()
    by_column = X.format == "csc"
    if X.indptr.shape != (X.shape[by_column] + 1,) or X.data.ndim != 1 or X.indices.ndim != 1:
        raise ValueError("X is a malformed sparse matrix: its arrays do not match its shape.")
    index_type = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
    design, check, line = _core.sparse_design(
        X.shape,
        by_column,
        packed(X.data, X.dtype if X.dtype in FLOATS else _FLOAT64),
        packed(X.indices, index_type),
        packed(X.indptr, index_type),
    )
    if check == "not canonical":
        X = X.astype(X.dtype if X.dtype in FLOATS else _FLOAT64, copy=True)
        X.has_sorted_indices = X.has_canonical_format = False
        X.sum_duplicates()
        return _read_sparse(X)
    if check != "valid":
        raise ValueError(
            f"X is a malformed sparse matrix: X.{check} is out of range in "
            f"{'column' if by_column else 'row'} {line}."
        )
    return Features(X, design)


def _numbers(name: str, values: Any) -> Array:
    values = unwrapped(values)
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
    if type(y) is np.ndarray and y.dtype == _FLOAT64 and y.shape == (rows,) and y.flags.carray:
        return y
    _require_target(y)
    return np.ascontiguousarray(_check_target_shape(_numbers("y", y), rows, many))


def label_array(y: Any) -> Array:
    """As `np.asarray`, which would turn a NaN among text into the label "nan"."""
    y = unwrapped(y)
    labels = np.asarray(y.astype(object).filled(np.nan) if np.ma.is_masked(y) else y)
    if labels.dtype.kind == "U" and isinstance(y, (list, tuple)) and "nan" in labels:
        objects = np.array(y, object)
        return objects if np.any(objects != objects) else labels
    return labels


def read_labels(y: Any, rows: int) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them: as uint8, or float64 past 256."""
    _require_target(y)
    if type(y) is not np.ndarray:
        if sp.issparse(y):
            raise TypeError("y is sparse, but must be a dense array with one label a row.")
        y = label_array(y)
    y = np.ascontiguousarray(_check_target_shape(y, rows, many=False))
    if y.dtype.kind == "T":  # the items of NumPy's StringDType only point to their text
        y = y.astype(object)
    if encoded := _core.encode_labels(y):
        codes, first = encoded
    elif y.dtype == object:
        codes, first = _core.code_objects(y.tolist())
    else:
        _, first, codes = np.unique(y, return_index=True, return_inverse=True)
    labels = y[first]
    _check_labels(labels, first)
    try:
        # Only equal objects, and zeros of either sign, differ in their bytes alone.
        classes = np.unique(labels) if labels.dtype.kind in "Of" else np.sort(labels)
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ValueError(f"y mixes labels of types {kinds}. Convert them to one type.") from None
    return classes, recoded(codes, classes.searchsorted(labels))


def recoded(codes: Array, table: Array) -> Array:
    """table[codes], in the type that `read_labels` gives. May reuse the memory of `codes`."""
    if codes.dtype != np.uint8:
        return table.astype(np.uint8 if table.max() < 256 else np.float64)[codes.astype(np.intp)]
    if table.tolist() != list(range(len(table))):
        _core.recode_labels(codes, table.astype(np.uint8))
    return codes


def _check_labels(labels: Array, rows: Array) -> None:
    if labels.dtype.kind in "biuUS":
        return
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    for label, row in sorted(zip(labels.tolist(), rows, strict=True), key=lambda pair: pair[1]):
        if isinstance(label, (float, np.floating)):
            if not np.isfinite(label):
                raise not_finite("y", float(label), row)
            if label != int(label):
                sequel = (
                    "but a classifier needs classes (Unknown label type: continuous). Use a "
                    "regressor, or convert y to labels."
                )
                raise DataError("y", f"is {label}", sequel, row)
        elif label is None or type(label).__name__ in ("NAType", "NaTType"):
            raise DataError("y", "has a missing label", "Drop that row.", row)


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
            advice = "Weights must be finite and not negative."
            raise DataError("sample_weight", f"is {weights[bad[0]]}", advice, bad[0])
        if not weights.any():
            raise ValueError("sample_weight is zero in every row. At least one must be positive.")
    return weights


def read_offset(offset: Any, rows: int) -> Array | None:
    """A finite offset for each row, as contiguous float64."""
    if offset is None:
        return None
    values = _numbers("offset", offset)
    if values.ndim == 0:
        values = np.full(rows, values)
    if values.ndim != 1:
        raise ValueError(f"offset must be a number or a 1d array, not of shape {values.shape}.")
    _check_length("offset", values, rows)
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values))
        raise not_finite("offset", values[row], row)
    return np.ascontiguousarray(values)


def _first_not_finite(values: Array) -> tuple[int, ...] | None:
    step = max(1, 2**18 * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        found = np.argwhere(~np.isfinite(values[start : start + step]))
        if len(found):
            return start + int(found[0, 0]), *map(int, found[0, 1:])
    return None


def find_not_finite(X: Features, y: Array | None = None) -> DataError | None:
    """The error that says where X or y is not finite, if either is."""
    matrix = X.matrix.whole if isinstance(X.matrix, PartOf) else X.matrix
    if sp.issparse(matrix):
        matrix = _read_sparse(matrix).matrix  # raises if malformed: prediction checks as it goes
    if type(matrix) is Table:
        numbers = [(j, part) for j, part in matrix.parts if type(part) is not Indicators]
        if found := [(at, j, part[at]) for j, part in numbers if (at := _first_not_finite(part))]:
            at, j, value = min(found)
            return not_finite("X", value, at[0], X.label(j))
    elif not sp.issparse(matrix):
        if at := _first_not_finite(matrix):
            return not_finite("X", matrix[at], at[0], X.label(at[1]))
    elif at := _first_not_finite(matrix.data[: matrix.indptr[-1]]):
        line, within = np.searchsorted(matrix.indptr, at[0], "right") - 1, matrix.indices[at]
        row, column = (line, within) if matrix.format == "csr" else (within, line)
        return not_finite("X", matrix.data[at], row, X.label(int(column)))
    if y is not None and (at := _first_not_finite(y)):
        return not_finite("y", y[at], *at)
    return None


def not_finite_error(X: Features, y: Array | None = None) -> ValueError:
    """The error that explains a `_core.NotFinite`."""
    return find_not_finite(X, y) or overflow_error()
