"""Running an iterative solver on a smooth model: its settings, its start and its warnings."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._parameters import choice, flag, integer, number

# scikit-learn's other names choose a route, not an optimum, so they all mean "auto".
_OTHER_NAMES = ("liblinear", "sag", "saga", "svd", "lsqr", "sparse_cg")
SOLVER_NAMES = {
    **{name: name for name in _core.SOLVERS},
    "newton-cholesky": "newton",
    **dict.fromkeys(_OTHER_NAMES, "auto"),
}
_ITERATION_LIMITS = {"auto": 1000, "newton": 200, "newton-cg": 200}
_CHEAP_ITERATION_LIMIT = 20_000
_LONGER = (
    "The fit is an optimum, but not the one of minimum norm: many columns of very unequal size "
    "depend on each other. Scale X, or add a penalty."
)
_NEARLY_SINGULAR = (
    "The solver stopped short of the optimum: some column of X is so nearly a combination of "
    "others that rounding hides the difference. Centre a column before taking its powers, replace "
    "one of two near copies with their difference, or add a penalty."
)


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


class Settings(NamedTuple):
    """An estimator's solver parameters, checked."""

    solver: str
    tol: float
    max_iter: int | None
    verbose: bool
    n_jobs: int | None
    rate: float = 0.0  # of gradient descent; zero if it finds its own
    raw: bool = False  # gradient descent steps in the units of X


def read_settings(model: Any, names: dict[str, str] = SOLVER_NAMES) -> Settings:
    solver, rate, raw = model.solver, 0.0, False
    if isinstance(solver, GradientDescent):
        rate, raw = solver._checked()
        solver = "gd"
    return Settings(
        names[choice("solver", solver, names)],
        number("tol", model.tol),
        None if model.max_iter is None else min(integer("max_iter", model.max_iter, 1), 2**62),
        integer("verbose", model.verbose, 0) > 0,
        model.n_jobs,
        rate,
        raw,
    )


def read_start(coef: Any, intercept: Any, shape: tuple[int, int]) -> Array | None:
    """`coef_init` and `intercept_init` as one array of `shape`, the intercepts first."""
    if coef is None and intercept is None:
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


def warm_start(model: Any, shape: tuple[int, int]) -> Array | None:
    """The model's own coefficients as a start, if it asks for that and they fit the shape."""
    if not (model.warm_start and hasattr(model, "coef_")):
        return None
    coef = model.coef_.toarray() if hasattr(model.coef_, "toarray") else model.coef_
    if np.atleast_2d(coef).shape != (shape[0], shape[1] - 1):
        return None
    return read_start(coef, model.intercept_, shape)


@contextlib.contextmanager
def progress_bar(label: str, unit: float = 1.0) -> Iterator[Callable[[float], None]]:
    """A function to call with the loss, in multiples of `unit`, after each iteration."""
    from tqdm.auto import tqdm  # slow to import, and seldom needed

    with tqdm(desc=label) as bar:

        def advance(loss: float) -> None:
            bar.set_postfix(loss=f"{loss * unit:.10g}", refresh=False)
            bar.update()

        yield advance


class Solution(NamedTuple):
    coef: Array  # a row per score, the intercept first
    converged: bool
    curve: Array
    rank: int | None
    extras: Array = np.empty(0)  # the parameters beyond the coefficients


def iteration_limit(settings: Settings) -> int:
    return settings.max_iter or _ITERATION_LIMITS.get(settings.solver, _CHEAP_ITERATION_LIMIT)


def observed(settings: Settings, loss_unit: float = 1.0) -> contextlib.AbstractContextManager[Any]:
    """The engine's observer: a progress bar, or None."""
    return (
        progress_bar(settings.solver, loss_unit) if settings.verbose else contextlib.nullcontext()
    )


def search(
    problem: _core.Problem,
    X: Features,
    settings: Settings,
    start: Array | None,
    depth: int = 1,
    loss_unit: float = 1.0,
    extras: Any = None,
) -> Solution:
    """Minimise, and warn if the optimum was not reached. `fit` is `depth` calls above this."""
    solver, tol, rate, raw = settings.solver, settings.tol, settings.rate, settings.raw
    run, limit = new_run(settings.n_jobs), iteration_limit(settings)
    with observed(settings, loss_unit) as observer:
        found = problem.fit(run, start, solver, tol, limit, observer, rate, raw, extras)
    if found["outcome"] == "diverged":
        raise divergence_error(rate, found["working_rate"], ", or standardize=True" * raw)
    return solution(found, X, settings, depth + 1)


def solution(found: dict[str, Any], X: Features, settings: Settings, depth: int) -> Solution:
    """What the engine found, with a warning if that is not the optimum."""
    trouble = _trouble(found, X, settings)
    if trouble:
        warnings.warn(trouble, ConvergenceWarning, stacklevel=2 + depth)
    return Solution(found["coef"], not trouble, found["curve"], found["rank"], found["extras"])


def separation_message(separation: Array, X: Features) -> str:
    """`separation` says how far each coefficient moves the scores on its way to infinity."""
    moves = separation.max(axis=0)[1:]
    order = np.argsort(-moves)
    columns = X.columns(order[moves[order] > 0.05 * moves.max()].tolist())
    terms = ", ".join(columns[:5]) or "the intercept"
    return (
        f"There is separation in the data: the estimate for {terms}"
        f"{' and others' if len(columns) > 5 else ''} runs to infinity, because some rows can "
        "be fitted perfectly. Those coefficients mean nothing. Add a penalty, or drop the term."
    )


def _trouble(found: dict[str, Any], X: Features, settings: Settings) -> str | None:
    if found["separation"] is not None:
        return separation_message(found["separation"], X)
    if found["nearly_singular"]:
        return _NEARLY_SINGULAR
    if found["outcome"] == "converged":
        return _LONGER if found["longer"] else None
    state = f"Its last estimate of the loss still to be gained was {abs(found['gap']):.1e}."
    other = "" if settings.solver == "auto" else ' or use solver="auto"'
    if found["outcome"] == "iteration limit":
        late = found["curve"][-10:]
        if settings.rate and (np.diff(late) > 1e-12 * np.abs(late[1:])).any():
            other = f", lower learning_rate (the cost rose on some steps){other}"
        elif settings.raw:
            other = f", set standardize=True{other}"
        return (
            f"The solver stopped short of the optimum after {len(found['curve'])} iterations. "
            f"{state} Raise max_iter{other}."
        )
    return (
        f"The solver stopped short of the optimum: rounding hides any further descent. {state} "
        f"Look for extreme values or nearly identical columns in X, add a penalty{other}."
    )
