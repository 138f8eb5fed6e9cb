"""Checks of a fit: its residuals, and the rows that decide it."""

import inspect
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri

from fastreg._data.errors import DataError
from fastreg._data.labels import class_indices
from fastreg._data.targets import read_offset, read_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._inference.summary import Summary
from fastreg._inference.terms import Sample
from fastreg._models.base import Estimator
from fastreg._models.ordinal import OrdinalRegression
from fastreg._problem.families import LEAST_SQUARES, Binomial
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg.plot._drawing import dots, new_axes, require_summary, shown_rows

_ROWS_IN_GROUP, _MOST_GROUPS = 25, 20  # of the line that joins the residuals' means
_NAMED_ROWS = 3
_EXTREME_ROWS = 100  # on each measure, which are drawn beside a sample of the rest


class _Residuals(NamedTuple):
    """Of the rows that have weight, times the roots of their weights."""

    fitted: Array
    deviance: Array
    pearson: Array
    name: str


def _takes_offset(model: Any) -> bool:
    if hasattr(model, "steps"):  # a pipeline passes it to its last step
        return _takes_offset(model[-1])
    parameters = inspect.signature(model.predict).parameters.values()
    return any(p.name == "offset" or p.kind is p.VAR_KEYWORD for p in parameters)


def _residuals(family: Family, y: Array, fitted: Array, weights: Array | None) -> _Residuals:
    if weights is not None:
        y, fitted, weights = y[weights > 0], fitted[weights > 0], weights[weights > 0]
    deviance = pearson = y - fitted
    if family.name != "gaussian":
        if isinstance(family, Binomial):  # a probability of 0 or 1 has no linear predictor
            fitted = np.clip(fitted, 1e-300, 1 - 2.0**-53)
        units = family.unit_deviance(y, LINKS[family.link].function(fitted))
        deviance = np.copysign(np.sqrt(np.maximum(units, 0)), pearson)
        pearson = pearson / np.fmax(family.deviation(fitted), 1e-300)
    roots = 1.0 if weights is None else np.sqrt(weights)
    name = "residual" if family.name == "gaussian" else "deviance residual"
    return _Residuals(fitted, deviance * roots, pearson * roots, name)


def _ordinal_residuals(probabilities: Array, y: Array, weights: Array | None) -> _Residuals:
    """Dunn and Smyth's: the normal quantile of a random point in the cumulative probability that
    the row's class spans. The fitted value is the expected rank of the class."""
    if weights is not None:
        probabilities, y = probabilities[weights > 0], y[weights > 0]
    own = np.arange(len(y)), y.astype(np.intp)
    within = np.random.default_rng(0).random(len(y)) * probabilities[own]
    errors = ndtri(np.clip(probabilities.cumsum(axis=1)[own] - within, 1e-16, 1 - 1e-16))
    ranks = probabilities @ np.arange(probabilities.shape[1])
    return _Residuals(ranks, errors, errors, "quantile residual")


def _family_of(model: Any) -> Family:
    if hasattr(model, "classes_"):
        if len(model.classes_) != 2 or not hasattr(model, "predict_proba"):
            raise ValueError("residuals needs a regressor, or the probabilities of two classes.")
        return Binomial("logit")
    return model._fitted_family() if hasattr(model, "family_") else LEAST_SQUARES


def _summary_residuals(summary: Summary, data: Any) -> _Residuals:
    model, sample = summary.model, summary._read(data, outcome=True)
    rows = model._summary_rows(sample, summary.classes)
    means = model._response().means(summary._predictors(sample, None), summary._estimates.extras)
    if isinstance(model, OrdinalRegression):
        return _ordinal_residuals(means, rows.y, rows.weights)
    return _residuals(_family_of(model), rows.y, means[:, -1], rows.weights)


def _model_residuals(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> _Residuals:
    if X is None or y is None:
        raise TypeError("residuals needs a model with its X and y, or a summary.")
    if offset is not None and not _takes_offset(model):
        raise ValueError(f"{type(model).__name__} takes no offset. Subtract it from y.")
    if isinstance(model, Estimator):
        X = model._read_like_fit(X, sample_weight)  # a row without weight may hold any level
    if isinstance(model, OrdinalRegression):
        rows = model._summary_rows(
            Sample(None, X, y, sample_weight, None), model._summary_classes(y)
        )
        return _ordinal_residuals(model.predict_proba(X), rows.y, rows.weights)
    family = _family_of(model)
    if offset is not None and sample_weight is not None and np.ndim(offset) == 1:
        offset = read_offset(offset, len(offset), read_weights(sample_weight, len(offset)))
    if hasattr(model, "classes_"):
        fitted = model.predict_proba(X)[:, 1]
        y = class_indices(y, model.classes_, len(fitted), read_weights(sample_weight, len(fitted)))
        y = np.where(y < 0, np.nan, y)
    else:
        fitted = np.squeeze(model.predict(X) if offset is None else model.predict(X, offset=offset))
    if fitted.ndim != 1:
        raise ValueError("residuals needs a model of one target, and several rows.")
    weights = read_weights(sample_weight, len(fitted))
    y = read_targets(np.ravel(y), len(fitted), weights=weights)
    if not np.isfinite(y - fitted).all():
        row = np.argmin(np.isfinite(y - fitted))
        raise DataError("y", "or its fitted value is not finite", "Drop that row.", row)
    return _residuals(family, y, fitted, weights)


def residuals(
    model: Any,
    X: Any = None,
    y: Any = None,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    ax: Any = None,
) -> Any:
    """Residuals against the fitted values, their size, and their normal quantiles.

    They are deviance residuals for a GLM or a logistic fit, times the roots of the weights, and
    scaled to a root mean square of 1. The lines join their means in up to 20 equal groups. For a
    GLM the first line is of Pearson residuals, since only those have a mean of zero. An ordinal
    model has randomised quantile residuals, against the expected rank of the class.

    Parameters
    ----------
    model : a regressor, an ordinal model, a classifier of two classes, or a `Summary`
    X, y, sample_weight, offset
        The data. A summary needs none or, once it has been pickled, its `data` as X.
    ax : three axes, optional
    """
    if isinstance(model, Summary):
        fitted, errors, pearson, name = _summary_residuals(model, X)
    else:
        fitted, errors, pearson, name = _model_residuals(model, X, y, sample_weight, offset)
    unit = np.hypot.reduce(errors) / np.sqrt(len(errors)) or 1
    errors, sizes = errors / unit, np.sqrt(abs(errors) / unit)
    axes = new_axes(ax, 1, 3, figsize=(11, 3.5))
    count = np.clip(len(fitted) // _ROWS_IN_GROUP, 1, _MOST_GROUPS)
    groups = np.array_split(np.argsort(fitted), count)
    for one, values, trend, label in (
        (axes[0], errors, pearson / unit, name),
        (axes[1], sizes, sizes, f"√|{name}|"),
    ):
        dots(one, fitted, values)
        one.plot([fitted[g].mean() for g in groups], [trend[g].mean() for g in groups], color="C3")
        one.set(xlabel="fitted value", ylabel=label)
    axes[0].axhline(0, color="0.4", lw=1)
    normal = ndtri((np.arange(len(errors)) + 0.5) / len(errors))
    # Even steps in the quantile thin out the middle and keep the tails.
    picks = np.unique(normal.searchsorted(np.linspace(normal[0], normal[-1], 2000)))
    axes[2].axline((0, 0), slope=1, color="0.4", lw=1)
    dots(axes[2], normal[picks], np.sort(errors)[picks])
    axes[2].set(xlabel="normal quantile", ylabel=name)
    return axes


def leverage(summary: Any, *, data: Any = None, ax: Any = None) -> Any:
    """Each row's studentised residual against its leverage, larger for a larger Cook's distance.

    The three rows with the largest distances have their positions in the data beside them. The
    dashed line is at twice the mean leverage.

    Parameters
    ----------
    summary : what `regress` or `model.summary` returns
    data : optional
        As for `Summary.influence`.
    """
    require_summary("leverage", summary)
    found = summary.influence(data=data)
    x, y, distance = found.leverage, found.studentised_residual, found.cooks_distance
    usable = np.flatnonzero(np.isfinite(y + distance))
    if not len(usable):
        raise ValueError("Every row is fitted exactly, so there are no residuals to show.")
    largest = usable[np.argsort(-distance[usable], kind="stable")[:_NAMED_ROWS]]
    # A sample of many rows must not lose the few that this plot is for.
    extremes = (
        np.argpartition(-v, min(_EXTREME_ROWS, len(v) - 1))[:_EXTREME_ROWS]
        for v in (x[usable], abs(y[usable]), distance[usable])
    )
    shown = usable[
        np.unique(np.concatenate([np.arange(len(usable))[shown_rows(len(usable))], *extremes]))
    ]
    ax = new_axes(ax)
    sizes = 6 + 150 * distance[shown] / (distance[largest[0]] or 1)
    ax.scatter(x[shown], y[shown], s=sizes, alpha=0.5, lw=0)
    ax.axhline(0, color="0.4", lw=1)
    ax.axvline(2 * np.nanmean(x), color="0.4", ls="--", lw=1)
    heights = y[largest].argsort().argsort() - (len(largest) - 1) / 2
    for row, height in zip(largest, heights, strict=True):
        label = f"row {row}: D = {distance[row]:.2g}"
        right = x[row] > x[shown].max() / 2
        ax.annotate(
            label,
            (x[row], y[row]),
            (-9 if right else 9, 11 * height),  # a line of text apart, even where rows coincide
            textcoords="offset points",
            ha="right" if right else "left",
            va="center",
            size="small",
        )
    ax.set(xlabel="leverage", ylabel="studentised residual", xlim=(0, None))
    return ax
