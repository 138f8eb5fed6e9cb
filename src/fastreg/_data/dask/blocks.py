"""Cutting X, and the vectors that go with it, into matching blocks of rows."""

import bisect
import functools
import itertools
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np
from dask.base import collections_to_expr
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from fastreg._data import names
from fastreg._data.dask.pairing import Pairing, open_order_error, unordered_shuffles
from fastreg._data.dask.rounds import Rounds
from fastreg._data.frames import is_dask
from fastreg._data.vectors import check_length


def is_frame(collection: Any) -> bool:
    """Whether it is a Dask frame or series."""
    return hasattr(collection, "map_partitions")


def as_rows(collection: Any) -> Any:
    """A frame, a series, or an array that is cut along its rows only."""
    if is_frame(collection):
        return collection
    array = da.asarray(collection)
    return (
        array.rechunk(dict.fromkeys(range(1, array.ndim), -1))
        if any(count > 1 for count in array.numblocks[1:])
        else array
    )


def as_matrix(X: Any) -> Any:
    """A series is a frame of one column."""
    if is_frame(X) and X.ndim == 1:
        return X.to_frame()
    X = as_rows(X) if is_frame(X) or hasattr(X, "ndim") else None
    if X is None or X.ndim != 2:
        raise ValueError("X must be a 2d Dask array or a Dask frame, with a row for each sample.")
    return X


def check_columns(model: Any, X: Any) -> None:
    """Raise unless X has the columns that the model was fitted with. Computes nothing."""
    model._require_fitted()
    X = as_matrix(X)
    names.check_columns(model, X._meta if is_frame(X) else np.empty((0, X.shape[1])))


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    if is_frame(collection) or math.isnan(collection.shape[0]):
        return None
    return tuple(collection.chunks[0])


class _Blocks(NamedTuple):
    """The blocks of one argument. All three fields describe the same graph."""

    pieces: list[Delayed]
    lengths: tuple[int, ...] | None
    shuffles: frozenset[str]  # see `unordered_shuffles`


def _array_blocks(array: Any) -> _Blocks:
    # Left as they are, X and y share the tasks that they have in common.
    pieces = list(array.to_delayed(optimize_graph=False).ravel())
    shuffles = unordered_shuffles(array.dask, [piece.key for piece in pieces])
    return _Blocks(pieces, known_lengths(array), shuffles)


def _lowered(expression: Any) -> list[_Blocks]:
    expression, name = expression.lower_completely(), f"frames-{uuid.uuid4().hex}"
    tasks = dict(expression.__dask_graph__())
    graph = HighLevelGraph.from_collections(name, tasks)
    return [
        _Blocks(
            [Delayed(k, graph, layer=name) for k in keys], None, unordered_shuffles(tasks, keys)
        )
        for keys in expression.__dask_keys__()
    ]


def _frame_blocks(frames: list[Any]) -> list[_Blocks]:
    """The blocks of several frames, in one graph.

    Simplified together, they read only the columns in use, and read them once. Dask's further
    optimisations would join files into blocks, and tasks into one, differently for each frame.
    """
    together = collections_to_expr(frames)
    found = _lowered(together.simplify())
    if len({blocks.shuffles for blocks in found}) > 1:  # simplifying may have split a shuffle
        return _lowered(together)
    return found


def _cut(arguments: dict[str, Any]) -> dict[str, _Blocks]:
    frames = {name: value for name, value in arguments.items() if is_frame(value)}
    found = dict(zip(frames, _frame_blocks([*frames.values()]), strict=True)) if frames else {}
    return found | {name: _array_blocks(v) for name, v in arguments.items() if name not in frames}


def _length(block: Any) -> int:
    return int(block.shape[0])


def _measured(blocks: _Blocks) -> tuple[int, ...]:
    return blocks.lengths or tuple(Rounds(blocks.pieces).gather(_length))


def _slice(block: Any, start: int, end: int) -> Any:
    return getattr(block, "iloc", block)[start:end]


def _join(*parts: Any) -> Any:
    return (
        sys.modules["pandas"].concat(parts) if hasattr(parts[0], "iloc") else np.concatenate(parts)
    )


def _spans(lengths: tuple[int, ...]) -> list[tuple[int, int]]:
    return list(itertools.pairwise(itertools.accumulate(lengths, initial=0)))


def _split(name: str, vector: Any, lengths: tuple[int, ...]) -> list[Delayed]:
    """Blocks of these lengths from a vector in memory. A pandas object keeps its index."""
    vector = vector if hasattr(vector, "iloc") else np.asanyarray(vector)
    check_length(name, len(vector), sum(lengths))
    parts = (_slice(vector, *span) for span in _spans(lengths))
    return [dask.delayed(part, pure=False, traverse=False) for part in parts]


def _recut(name: str, blocks: _Blocks, lengths: tuple[int, ...]) -> list[Delayed]:
    """The same rows in blocks of these lengths."""
    own = _measured(blocks)
    if own == lengths:
        return blocks.pieces
    check_length(name, sum(own), sum(lengths))
    starts = [start for start, _ in _spans(own)]
    take, join, pieces = dask.delayed(_slice, pure=False), dask.delayed(_join, pure=False), []
    for start, end in _spans(lengths):
        first = bisect.bisect_right(starts, start) - 1
        sources = [k for k in range(first + 1, bisect.bisect_left(starts, end)) if own[k]]
        parts = [
            take(blocks.pieces[k], max(start - starts[k], 0), end - starts[k])
            for k in (first, *sources)
        ]
        pieces.append(join(*parts))
    return pieces


def _pairing(arguments: dict[str, Any], cut: dict[str, _Blocks]) -> Pairing:
    """Refuses arguments that do not pass through the same shuffles as X, unless sorted since."""
    shuffles = {name: cut[name].shuffles if name in cut else frozenset() for name in arguments}
    ordered_by_index = None
    for name, value in arguments.items():
        if shuffles[name] != shuffles["X"] and (name in cut or np.ndim(value)):
            shuffled = [arguments[one] for one in ("X", name) if shuffles[one]]
            if not all(is_frame(one) and one.known_divisions for one in shuffled):
                raise open_order_error(name)
            ordered_by_index = name
    columns = [list(v.columns) if is_frame(v) and v.ndim == 2 else None for v in arguments.values()]
    return Pairing(list(arguments), columns, ordered_by_index)


class Paired(NamedTuple):
    blocks: list[tuple[Any, ...]]  # for each block of X, that and the other arguments' blocks
    pairing: Pairing  # to check them with, once they are computed
    order_is_open: bool  # X's rows may come in another order each time that they are computed


def pair_blocks(X: Any, vectors: dict[str, Any], measure: bool = False) -> Paired:
    """Cuts the vectors where X is cut. None and numbers go to every block as they are.

    Equally many blocks of unknown lengths are taken to match, unless told to `measure` them first.
    """
    arguments = {"X": X} | {name: as_rows(v) if is_dask(v) else v for name, v in vectors.items()}
    cut = _cut({name: value for name, value in arguments.items() if is_dask(value)})
    pairing, rows = _pairing(arguments, cut), cut["X"]
    lengths = functools.cache(lambda: _measured(rows))

    def pieces(name: str) -> list[Any]:
        if name not in cut:
            value = arguments[name]
            return _split(name, value, lengths()) if np.ndim(value) else [value] * len(rows.pieces)
        own = cut[name]
        alike = len(own.pieces) == len(rows.pieces) and own.lengths == rows.lengths
        return own.pieces if alike and not measure else _recut(name, own, lengths())

    blocks = list(zip(rows.pieces, *map(pieces, vectors), strict=True))
    return Paired(blocks, pairing, bool(rows.shuffles))


def _call_matched(job: Callable[..., Any], pairing: Pairing, *blocks: Any) -> Any:
    return job(*pairing.match(*blocks))


def map_rows(
    job: Callable[..., Any], X: Any, *, measure: bool = False, **vectors: Any
) -> list[Delayed]:
    """job(X, *vectors) on each block of X's rows."""
    blocks, pairing, _ = pair_blocks(X, vectors, measure)
    task = dask.delayed(functools.partial(_call_matched, job, pairing), pure=False)
    return [task(*block) for block in blocks]
