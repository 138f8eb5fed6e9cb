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
from fastreg._solvers.result import Result
from fastreg._solvers.solve import solve

# The engine keeps the scale above this many units; see csrc/loss/huber.simd.c. That moves a scale
# of _AMPLE_SCALE by a relative 1e-8, and one below _ZERO_SCALE is there only because of it.
_LEAST_SCALE, _ZERO_SCALE, _AMPLE_SCALE = 1e-6, 1e-4, 1e-2
_FAR = 1e5  # scales: a residual that long stays beyond epsilon, however a later fit moves
_MOST_FITS = 3  # each gains up to six digits


def _shifted(centre: float, block: Data) -> Data:
    return block.with_y(block.y - centre)


def _winsorised(coef: Array, limit: float, n_jobs: int | None, block: Data) -> Data:
    """Moving an outlier nearer changes no estimate, and keeps its size from drowning the others'
    loss in rounding."""
    slopes, run = np.ascontiguousarray(coef[0, 1:]), block.run(n_jobs)
    z = _core.predict_linked(run, block.X.design, slopes, coef[0, 0], None, "identity")
    return block.with_y(np.clip(block.y, z - limit, z + limit))


def solve_huber(problem: Problem, options: Options, start: Array | None) -> tuple[Result, float]:
    """Also gives a bound on the residuals that are zero but for rounding. The result's extra is the
    scale itself, which is zero if so many rows are fitted exactly that this is the optimum."""
    family, whole = problem.family, problem.data
    assert isinstance(family, Huber)
    with np.errstate(all="ignore"):
        centre = whole.mean() if problem.intercept else 0.0
        if not math.isfinite(centre):
            raise whole.not_finite_error()
        data = centred = whole.changed(partial(_shifted, centre))
        unit = size = data.mean(absolute=True) or abs(centre) or 1.0
    if not math.isfinite(unit):
        raise whole.not_finite_error()
    shift = np.zeros(problem.shape)
    shift[0, 0] = centre
    start, log_scale, curves = None if start is None else start - shift, None, []
    for fits in range(1, _MOST_FITS + 1):
        own = problem._replace(data=data, family=replace(family, y_unit=unit))
        result = solve(own, options, start, log_scale)
        scale = math.exp(result.extras[0]) * unit
        curves.append(result.curve)
        # Past this, the floor under the scale would be within the rounding of y.
        if scale > _AMPLE_SCALE * unit or unit <= _LEAST_SCALE * size or fits == _MOST_FITS:
            break
        data = centred.changed(partial(_winsorised, result.coef, _FAR * scale, options.n_jobs))
        if fits == 1:
            size = data.mean(absolute=True) or size
        unit = max(scale, _LEAST_SCALE * size)
        start, log_scale = result.coef, math.log(scale / unit)
    search = result.searches[0]._replace(curve=np.concatenate(curves))
    extras = (scale if scale > _ZERO_SCALE * unit else 0.0,)
    result = result._replace(coef=result.coef + shift, searches=(search,), extras=extras)
    return result, _ZERO_SCALE * unit
