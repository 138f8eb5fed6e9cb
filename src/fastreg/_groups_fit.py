"""Fitting every group: in the engine where the estimator's options allow, and else in a loop."""

import copy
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
    not_finite_error,
    read_features,
    read_offset,
    read_targets,
    read_weights,
)
from fastreg._lasso import ElasticNet, Lasso
from fastreg._least_squares import _SOLVER_NAMES, LinearRegression, Ridge
from fastreg._logistic import LogisticModel, LogisticRegression, logistic_problem
from fastreg._parameters import flag, number, numbers
from fastreg._search import Settings, iteration_limit, read_settings, separation_message

CHOSEN = ("alpha_", "C_", "l1_ratio_")  # by cross-validation
_OUTCOME = {name: code for code, name in enumerate(_core.GROUP_OUTCOMES)}
_NO_WEIGHT = "sample_weight is zero in every row."
_FAMILIES = (GeneralizedLinearRegressor, PoissonRegressor, GammaRegressor, TweedieRegressor)


class Rows(NamedTuple):
    """The data of all groups, checked but for NaN in X."""

    X: Features
    y: Array  # for a classifier, indices into `classes`
    weights: Array | None  # with any dict of class weights applied
    offset: Array | None
    classes: Array | None


class Fits(NamedTuple):
    coef: Array  # [group][score][1 + columns], the intercept first
    iterations: Array
    sizes: Array
    causes: dict[int, str]  # of each group that failed
    chosen: dict[str, Array]  # each group's value of any of CHOSEN


def read_rows(estimator: Any, X: Features, y: Any, sample_weight: Any, offset: Any) -> Rows:
    rows = X.matrix.shape[0]
    if offset is not None and not isinstance(estimator, FamilyRegressor):
        raise ValueError(f"offset was given, but {type(estimator).__name__} takes none.")
    if isinstance(estimator, LogisticModel):
        factors = None if _is_balanced(estimator) else estimator.class_weight
        classes, codes, weights = read_classes(y, sample_weight, factors, rows)
        return Rows(X, codes, weights, None, classes)
    y = read_targets(y, rows, many=estimator.__sklearn_tags__().target_tags.multi_output)
    if isinstance(estimator, FamilyRegressor):
        estimator._family().check_range(y)
    return Rows(X, y, read_weights(sample_weight, rows), read_offset(offset, rows), None)


def by_rows(X: Features) -> Features:
    """CSC cannot pick out rows, so it is copied once."""
    if getattr(X.matrix, "format", None) != "csc":
        return X
    return _with_matrix(X, X.matrix.tocsr())


def _with_matrix(X: Features, matrix: Any) -> Features:
    own = read_features(matrix)
    return X._replace(matrix=own.matrix, design=own.design)


def take_rows(data: Rows, rows: Array) -> tuple[tuple[Features, Array, Any], dict[str, Any]]:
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


def _problems(model: Any, data: Rows, settings: Settings) -> list[_core.Glm]:
    """The engine's objective for each target. Empty if an option needs the estimator's own fit."""
    X, y, weights, offset, classes = data
    intercept, kind = flag("fit_intercept", model.fit_intercept), type(model)
    if settings.rate or settings.raw or settings.solver not in _core.SOLVERS:
        return []
    l1_ratio = number("l1_ratio", getattr(model, "l1_ratio", 0), 0, 1, closed="both")
    if classes is not None:
        C, labels = number("C", model.C, closed="right"), _core.Data(X.design, y, weights)
        problem = logistic_problem(labels, len(classes), C, l1_ratio, intercept)
        return [problem] if model.class_prior is None else []
    if kind in _FAMILIES:
        family, alpha = model._family(), number("alpha", model.alpha)
        if family.bounds_scores:
            return []
        if family.is_linear and offset is not None:
            y, offset = y - offset, None
        l1_ratio = l1_ratio if alpha else 0
        return [family.problem(X.design, y, weights, offset, alpha, intercept, l1_ratio)]
    targets, alpha = y.reshape(len(y), -1).T, getattr(model, "alpha", 0)
    alphas = numbers("alpha", alpha) if kind is Ridge else [number("alpha", alpha)]
    if len(alphas) not in (1, len(targets)):
        raise ValueError(f"alpha has {len(alphas)} entries, but y has {len(targets)} targets.")
    if flag("positive", model.positive):
        return []
    return [
        _core.Glm(
            _core.Data(X.design, np.ascontiguousarray(target), weights),
            *("squared", 1, alpha, kind is Ridge, intercept, l1_ratio if alpha else 0),
        )
        for target, alpha in zip(targets, np.broadcast_to(alphas, len(targets)), strict=True)
    ]


def fit_groups(model: Any, data: Rows, codes: Array, count: int, n_jobs: int | None) -> Fits:
    """`model` is an unfitted estimator. `codes` gives each row's group, of `count`."""
    rows, columns = data.X.matrix.shape
    scores = data.y.size // rows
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
        settings = read_settings(model, _SOLVER_NAMES) if is_squares else read_settings(model)
        problems = _problems(model, data, settings)
    if problems:
        fits, waiting = _fit_in_engine(model, problems, settings, data, codes, count, n_jobs)
    else:
        coef = np.zeros((count, scores, 1 + columns))
        fits = Fits(coef, np.zeros(count, np.int64), np.bincount(codes), {}, {})
        waiting = list(range(count))
        _refuse_not_finite(data)
    if waiting:
        order, starts = _core.sort_rows(_runtime.new_run(n_jobs), codes, count)
    for g in waiting:
        if cause := _fit_alone(model, data, order[starts[g] : starts[g + 1]], fits, g, n_jobs):
            fits.causes[g] = cause
    failed = list(fits.causes)
    fits.coef[failed], fits.iterations[failed] = np.nan, 0
    return fits


def _refuse_not_finite(data: Rows) -> None:
    error = not_finite_error(data.X, data.y)
    if str(error).startswith(("X has", "y has")):
        raise error


def _fit_in_engine(
    model: Any,
    problems: list[_core.Glm],
    settings: Settings,
    data: Rows,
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
        _refuse_not_finite(data)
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
    estimator: Any, data: Rows, rows: Array, fits: Fits, g: int, n_jobs: int | None
) -> str | None:
    """Fills in group g by the estimator's own `fit`, or returns why that failed."""
    model = for_rows(estimator)
    model.n_jobs, model.verbose = n_jobs, 0
    arguments, more = take_rows(data, rows)
    if arguments[2] is not None and not arguments[2].any():
        return _NO_WEIGHT
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model.fit(*arguments, **more)
        except ValueError as error:
            return str(error)
    for warning in caught:
        if warning.category is ConvergenceWarning and not getattr(model, "converged_", True):
            return str(warning.message)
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
