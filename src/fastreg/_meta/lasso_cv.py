"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

from typing import Any, Self

import numpy as np

from fastreg._data.dataset import Reader, read_one_target
from fastreg._meta.path_cv import PathCV
from fastreg._models.lasso_path import elastic_net_path, lasso_path
from fastreg._models.least_squares_base import SparseLeastSquares
from fastreg._solvers.path import is_automatic


class _LeastSquaresCV(PathCV, SparseLeastSquares):
    _deviances_name = "mse_path_"

    def _reader(self) -> Reader:
        return read_one_target

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty, and fit all rows with it. `groups` goes to the splitter."""
        if is_automatic(self.alphas) and np.any(np.equal(getattr(self, "l1_ratio", 1), 0)):
            raise ValueError(
                "With l1_ratio=0 no alpha is the largest useful one. Give a list of alphas."
            )
        return super().fit(X, y, sample_weight, groups=groups)


class ElasticNetCV(_LeastSquaresCV):
    """`ElasticNet`, with the alpha and l1_ratio that have the least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    eps : float, default=1e-3
        The smallest alpha of an automatic grid over its largest.
    alphas : int or list of float, default=100
        The grid, or its length. An automatic grid falls in equal ratios from the least alpha at
        which no penalised term is in use.
    cv : int, splitter or list of (train, test), optional
        Anything that scikit-learn takes; by default 5 folds in order.
    rule : {"min", "1se"}, default="min"
        "1se" takes the strongest penalty whose mean score is within one standard error of the best.
    fit_intercept, penalty_factor, bounds, positive, tol, max_iter, random_state, verbose, n_jobs
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The held-out errors, without axes of length 1.
    at_edge_ : bool
        Whether the least error is at an end of the grid. If it is still falling there, `fit` warns.
    coef_, intercept_, dual_gap_, converged_, n_iter_, loss_curve_
        As in `ElasticNet`, for the fit to all rows. `converged_` covers the folds too.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = fastreg.ElasticNetCV(l1_ratio=[0.5, 1]).fit(*load_diabetes(return_X_y=True))
    >>> model.l1_ratio_, model.mse_path_.shape
    (1.0, (2, 100, 5))
    """

    path = staticmethod(elastic_net_path)

    def __init__(
        self,
        *,
        l1_ratio: Any = 0.5,
        eps: float = 1e-3,
        alphas: Any = 100,
        cv: Any = None,
        fit_intercept: bool = True,
        rule: str = "min",
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-10,
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs


class LassoCV(_LeastSquaresCV):
    """`Lasso`, with the alpha that has the least cross-validated squared error.

    It has the parameters and attributes of `ElasticNetCV`, apart from `l1_ratio` and `l1_ratio_`.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = fastreg.LassoCV().fit(*load_diabetes(return_X_y=True))
    >>> round(float(model.alpha_), 5), model.at_edge_
    (0.00375, False)
    """

    path = staticmethod(lasso_path)

    def __init__(
        self,
        *,
        eps: float = 1e-3,
        alphas: Any = 100,
        cv: Any = None,
        fit_intercept: bool = True,
        rule: str = "min",
        penalty_factor: Any = None,
        bounds: Any = None,
        positive: bool = False,
        tol: float = 1e-10,
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.eps = eps
        self.alphas = alphas
        self.cv = cv
        self.fit_intercept = fit_intercept
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
