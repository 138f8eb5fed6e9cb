"""From a term's factors to its columns. Products of categories stay codes."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg._data.levels import written
from fastreg._data.table import Indicators
from fastreg._data.vectors import Array
from fastreg._formula.factors import Factor, Values

_MOST_CELLS = 2**22  # of a product of categories; each has a name and a coefficient
_FEW_CELLS = 2**16  # up to which a table over all pairs of raw codes is small

# Factors to multiply, each with whether it is *reduced*: a category that leaves its baseline out.
Block = tuple[tuple[str, bool], ...]


def full_rank_blocks(
    terms: Sequence[Sequence[str]], categories: set[str], intercept: bool
) -> list[list[Block]]:
    """For each term, the blocks that span what the earlier terms do not. This is patsy's rule.

    A category's indicators span a constant and its reduced form, so a term spans one product of
    reduced categories for each subset of them. Those that are new are joined again where they can.
    """
    spanned, result = {frozenset[str]()} if intercept else set(), []
    for term in terms:
        own = [factor for factor in term if factor in categories]
        numbers = {factor: False for factor in term if factor not in categories}
        blocks: list[dict[str, bool]] = []
        for size in range(len(own) + 1):
            for subset in itertools.combinations(own, size):
                block = numbers | dict.fromkeys(subset, True)
                if frozenset(block) not in spanned:
                    spanned.add(frozenset(block))
                    blocks.append(block)
        while _join_two(blocks):
            pass
        result.append([tuple((f, block[f]) for f in term if f in block) for block in blocks])
    return result


def _join_two(blocks: list[dict[str, bool]]) -> bool:
    """B and B times a reduced category are together B times the whole category."""
    for short, long in itertools.combinations(blocks, 2):
        extra = long.items() - short.items()
        if len(long) == len(short) + 1 and len(extra) == 1 and (pair := extra.pop())[1]:
            long[pair[0]] = False
            blocks.remove(short)
            return True
    return False


def _is_indicators(factor: Factor, reduced: bool) -> bool:
    return factor["rule"] is not None and not (reduced and factor["contrasts"])


def _suffixes(factor: Factor, reduced: bool) -> list[str]:
    if factor["rule"] is None:
        return factor["suffixes"]
    if reduced and factor["contrasts"]:
        return factor["contrasts"][1]
    return [f"[{written(level)}]" for level in factor["rule"]["levels"]][reduced:]


def column_names(block: Block, factors: Mapping[str, Factor]) -> list[str]:
    """In the order of `block_parts`: levels change fastest, and earlier factors before later."""
    own = [(factors[name], reduced) for name, reduced in block]
    names = [[factor["label"] + s for s in _suffixes(factor, reduced)] for factor, reduced in own]
    if len(block) == 1:
        return names[0]
    if (cells := math.prod(map(len, names))) > _MOST_CELLS:
        label = ":".join(factor["label"] for factor, _ in own)
        raise ValueError(
            f"{label} would have {cells:,} coefficients. Merge rare levels, or absorb it: "
            f"y ~ x | {label}."
        )
    slowest_first = sorted(range(len(own)), key=lambda k: (_is_indicators(*own[k]), -k))
    places = [slowest_first.index(k) for k in range(len(own))]
    products = itertools.product(*(names[k] for k in slowest_first))
    return [":".join([product[place] for place in places]) for product in products]


def _compact(category: Indicators) -> Indicators:
    """With a code for each level, and one for none."""
    codes = (category.level_of + 1).take(category.codes)
    return Indicators(codes, np.arange(-1, category.width, dtype=np.int32), category.width)


def cross(a: Indicators, b: Indicators) -> Indicators:
    """The indicators of all pairs of levels, with those of `a` changing fastest."""
    if len(a.level_of) * len(b.level_of) > _FEW_CELLS:
        a, b = _compact(a), _compact(b)
    first, second = a.level_of[None, :], b.level_of[:, None]
    level_of = np.where((first < 0) | (second < 0), -1, first + a.width * second).ravel()
    dtype = np.min_scalar_type(len(level_of))
    codes = b.codes.astype(dtype)
    codes *= len(a.level_of)
    codes += a.codes.astype(dtype, copy=False)
    return Indicators(codes, level_of.astype(np.int32), a.width * b.width)


def _product(a: Array, b: Array) -> Array:
    with np.errstate(over="ignore"):  # the engine reports it
        return np.multiply(a, b, dtype=np.float64)


def block_parts(
    block: Block, factors: Mapping[str, Factor], values: Mapping[str, Values]
) -> list[Any]:
    """Its columns, as the parts of a `Table`."""
    cells: Indicators | None = None
    numbers: Sequence[Array] | None = None
    for name, reduced in block:
        own: Any = values[name]
        if isinstance(own, Indicators):
            if reduced and (contrasts := factors[name]["contrasts"]):
                own = [column[own.level_of].take(own.codes) for column in contrasts[0].T]
            else:
                if reduced:
                    own = Indicators(own.codes, np.maximum(own.level_of - 1, -1), own.width - 1)
                cells = own if cells is None else cross(cells, own)
                continue
        numbers = own if numbers is None else [_product(a, b) for b in own for a in numbers]
    if cells is None or numbers is None:
        return [cells] if cells is not None else list(numbers or ())
    return [cells._replace(values=np.require(v, np.float64, ["C", "A"])) for v in numbers]
