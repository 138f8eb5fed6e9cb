"""The columns of a data frame, each as numbers or as codes, without a copy where its type allows.

narwhals recognises frames, and converts the kinds that are not read directly. It has no view of
category codes, so columns come from each library's own interface.
"""

import datetime
import numbers
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)
_SMALL_FRAME = 2**15  # entries, below which a copy costs less than a look at each column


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
    if not hasattr(X, "__dask_graph__"):
        return False
    return type(X).__module__.startswith("dask") or X.__dask_graph__() is not None


def as_frame(X: Any) -> Frame | None:
    """None if X is no kind of frame. Other kinds that narwhals knows are converted to Arrow."""
    if isinstance(X, (np.ndarray, list)):
        return None
    X = nw.to_native(X, pass_through=True)
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, and this method would have to gather it. If it fits in "
            "memory, pass X.compute(). The least-squares, lasso, logistic and GLM estimators take "
            "it as it is in fit, predict and score."
        )
    if nw.dependencies.is_pandas_dataframe(X):
        frame = Frame(X, "pandas", X.columns.tolist(), X.shape)
    elif nw.dependencies.is_polars_dataframe(X):
        frame = Frame(X, "polars", X.columns, X.shape)
    elif nw.dependencies.is_pyarrow_table(X):
        frame = Frame(X, "arrow", X.column_names, X.shape)
    elif (pa := nw.dependencies.get_pyarrow()) and isinstance(X, pa.RecordBatch):
        return as_frame(pa.table(X))
    else:
        other = nw.from_native(X, pass_through=True)
        if isinstance(other, nw.LazyFrame):
            raise TypeError("X is a lazy frame. Compute it first, as with X.collect().")
        return as_frame(other.to_arrow()) if isinstance(other, nw.DataFrame) else None
    if len(set(frame.columns)) < len(frame.columns):
        name = Counter(frame.columns).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {name!r}. Rename or drop the others.")
    return frame


def as_one_array(frame: Frame) -> NDArray[Any] | None:
    """A pandas frame of plain numbers as one array, if it already is one or is small."""
    if frame.library != "pandas":
        return None
    native, types = frame.native, set(frame.native.dtypes.to_numpy())
    if not all(isinstance(t, np.dtype) and t.kind in "fiub" for t in types):
        return None
    if frame.shape[0] * frame.shape[1] <= _SMALL_FRAME:
        return native.to_numpy(_FLOATS[types == {_FLOATS[1]}])
    head = native[:1]
    in_place = len(types) == 1 and np.may_share_memory(head.to_numpy(), head.to_numpy())
    return native.to_numpy() if in_place else None


def frame_columns(frame: Frame) -> list[Column]:
    if frame.library == "pandas":
        return [_from_pandas(name, series) for name, series in frame.native.items()]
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
    """`values` is any array with `take`."""

    def listed(codes: NDArray[Any]) -> list[Any]:
        taken = values.take(codes)
        return taken.to_pylist() if hasattr(taken, "to_pylist") else taken.tolist()

    return Coded(_narrowed(codes), len(values), listed, kind)


def _narrowed(codes: NDArray[Any]) -> NDArray[Any]:
    return np.require(codes, np.int32 if codes.itemsize > 4 else codes.dtype, ["C", "A"])


def _from_pandas(name: Any, series: Any) -> Column:
    pd, dtype = nw.dependencies.get_pandas(), series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        return series.to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        # pd.cut marks its intervals as ordered, but whoever cuts a number wants a step for each.
        ranked = dtype.ordered and not isinstance(dtype.categories, pd.IntervalIndex)
        return _coded(series.array.codes, dtype.categories, "ranked" if ranked else "listed")
    if isinstance(dtype, pd.ArrowDtype):
        return _from_arrow(name, series.array.__arrow_array__())
    if dtype.kind in "fiub":
        return series.to_numpy(np.float64, na_value=np.nan)
    if isinstance(dtype, (pd.StringDtype, pd.IntervalDtype)):
        intervals = isinstance(dtype, pd.IntervalDtype)
        codes, values = series.factorize(sort=intervals)
        return _coded(codes, values, "listed" if intervals else "text")
    if dtype != np.dtype(object):
        raise _refusal(name, dtype, dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype))
    return from_objects(name, series.to_numpy(), pd.factorize)


def _factorise(items: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    seen: dict[Any, int] = {}
    codes = np.fromiter((seen.setdefault(item, len(seen)) for item in items), np.int32, len(items))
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
    if dtype == pl.Float64 or dtype == pl.Float32:
        return series.to_numpy()
    if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null):
        return series.cast(pl.Float64).to_numpy()
    if dtype not in (pl.String, pl.Categorical, pl.Enum):
        raise _refusal(series.name, dtype, dtype.is_temporal())
    if series.dtype == pl.String:
        series, kind = series.cast(pl.Enum(series.unique(maintain_order=True).drop_nulls())), "text"
    if series.dtype == pl.Enum:
        levels = series.dtype.categories
        limit, values = len(levels), lambda codes: levels.gather(codes).to_list()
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
