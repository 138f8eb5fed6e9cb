"""What the names in a formula mean when they are not columns."""

import builtins
import copy
import functools
import importlib
import sys
from collections import ChainMap
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from fastreg._formula import splines
from fastreg._formula.parsing import import_formulaic

MISSING = object()


@functools.cache
def _transforms() -> dict[str, Any]:
    supplied = import_formulaic().transforms.TRANSFORMS
    own = {"bs": splines.bs, "ns": splines.ns, "sqrt": np.sqrt, "log1p": np.log1p}
    return supplied | own | {"pd": importlib.import_module("pandas")}


def is_stateful(function: Any) -> bool:
    """Whether it takes `_state`, a dict that it fills at the fit and reads afterwards."""
    marked = getattr(function, "__is_stateful_transform__", False)
    return marked is True or function is splines.bs or function is splines.ns


def _caller_variables() -> Mapping[str, Any]:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "fastreg":
        frame = frame.f_back
    return ChainMap(frame.f_locals, frame.f_globals)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, set, frozenset):
        return all(map(_is_plain, value))
    if type(value) is dict:
        return _is_plain(list(value.items()))
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype != object
    return type(value) in (bool, int, float, str, range, type(None))


def _import_path(value: Any) -> tuple[str, str] | None:
    """A module, and the name in it that gives this value; "" for the module itself."""
    if isinstance(value, ModuleType):
        return value.__name__, ""
    name = getattr(value, "__name__", "")
    for module in getattr(value, "__module__", ""), "numpy", "scipy.special":  # ufuncs name none
        if module != "__main__" and getattr(sys.modules.get(module), name, MISSING) is value:
            return module, name
    return None


class Namespace:
    """The functions and constants of one formula, as they were at its fit.

    A pickle keeps plain values, and the import paths of modules and their functions. Anything else
    must be defined again by the code that uses the result.
    """

    def __init__(self, stored: Mapping[str, Any] | None = None) -> None:
        self._values: dict[str, Any] = dict(stored["values"]) if stored else {}
        self._imports: dict[str, tuple[str, str]] = stored["imports"] if stored else {}

    def stored(self) -> dict[str, Any]:
        values = {name: v for name, v in self._values.items() if _is_plain(v)}
        paths = {name: path for name, v in self._values.items() if (path := _import_path(v))}
        return {"values": values, "imports": self._imports | paths}

    def find(self, name: str, called: bool, remember: bool) -> Any:
        """What a name means, or MISSING. `called` says that it stands before parentheses."""
        if (called or name == "np") and name in _transforms():
            return _transforms()[name]
        if name in self._values:
            return self._values[name]
        if name in self._imports:
            module, attribute = self._imports[name]
            found = importlib.import_module(module)
            return getattr(found, attribute) if attribute else found
        value = _caller_variables().get(name, MISSING)
        if value is MISSING:
            return _transforms().get(name, getattr(builtins, name, MISSING))
        if remember:
            self._values[name] = copy.deepcopy(value) if _is_plain(value) else value
        return value
