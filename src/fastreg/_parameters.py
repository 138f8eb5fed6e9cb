"""Checks of constructor parameters. Each returns the value, or says what was expected."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np

_FLAGS, _INTEGERS = (bool, np.bool_), (int, np.integer)
_NUMBERS = (float, np.floating, *_INTEGERS)


def number(
    name: str, value: Any, low: float = 0, high: float = math.inf, *, closed: str = "left"
) -> float:
    """A real number from `low` to `high`; `closed` is "left", "right", "both" or "neither"."""
    if type(value) is float and low < value < high:
        return value
    left, right = closed in ("left", "both"), closed in ("right", "both")
    if isinstance(value, _NUMBERS) and (
        low < value < high or (left and value == low) or (right and value == high)
    ):
        return float(value)
    interval = f"{'[' if left else '('}{low}, {high}{']' if right else ')'}"
    raise ValueError(f"{name} must be a number in {interval}, not {value!r}.")


def numbers(name: str, values: Any, high: float = math.inf, *, closed: str = "left") -> list[float]:
    """One number or an array of them, each from 0 to `high`."""
    return [number(name, value, 0, high, closed=closed) for value in np.ravel(values).tolist()]


def integer(name: str, value: Any, low: int | None = None) -> int:
    if isinstance(value, _INTEGERS) and (low is None or value >= low):
        return int(value)
    bound = "" if low is None else f" of at least {low}"
    raise ValueError(f"{name} must be an integer{bound}, not {value!r}.")


def flag(name: str, value: Any) -> bool:
    if isinstance(value, _FLAGS):
        return bool(value)
    raise ValueError(f"{name} must be True or False, not {value!r}.")


def choice(name: str, value: Any, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
