"""What a solver is told: its method, when to stop, and where to start."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator

from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._parameters import choice, flag, integer, number

# scikit-learn's other names choose a route, not an optimum, so they all mean "auto".
_OTHER_NAMES = ("liblinear", "sag", "saga", "svd", "lsqr", "sparse_cg")
SOLVERS = {
    **{name: name for name in _core.SOLVERS},
    "newton-cholesky": "newton",
    **dict.fromkeys(_OTHER_NAMES, "auto"),
}
DIRECT = ("auto", "cholesky", "qr")
LEAST_SQUARES_SOLVERS = {**SOLVERS, "cholesky": "cholesky", "qr": "qr"}
# Newton's methods usually take tens of steps, so these stop only a search that is going nowhere.
_ITERATION_LIMITS = {**dict.fromkeys(DIRECT, 1000), "newton": 200, "newton-cg": 200}
_FIRST_ORDER_LIMIT = 20_000  # their steps are cheap, and they need many
_NO_OBSERVER = contextlib.nullcontext()


class GradientDescent(BaseEstimator):
    """A value for `solver`: batch gradient descent, coef -= learning_rate * gradient.

    The gradient is that of the mean loss plus the penalty: the cost in `loss_curve_`. For the
    summed loss over m rows, a rate a is `learning_rate=a * m`. `solver="gd"` stands for the
    defaults.

    Parameters
    ----------
    learning_rate : float or "auto", default="auto"
        A number is used at every step, starting from zero or from `coef_init`; if the cost
        diverges, `fit` raises a ValueError that suggests a lower one. "auto" tries rates about
        3 times apart and backs off when the cost rises.
    standardize : bool, default=True
        Descend on centred and scaled columns, which usually takes far fewer steps. The optimum
        is the same. `minimize` has no columns, and ignores it.

    Examples
    --------
    >>> X, y = [[0], [1], [2]], [1, 3, 5]
    >>> solver = fastreg.GradientDescent(learning_rate=0.1, standardize=False)
    >>> model = fastreg.LinearRegression(solver=solver).fit(X, y)
    >>> model.coef_.round(6), model.loss_curve_[:3].round(3)
    (array([2.]), array([3.387, 1.969, 1.147]))
    """

    def __init__(self, learning_rate: float | str = "auto", standardize: bool = True) -> None:
        self.learning_rate = learning_rate
        self.standardize = standardize

    def _checked(self) -> tuple[float, bool]:
        """The rate, or zero if it is to be found; and whether to step in the units of X."""
        rate = self.learning_rate
        automatic = rate is None or (isinstance(rate, str) and rate == "auto")
        rate = 0.0 if automatic else number("learning_rate", rate, closed="neither")
        return rate, not flag("standardize", self.standardize)


def divergence_error(rate: float, working_rate: float, advice: str = "") -> ValueError:
    return ValueError(
        f"Gradient descent diverged: the cost rose with learning_rate={rate:g}. "
        f'Try learning_rate={working_rate:.1g}, or "auto"{advice}.'
    )


class Options(NamedTuple):
    """An estimator's solver parameters, checked."""

    solver: str = "auto"
    tol: float = 1e-10
    max_iter: int = _ITERATION_LIMITS["auto"]
    verbose: bool = False
    n_jobs: int | None = None
    rate: float = 0.0  # of gradient descent; zero if it finds its own
    raw: bool = False  # gradient descent steps in the units of X

    def observer(self, loss_unit: float = 1.0) -> contextlib.AbstractContextManager[Any]:
        """Gives the engine a progress bar, or None."""
        return progress_bar(self.solver, loss_unit) if self.verbose else _NO_OBSERVER


def read_options(model: Any, names: dict[str, str] = SOLVERS) -> Options:
    solver, rate, raw = model.solver, 0.0, False
    if isinstance(solver, GradientDescent):
        rate, raw = solver._checked()
        solver = "gd"
    solver = names[choice("solver", solver, names)]
    if model.max_iter is None:
        max_iter = _ITERATION_LIMITS.get(solver, _FIRST_ORDER_LIMIT)
    else:
        max_iter = min(integer("max_iter", model.max_iter, 1), 2**62)
    verbose = integer("verbose", model.verbose, 0) > 0
    return Options(solver, number("tol", model.tol), max_iter, verbose, model.n_jobs, rate, raw)


def read_start(model: Any, coef: Any, intercept: Any, shape: tuple[int, int]) -> Array | None:
    """`coef_init` and `intercept_init` as one array of `shape`, the intercepts first. Without them,
    the model's own coefficients, if it asks for a warm start and they have that shape."""
    if coef is None and intercept is None:
        if not (getattr(model, "warm_start", False) and hasattr(model, "coef_")):
            return None
        coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
        intercept = model.intercept_
        if np.atleast_2d(coef).shape != (shape[0], shape[1] - 1):
            return None
    start = np.zeros(shape)
    for name, given, part in (
        ("coef_init", coef, start[:, 1:]),
        ("intercept_init", intercept, start[:, 0]),
    ):
        if given is None:
            continue
        values = np.asarray(given, np.float64)
        if values.squeeze().shape != part.squeeze().shape and (values.ndim or part.ndim > 1):
            raise ValueError(f"{name} has shape {values.shape}, but the model needs {part.shape}.")
        if not np.isfinite(values).all():
            raise ValueError(f"{name} has NaN or infinity.")
        part[...] = values.reshape(part.shape) if values.ndim else values
    return start


@contextlib.contextmanager
def progress_bar(label: str, unit: float = 1.0) -> Iterator[Callable[[float], None]]:
    """A function to call with the loss, in multiples of `unit`, after each iteration."""
    from tqdm.auto import tqdm  # slow to import, and seldom needed

    with tqdm(desc=label) as bar:

        def advance(loss: float) -> None:
            bar.set_postfix(loss=f"{loss * unit:.10g}", refresh=False)
            bar.update()

        yield advance
