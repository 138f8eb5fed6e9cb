"""Cutting X, and the vectors that go with it, into matching blocks of rows."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed

from fastreg._data.frames import is_dask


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
    X = as_rows(X) if is_frame(X) or hasattr(X, "ndim") else None
    if X is None or X.ndim != 2:
        raise ValueError("X must be a 2d Dask array or a Dask frame, with a row for each sample.")
    return X


def check_columns(model: Any, X: Any) -> None:
    """Raise unless X has the columns that the model was fitted with. Computes nothing."""
    from sklearn.utils.validation import validate_data

    model._require_fitted()
    X = as_matrix(X)
    empty = X._meta if is_frame(X) else np.empty((0, X.shape[1]))
    validate_data(model, empty, reset=False, skip_check_array=True)


def known_lengths(collection: Any) -> tuple[int, ...] | None:
    if is_frame(collection) or math.isnan(collection.shape[0]):
        return None
    return tuple(collection.chunks[0])


def _count_blocks(collection: Any) -> int:
    return int(collection.npartitions)


def _lengths(collection: Any) -> tuple[int, ...]:
    if is_frame(collection):
        return tuple(collection.map_partitions(len).compute())
    return known_lengths(collection) or collection.copy().compute_chunk_sizes().chunks[0]


def _pieces(collection: Any) -> list[Delayed]:
    # Left as they are, X and y share the tasks that they have in common.
    return list(np.ravel(np.array(collection.to_delayed(optimize_graph=False), dtype=object)))


def _recut(name: str, vector: Any, lengths: tuple[int, ...]) -> list[Delayed]:
    if not is_dask(vector):
        vector = np.asanyarray(vector)
    elif is_frame(vector):
        vector = vector.to_dask_array(lengths=True)
    elif known_lengths(vector) is None:
        vector = vector.copy().compute_chunk_sizes()
    if len(vector) != sum(lengths):
        raise ValueError(
            f"X has {sum(lengths)} rows but {name} has {len(vector)}: inconsistent numbers of "
            "samples."
        )
    if is_dask(vector):
        return _pieces(vector.rechunk({0: lengths}))
    ends = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [dask.delayed(vector[start:end], pure=False, traverse=False) for start, end in ends]


def map_rows(job: Callable[..., Any], X: Any, **vectors: Any) -> list[Delayed]:
    """job(X, *vectors) on each block of X's rows. None and numbers go to every block as they are.

    Rows are matched by position. Blocks whose lengths are all unknown are taken to match.
    """
    given = {name: as_rows(v) if is_dask(v) else v for name, v in vectors.items()}
    cut = {name: v for name, v in given.items() if is_dask(v) or np.ndim(v)}
    count, lengths = _count_blocks(X), known_lengths(X)
    matched = {
        name
        for name, v in cut.items()
        if is_dask(v) and _count_blocks(v) == count and known_lengths(v) == lengths
    }
    if is_frame(X) and all(name in matched and is_frame(v) for name, v in cut.items()):
        # As one expression, which reads only the columns in use and shuffles all of them alike.
        joint = X.map_partitions(
            job,
            *given.values(),
            meta=(None, object),
            enforce_metadata=False,
            align_dataframes=False,
        )
        return list(joint.to_delayed())
    if len(matched) < len(cut):
        lengths = _lengths(X)
    pieces = [
        [v] * count
        if name not in cut
        else _pieces(v)
        if name in matched
        else _recut(name, v, lengths or ())
        for name, v in given.items()
    ]
    task = dask.delayed(job, pure=False)
    return [task(*arguments) for arguments in zip(_pieces(X), *pieces, strict=True)]
