"""The columns whose fixed effects a fit absorbs, as a code for each row."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.columns import native_columns
from fastreg._data.encoding import term_spans
from fastreg._data.features import Features, read_features
from fastreg._data.frames import as_frame
from fastreg._data.keys import read_crossed, sort_keys
from fastreg._data.table import Table
from fastreg._data.vectors import Array


class Effect(NamedTuple):
    """Row i has the level levels[codes[i]]."""

    name: str
    codes: Array  # int32
    levels: Array  # sorted and distinct; tuples where several columns are crossed


def read_effect(name: str, columns: Sequence[Any], n_jobs: int | None) -> Effect:
    levels, codes = sort_keys(read_crossed(name, columns, n_jobs), n_jobs, name)
    return Effect(name, codes, levels)


def effect_names(absorb: Any, columns: Array | None) -> list[str]:
    """Checks a user's `absorb` against the names of the columns of the fit."""
    names = [absorb] if isinstance(absorb, str) else absorb
    if not (isinstance(names, (list, tuple)) and names and all(type(n) is str for n in names)):
        raise ValueError("absorb must be the name of a column of X, or a list of such names.")
    if columns is None:
        raise ValueError("absorb names columns, so the model must have been fitted to a frame.")
    if unknown := [name for name in names if name not in columns]:
        raise ValueError(
            f"absorb names {unknown[0]!r}, which is not a column of the X of the fit. To add an "
            "effect, put it after | in a formula for regress."
        )
    if set(names) == set(columns):
        raise ValueError("absorb names every column of X, which leaves no term for the table.")
    return list(dict.fromkeys(names))


def split_effects(
    X: Features, frame: Any, names: Array, absorbed: Collection[str]
) -> tuple[Features, dict[str, list[Any]]]:
    """X without the terms of the `absorbed` columns, and those columns of the frame that X was read
    from. `names` are those of all its columns."""
    if (source := as_frame(frame)) is None:
        raise TypeError("With absorbed effects X must be a frame, whose columns have names.")
    columns = dict(zip(source.columns, native_columns(source), strict=True))
    stays = np.array([name not in absorbed for name in names])
    widths = list(map(len, term_spans(X.encoding))) if X.encoding else 1
    terms, matrix = np.repeat(stays, widths), X.matrix
    if type(matrix) is Table:
        table = Table(len(matrix), [part for first, part in matrix.parts if terms[first]])
        rest = Features(table, table.design)
    else:
        rest = read_features(matrix[:, np.flatnonzero(terms)])
    encoding = X.encoding and list(itertools.compress(X.encoding, stays))
    rest = rest._replace(names=names[stays], encoding=encoding)
    return rest, {name: [columns[name]] for name in absorbed}
