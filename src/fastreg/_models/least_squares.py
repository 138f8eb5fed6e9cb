"""Ordinary least squares and ridge regression."""

from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.utils.metaestimators import available_if

from fastreg._data.rows import read_rows
from fastreg._data.vectors import Array
from fastreg._data.weights import skips_weightless_batch
from fastreg._engine import _core
from fastreg._models.least_squares_base import DIRECT, SOLVERS, Fit, LeastSquares, Problem
from fastreg._parameters import flag, number, numbers
from fastreg._solvers.search import Settings, read_settings
from fastreg._solvers.stream import Seen, add_rows


class _Streaming(LeastSquares):
    """A smooth model, whose rows may come in batches."""

    _resumable = True

    def _alpha(self) -> Any:
        """A float, or a list with one for each target."""
        return 0.0

    def _own(self, fit: Fit, shortest: int, attributes: dict[str, Any]) -> None:
        """Add this model's attributes. `shortest` is the lesser of the rows and the columns."""
        raise NotImplementedError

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
        rows, fit = self._fit(X, y, sample_weight, self._alpha(), coef_init, intercept_init)
        attributes = self._attributes(fit, rows.y.ndim == 1)
        self._own(fit, min(rows.X.matrix.shape), attributes)
        attributes["_seen"], attributes["_seen_in_fit"] = None, fit.seen
        self._set_fitted(rows.X, **attributes)
        return self

    @available_if(lambda self: isinstance(self.solver, str) and SOLVERS.get(self.solver) in DIRECT)
    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows. The model is then the fit to all the rows so far.

        It needs a direct solver, and keeps a square matrix, also in a pickle. After `fit` it
        continues if that was on at most 63 columns that are not nearly dependent, and the model
        has not been pickled since; otherwise it raises.

        Examples
        --------
        >>> model = fastreg.LinearRegression().partial_fit([[0], [1]], [1, 3])
        >>> model.partial_fit([[2]], [8]).coef_
        array([3.5])
        """
        alpha, intercept = self._alpha(), flag("fit_intercept", self.fit_intercept)
        settings, before = read_settings(self, SOLVERS)._replace(solver="cholesky"), None
        if self.__sklearn_is_fitted__():
            features = self._read_like_fit(X, sample_weight, learning=True)
            features = features._replace(names=getattr(self, "feature_names_in_", None))
            before = self._earlier_rows(alpha)
        else:
            features = self._read_for_fit(X, sample_weight, more_to_come=True, y=y)
        rows = read_rows(features, y, sample_weight)
        try:
            seen = add_rows(before, rows, intercept, settings.n_jobs)
            fit = self._solve_seen(seen, alpha, settings)
        except _core.NotFinite:
            raise rows.not_finite_error() from None
        fit.coef[:, 0] = seen.intercepts(fit.coef[:, 1:])
        attributes = self._attributes(fit, not seen.target_shape)
        self._own(fit._replace(root=seen.root), min(seen.rows, len(seen.root)), attributes)
        self._set_fitted(features, **attributes, _seen=seen._asdict(), _seen_in_fit=None)
        return self

    def _solve_seen(self, seen: Seen, alpha: Any, settings: Settings) -> Fit:
        """The slopes for these rows. The intercepts are left to the caller."""
        plain = alpha == seen.alpha and not flag("positive", self.positive)
        if plain and (slopes := seen.plain_slopes(settings.n_jobs)) is not None:
            coef = np.empty((len(slopes), 1 + slopes.shape[1]))
            coef[:, 1:] = slopes
            return Fit(coef, slopes.shape[1], None, True, [])
        rest = (np.asarray(alpha) - seen.alpha).tolist()
        return self._solve_all(Problem(seen.root_rows(for_rank=alpha == 0), rest, False, settings))

    def _earlier_rows(self, alpha: Any) -> Seen:
        stored, fitted = self.__dict__.get("_seen"), self.__dict__.get("_seen_in_fit")
        seen = Seen(**stored) if stored else Seen(*fitted) if fitted else None
        if seen is None:
            raise ValueError(
                "This model was fitted by fit, and has kept no exact summary of those rows for "
                "partial_fit to add to. Give every batch, the first too, to partial_fit."
            )
        if np.min(alpha) < seen.alpha:
            raise ValueError(
                f"The first rows were given to fit with alpha={seen.alpha:g}, so partial_fit "
                "cannot lower it. Give every batch, the first too, to partial_fit."
            )
        return seen

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_seen_in_fit", None)  # it tells of the training data, and few will want it
        return state


class LinearRegression(_Streaming):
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

    def _own(self, fit: Fit, shortest: int, attributes: dict[str, Any]) -> None:
        attributes["rank_"], attributes["_root"] = fit.rank, (fit.root, shortest)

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


class Ridge(_Streaming):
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

    def _alpha(self) -> Any:
        if type(self.alpha) is float:
            return number("alpha", self.alpha)
        alphas = numbers("alpha", self.alpha)
        return alphas[0] if len(alphas) == 1 else alphas

    def _own(self, fit: Fit, shortest: int, attributes: dict[str, Any]) -> None:
        if len(fit.coef) == 1:
            attributes["coef_"] = attributes["coef_"].ravel()  # as scikit-learn's Ridge does
        attributes["solver_"] = SOLVERS[self.solver] if isinstance(self.solver, str) else "gd"
