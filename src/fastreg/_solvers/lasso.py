"""Running the solver for least squares with an L1 penalty or positive coefficients."""

from typing import NamedTuple

import numpy as np

from fastreg._data.input import Array, Features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.search import Settings, iteration_limit, observed, solution


class Solutions(NamedTuple):
    coef: Array  # a row per target, the intercept first
    converged: bool
    curves: list[Array]
    duality_gaps: list[float]


def lasso_problem(
    data: _core.Data, X: Features, penalty: tuple[float, float], intercept: bool, positive: bool
) -> _core.Problem:
    """With the L1 and L2 strengths given against half the mean squared error."""
    l1, l2 = penalty
    lower = np.zeros(X.matrix.shape[1]) if positive else None
    return _core.Problem(data, "squared", intercept=intercept, l1=l1, l2=l2, lower=lower)


def solve_targets(
    problem: _core.Problem, X: Features, settings: Settings, start: Array | None
) -> Solutions:
    """Fit each target."""
    run, limit = new_run(settings.n_jobs), iteration_limit(settings)
    with observed(settings) as observer:
        each = problem.fit_targets(run, start, settings.tol, limit, observer)
    found = [solution(one, X, settings, 2) for one in each]
    return Solutions(
        np.vstack([one.coef for one in found]),
        all(one.converged for one in found),
        [one.curve for one in found],
        [one["duality_gap"] for one in each],
    )
