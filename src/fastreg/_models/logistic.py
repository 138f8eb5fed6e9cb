"""Logistic and softmax regression."""

from typing import Any

import numpy as np

from fastreg._data.classes import prior_shift
from fastreg._data.dataset import Data
from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn
from fastreg._inference.summarised import Summarised
from fastreg._models.full_batch import FullBatchModel, TakesStart
from fastreg._models.linear import LinearClassifier, lazy_on_dask
from fastreg._parameters import number
from fastreg._problem.families import LOGISTIC
from fastreg._problem.family import Family
from fastreg._problem.multivariate import SOFTMAX
from fastreg._problem.penalty import Penalty, read_bounds
from fastreg._problem.problem import Problem
from fastreg._solvers.result import Result

# The L1 share that each name of a penalty fixes. "deprecated" is scikit-learn's default.
_L1_SHARES = {"auto": None, "l2": 0.0, "l1": 1.0, "elasticnet": None, "deprecated": None}


class LogisticModel(FullBatchModel, Summarised, LinearClassifier):
    """A classifier whose linear predictors are log odds."""

    class_weight: Any
    class_prior: Any
    penalty: str | None = "auto"  # also for models that were stored before it was a parameter

    def _named_l1_ratio(self, name: str, given: list[float]) -> float | None:
        """The L1 share that `penalty` fixes, if any. It overrules the parameter `name`."""
        if self.penalty is None:
            return 0.0
        if not (isinstance(self.penalty, str) and self.penalty in _L1_SHARES):
            raise ValueError(
                'penalty must be "auto", "l2", "l1", "elasticnet", or None without quotes for no '
                f"penalty, not {self.penalty!r}."
            )
        share = _L1_SHARES[self.penalty]
        if share is not None and any(given) and given != [share]:
            warn(
                f"penalty={self.penalty!r} overrules {name}. To mix the two penalties, pass "
                'penalty="elasticnet" or leave it out.'
            )
        return share

    def _why_no_errors(self) -> str | None:
        if self._is_penalised() or (self.class_weight is None and self.class_prior is None):
            return super()._why_no_errors()
        return (
            "There are no standard errors: class_weight and class_prior move a fit off the maximum "
            "of its likelihood. For errors, refit without them."
        )

    def _summary_family(self) -> Family:
        return LOGISTIC if len(self.classes_) == 2 else SOFTMAX

    def _coefficients_on_bound(self, X: Features, slopes: Array) -> Array | None:
        on_bound = super()._coefficients_on_bound(X, slopes)
        if on_bound is None or len(slopes) == 1:
            return on_bound
        # Softmax depends only on differences between classes, which one bound alone cannot limit.
        lower, upper = read_bounds(self.bounds, False, X)
        if lower is None or upper is None:
            return None
        return on_bound & (np.ptp(slopes, axis=0) >= upper - lower)

    def _is_penalised(self) -> bool:
        C = getattr(self, "C", 1)
        return self.penalty is not None and bool(np.any(np.not_equal(C, np.inf)))

    def _data_for_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: None = None, **beside: Any
    ) -> Data:
        return self._labelled_data(X, y, sample_weight, self.class_weight, **beside)

    def _family_for(self, data: Data) -> Family:
        return LOGISTIC if data.outputs == 1 else SOFTMAX

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        data, curve, intercept = problem.data, result.curve, result.coef[:, 0].copy()
        if self.class_prior is not None:
            assert data.classes is not None
            intercept += prior_shift(self.class_prior, data.classes, data.class_totals())
        return {
            "classes_": data.classes,
            "coef_": result.coef[:, 1:].copy(),
            "intercept_": intercept,
            "converged_": result.converged,
            "n_iter_": np.array([len(curve)]),
            "loss_curve_": curve,
        }

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._predict(X, "probabilities")

    @lazy_on_dask
    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`, accurate even where that rounds to 0 or 1."""
        return self._predict(X, "log")


class LogisticRegression(LogisticModel, TakesStart):
    """Logistic regression, and softmax regression from three classes up.

    Minimises C * sum(w * log loss) + l1_ratio * sum(abs(coef)) + (1 - l1_ratio) * sum(coef**2) / 2.
    X needs no scaling.

    Parameters
    ----------
    penalty : {"auto", "l2", "l1", "elasticnet", None}, default="auto"
        "l2" means `l1_ratio=0`, "l1" means `l1_ratio=1` and None means `C=np.inf`, whatever those
        two are set to. "auto" and "elasticnet" leave it to them.
    C : float, default=1.0
        The inverse of the penalty's strength; `np.inf` for no penalty.
    l1_ratio : float, default=0.0
        From 0 (ridge) to 1 (lasso). Above 0, some coefficients are exactly zero.
    fit_intercept : bool, default=True
        The intercept is not penalised.
    penalty_factor : dict or array of shape (n_terms,), optional
        Multiplies each term's penalty; 0 leaves it unpenalised. A dict is by the name of a column
        or a term, with 1 for the rest.
    bounds : dict or pair of arrays, optional
        `{name: (lower, upper)}`, or `(lowers, uppers)` for all the terms. None is no bound.
    class_weight : dict or "balanced", optional
        Multiplies the sample weights. "balanced" gives each class the same total.
    class_prior : dict or array of shape (n_classes,), optional
        The classes' shares where the model will be used. The intercepts are shifted after the fit
        so that probabilities hold for that mix, whatever weighting or resampling came before.
    solver : str or GradientDescent, default="auto"
        "newton", "newton-cg", "lbfgs", "bfgs", "dfp" or "gd"; "auto" mixes the first three by cost.
        With an L1 penalty, all of them mean proximal Newton.
    tol : float, default=1e-10
        The relative distance from the least objective at which to stop.
    max_iter : int, optional
        By default, a limit that suits the solver.
    warm_start : bool, default=False
        Start from the previous fit.
    random_state
        Ignored: no solver is random.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight, sorted.
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
        For softmax without an L1 penalty, each column sums to zero.
    intercept_ : ndarray of shape (1,) or (n_classes,)
    converged_ : bool
    n_iter_ : ndarray of shape (1,)
    loss_curve_ : ndarray
        The objective over C times the sum of the weights, after each iteration.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = fastreg.LogisticRegression().fit(X, y)
    >>> model.converged_, round(model.score(X, y), 3)
    (True, 0.958)
    """

    def __init__(
        self,
        penalty: str | None = "auto",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        bounds: Any = None,
        class_weight: Any = None,
        class_prior: Any = None,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.C = C
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.class_weight = class_weight
        self.class_prior = class_prior
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _strength(self) -> Penalty:
        C, ratio = number("C", self.C, closed="right"), self.l1_ratio
        if ratio is None and self.penalty != "elasticnet":
            ratio = 0.0
        ratio = number("l1_ratio", ratio, 0, 1, closed="both")
        if (named := self._named_l1_ratio("l1_ratio", [ratio])) is not None:
            ratio = named
        alpha = 0.0 if self.penalty is None else 1 / C
        return Penalty(alpha * ratio, alpha * (1 - ratio), True)
