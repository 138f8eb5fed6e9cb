"""Recognising a data frame, and reading one of plain numbers whole."""

import functools
import sys
from collections import Counter
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastreg._data.vectors import pandas_list

_FLOAT64, _FLOAT32 = np.dtype(np.float64), np.dtype(np.float32)
_SMALL_FRAME = 2**16  # entries, below which a copy costs less than a look at each column
_TINY_FRAME = 500  # entries, which Polars hands over sooner as Python's numbers
_FRAME_TYPES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "Table"}


class Frame(NamedTuple):
    """A pandas, Polars or Arrow table. A narwhals wrapper would cost more than a small fit."""

    native: Any
    library: str  # the name of its module
    columns: list[Any]
    shape: tuple[int, int]


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection, or wraps one as xarray may."""
    if not hasattr(type(X), "__dask_graph__"):  # a pandas frame would search its columns
        return False
    return type(X).__module__.startswith("dask") or X.__dask_graph__() is not None


@functools.lru_cache(64)
def _library_of(kind: type) -> str | None:
    for library, name in _FRAME_TYPES.items():
        if issubclass(kind, getattr(sys.modules.get(library), name, ())):
            return library
    return None


def as_frame(X: Any) -> Frame | None:
    """None if X is no kind of frame. A series is a frame of one column.

    Other kinds that narwhals knows are converted to Arrow.
    """
    kind: type = type(X)
    if (library := _library_of(kind)) is None:
        return _converted(X)
    if library == "polars":  # its names are always distinct
        return Frame(X, library, X.columns, X.shape)
    columns = pandas_list(X.columns) if library == "pandas" else X.schema.names
    if len(set(columns)) < len(columns):
        name = Counter(columns).most_common(1)[0][0]
        raise ValueError(f"X has more than one column named {name!r}. Rename or drop the others.")
    return Frame(X, library, columns, X.shape)


def _converted(X: Any) -> Frame | None:
    if isinstance(X, (np.ndarray, list, tuple)) or sp.issparse(X):
        return None
    if (pa := sys.modules.get("pyarrow")) and isinstance(X, pa.RecordBatch):
        return as_frame(pa.table(X))
    if (native := nw.to_native(X, pass_through=True)) is not X:
        return as_frame(native)
    if is_dask(X):
        raise TypeError(
            "X is a Dask collection, and this method would have to gather it. If it fits in "
            "memory, pass X.compute(). The least-squares, lasso, logistic and GLM estimators take "
            "it as it is in fit, predict and score."
        )
    if any(isinstance(X, getattr(sys.modules.get(name), "Series", ())) for name in _FRAME_TYPES):
        return as_frame(X.to_frame())
    other = nw.from_native(X, pass_through=True)
    if isinstance(other, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Compute it first, as with X.collect().")
    return as_frame(other.to_arrow()) if isinstance(other, nw.DataFrame) else None


def packed(array: NDArray[Any], dtype: Any) -> NDArray[Any]:
    """Contiguous, aligned and of this type; a copy only if it has to be."""
    array = np.ascontiguousarray(array, dtype)
    return array if array.flags.aligned else array.copy()


@functools.cache
def polars_numbers() -> frozenset[type]:
    """The classes of the Polars types that NumPy has too."""
    pl = sys.modules["polars"]
    integers = (getattr(pl, f"{sign}Int{bits}") for sign in ("", "U") for bits in (8, 16, 32, 64))
    return frozenset((pl.Float64, pl.Float32, pl.Boolean, *integers))


def as_one_array(frame: Frame) -> NDArray[Any] | None:
    """A frame of plain numbers as one array, if it already is one or is small."""
    entries = frame.shape[0] * frame.shape[1]
    if frame.library == "pandas":
        return _pandas_array(frame.native, entries)
    if entries > _SMALL_FRAME:
        return None
    if frame.library == "polars":
        return _polars_array(frame.native, entries)
    return _arrow_array(frame.native)


def _pandas_array(native: Any, entries: int) -> NDArray[Any] | None:
    # The public `dtypes` takes longer than a whole prediction, so it serves only as the fallback.
    blocks = getattr(getattr(native, "_mgr", None), "blocks", None)
    types = set(native.dtypes) if blocks is None else [block.dtype for block in blocks]
    for dtype in types:
        if not (isinstance(dtype, np.dtype) and dtype.kind in "fiub"):
            return None
    if blocks is not None and len(blocks) == 1:
        return native.to_numpy()
    if entries > _SMALL_FRAME:
        return None
    return native.to_numpy(_FLOAT32 if set(types) == {_FLOAT32} else _FLOAT64)


def _polars_array(native: Any, entries: int) -> NDArray[Any] | None:
    types = set(map(type, native.dtypes))
    if not types <= polars_numbers():
        return None
    if len(types) == 1:
        array = native.to_numpy()
        return None if array.dtype == object else array  # truth values with a null
    if entries <= _TINY_FRAME:
        return np.array(native.rows(), np.float64)
    return np.array([series.to_numpy() for series in native.get_columns()], np.float64).T


def _arrow_array(native: Any) -> NDArray[Any] | None:
    pa, batches = sys.modules["pyarrow"], native.to_batches()
    if len(batches) != 1 or not hasattr(batches[0], "to_tensor"):
        return None
    try:
        array = batches[0].to_tensor(null_to_nan=True, row_major=False).to_numpy()
    except pa.ArrowException:  # not all are numbers
        return None
    # Short integers come as float32 too, but lack its rounding.
    if array.dtype == _FLOAT64 or set(native.schema.types) == {pa.float32()}:
        return array
    return array.astype(np.float64)
