"""Weights, offsets and clusters, each of which is a column's name or has a value for each row."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg._data.errors import ArgumentError, DataError
from fastreg._data.frames import as_frame
from fastreg._data.vectors import Array
from fastreg._formula.columns import Column, Source
from fastreg._formula.variables import read_result

# What the estimators' arguments are to a formula.
_ARGUMENTS = {"X": "data", "sample_weight": "weights"}


def read_argument(name: str, given: Any, data: Source) -> Column:
    if isinstance(given, str):
        if given not in data.columns and "(" in given:  # the nearest column would lose the function
            advice = "Add a column that holds its values, and pass that name."
            if name == "offset":
                advice = f"Add + offset({given}) to the formula instead."
            raise ValueError(f"{name} names a column, but {given!r} is an expression. {advice}")
        return data.read(given)
    if np.isscalar(given):
        given = np.full(data.rows, given)
    if len(getattr(given, "shape", [0])) != 1 or len(given) != data.rows:
        raise ValueError(
            f"{name} must be the name of a column, or have a value for each of the "
            f"{data.rows:,} rows of data, but its shape is {np.shape(given)}."
        )
    return read_result(name, given)


def split_clusters(clusters: Any, data: Source) -> list[Any]:
    """A name or a vector for each cluster variable."""
    if clusters is None:
        return []
    if len(getattr(clusters, "shape", ())) == 2:
        if (frame := as_frame(clusters)) is None:
            return list(np.asarray(clusters).T)
        return [frame.native[name] for name in frame.columns]
    several = isinstance(clusters, (list, tuple)) and len(clusters) != data.rows
    if several and all(isinstance(one, str) or np.ndim(one) == 1 for one in clusters):
        return list(clusters)
    return [clusters]


@contextlib.contextmanager
def in_users_terms(kept: Array | None, outcome: str) -> Iterator[None]:
    """Makes errors speak of the arguments of `regress`, and count the dropped rows too."""
    names = _ARGUMENTS | {"y": outcome}
    try:
        yield
    except DataError as error:
        row = error.row if kept is None else np.flatnonzero(kept)[error.row]
        argument = names.get(error.argument, error.argument)
        raise DataError(argument, error.fault, error.sequel, row, error.column) from None
    except ArgumentError as error:
        raise type(error)(names.get(error.argument, error.argument), error.fault) from None
