"""Checks for input that a formula can fit, but that its user hardly means."""

import re
from collections.abc import Mapping

import numpy as np
from scipy.special import logsumexp, xlogy

from fastreg._data.columns import Coded
from fastreg._data.text import refuse_dates_and_numbers
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn
from fastreg._formula.columns import Column, Source, missing_rows, used_codes
from fastreg._formula.quoting import column_name, display

# How Stata, R, SAS, databases and spreadsheets write a missing value in a column of text.
_MISSING_MARKS = frozenset(["", " ", ".", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL"])
_USES_MISSING = re.compile(r"\.(fillna|isna|notna|isnull|notnull|isnan|nan_to_num|ffill|bfill)\(")
_NAMED_AS_LOG = re.compile(r"log|ln", re.IGNORECASE)
_CLEAR_GAIN = 5  # in log-likelihood, which is a likelihood ratio of about 150
_LARGEST_LOG = 20  # of a number whose decimals survive a log and an exp


def refuse_numbers_as_text(name: str, column: Column) -> None:
    """One stray cell in a file, such as "n.a.", turns a whole column of numbers into text."""
    if isinstance(column, Coded) and column.kind == "text":
        used = used_codes(column)
        counts = np.bincount(column.codes[np.isin(column.codes, used)])[used]
        refuse_dates_and_numbers(name, list(map(str, column.values(used))), counts)


def warn_of_missing_marks(name: str, column: Column) -> None:
    """Such text may also be a true level: NA is North America."""
    if not (isinstance(column, Coded) and column.kind == "text"):
        return
    values = column.values(np.arange(column.limit))
    if _MISSING_MARKS.isdisjoint(values):
        return
    for code in (code for code, value in enumerate(values) if value in _MISSING_MARKS):
        if count := np.count_nonzero(column.codes == code):
            warn(
                f"data has the text {values[code]!r} in column {name!r}, in {count:,} of its rows, "
                "and it counts as a level. If it stands for a missing value, replace it with None "
                "to drop those rows. If it is a level, give the column a categorical type."
            )
            return


def refuse_use_of_missing(source: str, inputs: list[str], data: Source) -> None:
    """An expression sees only complete rows, so x.fillna(0) would fill in nothing."""
    if not _USES_MISSING.search(source):
        return
    for name in map(column_name, inputs):
        if name in data.columns and missing_rows(data.read(name)) is not None:
            raise ValueError(
                f"The rows that lack {name!r} are dropped before {display(source)} is computed. To "
                "keep them, compute it as a new column of data, and name that in the formula."
            )


def warn_of_lags_in_a_panel(lags: Mapping[str, object], effects: Mapping[str, object]) -> None:
    if lags and effects:
        warn(
            f"{column_name(next(iter(lags)))} comes from the rows before, also where those have "
            f"another {' or '.join(effects)}. In a panel, sort by time and make the lag a column, "
            "as with data.groupby('unit')['x'].shift(); in one time series, with data['x'].shift()."
        )


def _is_log_of_recorded_numbers(values: Array) -> bool:
    """Whether they are the logs of numbers with at most three decimals, which is no accident."""
    if values.max() > _LARGEST_LOG:
        return False
    numbers = np.exp(values)
    return np.allclose(numbers, numbers.round(3), rtol=1e-13, atol=0)


def warn_of_unlogged_exposure(name: str, offset: Array, y: Array, weights: Array | None) -> None:
    """For counts under the log link, whose offset is the column `name` as it stands.

    With exposures e and one common rate, Poisson's log-likelihood is a constant plus
    sum(w y log(e / sum(w e))). This compares e = offset with e = exp(offset).
    """
    if _NAMED_AS_LOG.search(name):
        return
    w = np.ones(len(y)) if weights is None else weights
    offset, w, events = offset[w > 0], w[w > 0], (w * y)[w > 0]
    if offset.min() < 0 or offset.max() == 0 or _is_log_of_recorded_numbers(offset):
        return
    as_exposure = xlogy(events, offset / (w * offset).sum()).sum()
    as_log = (events * (offset - logsumexp(offset, b=w))).sum()
    if as_exposure > as_log + _CLEAR_GAIN:
        warn(
            f"The offset {name!r} looks like an exposure, but an offset must be the log of one. "
            f"Write + offset(log({name})) in the formula instead. If it is a log already, put "
            "'log' in the column's name."
        )
