"""From a frame's columns to a model's terms: ranks, indicators, their names, and what is refused.

An *encoding* has a rule for each column. Fitted models store it, so it is plain lists and dicts.
"""

import itertools
from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import NDArray

from fastreg._data.columns import Coded, Column, read_column
from fastreg._data.distinct import read_levels
from fastreg._data.errors import ArgumentError, DataError
from fastreg._data.levels import EXACT_FLOATS, can_match, find_levels, plain, written
from fastreg._data.table import Indicators
from fastreg._data.text import check_spellings, check_text, find_respelling
from fastreg._engine import _core
from fastreg._engine.warning_filters import warn

_UNSEEN = -2  # in place of a level's rank or indicator


class Rule(TypedDict):
    """How one column becomes terms."""

    name: Any
    kind: str  # "number" or "indicators"; "rank" in a RankEncoder, or a model of release 0.3.0
    levels: dict[Any, int]  # each level's rank, or its indicator: -1 for the baseline
    closed: bool  # a value outside `levels` is an error


Encoding = list[Rule]


class Coding(NamedTuple):
    """What decides which levels get an indicator."""

    penalised: bool = True
    intercept: bool = True
    more_to_come: bool = False  # later batches may use the declared levels that this one lacks
    exempt: frozenset[Any] = frozenset()  # the names of the columns that have no penalty


def _missing(name: Any, row: int) -> DataError:
    advice = "Drop that row, or fill in a level such as 'unknown'."
    return DataError("X", "has a missing value", advice, row, name)


def _first_row(column: Coded, code: int, weights: NDArray[Any] | None) -> int:
    return int(np.argmax((column.codes == code) & (True if weights is None else weights > 0)))


class _Seen(NamedTuple):
    """The codes of a column that have rows of positive weight."""

    codes: NDArray[Any]
    values: list[Any]
    counts: NDArray[Any]


def _seen(name: Any, column: Coded, weights: NDArray[Any] | None) -> _Seen:
    counts, beyond = _core.count_codes(column.codes, weights, column.limit)
    if beyond is not None:
        raise _missing(name, beyond)
    codes = counts.nonzero()[0]
    values = column.values(codes)
    if set(map(type, values)) != {str}:
        values = list(map(plain, values))
    if None in values:
        raise _missing(name, _first_row(column, codes[values.index(None)], weights))
    return _Seen(codes, values, counts[codes])


def _levels(name: Any, column: Coded, seen: _Seen, coding: Coding) -> list[Any]:
    values = seen.values
    if column.kind == "text":
        check_text(name, values, seen.counts)
    check_spellings(name, values)
    if column.kind in ("text", "sorted"):
        values = sorted(values, key=str)
    elif coding.more_to_come:
        return declared_levels(column)
    return list(dict.fromkeys(values))


def declared_levels(column: Coded) -> list[Any]:
    """In their order, whether or not a row has them."""
    values = map(plain, column.values(np.arange(column.limit)))
    return [value for value in dict.fromkeys(values) if value is not None]


def learn(
    names: list[Any], columns: list[Column], weights: NDArray[Any] | None, coding: Coding
) -> tuple[Encoding, list[Any]]:
    """The encoding for a fit to these columns, and their terms under it, for `assemble`."""
    encoding, parts, has_constant = [], [], coding.intercept
    for name, column in zip(names, columns, strict=True):
        rule: Rule = {"name": plain(name), "kind": "number", "levels": {}, "closed": True}
        encoding.append(rule)
        if not isinstance(column, Coded):
            parts.append(column)
            continue
        seen = _seen(name, column, weights)
        is_free = not coding.penalised or name in coding.exempt
        first = -1 if has_constant and is_free else 0
        rule["kind"], rule["closed"], has_constant = "indicators", is_free, has_constant or is_free
        rule["levels"] = {v: k for k, v in enumerate(_levels(name, column, seen, coding), first)}
        parts.append(_terms(rule, column, seen, weights, strict=False))
    if not any(map(count_terms, encoding)):
        fault = f"has no terms to fit: each of its columns, {names}, has only one level."
        raise ArgumentError("X", fault)
    return encoding, parts


def apply(
    encoding: Encoding, columns: Iterable[Any], weights: NDArray[Any] | None, *, strict: bool
) -> list[Any]:
    """The terms of other rows. With `strict`, any unseen level of positive weight is an error."""
    parts = []
    for rule, column in zip(encoding, columns, strict=True):
        name = rule["name"]
        if rule["kind"] == "number":
            parts.append(require_numbers(name, column))
        else:
            coded = read_levels(name, column)
            parts.append(_terms(rule, coded, _seen(name, coded, weights), weights, strict=strict))
    return parts


def rank_rule(name: Any, levels: list[Any]) -> Rule:
    """For levels from the lowest to the highest."""
    return Rule(name=name, kind="rank", levels=dict(zip(levels, itertools.count())), closed=True)


def ranks(rule: Rule, native: Any) -> NDArray[Any]:
    """Each row's rank under a "rank" rule, and NaN where its value is missing."""
    column = read_levels(rule["name"], native)
    codes = np.unique(column.codes)
    codes = codes[(codes >= 0) & (codes < column.limit)]
    known = np.isin(column.codes, codes[[plain(v) is not None for v in column.values(codes)]])
    result = np.full(len(known), np.nan)
    if known.any():
        # With a weight of zero, a row may hold any level, and keeps its number in a message.
        column = column._replace(codes=np.where(known, column.codes, column.codes[known.argmax()]))
        weights = known.astype(np.float64)
        seen = _seen(rule["name"], column, weights)
        result[known] = _terms(rule, column, seen, weights, strict=False)[known]
    return result


def require_numbers(name: Any, native: Any) -> Any:
    column = read_column(name, native)
    if isinstance(column, Coded):
        raise ValueError(
            f"X has text or categories in column {name!r}, but the model was fitted to numbers "
            "there. Convert the column to numbers."
        )
    return column


def _terms(
    rule: Rule, column: Coded, seen: _Seen, weights: NDArray[Any] | None, *, strict: bool
) -> Any:
    levels = rule["levels"]
    if seen.values and type(seen.values[0]) is float:  # a rounded identifier may equal another one
        floats = [value for value in seen.values if type(value) is float]
        if abs(largest := max(floats, key=abs)) >= EXACT_FLOATS:
            _check_type(rule, largest)
    places = [levels.get(value, _UNSEEN) for value in seen.values]
    if _UNSEEN in places:
        given = column.values(seen.codes)
        places = find_levels(levels, given, _UNSEEN)
    if _UNSEEN in places:
        k = places.index(_UNSEEN)
        _check_type(rule, given[k])
        if strict or rule["closed"]:
            row = _first_row(column, seen.codes[k], weights)
            raise _unseen_error(rule, seen.values[k], row, strict)
        _warn_of_slips(rule, seen.values, places)
        places = [max(place, -1) for place in places]
    level_of = np.empty(column.limit, np.int32)
    level_of.fill(-1)
    level_of[seen.codes] = places
    if weights is not None and seen.counts.sum() < len(column.codes):
        # A known level keeps its term in rows of zero weight.
        others = np.flatnonzero(_core.count_codes(column.codes, None, column.limit)[0])
        others = np.setdiff1d(others, seen.codes, assume_unique=True)
        level_of[others] = np.maximum(find_levels(levels, column.values(others), _UNSEEN), -1)
    if rule["kind"] == "rank":
        return level_of.astype(np.float64).take(column.codes)
    return Indicators(column.codes, level_of, count_terms(rule))


def _check_type(rule: Rule, value: Any) -> None:
    """A penalised model would let a whole column of the wrong type pass as unseen."""
    if not can_match(rule["levels"], value):
        raise ArgumentError(
            "X",
            f"has {value!r} in column {rule['name']!r}, but the levels of the fit are of another "
            f"type, like {next(iter(rule['levels']))!r}. Give the column the type it had then.",
        )


def _warn_of_slips(rule: Rule, values: list[Any], places: list[int]) -> None:
    """Under a penalty an unseen level contributes zero, so a misspelt one would pass unnoticed."""
    levels = rule["levels"]
    unseen = [value for value, place in zip(values, places, strict=True) if place == _UNSEEN]
    if found := find_respelling(unseen, levels):
        slip = f"The fit saw {found[1]!r} and not the {found[0]!r}"
    elif len(unseen) == len(values) > 1:
        known = next(iter(levels))
        slip = f"The fit saw levels like {known!r}, but none of those like {unseen[0]!r}"
    else:
        return
    warn(
        f"{slip} that X has in column {rule['name']!r}. An unseen level contributes zero; if that "
        "is not meant, write the levels as they were in the fit."
    )


def _unseen_error(rule: Rule, value: Any, row: int, learning: bool) -> DataError:
    if rule["kind"] == "rank":
        why = "It has no rank among the ordered categories of the fit. Replace it, or refit."
    elif learning:
        why = (
            "The first call fixes the terms: give the column a categorical type that lists every "
            "level, from the first batch on."
        )
    else:
        why = (
            "A model without a penalty has no estimate for it. Replace it with a known level, "
            "drop the row, or refit with a penalty."
        )
    sequel = f"which the fit did not see. {why}"
    return DataError("X", f"has the level {value!r}", sequel, row, rule["name"])


def has_baseline(rule: Rule) -> bool:
    return next(iter(rule["levels"].values()), 0) < 0


def count_terms(rule: Rule) -> int:
    return len(rule["levels"]) - has_baseline(rule) if rule["kind"] == "indicators" else 1


def term_spans(encoding: Encoding) -> list[range]:
    """The terms that each column gives."""
    ends = itertools.accumulate(map(count_terms, encoding), initial=0)
    return [range(*pair) for pair in itertools.pairwise(ends)]


def source_of(encoding: Encoding, term: int) -> Any:
    """The name of the column that gives this term."""
    return [rule["name"] for rule in encoding for _ in range(count_terms(rule))][term]


def term_names(encoding: Encoding, names: Iterable[str]) -> list[str]:
    """A name for each term, given one for each column: `age`, `city[Paris]`."""
    terms = []
    for rule, name in zip(encoding, names, strict=True):
        if rule["kind"] == "indicators":
            terms += [f"{name}[{written(level)}]" for level, k in rule["levels"].items() if k >= 0]
        else:
            terms.append(name)
    return terms


def describe(encoding: Encoding, terms: list[int]) -> list[str]:
    """How a message refers to these terms, in their order."""
    labels: dict[int, str] = {}
    chosen = set(terms)
    for rule, own in zip(encoding, term_spans(encoding), strict=True):
        first, name, levels = own.start, rule["name"], list(rule["levels"])
        if rule["kind"] != "indicators":
            labels[first] = f"column {name!r}"
        elif has_baseline(rule) and len(own) > 1 and chosen.issuperset(own):
            # Where all the other levels move together, it is the baseline that stands apart.
            whole = f"the other levels of column {name!r} against its baseline {levels[0]!r}"
            labels.update(dict.fromkeys(own, whole))
        else:
            for j in chosen.intersection(own):
                term = f"{name}[{written(levels[j - first + has_baseline(rule)])}]"
                labels[j] = f"term {term!r}"
    return list(dict.fromkeys(labels[j] for j in terms))
