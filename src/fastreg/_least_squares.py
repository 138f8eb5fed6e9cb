"""Ordinary least squares and ridge regression."""

from typing import Any, NamedTuple, Self

import numpy as np
import scipy.linalg
from sklearn.base import MultiOutputMixin, RegressorMixin

from fastreg import _core
from fastreg._inference import LeastSquaresSummary
from fastreg._input import (
    Array,
    Features,
    not_finite_error,
    read_targets,
    read_weights,
)
from fastreg._lasso_search import solve_targets
from fastreg._linear import LinearRegressor
from fastreg._parameters import flag, numbers
from fastreg._runtime import new_run
from fastreg._search import SOLVER_NAMES, Settings, read_settings, read_start, search

_DIRECT = ("auto", "cholesky", "qr")
_SOLVER_NAMES = {**SOLVER_NAMES, "cholesky": "cholesky", "qr": "qr"}


class _Fit(NamedTuple):
    coef: Array  # a row per target, the intercept first
    rank: int | None
    root: Array | None  # a square matrix with the singular values of the centred X
    converged: bool
    curves: list[Array]  # one per target; none for a direct solve
    duality_gaps: list[float] | None = None


class _LeastSquares(LeastSquaresSummary, MultiOutputMixin, RegressorMixin, LinearRegressor):
    fit_intercept: bool
    positive: bool

    def _solve(
        self,
        X: Features,
        y: Array,
        weights: Array | None,
        alpha: float,
        settings: Settings,
        start: Array | None,
    ) -> _Fit:
        if not flag("positive", self.positive):
            return self._solve_freely(X, y, weights, alpha, settings, start)
        data, intercept = (
            _core.Data(X.design, y, weights),
            flag("fit_intercept", self.fit_intercept),
        )
        problem = _core.Lasso(new_run(settings.n_jobs), data, intercept, True, 1)
        l2 = alpha / (len(y) if weights is None else weights.sum())
        found = solve_targets(problem, X, y.size // len(y), (0, l2), settings, start)
        if found.coef[:, 1:].all():
            # Where the bound is idle, the direct solvers keep more digits.
            free = self._solve_freely(X, y, weights, alpha, settings, found.coef)
            if free.coef[:, 1:].min() >= 0:
                return free
        return _Fit(found.coef, None, None, *found[1:])

    def _solve_freely(
        self,
        X: Features,
        y: Array,
        weights: Array | None,
        alpha: float,
        settings: Settings,
        start: Array | None,
    ) -> _Fit:
        intercept = flag("fit_intercept", self.fit_intercept)
        if settings.solver in _DIRECT:
            data, run = _core.Data(X.design, y, weights), new_run(settings.n_jobs)
            direct = _core.least_squares(run, data, alpha, intercept, settings.solver, alpha == 0)
            if direct:
                return _Fit(*direct, True, [])
        found = []
        for k, column in enumerate(y.reshape(len(y), -1).T):
            data = _core.Data(X.design, np.ascontiguousarray(column), weights)
            problem = _core.Glm(data, "squared", 1, alpha, True, intercept)
            found.append(search(problem, X, settings, None if start is None else start[k : k + 1]))
        coef = np.vstack([one.coef for one in found])
        converged = all(one.converged for one in found)
        return _Fit(coef, found[0].rank, None, converged, [one.curve for one in found])

    def _fit(
        self, X: Any, y: Any, sample_weight: Any, alpha: Any, coef_init: Any, intercept_init: Any
    ) -> tuple[Features, _Fit, dict[str, Any]]:
        """The features, the fit, and the attributes that all least-squares models have."""
        settings = read_settings(self, _SOLVER_NAMES)
        features = self._read_for_fit(X, sample_weight)
        rows, columns = features.matrix.shape
        y, weights = read_targets(y, rows, many=True), read_weights(sample_weight, rows)
        targets = y.size // rows
        start = read_start(coef_init, intercept_init, (targets, 1 + columns))
        try:
            if isinstance(alpha, float):
                fit = self._solve(features, y, weights, alpha, settings, start)
            else:
                fit = self._solve_each(features, y, weights, alpha, settings, start)
        except _core.NotFinite:
            raise not_finite_error(features, y) from None
        coef, intercept = fit.coef[:, 1:], fit.coef[:, 0]
        attributes = {
            "coef_": coef[0] if y.ndim == 1 else coef.copy(),
            "intercept_": 0.0,
            "converged_": fit.converged,
            "n_iter_": np.array([len(curve) for curve in fit.curves] or [1] * targets),
            "loss_curve_": _summed(fit.curves),
        }
        if self.fit_intercept:
            attributes["intercept_"] = intercept[0] if y.ndim == 1 else intercept.copy()
        return features, fit, attributes

    def _solve_each(
        self,
        X: Features,
        y: Array,
        weights: Array | None,
        alphas: list[float],
        settings: Settings,
        start: Array | None,
    ) -> _Fit:
        y = y.reshape(len(y), -1)
        if len(alphas) != y.shape[1]:
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {y.shape[1]} targets.")
        fits = [
            self._solve(
                X, y[:, k].copy(), weights, alpha, settings, None if start is None else start[[k]]
            )
            for k, alpha in enumerate(alphas)
        ]
        coef, curves = np.vstack([f.coef for f in fits]), [c for f in fits for c in f.curves]
        return _Fit(coef, None, None, all(f.converged for f in fits), curves)


def _summed(curves: list[Array]) -> Array:
    """The targets' curves added up, each held at its last value once it has ended."""
    if not curves:
        return np.empty(0)
    length = max(map(len, curves))
    return np.sum([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)


class LinearRegression(_LeastSquares):
    """Least squares: minimises the weighted sum of squared residuals.

    Where columns are linearly dependent, the slopes are the shortest of those that fit best.

    Parameters
    ----------
    fit_intercept : bool, default=True
    positive : bool, default=False
        Allow no negative slope. An active-set method then takes the place of `solver`.
    solver : str or GradientDescent, default="auto"
        "cholesky" and "qr" are direct; "newton", "newton-cg", "lbfgs", "bfgs", "dfp" and "gd"
        iterate. "auto" is direct unless X is too wide for that, and as accurate as the input
        allows.
    tol : float, default=1e-10
        For iterative solvers: the relative distance from the least objective at which to stop.
    max_iter : int, optional
        By default, a limit that suits the solver.
    verbose : int, default=0
        Show a progress bar while iterating.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,) or (n_targets, n_features)
    intercept_ : float or ndarray of shape (n_targets,)
    rank_ : int or None
        The rank of the centred X; None after a matrix-free solve, or if `positive` binds.
    singular_ : ndarray
        Its singular values, after a direct solve. Computed when first asked for.
    converged_ : bool
    n_iter_ : ndarray of shape (n_targets,)
    loss_curve_ : ndarray
        Half the mean squared residual after each iteration; empty after a direct solve.

    Examples
    --------
    >>> seconds = 1.75e9 + np.arange(100.0)[:, None]
    >>> fastreg.LinearRegression().fit(seconds, 20 + np.arange(100) / 4).coef_
    array([0.25])
    """

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts. Iterative solvers start from the `_init`s."""
        features, fit, attributes = self._fit(X, y, sample_weight, 0.0, coef_init, intercept_init)
        shortest = min(features.matrix.shape)
        self._set_fitted(features, **attributes, rank_=fit.rank, _root=(fit.root, shortest))
        return self

    @property
    def singular_(self) -> Array:
        root, count = self.__dict__.get("_root", (None, 0))
        if root is None:
            raise AttributeError("singular_ exists only after a fit by a direct solver.")
        if root.ndim == 2:
            root = scipy.linalg.svdvals(root, check_finite=False)[:count]
            self._root = (root, count)
        return root

    def __getstate__(self) -> dict[str, Any]:
        hasattr(self, "singular_")  # stores p numbers in place of the p x p matrix
        return super().__getstate__()


class Ridge(_LeastSquares):
    """Least squares with a penalty: minimises sum(w * r**2) + alpha * sum(coef**2).

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
        The intercept is not penalised.
    positive, solver, tol, max_iter, verbose, n_jobs
        As in `LinearRegression`.
    random_state
        Ignored: no solver is random.

    Attributes
    ----------
    coef_, intercept_, converged_, n_iter_
        As in `LinearRegression`.
    loss_curve_ : ndarray
        The objective over twice the sum of the weights; empty after a direct solve.
    solver_ : str
        What `solver` stood for.

    Examples
    --------
    >>> fastreg.Ridge(alpha=2.0).fit([[-1], [0], [1]], [0, 1, 2]).coef_
    array([0.5])
    """

    def __init__(
        self,
        alpha: Any = 1.0,
        *,
        fit_intercept: bool = True,
        positive: bool = False,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.positive = positive
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts. Iterative solvers start from the `_init`s."""
        alphas = numbers("alpha", self.alpha)
        alpha = alphas[0] if len(alphas) == 1 else alphas
        features, _, attributes = self._fit(X, y, sample_weight, alpha, coef_init, intercept_init)
        if len(attributes["n_iter_"]) == 1:
            attributes["coef_"] = attributes["coef_"].ravel()  # as scikit-learn's Ridge does
        solver = read_settings(self, _SOLVER_NAMES).solver
        self._set_fitted(features, **attributes, solver_=solver)
        return self
