"""A frame's columns as the engine reads them: numbers, and codes that stand for indicators."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastreg._engine import _core
from fastreg._engine.runtime import MEMORY_LIMIT, new_run

_SPARSE_FROM = 4  # terms for each entry in a row, from which a sparse copy is the better one
# The share of entries stored, below which CSC, with its indices, is smaller than an array.
_SPARSE_SHARE = 0.5
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Indicators(NamedTuple):
    """`width` columns. Row i has a one in column level_of[codes[i]], or nowhere if that is -1.

    With `values`, contiguous float64, it has values[i] in place of the one: an interaction.
    """

    codes: NDArray[Any]
    level_of: NDArray[np.int32]
    width: int
    values: NDArray[np.float64] | None = None

    def take(self, rows: Any) -> "Indicators":
        values = None if self.values is None else np.ascontiguousarray(self.values[rows])
        return self._replace(codes=np.ascontiguousarray(self.codes[rows]), values=values)


class SparseColumn(NamedTuple):
    """A column that is zero outside these sorted rows."""

    rows: NDArray[Any]
    values: NDArray[Any]


def assemble(rows: int, parts: list[Any]) -> Any:
    """A `Table` of these parts; or CSC, if they are mostly `SparseColumn`s and mostly zeros."""
    if SparseColumn not in set(map(type, parts)):
        return Table(rows, parts)
    stored = sum(len(part.rows) if type(part) is SparseColumn else rows for part in parts)
    if stored < _SPARSE_SHARE * rows * len(parts):
        return sp.hstack([_as_csc(rows, part) for part in parts], format="csc")
    return Table(
        rows,
        [_as_csc(rows, p).toarray()[:, 0] if type(p) is SparseColumn else p for p in parts],
    )


def _as_csc(rows: int, part: Any) -> Any:
    if type(part) is SparseColumn:
        starts = np.array([0, len(part.rows)], part.rows.dtype)
        return sp.csc_array((part.values, part.rows, starts), (rows, 1))
    if type(part) is Indicators:
        return Table(rows, [part])._compressed().tocsc() if part.width else sp.csc_array((rows, 0))
    return sp.csc_array(part[:, None])


class Table:
    """A matrix whose columns lie apart. Its `design` never forms the indicators."""

    def __init__(self, rows: int, parts: list[Any]) -> None:
        """Each part is a vector of numbers, or `Indicators` with valid codes."""
        vectors = [p.values if type(p) is Indicators else p for p in parts]
        is_float32 = {v.dtype for v in vectors if v is not None} == {_FLOAT32}
        self.dtype = _FLOAT32 if is_float32 else _FLOAT64
        self.parts: list[tuple[int, Any]] = []  # each with its first column
        numbers, places, categories, width = [], [], [], 0
        for part in parts:
            if type(part) is not Indicators:
                if not (part.dtype == self.dtype and (f := part.flags).contiguous and f.aligned):
                    part = part.astype(self.dtype, order="C")
                numbers.append(part)
                places.append(width)
            elif part.width:
                categories.append((part.codes, part.level_of, width, part.width, part.values))
            else:
                continue
            self.parts.append((width, part))
            width += part.width if type(part) is Indicators else 1
        self.shape = rows, width
        self.design = _core.table_design(rows, numbers, np.array(places, np.int64), categories)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: Any) -> Any:
        """A numeric copy of some rows."""
        parts = [p.take(rows) if type(p) is Indicators else p[rows] for _, p in self.parts]
        first = parts[0].codes if type(parts[0]) is Indicators else parts[0]
        return Table(len(first), parts).copy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.copy(sparse=False), dtype)

    def copy(self, *, sparse: bool = True, n_jobs: int | None = None) -> Any:
        """An array in C order; or, if `sparse` allows and it would be mostly zeros, CSR."""
        (rows, width), entries = self.shape, len(self.parts)
        if sparse and width > _SPARSE_FROM * entries:
            return self._compressed()
        if (needed := rows * width * self.dtype.itemsize) > MEMORY_LIMIT:
            raise MemoryError(
                f"This estimator needs X as a dense array, and its {width:,} terms would take "
                f"{needed / 2**30:,.0f} GiB. Merge rare levels, or drop the columns with most."
            )
        return _core.write_rows(new_run(n_jobs), self.design)

    def _compressed(self) -> Any:
        rows, entries = self.shape[0], len(self.parts)
        index = np.int32 if max(rows * entries, self.shape[1]) < 2**31 else np.int64
        values, columns = np.empty((entries, rows), self.dtype), np.empty((entries, rows), index)
        for k, (first, part) in enumerate(self.parts):
            if type(part) is Indicators:
                levels = part.level_of[part.codes]
                values[k], columns[k] = levels >= 0, first + np.maximum(levels, 0)
                if part.values is not None:
                    values[k] *= part.values
            else:
                values[k], columns[k] = part, first
        starts = np.arange(0, rows * entries + 1, entries, dtype=index)
        matrix = sp.csr_array((values.T.ravel(), columns.T.ravel(), starts), self.shape)
        matrix.eliminate_zeros()
        return matrix
