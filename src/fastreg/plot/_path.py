"""Coefficients and validation scores along a grid of penalties."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._meta.cross_validation import CrossValidated, mean_and_error, pick
from fastreg._models.path import RegularizationPath
from fastreg._solvers.path import solve_path
from fastreg._solvers.ridge_path import ridge_path
from fastreg.plot._drawing import literal, new_axes

# What stays legible: names in the legend, lines in all, and counts of terms along the top.
_MOST_NAMES, _MOST_LINES, _COUNTS_SHOWN = 8, 200, 10
_RULES = {"min": ("best score", "--"), "1se": ("one standard error", ":")}


class _Validation(NamedTuple):
    name: str  # of the parameter
    grid: Array
    mean: Array  # a loss: less is better
    error: Array
    measure: str
    sign: int  # which turns the loss into the measure


def _validation(model: Any) -> _Validation:
    """Along the grid of the L1 share that was chosen."""
    state = vars(model)
    if "Cs_" in state:
        scores = model.scores_[:, np.argmin(abs(model.l1_ratios_ - model.l1_ratio_))]
        return _Validation("C", model.Cs_, *mean_and_error(-scores.T), "score", -1)
    if "scores_" in state:
        if model.scores_.ndim > 1:
            raise ValueError("path needs a model that chose one penalty for all its targets.")
        error = state.get("score_errors_", np.full(len(model.scores_), np.nan))
        return _Validation("alpha", np.ravel(model.alphas), -model.scores_, error, "score", -1)
    grids, ratios = np.atleast_2d(model.alphas_), np.ravel(getattr(model, "l1_ratio", 1.0))
    best = int(np.argmin(abs(ratios - state.get("l1_ratio_", 1.0))))
    losses = state[model._deviances_name].reshape(len(ratios), grids.shape[1], -1)[best]
    measure = "mean squared error" if "mse_path_" in state else "mean deviance"
    return _Validation(
        "alpha", grids[min(best, len(grids) - 1)], *mean_and_error(losses), measure, 1
    )


def _refit(model: Any, data: Data, alphas: Array) -> Array:
    """The slopes at these falling alphas, as (alphas, outputs, terms)."""
    problem = model._problem(data)
    problem = problem._replace(
        penalty=problem.penalty.at(1, getattr(model, "l1_ratio_", problem.penalty.l1))
    )
    if data.y.ndim == 1:
        return solve_path(problem, alphas, model._options()).coef[..., 1:]
    return ridge_path(problem, alphas[::-1], model.n_jobs)[::-1, :, 1:]


def _draw_coefficients(
    ax: Any, name: str, grid: Array, coef: Array, terms: list[str], best: int | None = None
) -> None:
    """`coef` is (grid, outputs, terms), and `terms` names each line. The legend has the terms that
    are largest at the `best` point of the grid, or else anywhere."""
    lines = coef.reshape(len(grid), -1)
    sizes = abs(lines).max(axis=0)
    at_best = sizes if best is None else abs(lines[best])
    ranked = np.lexsort((-sizes, -at_best))[: max(np.count_nonzero(sizes), 1)]
    ax.plot(grid, lines[:, ranked[_MOST_NAMES:_MOST_LINES]], color="0.75", lw=0.8)
    for j in ranked[:_MOST_NAMES]:
        ax.plot(grid, lines[:, j], label=literal(terms[j]))
    ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    ax.set(xscale="log", xlabel=name, ylabel="coefficient")
    shown = np.unique(np.linspace(0, len(grid) - 1, _COUNTS_SHOWN).round().astype(int))
    counts = ax.secondary_xaxis("top")
    counts.set_xticks(grid[shown], np.count_nonzero(coef[shown].any(axis=1), axis=1))
    counts.set_xticks([], minor=True)
    counts.set_xlabel("terms in use")


def _line_names(model: Any, terms: Any, outputs: int) -> list[str]:
    owners = getattr(model, "classes_", [f"target {k}" for k in range(outputs)])
    return list(terms) if outputs == 1 else [f"{term} ({one})" for one in owners for term in terms]


def _draw_path(found: RegularizationPath, ax: Any) -> Any:
    shown = found.alphas > 0
    if not shown.any():
        raise ValueError("path needs a grid with a positive alpha.")
    coef = found.coef.reshape(len(shown), -1, len(found.terms))[shown]
    ax = new_axes(ax, figsize=(7, 4.5))
    names = _line_names(found._model, found.terms, coef.shape[1])
    _draw_coefficients(ax, "alpha", found.alphas[shown], coef, names)
    return ax


def path(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    ax: Any = None,
) -> Any:
    """The coefficients along a grid of penalties, with the number of terms in use.

    A cross-validated model also gets its validation curve, with a band of one standard error over
    the folds, and a line for the choice of each rule.

    Parameters
    ----------
    model : what `regularization_path` returns, or a fitted cross-validated model
        The model may be the last step of a pipeline.
    X, y, sample_weight, offset
        What the model was fitted with. They are fitted again at each penalty. A path needs none.
    ax : one axes for a path, and two for a model, optional
    """
    if isinstance(model, RegularizationPath):
        return _draw_path(model, ax)
    before = None
    if hasattr(model, "steps"):
        before, model = model[:-1] if len(model) > 1 else None, model[-1]
    if not isinstance(model, CrossValidated):
        raise TypeError(
            "path needs the result of regularization_path, or one of fastreg's cross-validated "
            "models, such as LassoCV."
        )
    if X is None or y is None:
        raise ValueError("path needs the X and y that the model was fitted with.")
    features = model._read_like_fit(before.transform(X) if before else X, sample_weight)
    terms = model.term_names_
    if before and not hasattr(model, "feature_names_in_"):
        with contextlib.suppress(AttributeError):  # a step that cannot name its columns
            terms = before.get_feature_names_out()

    name, grid, mean, error, measure, sign = _validation(model)
    order = [i for i in np.argsort(grid if name == "C" else -grid) if 0 < grid[i] < np.inf]
    if not order:
        raise ValueError(f"path needs a grid with a positive, finite {name}.")
    rules = ["min", "1se"] if np.isfinite(error).any() else ["min"]
    chosen = {rule: grid[pick(name, grid, mean, error, rule)] for rule in rules}
    grid, mean, error = grid[order].astype(np.float64), sign * mean[order], error[order]
    data = model._data_for_fit(features, y, sample_weight, offset)
    coef = _refit(model, data, 1 / grid if name == "C" else grid)

    top, bottom = axes = new_axes(ax, 2, 1, sharex=True, height_ratios=[2, 1], figsize=(7, 6))
    names, best = _line_names(model, terms, coef.shape[1]), np.argmin(abs(grid - chosen["min"]))
    _draw_coefficients(top, "", grid, coef, names, int(best))
    bottom.fill_between(grid, mean - error, mean + error, color="0.85")
    bottom.plot(grid, mean, color="black")
    bottom.set(xscale="log", xlabel=name, ylabel=f"validation\n{measure}")
    for rule, value in chosen.items():
        label, style = _RULES[rule]
        top.axvline(value, color="0.4", ls=style, lw=1)
        bottom.axvline(value, color="0.4", ls=style, lw=1, label=label)
    bottom.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    return axes
