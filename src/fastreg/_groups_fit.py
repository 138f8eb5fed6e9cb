"""Fitting every group: in the engine where the estimator's options allow, and else in a loop."""

import copy
import threading
import warnings
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastreg import _core, _runtime
from fastreg._classes import read_classes
from fastreg._glm import (
    FamilyRegressor,
    GammaRegressor,
    GeneralizedLinearRegressor,
    PoissonRegressor,
    TweedieRegressor,
)
from fastreg._input import (
    Array,
    Features,
    read_features,
    read_offset,
    read_targets,
    read_weights,
)
from fastreg._lasso import ElasticNet, Lasso
from fastreg._least_squares import LinearRegression, Ridge
from fastreg._least_squares_fit import SOLVERS
from fastreg._logistic import LogisticModel, LogisticRegression, logistic_problem
from fastreg._parameters import flag, number, numbers
from fastreg._rows import Rows
from fastreg._search import Settings, iteration_limit, read_settings, separation_message

CHOSEN = ("alpha_", "C_", "l1_ratio_")  # by cross-validation
_OUTCOME = {name: code for code, name in enumerate(_core.GROUP_OUTCOMES)}
_CATCHING = threading.RLock()  # two threads in catch_warnings would restore each other's filters
_NO_WEIGHT = "sample_weight is zero in every row."
_FAMILIES = (GeneralizedLinearRegressor, PoissonRegressor, GammaRegressor, TweedieRegressor)


class AllRows(Rows):
    """The rows of all groups. A classifier's y is indices into `classes`, and its weights include
    any dict of class weights."""

    classes: Array | None = None


class Fits(NamedTuple):
    coef: Array  # [group][score][1 + columns], the intercept first
    iterations: Array
    sizes: Array
    causes: dict[int, str]  # of each group that failed
    chosen: dict[str, Array]  # each group's value of any of CHOSEN


def read_rows(estimator: Any, X: Features, y: Any, sample_weight: Any, offset: Any) -> AllRows:
    rows = X.matrix.shape[0]
    if offset is not None and not isinstance(estimator, FamilyRegressor):
        raise ValueError(f"offset was given, but {type(estimator).__name__} takes none.")
    if isinstance(estimator, LogisticModel):
        factors = None if _is_balanced(estimator) else estimator.class_weight
        classes, codes, weights = read_classes(y, sample_weight, factors, rows)
        data = AllRows(X, codes, weights)
        data.classes = classes
        return data
    y = read_targets(y, rows, many=estimator.__sklearn_tags__().target_tags.multi_output)
    if isinstance(estimator, FamilyRegressor):
        estimator._family().check_range(y)
    return AllRows(X, y, read_weights(sample_weight, rows), read_offset(offset, rows))


def by_rows(X: Features) -> Features:
    """CSC cannot pick out rows, so it is copied once."""
    if getattr(X.matrix, "format", None) != "csc":
        return X
    return _with_matrix(X, X.matrix.tocsr())


def _with_matrix(X: Features, matrix: Any) -> Features:
    own = read_features(matrix)
    return X._replace(matrix=own.matrix, design=own.design)


def take_rows(data: AllRows, rows: Array) -> tuple[tuple[Features, Array, Any], dict[str, Any]]:
    """A copy of some rows, as the arguments of `fit`."""
    y = data.y[rows] if data.classes is None else data.classes[data.y[rows].astype(np.intp)]
    weights = None if data.weights is None else data.weights[rows]
    more = {} if data.offset is None else {"offset": data.offset[rows]}
    return (_with_matrix(data.X, data.X.matrix[rows]), y, weights), more


def for_rows(estimator: Any) -> Any:
    """A shallow copy of the estimator for `take_rows`, whose weights include the classes' own."""
    model = copy.copy(estimator)
    if isinstance(model, LogisticModel) and not _is_balanced(model):
        model.class_weight = None
    return model


def _is_balanced(estimator: Any) -> bool:
    class_weight = getattr(estimator, "class_weight", None)
    return isinstance(class_weight, str) and class_weight == "balanced"


def _problems(model: Any, data: AllRows, settings: Settings) -> list[_core.Glm]:
    """The engine's objective for each target. Empty if an option needs the estimator's own fit."""
    intercept, kind = flag("fit_intercept", model.fit_intercept), type(model)
    if settings.rate or settings.raw or settings.solver not in _core.SOLVERS:
        return []
    l1_ratio = number("l1_ratio", getattr(model, "l1_ratio", 0), 0, 1, closed="both")
    if data.classes is not None:
        C = number("C", model.C, closed="right")
        problem = logistic_problem(data.data(), len(data.classes), C, l1_ratio, intercept)
        return [problem] if model.class_prior is None else []
    if kind in _FAMILIES:
        family, alpha = model._family(), number("alpha", model.alpha)
        if family.bounds_scores:
            return []
        shifted = family.is_linear and data.offset is not None
        rows = data.with_y(data.y - data.offset) if shifted else data
        return [family.problem(rows, alpha, intercept, l1_ratio if alpha else 0)]
    alpha, is_ridge = getattr(model, "alpha", 0), kind is Ridge
    alphas = numbers("alpha", alpha) if is_ridge else [number("alpha", alpha)]
    if len(alphas) not in (1, data.targets):
        raise ValueError(f"alpha has {len(alphas)} entries, but y has {data.targets} targets.")
    if flag("positive", model.positive):
        return []
    return [
        _core.Glm(
            data.target(k).data(),
            "squared",
            1,
            alpha,
            is_ridge,
            intercept,
            l1_ratio if alpha else 0,
        )
        for k, alpha in enumerate(np.broadcast_to(alphas, data.targets))
    ]


def fit_groups(model: Any, data: AllRows, codes: Array, count: int, n_jobs: int | None) -> Fits:
    """`model` is an unfitted estimator. `codes` gives each row's group, of `count`."""
    scores, columns = data.targets, data.X.matrix.shape[1]
    if data.classes is not None and len(data.classes) > 2:
        scores = len(data.classes)
    if (needed := 16 * count * scores * (1 + columns)) > _runtime.MEMORY_LIMIT:
        raise MemoryError(
            f"The coefficients of {count:,} groups with {columns:,} terms would take "
            f"{needed / 2**30:,.1f} GiB, which is more than is available."
        )
    problems = []
    # A subclass may fit in its own way.
    if type(model) in (LinearRegression, Ridge, Lasso, ElasticNet, LogisticRegression, *_FAMILIES):
        is_squares = isinstance(model, (LinearRegression, Ridge))
        settings = read_settings(model, SOLVERS) if is_squares else read_settings(model)
        problems = _problems(model, data, settings)
    if problems:
        fits, waiting = _fit_in_engine(model, problems, settings, data, codes, count, n_jobs)
    else:
        coef = np.zeros((count, scores, 1 + columns))
        fits = Fits(coef, np.zeros(count, np.int64), np.bincount(codes), {}, {})
        waiting = list(range(count))
        data.refuse_not_finite()
    if waiting:
        order, starts = _core.sort_rows(_runtime.new_run(n_jobs), codes, count)
    for g in waiting:
        if cause := _fit_alone(model, data, order[starts[g] : starts[g + 1]], fits, g, n_jobs):
            fits.causes[g] = cause
    failed = list(fits.causes)
    fits.coef[failed], fits.iterations[failed] = np.nan, 0
    return fits


def _fit_in_engine(
    model: Any,
    problems: list[_core.Glm],
    settings: Settings,
    data: AllRows,
    codes: Array,
    count: int,
    n_jobs: int | None,
) -> tuple[Fits, list[int]]:
    """The fits, and the groups that are left for the estimator's own `fit`."""
    limit = iteration_limit(settings)
    power = model._family().power if isinstance(model, FamilyRegressor) else 0
    options = settings.solver, settings.tol, limit, data.classes is not None, _is_balanced(model)
    each = [
        _core.fit_groups(_runtime.new_run(n_jobs), problem, codes, count, *options, power)
        for problem in problems
    ]
    coef, outcomes, iterations, sizes = each[0]
    if len(each) > 1:
        coef = np.concatenate([one[0] for one in each], axis=1)
        outcomes, iterations = (np.max([one[k] for one in each], axis=0) for k in (1, 2))
    fits = Fits(coef, iterations, sizes, {}, {})
    if not outcomes.any():
        return fits, []
    if np.isin(outcomes, [_OUTCOME["not finite"], _OUTCOME["deferred"]]).any():
        data.refuse_not_finite()
    causes = {
        "no weight": _NO_WEIGHT,
        "one class": "y has only one class with any weight. A classifier needs at least 2 classes.",
        "iteration limit": (
            f"The solver stopped short of the optimum after {limit} iterations. Raise max_iter."
        ),
        "stalled": (
            "The solver stopped short of the optimum: rounding hides any further descent. Look "
            "for extreme values or nearly identical columns in X, or add a penalty."
        ),
        "not finite": "The computation overflowed float64. Rescale X and y.",
    }
    for name, cause in causes.items():
        failed = np.flatnonzero(outcomes == _OUTCOME[name]).tolist()
        fits.causes.update(dict.fromkeys(failed, cause))
    for g in np.flatnonzero(outcomes == _OUTCOME["separated"]).tolist():
        fits.causes[g] = separation_message(coef[g], data.X)
    return fits, np.flatnonzero(outcomes == _OUTCOME["deferred"]).tolist()


def _fit_alone(
    estimator: Any, data: AllRows, rows: Array, fits: Fits, g: int, n_jobs: int | None
) -> str | None:
    """Fills in group g by the estimator's own `fit`, or returns why that failed."""
    model = for_rows(estimator)
    model.n_jobs, model.verbose = n_jobs, 0
    arguments, more = take_rows(data, rows)
    if arguments[2] is not None and not arguments[2].any():
        return _NO_WEIGHT
    with _CATCHING, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(*arguments, **more)
        except ValueError as error:
            return str(error)
    if not getattr(model, "converged_", True):
        said = [str(one.message) for one in caught if one.category is ConvergenceWarning]
        return said[0] if said else "The solver stopped short of the optimum."
    coef, own = fits.coef[g], model._stacked()
    if data.classes is not None and len(coef) > 1:
        present = data.classes.searchsorted(model.classes_)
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
    return None
