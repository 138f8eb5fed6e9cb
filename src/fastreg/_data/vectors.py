"""An argument with an entry for each row, from any container, with its missing values intact."""

import functools
import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastreg._data.errors import DataError

Array = NDArray[Any]

_FLOAT64 = np.dtype(np.float64)


def library_of(values: Any) -> str:
    """The name of the package that a container comes from, such as "polars"."""
    kind: type = type(values)
    return _package_of(kind)


@functools.lru_cache(64)  # it is asked for each column of a frame
def _package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def is_missing(item: Any) -> bool:
    """Whether it is None, NaN, NaT or pandas' NA."""
    return item is None or type(item).__name__ == "NAType" or bool(item != item)


def dimensions(values: Any) -> int:
    """`np.ndim`, which is slow for an array."""
    return values.ndim if type(values) is np.ndarray else np.ndim(values)


def ones(count: int, dtype: Any = _FLOAT64) -> Array:
    """`np.ones`, which is slow for a few."""
    array = np.empty(count, dtype)
    array.fill(1)
    return array


def objects(items: Any) -> Array:
    """A vector of these objects, even if they are tuples."""
    return np.fromiter(items, object, len(items))


def as_array(values: Any) -> Array:
    """As `np.asarray`, but what is missing stays so: see `is_missing`."""
    if type(values) is np.ndarray:
        return values
    library = library_of(values)
    if library == "pandas" and isinstance(getattr(values, "dtype", None), np.dtype):
        return values.to_numpy()  # NumPy is slow to find it by itself
    if library == "polars" and hasattr(values, "to_numpy"):
        return values.to_numpy()
    if library == "pyarrow":
        if hasattr(values, "schema"):
            return np.column_stack(list(map(as_array, values.columns)))
        return np.asarray(_decoded(values))
    if np.ma.is_masked(values):  # whatever lies under the mask
        kind = float if values.dtype.kind in "fiub" else object
        return np.ma.filled(values.astype(kind), np.nan)
    array = np.asarray(values)
    if array.dtype.kind == "U" and isinstance(values, (list, tuple)) and "nan" in array:
        items = np.array(values, object)  # NumPy writes a NaN among text as "nan"
        return items if np.any(items != items) else array
    return array


def as_list(values: Any) -> list[Any]:
    """A vector's entries as Python objects. Times keep their zones, and integers their digits."""
    if isinstance(values, np.ndarray):
        return _times(values) if values.dtype.kind in "mM" else values.tolist()
    library = library_of(values)
    if library == "polars":
        return values.to_list()
    if library == "pyarrow":
        values = _decoded(values)
    return values.to_pylist() if hasattr(values, "to_pylist") else pandas_list(values)


def pandas_list(index: Any) -> list[Any]:
    """`tolist` of a pandas index or array, which is slow for the text that Arrow holds."""
    if getattr(index.dtype, "storage", None) == "pyarrow" and index.dtype.kind in "OU":
        return getattr(index, "array", index).__arrow_array__().to_pylist()
    return index.tolist()


def _times(values: Array) -> list[Any]:
    """Python's own types, but for times that are too fine or too remote for those."""
    coarse = values.astype(f"{values.dtype.kind}8[us]")
    triples = zip(coarse.tolist(), coarse == values, values, strict=True)
    return [plain if exact and type(plain) is not int else own for plain, exact, own in triples]


def _decoded(values: Any) -> Any:
    """Arrow values without their dictionary, which would lose its nulls on the way to NumPy."""
    dtype = values.type
    if type(dtype) is sys.modules["pyarrow"].DictionaryType:
        whole = one_dictionary(values)
        return _decoded(whole.dictionary.take(whole.indices))
    if getattr(dtype, "extension_name", "").startswith("pandas."):  # intervals, periods
        return dtype.to_pandas_dtype().__from_arrow__(values)
    return values


def one_dictionary(values: Any) -> Any:
    """An Arrow dictionary column in one piece. Each chunk may have had a dictionary of its own."""
    pa, dtype = sys.modules["pyarrow"], values.type
    chunks = values.chunks if type(values) is pa.ChunkedArray else [values]
    viewed = pa.types.is_string_view(dtype.value_type)  # which Arrow cannot pick entries from
    if len(chunks) == 1 and not viewed:
        return chunks[0]
    # Together the chunks may have more levels than their own codes can count.
    wide = pa.dictionary(pa.int32(), pa.large_string() if viewed else dtype.value_type)
    return pa.chunked_array([chunk.cast(wide) for chunk in chunks], wide).combine_chunks()


def read_numbers(name: str, values: Any) -> Array:
    """As float64 of any shape, with NaN for what is missing."""
    if type(values) is not np.ndarray:
        if sp.issparse(values):
            raise TypeError(f"{name} is sparse, but must be dense. Use {name}.toarray().")
        values = as_array(values)
    if values.dtype == _FLOAT64 and values.flags.aligned:
        return values
    if values.dtype.kind in "cmM":
        kind = "Complex data" if values.dtype.kind == "c" else "Dates and durations are"
        raise ValueError(f"{kind} not supported in {name}. Convert it to real numbers.")
    try:
        return np.require(without_na(values), _FLOAT64, "A")
    except (TypeError, ValueError) as error:
        if values.ndim in (1, 2) and (at := find_word(values)):
            advice = f"but {name} must hold numbers only. Convert it, or drop that row."
            raise DataError(name, f"is {str(values[at])!r}", advice, *at) from None
        raise ValueError(f"{name} must hold numbers only: {error}") from None


def read_per_row(name: str, values: Any, rows: int) -> Array:
    """A number for each row, as contiguous float64. One number stands for all."""
    numbers = read_numbers(name, values)
    if numbers.ndim == 0:
        return np.full(rows, numbers)
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be a number or a 1d array, not of shape {numbers.shape}.")
    check_length(name, len(numbers), rows)
    return np.ascontiguousarray(numbers)


def find_word(values: Array) -> tuple[int, ...] | None:
    """The place of the first text that spells no number."""
    for at, value in np.ndenumerate(values):
        if isinstance(value, str):
            try:
                float(value)
            except ValueError:
                return at
    return None


def without_na(values: Array) -> Array:
    """NaN in place of pandas' NA, which NumPy cannot make a float of."""
    pd = sys.modules.get("pandas")
    return np.where(pd.isna(values), np.nan, values) if pd and values.dtype == object else values


def name_of(values: Any) -> str | None:
    """Of a series; or the name itself, where one stands for a column."""
    name = values if isinstance(values, str) else getattr(values, "name", None)
    return name if isinstance(name, str) and name else None


def check_length(name: str, length: int, rows: int) -> None:
    if length != rows:
        raise ValueError(
            f"X has {rows} rows but {name} has {length}: inconsistent numbers of samples."
        )
