"""Fitting every group: in the engine where the estimator's options allow, and else in a loop."""

import copy
import threading
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.input import Array
from fastreg._data.rows import Rows
from fastreg._engine import _core, runtime
from fastreg._meta.groups.rows import Pool, for_one_group, is_balanced, offset_keyword
from fastreg._models.glm import (
    GammaRegressor,
    GeneralizedLinearRegressor,
    PoissonRegressor,
    TweedieRegressor,
)
from fastreg._models.lasso import ElasticNet, Lasso
from fastreg._models.least_squares import LinearRegression, Ridge
from fastreg._models.least_squares_base import SOLVERS
from fastreg._models.logistic import LogisticRegression, logistic_problem
from fastreg._parameters import flag, number, numbers
from fastreg._solvers.search import Settings, iteration_limit, read_settings, separation_message

CHOSEN = ("alpha_", "C_", "l1_ratio_", "dispersion_")  # by each group's own fit

# The engine fits these exact types. A subclass may fit in its own way.
_DIRECT = (LinearRegression, Ridge)
_FAMILIES = (GeneralizedLinearRegressor, PoissonRegressor, GammaRegressor, TweedieRegressor)
_ITERATIVE = (Lasso, ElasticNet, LogisticRegression, *_FAMILIES)

_OUTCOME = _core.GROUP_OUTCOMES
_CAUSES = {
    "no weight": "sample_weight is zero in every row.",
    "one class": "y has only one class with any weight. A classifier needs at least 2 classes.",
    "iteration limit": (
        "The solver stopped short of the optimum after {limit} iterations. Raise max_iter."
    ),
    "stalled": (
        "The solver stopped short of the optimum: rounding hides any further descent. Look for "
        "extreme values or nearly identical columns in X, or add a penalty."
    ),
    "not finite": "The computation overflowed float64. Rescale X and y.",
}
_CATCHING = threading.RLock()  # two threads in catch_warnings would restore each other's filters


class Fits(NamedTuple):
    coef: Array  # [group][score][1 + columns], the intercept first
    iterations: Array
    sizes: Array
    causes: dict[int, str]  # of each group that failed
    chosen: dict[str, Array]  # each group's value of any of CHOSEN


def fit_groups(model: Any, pool: Pool, codes: Array, count: int, n_jobs: int | None) -> Fits:
    """Reads only the parameters of `model`. `codes` gives each row's group, of `count`."""
    shape = count, pool.scores, 1 + pool.rows.X.matrix.shape[1]
    if (needed := 16 * count * shape[1] * shape[2]) > runtime.MEMORY_LIMIT:
        raise MemoryError(
            f"The coefficients of {count:,} groups with {shape[2] - 1:,} terms would take "
            f"{needed / 2**30:,.1f} GiB, which is more than is available."
        )
    if done := _fit_in_engine(model, pool, codes, count, n_jobs):
        fits, waiting = done
    else:
        pool.rows.refuse_not_finite()
        fits = Fits(np.zeros(shape), np.zeros(count, np.int64), np.bincount(codes), {}, {})
        waiting = list(range(count))
    if waiting:
        order, starts = _core.sort_rows(runtime.new_run(n_jobs), codes, count)
        template = for_one_group(clone(model))
        template.n_jobs, template.verbose = n_jobs, 0
        for g in waiting:
            own = copy.copy(template)
            if cause := _fit_alone(own, pool.take(g, order[starts[g] : starts[g + 1]])):
                fits.causes[g] = cause
            else:
                _record(own, pool, fits, g)
    if failed := list(fits.causes):
        fits.coef[failed], fits.iterations[failed] = np.nan, 0
    return fits


def _problems(model: Any, pool: Pool, settings: Settings) -> list[_core.Problem]:
    """The engine's objectives. Empty if an option needs the estimator's own fit."""
    rows, intercept = pool.rows, flag("fit_intercept", model.fit_intercept)
    if settings.rate or settings.raw or settings.solver not in _core.SOLVERS:
        return []
    if pool.classes is not None:
        C, l1_ratio = model._strength()
        problem = logistic_problem(rows.data(), len(pool.classes), C, l1_ratio, intercept)
        return [problem] if model.class_prior is None else []
    l1_ratio = number("l1_ratio", getattr(model, "l1_ratio", 0), 0, 1, closed="both")
    if type(model) not in _FAMILIES:
        return _squared_problems(model, rows, settings, intercept, l1_ratio)
    family, alpha = model._family(), number("alpha", model.alpha)
    if family.bounds_predictor or family.extras:
        return []
    if family.is_linear and rows.offset is not None:
        rows = rows.with_y(rows.y - rows.offset)
    return [family.problem(rows, alpha, intercept, l1_ratio if alpha else 0)]


def _squared_problems(
    model: Any, rows: Rows, settings: Settings, intercept: bool, l1_ratio: float
) -> list[_core.Problem]:
    """One for all targets if a direct solve serves them all, and otherwise one for each."""
    given, for_sum = getattr(model, "alpha", 0), type(model) is Ridge
    alphas = numbers("alpha", given) if for_sum else [number("alpha", given)]
    if len(alphas) not in (1, rows.targets):
        raise ValueError(f"alpha has {len(alphas)} entries, but y has {rows.targets} targets.")
    if flag("positive", model.positive):
        return []

    def problem(part: Rows, alpha: float) -> _core.Problem:
        l1, l2 = alpha * l1_ratio, alpha * (1 - l1_ratio)
        return _core.Problem(
            part.data(),
            "squared",
            outputs=part.targets,
            intercept=intercept,
            l1=l1,
            l2=l2,
            for_sum=for_sum,
        )

    direct = type(model) in _DIRECT and settings.solver == "auto"
    if rows.targets == 1 or (direct and len(alphas) == 1 and not sp.issparse(rows.X.matrix)):
        return [problem(rows, alphas[0])]
    return [problem(rows.target(k), a) for k, a in enumerate(np.broadcast_to(alphas, rows.targets))]


def _fit_in_engine(
    model: Any, pool: Pool, codes: Array, count: int, n_jobs: int | None
) -> tuple[Fits, list[int]] | None:
    """The fits, and the groups that are left for the estimator's own `fit`. None if all are."""
    if type(model) not in _DIRECT + _ITERATIVE:
        return None
    settings = read_settings(model, SOLVERS) if type(model) in _DIRECT else read_settings(model)
    if not (problems := _problems(model, pool, settings)):
        return None
    limit = iteration_limit(settings)
    power = model._family().power if type(model) in _FAMILIES else 0
    options = settings.solver, settings.tol, limit, pool.classes is not None, is_balanced(model)
    each = [
        _core.fit_groups(runtime.new_run(n_jobs), problem, codes, count, *options, power)
        for problem in problems
    ]
    coef, outcomes, iterations, sizes = each[0]
    if len(each) > 1:
        coef = np.concatenate([one[0] for one in each], axis=1)
        outcomes, iterations = (np.max([one[k] for one in each], axis=0) for k in (1, 2))
    fits = Fits(coef, iterations, sizes, {}, {})
    if not np.count_nonzero(outcomes):
        return fits, []

    groups = {name: np.flatnonzero(outcomes == code).tolist() for name, code in _OUTCOME.items()}
    if groups["not finite"] or groups["deferred"]:
        pool.rows.refuse_not_finite()
    for name, cause in _CAUSES.items():
        fits.causes.update(dict.fromkeys(groups[name], cause.format(limit=limit)))
    for g in groups["separated"]:
        X, terms = pool.terms(g)
        direction = np.column_stack([coef[g, :, 0], coef[g, :, 1:][:, terms]])
        fits.causes[g] = separation_message(direction, X)
    return fits, groups["deferred"]


def _fit_alone(model: Any, rows: Rows) -> str | None:
    """Fits one group by the estimator's own `fit`, and returns the cause if that fails."""
    if rows.weights is not None and not rows.weights.any():
        return _CAUSES["no weight"]
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(rows.X, rows.y, rows.weights, **offset_keyword(rows))
        except ValueError as error:
            return str(error)
    if getattr(model, "converged_", True):
        return None
    said = [str(one.message) for one in caught if one.category is ConvergenceWarning]
    return said[0] if said else "The solver stopped short of the optimum."


def _record(model: Any, pool: Pool, fits: Fits, g: int) -> None:
    """Fills in group g from its fitted estimator."""
    coef, found, classes = fits.coef[g], model._stacked(), pool.classes
    own = np.zeros((len(found), coef.shape[1]))
    own[:, 0], own[:, 1:][:, pool.terms(g)[1]] = found[:, 0], found[:, 1:]
    if classes is not None and len(coef) > 1:
        present = classes.searchsorted(model.classes_)
        coef[:, 0], coef[present] = -np.inf, 0
        coef[present[-len(own) :]] = own
    else:
        coef[:] = own
    fits.iterations[g] = np.max(getattr(model, "n_iter_", 1))
    for name in vars(model).keys() & CHOSEN:
        value = getattr(model, name)
        if name not in fits.chosen:
            fits.chosen[name] = np.full((len(fits.coef), *np.shape(value)), np.nan)
        fits.chosen[name][g] = value
