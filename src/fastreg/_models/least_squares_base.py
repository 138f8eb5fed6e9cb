"""Solving least squares, for all the models that minimise it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import MultiOutputMixin

from fastreg._data.rows import Rows, read_rows
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.summarise import LeastSquaresSummary
from fastreg._models.linear import LinearRegressor
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import flag
from fastreg._solvers.lasso import lasso_problem, solve_targets
from fastreg._solvers.search import SOLVER_NAMES, Settings, read_settings, read_start, search
from fastreg._solvers.stream import MOST_COLUMNS_AFTER_FIT, describe, new_summary

_ONE = np.ones(1, int)
DIRECT = ("auto", "cholesky", "qr")
SOLVERS = {**SOLVER_NAMES, "cholesky": "cholesky", "qr": "qr"}


class Fit(NamedTuple):
    coef: Array  # a row per target, the intercept first
    rank: int | None
    root: Array | None  # a square matrix with the singular values of the centred X
    converged: bool
    curves: list[Array]  # one per target; none for a direct solve
    duality_gaps: list[float] | None = None
    seen: tuple[Any, ...] | None = None  # see `describe`


class Problem(NamedTuple):
    rows: Rows
    alpha: Any  # a float, or a list with one for each target
    intercept: bool
    settings: Settings
    start: Array | None = None
    resumable: bool = False  # a direct solve should leave a summary of the rows


def _solve_freely(problem: Problem) -> Fit:
    rows, alpha, intercept, settings, start, resumable = problem
    if settings.solver in DIRECT:
        run, summary = new_run(settings.n_jobs), new_summary(rows) if resumable else None
        method, want_root = settings.solver, alpha == 0
        if direct := _core.least_squares(
            run, rows.data(), alpha, intercept, method, want_root, 0, summary
        ):
            seen = describe(rows, summary, intercept, alpha) if summary and summary.weight else None
            return Fit(*direct, True, [], None, seen)
    found = []
    for k in range(rows.targets):
        glm = _core.Problem(
            rows.target(k).data(), "squared", intercept=intercept, l2=alpha, for_sum=True
        )
        found.append(search(glm, rows.X, settings, None if start is None else start[k : k + 1]))
    coef = np.vstack([one.coef for one in found])
    converged = all(one.converged for one in found)
    return Fit(coef, found[0].rank, None, converged, [one.curve for one in found])


def _joined(fits: list[Fit]) -> Fit:
    """The fits of single targets as one."""
    coef, curves = np.vstack([f.coef for f in fits]), [c for f in fits for c in f.curves]
    gaps = [gap for f in fits for gap in f.duality_gaps or ()]
    return Fit(coef, None, None, all(f.converged for f in fits), curves, gaps or None)


def _each_target(problem: Problem, alphas: list[float]) -> Iterator[Problem]:
    for k, alpha in enumerate(alphas):
        start = None if problem.start is None else problem.start[[k]]
        yield Problem(problem.rows.target(k), alpha, problem.intercept, problem.settings, start)


def solve_bounded(problem: Problem, penalty: tuple[float, float], positive: bool) -> Fit:
    """With an L1 penalty or positive slopes. The strengths are against the mean."""
    rows, _, intercept, settings, start, _ = problem
    if rows.targets > 1 and not rows.in_memory:  # the engine splits y only in memory
        each = _each_target(problem, [0.0] * rows.targets)
        return _joined([solve_bounded(one, penalty, positive) for one in each])
    lasso = lasso_problem(rows.data(), rows.X, penalty, intercept, positive)
    found = solve_targets(lasso, rows.X, settings, start)
    return Fit(found.coef, None, None, *found[1:])


class LeastSquares(LeastSquaresSummary, MultiOutputMixin, RegressorMixin, LinearRegressor):
    fit_intercept: bool
    positive: bool
    _resumable = False

    def _solve(self, problem: Problem) -> Fit:
        if not flag("positive", self.positive):
            return _solve_freely(problem)
        # A model that `partial_fit` may continue needs the direct solve anyway, for its summary.
        direct_first = problem.resumable and problem.settings.solver in DIRECT
        free = _solve_freely(problem) if direct_first else None
        if free and free.coef[:, 1:].min() >= 0:
            return free
        found = solve_bounded(problem, (0, problem.alpha / problem.rows.total_weight()), True)
        if free:
            return found._replace(seen=free.seen)
        if not found.coef[:, 1:].all():
            return found
        # Where the bound is idle, the direct solvers keep more digits.
        free = _solve_freely(problem._replace(start=found.coef))
        return free if free.coef[:, 1:].min() >= 0 else found._replace(seen=free.seen)

    def _solve_all(self, problem: Problem) -> Fit:
        alphas, targets = problem.alpha, problem.rows.targets
        if isinstance(alphas, float):
            return self._solve(problem)
        if len(alphas) != targets:
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {targets} targets.")
        return _joined([self._solve(one) for one in _each_target(problem, alphas)])

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, alpha: Any, coef_init: Any, intercept_init: Any
    ) -> tuple[Rows, Fit]:
        settings = read_settings(self, SOLVERS)
        intercept = flag("fit_intercept", self.fit_intercept)
        rows = self._read_rows(X, y, sample_weight, None, read_rows)
        columns = rows.X.matrix.shape[1]
        start = read_start(coef_init, intercept_init, (rows.targets, 1 + columns))
        resumable = columns <= MOST_COLUMNS_AFTER_FIT and self._resumable
        try:
            return rows, self._solve_all(
                Problem(rows, alpha, intercept, settings, start, resumable)
            )
        except _core.NotFinite:
            raise rows.not_finite_error() from None

    def _attributes(self, fit: Fit, flat: bool) -> dict[str, Any]:
        """Those that all least-squares models have. `flat` is for a y that was a vector."""
        coef, curves = fit.coef, fit.curves
        intercept = 0.0 if not self.fit_intercept else coef[0, 0] if flat else coef[:, 0].copy()
        return {
            "coef_": coef[0, 1:] if flat else coef[:, 1:].copy(),
            "intercept_": intercept,
            "converged_": fit.converged,
            "n_iter_": np.array(list(map(len, curves))) if curves else _ONE.repeat(len(coef)),
            "loss_curve_": _summed(curves) if curves else np.empty(0),
        }


def _summed(curves: list[Array]) -> Array:
    """The targets' curves added up, each held at its last value once it has ended."""
    length = max(map(len, curves))
    return np.sum([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)
