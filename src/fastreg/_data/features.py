"""Reading and checking X.

Finiteness is the one check left to the engine, which sees NaN in its sums at no cost. A run from
`Features.run` or `Data.run` then has `find_not_finite` look for the place.
"""

import re
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from fastreg._data import encoding as _encoding
from fastreg._data.columns import Coded, date_error, native_columns, read_column
from fastreg._data.encoding import Coding, Encoding
from fastreg._data.errors import DataError, not_finite, overflow_error
from fastreg._data.frames import Frame, as_frame, as_one_array, packed
from fastreg._data.levels import plain
from fastreg._data.table import Indicators, Table, assemble
from fastreg._data.vectors import Array, as_array, find_word, without_na
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._engine.warning_filters import check_array, warn

_FLOAT64 = np.dtype(np.float64)
FLOATS = (_FLOAT64, np.dtype(np.float32))
_ALL_LEVELS = Coding()
_LEVEL = re.compile(r"\[[^][]*\](?=:|$)")  # in the name of a term
# A variance over the squared mean, at which uncentred sums lose half their digits.
_NEGLIGIBLE = 1e-8
_SCANNED_ENTRIES = 2**18  # at a time, so that the search for NaN needs no mask as large as X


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

    def run(self, n_jobs: int | None) -> _core.Run:
        """For one call into the engine. If that meets NaN or infinity, its error says where."""
        return new_run(n_jobs, self.not_finite_error)

    def not_finite_error(self) -> ValueError:
        return not_finite_error(self)

    def term_names(self) -> list[str]:
        """One for each column of the matrix. Without names, they are "x0" and so on."""
        count = len(self.encoding) if self.encoding else self.matrix.shape[1]
        names = [f"x{j}" for j in range(count)] if self.names is None else self.names.tolist()
        return _encoding.term_names(self.encoding, names) if self.encoding else names

    def terms_by_name(self) -> dict[Any, list[int]]:
        """The columns of the matrix that each name stands for: a term's, such as "city[Paris]", or
        the name or position of a column of X."""
        found: dict[Any, list[int]] = {}
        for j, term in enumerate(self.term_names()):
            for name in dict.fromkeys([term, self.label(j), _LEVEL.sub("", term)]):
                found.setdefault(name, []).append(j)
        return found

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
    frame's categories get an indicator; estimators pass them through `Estimator._read_for_fit`.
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
        features = _read_sparse(X)
        _warn_of_lost_digits(features, sample_weight)
        return features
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
    if isinstance(X, np.ndarray):  # perhaps a matrix, or masked
        X = without_na(as_array(X))
    try:
        return check_array(X, dtype=list(FLOATS), ensure_all_finite=False, input_name="X")
    except ValueError:
        if at := find_word(items := np.array(X, object)):
            raise ValueError(
                f"X has text ({items[at]!r}). For categories, pass X as a frame; in a pipeline, "
                'call its set_output(transform="pandas").'
            ) from None
        raise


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
    mostly zeros. Any other X is returned as it is, but made dense without `sparse`.
    """
    if not sparse and sp.issparse(X.matrix):
        return with_matrix(X, X.matrix.toarray(order="C"))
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
    types = set(map(type, names))
    is_text = types == {str} or all(issubclass(kind, str) for kind in types)
    return np.array(names, dtype=object) if is_text else None


def column_labels(frame: Frame) -> list[Any]:
    """Of any type, as a model can store them."""
    labels = frame.columns
    return labels if set(map(type, labels)) == {int} else list(map(plain, labels))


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
    columns, encoding = list(map(read_column, frame.columns, native_columns(frame))), None
    if any(type(column) is Coded for column in columns):
        weights = read_weights(sample_weight, rows)
        encoding, columns = _encoding.learn(frame.columns, columns, weights, coding)
    features = Features(*_joined(rows, columns), names, encoding, labels)
    if type(features.matrix) is not Table:
        _warn_of_lost_digits(features, sample_weight)
    return features


def read_encoded(X: Any, encoding: Encoding | None, sample_weight: Any, strict: bool) -> Features:
    """The terms of a frame or a 2d array, which has the columns that a fit saw."""
    rows = _count_rows(X.shape)
    if encoding is not None:
        columns = list(X.T) if isinstance(X, np.ndarray) else native_columns(X)
        parts = _encoding.apply(encoding, columns, read_weights(sample_weight, rows), strict=strict)
    elif (array := as_one_array(X)) is not None:
        return read_features(array)
    else:
        parts = list(map(_encoding.require_numbers, X.columns, native_columns(X)))
    return Features(*_joined(rows, parts), None, encoding)


def _joined(rows: int, parts: list[Any]) -> tuple[Any, _core.Design]:
    matrix = assemble(rows, parts)
    return (matrix, matrix.design) if type(matrix) is Table else _read_sparse(matrix)[:2]


def _warn_of_lost_digits(X: Features, sample_weight: Any) -> None:
    """The engine centres a sparse column only if every row stores it.

    Elsewhere its zeros give it a spread that is not far below its mean, so little is lost. That
    fails where the rows with zeros have almost no weight.
    """
    weights = read_weights(sample_weight, X.matrix.shape[0])
    if weights is None:
        return
    shares, counted = weights / weights.max(), weights > 0
    shares /= shares.sum()
    if shares[counted].min() > _NEGLIGIBLE:
        return
    matrix = X.matrix.astype(_FLOAT64)
    with np.errstate(all="ignore"):
        narrow = (shares @ matrix) ** 2 > (1 - _NEGLIGIBLE) * (shares @ matrix.power(2))
    has_zeros = counted.astype(_FLOAT64) @ (matrix != 0) < np.count_nonzero(counted)
    if len(columns := np.flatnonzero(narrow & has_zeros)):
        warn(
            f"X is sparse, and the rows with a zero in {X.column(int(columns[0]))} have almost "
            "none of sample_weight, so the fit may lose most of its digits. Pass X as a dense "
            "array, or use less extreme weights."
        )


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


def _first_not_finite(values: Array) -> tuple[int, ...] | None:
    step = max(1, _SCANNED_ENTRIES * len(values) // max(1, values.size))
    for start in range(0, len(values), step):
        if not (finite := np.isfinite(values[start : start + step])).all():
            found = np.argwhere(~finite)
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
    """The error that explains a sum that is not finite."""
    return find_not_finite(X, y) or overflow_error()
