"""The distinct values of a vector of any type, for labels, group keys and a frame's levels."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._data.columns import Coded, as_coded, code_objects, values_of
from fastreg._data.vectors import Array, as_array, as_list, library_of, one_dictionary
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

_SAMPLE = 4096  # objects, which show whether the rows share them
_FEW_VALUES = 16  # which Python compares sooner than NumPy does
_UNSHARED = 0.99  # the share of distinct addresses in it, from which coding by them gains nothing


def stand_ins(column: Any) -> tuple[Any, Array]:
    """The column in a form that `take` accepts, and an array that can be coded in its place.

    That array is equal in the same rows as the column: its category codes, if it has any. If a
    NumPy array holds the values exactly, it is returned as both.
    """
    if type(column) is Coded:
        return column, column.codes
    if type(column) is not np.ndarray:
        pd, library = sys.modules.get("pandas"), library_of(column)
        if library == "narwhals":
            return stand_ins(nw.to_native(column))
        if library in ("polars", "pyarrow"):
            return _coded_stand_ins(column) or (column, as_array(column))
        is_pandas = pd and isinstance(
            column, (pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
        )
        if is_pandas and not isinstance(column.dtype, np.dtype):
            array = getattr(column, "array", column)
            return _coded_stand_ins(array) or (array, array.factorize()[0])
        column = as_array(column)
    if column.dtype.kind == "T":  # the items of NumPy's StringDType only point to their text
        column = column.astype(object)
    return column, column


def _coded_stand_ins(column: Any) -> tuple[Any, Array] | None:
    coded = as_coded(column)
    # Text has no type to keep, and its codes are quicker to look up than its container's rows.
    return coded and (coded if coded.kind == "text" else column, coded.codes)


def take(column: Any, rows: Array) -> Any:
    """Some rows of a column, in a container that keeps their type."""
    if type(column) is Coded:
        codes, values = column.codes[rows], np.full(len(rows), None)
        known = (codes >= 0) & (codes < column.limit)
        values[known] = column.values(codes[known])
        return values
    library = library_of(column)
    if library == "polars":
        return column.gather(rows)
    if hasattr(getattr(column, "dtype", None), "pyarrow_dtype"):
        column, library = column.__arrow_array__(), "pyarrow"
    if library == "pyarrow":
        coded = sys.modules["pyarrow"].types.is_dictionary(column.type)
        column = one_dictionary(column) if coded else column
    return column.take(rows)


def code_items(items: Array, n_jobs: int | None) -> tuple[Array, Array]:
    """A code for each item, as int32, and the first row with each code.

    If many rows refer to the same Python objects, they are coded by address, which is faster. Two
    equal objects then get different codes.
    """
    items = np.ascontiguousarray(items)
    if items.dtype == object:
        sample = items[:: 1 + len(items) // _SAMPLE]
        if len(set(map(id, sample))) >= _UNSHARED * len(sample):
            return _core.code_objects(items.tolist())
    return _core.code_keys(
        new_run(n_jobs), items.view(np.int64) if items.dtype.kind in "mM" else items
    )


def is_rising(values: Array) -> bool:
    """Whether each value exceeds the one before, as `code_items` leaves most integers."""
    if len(values) <= _FEW_VALUES and values.dtype.kind in "iub":
        items = values.tolist()
        return items == sorted(set(items))
    return np.count_nonzero(values[1:] > values[:-1]) == len(values) - 1


def read_levels(name: Any, column: Any) -> Coded:
    """A column of X that holds levels, whatever its type: numbers and dates too."""
    if type(column) is Coded:
        return column
    if type(column) is not np.ndarray and (coded := as_coded(column)):
        return coded
    column, items = stand_ins(column)
    if items.dtype == object:
        return code_objects(name, items)
    codes, first = code_items(items, 1)
    values = as_list(take(column, first))
    return Coded(codes, len(values), values_of(values), "sorted")
