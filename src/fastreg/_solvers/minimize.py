"""The optimisers on any Python function, with SciPy's conventions."""

import contextlib
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import OptimizeResult, OptimizeWarning

from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._engine.warning_filters import warn
from fastreg._parameters import choice, integer, number
from fastreg._solvers.options import GradientDescent, divergence_error, progress_bar

_METHODS = {
    **{name: name for name in _core.SOLVERS if name != "auto"},
    "newton-cholesky": "newton",
    "l-bfgs": "lbfgs",
    "l-bfgs-b": "lbfgs",
}
_OPTIONS = {"maxiter", "maxfun", "gtol", "ftol", "disp"}
_DIFFERENCES = (None, False, "2-point", "3-point")
_ENDINGS = {
    "converged": (0, "Converged to a minimum."),
    "iteration limit": (1, "Stopped short of a minimum after maxiter iterations."),
    "evaluation limit": (1, "Stopped short of a minimum after maxfun evaluations."),
    "stalled": (
        2,
        "No step lowers the function, but this is not a smooth minimum. Check that jac is the "
        "gradient of fun, and that fun is smooth, bounded below and not noisy here.",
    ),
    "callback": (99, "`callback` raised `StopIteration`."),
}


class _Stop(Exception):
    """Ends a search early. Its argument is shaped as the engine's result."""


def _real(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """What a user's function returned, as contiguous float64 with as many entries as `shape`."""
    array = np.asarray(value)
    if array.dtype.kind not in "fiub" or array.size != math.prod(shape):
        wanted = f"real numbers of shape {shape}" if shape else "one real number"
        got = f"{type(value).__name__} ({array.dtype}, shape {array.shape})"
        raise ValueError(f"{name} must return {wanted}, not {got}.")
    return np.ascontiguousarray(array, np.float64)


class _Function:
    """The user's callables, with their results checked and their calls counted."""

    def __init__(self, fun: Any, jac: Any, hess: Any, hessp: Any, args: tuple[Any, ...]) -> None:
        if not callable(fun):
            raise ValueError(f"fun must be callable, not {fun!r}.")
        for name, given, others in (
            ("jac", jac, (True, *_DIFFERENCES)),
            ("hess", hess, _DIFFERENCES),
            ("hessp", hessp, (None,)),
        ):
            if not (callable(given) or (isinstance(given, str | bool | None) and given in others)):
                raise ValueError(f"{name} must be callable or one of {others}, not {given!r}.")
        self.fun, self.jac, self.args = fun, jac, args
        self.hess, self.hessp = hess if callable(hess) else None, hessp
        self.has_gradient = jac is True or callable(jac)
        self.nfev = self.njev = self.nhev = 0
        self.latest: tuple[Array, Any] | None = None  # a point and its Hessian

    def evaluate(self, x: Array) -> tuple[float, Array | None]:
        self.nfev += 1
        gradient = None
        value = self.fun(x.copy() if callable(self.jac) else x, *self.args)
        if self.jac is True:
            try:
                value, gradient = value
            except (TypeError, ValueError):
                raise ValueError("With jac=True, fun must return (value, gradient).") from None
            self.njev += 1
        if not isinstance(value, float):
            value = _real("fun", value, ()).item()
        if not (self.has_gradient and math.isfinite(value)):
            return value, None
        if self.jac is not True:
            self.njev += 1
            gradient = self.jac(x, *self.args)
        # Holding the gradient until the next call keeps malloc from handing the function's
        # temporaries back to the system each time, which can triple a large search's time.
        self.gradient = _real("jac", gradient, x.shape)
        return value, self.gradient

    def hessian(self, x: Array) -> Array:
        assert self.hess is not None
        self.nhev += 1
        matrix = self.hess(x, *self.args)
        if hasattr(matrix, "toarray") or hasattr(matrix, "matvec"):
            matrix = matrix @ np.eye(len(x))
        return _real("hess", matrix, (len(x), len(x)))

    def product(self, x: Array, v: Array) -> Array:
        if self.hess is None:
            self.nhev += 1
            return _real("hessp", self.hessp(x, v, *self.args), x.shape)
        if self.latest is None or not np.array_equal(self.latest[0], x):
            self.nhev += 1
            matrix = self.hess(x.copy(), *self.args)
            if not (hasattr(matrix, "toarray") or hasattr(matrix, "matvec")):
                matrix = _real("hess", matrix, (len(x), len(x))).reshape(len(x), -1)
            self.latest = (x, matrix)
        return _real("hess", self.latest[1] @ v, x.shape)


def _read_start(x0: Any) -> Array:
    x = np.atleast_1d(x0)
    if x.dtype.kind not in "fiub" or x.ndim != 1 or not x.size:
        raise ValueError(f"x0 must be a vector of real numbers, not {x.dtype} of shape {x.shape}.")
    if not np.isfinite(x).all():
        raise ValueError(f"x0 has NaN or infinity at index {np.argmin(np.isfinite(x))}.")
    return x


def _start_error() -> ValueError:
    return ValueError("fun or its gradient is NaN or infinite at x0. Start inside its domain.")


def _takes_result(callback: Callable[..., Any]) -> bool:
    with contextlib.suppress(ValueError):  # some built-ins have no signature
        return set(inspect.signature(callback).parameters) == {"intermediate_result"}
    return False


def _observer(
    function: _Function, callback: Any, most_calls: float, advance: Any
) -> Callable[[Array, float, Array], None] | None:
    """What to do after each iteration, if anything."""
    if callback is None and advance is None and most_calls == math.inf:
        return None
    if not (callback is None or callable(callback)):
        raise ValueError(f"callback must be callable, not {callback!r}.")
    takes_result, curve = callback is not None and _takes_result(callback), []

    def observe(x: Array, value: float, gradient: Array) -> None:
        curve.append(value)
        if advance:
            advance(value)
        outcome = "evaluation limit" if function.nfev >= most_calls else None
        try:
            if takes_result:
                callback(intermediate_result=OptimizeResult(x=x.copy(), fun=value))
            elif callback is not None:
                callback(x.copy())
        except StopIteration:
            outcome = "callback"
        if outcome:
            raise _Stop({"outcome": outcome, "curve": curve, "point": (x, value, gradient)})

    return observe


def minimize(
    fun: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    method: Any = "lbfgs",
    jac: Any = None,
    hess: Any = None,
    hessp: Any = None,
    tol: float | None = None,
    max_iter: int | None = None,
    callback: Callable[..., Any] | None = None,
    options: dict[str, Any] | None = None,
    verbose: int = 0,
    n_jobs: int | None = 1,
) -> OptimizeResult:
    """Find a local minimum of a smooth function, as `scipy.optimize.minimize` does.

    Parameters
    ----------
    fun : callable
        `fun(x, *args)` gives a number. It may be infinite or NaN outside its domain.
    x0 : array of shape (n,)
        A start inside the domain.
    args : tuple
        Passed on to `fun`, `jac`, `hess` and `hessp`.
    method : str or GradientDescent, default="lbfgs"
        "newton", "newton-cg", "lbfgs" (or "L-BFGS-B"), "bfgs", "dfp" or "gd", in either case.
    jac : callable or True, optional
        The gradient; True if `fun` returns (value, gradient). By default, central differences.
    hess : callable, optional
        The Hessian, as an array, a sparse matrix or a `LinearOperator`. By default, differences of
        the gradient.
    hessp : callable, optional
        `hessp(x, v, *args)` gives the Hessian times v. Used if there is no `hess`.
    tol : float, default=1e-10
        The relative distance from the least value at which to stop.
    max_iter : int, optional
        By default 2,000 for Newton's methods and 20,000 for the others.
    callback : callable, optional
        Called after each iteration as `callback(x)`, or with an `OptimizeResult` if its parameter
        is named `intermediate_result`. It may raise `StopIteration` to end the search.
    options : dict, optional
        "maxiter", "ftol" and "disp" stand for `max_iter`, `tol` and `verbose`. "maxfun" ends the
        search after the iteration that reaches so many calls of `fun`. With "gtol", the only test
        of success is that no entry of the gradient exceeds it.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int or None, default=1
        Threads for the optimiser's own arithmetic; None for all permitted cores. More than one
        pays only if `fun` makes no threaded BLAS call, whose idle workers would spin against them.

    Returns
    -------
    OptimizeResult
        With `x`, `fun`, `jac`, `success`, `status`, `message`, `nit`, `nfev`, `njev`, `nhev` and
        `loss_curve` (the value after each iteration); and `hess_inv` from BFGS and DFP.

    Examples
    --------
    >>> from scipy.optimize import rosen, rosen_der
    >>> result = fastreg.minimize(rosen, [-1.2, 1], jac=rosen_der)
    >>> result.success, result.x.round(9)
    (True, array([1., 1.]))
    """
    options, rate = options or {}, 0.0
    if unknown := sorted(set(options) - _OPTIONS):
        warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning)
    options = {name: value for name, value in options.items() if value is not None}
    if isinstance(method, GradientDescent):
        method, rate = "gd", method._checked()[0]
    method = "lbfgs" if method is None else method.lower() if isinstance(method, str) else method
    method = _METHODS[choice("method", method, _METHODS)]
    tol = number("tol", options.get("ftol", 1e-10 if tol is None else tol))
    gtol = number("gtol", options["gtol"]) if "gtol" in options else -1.0
    max_iter = options.get("maxiter", max_iter)
    if max_iter is None:
        max_iter = 2000 if method.startswith("newton") else 20_000
    max_iter = int(min(number("max_iter", max_iter, closed="both"), 2**62))
    most_calls = number("maxfun", options.get("maxfun", math.inf), closed="both")
    verbose = integer("verbose", options.get("disp", verbose))
    x = _read_start(x0)
    function = _Function(fun, jac, hess, hessp, args if isinstance(args, tuple) else (args,))

    with progress_bar(method) if verbose > 0 else contextlib.nullcontext() as advance:
        try:
            found = _core.minimize(
                new_run(n_jobs, _start_error),
                x,
                function.evaluate,
                function.has_gradient,
                None if function.hess is None else function.hessian,
                None if function.hess is None and hessp is None else function.product,
                method,
                tol,
                gtol,
                rate,
                max_iter,
                _observer(function, callback, most_calls, advance),
            )
        except _Stop as stop:
            found = stop.args[0]

    if found["outcome"] == "diverged":
        raise divergence_error(rate, found["working_rate"])
    status, message = _ENDINGS[found["outcome"]]
    result = OptimizeResult(zip(("x", "fun", "jac"), found["point"], strict=True))
    result.update(success=status == 0, status=status, message=message, nit=len(found["curve"]))
    result.update(nfev=function.nfev, njev=function.njev, nhev=function.nhev)
    result.update(loss_curve=np.asarray(found["curve"]))
    if found.get("inverse_hessian") is not None:
        result.update(hess_inv=found["inverse_hessian"])
    return result
