"""The lasso and the elastic net."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg._models.base import MultiOutputMixin
from fastreg._models.full_batch import TakesStart
from fastreg._models.lasso_path import elastic_net_path, lasso_path
from fastreg._models.least_squares_base import SparseLeastSquares
from fastreg._problem.penalty import Penalty, elastic_net


class ElasticNet(MultiOutputMixin, SparseLeastSquares, TakesStart):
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
    penalty_factor : dict or array of shape (n_terms,), optional
        Multiplies each term's penalty; 0 leaves it unpenalised. A dict is by the name of a column
        or a term, with 1 for the rest.
    bounds : dict or pair of arrays, optional
        `{name: (lower, upper)}`, or `(lowers, uppers)` for all the terms. None is no bound.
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

    path: Any = staticmethod(elastic_net_path)

    def __init__(
        self,
        alpha: float = 1.0,
        *,
        l1_ratio: float = 0.5,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        bounds: Any = None,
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
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _strength(self) -> Penalty:
        return elastic_net(self.alpha, self.l1_ratio)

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
        penalty_factor: Any = None,
        bounds: Any = None,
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
            penalty_factor=penalty_factor,
            bounds=bounds,
            positive=positive,
            tol=tol,
            max_iter=max_iter,
            warm_start=warm_start,
            random_state=random_state,
            verbose=verbose,
            n_jobs=n_jobs,
        )
