"""Reading linear restrictions on coefficients, such as "education = 2 * experience"."""

import ast
import difflib
import re

import numpy as np

from fastreg._data.vectors import Array

_EXAMPLES = 'Write a term, or linear restrictions such as "x = 0.5" or "x + 2 * z = 0, a = b".'


def squeezed(text: str) -> str:
    """Names match whatever their spaces and backticks, which a formula may have changed."""
    return re.sub(r"[\s`]", "", text)


def unknown_name(name: str, known: list[str]) -> ValueError:
    close = difflib.get_close_matches(name, known, 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"It has terms like {known[-1]!r}."
    return ValueError(f"The model has no term or coefficient {name!r}. {hint}")


def _with_placeholders(text: str, names: list[str]) -> tuple[str, list[str]]:
    """The text as Python, with _0, _1, ... for the names that it has; and those names."""
    plain = squeezed(text)
    present = [name for name in names if squeezed(name) and squeezed(name) in plain]
    # Of names that differ only in spaces, the one that is written exactly so comes last, and wins.
    by_form = {squeezed(name): name for name in sorted(present, key=text.__contains__)}
    places = {form: k for k, form in enumerate(sorted(by_form, key=len, reverse=True))}
    pattern = rf"(?<![\w.])(?:{'|'.join(map(re.escape, places))})(?![\w.\[(:])"
    code = re.sub(pattern, lambda found: f"_{places[found[0]]}", plain) if places else plain
    rest = re.sub(pattern, " ", plain) if places else plain
    if unknown := re.search(r"(?<![\w.])[^\W\d][\w.:]*(?:\[[^]]*\])?", rest):
        raise unknown_name(unknown[0], names)
    return re.sub("=+", "==", code), [by_form[form] for form in places]


def _linear(node: ast.expr, count: int) -> Array:
    """An expression as the multiples of `count` placeholders, and then its constant."""
    match node:
        case ast.Name(name):
            return np.eye(1, count + 1, int(name[1:]))[0]
        case ast.Constant(int(value) | float(value)):
            return value * np.eye(1, count + 1, count)[0]
        case ast.UnaryOp(ast.UAdd() | ast.USub() as sign, operand):
            return _linear(operand, count) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp(first, operator, second):
            left, right = _linear(first, count), _linear(second, count)
            match operator:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not (left[:-1].any() and right[:-1].any()):
                    return left * right[-1] if left[:-1].any() else left[-1] * right
                case ast.Div() if right[-1] and not right[:-1].any():
                    return left / right[-1]
    raise SyntaxError


def read_restrictions(text: str, names: list[str]) -> tuple[list[str], Array, Array]:
    """The names that the text uses, and R and r such that it says R @ those = r.

    The text is only parsed, and never run. An expression without "=" is set to zero.
    """
    code, used = _with_placeholders(text, names)
    rows = []
    try:
        tree = ast.parse(code, mode="eval").body
        for part in tree.elts if isinstance(tree, ast.Tuple) else [tree]:
            sides = [part, ast.Constant(0)]
            if isinstance(part, ast.Compare) and {type(op) for op in part.ops} == {ast.Eq}:
                sides = [part.left, *part.comparators]
            values = [_linear(side, len(used)) for side in sides]
            rows += [values[0] - other for other in values[1:]]
    except SyntaxError:
        raise ValueError(f"{text!r} is not a linear restriction. {_EXAMPLES}") from None
    if not (rows and all(row[:-1].any() and np.isfinite(row).all() for row in rows)):
        raise ValueError(f"{text!r} restricts no coefficient. {_EXAMPLES}")
    matrix = np.array(rows)
    return used, matrix[:, :-1], -matrix[:, -1]
