"""Huber regression. The engine needs y in a unit near the scale, which only the fit can tell."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import numeric_copy, read_features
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
_MANY_ITERATIONS = 50  # Newton's method usually takes about 10
_ILL_CONDITIONED = 1e4  # squared, and times the millionfold weight of a row, it leaves two digits
_MOST_LOST = 1e-9  # in fitted values, relative to the residuals: the accuracy that a fit promises
_MOST_ROTATION_WORK = 1e7  # rows * columns**2: an SVD of some milliseconds


def _shifted(centre: float, block: Data) -> Data:
    return block.with_y(block.y - centre)


def _winsorised(coef: Array, limit: float, n_jobs: int | None, block: Data) -> Data:
    """Moving an outlier nearer changes no estimate, and keeps its size from drowning the others'
    loss in rounding."""
    slopes, run = np.ascontiguousarray(coef[0, 1:]), block.run(n_jobs)
    z = _core.predict_linked(run, block.X.design, slopes, coef[0, 0], None, "identity")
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
    is_doubtful = not result.extras[0] or len(result.curve) > _MANY_ITERATIONS
    if not is_doubtful or (rotation := _principal_components(problem)) is None:
        return result, rounding
    # Rows on the fitted plane can outweigh the others a millionfold in the Hessian. With nearly
    # dependent columns it then loses directions to rounding, and the search ends early.
    components, axes = rotation
    rotated = problem._replace(data=problem.data.replace(X=read_features(components)))
    better, rounding = _solve_in_units(rotated, options, None)
    coef = np.c_[better.coef[:, :1], better.coef[:, 1:] @ axes]
    # X may be so nearly singular that rotating back loses the gain. A warning then stands.
    fitted = better.coef[0, 0] + components @ better.coef[0, 1:]
    lost = abs(coef[0, 0] + numeric_copy(problem.data.X).matrix @ coef[0, 1:] - fitted)
    weights, residuals = problem.data.row_weights(), abs(problem.data.y - fitted)
    is_kept = weights @ lost <= _MOST_LOST * (weights @ residuals)
    searches = better.searches if result.converged or is_kept else result.searches
    return better._replace(coef=coef, searches=searches), rounding


def _principal_components(problem: Problem) -> tuple[Array, Array] | None:
    """X @ axes.T and the orthonormal axes, if X is small and ill-conditioned. The penalty must be
    the same on every column: a rotation then leaves it as it is."""
    data, penalty = problem.data, problem.penalty
    if not data.in_memory or not penalty.l2 or penalty.factor is not None:
        return None
    if data.count * data.columns**2 > _MOST_ROTATION_WORK:
        return None
    X = numeric_copy(data.X).matrix
    if not isinstance(X, np.ndarray):
        return None
    X = X.astype(np.float64)
    counted = X[data.row_weights() > 0]
    centre = counted.mean(axis=0) if problem.intercept else 0
    _, lengths, axes = np.linalg.svd(counted - centre, full_matrices=False)
    return (X @ axes.T, axes) if lengths[0] > _ILL_CONDITIONED * lengths[-1] else None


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
