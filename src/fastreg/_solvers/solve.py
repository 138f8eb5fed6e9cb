"""`solve`: from a problem to a result."""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.errors import overflow_error
from fastreg._data.features import read_features
from fastreg._data.vectors import Array
from fastreg._problem.families import LEAST_SQUARES, LOGISTIC
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem, mean_deviance
from fastreg._solvers.iterative import iterate
from fastreg._solvers.least_squares import solve_least_squares
from fastreg._solvers.options import Options
from fastreg._solvers.result import Result
from fastreg._solvers.units import SAME_UNIT, Unit

# A start need not be exact, and a search for one that takes longer has no finite optimum.
_START_TOL, _START_ITERATIONS = 1e-5, 20


def solve(
    problem: Problem, options: Options, start: Array | None = None, extras: Any = None
) -> Result:
    """The optimum. `start` and `extras` may give a guess at its coefficients and at the rest."""
    if problem.family.is_linear:
        return solve_least_squares(problem, options, start)
    unit = SAME_UNIT if options.rate else Unit.of(problem)  # a learning rate has the user's unit
    explain = partial(no_finite_loss, problem)
    problem, start = unit.convert(problem), None if start is None else unit.from_user(start)
    if not problem.intercept and (problem.family.bounds_predictor or unit.y != 1):
        start = _start_in_range(problem, start, options.n_jobs)
    elif start is None and options.solver == "auto" and not problem.data.in_memory:
        start = _start_from_blocks(problem)
    result = iterate(problem, options, start, extras, unit.loss, explain)
    if unit.y == 1:
        return result
    (search,) = result.searches
    search = search._replace(curve=np.maximum(search.curve, 0) * unit.loss)
    return result._replace(coef=unit.to_user(result.coef), searches=(search,))


def no_finite_loss(problem: Problem) -> ValueError:
    """Why the engine found no point at which the loss is finite."""
    family = problem.family
    if (error := problem.data.find_not_finite()) or not family.bounds_predictor:
        return error or overflow_error()
    return ValueError(
        f"Found no coefficients at which the {family.link} link gives every row a mean in the "
        f"{family.name} family's range. Use fit_intercept=True, another link, or coef_init."
    )


def _start_from_blocks(problem: Problem) -> Array | None:
    if not problem.penalty.is_smooth or problem.penalty.firth or problem.family.bounds_predictor:
        return None
    return problem.data.guess(partial(_fit_block, *problem[1:]), math.prod(problem.shape))


def _fit_block(
    family: Family, penalty: Penalty, intercept: bool, block: Data, share: float, n_jobs: int
) -> Array | None:
    own = Problem(block, family, penalty.times(share) if penalty.for_sum else penalty, intercept)
    result = iterate(own, Options("auto", _START_TOL, _START_ITERATIONS, n_jobs=n_jobs), None)
    return result.coef if result.converged else None


def _start_in_range(problem: Problem, start: Array | None, n_jobs: int | None) -> Array | None:
    """Without an intercept: `start`, or else other slopes, that give every row a valid mean."""

    def is_in_range(coef: Array) -> bool:
        coef[0, 0] = 0
        return math.isfinite(problem.mean_loss(coef, n_jobs, np.zeros(problem.family.extras)))

    if start is not None and is_in_range(start):
        return start
    return next(filter(is_in_range, _candidates(problem, n_jobs)), None)


def _candidates(problem: Problem, n_jobs: int | None) -> Iterator[Array]:
    """Slopes that may be in range, the likeliest first: those whose linear predictor is nearest to
    a constant, then zeros, then those that only keep it of one sign."""
    data, family = problem.data, problem.family
    options = Options("auto", _START_TOL, _START_ITERATIONS, n_jobs=n_jobs)
    wanted = LINKS[family.link].function(family.start_mean(data))

    def as_target(block: Data) -> Data:
        return block.with_y(
            wanted - (np.zeros(block.count) if block.offset is None else block.offset)
        )

    yield iterate(
        Problem(data.changed(as_target), LEAST_SQUARES, intercept=False), options, None
    ).coef
    yield np.zeros(problem.shape)
    # If any slopes give all linear predictors one sign, a classifier of one class finds them.
    ones = data.changed(lambda block: block.with_y(np.ones(block.count)))
    direction = iterate(Problem(ones, LOGISTIC, intercept=False), options, None).coef

    largest = max(ones.each(lambda block: abs(block.linear_predictor(direction[0], n_jobs)).max()))
    for factor in 1, 1e3, 1e6:  # ever larger, to outweigh an offset
        yield direction * (factor * wanted / (largest or 1))


def null_deviance(family: Family, data: Data, n_jobs: int | None) -> float:
    """The mean deviance of the best model with an intercept and the offset, but no slopes."""
    with np.errstate(all="ignore"):
        coef = np.array([LINKS[family.link].function(np.float64(data.mean())), 0])
    low, high = data.extremes()
    if low == high and (data.offset is None or not np.isfinite(coef[0])):
        return 0.0
    data = data.changed(lambda block: block.replace(X=read_features(np.zeros((block.count, 1)))))
    if data.offset is not None or not np.isfinite(coef[0]):
        coef = solve(Problem(data, family), Options(tol=1e-12, n_jobs=n_jobs)).coef
    return mean_deviance(family, data, coef, n_jobs)
