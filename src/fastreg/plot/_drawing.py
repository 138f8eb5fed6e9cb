"""What all plots share: new axes, literal text, and points."""

from typing import Any

import numpy as np

from fastreg._data.vectors import Array
from fastreg._inference.summary import Summary

_MOST_POINTS = 5000  # more would only make a blot, and slowly


def new_axes(ax: Any, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    if ax is not None:
        if np.size(ax) != rows * columns:
            raise ValueError(f"This plot needs {rows * columns} axes as ax, not {np.size(ax)}.")
        return np.ravel(ax) if rows * columns > 1 else ax
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError:
        raise ImportError(
            "fastreg.plot needs matplotlib, which fastreg's `plot` extra installs: "
            "pip install matplotlib"
        ) from None
    axes = plt.subplots(rows, columns, layout="constrained", **options)[1]
    for one in np.ravel(axes):
        one.spines[["top", "right"]].set_visible(False)
    return axes


def literal(value: Any) -> str:
    """Users' names as matplotlib shows them literally, and does not hide them from a legend."""
    text = str(value).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def shown_rows(rows: int) -> Any:
    """The rows to draw: a seeded sample where all would be a blot."""
    if rows <= _MOST_POINTS:
        return slice(None)
    return np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)


def dots(ax: Any, x: Array, y: Array, **options: Any) -> None:
    shown = shown_rows(len(x))
    style = {"s": 8 if len(x) > 500 else 18, "alpha": 0.35 if len(x) > 500 else 0.7, "lw": 0}
    ax.scatter(x[shown], y[shown], **(style | options))


def require_summary(plot: str, summary: Any) -> None:
    if not isinstance(summary, Summary):
        raise TypeError(f"{plot} needs what regress or model.summary(X, y) returns.")
