"""Evaluating a factor's Python expression, so that new rows get the values that the fit's would.

What a call learns at the fit is kept in a *state*, by the call's number: a transform's knots or
centre, or a summary of the rows such as x.mean().
"""

import ast
import functools
from collections.abc import Callable, Mapping
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from fastreg._formula.namespace import is_stateful
from fastreg._formula.quoting import display, identifier

CALLED = "_called_"  # before a function's name, which keeps it apart from a column of that name
_CALL = "_call_"
_LONGEST_SUMMARY = 100  # values; a longer result is data, which must not be stored

State = dict[int, Any]


class Expression(NamedTuple):
    source: str
    code: CodeType
    names: tuple[str, ...]  # of the values that it reads, in their order
    functions: tuple[str, ...]
    lags: Mapping[str, str]  # for each name that stands for a call of lag, that call


def _is_call_of(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == name


class _Rewriter(ast.NodeTransformer):
    """Sends each call through `_call_`, and turns lags into names: they need the rows that have
    missing values too, so they are evaluated beforehand."""

    def __init__(self, keep: ast.AST | None) -> None:
        self.keep, self.calls = keep, 0
        self.functions: dict[str, None] = {}
        self.names: dict[str, None] = {}
        self.lags: dict[str, str] = {}

    def visit_Name(self, node: ast.Name) -> ast.AST:
        self.names[node.id] = None
        return node

    def _visit_scope(self, node: ast.AST) -> ast.AST:
        """A call in a lambda or a comprehension runs many times, so it has no state."""
        parts = list(ast.walk(node))
        names = [part for part in parts if isinstance(part, ast.Name)]
        bound = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        bound |= {part.arg for part in parts if isinstance(part, ast.arg)}
        self.names |= {name.id: None for name in names if name.id not in bound}
        return node

    visit_Lambda = visit_ListComp = visit_SetComp = _visit_scope
    visit_DictComp = visit_GeneratorExp = _visit_scope

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if _is_call_of(node, "lag") and node is not self.keep:
            call = ast.unparse(node)
            self.lags[name := identifier(display(call))] = call
            return self.visit(ast.Name(name, ast.Load()))
        if isinstance(node.func, ast.Name):
            self.functions[node.func.id] = None
            function = ast.Name(CALLED + node.func.id, ast.Load())
        else:
            function = self.visit(node.func)
        arguments, keywords = [*map(self.visit, node.args)], [*map(self.visit, node.keywords)]
        self.calls += 1
        arguments = [ast.Constant(self.calls), function, *arguments]
        return ast.Call(ast.Name(_CALL, ast.Load()), arguments, keywords)


@functools.lru_cache(1024)
def compiled(source: str, is_lag: bool = False) -> Expression:
    tree = ast.parse(source, mode="eval")
    rewriter = _Rewriter(tree.body if is_lag else None)
    code = compile(ast.fix_missing_locations(rewriter.visit(tree)), "<formula>", "eval")
    return Expression(source, code, tuple(rewriter.names), tuple(rewriter.functions), rewriter.lags)


@functools.lru_cache(1024)
def split_category(source: str) -> tuple[str, str | None]:
    """For C(x, ...): x, and a tuple of the other arguments and a dict of the keywords, or "" if
    there are none. For another factor: itself and None."""
    call = ast.parse(source, mode="eval").body if source.startswith("C(") else None
    if not (isinstance(call, ast.Call) and _is_call_of(call, "C") and call.args):
        return source, None
    arguments = "".join(f"{ast.unparse(argument)}, " for argument in call.args[1:])
    keywords = ", ".join(f"{k.arg!r}: {ast.unparse(k.value)}" for k in call.keywords)
    options = f"({arguments}), {{{keywords}}}" if arguments or keywords else ""
    return ast.unparse(call.args[0]), options


def _is_summary(result: Any, rows: int) -> bool:
    if isinstance(result, (int, float, np.number)):
        return True
    numbers = type(result) is np.ndarray and result.ndim == 1 and result.dtype.kind in "fiu"
    return numbers and rows != len(result) <= _LONGEST_SUMMARY


def evaluate(
    expression: Expression, scope: dict[str, Any], state: State, rows: int, learning: bool
) -> Any:
    """`scope` gives its names, and its functions after CALLED."""

    def call(number: int, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if is_stateful(function):
            return function(*args, _state=state.setdefault(number, {}), **kwargs)
        if number in state:
            return state[number]
        result = function(*args, **kwargs)
        if learning and _is_summary(result, rows):
            state[number] = result
        return result

    try:
        with np.errstate(all="ignore"):  # the caller finds what is not finite, and says where
            return eval(expression.code, scope | {_CALL: call})
    except (Warning, MemoryError):
        raise
    except Exception as error:
        raise _failure(expression.source, error) from error


def _failure(source: str, error: Exception) -> ValueError:
    advice = ""
    if isinstance(error, TypeError) and "^" in source:
        advice = " For a power, write ** in place of ^."
    elif isinstance(error, TypeError) and set("&|~") & set(source):
        advice = " Put each comparison in parentheses, as in (a == 1) & (b > 0)."
    reason = str(error).rstrip(".")
    return ValueError(f"{display(source)} failed with {type(error).__name__}: {reason}.{advice}")
