"""Running the solver for least squares with an L1 penalty or positive coefficients."""

from typing import Any, NamedTuple, cast

import numpy as np

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._solvers.search import Settings, Solution, search


class _Target:
    """One target at one penalty, in the shape that `search` takes."""

    def __init__(self, problem: _core.Lasso, target: int, l1: float, l2: float) -> None:
        self.problem, self.arguments, self.duality_gap = problem, (target, l1, l2), 0.0

    def fit(
        self, run: Any, start: Any, solver: str, tol: float, limit: int, observer: Any, *rest: Any
    ) -> dict[str, Any]:
        found = self.problem.fit(*self.arguments, start, tol, limit, observer)
        self.duality_gap = found["duality_gap"]
        return found


class Solutions(NamedTuple):
    coef: Array  # a row per target, the intercept first
    converged: bool
    curves: list[Array]
    duality_gaps: list[float]


def solve_targets(
    problem: _core.Lasso,
    X: Features,
    targets: int,
    penalty: tuple[float, float],
    settings: Settings,
    start: Array | None,
) -> Solutions:
    """Fit each target, with the L1 and L2 strengths given against half the mean squared error."""
    each = [_Target(problem, k, *penalty) for k in range(targets)]
    found: list[Solution] = [
        search(cast(_core.Glm, one), X, settings, None if start is None else start[k : k + 1])
        for k, one in enumerate(each)
    ]
    return Solutions(
        np.vstack([one.coef for one in found]),
        all(one.converged for one in found),
        [one.curve for one in found],
        [one.duality_gap for one in each],
    )
