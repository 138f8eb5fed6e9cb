"""A formula's text as its terms. formulaic parses it.

A *factor* is a column, or a Python expression of columns, as masked text. A term is a product of
factors.
"""

import functools
import itertools
import re
from collections.abc import Collection
from types import ModuleType
from typing import Any, NamedTuple

from fastreg._formula.quoting import display, identifier, mask, quote_columns

_DOT = re.compile(r"(?<![\w.)\]])\.(?![\w.])")
_RANDOM_EFFECT = re.compile(r"(?<!\w)\([^()|]*+\|")  # as R writes it: (1 | group)
_OWN_SLOPE = re.compile(r"\w+\[.*\]")  # as fixest writes it: firm[year]
_TERMINAL_COLOUR = re.compile(r"\x1b\[[\d;]*m")

Product = tuple[str, ...]


class Parsed(NamedTuple):
    outcome: Product  # one factor, or successes and failures
    terms: tuple[Product, ...]  # main effects first
    intercept: bool
    offsets: Product  # what stands in each offset(...)
    absorbed: tuple[Product, ...]  # the terms after |
    removed: Product  # names that only stand after a minus sign, which must still exist


def import_formulaic() -> ModuleType:
    try:
        import formulaic
    except ModuleNotFoundError as error:
        if error.name != "formulaic":
            raise
        raise ImportError(
            "Formulas need formulaic, which fastreg's `formula` extra installs: "
            "pip install formulaic"
        ) from None
    return formulaic


def parse(text: Any, columns: Collection[str], reserved: Collection[str]) -> Parsed:
    """A dot stands for the `columns` that are not `reserved`, the outcome or absorbed."""
    if not isinstance(text, str):
        raise TypeError(f"formula must be text, such as 'y ~ x', not {type(text).__name__}.")
    masked = mask(quote_columns(text, columns))
    parsed = _parse(masked, ("_",))
    if not _DOT.search(masked):
        return parsed
    taken = {*map(identifier, reserved), *(f for term in parsed.absorbed for f in term)}
    return _parse(masked, tuple(n for n in map(identifier, columns) if n not in taken))


def _syntax_error(masked: str, error: Exception) -> ValueError:
    reason = _TERMINAL_COLOUR.sub("", error.msg if isinstance(error, SyntaxError) else str(error))
    advice = "Put a column name that has spaces or signs in `backticks`, and arithmetic in I(...)."
    if _RANDOM_EFFECT.search(masked):
        advice = "There are no random effects. For fixed effects, write y ~ x | group."
    elif "^" in masked.partition("|")[2]:
        advice = "For an effect for each combination, write y ~ x | firm:year."
    elif "~" in masked.partition("|")[2]:
        advice = "There are no instrumental variables."
    elif "as.factor(" in masked:
        advice = "Write C(x) for a category."
    first, _, place = display(reason).partition("\n")
    return ValueError(
        f"The formula {display(masked)!r} cannot be read: {first.rstrip('.')}. {advice}{place}"
    )


def _products(part: Any) -> list[Product]:
    """Without the intercept."""
    products = []
    for term in part:
        factors = tuple(factor.expr for factor in term.factors)
        if factors == ("1",):
            continue
        if any(factor.eval_method.value == "literal" for factor in term.factors):
            raise ValueError(
                f"The term {display(':'.join(factors))} has a constant in it. Put arithmetic in "
                "I(...), as in I(2 * x)."
            )
        products.append(factors)
    return products


def _refuse_powers(tokens: list[Any]) -> None:
    """A power crosses terms, as in (a + b)**2, so that of one factor would silently be itself."""
    for base, operator, power in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (
            base.kind.value in ("name", "python")
            and operator.token in ("**", "^")
            and base.token != "."
        ):
            name = display(f"({base.token})")[1:-1]
            raise ValueError(
                f"In a formula {name}{operator.token}{power.token} is just {name}. For the power, "
                f"write I({name}**{power.token})."
            )


def _left_parts(tokens: list[Any]) -> int | None:
    """How many things + joins before the ~. None if another operator stands there: formulaic
    would read both y - z and 1 - y as removing a term."""
    left = list(itertools.takewhile(lambda token: "~" not in _operator(token), tokens))
    if any(_operator(token) not in ("", "+") for token in left):
        return None
    return sum(token.kind.value in ("name", "python", "value") for token in left)


def _operator(token: Any) -> str:
    return token.token if token.kind.value == "operator" else ""


def _refuse_differences(tokens: list[Any], used: Collection[str]) -> None:
    """A minus sign removes a term, so x - z would silently be x."""
    texts = [token.token for token in tokens]
    for operator, name in itertools.pairwise(token for token in tokens if token.token != "("):
        is_new = name.token not in used and texts.count(name.token) == 1
        if _operator(operator).endswith("-") and name.kind.value in ("name", "python") and is_new:
            label = display(f"({name.token})")[1:-1]
            raise ValueError(
                f"In a formula - {label} removes a term, but there is no such term. For a "
                f"difference, write I(x - {label})."
            )


@functools.lru_cache(256)
def _parse(masked: str, available: Product) -> Parsed:
    formulaic = import_formulaic()
    context = {"__formulaic_variables_available__": available}
    try:
        formula = formulaic.Formula(masked, _context=context)
    except (formulaic.errors.FormulaicError, SyntaxError) as error:
        raise _syntax_error(masked, error) from None
    if not hasattr(formula, "lhs"):
        raise ValueError(f"The formula {display(masked)!r} needs an outcome, as in 'y ~ x'.")
    outcome = [] if type(formula.lhs) is tuple else _products(formula.lhs)
    tokens = list(formulaic.parser.DefaultFormulaParser().get_tokens(masked))
    _refuse_powers(tokens)
    if [len(term) for term in outcome] not in ([1], [1, 1]) or _left_parts(tokens) != len(outcome):
        raise ValueError(
            "The left of a formula is one outcome, or successes + failures. Put arithmetic in "
            "I(...), as in I(y / n) or I(after - before)."
        )
    right, *after = formula.rhs if type(formula.rhs) is tuple else [formula.rhs]
    if len(after) > 1:
        raise ValueError("A formula has at most one |. Join effects with +: y ~ x | firm + year.")
    terms, absorbed = _products(right), _products(after[0]) if after else []
    if sloped := [f for term in absorbed for f in term if _OWN_SLOPE.fullmatch(f)]:
        raise ValueError(
            f"{display(sloped[0])} asks for a slope for each level, and only intercepts can be "
            "absorbed. Write the slopes before the |, as in y ~ x + C(firm):year | firm."
        )
    offsets = [t for t in terms if len(t) == 1 and t[0].startswith("offset(")]
    used = {factor for term in (*outcome, *terms, *absorbed) for factor in term}
    if repeated := [term for term in terms if term in outcome]:
        raise ValueError(f"{display(repeated[0][0])} is on both sides of the formula.")
    if not _DOT.search(masked):
        _refuse_differences(tokens, used)
    names = [token.token for token in tokens if token.kind.value == "name"]
    return Parsed(
        outcome=tuple(term[0] for term in outcome),
        terms=tuple(term for term in terms if term not in offsets),
        intercept=len(terms) < len(right),
        offsets=tuple(term[0].removeprefix("offset(")[:-1] for term in offsets),
        absorbed=tuple(absorbed),
        removed=tuple(name for name in names if name not in used and name != "."),
    )
