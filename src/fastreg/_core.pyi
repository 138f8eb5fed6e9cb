"""The C engine. Arguments are trusted: `_input` checks them first."""

from typing import Any

from numpy.typing import ArrayLike, NDArray

_Array = NDArray[Any]

class NotFinite(ArithmeticError):
    """A sum came out as NaN or infinite."""

class Run:
    """The threads and working memory of one call."""

    def __init__(self, threads: int, memory_limit: float) -> None: ...

def openmp_threads() -> int: ...
def available_isas() -> list[str]:
    """Instruction sets that this build and CPU offer, the best last."""

def current_isa() -> str: ...
def use_isa(name: str) -> None:
    """Switch kernels. No other thread may be in the engine."""

def apply_function(name: str, x: ArrayLike) -> _Array:
    """One of the vector functions of `simd/elementary.h`, for tests."""
