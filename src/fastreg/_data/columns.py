"""The columns of a data frame, each as numbers or as codes, without a copy where its type allows.

narwhals has no view of category codes, and wrapping a frame in it costs more than a small fit, so
columns come from each library's own interface.
"""

import datetime
import numbers
import sys
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg._data.errors import ArgumentError
from fastreg._data.frames import Frame, packed, polars_numbers
from fastreg._data.table import SparseColumn
from fastreg._data.vectors import as_list, is_missing, library_of, one_dictionary
from fastreg._engine import _core

_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_MISSING_TYPES = ("NoneType", "NAType", "NaTType")
# Below these, a loop in Python costs less than a call to a frame's library.
_FEW_ROWS, _FEW_LEVELS = 2000, 125

_Values = Callable[[NDArray[Any]], list[Any]]


class Coded(NamedTuple):
    """A column as a code for each row. A code outside range(limit) is a missing value."""

    codes: NDArray[Any]
    limit: int
    values: _Values  # what some codes stand for
    kind: str  # "text" (not declared as categories), "sorted", "listed" or "ordered"


Column = NDArray[Any] | SparseColumn | Coded


def native_columns(frame: Frame) -> Iterable[Any]:
    """Each column as a NumPy or pandas extension array, a Polars series or Arrow chunks."""
    native = frame.native
    if frame.library != "pandas":
        return native.get_columns() if frame.library == "polars" else native.columns
    # The public way makes a Series of each column, which takes several times as long as a whole
    # prediction, so it serves only as the fallback.
    if hasattr(native, "_iter_column_arrays"):
        return native._iter_column_arrays()
    return (
        s.to_numpy() if isinstance(s.dtype, np.dtype) and s.dtype.kind not in "mM" else s.array
        for _, s in native.items()
    )


def read_column(name: Any, column: Any) -> Column:
    """One of `native_columns`, as numbers if that is what it holds."""
    if type(column) is np.ndarray:
        return column if column.dtype.kind in "fiub" else _from_array(name, column)
    library = library_of(column)
    if library == "polars":
        return _from_polars(column)
    return _from_arrow(name, column) if library == "pyarrow" else _from_pandas(name, column)


def as_coded(column: Any) -> Coded | None:
    """A pandas array, Polars series or Arrow column, if its type is text or categories."""
    library = library_of(column)
    if library == "polars":
        return _polars_coded(column)
    return _arrow_coded(column) if library == "pyarrow" else _pandas_coded(column)


class DatesError(ArgumentError):
    """A column holds dates or times, where numbers or categories are needed."""


def date_error(name: Any) -> DatesError:
    return DatesError(
        "X",
        f"has dates or times in column {name!r}. Convert them to numbers, such as days since a "
        "start, or to categories, such as the month; or drop the column.",
    )


def _type_error(name: Any, dtype: Any) -> ValueError:
    return ArgumentError(
        "X",
        f"has values of type {dtype} in column {name!r}, which are neither real numbers nor "
        "categories. Convert the column to one of those, or drop it.",
    )


def values_of(levels: Any) -> _Values:
    """Looks codes up in a list, a dict, or an index or array of NumPy, pandas or Arrow."""
    if not isinstance(levels, (list, dict)):
        if len(levels) > _FEW_LEVELS:
            return lambda codes: as_list(levels.take(codes))
        levels = as_list(levels)
    return lambda codes: [levels[code] for code in codes.tolist()]


def _narrowed(codes: NDArray[Any]) -> NDArray[Any]:
    return packed(codes, np.int32 if codes.itemsize > 4 else codes.dtype)


def _coded(codes: NDArray[Any], levels: Any, kind: str) -> Coded:
    return Coded(_narrowed(codes), len(levels), values_of(levels), kind)


def code_objects(name: Any, items: NDArray[Any]) -> Coded:
    try:
        codes, first = _core.code_objects(items.tolist())
    except TypeError:
        raise _type_error(name, "list, dict or the like") from None
    return _coded(codes, items[first], "text")


def _from_array(name: Any, items: NDArray[Any]) -> Column:
    """Python objects are numbers if they all are, and otherwise text."""
    if items.dtype.kind not in "OUST":
        raise date_error(name) if items.dtype.kind in "mM" else _type_error(name, items.dtype)
    coded = code_objects(name, items)
    values = coded.values(np.arange(coded.limit))
    types = {t for t in set(map(type, values)) if t.__name__ not in _MISSING_TYPES}
    if any(issubclass(t, _DATES) for t in types):
        raise date_error(name)
    if all(issubclass(t, (numbers.Real, Decimal, np.bool_)) for t in types):
        return np.array([np.nan if is_missing(v) else v for v in values], np.float64)[coded.codes]
    return coded


def _pandas_coded(array: Any) -> Coded | None:
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _coded(array.codes, dtype.categories, "ordered" if dtype.ordered else "listed")
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _arrow_coded(array.__arrow_array__())
    if isinstance(dtype, pd.StringDtype):
        codes, levels = pd.factorize(array)
        return _coded(codes, levels, "text")
    if isinstance(dtype, pd.IntervalDtype):
        codes, levels = pd.factorize(array, sort=True)
        return _coded(codes, levels, "listed")
    return None


def _from_pandas(name: Any, array: Any) -> Column:
    if coded := _pandas_coded(array):
        return coded
    pd, dtype = sys.modules["pandas"], array.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(name, array.__arrow_array__())
    if isinstance(dtype, pd.SparseDtype):
        if dtype.kind in "fiub" and not is_missing(dtype.fill_value) and dtype.fill_value == 0:
            return SparseColumn(array.sp_index.to_int_index().indices, array.sp_values)
        return read_column(name, np.asarray(array))
    if dtype.kind in "fiub":
        return array.to_numpy(np.float64, na_value=np.nan)
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        raise date_error(name)
    raise _type_error(name, dtype)


def _from_polars(series: Any) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    kind = type(dtype)
    if kind in polars_numbers() and kind is not pl.Boolean:
        return series.to_numpy()
    if coded := _polars_coded(series):
        return coded
    if dtype.is_numeric() or kind in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    raise date_error(series.name) if dtype.is_temporal() else _type_error(series.name, dtype)


def _polars_coded(series: Any) -> Coded | None:
    pl, kind = sys.modules["polars"], type(series.dtype)
    if kind is pl.Enum:
        return _from_polars_enum(series, "ordered")
    if kind in (pl.String, pl.Categorical) and len(series) <= _FEW_ROWS:
        codes, first = _core.code_objects(items := series.to_list())
        values = values_of([items[row] for row in first.tolist()])
        return Coded(codes, len(first), values, "text" if kind is pl.String else "sorted")
    if kind is pl.String:
        levels = series.unique(maintain_order=True).drop_nulls()
        return _from_polars_enum(series.cast(pl.Enum(levels)), "text")
    if kind is pl.Categorical:
        # Its codes point into a pool that other columns share, and their order means nothing.
        used = series.unique().drop_nulls()
        by_code = dict(zip(used.to_physical().to_list(), used.to_list(), strict=True))
        limit = max(by_code, default=-1) + 1
        return Coded(_polars_codes(series), limit, values_of(by_code), "sorted")
    return None


def _from_polars_enum(series: Any, kind: str) -> Coded:
    levels, codes = series.dtype.categories, _polars_codes(series)
    if len(levels) <= _FEW_ROWS:
        return Coded(codes, len(levels), values_of(levels.to_list()), kind)
    return Coded(codes, len(levels), lambda some: levels.gather(some).to_list(), kind)


def _polars_codes(series: Any) -> NDArray[Any]:
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(sys.modules["polars"].Int32).fill_null(-1)
    return _narrowed(codes.to_numpy())


def _from_arrow(name: Any, chunks: Any) -> Column:
    pa, dtype = sys.modules["pyarrow"], chunks.type
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
        return chunks.to_numpy()
    if coded := _arrow_coded(chunks):
        return coded
    if pa.types.is_decimal(dtype) or dtype in (pa.bool_(), pa.null()):
        return chunks.cast(pa.float64()).to_numpy()
    raise date_error(name) if pa.types.is_temporal(dtype) else _type_error(name, dtype)


def _arrow_coded(chunks: Any) -> Coded | None:
    pa, dtype = sys.modules["pyarrow"], chunks.type
    if pa.types.is_dictionary(dtype):
        kind = "ordered" if dtype.ordered else "listed"
    elif pa.types.is_large_string(dtype) or pa.types.is_string(dtype):
        kind, chunks = "text", chunks.dictionary_encode()
    elif pa.types.is_string_view(dtype):
        kind, chunks = "text", chunks.cast(pa.large_string()).dictionary_encode()
    else:
        return None
    in_one_piece = kind == "text" and getattr(chunks, "num_chunks", 0) == 1
    whole = chunks.chunk(0) if in_one_piece else one_dictionary(chunks)
    codes = whole.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(-1)
    return _coded(codes.to_numpy(), whole.dictionary, kind)
