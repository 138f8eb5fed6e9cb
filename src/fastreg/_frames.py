"""The columns of a data frame, each as numbers or as codes, without a copy where its type allows.

narwhals recognises frames, and converts the kinds that are not read directly. It has no view of
category codes, so columns come from each library's own interface.
"""

import datetime
import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_SMALL_FRAME = 2**16  # entries, below which a copy costs less than a look at each column
_SHORT = 2000  # values, below which a loop in Python costs less than a call to a frame's library


class Coded(NamedTuple):
    """A column as a code for each row. A code outside range(limit) is a missing value."""

    codes: NDArray[Any]
    limit: int
    values: Callable[[NDArray[Any]], list[Any]]  # what some codes stand for
    kind: str  # "text" (not declared as categories), "sorted", "listed" or "ranked"


Column = NDArray[Any] | Coded


class Frame(NamedTuple):
    """A pandas, Polars or Arrow table. A narwhals wrapper would cost more than a small fit."""

    native: Any
    library: str
    columns: list[Any]
    shape: tuple[int, int]


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection, or wraps one as xarray may."""
    if not hasattr(type(X), "__dask_graph__"):  # a pandas frame would search its columns
        return False
    return type(X).__module__.startswith("dask") or X.__dask_graph__() is not None


def as_frame(X: Any) -> Frame | None:
    """None if X is no kind of frame. Other kinds that narwhals knows are converted to Arrow."""
    if isinstance(X, (np.ndarray, list, tuple)) or sp.issparse(X):
        return None
    if (pd := nw.dependencies.get_pandas()) and isinstance(X, pd.DataFrame):
        frame = Frame(X, "pandas", _labels(X.columns), X.shape)
    elif (pl := nw.dependencies.get_polars()) and isinstance(X, pl.DataFrame):
        frame = Frame(X, "polars", X.columns, X.shape)
    elif (pa := nw.dependencies.get_pyarrow()) and isinstance(X, pa.Table):
        frame = Frame(X, "arrow", X.schema.names, X.shape)
    elif pa and isinstance(X, pa.RecordBatch):
        return as_frame(pa.table(X))
    elif (native := nw.to_native(X, pass_through=True)) is not X:
        return as_frame(native)
    elif is_dask(X):
        raise TypeError(
            "X is a Dask collection, and this method would have to gather it. If it fits in "
            "memory, pass X.compute(). The least-squares, lasso, logistic and GLM estimators take "
            "it as it is in fit, predict and score."
        )
    else:
        other = nw.from_native(X, pass_through=True)
        if isinstance(other, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Compute it first, as with X.collect().")
        return as_frame(other.to_arrow()) if isinstance(other, nw.DataFrame) else None
    if len(set(frame.columns)) < len(frame.columns):
        name = Counter(frame.columns).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {name!r}. Rename or drop the others.")
    return frame


def packed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Contiguous, aligned and of this type; a copy only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


def _labels(index: Any) -> list[Any]:
    """`tolist` of a pandas index or array, which is slow for the text that Arrow holds."""
    if getattr(index.dtype, "storage", None) == "pyarrow" and index.dtype.kind in "OU":
        return getattr(index, "array", index).__arrow_array__().to_pylist()
    return index.tolist()


def _pandas_arrays(native: Any) -> Iterable[Any]:
    """Each column as a NumPy or an extension array.

    The public way makes a Series of each, at 20 us a column, so it serves only as the fallback.
    """
    if hasattr(native, "_iter_column_arrays"):
        return native._iter_column_arrays()
    plain = lambda dtype: isinstance(dtype, np.dtype) and dtype.kind not in "mM"  # noqa: E731
    return (s.to_numpy() if plain(s.dtype) else s.array for _, s in native.items())


def as_one_array(frame: Frame) -> NDArray[Any] | None:
    """A frame of plain numbers as one array, if it already is one or is small."""
    native, small = frame.native, frame.shape[0] * frame.shape[1] <= _SMALL_FRAME
    if frame.library == "pandas":
        blocks = getattr(getattr(native, "_mgr", None), "blocks", None)
        types = set(native.dtypes if blocks is None else [block.dtype for block in blocks])
        if not all(isinstance(t, np.dtype) and t.kind in "fiub" for t in types):
            return None
        if blocks is not None and len(blocks) == 1:
            return native.to_numpy()
        return native.to_numpy(_FLOATS[types == {_FLOATS[1]}]) if small else None
    if not small:
        return None
    if frame.library == "polars":
        if not _polars_numbers().issuperset(types := set(map(type, native.dtypes))):
            return None
        if len(types) == 1:
            return native.to_numpy()
        if frame.shape[0] * frame.shape[1] <= _SHORT // 4:
            return np.array(native.rows(), np.float64)
        return np.array([series.to_numpy() for series in native.get_columns()], np.float64).T
    if _arrow_numbers().issuperset(types := {t.id for t in native.schema.types}):
        columns = [column.to_numpy() for column in native.columns]
        return np.array(columns, None if len(types) == 1 else np.float64).T
    return None


@functools.cache
def _polars_numbers() -> frozenset[Any]:
    pl = nw.dependencies.get_polars()
    integers = (getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64))
    return frozenset((pl.Float64, pl.Float32, *integers))


@functools.cache
def _arrow_numbers() -> frozenset[int]:
    pa = nw.dependencies.get_pyarrow()
    integers = (f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
    return frozenset(getattr(pa, name)().id for name in ("float64", "float32", *integers))


def few_values(frame: Frame) -> list[tuple[Any, bool]] | None:
    """For each column of a short frame, its values as Python objects and whether it declares
    categories that may be numbers. None if a value cannot be had."""
    native = frame.native
    try:
        if frame.library == "polars":
            return [(values, False) for values in zip(*native.rows(), strict=True)]
        if frame.library == "arrow":
            coded = nw.dependencies.get_pyarrow().DictionaryType
            pairs = zip(native.columns, native.schema.types, strict=True)
            return [(column.to_pylist(), type(dtype) is coded) for column, dtype in pairs]
        return [
            (array.tolist(), False) if type(array) is np.ndarray else _extension_values(array)
            for array in _pandas_arrays(native)
        ]
    except (ValueError, OverflowError):  # a time that Python's types cannot hold
        return None


def _extension_values(array: Any) -> tuple[list[Any], bool]:
    if type(array) is not nw.dependencies.get_pandas().Categorical:
        return _labels(array), array.dtype.kind not in "fiub"
    codes = array.codes
    return _levels_of(array.categories)(codes) if codes.min() >= 0 else [None], True


def _levels_of(levels: Any) -> Callable[[NDArray[Any]], list[Any]]:
    """Looks codes up in an index or an array."""
    if len(levels) > _SHORT // 16:
        return lambda codes: _labels(levels.take(codes))
    return _look_up(_labels(levels))


def _look_up(values: list[Any]) -> Callable[[NDArray[Any]], list[Any]]:
    return lambda codes: [values[code] for code in codes.tolist()]


def frame_columns(frame: Frame) -> list[Column]:
    if frame.library == "pandas":
        return list(map(_from_pandas, frame.columns, _pandas_arrays(frame.native)))
    if frame.library == "polars":
        return [_from_polars(series) for series in frame.native.get_columns()]
    return list(map(_from_arrow, frame.columns, frame.native.columns))


def _refusal(name: Any, dtype: Any, dates: bool) -> ValueError:
    if dates:
        return date_error(name)
    return ValueError(
        f"X has values of type {dtype} in column {name!r}, which are neither real numbers nor "
        "categories. Convert the column to one of those, or drop it."
    )


def date_error(name: Any) -> ValueError:
    return ValueError(
        f"X has dates or times in column {name!r}. Convert them to numbers, such as days since a "
        "start, or to categories, such as the month; or drop the column."
    )


def _coded(codes: NDArray[Any], values: Any, kind: str) -> Coded:
    """`values` is an array of NumPy, pandas or Arrow."""
    if hasattr(values, "to_pylist"):
        short = len(values) <= _SHORT // 16
        listed = _look_up(values.to_pylist()) if short else lambda at: values.take(at).to_pylist()
        return Coded(_narrowed(codes), len(values), listed, kind)
    return Coded(_narrowed(codes), len(values), _levels_of(values), kind)


def _narrowed(codes: NDArray[Any]) -> NDArray[Any]:
    return packed(codes, np.int32 if codes.itemsize > 4 else codes.dtype)


def _from_pandas(name: Any, array: Any) -> Column:
    dtype = array.dtype
    if type(array) is np.ndarray and dtype.kind in "fiub":
        return array
    pd = nw.dependencies.get_pandas()
    if isinstance(dtype, pd.CategoricalDtype):
        # pd.cut marks its intervals as ordered, but whoever cuts a number wants a step for each.
        ranked = dtype.ordered and not isinstance(dtype.categories, pd.IntervalIndex)
        return _coded(array.codes, dtype.categories, "ranked" if ranked else "listed")
    if isinstance(dtype, pd.ArrowDtype) or getattr(dtype, "storage", None) == "pyarrow":
        return _from_arrow(name, array.__arrow_array__())
    if dtype.kind in "fiub":
        return pd.Series(array, copy=False).to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, (pd.StringDtype, pd.IntervalDtype)):
        intervals = isinstance(dtype, pd.IntervalDtype)
        codes, values = pd.factorize(array, sort=intervals)
        return _coded(codes, values, "listed" if intervals else "text")
    if dtype != np.dtype(object):
        raise _refusal(name, dtype, dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype))
    return from_objects(name, np.asarray(array), pd.factorize)


def _factorise(items: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    seen = {item: code for code, item in enumerate(dict.fromkeys(items))}
    codes = np.fromiter(map(seen.__getitem__, items), np.int32, len(items))
    return codes, np.fromiter(seen, object, len(seen))


def from_objects(name: Any, items: NDArray[Any], factorise: Any = _factorise) -> Column:
    """Python objects: numbers if they all are, and otherwise text."""
    try:
        codes, values = factorise(items)
    except TypeError:
        raise _refusal(name, "list, dict or the like", False) from None
    types = set(map(type, values)) - {type(None)}
    if any(issubclass(t, _DATES) for t in types):
        raise date_error(name)
    if all(issubclass(t, (numbers.Real, Decimal, np.bool_)) for t in types):
        return np.append(values.astype(np.float64), np.nan)[codes]
    return _coded(codes, values, "text")


def _from_polars(series: Any) -> Column:
    pl, dtype, kind = nw.dependencies.get_polars(), series.dtype, "listed"
    if type(dtype) in _polars_numbers():
        return series.to_numpy()
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise _refusal(series.name, dtype, dtype.is_temporal())
    if len(series) <= _SHORT and dtype != pl.Enum:
        return _coded(*_factorise(series.to_list()), "text" if dtype == pl.String else "sorted")
    if series.dtype == pl.String:
        series, kind = series.cast(pl.Enum(series.unique(maintain_order=True).drop_nulls())), "text"
    if series.dtype == pl.Enum:
        levels = series.dtype.categories
        limit, values = len(levels), lambda codes: levels.gather(codes).to_list()
        values = _look_up(levels.to_list()) if limit <= _SHORT else values
    else:  # its codes point into a pool that other columns share, and their order means nothing
        used, kind = series.unique().drop_nulls(), "sorted"
        by_code = dict(zip(used.to_physical().to_list(), used.to_list(), strict=True))
        limit = max(by_code, default=-1) + 1
        values = lambda codes: [by_code[code] for code in codes.tolist()]  # noqa: E731
    codes = series.to_physical()
    if codes.null_count():
        codes = codes.cast(pl.Int32).fill_null(-1)
    return Coded(_narrowed(codes.to_numpy()), limit, values, kind)


def _from_arrow(name: Any, chunks: Any) -> Column:
    pa, dtype = nw.dependencies.get_pyarrow(), chunks.type
    if pa.types.is_floating(dtype) or pa.types.is_integer(dtype):
        return chunks.to_numpy()
    if pa.types.is_decimal(dtype) or dtype in (pa.bool_(), pa.null()):
        return chunks.cast(pa.float64()).to_numpy()
    if dtype in (pa.string(), pa.large_string(), pa.string_view()):
        chunks = chunks.cast(pa.large_string()) if pa.types.is_string_view(dtype) else chunks
        chunks, kind = chunks.dictionary_encode(), "text"
    elif pa.types.is_dictionary(dtype):
        intervals = "interval" in getattr(dtype.value_type, "extension_name", "")
        kind = "ranked" if dtype.ordered and not intervals else "listed"
    else:
        raise _refusal(name, dtype, pa.types.is_temporal(dtype))
    whole = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    codes, levels = whole.indices, whole.dictionary
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(-1)
    if pa.types.is_string_view(levels.type):
        levels = levels.cast(pa.large_string())
    elif hasattr(levels.type, "closed"):  # pandas' intervals
        levels = levels.type.to_pandas_dtype().__from_arrow__(levels)
    return _coded(codes.to_numpy(), levels, kind)
