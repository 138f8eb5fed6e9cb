"""Predictions that stay in blocks until they are asked for."""

import copy
import functools
from typing import Any

import dask
import dask.array as da
import numpy as np

from fastreg._data.dask.blocks import as_matrix, check_columns, known_lengths, pair_blocks
from fastreg._data.dask.pairing import Pairing
from fastreg._data.errors import DataError
from fastreg._data.features import read_features
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn


def _output(
    model: Any,
    method: str,
    empty: Array,
    lengths: tuple[int, ...] | None,
    pairing: Pairing,
    number: int,
    *blocks: Any,
) -> Array:
    X, *vectors = pairing.match(*blocks)
    try:
        return getattr(model, method)(X, *vectors) if X.shape[0] else empty
    except DataError as error:
        if lengths:
            raise error.at_row(sum(lengths[:number]) + error.row) from None
        raise ValueError(f"In block {number} of X, counting its rows from 0: {error}") from None


def lazy_output(model: Any, method: str, X: Any, **vectors: Any) -> Any:
    """A Dask array of what the method gives for each block, by the model as it is now."""
    check_columns(model, X)
    X, model = as_matrix(X), copy.deepcopy(model)
    zeros = read_features(np.zeros((1, np.shape(model.coef_)[-1])))
    empty = getattr(model, method)(zeros, *(None if v is None else 0 for v in vectors.values()))[:0]
    inputs, pairing, order_is_open = pair_blocks(X, vectors)
    if order_is_open:
        warn(
            "X comes from a shuffle (as in merge, sort_values or set_index), which orders rows "
            "differently each time that it runs. So these predictions may not line up with the "
            "frame's rows. Fix the order first, with frame = frame.persist(), or predict inside "
            "frame.map_partitions."
        )
    job = functools.partial(_output, model, method, empty, known_lengths(X), pairing)
    task = dask.delayed(job, pure=False)
    blocks = [task(number, *block) for number, block in enumerate(inputs)]
    lengths = known_lengths(X) or (np.nan,) * len(blocks)
    return da.concatenate(
        [
            da.from_delayed(block, (length, *empty.shape[1:]), meta=empty)
            for block, length in zip(blocks, lengths, strict=True)
        ]
    )
