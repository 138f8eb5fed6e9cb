"""What the estimators of least squares share."""

from typing import Any

import numpy as np

from fastreg._data.dataset import Data, Reader, read_data
from fastreg._data.vectors import dimensions
from fastreg._inference.summarised import Summarised
from fastreg._models.full_batch import FullBatchModel
from fastreg._models.linear import LinearRegressor
from fastreg._models.scoring import RegressorMixin
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.family import Family
from fastreg._problem.problem import Problem
from fastreg._solvers.options import LEAST_SQUARES_SOLVERS
from fastreg._solvers.result import Result


class LeastSquares(RegressorMixin, FullBatchModel, Summarised, LinearRegressor):
    _solver_names = LEAST_SQUARES_SOLVERS

    def _reader(self) -> Reader:
        return read_data

    def _summary_family(self) -> Family:
        coef: Any = getattr(self, "coef_", 0)
        if dimensions(coef) > 1 and len(coef) > 1:
            raise ValueError("A summary describes one target. Fit each column of y apart.")
        return LEAST_SQUARES

    def _family_for(self, data: Data) -> Family:
        return LEAST_SQUARES

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        coef, searches, is_vector = result.coef, result.searches, problem.data.y.ndim == 1
        intercept = coef[0, 0] if is_vector else coef[:, 0].copy()
        iterations = [len(search.curve) for search in searches] if searches else [1] * len(coef)
        return {
            "coef_": coef[0, 1:] if is_vector else coef[:, 1:].copy(),
            "intercept_": intercept if self.fit_intercept else 0.0,
            "converged_": not searches or result.converged,
            "n_iter_": np.array(iterations),
            "loss_curve_": result.curve,
        }


class SparseLeastSquares(LeastSquares):
    """With an L1 penalty. The attributes have the shapes of scikit-learn's lasso."""

    solver = "auto"

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        attributes = super()._attributes(problem, result)
        counts = attributes["n_iter_"].tolist()
        gaps = np.array([search.duality_gap for search in result.searches] or [0.0] * len(counts))
        if len(counts) > 1:
            return attributes | {"n_iter_": counts, "dual_gap_": gaps}
        coef = attributes["coef_"].ravel()
        return attributes | {"coef_": coef, "n_iter_": counts[0], "dual_gap_": gaps[0]}
