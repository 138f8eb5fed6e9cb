"""Making sure that each row of X meets its own y, weight and offset.

Rows are matched by position, which can go wrong in two ways. A shuffle may deliver rows in another
order each time that it runs: that shows in the task graph. And a block may hold other rows or
columns than it should: that shows in its labels.
"""

import sys
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from dask.optimization import cull

# How the keys begin in the shuffles that append rows as they arrive: on disk, and peer to peer.
# A shuffle by tasks and a rechunking always give the same order.
_UNORDERED = ("zpartd-", "shuffle-transfer-", "hash-join-transfer-")


class PairingError(ValueError):
    """The blocks of X and of another argument do not hold the same rows."""


def unordered_shuffles(graph: Mapping[Any, Any], keys: list[Any]) -> frozenset[str]:
    """The names of the shuffles that come before these keys, and leave the order of rows open."""

    def among(tasks: Mapping[Any, Any]) -> frozenset[str]:
        names = {key[0] if type(key) is tuple else key for key in tasks}
        return frozenset(n for n in names if isinstance(n, str) and n.startswith(_UNORDERED))

    return among(graph) and among(cull(dict(graph), keys)[0])


def open_order_error(name: str) -> ValueError:
    return ValueError(
        f"The rows of X and {name} cannot be matched. A shuffle (as in merge, sort_values or "
        "set_index) orders rows differently each time that it runs, and these two do not come "
        "from the same run. Take both from one Dask frame, as frame[columns] and frame[column], "
        "without .values or to_dask_array. Or fix the order first: frame = frame.persist()."
    )


class Pairing(NamedTuple):
    """What must hold of the blocks of X and of the arguments beside it. Each list has X first."""

    names: list[str]
    columns: list[list[Any] | None]  # that a Dask frame declares
    ordered_by_index: str | None  # an argument whose match with X rests on a sorted index alone

    def match(self, *blocks: Any) -> list[Any]:
        """The blocks, with their columns in the declared order. Raises unless their rows agree."""
        X = blocks[0]
        for name, block in zip(self.names[1:], blocks[1:], strict=True):
            if getattr(block, "ndim", 0):
                _check_rows(X, name, block)
        if self.ordered_by_index and not all(i.is_unique for i in _indexes(*blocks)):
            raise open_order_error(self.ordered_by_index)
        return list(map(_in_declared_order, self.names, self.columns, blocks))


def _indexes(*blocks: Any) -> list[Any]:
    pd = sys.modules.get("pandas")
    return [block.index for block in blocks if pd and isinstance(block, (pd.Series, pd.DataFrame))]


def _only_counts(index: Any) -> bool:
    """Whether an index merely numbers the rows. Dask's readers start again at 0 in each file."""
    if index.name is not None or index.dtype.kind not in "iu":
        return False
    labels = index.to_numpy()
    return bool(np.all((np.diff(labels) == 1) | (labels[1:] == 0)))


def _check_rows(X: Any, name: str, block: Any) -> None:
    if X.shape[0] != block.shape[0]:
        raise PairingError(
            f"A block of X has {X.shape[0]} rows, but that of {name} has {block.shape[0]}. Cut X "
            f"and {name} at the same rows, or take both from one Dask frame."
        )
    if len(indexes := _indexes(X, block)) < 2 or not X.shape[0]:
        return
    ours, theirs = indexes
    if ours.equals(theirs) or (_only_counts(ours) and _only_counts(theirs)):
        return
    row = next((i for i in range(len(ours)) if not ours[i : i + 1].equals(theirs[i : i + 1])), 0)
    label, other = (index[row : row + 1].tolist()[0] for index in indexes)
    raise PairingError(
        f"The row of X with the index {label!r} would be paired with the row of {name} with the "
        f"index {other!r}. Take both from one Dask frame, as frame[columns] and frame[column]. If "
        f"the positions are right, pass {name}.values."
    )


def _in_declared_order(name: str, declared: list[Any] | None, block: Any) -> Any:
    """Dask takes a frame's columns from its first file, and does not check the other files."""
    if declared is None or (found := list(block.columns)) == declared:
        return block
    if len(found) == len(declared) and set(found) == set(declared):
        return block[declared]
    odd = [column for column in declared + found if (column in found) != (column in declared)]
    raise ValueError(
        f"The blocks of {name} differ in their columns: only some have {odd}. Select the columns "
        "that all of them have, or mend the files."
    )
