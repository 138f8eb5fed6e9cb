"""Linear models fitted a row at a time."""

import copy
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastreg._data.classes import (
    counted_weights,
    declared_classes,
    read_batch_classes,
    read_classes,
)
from fastreg._data.dataset import Data
from fastreg._data.errors import DataError
from fastreg._data.features import Features, numeric_copy
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import first_fault, skips_weightless_batch
from fastreg._engine.warning_filters import warn
from fastreg._models.concurrency import OVERWRITTEN, available_if, reader
from fastreg._models.linear import LinearClassifier, Sparsifiable
from fastreg._models.scoring import RegressorMixin
from fastreg._solvers.options import read_start
from fastreg._solvers.sgd.batch import State
from fastreg._solvers.sgd.narrow import Outcome, train_anew, train_more
from fastreg._solvers.sgd.plan import Options, read_options


class SGDModel(Sparsifiable):
    """What the regressor and the classifier share."""

    _losses: tuple[str, ...]
    _state: State
    penalty: str | None

    def _fit(self, batch: Data, coef_init: Any, intercept_init: Any, **attributes: Any) -> Self:
        options = read_options(self, self._losses)
        shape = batch.outputs, batch.X.matrix.shape[1] + 1
        start = read_start(self, coef_init, intercept_init, shape)
        outcome = train_anew(options, batch, start)
        if outcome.found.trouble:
            warn(outcome.found.trouble, ConvergenceWarning)
        return self._store(options, batch.X, outcome, attributes)

    def _is_penalised(self) -> bool:
        return self.penalty is not None and super()._is_penalised()

    def _read_first(self, X: Any, sample_weight: Any, y: Any) -> Features:
        features = self._read_for_fit(X, sample_weight, y=y)
        return numeric_copy(features, n_jobs=self.n_jobs)

    def _read_next(self, X: Any, sample_weight: Any, y: Any) -> Features:
        return numeric_copy(self._read_batch(X, sample_weight, y=y), n_jobs=self.n_jobs)

    def _partial_fit(self, batch: Data, **attributes: Any) -> Self:
        options = read_options(self, self._losses)._replace(max_iter=1)
        if options.held_out:
            raise ValueError("partial_fit runs one epoch, so it needs early_stopping=False.")
        model = None
        if "coef_" in self.__dict__:
            model = self._coefficients(batch.X.matrix.shape[1])
        outcome = train_more(options, batch, model, self.__dict__.get("_state", {}))
        return self._store(options, batch.X, outcome, attributes)

    def _store(self, o: Options, X: Features, outcome: Outcome, attributes: dict[str, Any]) -> Self:
        slopes, found, overwrite = outcome
        if overwrite:
            # For other threads that are reading the earlier fit, which shares its arrays.
            self.__dict__[OVERWRITTEN] = True
            overwrite()
        self._set_fitted(
            X,
            coef_=slopes if o.classifies else slopes[0],
            intercept_=found.coef[:, 0].copy(),
            converged_=found.converged,
            n_iter_=len(found.curve),
            t_=found.state["counters"][0] + 1,
            loss_curve_=found.curve,
            _state=found.state,
            **attributes,
        )
        return self

    @reader
    def __getstate__(self) -> dict[str, Any]:
        """Copies the arrays that `partial_fit` could change while they are being stored."""
        state = super().__getstate__()
        state.pop(OVERWRITTEN, None)
        if isinstance(state.get("coef_"), np.ndarray):
            state["coef_"] = state["coef_"].copy()
        if "_state" in state:
            state["_state"] = {key: copy.copy(value) for key, value in state["_state"].items()}
        return state


class SGDRegressor(RegressorMixin, SGDModel):
    """Linear regression by stochastic gradient descent.

    Minimises the weighted mean loss + alpha * penalty. At the defaults X and y need no scaling.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "huber", "epsilon_insensitive", "squared_epsilon_insensitive" or "poisson". The last is
        half the deviance, with a log link.
    epsilon : float, default=0.1
        The residual beyond which "huber" is linear, or up to which an insensitive loss is zero.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=1e-4
        The penalty's strength. It applies to `coef_` in the units of X.
    l1_ratio : float, default=0.15
        The L1 share of "elasticnet".
    fit_intercept : bool, default=True
        The intercept is not penalised.
    learning_rate : str, default="auto"
        "auto" sets its own steps. By default its `fit` uses SDCA, which runs to a known gap.
        At step t, "constant" is `eta0`, "invscaling" is `eta0 / t**power_t` and "optimal" is
        `1 / (alpha * (t + t0))`. "adaptive" divides `eta0` by 5 at each stall.
    eta0 : float, default=0.01
    power_t : float, default=0.25
    standardize : bool, default=True
        Take the steps on centred and scaled columns. This changes the path, not the objective.
    average : bool or int, default=False
        Return the mean of all iterates, or of those from that step on.
    max_iter : int, optional
        The most epochs: by default 1,000, or more for "auto" on small data.
    tol : float or None, default=1e-3
        SDCA stops within about 5 * tol of the least objective, relatively. For others it is
        the relative fall that counts as progress. None runs every epoch, with plain steps.
    n_iter_no_change : int, default=5
        Stop after this many checks in a row without progress. SDCA needs none.
    early_stopping : bool, default=False
        Judge progress by the loss on rows that are held out.
    validation_fraction : float, default=0.1
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    random_state : int, RandomState or Generator, optional
    warm_start : bool, default=False
        Start from the previous fit.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,)
    converged_ : bool
        Whether the stopping test was met. False after `partial_fit` and with `tol=None`.
    n_iter_ : int
        Epochs in the last call.
    t_ : float
        One more than the steps taken.
    loss_curve_ : ndarray
        For each of those epochs, the mean loss of the rows as they were met, plus the penalty.
        With SDCA, the least objective so far.

    Examples
    --------
    >>> area = np.linspace(40, 250, 200)[:, None]
    >>> model = fastreg.SGDRegressor(random_state=0).fit(area, 3000 * area[:, 0] + 50_000)
    >>> model.coef_.round()
    array([3000.])
    """

    _losses = (
        "squared_error",
        "huber",
        "poisson",
        "epsilon_insensitive",
        "squared_epsilon_insensitive",
    )

    def __init__(
        self,
        loss: str = "squared_error",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        epsilon: float = 0.1,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.25,
        standardize: bool = True,
        average: bool | int = False,
        max_iter: int | None = None,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        shuffle: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.epsilon = epsilon
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.standardize = standardize
        self.average = average
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.shuffle = shuffle
        self.random_state = random_state
        self.warm_start = warm_start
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
        """Fit to X and y, with weights as counts, and from `coef_init` if it is given."""
        batch = self._batch(self._read_first(X, sample_weight, y=y), y, sample_weight)
        return self._fit(batch, coef_init, intercept_init)

    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Run one more epoch, over these rows. Updates `coef_` in place."""
        return self._partial_fit(
            self._batch(self._read_next(X, sample_weight, y), y, sample_weight)
        )

    def predict(self, X: Any) -> Array:
        """The fitted mean for each row of X."""
        predictors = self._predict(X, "linear")[:, 0]
        return np.exp(predictors, out=predictors) if self.loss == "poisson" else predictors

    def _batch(self, X: Features, y: Any, sample_weight: Any) -> Data:
        y, weights = read_weighted_targets(y, sample_weight, X.matrix.shape[0])
        if self.loss == "poisson" and y.min() < 0:
            (row,) = first_fault(y < 0, weights)
            raise DataError("y", f"is {y[row]}", "but the Poisson loss needs y >= 0.", row)
        return Data(X, y, weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


def _has_probabilities(model: Any) -> bool:
    if model.loss not in ("log_loss", "modified_huber"):
        raise AttributeError(f"loss={model.loss!r} gives no probabilities. Use loss='log_loss'.")
    return True


def _huber_probabilities(predictors: Array) -> Array:
    """The modified Huber loss is least at a linear predictor of 2 p - 1."""
    own = 1 + (
        np.hstack([-predictors, predictors]) if predictors.shape[1] == 1 else predictors
    ).clip(-1, 1)
    own[~own.any(axis=1)] = 1
    return own / own.sum(axis=1, keepdims=True)


class SGDClassifier(LinearClassifier, SGDModel):
    """A linear support vector machine or logistic regression, by stochastic gradient descent.

    Minimises the weighted mean loss + alpha * penalty. From three classes up each class is fitted
    against the rest, all in the same pass over the rows. At the defaults X needs no scaling.

    Parameters
    ----------
    loss : {"hinge", "log_loss", "squared_hinge", "modified_huber"}, default="hinge"
    class_weight : dict or "balanced", optional
        Multiplies the sample weights. "balanced" gives each class the same total.
    penalty : {"l2", "l1", "elasticnet", None}, default="l2"
    alpha : float, default=1e-4
        The penalty's strength. It applies to `coef_` in the units of X.
    l1_ratio : float, default=0.15
        The L1 share of "elasticnet".
    fit_intercept : bool, default=True
        The intercept is not penalised.
    learning_rate : str, default="auto"
        "auto" sets its own steps. By default its `fit` uses SDCA, which runs to a known gap.
        At step t, "constant" is `eta0`, "invscaling" is `eta0 / t**power_t` and "optimal" is
        `1 / (alpha * (t + t0))`. "adaptive" divides `eta0` by 5 at each stall.
    eta0 : float, default=0.01
    power_t : float, default=0.5
    standardize : bool, default=True
        Take the steps on centred and scaled columns. This changes the path, not the objective.
    average : bool or int, default=False
        Return the mean of all iterates, or of those from that step on.
    max_iter : int, optional
        The most epochs: by default 1,000, or more for "auto" on small data.
    tol : float or None, default=1e-3
        SDCA stops within about 5 * tol of the least objective, relatively. For others it is
        the relative fall that counts as progress. None runs every epoch, with plain steps.
    n_iter_no_change : int, default=5
        Stop after this many checks in a row without progress. SDCA needs none.
    early_stopping : bool, default=False
        Judge progress by the loss on rows that are held out.
    validation_fraction : float, default=0.1
    shuffle : bool, default=True
        Visit the rows in a new random order in each epoch.
    random_state : int, RandomState or Generator, optional
    warm_start : bool, default=False
        Start from the previous fit.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_features) or (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,)
    converged_ : bool
        Whether the stopping test was met. False after `partial_fit` and with `tol=None`.
    n_iter_ : int
        Epochs in the last call.
    t_ : float
        One more than the steps taken.
    loss_curve_ : ndarray
        For each of those epochs, the mean loss of the rows as they were met, plus the penalty.
        With SDCA, the least objective so far.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> fastreg.SGDClassifier(random_state=0).fit(X, y).score(X, y) > 0.96
    True
    """

    _losses = ("hinge", "log_loss", "squared_hinge", "modified_huber")

    def __init__(
        self,
        loss: str = "hinge",
        *,
        penalty: str | None = "l2",
        alpha: float = 1e-4,
        l1_ratio: float = 0.15,
        fit_intercept: bool = True,
        class_weight: Any = None,
        learning_rate: str = "auto",
        eta0: float = 0.01,
        power_t: float = 0.5,
        standardize: bool = True,
        average: bool | int = False,
        max_iter: int | None = None,
        tol: float | None = 1e-3,
        n_iter_no_change: int = 5,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        shuffle: bool = True,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.penalty = penalty
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.learning_rate = learning_rate
        self.eta0 = eta0
        self.power_t = power_t
        self.standardize = standardize
        self.average = average
        self.max_iter = max_iter
        self.tol = tol
        self.n_iter_no_change = n_iter_no_change
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.shuffle = shuffle
        self.random_state = random_state
        self.warm_start = warm_start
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
        """Fit to X and labels y, with weights as counts, and from `coef_init` if it is given."""
        features = self._read_first(X, counted_weights(y, sample_weight, self.class_weight), y=y)
        batch = self._batch(features, y, sample_weight)
        return self._fit(batch, coef_init, intercept_init, classes_=batch.classes)

    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Run one more epoch, over these rows. The first call must list all the `classes`."""
        classes = declared_classes(classes, self._labels() if "classes_" in self.__dict__ else None)
        batch = self._batch(self._read_next(X, sample_weight, y), y, sample_weight, classes)
        return self._partial_fit(batch, classes_=batch.classes)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class: its own against the rest, rescaled to sum to 1."""
        if self.loss == "modified_huber":
            return _huber_probabilities(self._predict(X, "linear"))
        return self._predict(X, "probabilities", decoding="one-vs-rest")

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`, accurate even where that rounds to 0."""
        if self.loss == "modified_huber":
            with np.errstate(divide="ignore"):
                return np.log(self.predict_proba(X))
        return self._predict(X, "log", decoding="one-vs-rest")

    def _batch(self, X: Features, y: Any, sample_weight: Any, classes: Array | None = None) -> Data:
        given = y, sample_weight, self.class_weight, X.matrix.shape[0]
        classes, codes, weights = (
            read_classes(*given) if classes is None else read_batch_classes(*given, classes)
        )
        return Data(X, codes, weights, None, classes)
