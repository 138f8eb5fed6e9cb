"""A model of one or two columns, drawn over its data."""

import sys
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.polynomial.legendre import legvander
from scipy.special import ndtri

from fastreg._data.dataset import Data
from fastreg._data.features import column_names, not_finite_error, read_features
from fastreg._data.frames import as_frame
from fastreg._data.labels import read_labels
from fastreg._data.targets import read_offset, read_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._inference.summarised import Summarised
from fastreg._models.base import Estimator
from fastreg._models.least_squares import LinearRegression
from fastreg._models.local import LocallyWeightedRegression
from fastreg._models.polynomial import PolynomialRegression
from fastreg.plot._drawing import dots, literal, new_axes, shown_rows


def _plain_columns(model: Any, X: Any, count: int) -> tuple[Array, list[str]]:
    own = isinstance(model, Estimator)
    features = model._read_like_fit(X, sparse=False) if own else read_features(X, sparse=False)
    if features.encoding or features.matrix.shape[1] != count:
        raise ValueError(
            f"This plot needs a model of exactly {count} numeric column(s). To see one variable of "
            "a larger model, pass its summary to plot.effect."
        )
    if not np.isfinite(features.matrix).all():
        raise not_finite_error(features)
    names = [f"x{j}" for j in range(count)] if features.names is None else features.names
    return features.matrix, [literal(name) for name in names]


def _predict_at(model: Any, X: Any, grid: Array) -> Array:
    """For new points, which the model gets in the kind of container that X is."""
    points: Any = grid
    if isinstance(model, Estimator) and not hasattr(model, "estimators_"):
        points = read_features(grid)  # the names of X have been checked already
    elif (frame := as_frame(X)) is not None and column_names(frame) is not None:
        columns = dict(zip(frame.columns, grid.T, strict=True))
        points = nw.from_dict(columns, backend=sys.modules[frame.library]).to_native()
    return model.predict(points, offset=0) if hasattr(model, "family_") else model.predict(points)


def _summary_band(model: Any, rows: Data, points: Array, level: float) -> Array | None:
    """None if the model has no errors, or these are not the rows of its fit."""
    are_counts = rows.weights is None or np.array_equal(rows.weights, np.rint(rows.weights))
    kind = "frequency" if are_counts else "precision"
    try:
        summary = model.summary(rows.X, rows.y, rows.weights, offset=rows.offset, weight_type=kind)
        summary._require_errors("A band")
    except ValueError:
        return None
    offset = None if rows.offset is None else 0
    return summary.predict_interval(read_features(points), level, kind="confidence", offset=offset)


def _band(model: Any, data: Data, line: Array, level: float) -> Array | None:
    """The ends of a confidence interval at each point of `line`, if the model has one."""
    if isinstance(model, Summarised):
        return _summary_band(model, data, line[:, None], level)
    if isinstance(model, LocallyWeightedRegression):
        values, errors = model.predict(read_features(line[:, None]), return_std=True)
        return values[:, None] + np.outer(errors, ndtri([(1 - level) / 2, (1 + level) / 2]))
    if not isinstance(model, PolynomialRegression) or model._is_penalised() or not np.ptp(line):
        return None
    # The same fit on Legendre polynomials, which a summary can describe.
    X, points = (
        legvander(2 * (x - line[0]) / np.ptp(line) - 1, model.degree)[:, 1:]
        for x in (data.X.matrix[:, 0], line)
    )
    same = LinearRegression().fit(X, data.y, data.weights)
    return _summary_band(same, data.replace(X=read_features(X)), points, level)


def curve(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    offset: Any = None,
    level: float = 0.95,
    ax: Any = None,
) -> Any:
    """A regressor of one column: its data, its curve, and a pointwise confidence band.

    Local regression has a band. So have polynomial regression and the models with a `summary`, if
    they have no penalty and are given the rows of their fit. For those, weights are counts if they
    are whole numbers, and otherwise precisions. A GLM's curve is for an offset of 0, and with the
    log link each y is divided by its exposure, exp(offset).
    """
    if hasattr(model, "classes_"):
        raise ValueError('curve needs a regressor; for two classes, family="binomial" is one.')
    points, (name,) = _plain_columns(model, X, 1)
    x, target = points[:, 0], read_targets(np.ravel(y), len(points))
    line = np.linspace(x.min(), x.max(), 400, dtype=np.float64)
    if offset is not None and not hasattr(model, "family_"):
        raise ValueError(f"{type(model).__name__} takes no offset. Subtract it from y.")
    weights, label = read_weights(sample_weight, len(x)), literal(getattr(y, "name", None) or "y")
    rows = Data(read_features(points), target, weights, read_offset(offset, len(x), weights))
    if rows.offset is not None and model.family_["link"] == "log":
        target, label = target / np.exp(rows.offset), f"{label} per unit of exposure"
    ax = new_axes(ax)
    dots(ax, x, target, color="0.5")
    if (band := _band(model, rows, line, level)) is not None:
        ax.fill_between(line, *band.T, alpha=0.3, lw=0)
    ax.plot(line, _predict_at(model, X, line[:, None]))
    ax.set(xlabel=name, ylabel=label)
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
    ax = new_axes(ax)
    from matplotlib.colors import to_rgba_array

    colours = to_rgba_array([f"C{k}" for k in range(len(model.classes_))], alpha=0.18)
    extent = (low[0], high[0], low[1], high[1])
    ax.imshow(
        colours[regions].reshape(*mesh.shape[:2], 4), extent=extent, origin="lower", aspect="auto"
    )
    labels, codes = read_labels(y, len(points))
    shown = shown_rows(len(points))
    for k, label in enumerate(labels):
        rows = points[shown][codes[shown] == k]
        colour = f"C{model.classes_.searchsorted(label)}" if label in model.classes_ else "0.5"
        dots(ax, *rows.T, color=colour, label=literal(label))
    ax.set(xlabel=names[0], ylabel=names[1])
    ax.legend()
    return ax
