"""Ordinary least squares and ridge regression."""

from typing import Any, Self

import numpy as np
import scipy.linalg

from fastreg._data.dataset import Data, read_data
from fastreg._data.vectors import Array
from fastreg._data.weights import skips_weightless_batch
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._models.base import MultiOutputMixin
from fastreg._models.concurrency import available_if
from fastreg._models.diagnosis import result_warnings
from fastreg._models.full_batch import Estimate, TakesStart
from fastreg._models.least_squares_base import LeastSquares
from fastreg._parameters import number, numbers
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.options import DIRECT, LEAST_SQUARES_SOLVERS
from fastreg._solvers.result import Result
from fastreg._solvers.sufficient_statistics import SufficientStatistics, add_rows

# Up to this many terms, singular values take under a millisecond. For more they cost several fits.
_MOST_STORED_UNASKED = 100
_SMALL_FIT = 2**17  # entries of X, beyond which a short cut would save under a tenth of a fit
_ONE_ITERATION = np.ones(1, int)


def _takes_batches(model: Any) -> bool:
    if not (isinstance(model.solver, str) and LEAST_SQUARES_SOLVERS.get(model.solver) in DIRECT):
        raise AttributeError('partial_fit needs a direct solver, such as "auto".')
    if model.__sklearn_is_fitted__() and not model.__dict__.get("_seen"):
        raise AttributeError(
            "partial_fit cannot add rows to a model from fit, which keeps no record of its own. "
            "Give every batch, the first too, to partial_fit of a new model."
        )
    return True


class _Streaming(MultiOutputMixin, LeastSquares, TakesStart):
    """A smooth model, whose rows may come in batches."""

    _optional_attributes = ("_seen",)  # the sufficient statistics of the batches so far

    @available_if(_takes_batches)
    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add these rows. The model is then the fit to all the rows so far.

        It needs a direct solver, and keeps a square matrix, also in a pickle. A model from `fit`
        keeps none, so it has no `partial_fit`.

        Examples
        --------
        >>> model = fastreg.LinearRegression().partial_fit([[0], [1]], [1, 3])
        >>> model.partial_fit([[2]], [8]).coef_
        array([3.5])
        """
        data = read_data(self._read_batch(X, sample_weight, y=y), y, sample_weight)
        problem, options = self._problem(data), self._options()._replace(solver="cholesky")
        earlier = self.__dict__.get("_seen")
        statistics = add_rows(earlier and SufficientStatistics(**earlier), problem, options.n_jobs)
        problem, result = statistics.solve(problem.penalty, options)
        attributes = self._attributes(problem, result) | {"_seen": statistics._asdict()}
        if "_root" in attributes:
            attributes["_root"] = statistics.cholesky, min(statistics.rows, data.columns)
        return self._store(data, Estimate(attributes, result_warnings(result, data.X, options)))


class LinearRegression(_Streaming):
    """Least squares: minimises the weighted sum of squared residuals.

    Where columns are linearly dependent, it gives the minimum-norm solution.

    Parameters
    ----------
    fit_intercept : bool, default=True
    bounds : dict or pair of arrays, optional
        `{name: (lower, upper)}`, or `(lowers, uppers)` for all the terms. None is no bound.
    positive : bool, default=False
        A lower bound of 0 on every slope. With bounds, an active-set method replaces `solver`.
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
        The rank of the centred X; None after a matrix-free solve, or if a bound is active.
    singular_ : ndarray
        Its singular values, after a direct solve. Computed when first asked for. With more than
        100 terms, a pickle or a copy has them only if that was before it was made.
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
        bounds: Any = None,
        positive: bool = False,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.bounds = bounds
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
        """Fit to X and y, with weights as counts. Iterative solvers start from `coef_init`."""
        if sample_weight is coef_init is intercept_init is None and self._fit_small(X, y):
            return self
        return super().fit(X, y, sample_weight, coef_init=coef_init, intercept_init=intercept_init)

    def _fit_small(self, X: Any, y: Any) -> bool:
        """A short cut for small arrays of floats, whose `Problem` takes longer to state than to
        solve. False for anything irregular: the general fit then accepts it, or words the error."""
        if not (type(X) is np.ndarray and X.size <= _SMALL_FIT and self._has_plain_parameters()):
            return False
        try:
            found = _core.least_squares_of_arrays(new_run(self.n_jobs), X, y, self.fit_intercept)
        except _core.NotFinite:
            return False
        if found is None:
            return False
        (coef, rank, cholesky), (rows, columns) = found, X.shape
        attributes = {
            "coef_": coef[1:],
            "intercept_": coef[0] if self.fit_intercept else 0.0,
            "converged_": True,
            "n_iter_": _ONE_ITERATION.copy(),
            "loss_curve_": np.empty(0),
            "rank_": rank,
            "_root": (cholesky, rows if rows < columns else columns),
            "n_features_in_": columns,
        }
        self._replace_fit(attributes, self._optional_attributes)
        return True

    def _has_plain_parameters(self) -> bool:
        """Whether they are valid, and ask for a direct solve without bounds."""
        return (
            type(self.fit_intercept) is bool
            and self.bounds is self.max_iter is None
            and self.positive is False
            and (type(self.solver) is str and self.solver == "auto")
            and (type(self.tol) is float and 0 <= self.tol < 1)
            and (type(self.verbose) is int and self.verbose >= 0)
        )

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        attributes = super()._attributes(problem, result)
        attributes["rank_"] = result.rank
        attributes["_root"] = result.cholesky, min(problem.data.count, problem.data.columns)
        return attributes

    @property
    def singular_(self) -> Array:
        values, count = self.__dict__.get("_root", (None, 0))
        if values is None:
            raise AttributeError(
                "singular_ exists only after a fit by a direct solver. With more than "
                f"{_MOST_STORED_UNASKED} terms, read it once before you pickle or copy the model."
            )
        if values.ndim == 2:  # still the Cholesky factor
            values = scipy.linalg.svdvals(values, check_finite=False)[:count]
            self._root = (values, count)
        return values

    def __getstate__(self) -> dict[str, Any]:
        """With p singular values in place of the p x p factor that they come from, or neither."""
        root, count = self.__dict__.get("_root", (None, 0))
        if root is None or root.ndim == 1 or len(root) <= _MOST_STORED_UNASKED:
            hasattr(self, "singular_")
            return super().__getstate__()
        state = super().__getstate__()
        if "_seen" not in state:  # which holds the factor in any case
            state["_root"] = None, count
        return state


class Ridge(_Streaming):
    """Least squares with a penalty: minimises sum(w * r**2) + alpha * sum(coef**2).

    Parameters
    ----------
    alpha : float or array of shape (n_targets,), default=1.0
    fit_intercept : bool, default=True
        The intercept is not penalised.
    penalty_factor : dict or array of shape (n_terms,), optional
        Multiplies each term's penalty; 0 leaves it unpenalised. A dict is by the name of a column
        or a term, with 1 for the rest.
    bounds, positive, solver, tol, max_iter, verbose, n_jobs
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
        penalty_factor: Any = None,
        bounds: Any = None,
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
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.positive = positive
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _strength(self) -> Penalty:
        if type(self.alpha) is float:
            return Penalty(0.0, number("alpha", self.alpha), True)
        alphas = numbers("alpha", self.alpha)
        return Penalty(0.0, alphas[0] if len(alphas) == 1 else alphas, True)

    def _problem(self, data: Data) -> Problem:
        problem = super()._problem(data)
        if isinstance(alphas := problem.penalty.l2, list) and len(alphas) != data.targets:
            raise ValueError(f"alpha has {len(alphas)} entries, but y has {data.targets} targets.")
        return problem

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        attributes, solver = super()._attributes(problem, result), self.solver
        if len(result.coef) == 1:
            attributes["coef_"] = attributes["coef_"].ravel()  # as scikit-learn's Ridge does
        attributes["solver_"] = LEAST_SQUARES_SOLVERS[solver] if isinstance(solver, str) else "gd"
        return attributes
