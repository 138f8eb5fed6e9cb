"""Running the engine's iterative solvers."""

from collections.abc import Callable
from typing import Any

from fastreg._data.vectors import Array
from fastreg._engine.runtime import new_run
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options, divergence_error
from fastreg._solvers.result import Result, Search
from fastreg._solvers.stored_columns import narrowed


def iterate(
    problem: Problem,
    options: Options,
    start: Array | None,
    extras: Any = None,
    loss_unit: float = 1.0,
    explain: Callable[[], ValueError] | None = None,
) -> Result:
    """For one target. `loss_unit` is for the progress bar, and `explain` as in `new_run`."""
    solver, tol, max_iter, _, n_jobs, rate, raw = options
    run = new_run(n_jobs, explain or problem.data.not_finite_error)
    # With a learning rate, the user sees the steps that shrink an empty column's start.
    if narrow := None if rate else narrowed(problem, n_jobs):
        problem, start = narrow.problem, None if start is None else narrow.cut(start)
    with options.observer(loss_unit) as observer:
        found = problem.engine().fit(run, start, solver, tol, max_iter, observer, rate, raw, extras)
    if narrow:
        found |= {key: narrow.widen(found[key]) for key in ("coef", "separation")}
    if found["outcome"] == "diverged":
        raise divergence_error(rate, found["working_rate"], ", or standardize=True" * raw)
    return Result(found["coef"], (Search.from_engine(found),), found["rank"], None, found["extras"])
