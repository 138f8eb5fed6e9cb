"""Group keys of any type, as a code for each row and the distinct keys that the codes stand for."""

import contextlib
import datetime
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._data.columns import Coded
from fastreg._data.distinct import code_items, is_rising, stand_ins, take
from fastreg._data.errors import DataError
from fastreg._data.features import column_labels
from fastreg._data.frames import as_frame, is_dask
from fastreg._data.levels import EXACT_FLOATS, find_levels
from fastreg._data.vectors import Array, as_array, as_list, check_length, is_missing, objects
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

_FEW_ROWS = 512  # which are sooner looked up one by one than coded
_SEARCH_COST = 16  # a binary search for one text takes as long as putting so many in a dict


class Keys(NamedTuple):
    """Row i has the key values[codes[i]]. Equal keys may still have several codes."""

    codes: Array  # int32, and ours to overwrite
    values: Array  # of a plain NumPy type where one fits; tuples for several columns
    first: Array  # the first row with each code


def read_key_columns(groups: Any, rows: int, n_jobs: int | None, name: str) -> list[Keys]:
    """From a vector or series of keys, or from several columns of them, each on its own."""
    if not (columns := _columns(name, groups)):
        raise ValueError(f"{name} has no columns. Give it one for each part of the key.")
    return [_read_column(name, column, rows, n_jobs) for column in columns]


def read_keys(groups: Any, rows: int, n_jobs: int | None) -> Keys:
    """The same, with one key for each combination of several columns."""
    return _crossed(read_key_columns(groups, rows, n_jobs, "groups"), n_jobs)


def read_crossed(name: str, columns: Sequence[Any], n_jobs: int | None) -> Keys:
    """`read_keys` for columns of one frame, which may be `Coded`."""
    rows = len(columns[0].codes if type(columns[0]) is Coded else columns[0])
    return _crossed([_read_column(name, column, rows, n_jobs) for column in columns], n_jobs)


def _crossed(columns: list[Keys], n_jobs: int | None) -> Keys:
    if len(columns) == 1:
        return columns[0]
    codes = columns[0].codes
    for column in columns[1:]:
        pairs = codes * np.int64(len(column.values))
        pairs += column.codes
        codes, first = _core.code_keys(new_run(n_jobs), pairs)
    return Keys(codes, _tuples([column.values[column.codes[first]] for column in columns]), first)


def sort_keys(keys: Keys, n_jobs: int | None, name: str = "groups") -> tuple[Array, Array]:
    """The sorted, distinct keys, and each row's index among them."""
    values = keys.values
    if values.dtype == object:
        items = values.tolist()
        try:
            ranks = dict(zip(sorted(set(items)), itertools.count()))
        except TypeError:
            parts = [part for item in items for part in (item if type(item) is tuple else [item])]
            kinds = " and ".join(sorted({type(part).__name__ for part in parts}))
            raise ValueError(
                f"{name} has keys of type {kinds}, which cannot be sorted. Convert them to one "
                "type, such as text."
            ) from None
        distinct, table = objects(ranks), np.fromiter(map(ranks.get, items), np.intp, len(items))
    elif is_rising(values):
        return values, keys.codes
    else:
        distinct, table = np.unique(values, return_inverse=True)
    return distinct, recoded(keys, table, n_jobs)


def recoded(keys: Keys, table: Array, n_jobs: int | None) -> Array:
    """table[keys.codes], in their memory."""
    if (table != np.arange(len(table))).any():
        _core.recode_keys(new_run(n_jobs), keys.codes, table.astype(np.int32))
    return keys.codes


def find_keys(known: Array, values: Array) -> Array:
    """Each value's index in the sorted `known`, or -1. Text never matches a number."""
    if known.dtype == values.dtype != object and np.array_equal(known, values):
        return np.arange(len(known))
    kinds = {known.dtype.kind, values.dtype.kind}
    if kinds == {"f"} and known.dtype != values.dtype:  # 0.1 in float32 stands for 0.1
        return np.array(
            find_levels(dict(zip(known.tolist(), itertools.count())), values.tolist(), -1)
        )
    if values.dtype.kind == "f" and known.dtype.kind in "iu":
        # A large float may be a rounded identifier, and so equal the wrong one.
        values = np.where(abs(values) < EXACT_FLOATS, values, np.nan)
    few = kinds <= {"U", "O"} and _SEARCH_COST * len(values) < len(known)
    if few or kinds == {"i", "u"} or (len(kinds) == 1 and kinds != {"O"}):
        with contextlib.suppress(TypeError, ValueError), np.errstate(over="ignore"):
            places = np.minimum(known.searchsorted(values.astype(known.dtype)), len(known) - 1)
            return np.where(known[places] == values, places, -1)
    index = dict(zip(as_list(known), itertools.count()))
    return np.fromiter(map(index.get, as_list(values), itertools.repeat(-1)), np.intp, len(values))


def find_few(known: Array, groups: Any, rows: int) -> Array | None:
    """A short cut to each row's index in `known`. None unless a few plain keys are all there."""
    if rows > _FEW_ROWS:
        return None
    if type(groups) is list and len(groups) == rows:
        types = set(map(type, groups))
        if types == {int}:
            groups = np.array(groups)
        elif types == {str} and isinstance(known[0], str):
            groups = np.array(groups, known.dtype.kind)
    if type(groups) is not np.ndarray or groups.shape != (rows,):
        return None
    kind = groups.dtype.kind
    if kind != known.dtype.kind or kind not in "iuUO":
        return None
    if kind == "O" and set(map(type, (known[0], *groups))) != {str}:
        return None
    places = known.searchsorted(groups)
    found = known.take(places, mode="clip") == groups
    return places.astype(np.int32) if np.count_nonzero(found) == rows else None


def key_labels(groups: Any) -> list[Any] | None:
    """The labels of several key columns, if they have any."""
    if isinstance(groups, (np.ndarray, list, tuple)) or len(getattr(groups, "shape", ())) != 2:
        return None
    frame = as_frame(groups)
    return frame and column_labels(frame)


def shown(key: Any) -> str:
    """How messages refer to a key, as `as_list` gives it."""
    if type(key) is tuple:
        return f"({', '.join(map(shown, key))})"
    if isinstance(key, (datetime.date, datetime.timedelta, np.datetime64, np.timedelta64)):
        return str(key).removesuffix(" 00:00:00")
    return repr(key)


def shown_at(keys: Array, index: int) -> str:
    return shown(as_list(keys[[index]])[0])


def _tuples(columns: list[Array]) -> Array:
    return objects(list(zip(*map(as_list, columns), strict=True)))


def _columns(name: str, groups: Any) -> list[Any]:
    if type(groups) is np.ndarray and groups.ndim == 1 and not groups.dtype.names:
        return [groups]
    if groups is None:
        raise ValueError(
            f"{name} is missing. Pass each row's key as groups=. In scikit-learn's searches, also "
            "turn on metadata routing and leave scoring unset."
        )
    if isinstance(groups, str):
        raise ValueError(
            f"{name} must have a key for each row, such as a frame's column, not {groups!r}."
        )
    if is_dask(groups):
        raise TypeError("Keys must be in memory, not in a Dask collection. Pass their .compute().")
    if isinstance(groups, (list, tuple)):
        if groups and all(getattr(item, "shape", ()) for item in groups[:2]):
            return list(groups)
        if groups and type(groups[0]) is list:
            groups = [tuple(item) if type(item) is list else item for item in groups]
        if set(map(type, groups)) == {int}:
            with contextlib.suppress(OverflowError):
                return [np.fromiter(groups, np.int64, len(groups))]
        return [objects(groups)]
    if type(groups) is not np.ndarray:
        if getattr(groups, "nlevels", 1) > 1:
            return [groups.get_level_values(level) for level in range(groups.nlevels)]
        if len(getattr(groups, "shape", ())) != 1 and (frame := as_frame(groups)) is not None:
            return [frame.native[label] for label in frame.columns]
        groups = nw.to_native(groups, pass_through=True)
    if isinstance(groups, np.ndarray) and groups.ndim == 2:
        return list(groups.T)
    if isinstance(groups, np.ndarray) and groups.dtype.names:
        return [groups[field] for field in groups.dtype.names]
    return [groups]


def _read_column(name: str, column: Any, rows: int, n_jobs: int | None) -> Keys:
    column, items = stand_ins(column)
    if items.ndim != 1:
        raise ValueError(f"{name} must have a key for each row, but its shape is {items.shape}.")
    check_length(name, len(items), rows)
    try:
        codes, first = code_items(items, n_jobs)
    except TypeError as error:
        raise _unhashable(name, error) from None
    values = items[first] if column is items else as_array(take(column, first))
    return Keys(codes, _checked(name, values, first), first)


def _unhashable(name: str, error: TypeError) -> ValueError:
    return ValueError(f"{name} has a value that cannot be a key ({error}). Use a tuple or text.")


def _missing(name: str, row: int) -> DataError:
    return DataError(name, "has a missing key", "Drop that row, or give it a key of its own.", row)


def _checked(name: str, values: Array, rows: Array) -> Array:
    """Keys that are not missing, in a plain type that does not depend on their container."""
    if (kind := values.dtype.kind) == "O":
        return _from_objects(name, values.tolist(), rows)
    if kind in "fcmM" and (absent := np.isnan(values)).any():
        raise _missing(name, rows[absent].min())
    return values + 0.0 if kind == "f" else values  # -0.0 becomes 0.0


def _from_objects(name: str, items: list[Any], rows: Array) -> Array:
    types = set(map(type, items))
    if types == {str}:
        return objects(items)
    if types == {int} and (numbers := np.array(items)).dtype.kind in "iu":
        return numbers
    if types == {tuple} and len(set(map(len, items))) == 1 and items[0]:
        return _tuples([_from_objects(name, list(part), rows) for part in zip(*items, strict=True)])
    try:
        set(items)
    except TypeError as error:
        raise _unhashable(name, error) from None
    if absent := [row for item, row in zip(items, rows, strict=True) if is_missing(item)]:
        raise _missing(name, min(absent))
    if all(issubclass(t, (datetime.date, np.datetime64)) for t in types):
        return np.array(list(map(_instant, items)))
    if all(issubclass(t, (datetime.timedelta, np.timedelta64)) for t in types):
        return np.array([np.timedelta64(getattr(item, "asm8", item)) for item in items])
    items = [item.item() if isinstance(item, np.generic) else item for item in items]
    if set(map(type, items)) <= {bool, int, float}:
        numbers = np.array(items)
        if numbers.tolist() == items:  # large integers may have been rounded
            return numbers + 0.0 if numbers.dtype.kind == "f" else numbers
    return objects(items)


def _instant(item: Any) -> np.datetime64:
    """A time with a zone stands for its instant in UTC."""
    if hasattr(item, "asm8"):  # pandas' Timestamp, which may be finer than Python's
        return item.asm8
    if getattr(item, "tzinfo", None) is not None:
        item = item.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(item)
