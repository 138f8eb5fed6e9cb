"""The lasso and the elastic net."""

from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from fastreg._models.lasso_path import elastic_net_path, lasso_path
from fastreg._models.least_squares_base import Fit, LeastSquares, Problem, solve_bounded
from fastreg._parameters import flag, number
from fastreg._solvers.search import warm_start


class ElasticNet(LeastSquares):
    """Least squares with L1 and L2 penalties. Some coefficients come out as exactly zero.

    Minimises the weighted mean of r**2 / 2, plus alpha times
    l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2. Each target is fitted by itself.

    Parameters
    ----------
    alpha : float, default=1.0
        The penalty's strength. It acts on the coefficients in the units of X, so scale X first
        if its columns are to be penalised alike.
    l1_ratio : float, default=0.5
        From 0 (ridge) to 1 (lasso).
    fit_intercept : bool, default=True
        The intercept is not penalised.
    positive : bool, default=False
        Allow no negative coefficient. The intercept stays free.
    tol : float, default=1e-10
        The relative distance from the least objective at which to stop.
    max_iter : int, optional
        A limit on Newton steps, each of which holds many sweeps; by default 1,000.
    warm_start : bool, default=False
        Start from the previous fit.
    random_state
        Ignored: the solver is not random.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    sparse_coef_ : scipy.sparse.csr_array of shape (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    dual_gap_ : float or ndarray of shape (n_targets,)
        A bound on how far the objective is above its least. Without an L1 term, an estimate.
    converged_ : bool
    n_iter_ : int or list of int
    loss_curve_ : ndarray
        The objective after each iteration, summed over the targets.

    Examples
    --------
    >>> X, y = [[-1, 1], [0, -2], [1, 1]], [0, 3, 6]
    >>> fastreg.ElasticNet(alpha=2 / 3).fit(X, y).coef_.round(4)
    array([1.6667, 0.    ])
    """

    solver = "auto"
    path: Any = staticmethod(elastic_net_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        positive: bool = False,
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _solve(self, problem: Problem) -> Fit:
        l1_ratio = number("l1_ratio", self.l1_ratio, 0, 1, closed="both")
        rows, alpha = problem.rows, problem.alpha
        if problem.start is None:
            shape = rows.targets, 1 + rows.X.matrix.shape[1]
            problem = problem._replace(start=warm_start(self, shape))
        if alpha * l1_ratio == 0:
            return super()._solve(problem._replace(alpha=alpha * rows.total_weight()))
        penalty = alpha * l1_ratio, alpha * (1 - l1_ratio)
        return solve_bounded(problem, penalty, flag("positive", self.positive))

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts, starting from the `_init`s if given."""
        alpha = number("alpha", self.alpha)
        rows, fit = self._fit(X, y, sample_weight, alpha, coef_init, intercept_init)
        attributes = self._attributes(fit, rows.y.ndim == 1)
        counts = attributes["n_iter_"].tolist()
        gaps = np.array(fit.duality_gaps or [0.0] * len(counts))
        if len(counts) == 1:
            attributes.update(
                coef_=attributes["coef_"].ravel(), n_iter_=counts[0], dual_gap_=gaps[0]
            )
        else:
            attributes.update(n_iter_=counts, dual_gap_=gaps)
        self._set_fitted(rows.X, **attributes)
        return self

    @property
    def sparse_coef_(self) -> sp.csr_array:
        return sp.csr_array(np.atleast_2d(self.coef_))


class Lasso(ElasticNet):
    """Least squares with an L1 penalty: minimises mean(r**2) / 2 + alpha * sum(abs(coef)).

    It is `ElasticNet` with `l1_ratio=1`, and has its other parameters and its attributes.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> fastreg.Lasso().fit(*load_diabetes(return_X_y=True)).coef_.round()
    array([  0.,   0., 368.,   6.,   0.,   0.,   0.,   0., 308.,   0.])
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            alpha,
            l1_ratio=1.0,
            fit_intercept=fit_intercept,
            positive=positive,
            tol=tol,
            max_iter=max_iter,
            warm_start=warm_start,
            random_state=random_state,
            verbose=verbose,
            n_jobs=n_jobs,
        )
