"""A table of estimates with their errors, tests and intervals: a summary's, or its margins'."""

import math
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import stdtr, stdtrit

from fastreg._data.errors import some_of
from fastreg._data.vectors import Array
from fastreg._inference.estimates import BOUNDARY, EXPLANATIONS, NO_ERRORS
from fastreg._inference.layout import Layout, Style, Tabular, decimals_for, numeral, p_numeral
from fastreg._inference.restrictions import unknown_name
from fastreg._parameters import flag, number


def reason_notes(names: Sequence[str], reasons: Sequence[str]) -> list[str]:
    """A sentence for each reason that some of these rows have."""
    notes = []
    for reason, explanation in EXPLANATIONS.items():
        found = [name for name, own in zip(names, reasons, strict=True) if own == reason]
        if found:
            notes.append(
                f"{reason.capitalize()} ({some_of([*dict.fromkeys(found)])}): {explanation}"
            )
    return notes


def not_ratio_notes(names: Sequence[str], is_ratio: Array) -> list[str]:
    """For a table of exp(coef), whose thresholds or precision stay as they are."""
    plain = dict.fromkeys(name for name, ratio in zip(names, is_ratio, strict=True) if not ratio)
    return [f"Not exponentiated: {some_of([*plain])}"] if plain else []


def chosen_rows(terms: str | Sequence[str], rows: list[str]) -> list[str]:
    """The rows that these names stand for: a category's or a spline's name for all its own."""
    chosen = []
    for term in [terms] if isinstance(terms, str) else terms:
        levels = [row for row in rows if row.startswith(f"{term}[") and "]:" not in row]
        if term not in rows and not levels:
            raise unknown_name(term, rows)
        chosen += [term] if term in rows else levels
    return list(dict.fromkeys(chosen))


def interval(centre: Array, errors: Array, df: float, level: float) -> Array:
    """By Student's t, with a last axis for the two ends."""
    if (level := number("level", level, 0, 1, closed="neither")) < 0.5:
        raise ValueError(
            f"level is the share that an interval covers, so {level:g} would make it far too "
            f"narrow. For a significance level of {level:g}, pass level={1 - level:g}."
        )
    half = -stdtrit(df, (1 - level) / 2) * errors
    return np.stack([centre - half, centre + half], axis=-1)


def reading_sizes(coef: Array, errors: Array, reasons: Array) -> Array:
    """What each estimate must be read against: its error or, without one, itself. One on the
    boundary is often a rounded zero, so it is read like the coarsest of the others."""
    sizes = np.where(errors > 0, errors, np.abs(coef))
    others = sizes[(reasons != BOUNDARY) & (sizes > 0)]
    return np.where(reasons == BOUNDARY, others.max() if len(others) else 1, sizes)


class CoefficientTable(Tabular):
    """`coef`, `std_err` and `reasons` have an entry for each of `terms`, in a row for each of
    `_row_classes` if there are any."""

    terms: list[str]
    coef: Array
    std_err: Array
    reasons: Array
    df_test: float

    _estimate_heading = "coef"

    def _row_classes(self) -> list[Any] | None:
        raise NotImplementedError

    def _notes_around(self) -> tuple[list[str], list[str]]:
        """The lines above the table, and those below it."""
        raise NotImplementedError

    def _ratios(self) -> tuple[str, Array]:
        """The heading of exp(coef), and for each entry whether it is shown so."""
        raise NotImplementedError

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Array:
        return 2 * stdtr(self.df_test, -np.abs(self.statistic))

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals: the shape of `coef`, with a last axis for the two ends."""
        return interval(self.coef, self.std_err, self.df_test, level)

    def _labels(self) -> dict[str, list[Any]]:
        if (classes := self._row_classes()) is None:
            return {"term": self.terms}
        each = [label for label in classes for _ in self.terms]
        return {"class": each, "term": self.terms * len(classes)}

    def _numbers(self, level: float, exp: bool) -> dict[str, Array]:
        """The error of a ratio is by the delta method. Its interval is that of the coefficient."""
        coef, errors, ends = self.coef.ravel(), self.std_err.ravel(), self.conf_int(level)
        lower, upper = ends.reshape(-1, 2).T
        if exp:
            ratio = self._ratios()[1]
            with np.errstate(over="ignore", invalid="ignore"):
                coef, lower, upper = (np.where(ratio, np.exp(v), v) for v in (coef, lower, upper))
                errors = np.where(ratio, errors * coef, errors)
        return {
            "coef": coef,
            "std_err": errors,
            "t" if math.isfinite(self.df_test) else "z": self.statistic.ravel(),
            "p_value": self.p_value.ravel(),
            "lower": lower,
            "upper": upper,
        }

    def _columns(self, level: float, exp: bool) -> dict[str, Any]:
        reasons = {"reason": self.reasons.ravel().tolist()}
        return self._labels() | self._numbers(level, exp) | reasons

    def to_frame(self, backend: Any = "pandas", level: float = 0.95, *, exp: bool = False) -> Any:
        """A "pandas", "polars" or "pyarrow" table, with a row for each estimate. With `exp`, the
        estimates, errors and intervals are those of exp(coef)."""
        return nw.from_dict(self._columns(level, flag("exp", exp)), backend=backend).to_native()

    def _layout(self, style: Style) -> Layout:
        labels, numbers = self._labels(), self._numbers(style.level, style.exp)
        coef, errors, statistic, p_value, lower, upper = numbers.values()
        reasons, wanted = self.reasons.ravel().tolist(), np.arange(len(coef))
        if set(reasons) == {NO_ERRORS} and style.shortened(len(coef))[1]:
            wanted = np.flatnonzero(self.coef)  # a lasso's zeros would crowd out the rest
        first, cut = style.shortened(len(wanted))
        shown = wanted[: len(first)]
        if len(wanted) < len(coef):
            cut.append(f"{len(coef) - len(wanted):,} rows whose estimate is zero are left out.")
        sizes = reading_sizes(coef, errors, self.reasons.ravel())
        decimals, rows = decimals_for(sizes[shown], style.digits), []
        for i in shown:
            value, error, low, high = (
                numeral(column[i], decimals, sizes[i], style.digits)
                for column in (coef, errors, lower, upper)
            )
            test = numeral(statistic[i], 2, 1.0, style.digits), p_numeral(p_value[i])
            names = [str(column[i]) for column in labels.values()]
            rows.append([*names, value, error or reasons[i], *test, low, high])
        tail = 100 * (1 - style.level) / 2
        header = [*labels, self._ratios()[0] if style.exp else self._estimate_heading, "std err"]
        header += [list(numbers)[2], "p value", f"{tail:g}%", f"{100 - tail:g}%"]
        if set(reasons) == {NO_ERRORS}:
            header, rows = header[: len(labels) + 1], [row[: len(labels) + 1] for row in rows]
        above, below = self._notes_around()
        if style.exp:
            cut += not_ratio_notes(labels["term"], self._ratios()[1])
        below = [*cut, *below, *reason_notes(labels["term"], reasons)]
        return Layout(above, header, [rows], len(labels), below)
