"""The progress of iterative solvers."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastreg.plot._drawing import literal, new_axes


def convergence(models: Any, *, ax: Any = None) -> Any:
    """How far above the lowest loss each fit was after each iteration.

    Parameters
    ----------
    models : a model, a list of models fitted to the same problem, or a dict of them by name
    """
    if isinstance(models, Mapping):
        named = list(models.items())
    else:
        models = [models] if hasattr(models, "fit") else models
        named = [(getattr(model, "solver", type(model).__name__), model) for model in models]
    curves = [np.asarray(getattr(model, "loss_curve_", ())) for _, model in named]
    if not curves or not all(map(len, curves)):
        raise ValueError("Each model needs a loss_curve_ from an iterative solver.")
    ax, least = new_axes(ax), min(values.min() for values in curves)
    floor = 1e-15 * abs(least) or 1e-300
    for (name, _), values in zip(named, curves, strict=True):
        steps, gaps = np.arange(1, len(values) + 1), np.maximum(values - least, floor)
        ax.loglog(steps, gaps, ".-" if len(values) < 50 else "-", label=literal(name))
    ax.set(xlabel="iteration", ylabel="loss above the least")
    ax.legend(frameon=False)
    return ax
