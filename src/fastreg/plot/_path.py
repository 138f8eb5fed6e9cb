"""Coefficients and validation scores along a grid of penalties."""

from typing import Any

import numpy as np

import fastreg
from fastreg._data.vectors import Array
from fastreg._models.base import Estimator
from fastreg.plot._drawing import literal, new_axes

_MOST_NAMES = 8


def _validation(model: Any) -> tuple[str, Array, Array, str, Any]:
    """The parameter, its grid, the scores as (grid, folds), their name, and a model to refit."""
    shared = {"fit_intercept": getattr(model, "fit_intercept", True), "n_jobs": model.n_jobs}
    if isinstance(model, fastreg.LogisticRegressionCV):
        scores = model.scores_[:, np.argmin(abs(model.l1_ratios_ - model.l1_ratio_))].T
        plain = fastreg.LogisticRegression(
            l1_ratio=model.l1_ratio_, class_weight=model.class_weight, warm_start=True, **shared
        )
        return "C", model.Cs_, scores, "score", plain
    if isinstance(model, fastreg.RidgeCV) and model.scores_.ndim == 1:
        scores = model.scores_[:, None]
        return "alpha", np.ravel(model.alphas), scores, "score", fastreg.Ridge(**shared)
    if hasattr(model, "mse_path_"):
        grids, ratio = np.atleast_2d(model.alphas_), getattr(model, "l1_ratio_", 1.0)
        ratios = np.ravel(getattr(model, "l1_ratio", 1.0))
        best = int(np.argmin(abs(ratios - ratio)))
        errors = model.mse_path_.reshape(len(ratios), grids.shape[1], -1)[best]
        plain = fastreg.ElasticNet(
            l1_ratio=ratio, positive=model.positive, warm_start=True, **shared
        )
        return "alpha", grids[min(best, len(grids) - 1)], errors, "mean squared error", plain
    raise ValueError("path needs a fitted cross-validated model that chose one penalty.")


def path(model: Any, X: Any, y: Any, sample_weight: Any = None, *, ax: Any = None) -> Any:
    """The coefficients along a cross-validated model's grid, above its validation curve.

    The band is one standard error over the folds, and the dashed line is the choice.

    Parameters
    ----------
    model : a fitted RidgeCV, LassoCV, ElasticNetCV or LogisticRegressionCV
    X, y, sample_weight
        What it was fitted with. They are fitted again at each penalty.
    ax : two axes, optional
    """
    if not isinstance(model, Estimator):
        raise TypeError("path needs one of fastreg's cross-validated models, such as LassoCV.")
    features = model._read_like_fit(X, sample_weight)
    name, grid, scores, measure, plain = _validation(model)
    order = [i for i in np.argsort(grid if name == "C" else -grid) if 0 < grid[i] < np.inf]
    if not order:
        raise ValueError(f"path needs a grid with a positive, finite {name}.")
    grid, scores = grid[order], scores[order]
    fits = (plain.set_params(**{name: value}).fit(features, y, sample_weight) for value in grid)
    coefs = np.array([np.ravel(fit.coef_) for fit in fits])
    top, bottom = axes = new_axes(ax, 2, 1, sharex=True, height_ratios=[2, 1], figsize=(7, 6))
    terms = np.resize(model.term_names_, coefs.shape[1])
    ranked = np.argsort(-abs(coefs).max(axis=0))
    top.plot(grid, coefs[:, ranked[_MOST_NAMES:200]], color="0.75", lw=0.8)
    for j in ranked[:_MOST_NAMES]:
        top.plot(grid, coefs[:, j], label=literal(terms[j]))
    top.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    top.set(xscale="log", ylabel="coefficient")
    mean, error = np.nanmean(scores, axis=1), np.nanstd(scores, axis=1) / np.sqrt(scores.shape[1])
    bottom.fill_between(grid, mean - error, mean + error, color="0.85")
    bottom.plot(grid, mean, color="black")
    bottom.set(xscale="log", xlabel=name, ylabel=f"validation\n{measure}")
    for one in axes:
        one.axvline(getattr(model, f"{name}_"), color="0.4", ls="--", lw=1)
    return axes
