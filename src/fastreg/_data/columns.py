"""The columns of a data frame, each as numbers or as codes, without a copy where its type allows.

narwhals has no view of category codes, so columns come from each library's own interface.
"""

import datetime
import numbers
import sys
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastreg._data.frames import Frame, packed, pandas_list, polars_numbers
from fastreg._engine import _core

_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
# Below these, a loop in Python costs less than a call to a frame's library.
_FEW_ROWS, _FEW_LEVELS = 2000, 125

_Values = Callable[[NDArray[Any]], list[Any]]


class Coded(NamedTuple):
    """A column as a code for each row. A code outside range(limit) is a missing value."""

    codes: NDArray[Any]
    limit: int
    values: _Values  # what some codes stand for
    kind: str  # "text" (not declared as categories), "sorted", "listed" or "ranked"


Column = NDArray[Any] | Coded


def frame_columns(frame: Frame) -> list[Column]:
    if frame.library == "pandas":
        return list(map(_from_pandas, frame.columns, pandas_arrays(frame.native)))
    if frame.library == "polars":
        return list(map(from_polars, frame.native.get_columns()))
    return list(map(from_arrow, frame.columns, frame.native.columns))


def date_error(name: Any) -> ValueError:
    return ValueError(
        f"X has dates or times in column {name!r}. Convert them to numbers, such as days since a "
        "start, or to categories, such as the month; or drop the column."
    )


def _type_error(name: Any, dtype: Any) -> ValueError:
    return ValueError(
        f"X has values of type {dtype} in column {name!r}, which are neither real numbers nor "
        "categories. Convert the column to one of those, or drop it."
    )


def _look_up(values: list[Any] | dict[int, Any]) -> _Values:
    return lambda codes: [values[code] for code in codes.tolist()]


def values_of(levels: Any) -> _Values:
    """Looks codes up in an index or an array of NumPy, pandas or Arrow."""
    listed = type(levels).to_pylist if hasattr(levels, "to_pylist") else pandas_list
    if len(levels) <= _FEW_LEVELS:
        return _look_up(listed(levels))
    return lambda codes: listed(levels.take(codes))


def _narrowed(codes: NDArray[Any]) -> NDArray[Any]:
    return packed(codes, np.int32 if codes.itemsize > 4 else codes.dtype)


def _coded(codes: NDArray[Any], levels: Any, kind: str) -> Coded:
    return Coded(_narrowed(codes), len(levels), values_of(levels), kind)


def _factorise(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    codes, first = _core.code_objects(items.tolist())
    return codes, items[first]


def from_objects(name: Any, items: NDArray[Any], factorise: Any = _factorise) -> Column:
    """Python objects: numbers if they all are, and otherwise text."""
    try:
        codes, values = factorise(items)
    except TypeError:
        raise _type_error(name, "list, dict or the like") from None
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(t, _DATES) for t in types):
        raise date_error(name)
    if all(issubclass(t, (numbers.Real, Decimal, np.bool_)) for t in types):
        return np.append(values.astype(np.float64), np.nan)[codes]
    return _coded(codes, values, "text")


def pandas_arrays(native: Any) -> Iterable[Any]:
    """Each column as a NumPy or an extension array.

    The public way makes a Series of each, at 20 us a column, so it serves only as the fallback.
    """
    if hasattr(native, "_iter_column_arrays"):
        return native._iter_column_arrays()
    return (
        s.to_numpy() if isinstance(s.dtype, np.dtype) and s.dtype.kind not in "mM" else s.array
        for _, s in native.items()
    )


def _from_pandas(name: Any, array: Any) -> Column:
    dtype = array.dtype
    if type(array) is np.ndarray and dtype.kind in "fiub":
        return array
    pd = sys.modules["pandas"]
    if isinstance(dtype, pd.CategoricalDtype):
        # pd.cut marks its intervals as ordered, but whoever cuts a number wants a step for each.
        ranked = dtype.ordered and not isinstance(dtype.categories, pd.IntervalIndex)
        return _coded(array.codes, dtype.categories, "ranked" if ranked else "listed")
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return from_arrow(name, array.__arrow_array__())
    if dtype.kind in "fiub":
        return pd.Series(array, copy=False).to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, pd.StringDtype):
        codes, levels = pd.factorize(array)
        return _coded(codes, levels, "text")
    if isinstance(dtype, pd.IntervalDtype):
        codes, levels = pd.factorize(array, sort=True)
        return _coded(codes, levels, "listed")
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        raise date_error(name)
    if getattr(dtype, "subtype", dtype) != np.dtype(object):  # sparse columns have a subtype
        raise _type_error(name, dtype)
    return from_objects(name, np.asarray(array), pd.factorize)


def from_polars(series: Any) -> Column:
    pl, dtype = sys.modules["polars"], series.dtype
    kind = type(dtype)
    if kind in polars_numbers() and kind is not pl.Boolean:
        return series.to_numpy()
    if kind is pl.Enum:
        return _from_polars_enum(series, "listed")
    if kind in (pl.String, pl.Categorical) and len(series) <= _FEW_ROWS:
        codes, first = _core.code_objects(items := series.to_list())
        values = _look_up([items[row] for row in first.tolist()])
        return Coded(codes, len(first), values, "text" if kind is pl.String else "sorted")
    if kind is pl.String:
        levels = series.unique(maintain_order=True).drop_nulls()
        return _from_polars_enum(series.cast(pl.Enum(levels)), "text")
    if kind is pl.Categorical:
        # Its codes point into a pool that other columns share, and their order means nothing.
        used = series.unique().drop_nulls()
        by_code = dict(zip(used.to_physical().to_list(), used.to_list(), strict=True))
        limit = max(by_code, default=-1) + 1
        return Coded(_polars_codes(series), limit, _look_up(by_code), "sorted")
    if dtype.is_numeric() or kind in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    raise date_error(series.name) if dtype.is_temporal() else _type_error(series.name, dtype)


def _from_polars_enum(series: Any, kind: str) -> Coded:
    levels, codes = series.dtype.categories, _polars_codes(series)
    if len(levels) <= _FEW_ROWS:
        return Coded(codes, len(levels), _look_up(levels.to_list()), kind)
    return Coded(codes, len(levels), lambda some: levels.gather(some).to_list(), kind)


def _polars_codes(series: Any) -> NDArray[Any]:
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(sys.modules["polars"].Int32).fill_null(-1)
    return _narrowed(codes.to_numpy())


def from_arrow(name: Any, chunks: Any) -> Column:
    pa, dtype = sys.modules["pyarrow"], chunks.type
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
        return chunks.to_numpy()
    if pa.types.is_dictionary(dtype):
        intervals = "interval" in getattr(dtype.value_type, "extension_name", "")
        return _from_dictionary(chunks, "ranked" if dtype.ordered and not intervals else "listed")
    if pa.types.is_large_string(dtype) or pa.types.is_string(dtype):
        return _from_dictionary(chunks.dictionary_encode(), "text")
    if pa.types.is_string_view(dtype):
        return from_arrow(name, chunks.cast(pa.large_string()))
    if pa.types.is_decimal(dtype) or dtype in (pa.bool_(), pa.null()):
        return chunks.cast(pa.float64()).to_numpy()
    raise date_error(name) if pa.types.is_temporal(dtype) else _type_error(name, dtype)


def _from_dictionary(chunks: Any, kind: str) -> Coded:
    pa = sys.modules["pyarrow"]
    whole = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    codes, levels = whole.indices, whole.dictionary
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(-1)
    if pa.types.is_string_view(levels.type):
        levels = levels.cast(pa.large_string())
    elif hasattr(levels.type, "closed"):  # pandas' intervals
        levels = levels.type.to_pandas_dtype().__from_arrow__(levels)
    return _coded(codes.to_numpy(), levels, kind)
