"""The levels that each group has, and the terms that they would give it if it were fitted alone.

All groups share one encoding, so that `coef_` is one array. A group's coefficient is zero for a
level that it lacks, and for its own baseline, which is the first level that it has.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastreg._data.encoding import Encoding, Rule, has_baseline, term_spans
from fastreg._data.features import Features
from fastreg._data.keys import shown_at
from fastreg._data.table import Indicators, Table
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._meta.groups.failures import unseen_level_error

# By the index of a column of X, whether [group][level] has a row of positive weight. Columns in
# which every group has every level are left out. Fitted models store this.
GroupLevels = dict[int, Array]


def _parts(X: Features) -> list[tuple[int, Any]]:
    """As `Table.parts`, also of a frame whose sparse columns made it CSC or CSR."""
    if type(X.matrix) is Table:
        return X.matrix.parts
    matrix, parts, encoding = X.matrix.tocsc(), [], X.encoding or []
    for rule, span in zip(encoding, term_spans(encoding), strict=True):
        first, width = span.start, len(span)
        own = matrix[:, first : first + width]
        if rule["kind"] != "indicators":
            parts.append((first, own.toarray()[:, 0]))
        elif width:
            codes = (own @ np.arange(1, width + 1)).astype(np.int32)
            parts.append((first, Indicators(codes, np.arange(-1, width, dtype=np.int32), width)))
    return parts


def _categories(X: Features) -> Iterator[tuple[int, Rule, int, Indicators]]:
    """For each column that has indicators: its index, its rule, its first term and its codes."""
    if not X.encoding:
        return
    parts = dict(_parts(X))
    for column, (rule, span) in enumerate(zip(X.encoding, term_spans(X.encoding), strict=True)):
        if rule["kind"] == "indicators" and span:
            yield column, rule, span.start, parts[span.start]


def _cells(rule: Rule, part: Indicators, groups: Array, count: int) -> Array:
    """Each row's index in a flat table of `count` groups by the rule's levels."""
    levels = len(rule["levels"])
    dtype = np.int32 if count * levels < 2**31 else np.int64
    # Only a row without weight can have a level that the rule lacks. It counts as the first.
    level_of = np.maximum(part.level_of + has_baseline(rule), 0)
    in_order = np.array_equal(level_of, np.arange(len(level_of)))
    cells = np.multiply(groups, levels, dtype=dtype)
    return np.add(cells, part.codes if in_order else level_of.take(part.codes), cells, dtype=dtype)


def split_levels(
    X: Features, weights: Array | None, groups: Array, count: int
) -> tuple[Features, GroupLevels]:
    """X with no indicator for each group's own baseline, and the levels that the groups have."""
    found, rebased = {}, {}
    for column, rule, first, part in _categories(X):
        cells, levels = _cells(rule, part, groups, count), len(rule["levels"])
        seen = _core.count_codes(cells, weights, count * levels)[0].reshape(count, levels) > 0
        if seen.all():
            continue
        found[column] = seen
        if has_baseline(rule) and not seen[:, 0].all():
            codes = np.tile(np.arange(levels, dtype=np.int32), (count, 1))
            codes[np.arange(count), seen.argmax(axis=1)] = 0
            level_of = np.arange(-1, part.width, dtype=np.int32)
            rebased[first] = Indicators(codes.take(cells), level_of, part.width)
    if rebased:
        table = Table(len(groups), [rebased.get(first, part) for first, part in _parts(X)])
        X = X._replace(matrix=table, design=table.design)
    return X, found


def own_terms(encoding: Encoding, levels: GroupLevels, group: int) -> tuple[Encoding, Array]:
    """The encoding that a group would have alone, and the shared index of each of its terms."""
    rules, terms = list(encoding), list[int]()
    for column, (rule, span) in enumerate(zip(encoding, term_spans(encoding), strict=True)):
        if column not in levels:
            terms += span
            continue
        kept = list(itertools.compress(rule["levels"], levels[column][group]))
        own = {level: k for k, level in enumerate(kept, -has_baseline(rule))}
        rules[column] = {**rule, "levels": own}
        terms += [span[rule["levels"][level]] for level, k in own.items() if k >= 0]
    if not terms:
        # A model needs a term, so one baseline gets an indicator. Any of the shared terms will do
        # for it, since the group's coefficient is zero for them all.
        rules[0] = {**rules[0], "levels": dict.fromkeys(rules[0]["levels"], 0)}
        terms = [0]
    return rules, np.array(terms)


def has_terms(X: Features, levels: GroupLevels | None, count: int) -> Array:
    """Whether [group][term] is among that group's `own_terms`."""
    own, encoding = np.ones((count, X.matrix.shape[1]), bool), X.encoding or []
    for column, seen in (levels or {}).items():
        if has_baseline(encoding[column]):  # a level has a term if the group has an earlier one
            seen = seen[:, 1:] & np.logical_or.accumulate(seen[:, :-1], axis=1)
        own[:, term_spans(encoding)[column]] = seen
    return own


def group_terms(
    X: Features, levels: GroupLevels | None, group: int
) -> tuple[Features, Array | slice]:
    """X under the group's own encoding, and which columns of the matrix that describes."""
    if not (X.encoding and levels):
        return X, slice(None)
    encoding, terms = own_terms(X.encoding, levels, group)
    return X._replace(encoding=encoding), terms


def refuse_unseen(
    X: Features, weights: Array | None, groups: Array, levels: GroupLevels, keys: Array
) -> None:
    """Raises if a row's level has no estimate in its group. `groups` index the `keys`."""
    for column, rule, _, part in _categories(X):
        if column in levels and rule["closed"]:
            seen = levels[column]
            cells = _cells(rule, part, groups, len(seen))
            known = seen.take(cells) if weights is None else seen.take(cells) | (weights == 0)
            if not known.all():
                row = int(known.argmin())
                level = list(rule["levels"])[cells[row] % seen.shape[1]]
                raise unseen_level_error(shown_at(keys, groups[row]), rule["name"], level, row)
