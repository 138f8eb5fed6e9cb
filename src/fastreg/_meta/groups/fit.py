"""Fitting every group: in the engine where the estimator's problem allows, and else in a loop."""

import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.classes import is_balanced
from fastreg._data.dataset import Data
from fastreg._data.features import Features, with_matrix
from fastreg._data.vectors import Array
from fastreg._engine import _core, runtime
from fastreg._meta.cross_validation import CrossValidated
from fastreg._meta.groups.levels import GroupLevels, group_terms
from fastreg._models.diagnosis import describe
from fastreg._models.glm_base import FamilyRegressor
from fastreg._problem.problem import Problem
from fastreg._solvers.least_squares import without_offset
from fastreg._solvers.options import Options
from fastreg._solvers.result import Search
from fastreg._solvers.units import Unit

CHOSEN = ("alpha_", "C_", "l1_ratio_", "dispersion_", "at_edge_")  # by each group's own fit

_CAUSES = {
    "no weight": "sample_weight is zero in every row.",
    "one class": "y has only one class with any weight. A classifier needs at least 2 classes.",
    "not finite": "The computation overflowed float64. Rescale X and y.",
}


class Fits(NamedTuple):
    coef: Array  # [group][output][1 + columns], the intercept first
    iterations: Array
    sizes: Array
    causes: dict[int, str]  # of each group that failed
    chosen: dict[str, Array]  # each group's value of any of CHOSEN


def _is_balanced(estimator: Any) -> bool:
    return is_balanced(getattr(estimator, "class_weight", None))


def _without_class_weight(estimator: Any) -> Any:
    model = copy.copy(estimator)
    if hasattr(model, "class_weight"):
        model.class_weight = None
    return model


def check_takes_offset(estimator: Any, offset: Any) -> None:
    if offset is not None and not isinstance(estimator, FamilyRegressor):
        raise ValueError(f"offset was given, but {type(estimator).__name__} takes none.")


def read_groups(estimator: Any, X: Features, y: Any, sample_weight: Any, offset: Any) -> Data:
    """The rows of all groups. The weights include a dict of class weights, but not "balanced",
    which each group works out for itself."""
    check_takes_offset(estimator, offset)
    reader = _without_class_weight(estimator) if _is_balanced(estimator) else estimator
    return reader._data_for_fit(X, y, sample_weight, offset)


def for_one_group(estimator: Any) -> Any:
    """A shallow copy, without the class weights that `read_groups` has applied."""
    return copy.copy(estimator) if _is_balanced(estimator) else _without_class_weight(estimator)


def group_arguments(
    data: Data, levels: GroupLevels | None, group: int, rows: Array
) -> tuple[tuple[Features, Array, Array | None], dict[str, Array]]:
    """A copy of a group's rows and terms, as the arguments and the keywords of a `fit`."""
    own, (X, terms) = data.copy(rows), group_terms(data.X, levels, group)
    y = own.y if own.classes is None else own.classes[own.y.astype(np.intp)]
    keywords = {} if own.offset is None else {"offset": own.offset}
    return (with_matrix(X, own.X.matrix[:, terms]), y, own.weights), keywords


def fit_groups(
    model: Any, data: Data, levels: GroupLevels | None, codes: Array, count: int, n_jobs: int | None
) -> Fits:
    """Reads only the parameters of `model`. `codes` gives each row's group, of `count`."""
    shape = count, data.outputs, 1 + data.columns
    if (needed := 16 * count * shape[1] * shape[2]) > runtime.MEMORY_LIMIT:
        raise MemoryError(
            f"The coefficients of {count:,} groups with {data.columns:,} terms would take "
            f"{needed / 2**30:,.1f} GiB, which is more than is available."
        )
    is_plain = not (_has_own_fit(model) or isinstance(model, CrossValidated))
    if is_plain and (problems := _engine_problems(model, data, options := model._options())):
        fits, waiting = _fit_in_engine(model, problems, options, levels, codes, count, n_jobs)
    else:
        data.refuse_not_finite()
        fits = Fits(np.zeros(shape), np.zeros(count, np.int64), np.bincount(codes), {}, {})
        waiting = list(range(count))
    if waiting:
        order, starts = _core.sort_rows(runtime.new_run(n_jobs), codes, count)
        template = for_one_group(clone(model))
        template.n_jobs, template.verbose = n_jobs, 0
        for g in waiting:
            own = copy.copy(template)
            arguments = group_arguments(data, levels, g, order[starts[g] : starts[g + 1]])
            if _fit_alone(own, *arguments, fits, g):
                _record(own, data, levels, fits, g)
    if failed := list(fits.causes):
        fits.coef[failed], fits.iterations[failed] = np.nan, 0
    return fits


def _has_own_fit(model: Any) -> bool:
    """Whether it is of a user's subclass, which may fit in its own way."""
    return type(model).__module__.partition(".")[0] != "fastreg"


def _engine_problems(model: Any, data: Data, options: Options) -> list[Problem]:
    """One for all targets if a direct solve serves them all, and otherwise one for each. Empty if
    the estimator must fit each group itself."""
    problem = model._problem(data)
    family, penalty = problem.family, problem.penalty
    if (
        options.rate
        or options.raw
        or options.solver not in _core.SOLVERS
        or family.bounds_predictor
        or family.extras
        or penalty.firth
        or getattr(model, "class_prior", None) is not None
    ):
        return []
    if not family.is_linear:
        return [problem]
    if data.offset is not None:
        problem = problem._replace(data=without_offset(data))
    is_direct = penalty.is_smooth and penalty.factor is None and options.solver == "auto"
    is_sparse = type(data.X.matrix) is not np.ndarray and sp.issparse(data.X.matrix)
    is_shared = is_direct and not (isinstance(penalty.l2, list) or is_sparse)
    return [problem] if is_shared else problem.each_target()


def _fit_in_engine(
    model: Any,
    problems: list[Problem],
    options: Options,
    levels: GroupLevels | None,
    codes: Array,
    count: int,
    n_jobs: int | None,
) -> tuple[Fits, list[int]]:
    """The fits, and the groups that are left for the estimator's own `fit`."""
    data, unit = problems[0].data, Unit.of(problems[0])
    settings = options.solver, options.tol, options.max_iter, data.classes is not None
    each = [
        _core.fit_groups(
            data.run(n_jobs),
            unit.convert(problem).engine(),
            codes,
            count,
            *settings,
            _is_balanced(model),
        )
        for problem in problems
    ]
    coef, outcomes, iterations, sizes = each[0]
    if len(each) > 1:
        coef = np.concatenate([one[0] for one in each], axis=1)
        outcomes, iterations = (np.max([one[k] for one in each], axis=0) for k in (1, 2))
    fits = Fits(unit.to_user(coef), iterations, sizes, {}, {})
    if not np.count_nonzero(outcomes):
        return fits, []

    groups = {
        name: np.flatnonzero(outcomes == code).tolist()
        for name, code in _core.GROUP_OUTCOMES.items()
    }
    if any(groups[name] for name in (*_CAUSES, "deferred")):  # their X may not have been read
        data.refuse_not_finite()
    stops = {
        name: describe(Search(name), data.X, options) for name in ("iteration limit", "stalled")
    }
    for name, cause in (_CAUSES | stops).items():
        fits.causes.update(dict.fromkeys(groups[name], cause))
    for g in groups["separated"]:
        X, terms = group_terms(data.X, levels, g)
        direction = np.column_stack([coef[g, :, 0], coef[g, :, 1:][:, terms]])
        fits.causes[g] = describe(Search("separated", separation=direction), X, options)
    return fits, groups["deferred"]


def _fit_alone(
    model: Any, arguments: tuple[Any, ...], keywords: dict[str, Array], fits: Fits, g: int
) -> bool:
    """Fits `model` to group g, or notes the cause of its failure."""
    weights, found = arguments[2], []
    if weights is not None and not weights.any():
        fits.causes[g] = _CAUSES["no weight"]
        return False
    try:
        if _has_own_fit(model):
            model.fit(*arguments, **keywords)
        else:
            data = model._data_for_fit(*arguments, **keywords)
            attributes, found = model._estimate(data)
            model._set_fitted(data.X, **attributes)
    except ValueError as error:
        fits.causes[g] = str(error)
        return False
    if not getattr(model, "converged_", True):
        causes = [str(warning) for warning in found if isinstance(warning, ConvergenceWarning)]
        fits.causes[g] = causes[0] if causes else "The solver stopped short of the optimum."
        return False
    return True


def _record(model: Any, data: Data, levels: GroupLevels | None, fits: Fits, g: int) -> None:
    """Fills in group g from its fitted estimator."""
    coef, found, classes = fits.coef[g], model._stacked(), data.classes
    own = np.zeros((len(found), coef.shape[1]))
    own[:, 0], own[:, 1:][:, group_terms(data.X, levels, g)[1]] = found[:, 0], found[:, 1:]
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
            failed = False if isinstance(value, bool) else np.nan
            fits.chosen[name] = np.full((len(fits.coef), *np.shape(value)), failed)
        fits.chosen[name][g] = value
