"""Short cuts for reading X at prediction, where reading can cost far more than the arithmetic.

Each gives None for anything irregular. The general readers then accept it, or word the error.
"""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg._data.columns import native_columns, values_of
from fastreg._data.encoding import Encoding, count_terms
from fastreg._data.features import FLOATS, Features
from fastreg._data.frames import Frame, as_one_array
from fastreg._data.levels import EXACT_FLOATS
from fastreg._data.vectors import Array, pandas_list
from fastreg._engine import _core

_CSR = (sp.csr_array, sp.csr_matrix)
_COO = (sp.coo_array, sp.coo_matrix)
_INDICES = (np.dtype(np.int32), np.dtype(np.int64))
_NUMBERS = frozenset((float, int, bool))
_FEW_ROWS, _FEW_ENTRIES = 48, 2**16
_FEW_NUMBERS = 400  # which Polars hands over sooner than it does the types of their columns


def read_raw(X: Any, columns: int) -> Features | None:
    """An array, CSR or COO as it lies, with no pass to convert or check it.

    Its design is only for the functions that `_core.integer_design` and `unchecked_design` name.
    """
    if type(X) is np.ndarray:
        if X.ndim == 2 and X.shape[1] == columns and X.size and X.flags.aligned:
            if X.dtype in FLOATS:
                return Features(X, _core.dense_design(X))
            if _is_integer(X.dtype):
                return Features(X, _core.integer_design(X))
        return None
    if type(X) not in _CSR + _COO or X.shape[1:] != (columns,) or not X.shape[0]:
        return None
    data, coo = X.data, type(X) in _COO
    places, indices = X.coords if coo else (X.indptr, X.indices)
    if (
        (data.dtype in FLOATS or _is_integer(data.dtype))
        and indices.dtype == places.dtype in _INDICES
        and places.shape == (data.shape if coo else (X.shape[0] + 1,))
        and indices.shape == data.shape
        and all(map(_is_packed, (data, indices, places)))
    ):
        return Features(X, _core.unchecked_design(X.shape, data, indices, places, coo))
    return None


def _is_integer(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "iub" and dtype.isnative


def _is_packed(vector: Array) -> bool:
    return vector.ndim == 1 and (flags := vector.flags).contiguous and flags.aligned


def read_numbers(frame: Frame, names: Any) -> Features | None:
    """A frame for a model without categories. The design may be raw, as `read_raw`'s."""
    if frame.library == "polars" and frame.shape[0] * frame.shape[1] <= _FEW_NUMBERS:
        try:
            if (array := _core.from_lists(frame.native.rows())) is not None:
                return Features(array, _core.dense_design(array), names)
        except (ValueError, OverflowError):  # a time that Python's types cannot hold
            return None
    raw = read_raw(as_one_array(frame), len(names))
    return raw and Features(raw.matrix, raw.design, names)


def _few_values(frame: Frame) -> list[tuple[Any, bool]] | None:
    """For each column of a short frame, its values as Python objects and whether it declares
    categories that may be numbers. None if a value cannot be had."""
    native = frame.native
    try:
        if frame.library == "polars":
            return [(values, False) for values in zip(*native.rows(), strict=True)]
        if frame.library == "pandas":
            return list(map(_pandas_values, native_columns(frame)))
        coded = sys.modules["pyarrow"].DictionaryType
        pairs = zip(native.columns, native.schema.types, strict=True)
        return [(column.to_pylist(), type(dtype) is coded) for column, dtype in pairs]
    except (ValueError, OverflowError):  # a time that Python's types cannot hold
        return None


def _pandas_values(array: Any) -> tuple[list[Any], bool]:
    if type(array) is np.ndarray:
        return array.tolist(), False
    if type(array) is not sys.modules["pandas"].Categorical:
        return pandas_list(array), array.dtype.kind not in "fiub"
    codes = array.codes
    return values_of(array.categories)(codes) if codes.min() >= 0 else [None], True


def read_few(frame: Frame, encoding: Encoding, names: Any) -> Features | None:
    """The terms of a few rows, written out in float64 from their values as Python objects."""
    rows = frame.shape[0]
    if not 0 < rows <= _FEW_ROWS or (columns := _few_values(frame)) is None:
        return None
    numbers, places, ones, term = [], [], [], 0
    for rule, (values, coded) in zip(encoding, columns, strict=True):
        kind = rule["kind"]
        if kind != "number":
            levels, kinds = rule["levels"], set(map(type, values))
            if not (kinds == {str} or kinds <= _NUMBERS):
                return None
            if float in kinds and max(map(abs, values)) >= EXACT_FLOATS:
                return None
            values = list(map(levels.get, values))
            if None in values:
                return None
        elif coded:
            return None
        if kind == "indicators":
            ones += [(term + level) * rows + i for i, level in enumerate(values) if level >= 0]
            term += count_terms(rule)
        else:
            numbers += values
            places.append(term)
            term += 1
    if rows * term > _FEW_ENTRIES or not _NUMBERS.issuperset(map(type, numbers)):
        return None
    terms = np.zeros((term, rows))
    terms[places] = np.array(numbers, np.float64).reshape(-1, rows)
    terms.put(ones, 1.0)
    return Features(terms.T, _core.dense_design(terms.T), names, encoding)
