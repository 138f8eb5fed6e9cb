"""A regularisation path: the optimum under each of a falling grid of multiples of a penalty."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._engine.runtime import new_run
from fastreg._parameters import integer, number, numbers
from fastreg._problem.problem import Problem
from fastreg._solvers.least_squares import without_offset
from fastreg._solvers.options import Options
from fastreg._solvers.solve import no_finite_loss
from fastreg._solvers.stored_columns import narrowed
from fastreg._solvers.units import Unit

# No ridge penalty removes a term. Its grid starts where that of this L1 share would, as in glmnet.
_RIDGE_AS_L1_RATIO = 1e-3
# The default ratio of a grid's ends. With more terms than rows, a weaker penalty only interpolates.
_EPS_TALL, _EPS_WIDE = 1e-3, 1e-2


class Path(NamedTuple):
    """Each array has an entry, or a row, for each alpha."""

    alphas: Array
    coef: Array  # shaped (alphas, outputs, 1 + columns), unless it was not kept
    converged: Array
    iterations: Array
    loss: Any = None  # the weighted mean, without the penalty
    held_out_loss: Any = None
    duality_gaps: Any = None
    extras: Any = None
    separation: Array | None = None  # as a `Search`'s


def _for_engine(problem: Problem) -> tuple[Problem, Unit]:
    if problem.family.is_linear:
        problem = problem._replace(data=without_offset(problem.data))
    unit = Unit.of(problem)
    return unit.convert(problem), unit


def solve_path(
    problem: Problem,
    alphas: Array,
    options: Options,
    held_out: Data | None = None,
    *,
    relative: bool = False,
    keep_coef: bool = True,
) -> Path:
    """For one target. With `relative`, the alphas are shares of `largest_alpha(problem)`."""
    run = new_run(options.n_jobs, partial(no_finite_loss, problem))
    problem, unit = _for_engine(problem)
    if held_out is not None:
        held_out = without_offset(held_out) if problem.family.is_linear else held_out
        held_out = unit.convert_data(held_out)
    if narrow := narrowed(problem, options.n_jobs):
        problem, held_out = narrow.problem, held_out and narrow.select(held_out, options.n_jobs)
    with options._replace(solver="path").observer(unit.loss) as observer:
        found = problem.engine().path(
            run,
            alphas,
            options.tol,
            options.max_iter,
            observer,
            relative=relative,
            held_out=held_out.engine() if held_out else None,
            keep_coef=keep_coef,
        )
    if narrow:
        found["separation"] = narrow.widen(found["separation"])
        found["coef"] = narrow.widen(found["coef"]) if keep_coef else found["coef"]
    return Path(
        found["alphas"],
        unit.to_user(found["coef"]) if keep_coef else found["coef"],
        found["converged"],
        found["iterations"],
        found["loss"] * unit.loss,
        held_out and found["held_out_loss"] * unit.loss,
        found["duality_gap"],
        found["extras"],
        found["separation"],
    )


def largest_alpha(problem: Problem, n_jobs: int | None) -> float:
    """The least multiple of the penalty's L1 part at which no penalised term is in use."""
    run = new_run(n_jobs, partial(no_finite_loss, problem))
    return _for_engine(problem)[0].engine().largest_alpha(run)


def is_automatic(alphas: Any) -> bool:
    """Whether `alphas` is the length of a grid, and not the grid."""
    return isinstance(alphas, (int, np.integer))


def given_grid(alphas: Any) -> Array:
    if np.ndim(alphas) == 1 and not len(alphas):
        raise ValueError("alphas is empty. Give at least one value.")
    if np.ndim(alphas) != 1:
        raise ValueError(f"alphas must be a count or a list, not {alphas!r}.")
    return np.sort(numbers("alphas", alphas))[::-1].copy()


def relative_grid(count: Any, eps: Any, data: Data, l1_ratio: float) -> Array:
    """Falling in equal ratios from 1 to `eps`."""
    if eps is None:
        eps = _EPS_WIDE if data.columns > data.count else _EPS_TALL
        eps *= 1 if l1_ratio else _RIDGE_AS_L1_RATIO
    ends = 1, number("eps", eps, closed="neither")
    return np.sort(np.geomspace(*ends, integer("alphas", count, 1)))[::-1].copy()


def alpha_grids(
    problem: Problem, alphas: Any, eps: Any, ratios: list[float], n_jobs: int | None
) -> tuple[Array, float]:
    """A falling grid for each L1 share, and the L1 strength from which no term is in use."""
    lasso = problem._replace(penalty=problem.penalty.at(1.0, 1.0))
    threshold = largest_alpha(lasso, n_jobs)
    if not is_automatic(alphas):
        return np.tile(given_grid(alphas), (len(ratios), 1)), threshold
    grids = np.array([relative_grid(alphas, eps, problem.data, ratio) for ratio in ratios])
    if threshold == 0:  # y is constant, or no term is penalised
        return np.full(grids.shape, np.finfo(np.float64).resolution), threshold
    divisors = [ratio or _RIDGE_AS_L1_RATIO * _ridge_unit(problem) for ratio in ratios]
    return grids * (threshold / np.array(divisors))[:, None], threshold


def path_on_grid(problem: Problem, alphas: Any, eps: Any, options: Options) -> Path:
    """For a problem whose penalty has a strength of 1, and `alphas` as a user gives them."""
    ratio = problem.penalty.l1
    if not is_automatic(alphas):
        return solve_path(problem, given_grid(alphas), options)
    if ratio:  # the engine finds the largest alpha in the path's own first pass
        grid = relative_grid(alphas, eps, problem.data, ratio)
        return solve_path(problem, grid, options, relative=True)
    grids, _ = alpha_grids(problem, alphas, eps, [ratio], options.n_jobs)
    return solve_path(problem, grids[0], options)


def _ridge_unit(problem: Problem) -> float:
    """The threshold of least squares has the unit of y, which the ridge penalty must not."""
    if not problem.family.is_linear:
        return 1.0
    y, weights = without_offset(problem.data).y, problem.data.weights
    return math.sqrt(np.average((y - np.average(y, weights=weights)) ** 2, weights=weights)) or 1.0
