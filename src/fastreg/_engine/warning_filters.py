"""Raising warnings, and calling scikit-learn without changing the process's warning filters.

Its input checks, metrics and splitters use `warnings.catch_warnings`. Two threads that overlap in
it restore each other's filters, and leave the temporary ones in force for good. So such calls take
turns. They are mostly Python code, which would not run in parallel anyway.
"""

import functools
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from sklearn import metrics, utils

_P = ParamSpec("_P")
_T = TypeVar("_T")

_lock = threading.Lock()
# True inside such a call. It must then not wait for threads that may need a turn of their own.
has_turn = ContextVar("has_turn", default=False)


def warn(message: str | Warning, category: type[Warning] = UserWarning) -> None:
    """Warns at the line that called fastreg. Python shows a warning once for each line, so one that
    was placed in fastreg would be missing from the user's second fit."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "fastreg").split(".")[0] == "fastreg":
        frame, level = frame.f_back, level + 1  # a formula's expression has no module
    warnings.warn(message, category, stacklevel=level)


def _forget_other_threads() -> None:
    global _lock
    _lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def in_turn(function: Callable[_P, _T]) -> Callable[_P, _T]:
    """Lets one thread at a time into any of the functions that this wraps."""

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        if has_turn.get():
            return function(*args, **kwargs)
        token = has_turn.set(True)
        try:
            with _lock:
                return function(*args, **kwargs)
        finally:
            has_turn.reset(token)

    return call


check_array = in_turn(utils.check_array)
accuracy_score = in_turn(metrics.accuracy_score)
r2_score = in_turn(metrics.r2_score)
