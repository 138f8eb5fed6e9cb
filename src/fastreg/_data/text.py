"""Judging text that stands where categories are expected."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg._data.columns import date_error
from fastreg._data.errors import ArgumentError
from fastreg._engine.warning_filters import warn

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*+\.?"
_DAYS = (
    r"\d{4}(?P<a>[-/.])\d\d?(?P=a)\d\d?",  # 2024-01-05
    r"\d\d?(?P<b>[-/.])(\d\d?|[a-z]{3})(?P=b)(\d\d){1,2}",  # 5/1/2024, 5-Jan-24
    rf"(\d\d?\.? {_MONTH}|{_MONTH} \d\d?),? \d{{4}}",  # 5 January 2024; Jan 5, 2024
)
# Possessive repeats (*+) never give back what they took, which keeps the time linear in the text.
_DATE = re.compile(
    rf"\s*+(({'|'.join(_DAYS)})([T ]\s*+\d\d?:\d\d.*+)?|\d\d?:\d\d:\d\d.*+)\s*+", re.IGNORECASE
)
_NUMBER = re.compile(
    r"\s*+[-+(\u2212]?[$€£]?\s*+[-+]?[.,]?\d[\d.,'\s]*+([eE][-+]?\d++)?\s*+[%$€£)]?\s*+"
)
# How a line that is either of those begins. Most columns have none.
_BEGINNING = re.compile(rf"\n[^\w\n]*+(\d|{_MONTH} \d)", re.IGNORECASE)
# What may stand around a level by accident. Signs such as + - # < are left out: A+ is not A.
_OUTER = " \t\r\n\u200b\ufeff.,;:!?'\"`\u2018\u2019\u201c\u201d\u00ab\u00bb\u3001\u3002"
_JUDGED_VALUES = 500  # of a column: the most common
# Text is taken as an identifier if it has more levels than the first, and than that share of rows.
_FEW_LEVELS, _DISTINCT_SHARE = 10, 0.8
_DECLARE = "If the values are categories, give the column a categorical type."


def check_text(name: Any, values: list[Any], counts: NDArray[Any]) -> None:
    """Refuses a column that is probably not meant as categories, from its distinct values."""
    texts = list(map(str, values))
    refuse_dates_and_numbers(name, texts, counts)
    if len(texts) > _FEW_LEVELS and len(texts) > _DISTINCT_SHARE * (rows := int(counts.sum())):
        raise ArgumentError(
            "X",
            f"has text that is nearly all distinct in column {name!r}: {len(texts):,} values in "
            f"{rows:,} rows, like an identifier. Drop the column, or group its values. {_DECLARE}",
        )


def _bare(text: str) -> str:
    """Without what tells two spellings of one level apart."""
    return unicodedata.normalize("NFKC", text).casefold().strip(_OUTER) or text.strip()


def check_spellings(name: Any, levels: list[Any]) -> None:
    """Warns of levels that differ only in case, Unicode form, or outer spaces or punctuation."""
    texts = [level for level in levels if type(level) is str]
    # Folding all at once is several times quicker, and clears most columns.
    folded = unicodedata.normalize("NFKC", "\0".join(texts)).casefold().split("\0")
    if len({text.strip(_OUTER) for text in folded}) == len(texts):
        return
    first: dict[str, str] = {}
    for text in texts:
        if (other := first.setdefault(_bare(text), text)) != text:
            # Two Unicode forms may look the same in print.
            alike = unicodedata.normalize("NFC", text) == unicodedata.normalize("NFC", other)
            show = ascii if alike else repr
            warn(
                f"X has both {show(other)} and {show(text)} in column {name!r}, and they count as "
                "two levels. If they are one, replace one spelling with the other."
            )
            return


def refuse_dates_and_numbers(name: Any, texts: list[str], counts: NDArray[Any]) -> None:
    """From a column's distinct values, and how many rows have each."""
    if not _BEGINNING.search("\n" + "\n".join(texts)):
        return
    common = np.argsort(-counts, kind="stable")[:_JUDGED_VALUES]
    texts, counts = [texts[k] for k in common.tolist()], counts[common]

    def mostly(pattern: re.Pattern[str]) -> list[bool] | None:
        hits = [bool(pattern.fullmatch(text)) for text in texts]
        return hits if 2 * sum(hits) > len(hits) or 2 * counts[hits].sum() > counts.sum() else None

    if mostly(_DATE):
        raise date_error(name)
    if hits := mostly(_NUMBER):
        others = "" if all(hits) else f", beside {texts[hits.index(False)]!r}"
        raise ArgumentError(
            "X",
            f"has text that is mostly numbers in column {name!r}, such as "
            f"{texts[hits.index(True)]!r}{others}. Convert it to numbers. {_DECLARE}",
        )


def find_respelling(values: list[Any], levels: Iterable[Any]) -> tuple[str, str] | None:
    """One of the first values that is another spelling of a level, and that level."""
    spellings = {_bare(level): level for level in levels if type(level) is str}
    for value in values[:_JUDGED_VALUES]:
        if type(value) is str and (level := spellings.get(_bare(value))) is not None:
            return value, level
    return None
