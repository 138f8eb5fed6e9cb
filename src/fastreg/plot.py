"""Plots of fitted models. They need matplotlib, which the `plot` extra installs.

Each takes `ax=`, draws a new figure without it, and returns what it drew on.
"""

import inspect
import sys
from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import ndtri

import fastreg
from fastreg._data.errors import DataError
from fastreg._data.features import column_names, not_finite_error, read_features
from fastreg._data.frames import as_frame
from fastreg._data.labels import read_labels
from fastreg._data.targets import read_offset, read_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._models.base import Estimator

__all__ = ["coefficients", "convergence", "curve", "decision_boundary", "path", "residuals"]

_MOST_POINTS, _MOST_NAMES = 5000, 8


def _axes(ax: Any, rows: int = 1, columns: int = 1, **options: Any) -> Any:
    if ax is not None:
        if np.size(ax) != rows * columns:
            raise ValueError(f"This plot needs {rows * columns} axes as ax, not {np.size(ax)}.")
        return np.ravel(ax) if rows * columns > 1 else ax
    try:
        import matplotlib.pyplot as plt
    except ModuleNotFoundError:
        raise ImportError("fastreg.plot needs matplotlib: pip install matplotlib") from None
    axes = plt.subplots(rows, columns, layout="constrained", **options)[1]
    for one in np.ravel(axes):
        one.spines[["top", "right"]].set_visible(False)
    return axes


def _text(value: Any) -> str:
    """Users' names as matplotlib shows them literally, and does not hide them from a legend."""
    text = str(value).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _shown(rows: int) -> Any:
    """The rows to draw: a seeded sample where all would be a blot."""
    if rows <= _MOST_POINTS:
        return slice(None)
    return np.random.default_rng(0).choice(rows, _MOST_POINTS, replace=False)


def _dots(ax: Any, x: Array, y: Array, **options: Any) -> None:
    shown = _shown(len(x))
    style = {"s": 8 if len(x) > 500 else 18, "alpha": 0.35 if len(x) > 500 else 0.7, "lw": 0}
    ax.scatter(x[shown], y[shown], **(style | options))


def _plain_columns(model: Any, X: Any, count: int) -> tuple[Array, list[str]]:
    own = isinstance(model, Estimator)
    features = model._read_like_fit(X, sparse=False) if own else read_features(X, sparse=False)
    if features.encoding or features.matrix.shape[1] != count:
        raise ValueError(f"This plot needs a model of exactly {count} numeric column(s).")
    if not np.isfinite(features.matrix).all():
        raise not_finite_error(features)
    names = [f"x{j}" for j in range(count)] if features.names is None else features.names
    return features.matrix, [_text(name) for name in names]


def _predict_at(model: Any, X: Any, grid: Array) -> Array:
    """For new points, which the model gets in the kind of container that X is."""
    points: Any = grid
    if isinstance(model, Estimator) and not hasattr(model, "estimators_"):
        points = read_features(grid)  # the names of X have been checked already
    elif (frame := as_frame(X)) is not None and column_names(frame) is not None:
        columns = dict(zip(frame.columns, grid.T, strict=True))
        points = nw.from_dict(columns, backend=sys.modules[frame.library]).to_native()
    return model.predict(points, offset=0) if hasattr(model, "family_") else model.predict(points)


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
    ax, least = _axes(ax), min(values.min() for values in curves)
    floor = 1e-15 * abs(least) or 1e-300
    for (name, _), values in zip(named, curves, strict=True):
        steps, gaps = np.arange(1, len(values) + 1), np.maximum(values - least, floor)
        ax.loglog(steps, gaps, ".-" if len(values) < 50 else "-", label=_text(name))
    ax.set(xlabel="iteration", ylabel="loss above the least")
    ax.legend(frameon=False)
    return ax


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
    top, bottom = axes = _axes(ax, 2, 1, sharex=True, height_ratios=[2, 1], figsize=(7, 6))
    terms = np.resize(model.term_names_, coefs.shape[1])
    ranked = np.argsort(-abs(coefs).max(axis=0))
    top.plot(grid, coefs[:, ranked[_MOST_NAMES:200]], color="0.75", lw=0.8)
    for j in ranked[:_MOST_NAMES]:
        top.plot(grid, coefs[:, j], label=_text(terms[j]))
    top.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    top.set(xscale="log", ylabel="coefficient")
    mean, error = np.nanmean(scores, axis=1), np.nanstd(scores, axis=1) / np.sqrt(scores.shape[1])
    bottom.fill_between(grid, mean - error, mean + error, color="0.85")
    bottom.plot(grid, mean, color="black")
    bottom.set(xscale="log", xlabel=name, ylabel=f"validation\n{measure}")
    for one in axes:
        one.axvline(getattr(model, f"{name}_"), color="0.4", ls="--", lw=1)
    return axes


def _require_regressor(plot: str, model: Any) -> None:
    if hasattr(model, "classes_"):
        raise ValueError(f'{plot} needs a regressor; for two classes, family="binomial" is one.')


def _takes_offset(model: Any) -> bool:
    if hasattr(model, "steps"):  # a pipeline passes it to its last step
        return _takes_offset(model[-1])
    parameters = inspect.signature(model.predict).parameters.values()
    return any(p.name == "offset" or p.kind is p.VAR_KEYWORD for p in parameters)


def _standardised(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any
) -> tuple[Array, Array]:
    """The fitted values and the residuals of the rows that have weight."""
    if offset is not None and not _takes_offset(model):
        raise ValueError(f"{type(model).__name__} takes no offset. Subtract it from y.")
    if isinstance(model, Estimator):
        X = model._read_like_fit(X, sample_weight)  # a row without weight may hold any level
    if offset is not None and sample_weight is not None and np.ndim(offset) == 1:
        offset = read_offset(offset, len(offset), read_weights(sample_weight, len(offset)))
    fitted = np.squeeze(model.predict(X) if offset is None else model.predict(X, offset=offset))
    if fitted.ndim != 1:
        raise ValueError("residuals needs a model of one target, and several rows.")
    weights = read_weights(sample_weight, len(fitted))
    errors = read_targets(np.ravel(y), len(fitted), weights=weights) - fitted
    if not np.isfinite(errors).all():
        row = np.argmin(np.isfinite(errors))
        raise DataError("y", "or its fitted value is not finite", "Drop that row.", row)
    if hasattr(model, "family_"):
        errors /= np.fmax(model._fitted_family().deviation(fitted), 1e-300)
    if weights is not None:
        fitted, errors = fitted[weights > 0], (errors * np.sqrt(weights))[weights > 0]
    errors /= np.hypot.reduce(errors) / np.sqrt(len(errors)) or 1
    return fitted, errors


def residuals(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, ax: Any = None
) -> Any:
    """A regressor's residuals against its fitted values, their size, and their normal quantiles.

    They are Pearson residuals for a GLM, times the roots of the weights, and scaled to a root mean
    square of 1. The line joins their means in up to 20 equal groups.

    Parameters
    ----------
    ax : three axes, optional
    """
    _require_regressor("residuals", model)
    fitted, errors = _standardised(model, X, y, sample_weight, offset)
    axes = _axes(ax, 1, 3, figsize=(11, 3.5))
    groups = np.array_split(np.argsort(fitted), np.clip(len(fitted) // 25, 1, 20))
    for one, values, label in (
        (axes[0], errors, "residual"),
        (axes[1], abs(errors) ** 0.5, "√|residual|"),
    ):
        _dots(one, fitted, values)
        one.plot([fitted[g].mean() for g in groups], [values[g].mean() for g in groups], color="C3")
        one.set(xlabel="fitted value", ylabel=label)
    axes[0].axhline(0, color="0.4", lw=1)
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    # Even steps in the quantile thin out the middle and keep the tails.
    picks = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], 2000)))
    axes[2].axline((0, 0), slope=1, color="0.4", lw=1)
    _dots(axes[2], normal[picks], np.sort(errors)[picks])
    axes[2].set(xlabel="normal quantile", ylabel="residual")
    return axes


def coefficients(
    summary: Any, level: float = 0.95, *, intercept: bool = False, ax: Any = None
) -> Any:
    """Each coefficient with its confidence interval. Terms without an estimate are left out.

    Parameters
    ----------
    summary : what `model.summary` returns
    """
    if not hasattr(summary, "conf_int"):
        raise TypeError("coefficients needs what model.summary(X, y) returns.")
    shown = np.isfinite(np.atleast_2d(summary.coef)).any(axis=0)
    shown[len(shown) - len(summary._extra_names) :] = False
    shown[0] &= intercept or not summary._has_intercept
    if not shown.any():
        raise ValueError("Every term is aliased or separated, so there is no estimate to show.")
    coef = np.atleast_2d(summary.coef)[:, shown]
    ends = summary.conf_int(level).reshape(len(coef), -1, 2)[:, shown]
    places = np.arange(coef.shape[1])
    ax = _axes(ax, figsize=(6.4, min(1.2 + 0.22 * coef.size**0.5 * len(places) ** 0.5, 30)))
    ax.axvline(0, color="0.4", lw=1)
    for k, (values, bounds) in enumerate(zip(coef, ends, strict=True)):
        label = _text(summary.classes[k + 1]) if len(coef) > 1 else None
        at = places + 0.6 * (k - (len(coef) - 1) / 2) / len(coef)
        ax.errorbar(values, at, xerr=abs(bounds.T - values), fmt="o", ms=4, label=label)
    ax.set_yticks(places, [_text(term) for term in np.array(summary.terms, object)[shown]])
    ax.set(
        ylim=(len(places) - 0.5, -0.5), xlabel=f"coefficient, with its {100 * level:g}% interval"
    )
    if len(coef) > 1:
        ax.legend(title=f"against {_text(summary.classes[0])}", frameon=False)
    return ax


def _band(model: Any, x: Array, y: Array, weights: Any, line: Array, level: float) -> Array | None:
    """The ends of a confidence interval at each point of `line`, if the model has one."""
    if isinstance(model, fastreg.LocallyWeightedRegression):
        values, errors = model.predict(read_features(line[:, None]), return_std=True)
        return values[:, None] + np.outer(errors, ndtri([(1 - level) / 2, (1 + level) / 2]))
    if (
        not isinstance(model, (fastreg.LinearRegression, fastreg.PolynomialRegression))
        or model._is_penalised()
        or (getattr(model, "positive", False) and not np.all(model.coef_))
    ):
        return None
    degree, weights = getattr(model, "degree", 1), read_weights(weights, len(y))
    counts = weights is None or np.array_equal(weights, np.rint(weights))
    n = len(y) if weights is None else weights.sum() if counts else np.count_nonzero(weights)
    if n <= degree + 1 or not np.ptp(line):
        return None
    # The same fit on Legendre polynomials, which a summary can describe.
    span = line[[0, -1]] if degree > 1 else np.array([-1, 1])
    rows, queries = (
        np.polynomial.legendre.legvander((2 * points - span.sum()) / np.ptp(span), degree)[:, 1:]
        for points in (x, line)
    )
    same = fastreg.LinearRegression(fit_intercept=getattr(model, "fit_intercept", True))
    same.fit(rows, y, weights)
    summary = same.summary(rows, y, weights, weight_type="frequency" if counts else "precision")
    return summary.predict_interval(queries, level, kind="confidence")


def curve(
    model: Any, X: Any, y: Any, sample_weight: Any = None, *, level: float = 0.95, ax: Any = None
) -> Any:
    """A regressor of one column: its data, its curve, and a pointwise confidence band.

    Local regression has a band, as do linear and polynomial regression without a penalty.
    For those, weights are counts if they are whole numbers, and otherwise precisions.
    """
    _require_regressor("curve", model)
    points, (name,) = _plain_columns(model, X, 1)
    x, target = points[:, 0], read_targets(np.ravel(y), len(points))
    line = np.linspace(x.min(), x.max(), 400, dtype=np.float64)
    ax = _axes(ax)
    _dots(ax, x, target, color="0.5")
    if (band := _band(model, x, target, sample_weight, line, level)) is not None:
        ax.fill_between(line, *band.T, alpha=0.3, lw=0)
    ax.plot(line, _predict_at(model, X, line[:, None]))
    ax.set(xlabel=name, ylabel=_text(getattr(y, "name", None) or "y"))
    return ax


def decision_boundary(model: Any, X: Any, y: Any, *, ax: Any = None) -> Any:
    """A classifier of two columns: the region of each class, under the data."""
    points, names = _plain_columns(model, X, 2)
    if not hasattr(model, "classes_"):
        raise ValueError("decision_boundary needs a fitted classifier.")
    margin = 0.05 * np.ptp(points, axis=0) + (np.ptp(points, axis=0) == 0)
    low, high = points.min(axis=0) - margin, points.max(axis=0) + margin
    mesh = np.stack(np.meshgrid(*np.linspace(low, high, 500).T), axis=-1)
    grid = mesh.reshape(-1, 2)
    regions = model.classes_.searchsorted(_predict_at(model, X, grid))
    ax = _axes(ax)
    from matplotlib.colors import to_rgba_array

    colours = to_rgba_array([f"C{k}" for k in range(len(model.classes_))], alpha=0.18)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(
        colours[regions].reshape(*mesh.shape[:2], 4), extent=extent, origin="lower", aspect="auto"
    )
    labels, codes = read_labels(y, len(points))
    shown = _shown(len(points))
    for k, label in enumerate(labels):
        rows = points[shown][codes[shown] == k]
        colour = f"C{model.classes_.searchsorted(label)}" if label in model.classes_ else "0.5"
        _dots(ax, *rows.T, color=colour, label=_text(label))
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax
