"""One model used from several threads.

A fit never edits a model's `__dict__`. It builds a new one, and stores it with one assignment.
Every method that reads a fit runs on a snapshot: a second object that keeps the `__dict__` which
the model had when the call began. So readers need no lock, and `fit` needs none either. Only the
methods that continue from the current fit, such as `partial_fit`, take turns.
"""

import functools
import inspect
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from sklearn.utils import metaestimators

_Model = TypeVar("_Model")
_Method = Callable[..., Any]

# How the names of the methods begin. Properties that end in an underscore are readers too. A
# transformer applies `reader` to `transform` itself, outside the wrapper that scikit-learn adds.
_READERS = (
    "predict",
    "decision_function",
    "score",
    "summary",
    "inverse_transform",
    "get_feature_names_out",
    "estimator_for",
)
_GUARDED = (*_READERS, "partial_fit", "fit_transform")  # these two are the updaters

# The key that marks a `__dict__` whose arrays an update has begun to change in place.
OVERWRITTEN = "_overwritten"

# The locks are kept outside the models, so that none is pickled or copied. A forked child starts
# with none, as the threads that held them do not exist there.
_locks: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_locks.clear)

_guarded: weakref.WeakSet[_Method] = weakref.WeakSet()
_new = object.__new__


def _lock(model: Any) -> Any:
    return _locks.get(model) or _locks.setdefault(model, threading.RLock())


def snapshot(model: _Model) -> _Model:
    """The model with its current fit, which later fits do not replace. Nothing is copied."""
    view = _new(type(model))
    view.__dict__ = model.__dict__
    return view


def reader(method: _Method) -> _Method:
    """Makes a method see one whole fit."""

    # Both make their snapshot in line, as one-row predictions would notice the call.
    def read(self: Any, *args: Any, **kwargs: Any) -> Any:
        view = _new(type(self))
        view.__dict__ = state = self.__dict__
        result = method(view, *args, **kwargs)
        return read_again(self, *args, **kwargs) if OVERWRITTEN in state else result

    def read_x(self: Any, X: Any) -> Any:
        view = _new(type(self))
        view.__dict__ = state = self.__dict__
        result = method(view, X)
        return read_again(self, X) if OVERWRITTEN in state else result

    def read_again(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _lock(self):
            return method(snapshot(self), *args, **kwargs)

    takes_only_x = list(inspect.signature(method).parameters) == ["self", "X"]
    return functools.wraps(method)(read_x if takes_only_x else read)  # unpacking arguments is slow


def _updater(method: _Method) -> _Method:
    """Makes calls of a method on one model take turns, each starting from the last one's result."""

    @functools.wraps(method)
    def update(self: Any, *args: Any, **kwargs: Any) -> Any:
        with _lock(self):
            view = snapshot(self)
            before = view.__dict__
            result = method(view, *args, **kwargs)
            if self.__dict__ is before:  # otherwise a `fit` ended meanwhile, and counts as later
                self.__dict__ = view.__dict__
        return self if result is view else result

    return update


def guard_methods(cls: type) -> None:
    """Wraps the readers and updaters that a class defines, or inherits from a mixin."""
    for name in dir(cls):
        if name.startswith("_"):
            continue
        member = inspect.getattr_static(cls, name)
        if isinstance(member, property):
            if name.endswith("_") and member.fget and member.fget not in _guarded:
                setattr(cls, name, member.getter(_guard(reader, member.fget)))
        elif name.startswith(_GUARDED) and inspect.isfunction(member) and member not in _guarded:
            setattr(cls, name, _guard(_wrapper_for(name), member))


def available_if(check: Callable[[Any], bool]) -> Callable[[_Method], Any]:
    """scikit-learn's, for a reader or an updater, which `guard_methods` cannot reach beneath it."""
    return lambda method: metaestimators.available_if(check)(_wrapper_for(method.__name__)(method))


def _wrapper_for(name: str) -> Callable[[_Method], _Method]:
    return reader if name.startswith(_READERS) else _updater


def _guard(wrap: Callable[[_Method], _Method], method: _Method) -> _Method:
    wrapped = wrap(method)
    _guarded.add(wrapped)
    return wrapped
