"""What the estimators share that choose alpha and l1_ratio by the held-out deviance."""

from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._meta.cross_validation import (
    CrossValidated,
    best_row,
    choose,
    mean_and_error,
    read_folds,
    run_folds,
)
from fastreg._models.diagnosis import path_warnings
from fastreg._models.full_batch import Estimate
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options
from fastreg._solvers.path import Path, alpha_grids, is_automatic, solve_path


class PathCV(CrossValidated):
    alphas: Any
    eps: float | None
    alpha_: float
    _deviances_name: str  # of the attribute that holds them

    def _strength(self) -> Penalty:
        return Penalty(l1=1.0)  # until one is chosen

    def _splitter(self, data: Data) -> Any:
        return self.cv

    def _estimate(self, data: Data, groups: Any = None) -> Estimate:  # type: ignore[override]
        problem, options, rule = self._problem(data), self._options(), self._rule()
        ratios = self._read_grid("l1_ratio", getattr(self, "l1_ratio", 1.0), 1, closed="both")
        grids, threshold = alpha_grids(problem, self.alphas, self.eps, ratios, options.n_jobs)

        def validate(part: Problem, grid: Array, test: Array, own: Options) -> tuple[Path, Array]:
            path = solve_path(part, grid, own, data.take(test), keep_coef=False)
            return path, 2 * path.held_out_loss

        folds = read_folds(self._splitter(data), data, groups)
        paths, deviances = run_folds(problem, ratios, grids, folds, options, validate)
        mean, error = mean_and_error(deviances)
        if not np.isfinite(mean).any():
            raise data.not_finite_error()
        r = best_row(mean)
        choice = choose("alpha", grids[r], mean[r], error[r], rule)
        alpha, ratio = grids[r, choice.index], ratios[r]
        if mean[r].argmin() == 0 and grids[r, 0] * ratio >= threshold * (1 - 1e-12):
            choice = choice._replace(at_edge=True, warnings=[])  # no larger alpha changes the fit

        attributes, found = self._solve(problem._replace(penalty=problem.penalty.at(alpha, ratio)))
        unfinished = path_warnings(paths, data.X, "fits to the folds")
        attributes |= {
            "alpha_": alpha,
            "alphas_": grids if len(ratios) > 1 and is_automatic(self.alphas) else grids[0],
            "at_edge_": choice.at_edge,
            self._deviances_name: deviances.squeeze(),
            "converged_": attributes["converged_"] and not unfinished,
        }
        if hasattr(self, "l1_ratio"):
            attributes["l1_ratio_"] = ratio
        return Estimate(attributes, choice.warnings + found + unfinished)
