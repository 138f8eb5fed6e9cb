"""The penalty on each coefficient, and its bounds."""

import difflib
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._parameters import number


class Penalty(NamedTuple):
    """The sum over the slopes b of factor * (l1 * |b| + l2 * b**2 / 2), with lower <= b <= upper.

    The arrays have an entry for each column. None stands for factors of 1, or for no bound.
    """

    l1: float = 0.0
    l2: Any = 0.0  # a float; for least squares perhaps a list, with one for each target
    for_sum: bool = False  # it is added to the weighted sum of the loss, not to its mean
    factor: Array | None = None
    lower: Array | None = None
    upper: Array | None = None
    firth: bool = False  # in place of all that, -log det(information) / 2 on the summed loss

    @property
    def is_bounded(self) -> bool:
        return self.lower is not None or self.upper is not None

    @property
    def is_smooth(self) -> bool:
        return not self.l1 and self.lower is None and self.upper is None

    def at(self, alpha: float, l1_ratio: float) -> "Penalty":
        """With another strength, of which this share is L1."""
        return self._replace(l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio))

    def times(self, alpha: float) -> "Penalty":
        return self._replace(l1=alpha * self.l1, l2=alpha * self.l2)

    def on_bound(self, slopes: Array) -> Array:
        """Whether each slope is on one of its bounds, or beyond it."""
        lower = -math.inf if self.lower is None else self.lower
        return (slopes <= lower) | (slopes >= (math.inf if self.upper is None else self.upper))

    def value(self, slopes: Array) -> float:
        factor = 1 if self.factor is None else self.factor
        parts = self.l1 * np.abs(slopes) + (math.sqrt(self.l2) * slopes) ** 2 / 2
        return float(np.sum(factor * parts))


def elastic_net(alpha: Any, l1_ratio: Any) -> Penalty:
    """From those two parameters, which it checks."""
    alpha, l1_ratio = number("alpha", alpha), number("l1_ratio", l1_ratio, 0, 1, closed="both")
    return Penalty(alpha * l1_ratio, alpha * (1 - l1_ratio))


def _by_name(argument: str, given: Any, X: Features) -> Iterator[tuple[str, list[int], Any]]:
    """For each entry of a dict: how messages name it, its terms, and its value. A column's entry
    comes before those of its terms, so that theirs overrule it."""
    known, entries = X.terms_by_name(), []
    for key, value in given.items():
        if (terms := known.get(key)) is None:
            near = difflib.get_close_matches(str(key), [n for n in known if isinstance(n, str)], 1)
            advice = "Did you mean {!r}?" if near else "Its terms have names like {!r}."
            raise ValueError(
                f"{argument} names {key!r}, which is no column or term of X. "
                + advice.format(next(iter(near or known)))
            )
        entries.append((f"{argument}[{key!r}]", terms, value))
    return iter(sorted(entries, key=lambda entry: -len(entry[1])))


def _is_named(given: Any) -> bool:
    return isinstance(given, Mapping) or hasattr(given, "reindex")  # or a pandas Series


def _per_term(argument: str, values: Any, X: Features) -> Array:
    count = X.matrix.shape[1]
    try:
        array = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{argument} must hold numbers only, not {values!r}.") from None
    if array.shape not in ((), (count,)):
        raise ValueError(
            f"{argument} has shape {array.shape}, but X has {count} terms, with one for each level "
            "of a category. Give a number for each term, or a dict by name."
        )
    return np.broadcast_to(array, count).copy()


def read_factor(given: Any, X: Features) -> Array | None:
    """From `penalty_factor`."""
    if given is None:
        return None
    if _is_named(given):
        factor = np.ones(X.matrix.shape[1])
        for name, terms, value in _by_name("penalty_factor", given, X):
            factor[terms] = number(name, value)
        return factor
    factor = _per_term("penalty_factor", given, X)
    if len(wrong := np.flatnonzero(~(np.isfinite(factor) & (factor >= 0)))):
        raise ValueError(
            f"penalty_factor is {factor[wrong[0]]} for {X.column(int(wrong[0]))}. Factors must be "
            "finite and not negative."
        )
    return factor


def unpenalised_columns(given: Any) -> frozenset[Any]:
    """The names to which `penalty_factor` gives no penalty."""
    if given is None or not _is_named(given):
        return frozenset()
    return frozenset(key for key, value in given.items() if np.all(np.equal(value, 0)))


def _pair(argument: str, given: Any) -> tuple[Any, Any]:
    """None stands for no bound."""
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != 2:
        raise ValueError(
            f"{argument} must be a pair (lower, upper), with None for no bound, not {given!r}."
        )
    lower, upper = given
    return -math.inf if lower is None else lower, math.inf if upper is None else upper


def read_bounds(given: Any, positive: bool, X: Features) -> tuple[Array | None, Array | None]:
    """The lower and the upper bounds, from `bounds` and `positive`."""
    if given is None:
        return np.zeros(X.matrix.shape[1]) if positive else None, None
    if _is_named(given):
        lower, upper = np.outer([-math.inf, math.inf], np.ones(X.matrix.shape[1]))
        for name, terms, pair in _by_name("bounds", given, X):
            ends = (number(name, end, -math.inf, closed="both") for end in _pair(name, pair))
            lower[terms], upper[terms] = ends
    else:
        lower, upper = (_per_term("bounds", ends, X) for ends in _pair("bounds", given))
    if positive:
        lower = np.maximum(lower, 0)
    if len(wrong := np.flatnonzero(~((lower <= upper) & (lower < math.inf) & (upper > -math.inf)))):
        j = int(wrong[0])
        raise ValueError(
            f"No coefficient for {X.column(j)} lies between its lower bound, {lower[j]:g}, and its "
            f"upper bound, {upper[j]:g}. Give bounds as (lower, upper)"
            f"{', and mind that positive=True is a lower bound of 0' if positive else ''}."
        )
    return (
        lower if np.isfinite(lower).any() else None,
        upper if np.isfinite(upper).any() else None,
    )
