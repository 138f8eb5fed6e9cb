"""The partial effect of a variable: the prediction as it changes and all else stays at its mean."""

from numbers import Real
from typing import Any

import numpy as np

from fastreg._data.features import Features, read_features
from fastreg._data.levels import written
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._formula.formula import Formula
from fastreg._inference.covariance import column_sums
from fastreg._inference.estimates import NO_ERRORS
from fastreg._inference.intervals import mean_intervals
from fastreg._inference.restrictions import squeezed, unknown_name
from fastreg._inference.summary import Summary
from fastreg._inference.terms import Sample, Variable
from fastreg.plot._drawing import literal, new_axes, require_summary, shown_rows

_GRID_POINTS = 100
_MOST_LINES = 10  # matplotlib's colours
_BY_QUANTILES = 0.1, 0.5, 0.9  # at which a numeric `by` is held
_UPRIGHT_LETTERS = 60  # in all the levels' names, beyond which they are slanted


def _find_variables(summary: Summary, name: Any, by: Any) -> list[Variable]:
    """The one on the x axis, and perhaps one that has a line for each value."""
    specification = summary._terms_specification
    known = {variable.name: variable for variable in specification.variables}
    names = [name]
    if name not in known and isinstance(specification, Formula):
        terms = {squeezed(term): own for term, own in specification._variables_by_term().items()}
        names = sorted(
            terms.get(squeezed(specification.as_named(str(name))), names),
            key=lambda n: n in known and known[n].levels is not None,
        )
    if by is not None:
        names = [*(n for n in names if n != by), by]
    if missing := [n for n in names if n not in known]:
        raise unknown_name(str(missing[0]), list(known) or ["intercept"])
    if not 1 + (by is not None) <= len(names) <= 2:
        raise ValueError("effect shows one variable, and perhaps a different one as by=.")
    return [known[n] for n in names]


class _Rows:
    """A summary's rows, whose design it averages with some variables set."""

    def __init__(self, summary: Summary, sample: Sample) -> None:
        self.specification: Any = summary._terms_specification
        self.sample, self.n_jobs = sample, summary.model.n_jobs
        rows, self.width = sample.X.matrix.shape
        weights = read_weights(sample.weights, rows)
        self.shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        self.centre = summary._estimates.centre
        self.mean = self._mean_of(sample.X)
        self.origin, self.shift = np.zeros(self.width), 0.0
        if (effects := summary._with_effects(sample, None)) is not None:
            # Absorbed effects have no errors, so only a difference from the mean row has one.
            known, self.origin = np.isfinite(effects) & (self.shares > 0), self.mean
            self.shift = float(np.average(effects[known], weights=self.shares[known]))
            self.shift += float(summary._estimates.coef[0, 1:] @ self.mean)

    def _mean_of(self, X: Features) -> Array:
        return self.centre + column_sums(X, self.centre, self.shares, self.n_jobs, self.shares)[1:]

    def numbers(self, variable: Variable) -> Array:
        """In the rows that have weight."""
        if variable.columns is None:
            values = self.specification.numbers(self.sample, variable.name)
        else:
            unit = np.eye(1, self.width, variable.columns[0])
            run, design = new_run(self.n_jobs), self.sample.X.design
            values = _core.predict(run, design, unit, np.zeros(1), "linear")[:, 0]
        return np.asarray(values, np.float64)[self.shares > 0]

    def mean_at(self, settings: list[tuple[Variable, Any]]) -> Array:
        through_terms = {v.name: value for v, value in settings if v.columns is None}
        mean = self.mean.copy()
        if through_terms:
            mean = self._mean_of(self.specification._fixed_at(self.sample, through_terms))
        for (_, levels, columns), value in settings:
            for k, column in enumerate(columns or ()):
                if column >= 0:
                    mean[column] = value if levels is None else levels[k] == value
        return mean


def _predictions(summary: Summary, means: Array, shift: float, level: float) -> tuple[Array, Array]:
    """(points, means) and the same with two ends. Both are NaN where the data leave them open."""
    X, estimates, n_jobs = read_features(means), summary._estimates, summary.model.n_jobs
    z, response = estimates.linear_predictors(X, None, n_jobs) + shift, summary.model._response()
    values = response.means(z, estimates.extras)
    values = np.where(estimates.breaks_dependence(X, n_jobs)[:, None], np.nan, values)
    if NO_ERRORS in estimates.fixed:
        return values, np.full((*values.shape, 2), np.nan)
    ends = mean_intervals(estimates, response, X, z, 0.0, summary.df_test, level, n_jobs)
    return values, ends.reshape(*values.shape, 2)


def _fixed_values(rows: _Rows, by: Variable) -> list[Any]:
    if by.levels is None:
        values = rows.numbers(by)
        distinct = np.unique(values)
        few = len(distinct) <= len(_BY_QUANTILES)
        return (
            distinct if few else np.unique(np.quantile(values, _BY_QUANTILES, method="nearest"))
        ).tolist()
    if len(by.levels) > _MOST_LINES:
        raise ValueError(f"{by.name} has {len(by.levels)} levels, too many for a line each.")
    return list(by.levels)


def _y_label(summary: Summary, several: bool) -> str:
    name = summary.outcome or "y"
    if several:
        name = f"probability of each {name}"
    elif summary.classes:
        name = f"probability that {name} is {summary.classes[-1]}"
    else:
        binomial = summary.family in ("binomial", "quasibinomial")
        name = f"probability of {name}" if binomial else f"predicted {name}"
    if summary._has_offset:
        name += " per unit of exposure" if summary.link == "log" else " at an offset of 0"
    return literal(name)


def _draw_levels(ax: Any, levels: list[Any], lines: list[tuple[Any, Array, Array]]) -> None:
    places, names = np.arange(len(levels)), [literal(written(level)) for level in levels]
    for k, (label, values, ends) in enumerate(lines):
        at = places + 0.5 * (k - (len(lines) - 1) / 2) / len(lines)
        ax.errorbar(at, values, abs(ends.T - values), fmt="o", ms=5, label=label)
    crowded = len(names) * max(map(len, names)) > _UPRIGHT_LETTERS
    ax.set_xticks(places, names, **({"rotation": 30, "ha": "right"} if crowded else {}))
    ax.set_xlim(-0.5, len(levels) - 0.5)


def _draw_curves(ax: Any, grid: Array, seen: Array, lines: list[tuple[Any, Array, Array]]) -> None:
    for label, values, ends in lines:
        (line,) = ax.plot(grid, values, label=label)
        ax.fill_between(grid, *ends.T, color=line.get_color(), alpha=0.2, lw=0)
    seen = np.unique(seen[shown_rows(len(seen))])
    ax.vlines(seen, 0, 0.02, color="0.3", alpha=0.4, lw=0.6, transform=ax.get_xaxis_transform())


def effect(
    summary: Any,
    variable: str,
    *,
    by: str | None = None,
    level: float = 0.95,
    data: Any = None,
    ax: Any = None,
) -> Any:
    """The predicted mean as one variable changes, with a pointwise confidence band.

    The variable moves in all its terms, and the linear predictor is averaged over the rows' other
    variables, at an offset of 0. Marks along the axis show where the data lie. Absorbed effects are
    held at their mean, and the band is then that of the difference from the average row.

    Parameters
    ----------
    summary : what `regress` or `model.summary` returns
    variable : str
        A column, such as "age"; or a term, such as "bs(age, df=4)" or "age:sex".
    by : str, optional
        A second variable, with a line for each level, or for a number's 10%, 50% and 90% quantiles.
    data : optional
        As for `Summary.margins`.
    """
    require_summary("effect", summary)
    first, *second = _find_variables(summary, variable, by)
    rows = _Rows(summary, summary._read(data, outcome=False))
    seen = rows.numbers(first) if first.levels is None else np.zeros(1)
    grid: Any = first.levels or np.linspace(seen.min(), seen.max(), _GRID_POINTS)
    if first.levels is None and np.isin(seen, (0, 1)).all():  # an indicator has no values between
        grid = [0, 1]
    if first.levels and all(isinstance(value, Real) for value in first.levels):
        grid = sorted(grid)  # a chosen baseline comes first among the levels
    lines: list[tuple[str, Array, Array]] = []
    for fixed in [[(one, v)] for one in second for v in _fixed_values(rows, one)] or [[]]:
        means = np.array([rows.mean_at([(first, point), *fixed]) for point in grid])
        values, ends = _predictions(summary, means - rows.origin, rows.shift, level)
        if several := values.shape[1] > 1:
            if fixed:
                raise ValueError("The classes have a line each, so effect cannot take by= too.")
            labels = [written(label) for label in summary.classes]
        else:
            labels = [f"{v:g}" if type(v) is float else written(v) for _, v in fixed] or [""]
        lines += zip(map(literal, labels), values.T, ends.swapaxes(0, 1), strict=True)
    ax = new_axes(ax)
    if isinstance(grid, np.ndarray):
        _draw_curves(ax, grid, seen, lines)
    else:
        _draw_levels(ax, grid, lines)
    ax.set(xlabel=literal(first.name), ylabel=_y_label(summary, several))
    if len(lines) > 1:
        ax.legend(title=literal(second[0].name) if second else None, edgecolor="none")
    return ax
