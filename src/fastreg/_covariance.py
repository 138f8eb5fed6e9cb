"""Summaries stored by release 0.3.0 name this class. `Summary.__setstate__` converts it."""

from typing import Any, NamedTuple


class Whitening(NamedTuple):
    mean: Any
    basis: Any
    null: Any
    rounding: float
