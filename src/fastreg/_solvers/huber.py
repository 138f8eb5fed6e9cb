"""Huber regression. The engine needs y in a unit near the scale, which only the fit can tell."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._problem.huber import Huber
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options
from fastreg._solvers.quantile import fit_quantile
from fastreg._solvers.result import Result, Search
from fastreg._solvers.solve import solve

# The engine keeps the scale above this many units; see csrc/loss/huber.simd.c. That moves a scale
# of _AMPLE_SCALE by a relative 1e-8, and one below _ZERO_SCALE is there only because of it.
_LEAST_SCALE, _ZERO_SCALE, _AMPLE_SCALE = 1e-6, 1e-4, 1e-2
_FAR = 1e5  # scales: a residual that long stays beyond epsilon, however a later fit moves
_MOST_FITS = 8  # each gains up to six digits, which suits a fill value of 1e37
_LEAST_SPREAD = 1e-3  # of y about its mean, relative to that mean, for the sake of rounding
_MANY_ITERATIONS = 40  # Newton's method usually takes about 10
# The share of a column that the others leave unexplained. Its square is lost in the Hessian's
# rounding once the rows on the fitted plane outweigh the others a hundred thousand times.
_LEAST_PIVOT = 3e-4


def _shifted(centre: float, block: Data) -> Data:
    return block.with_y(block.y - centre)


def _winsorised(coef: Array, limit: float, n_jobs: int | None, block: Data) -> Data:
    """Moving an outlier nearer changes no estimate, and keeps its size from drowning the others'
    loss in rounding."""
    z = block.linear_predictor(coef[0], n_jobs)
    return block.with_y(np.clip(block.y, z - limit, z + limit))


def _spread(data: Data, intercept: bool) -> tuple[Data, float, float]:
    """The data with y centred, the centre, and the mean size of what is left."""
    with np.errstate(all="ignore"):
        centre = data.mean() if intercept else 0.0
        centred = data.changed(partial(_shifted, centre))
        size = max(centred.mean(absolute=True), _LEAST_SPREAD * abs(centre)) or 1.0
    if not math.isfinite(centre + size):
        raise data.not_finite_error()
    return centred, centre, size


def solve_huber(problem: Problem, options: Options, start: Array | None) -> tuple[Result, float]:
    """Also gives a bound on the residuals that are zero but for rounding. The result's extra is the
    scale itself, which is zero if so many rows are fitted exactly that this is the optimum."""
    result, rounding = _solve_in_units(problem, options, start)
    if len(result.curve) > _MANY_ITERATIONS and _is_nearly_singular(problem, options.n_jobs):
        result = result._replace(searches=(result.searches[0]._replace(status="nearly singular"),))
    return result, rounding


def _is_nearly_singular(problem: Problem, n_jobs: int | None) -> bool:
    """Whether the Hessian can lose a direction that X has. The search then crawls, and ends short
    of the optimum although its steps have become small."""
    data = problem.data
    found = _core.least_squares(data.run(n_jobs), data.engine(), 0, problem.intercept, "auto", True)
    if found is None or (factor := found[2]) is None:  # X is wide
        return False
    pivots = np.abs(factor.diagonal())
    return bool(((pivots > 0) & (pivots < _LEAST_PIVOT * np.linalg.norm(factor, axis=0))).any())


def _solve_in_units(
    problem: Problem, options: Options, start: Array | None
) -> tuple[Result, float]:
    """Fits again in a smaller unit of y for as long as the scale is far below the unit."""
    family, whole, coef = problem.family, problem.data, start
    assert isinstance(family, Huber)
    data, centre, unit = _spread(whole, problem.intercept)
    shift, log_scale, curves = np.zeros(problem.shape), None, []
    while True:
        shift[0, 0] = centre
        own = problem._replace(data=data, family=replace(family, y_unit=unit))
        result = solve(own, options, None if coef is None else coef - shift, log_scale)
        coef, scale = result.coef + shift, math.exp(result.extras[0]) * unit
        curves.append(result.curve)
        if scale > _AMPLE_SCALE * unit or len(curves) == _MOST_FITS:
            break
        nearer = whole.changed(partial(_winsorised, coef, _FAR * scale, options.n_jobs))
        data, centre, size = _spread(nearer, problem.intercept)
        # In a still smaller unit, the floor under the scale would be within the rounding of y.
        smaller = max(scale, _LEAST_SCALE * size)
        if smaller > unit / 2:
            break
        unit, log_scale = smaller, math.log(scale / smaller)

    search, scale = result.searches[0], scale if scale > _ZERO_SCALE * unit else 0.0
    if not scale and not problem.penalty.l2 and whole.in_memory:  # which has an exact solver
        median = fit_quantile(whole, 0.5, problem.intercept, None, options.n_jobs)
        if median.optimal:
            coef, search = median.coef[None], Search()
    searches = (search._replace(curve=np.concatenate(curves)),)
    return Result(coef, searches, extras=(scale,)), _ZERO_SCALE * unit
