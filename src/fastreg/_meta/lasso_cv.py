"""The lasso and the elastic net, with the penalty chosen by cross-validation."""

import contextlib
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.features import Features, not_finite_error
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._inference.summarise import LeastSquaresSummary
from fastreg._meta.selection import RoutesGroups, Subset, best_on_grid, each_fold, folds
from fastreg._models.lasso_path import (
    alpha_grids,
    elastic_net_path,
    l1_threshold,
    lasso_path,
    some_numbers,
)
from fastreg._models.linear import LinearRegressor
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import flag
from fastreg._solvers.lasso import lasso_problem, solve_targets
from fastreg._solvers.search import Settings, progress_bar, read_settings

_ITERATION_LIMIT = 1000


class _PathCV(RoutesGroups, LeastSquaresSummary, RegressorMixin, LinearRegressor):
    solver = "auto"
    eps: float
    alphas: Any
    cv: Any
    fit_intercept: bool
    positive: bool
    alpha_: float

    def _flags(self) -> tuple[bool, bool]:
        return flag("fit_intercept", self.fit_intercept), flag("positive", self.positive)

    def _errors(
        self,
        X: Features,
        splits: list[tuple[Subset, Subset]],
        rest: tuple[Array, Array | None],
        ratios: Array,
        grids: Array,
        settings: Settings,
    ) -> tuple[Array, int]:
        """The held-out errors by ratio, alpha and fold, and how many fits stopped short."""
        errors = np.empty((*grids.shape, len(splits)))
        limits = settings.tol, settings.max_iter or _ITERATION_LIMIT
        with progress_bar("paths") if settings.verbose else contextlib.nullcontext() as advance:

            def run_fold(fold: int, threads: int) -> int:
                (train, test), unfinished = splits[fold], 0
                data, held_out = train.data(*rest), test.data(*rest)
                for k, ratio in enumerate(ratios):
                    problem = lasso_problem(data, X, (ratio, 1 - ratio), *self._flags())
                    path = problem.path(
                        new_run(threads), grids[k], *limits, held_out=held_out, keep_coef=False
                    )
                    errors[k, :, fold] = 2 * path["held_out_loss"]
                    unfinished += int(np.sum(~path["converged"]))
                    if advance:
                        advance(errors[k, :, fold].min())
                return unfinished

            return errors, sum(each_fold(run_fold, splits, X, self.n_jobs))

    def _is_penalised(self) -> bool:
        return True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Choose the penalty, and fit all rows with it. `groups` goes to the splitter."""
        settings = read_settings(self)
        ratios = some_numbers("l1_ratio", getattr(self, "l1_ratio", 1.0), 1)
        features = self._read_for_fit(X, sample_weight, y=y, groups=groups)
        rows = features.matrix.shape[0]
        y, weights = read_weighted_targets(y, sample_weight, rows)
        try:
            whole = _core.Data(features.design, y, weights)
            threshold = l1_threshold(whole, features, *self._flags(), self.n_jobs)
            grids = alpha_grids(self.alphas, self.eps, ratios, threshold)
            splits = folds(self.cv, features, y, groups, weights=weights)
            errors, unfinished = self._errors(
                features, splits, (y, weights), ratios, grids, settings
            )
            means = errors.mean(axis=2)
            if not np.isfinite(means).any():
                raise _core.NotFinite
            k = int(np.nanargmin(means)) // means.shape[1]
            ratio, grid = float(ratios[k]), grids[k]
            if means[k].argmin() == 0 and grid[0] * ratio >= threshold * (1 - 1e-12):
                best, at_edge = 0, True  # a larger alpha would give the same model: no slopes
            else:
                best, at_edge = best_on_grid("alpha", grid, means[k])
            penalty = grid[best] * ratio, grid[best] * (1 - ratio)
            problem = lasso_problem(whole, features, penalty, *self._flags())
            found = solve_targets(problem, features, settings, None)
        except _core.NotFinite:
            raise not_finite_error(features, y) from None
        if unfinished:
            warnings.warn(
                f"{unfinished} of the {errors.size} fits to the folds stopped short of their "
                "optimum. Raise max_iter, or leave out the smallest alphas.",
                ConvergenceWarning,
                stacklevel=2,
            )
        many = len(ratios) > 1 and isinstance(self.alphas, (int, np.integer))
        self._set_fitted(
            features,
            **({"l1_ratio_": ratio} if hasattr(self, "l1_ratio") else {}),
            alpha_=grid[best],
            alphas_=grids if many else grids[0],
            at_edge_=at_edge,
            mse_path_=errors.squeeze(),
            coef_=found.coef[0, 1:],
            intercept_=found.coef[0, 0] if self.fit_intercept else 0.0,
            dual_gap_=found.duality_gaps[0],
            converged_=found.converged and not unfinished,
            n_iter_=len(found.curves[0]),
            loss_curve_=found.curves[0],
        )
        return self


class ElasticNetCV(_PathCV):
    """`ElasticNet`, with the alpha and l1_ratio that have the least cross-validated squared error.

    Parameters
    ----------
    l1_ratio : float or list of float, default=0.5
    eps : float, default=1e-3
        The smallest alpha of an automatic grid over its largest.
    alphas : int or list of float, default=100
        The grid, or its length. An automatic grid falls in equal ratios from the least alpha at
        which all coefficients are zero.
    cv : int, splitter or list of (train, test), optional
        Anything that scikit-learn takes; by default 5 folds in order.
    fit_intercept, positive, tol, max_iter, random_state, verbose, n_jobs
        As in `ElasticNet`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    mse_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The held-out errors, without axes of length 1.
    at_edge_ : bool
        Whether `alpha_` is at an end of its grid. If the error is still falling there, `fit` warns.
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
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs


class LassoCV(_PathCV):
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
        self.positive = positive
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs
