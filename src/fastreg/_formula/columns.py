"""The columns that a formula uses: finding them in a frame, and their missing values."""

import difflib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg._data.columns import Coded, DatesError, native_columns, read_column, values_of
from fastreg._data.distinct import read_levels
from fastreg._data.errors import some_of
from fastreg._data.frames import as_frame
from fastreg._data.levels import EXACT_FLOATS
from fastreg._data.table import SparseColumn
from fastreg._data.vectors import Array, is_missing, objects
from fastreg._engine import _core

Column = Array | Coded
DATES = "dates"  # the kind of a `Coded` that is no category unless C(...) says so


class Source:
    """A frame, of which only the columns that are asked for are read."""

    def __init__(self, data: Any) -> None:
        import pandas as pd  # which formulaic requires

        if isinstance(data, pd.Series) and pd.api.types.is_string_dtype(data.index):
            data = data.to_dict()  # a row of a frame
        if isinstance(data, list) and data and isinstance(data[0], Mapping):
            data = pd.DataFrame(data)
        elif isinstance(data, Mapping):
            data = pd.DataFrame(data, None if any(map(np.ndim, data.values())) else [0])
        self.native, self._repeated = data, set()
        if isinstance(data, pd.DataFrame) and not data.columns.is_unique:
            repeated = data.columns.duplicated()
            self._repeated, data = set(map(str, data.columns[repeated])), data.loc[:, ~repeated]
        try:
            frame = as_frame(data)
        except TypeError:
            raise TypeError(
                "data is a lazy table. Call its collect() or compute() first."
            ) from None
        if frame is None:
            raise TypeError(
                "data must be a pandas, Polars or Arrow table, whose columns the formula names, "
                f"not {type(data).__name__}."
            )
        self.rows: int = frame.shape[0]
        self.columns = dict(zip(map(str, frame.columns), native_columns(frame), strict=True))

    def read(self, name: str) -> Column:
        if name not in self.columns:
            raise self.unknown(name)
        if name in self._repeated:
            raise ValueError(f"data has more than one column named {name!r}. Rename the others.")
        return read_values(name, self.columns[name])

    def unknown(self, name: str) -> ValueError:
        if name in getattr(getattr(self.native, "index", None), "names", ()):
            advice = "It is in the index: pass data.reset_index()."
        else:
            spellings = {known.casefold(): known for known in self.columns}
            nearest = difflib.get_close_matches(name.casefold(), spellings, 1)
            advice = f"It has {some_of(list(map(repr, self.columns)), 12) or 'none'}."
            if nearest:
                advice = f"Did you mean {spellings[nearest[0]]!r}?"
        return ValueError(f"data has no column {name!r}. {advice}")


def read_values(name: str, native: Any) -> Column:
    try:
        column = read_column(name, native)
    except DatesError:
        return read_levels(name, native)._replace(kind=DATES)
    return np.asarray(native) if isinstance(column, SparseColumn) else column


def used_codes(column: Coded) -> Array:
    """Those that some row has, in rising order."""
    counts, beyond = _core.count_codes(column.codes, None, column.limit)
    if beyond is not None:
        codes = column.codes
        counts = np.bincount(codes[(codes >= 0) & (codes < column.limit)])
    return counts.nonzero()[0]


def missing_rows(column: Column) -> Array | None:
    """Whether each row's value is missing; None if none is."""
    if not isinstance(column, Coded):
        if column.dtype.kind != "f" or not len(column) or not np.isnan(column.min()):
            return None
        return np.isnan(column)
    codes = column.codes
    outside = len(codes) and (codes.min() < 0 or codes.max() >= column.limit)
    missing = (codes < 0) | (codes >= column.limit) if outside else None
    if column.kind not in ("listed", "ordered"):  # None or NaN may have a code of its own
        used = used_codes(column)
        for code, value in zip(used.tolist(), column.values(used), strict=True):
            if type(value) is not str and is_missing(value):
                missing = codes == code if missing is None else missing | (codes == code)
    return missing


def complete_rows(columns: Mapping[str, Column]) -> tuple[Array | None, dict[str, int]]:
    """Whether each row has all its values, or None if all have; and how many values each
    incomplete column lacks, the worst first."""
    masks = {name: m for name, column in columns.items() if (m := missing_rows(column)) is not None}
    if not masks:
        return None, {}
    counts = Counter({name: int(np.count_nonzero(mask)) for name, mask in masks.items()})
    return ~np.logical_or.reduce(list(masks.values())), dict(counts.most_common())


def take(column: Column, rows: Any) -> Column:
    if isinstance(column, Coded):
        return column._replace(codes=column.codes[rows])
    return column[rows]


def constant(level: Any, rows: int) -> Column:
    if isinstance(level, str):
        return Coded(np.zeros(rows, np.uint8), 1, values_of([level]), "listed")
    return np.full(rows, level)


def as_series(column: Column, name: str, *, integers: bool = False) -> Any:
    """What an expression sees, whatever the frame's library.

    Unless `integers` are wanted, numbers are float64, so that a power or product cannot overflow.
    """
    import pandas as pd

    if not isinstance(column, Coded):
        kind = column.dtype.kind
        inexact = kind in "iu" and column.itemsize == 8 and column.max(initial=0) > EXACT_FLOATS
        if not (kind == "b" or integers or inexact):
            column = column.astype(np.float64, copy=False)
        column = column.view()
        column.flags.writeable = False  # it may be the user's
        return pd.Series(column, name=name, copy=False)
    used = used_codes(column)
    ranks = np.full(column.limit + 1, -1, np.int32)
    ranks[used] = np.arange(len(used))
    codes = ranks[np.clip(column.codes, -1, column.limit, dtype=np.int64)]
    values = column.values(used)
    if column.kind in ("listed", "ordered"):
        items = pd.Categorical.from_codes(codes, values, column.kind == "ordered")
    else:
        items = pd.Series(objects(values)).infer_objects().array
        if column.kind == DATES and pd.api.types.infer_dtype(items) == "date":
            items = pd.to_datetime(items).array
        items = items.take(codes, allow_fill=True)
    return pd.Series(items, name=name, copy=False)
