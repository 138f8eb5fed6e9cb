"""Least squares with any penalty: by a direct solve where that applies, as it keeps more digits."""

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._problem.problem import Problem
from fastreg._solvers.iterative import iterate
from fastreg._solvers.large_category import eliminations
from fastreg._solvers.options import DIRECT, Options
from fastreg._solvers.result import Result, Search, join_targets

_LARGE_CHOLESKY = 1000  # columns, past which eliminating a large category is the quicker way


def without_offset(data: Data) -> Data:
    """The same least-squares problem, with the offset taken from y."""
    if data.offset is None:
        return data
    return data.changed(lambda block: block.with_y(block.y - block.offset))


def solve_least_squares(problem: Problem, options: Options, start: Array | None) -> Result:
    if problem.data.offset is not None:
        problem = problem._replace(data=without_offset(problem.data))
    penalty = problem.penalty
    if isinstance(penalty.l2, list):
        return _each_target(problem, options, start)
    if penalty.is_smooth:
        return _solve_smooth(problem, options, start)
    if problem.data.targets > 1 and not problem.data.in_memory:  # the engine splits y in memory
        return _each_target(problem, options, start)
    result = _solve_proximal(problem, options, start)
    if penalty.l1 or penalty.on_bound(result.coef[:, 1:]).any():
        return result
    # No bound is active, so the smooth solvers find the same optimum to more digits.
    unbounded = problem._replace(penalty=penalty._replace(lower=None, upper=None))
    free = _solve_smooth(unbounded, options, result.coef)
    return result if penalty.on_bound(free.coef[:, 1:]).any() else free


def _each_target(problem: Problem, options: Options, start: Array | None) -> Result:
    starts = [None] * problem.data.targets if start is None else start[:, None]
    pairs = zip(problem.each_target(), starts, strict=True)
    return join_targets([solve_least_squares(one, options, own) for one, own in pairs])


def _solve_smooth(problem: Problem, options: Options, start: Array | None) -> Result:
    if options.solver in DIRECT:
        if direct := _solve_directly(problem, options):
            return direct
        options = options._replace(solver="auto")
    if problem.data.y.ndim > 1:
        return _each_target(problem, options, start)
    return iterate(problem, options, start)


def _solve_directly(problem: Problem, options: Options) -> Result | None:
    """None if X is too wide for that, and has no large category to eliminate."""
    data, _, penalty, intercept = problem
    alpha = penalty.l2 if penalty.for_sum or not penalty.l2 else penalty.l2 * data.total_weight()
    # Without a penalty, the engine's factor is wanted for the singular values if it can be had.
    eliminate = options.solver == "auto" and data.columns > _LARGE_CHOLESKY
    if not (targets := eliminations(problem, options.n_jobs) if eliminate and alpha else []):
        run, factor = data.run(options.n_jobs), penalty.factor
        engine = data.engine()
        if found := _core.least_squares(
            run, engine, alpha, intercept, options.solver, alpha == 0, factor=factor
        ):
            return Result(found[0], (), found[1], found[2])
        if not (targets := eliminations(problem, options.n_jobs)):
            return None
    if alpha:
        return Result(np.array([target.ridge(alpha) for target in targets]))
    coefs, ranks = zip(*(target.minimum_norm() for target in targets), strict=True)
    return Result(np.array(coefs), (), ranks[0])


def _solve_proximal(problem: Problem, options: Options, start: Array | None) -> Result:
    """All targets, which share their passes over X."""
    run = problem.data.run(options.n_jobs)
    with options.observer() as observer:
        found = problem.engine(by_target=True).fit_targets(
            run, start, options.tol, options.max_iter, observer
        )
    return Result(np.vstack([one["coef"] for one in found]), tuple(map(Search.from_engine, found)))
