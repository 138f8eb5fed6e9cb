"""Several models side by side."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._inference import description
from fastreg._inference.coefficients import (
    chosen_rows,
    not_ratio_notes,
    reading_sizes,
    reason_notes,
)
from fastreg._inference.estimates import NO_ERRORS
from fastreg._inference.layout import Layout, Style, Tabular, decimals_for, numeral
from fastreg._inference.restrictions import unknown_name
from fastreg._inference.summary import Summary
from fastreg._parameters import flag, numbers

_STAR_LEVELS = (0.05, 0.01, 0.001)


def _figure(value: float, form: str) -> str:
    return "" if math.isnan(value) else format(value, form)


def _r_squared(summary: Summary, value: float, centred: bool = True) -> str:
    applies = summary._is_least_squares and summary._has_constant == centred
    return _figure(value, ".3f") if applies else ""


# A row that is empty for every model is left out.
_FIGURES: dict[str, Callable[[Summary], str]] = {
    "Observations": lambda summary: f"{summary.n_obs:,.10g}",
    "R²": lambda summary: _r_squared(summary, summary.r_squared),
    "Adjusted R²": lambda summary: _r_squared(summary, summary.adj_r_squared),
    "Uncentred R²": lambda summary: _r_squared(summary, summary.r_squared, centred=False),
    "Within R²": lambda summary: _figure(summary.within_r_squared, ".3f"),
    "Log-likelihood": lambda summary: _figure(summary.log_likelihood, ",.1f"),
    "AIC": lambda summary: _figure(summary.aic, ",.1f"),
}
# What all the models share is said once, and the rest for each.
_DESCRIPTIONS: dict[str, Callable[[Summary], str]] = {
    "Model": description.model_name,
    "Outcome": description.outcome_name,
    "Offset": description.offset_name,
    "Weights": description.weights_name,
    "Standard errors, in parentheses": description.errors_name,
}


def _row_names(summary: Summary) -> list[str]:
    return [":".join(map(str, parts)) for parts in zip(*summary._labels().values(), strict=True)]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """What `compare` returns. It prints and converts like a summary.

    Attributes
    ----------
    summaries : list of Summary
    names : list of str
        The heading of each.
    terms : list of str
        Those of all the models, in the order in which they first appear.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> fastreg.compare(fastreg.LinearRegression().fit(X, y).summary(X, y)).terms
    ['intercept', 'x0']
    """

    summaries: list[Summary]
    names: list[str]
    terms: list[str]
    _stars: bool
    _star_levels: Sequence[float] = _STAR_LEVELS  # falling
    _labels: Mapping[str, str] | None = None  # printed in place of these terms

    @property
    def _star_room(self) -> int:
        return len(self._star_levels) if self._stars else 1

    def to_frame(self, backend: Any = "pandas", level: float = 0.95, *, exp: bool = False) -> Any:
        """The models' own frames one below the other, with a column "model"."""
        parts = [
            {"model": [name] * summary.coef.size, "term": _row_names(summary)}
            | {
                "statistic" if key in ("t", "z") else key: values
                for key, values in summary._numbers(level, flag("exp", exp)).items()
            }
            | {"reason": summary.reasons.ravel().tolist()}
            for name, summary in zip(self.names, self.summaries, strict=True)
        ]
        columns = {key: np.concatenate([part[key] for part in parts]).tolist() for key in parts[0]}
        frame = nw.from_dict(columns, backend=backend)
        return frame.filter(nw.col("term").is_in(self.terms)).to_native()

    def _cells(self, terms: list[str], style: Style) -> list[list[str]]:
        """For each model, an estimate and then its error for each of the terms."""
        entries, room = [], self._star_room
        for summary in self.summaries:
            found = summary._numbers(style.level, style.exp)
            coef, errors, p = found["coef"], found["std_err"], found["p_value"]
            reasons = summary.reasons.ravel()
            rows = zip(coef, errors, reading_sizes(coef, errors, reasons), p, reasons, strict=True)
            entries.append(dict(zip(_row_names(summary), rows, strict=True)))
        shown = [own[term] for own in entries for term in terms if term in own]
        decimals = decimals_for((row[2] for row in shown), style.digits)
        columns = []
        for own in entries:
            column = []
            for term in terms:
                value, error, size, p, reason = own.get(term, (math.nan,) * 4 + ("",))
                value, error = (numeral(v, decimals, size, style.digits) for v in (value, error))
                stars = "*" * sum(p < level for level in self._star_levels) * self._stars
                # The spaces keep the decimal points of estimates and errors in line.
                column.append(value + stars.ljust(room))
                note = "" if reason == NO_ERRORS else reason
                column.append(f"({error})" + " " * (room - 1) if error else note)
            columns.append(column)
        return columns

    def _layout(self, style: Style) -> Layout:
        shown, below = style.shortened(len(self.terms))
        terms, room = self.terms[: len(shown)], " " * self._star_room
        labels = [label for term in terms for label in ((self._labels or {}).get(term, term), "")]
        estimates = list(zip(labels, *self._cells(terms, style), strict=True))
        figures = [[name, *(f(s) + room for s in self.summaries)] for name, f in _FIGURES.items()]
        effects = dict.fromkeys(name for s in self.summaries for name in s.absorbed)
        figures[:0] = [
            [f"Effects of {name}", *("yes" * (name in s.absorbed) + room for s in self.summaries)]
            for name in effects
        ]
        figures = [row for row in figures if "".join(row[1:]).strip()]
        descriptions = dict(_DESCRIPTIONS)
        if style.exp:
            descriptions["Estimates"] = lambda summary: summary._ratios()[0]
        for label, describe in descriptions.items():
            texts = list(map(describe, self.summaries))
            each = [f"{name} {text}" for name, text in zip(self.names, texts, strict=True) if text]
            if any(texts):
                below.append(f"{label}: {texts[0] if len(set(texts)) == 1 else '; '.join(each)}")
        if self._stars:
            legend = (f"{'*' * k} p < {level}" for k, level in enumerate(self._star_levels, 1))
            below.append(f"Significance: {', '.join(legend)}")
        names = [name for summary in self.summaries for name in _row_names(summary)]
        if style.exp:
            is_ratio = np.concatenate([summary._ratios()[1] for summary in self.summaries])
            below += not_ratio_notes(names, is_ratio | ~np.isin(names, terms))
        below += reason_notes(names, [r for s in self.summaries for r in s.reasons.flat])
        for note in dict.fromkeys(note for summary in self.summaries for note in summary._notes):
            owners = [
                n for n, s in zip(self.names, self.summaries, strict=True) if note in s._notes
            ]
            below.append(note if len(owners) == len(self.names) else f"{', '.join(owners)}: {note}")
        return Layout([], ["", *(n + room for n in self.names)], [estimates, figures], 1, below)


def compare(
    *summaries: Summary,
    names: Sequence[str] | None = None,
    terms: Sequence[str] | None = None,
    labels: Mapping[str, str] | None = None,
    stars: bool | Sequence[float] = True,
) -> Comparison:
    """Models side by side: each estimate above its standard error, and then measures of fit.

    Parameters
    ----------
    *summaries : Summary
    names : list of str, optional
        The columns' headings; by default (1), (2) and so on.
    terms : list of str, optional
        The rows to show, in this order; by default all. A category's name stands for its levels.
    labels : dict, optional
        What to print in place of a row's name.
    stars : bool or list of float, default=True
        Give a star for each of these levels that a p-value is below. True is 0.05, 0.01 and 0.001.

    Returns
    -------
    Comparison

    Examples
    --------
    >>> x, y = np.arange(6.0)[:, None], [1, 0, 2, 4, 9, 15]
    >>> line, curve = (fastreg.LinearRegression().fit(X, y).summary(X, y) for X in (x, x ** [1, 2]))
    >>> fastreg.compare(line, curve, names=["line", "curve"]).to_frame().shape
    (5, 9)
    """
    if not summaries or not all(isinstance(summary, Summary) for summary in summaries):
        raise TypeError(
            "compare takes summaries, each as an argument of its own. Pass what regress or "
            "model.summary(X, y) returns; for a list, write compare(*summaries)."
        )
    if names is None:
        names = [f"({k + 1})" for k in range(len(summaries))]
    if isinstance(names, str) or len(names) != len(summaries):
        raise ValueError(f"names must have a heading for each of the {len(summaries)} models.")
    rows = list(dict.fromkeys(name for summary in summaries for name in _row_names(summary)))
    labels = {term: str(label) for term, label in (labels or {}).items()}
    if unknown := [term for term in labels if term not in rows]:
        raise unknown_name(unknown[0], rows)
    if terms is not None:
        rows = chosen_rows(terms, rows)
    levels: Sequence[float] = _STAR_LEVELS
    if np.ndim(stars):
        levels = sorted(set(numbers("stars", stars, 1, closed="neither")), reverse=True)
        stars = bool(levels)
    names = list(map(str, names))
    return Comparison(list(summaries), names, rows, flag("stars", stars), levels, labels)
