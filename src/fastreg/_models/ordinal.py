"""Ordinal regression."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils import Tags

from fastreg._data.dataset import Data
from fastreg._data.errors import ArgumentError, some_of
from fastreg._data.label_order import declared_labels
from fastreg._data.labels import places_among, recoded
from fastreg._data.vectors import Array, as_list
from fastreg._engine import _core
from fastreg._inference.ordinal import OrdinalSummary
from fastreg._models.full_batch import FullBatchModel
from fastreg._models.linear import lazy_on_dask
from fastreg._models.scoring import ClassifierMixin
from fastreg._parameters import choice, number
from fastreg._problem.ordinal import Ordinal, class_probabilities
from fastreg._problem.penalty import Penalty
from fastreg._problem.problem import Problem
from fastreg._solvers.result import Result


def _reordered(order: Array, block: Data) -> Data:
    assert block.classes is not None
    return block.replace(y=recoded(block.y, np.argsort(order)), classes=block.classes[order])


def _in_order(data: Data, y: Any) -> Data:
    """With the classes in the order that y declares, or else in that of their numbers."""
    assert data.classes is not None
    if (declared := declared_labels(y, ordered=True)) is not None:
        places = places_among(data.classes, declared)
        return data.changed(partial(_reordered, places[places >= 0]))
    labels = as_list(data.classes)
    if isinstance(labels[0], (str, bytes)):
        raise ArgumentError(
            "y",
            f"has the labels {some_of(list(map(repr, labels)))}, but does not say which is the "
            "lowest. List them in their order: pd.Categorical(y, categories=[...], ordered=True), "
            "a Polars Enum, or in a formula C(y, levels=[...]).",
        )
    return data


class OrdinalRegression(ClassifierMixin, FullBatchModel, OrdinalSummary):
    """Regression for ordered classes, such as ratings.

    The probability that y is at most `classes_[j]` is `F(thresholds_[j] - X @ coef_)`. Minimises
    minus the mean log-likelihood + alpha * sum(coef**2) / 2. X needs no scaling.

    y holds whole numbers, or is a categorical with a declared order.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}, default="logit"
        F is its inverse. The logit gives the proportional odds model.
    alpha : float, default=0.0
        The strength of the penalty. The thresholds are not penalised.
    penalty_factor, solver, tol, max_iter, verbose, n_jobs
        As for `GeneralizedLinearRegressor`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels that have any weight, from the lowest to the highest.
    coef_ : ndarray of shape (n_features,)
        A positive one makes the higher classes more likely.
    thresholds_ : ndarray of shape (n_classes - 1,)
    link_ : str
    converged_ : bool
    n_iter_ : int
    loss_curve_ : ndarray
        The objective after each iteration.

    Examples
    --------
    >>> treated, stars = [[0]] * 4 + [[1]] * 4, [1, 1, 2, 3, 1, 2, 3, 3]
    >>> model = fastreg.OrdinalRegression().fit(treated, stars)
    >>> model.predict_proba([[0], [1]]).round(2)
    array([[0.5 , 0.25, 0.25],
           [0.25, 0.25, 0.5 ]])
    """

    classes_: Array
    _predicts_on_dask = True

    def __init__(
        self,
        link: str = "logit",
        alpha: float = 0.0,
        *,
        penalty_factor: Any = None,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.link = link
        self.alpha = alpha
        self.penalty_factor = penalty_factor
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _data_for_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: None = None, **beside: Any
    ) -> Data:
        return _in_order(self._labelled_data(X, y, sample_weight, None), y)

    def _strength(self) -> Penalty:
        return Penalty(l2=number("alpha", self.alpha))

    def _problem(self, data: Data) -> Problem:
        assert data.classes is not None
        family = Ordinal(choice("link", self.link, Ordinal.links), len(data.classes))
        return Problem(data, family, self._penalty(data.X))

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        return {
            "classes_": problem.data.classes,
            "coef_": result.coef[0, 1:].copy(),
            "thresholds_": np.append(0, result.extras) - result.coef[0, 0],
            "link_": problem.family.link,
            "converged_": result.converged,
            "n_iter_": len(result.curve),
            "loss_curve_": result.curve,
        }

    def _parameters(self, columns: int) -> tuple[Array, Array]:
        """`coef_` and `thresholds_`. Users may have set either, so both are checked."""
        slopes, thresholds = self._numbers("coef_"), self._numbers("thresholds_")
        if slopes.shape != (columns,):
            raise ValueError(f"coef_ has shape {slopes.shape}, but X has {columns} columns.")
        if not (np.isfinite(slopes).all() and np.isfinite(thresholds).all()):
            raise ValueError("coef_ or thresholds_ has NaN or infinity.")
        if thresholds.shape != (len(self._labels()) - 1,) or (np.diff(thresholds) < 0).any():
            raise ValueError("thresholds_ must be in rising order, and one fewer than classes_.")
        return slopes, thresholds

    def _probabilities(self, X: Any) -> Array:
        features = self._read_to_predict(X)
        slopes, thresholds = self._parameters(features.matrix.shape[1])
        run = features.run(self.n_jobs)
        z = _core.predict_linked(run, features.design, slopes, 0.0, None, "identity")
        return class_probabilities(self.link_, z, thresholds)

    @lazy_on_dask
    def predict_proba(self, X: Any) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._probabilities(X)

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The most probable class for each row of X."""
        most_probable = self._probabilities(X).argmax(axis=1)
        return self._labels()[most_probable]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on classes that have no order
        return tags
