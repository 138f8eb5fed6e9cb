"""Levels as a model stores them, and matching values to them whatever their container.

A stored level is text, a number or a truth value, so that a model opens without a frame library.
Dates, durations and intervals are stored as their text, which each library writes in its own way.
"""

import contextlib
import datetime
import re
from decimal import Decimal
from typing import Any

import numpy as np

from fastreg._data.vectors import is_missing

_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6}0*+)?)?(Z|[-+]\d\d:\d\d)?)?")
_DURATION = re.compile(r"(?:(-?\d{1,9}) days?,? \+?)?(\d\d?):(\d\d):(\d\d(?:\.\d++)?)")
_INTERVAL = re.compile(r"([(\[])([^,]++), ([^,)\]]++)([)\]])")
EXACT_FLOATS = 2**53  # up to which float64 holds every integer


def plain(value: Any) -> Any:
    """A level as it is stored. None if it is missing."""
    if type(value) in (str, int, bool):
        return value
    if is_missing(value):
        return None
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, (np.integer, np.floating, np.bool_)) and value.dtype.kind != "m":
        value = value.item()
    return value if type(value) in (bool, int, float) else str(value)


def written(level: Any) -> str:
    """A level in a term's name. One that came from float32 has only the digits of that type."""
    return str(np.float32(level) if _is_fraction(level) and _float32(level) == level else level)


def find_levels(levels: dict[Any, int], values: list[Any], unseen: int) -> list[int]:
    """What `levels` holds for each value, or else `unseen`."""
    places = [levels.get(plain(value), unseen) for value in values]
    if unseen not in places:
        return places
    by_meaning = {_meaning(level): level for level in levels}
    for k, value in enumerate(values):
        if places[k] != unseen:
            continue
        level = by_meaning.get(_meaning(own := plain(value)))
        if isinstance(value, Decimal) and level is None:  # release 0.3.0 stored its text
            level = str(value)
        elif _is_fraction(level) and _float32(level) not in (level, own):
            continue  # neither came from float32, so they are different numbers
        places[k] = levels.get(level, unseen)
    return places


def can_match(levels: dict[Any, int], value: Any) -> bool:
    """Whether a value of this type could be one of the levels. Text can spell any but a number."""
    own = plain(value)
    if isinstance(value, str):
        return any(isinstance(level, str) for level in levels)
    if isinstance(own, str):
        kind = _kind(_meaning(own))
        return any(isinstance(level, str) and _kind(_meaning(level)) == kind for level in levels)
    if type(own) is float and abs(own) >= EXACT_FLOATS:  # it may be an identifier, rounded
        return any(type(level) is float for level in levels)
    return not all(isinstance(level, str) for level in levels)


def _kind(meaning: Any) -> tuple[type, bool]:
    return type(meaning), getattr(meaning, "tzinfo", None) is None


def _is_fraction(level: Any) -> bool:
    return type(level) is float and 0 < level % 1 < 1


def _float32(number: Any) -> float:
    return float(np.float32(number))


def _meaning(level: Any) -> Any:
    """A key that is the same however the level was written, as a date is by pandas or Polars."""
    if _is_fraction(level):
        return "fraction", _float32(level)
    if type(level) is not str:
        return level
    if _DATE.fullmatch(level):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(level)
    if parts := _DURATION.fullmatch(level):
        days, hours, minutes, seconds = map(float, parts.groups("0"))
        return datetime.timedelta(days, seconds, hours=hours, minutes=minutes)
    if parts := _INTERVAL.fullmatch(level):
        return parts[1], _end_point(parts[2]), _end_point(parts[3]), parts[4]
    return level


def _end_point(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return _meaning(text)
