"""Dirichlet and beta regression, for shares of a whole."""

import math
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastreg._data.dataset import Data, Reader
from fastreg._data.errors import DataError, not_finite
from fastreg._data.features import Features
from fastreg._data.targets import read_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import first_fault, read_weights
from fastreg._inference.beta import BetaSummary
from fastreg._models.full_batch import Estimate, TakesStart
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import number
from fastreg._problem.family import Family
from fastreg._problem.multivariate import DIRICHLET
from fastreg._problem.problem import Problem
from fastreg._solvers.options import read_start
from fastreg._solvers.result import Result

_SUM_TOLERANCE = 1e-5  # allows for float32, and for shares printed to six places
_EXACT_PRECISION = 1e16  # past this, the residuals are little more than rounding
_EXACT_FIT = (
    "There is separation in the data: the shares are fitted exactly, so the estimate for the "
    "precision runs to infinity. Use more rows or fewer columns."
)


def _check_shares(y: Array, top: float, weights: Array | None) -> None:
    if y.min() > 0 and y.max() < top:
        return
    at = first_fault(~((y > 0) & (y < top)), weights)
    if not np.isfinite(y[at]):
        raise not_finite("y", y[at], *at)
    advice = "Divide by the whole."
    if y[at] in (0, 1):
        advice = (
            "The likelihood is not finite there. Shrink k shares in n rows to "
            '(y * (n - 1) + 1 / k) / n, or use GeneralizedLinearRegressor("binomial").'
        )
    sequel = f"but shares must lie strictly between 0 and 1. {advice}"
    raise DataError("y", f"is {y[at]}", sequel, *at)


class SharesRegressor(RegressorMixin, TakesStart):
    """The engine's linear predictors are the log of each share over the last."""

    precision_: float
    _fits_on_dask = False

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _read_shares(self, y: Any, rows: int, weights: Array | None) -> Array:
        """y, checked, with a column for each share."""
        raise NotImplementedError

    def _to_ratios(self, coef: Array) -> Array:
        """The rows of the log ratios, from the public rows. Both have the intercept first."""
        raise NotImplementedError

    def _from_ratios(self, ratios: Array) -> Array:
        raise NotImplementedError

    def _reader(self) -> Reader:
        def read(X: Features, y: Any, sample_weight: Any, offset: None) -> Data:
            weights = read_weights(sample_weight, X.matrix.shape[0])
            return Data(X, self._read_shares(y, X.matrix.shape[0], weights), weights)

        return read

    def _family_for(self, data: Data) -> Family:
        return DIRICHLET

    def _estimate(self, data: Data, coef_init: Any = None, intercept_init: Any = None) -> Estimate:
        problem = self._problem(data)
        count, width = np.atleast_2d(self._from_ratios(np.zeros(problem.shape))).shape
        start, log_precision = read_start(self, coef_init, intercept_init, (count, width)), None
        if start is not None:
            earlier = getattr(self, "precision_", 1.0) if self.warm_start else 1.0
            start = self._to_ratios(start)
            log_precision = math.log(number("precision_", earlier, closed="neither"))
        estimate = self._solve(problem, start, log_precision)
        if estimate.attributes["precision_"] > _EXACT_PRECISION:
            estimate.attributes["converged_"] = False
            estimate.warnings.append(ConvergenceWarning(_EXACT_FIT))
        return estimate

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        coef, curve = self._from_ratios(result.coef), result.curve
        return {
            "coef_": coef[..., 1:].copy(),
            "intercept_": coef.T[0].copy(),
            "precision_": math.exp(result.extras[0]),
            "converged_": result.converged,
            "n_iter_": len(curve),
            "loss_curve_": curve,
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class DirichletRegressor(SharesRegressor):
    """Regression for shares that sum to 1, by maximum likelihood.

    A row of y is Dirichlet with parameters `precision_ * softmax(X @ coef_.T + intercept_)`.
    Every share must be above 0.

    Parameters
    ----------
    fit_intercept : bool, default=True
        The precision is fitted either way.
    solver : str, default="auto"
        As for `LogisticRegression`.
    tol : float, default=1e-10
        The relative distance from the least objective at which to stop.
    max_iter : int, optional
        By default, a limit that suits the solver.
    warm_start : bool, default=False
        Start from the previous fit.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_shares, n_features)
        Each column sums to zero.
    intercept_ : ndarray of shape (n_shares,)
    precision_ : float
        A share with mean m has variance `m * (1 - m) / (1 + precision_)`.
    converged_ : bool
    n_iter_ : int
    loss_curve_ : ndarray
        Minus the mean log-likelihood, after each iteration.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.r_[rng.dirichlet([10, 10, 30], 500), rng.dirichlet([25, 20, 5], 500)]
    >>> model = fastreg.DirichletRegressor().fit(np.repeat([[0], [1]], 500, axis=0), y)
    >>> model.predict([[0], [1]]).round(1), round(model.precision_, -1)
    (array([[0.2, 0.2, 0.6],
           [0.5, 0.4, 0.1]]), 50.0)
    """

    def _read_shares(self, y: Any, rows: int, weights: Array | None) -> Array:
        shares = read_targets(y, rows, many=True, weights=weights)
        if shares.ndim == 1 or shares.shape[1] == 1:
            raise ValueError(
                f"y has shape {shares.shape}, but needs a column for each of two or more shares. "
                "For one share of a whole, use BetaRegressor."
            )
        # Beside tiny shares, one may round to 1.
        _check_shares(shares, math.nextafter(1, 2), weights)
        sums = np.einsum("ij->i", shares)
        if max(sums.max() - 1, 1 - sums.min()) > _SUM_TOLERANCE:
            (row,) = first_fault(abs(sums - 1) > _SUM_TOLERANCE, weights)
            sequel = "but shares must sum to 1. Divide each row by its sum."
            raise DataError("y", f"sums to {sums[row]:.8g}", sequel, row)
        return shares

    def _to_ratios(self, coef: Array) -> Array:
        return np.subtract(coef[:-1], coef[-1])

    def _from_ratios(self, ratios: Array) -> Array:
        coef = np.vstack([ratios, np.zeros(ratios.shape[1])])
        return np.subtract(coef, coef.mean(axis=0))

    def predict(self, X: Any) -> Array:
        """The expected shares for each row of X."""
        return self._predict(X, "probabilities")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output, tags.target_tags.single_output = True, False
        return tags


class BetaRegressor(BetaSummary, SharesRegressor):
    """Regression for a share strictly between 0 and 1, by maximum likelihood.

    y is beta with mean `expit(X @ coef_ + intercept_)`: `DirichletRegressor` on y and 1 - y.

    Parameters
    ----------
    fit_intercept, solver, tol, max_iter, warm_start, verbose, n_jobs
        As for `DirichletRegressor`.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    precision_, converged_, n_iter_, loss_curve_
        As for `DirichletRegressor`.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> y = np.r_[rng.beta(4, 16, 500), rng.beta(14, 6, 500)]
    >>> model = fastreg.BetaRegressor().fit(np.repeat([[0], [1]], 500, axis=0), y)
    >>> model.predict([[0], [1]]).round(1), round(model.precision_, -1)
    (array([0.2, 0.7]), 20.0)
    """

    def _read_shares(self, y: Any, rows: int, weights: Array | None) -> Array:
        share = read_targets(y, rows, weights=weights)
        _check_shares(share, 1, weights)
        return np.column_stack([share, 1 - share])

    def _to_ratios(self, coef: Array) -> Array:
        return coef

    def _from_ratios(self, ratios: Array) -> Array:
        return ratios.ravel()

    def predict(self, X: Any) -> Array:
        """The expected share for each row of X."""
        return self._predict(X, "means", "logit")[:, 0]
