"""Quantile and Huber regression, which outliers in y cannot move far."""

from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.huber import HuberSummary
from fastreg._inference.quantile import QuantileSummary
from fastreg._models.diagnosis import result_warnings
from fastreg._models.full_batch import Estimate, FullBatchModel
from fastreg._models.linear import LinearRegressor
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import choice, flag, number
from fastreg._problem.family import Family
from fastreg._problem.huber import Huber
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.huber import solve_huber
from fastreg._solvers.quantile import fit_quantile

_LINEAR_PROGRAM_SOLVERS = ("highs", "highs-ds", "highs-ipm", "interior-point", "revised simplex")
_NOT_OPTIMAL = (
    "The solver stopped short of the optimum. Look for extreme values, extreme weights or nearly "
    "identical columns in X."
)


class QuantileRegressor(RegressorMixin, FullBatchModel, LinearRegressor, QuantileSummary):
    """Regression for the median, or for another quantile of y.

    Minimises the mean pinball loss + alpha * sum(abs(coef)), exactly. The loss of a residual r is
    quantile * r above zero, and (quantile - 1) * r below. Neither X nor y needs scaling.

    Parameters
    ----------
    quantile : float, default=0.5
        Strictly between 0 and 1.
    alpha : float, default=1.0
        The strength of the L1 penalty. The default, which is scikit-learn's, sets most slopes to
        zero; pass 0 for none.
    fit_intercept : bool, default=True
        The intercept is not penalised.
    penalty_factor : dict or array of shape (n_terms,), optional
        As for `GeneralizedLinearRegressor`.
    solver, solver_options
        Ignored: all of scikit-learn's solvers find the same optimum.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        Of several optima, that with the least mean fitted value.
    intercept_ : float
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4], [5]], [2, 4, 6, 8, 1000]
    >>> fastreg.QuantileRegressor(alpha=0).fit(X, y).coef_.round(6)
    array([2.])
    """

    _fits_on_dask = False

    def __init__(
        self,
        *,
        quantile: float = 0.5,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        solver: str = "highs",
        solver_options: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.quantile = quantile
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.solver = solver
        self.solver_options = solver_options
        self.n_jobs = n_jobs

    def _strength(self) -> Penalty:
        return Penalty(l1=number("alpha", self.alpha))

    def _l1(self, data: Data) -> Array | None:
        """The penalty on each term, if there is any."""
        penalty = self._penalty(data.X)
        factor = np.ones(data.columns) if penalty.factor is None else penalty.factor
        return penalty.l1 * factor if penalty.l1 and factor.any() else None

    def _estimate(self, data: Data, coef_init: Any = None, intercept_init: Any = None) -> Estimate:
        choice("solver", self.solver, _LINEAR_PROGRAM_SOLVERS)
        quantile = number("quantile", self.quantile, 0, 1, closed="neither")
        intercept = flag("fit_intercept", self.fit_intercept)
        found = fit_quantile(data, quantile, intercept, self._l1(data), self.n_jobs)
        attributes = {
            "coef_": found.coef[1:].copy(),
            "intercept_": found.coef[0],
            "converged_": found.optimal,
            "n_iter_": found.iterations,
        }
        return Estimate(attributes, [] if found.optimal else [ConvergenceWarning(_NOT_OPTIMAL)])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.regressor_tags.poor_score = True  # at the default penalty
        return tags


class HuberRegressor(RegressorMixin, FullBatchModel, LinearRegressor, HuberSummary):
    """Least squares for small residuals, and absolute errors for large ones.

    Minimises sum(w * (scale + scale * H(residual / scale))) + alpha * sum(coef**2) over the
    coefficients and the scale. H(u) is u**2 up to `epsilon`, and 2 * epsilon * abs(u) - epsilon**2
    beyond. Neither X nor y needs scaling.

    Parameters
    ----------
    epsilon : float, default=1.35
        At least 1. The smaller it is, the more rows count as outliers.
    alpha : float, default=0.0001
        The strength of the penalty. Standard errors need 0.
    fit_intercept, penalty_factor, tol, max_iter, warm_start, verbose, n_jobs
        As for `GeneralizedLinearRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    scale_ : float
        Zero if so many rows can be fitted exactly that the fit is median regression.
    outliers_ : ndarray of bool, shape (n_samples,)
        The rows whose residual is beyond `epsilon * scale_`. Not after a fit to Dask input.
    converged_ : bool
    n_iter_ : int

    Examples
    --------
    >>> X, y = np.arange(8.0)[:, None], [0.1, 1.9, 4.2, 5.8, 8.1, 500, 12.1, 13.9]
    >>> model = fastreg.HuberRegressor().fit(X, y)
    >>> model.coef_.round(1), bool(model.outliers_[5])
    (array([2.]), True)
    """

    solver = "auto"
    _optional_attributes = ("outliers_",)

    def __init__(
        self,
        *,
        epsilon: float = 1.35,
        alpha: float = 0.0001,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _family_for(self, data: Data) -> Family:
        return Huber("identity", number("epsilon", self.epsilon, 1))

    def _strength(self) -> Penalty:
        return Penalty(l2=number("alpha", self.alpha), for_sum=True)

    def _solve(self, problem: Problem, start: Array | None = None, extras: Any = None) -> Estimate:
        data, options = problem.data, self._options()
        result, rounding = solve_huber(problem, options, start)
        coef, (scale,) = result.coef[0], result.extras
        attributes = {
            "coef_": coef[1:].copy(),
            "intercept_": coef[0],
            "scale_": scale,
            "converged_": result.converged,
            "n_iter_": len(result.curve),
        }
        if data.in_memory:
            residuals = data.y - data.linear_predictor(coef, self.n_jobs)
            outliers = np.abs(residuals, out=residuals) > max(self.epsilon * scale, rounding)
            attributes["outliers_"] = (
                outliers if data.weights is None else outliers & (data.weights > 0)
            )
        return Estimate(attributes, result_warnings(result, data.X, options))
