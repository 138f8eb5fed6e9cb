"""Rows and columns are matched by position. These notice where their labels say otherwise."""

import sys
from typing import Any

from fastreg._engine.warning_filters import warn


def check_column_order(name: str, known: list[Any] | None, labels: list[Any] | None) -> None:
    """Refuses the column labels of the fit in another order. Any others may mean the same."""
    if known and labels and known != labels and set(known) == set(labels):
        j = next(j for j, label in enumerate(labels) if label != known[j])
        raise ValueError(
            f"{name} has the column {labels[j]!r} where the fit had {known[j]!r}. The columns must "
            "be in the same order as they were in fit."
        )


def _is_reordered(index: Any, other: Any) -> bool:
    if index is other or len(index) != len(other) or index.equals(other):
        return False
    try:
        # The extremes settle most cases without a sort.
        if index.min() != other.min() or index.max() != other.max():
            return False
        return bool(index.sort_values().equals(other.sort_values()))
    except TypeError:  # labels that have no order
        return False


def check_row_order(X: Any, called: str = "X", /, **beside: Any) -> None:
    """Warns of a pandas argument that has the index of X in another order.

    It is no error, because the positions are right if one of them lost its index on the way.
    `called` is the name of X's own argument.
    """
    pd = sys.modules.get("pandas")
    if pd is None or not isinstance(X, (pd.DataFrame, pd.Series)):
        return
    for name, values in beside.items():
        if isinstance(values, (pd.Series, pd.DataFrame)) and _is_reordered(X.index, values.index):
            warn(
                f"{name} has the index of {called} in another order, but rows are matched by "
                f"position. Pass {name}.loc[{called}.index] to match them by label, or "
                f"{name}.to_numpy() if the positions are right."
            )
