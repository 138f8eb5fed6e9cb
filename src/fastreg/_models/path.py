"""`regularization_path`: an estimator's fits along a grid of penalties."""

import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, softmax
from sklearn.base import clone

from fastreg._data.alignment import check_row_order
from fastreg._data.dataset import Data
from fastreg._data.frames import is_dask
from fastreg._data.targets import read_offset, require_offset
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn
from fastreg._models.diagnosis import path_warnings
from fastreg._models.full_batch import FullBatchModel
from fastreg._models.linear import predict
from fastreg._problem.links import LINKS
from fastreg._problem.problem import Problem
from fastreg._solvers.path import path_on_grid
from fastreg._solvers.result import Result


@dataclass(frozen=True, eq=False, repr=False)
class RegularizationPath:
    """What `regularization_path` returns. Every array has the alphas as its first axis.

    Attributes
    ----------
    alphas : ndarray of shape (n_alphas,)
        Falling.
    coef : ndarray of shape (n_alphas, n_terms)
        For three or more classes, (n_alphas, n_classes, n_terms).
    intercept : ndarray of shape (n_alphas,) or (n_alphas, n_classes)
    deviance : ndarray of shape (n_alphas,)
        Of the rows that were fitted. For least squares, the weighted sum of squared residuals.
    n_nonzero : ndarray of shape (n_alphas,)
        How many terms are in use.
    terms : ndarray of str
    converged : ndarray of bool

    Examples
    --------
    >>> path = fastreg.regularization_path(fastreg.Lasso(), [[1], [-1]], [3, -3], alphas=[1, 2, 4])
    >>> path.coef[:, 0], path.predict([[10]])[:, 0]
    (array([0., 1., 2.]), array([ 0., 10., 20.]))
    """

    alphas: Array
    coef: Array
    intercept: Array
    deviance: Array
    converged: Array
    _model: Any  # fitted, at the first alpha
    _link: str
    _has_offset: bool
    _parameters: list[dict[str, Any]]  # what else differs in the model at each alpha

    @property
    def terms(self) -> Array:
        return self._model.term_names_

    @property
    def n_nonzero(self) -> Array:
        by_output = self.coef.reshape(len(self.alphas), -1, self.coef.shape[-1])
        return np.count_nonzero(by_output.any(axis=1), axis=1)

    def model_at(self, index: int) -> Any:
        """The fit at `alphas[index]`, as a fitted estimator. Only a GLM then takes an offset."""
        model = copy.copy(self._model)
        model.coef_ = self.coef[index].reshape(model.coef_.shape).copy()
        model.intercept_ = np.reshape(self.intercept[index], np.shape(model.intercept_)).copy()[()]
        model.converged_ = bool(self.converged[index])
        vars(model).update(self._parameters[index])
        return model

    def predict(self, X: Any, offset: Any = None) -> Array:
        """At each alpha, as (n_alphas, n_samples): the expected y, or a classifier's class.

        A path that was fitted with an `offset` needs one here.
        """
        if hasattr(self._model, "classes_"):
            return self._model.classes_[self.predict_proba(X, offset).argmax(axis=-1)]
        return LINKS[self._link].mean(self._linear_predictor(X, offset)[..., 0])

    def predict_proba(self, X: Any, offset: Any = None) -> Array:
        """For logistic regression: (n_alphas, n_samples, n_classes)."""
        if not hasattr(self._model, "classes_"):
            raise ValueError("predict_proba is for the path of a classifier. Use predict.")
        z = self._linear_predictor(X, offset)
        return softmax(z, axis=-1) if z.shape[-1] > 1 else expit(z * [-1, 1])

    def _linear_predictor(self, X: Any, offset: Any) -> Array:
        """As (alphas, rows, outputs)."""
        require_offset(offset, self._has_offset)
        features = self._model._read_like_fit(X)
        rows, terms = features.matrix.shape
        coef, intercept = np.ascontiguousarray(self.coef.reshape(-1, terms)), self.intercept.ravel()
        z = predict(self._model, features, coef, intercept, "linear")
        if (offset := read_offset(offset, rows)) is not None:
            z += offset[:, None]
        return z.reshape(rows, len(self.alphas), -1).swapaxes(0, 1)

    def __repr__(self) -> str:
        used = self.n_nonzero
        return (
            f"<Path of {type(self._model).__name__}: {len(self.alphas)} alphas from "
            f"{self.alphas[0]:.4g} to {self.alphas[-1]:.4g}, with {used[0]} to {used[-1]} of "
            f"{self.coef.shape[-1]} terms in use>"
        )


def _at_unit_strength(estimator: Any) -> Any:
    """A clone, whose penalty the alphas multiply."""
    names = estimator.get_params() if isinstance(estimator, FullBatchModel) else {}
    if not names.keys() & {"alpha", "C"} or names.get("penalty", "") is None:
        raise TypeError(
            "regularization_path takes an estimator with a penalty: Lasso, ElasticNet, Ridge, "
            f"LogisticRegression or a generalised linear model, not {estimator!r}."
        )
    return clone(estimator).set_params(**{"C" if "C" in names else "alpha": 1.0})


def _read(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Data:
    if is_dask(X):
        raise TypeError("regularization_path needs X in memory. If it fits, pass X.compute().")
    check_row_order(X, offset=offset)
    data = model._data_for_fit(X, y, sample_weight)
    if data.targets > 1:
        raise ValueError(f"y has {data.targets} columns, but a path is for one target.")
    if offset is not None and data.outputs > 1:
        raise ValueError(
            "offset would add the same to every class, and so change nothing. Omit it."
        )
    return data.target(0).replace(offset=read_offset(offset, data.count, data.weights))


def regularization_path(
    estimator: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    alphas: Any = 100,
    eps: float | None = None,
    offset: Any = None,
) -> RegularizationPath:
    """Fit an estimator at each of a falling grid of penalties. Every fit is the optimum.

    Parameters
    ----------
    estimator : Lasso, ElasticNet, Ridge, LogisticRegression or a generalised linear model
        All its parameters count but `alpha` or `C`. It is left as it is. For logistic regression,
        alpha is 1 / (C * the sum of the weights).
    X, y, sample_weight
        As for its `fit`.
    offset : array of shape (n_samples,), optional
        Added to each row's linear predictor. Three or more classes take none.
    alphas : int or list of float, default=100
        The grid, or its length. An automatic grid falls in equal ratios from the least alpha at
        which no penalised term is in use. Without an L1 part, it starts 1,000 times above the
        lasso's.
    eps : float, optional
        The smallest alpha of an automatic grid over its largest. By default 0.001, or 0.01 if there
        are more terms than rows; without an L1 part, a thousandth of that.

    Returns
    -------
    RegularizationPath

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> path = fastreg.regularization_path(fastreg.Lasso(), *load_diabetes(return_X_y=True))
    >>> path.n_nonzero[::20]
    array([ 0,  4,  7,  8, 10])
    """
    model = _at_unit_strength(estimator)
    data = _read(model, X, y, sample_weight, offset)
    problem, total = model._problem(data), data.total_weight()
    if data.classes is not None:
        problem = problem._replace(penalty=problem.penalty._replace(for_sum=False))
    path = path_on_grid(problem, alphas, eps, model._options())
    for warning in path_warnings([path], data.X):
        warn(warning)

    attributes = model._attributes(problem, Result(path.coef[0], extras=path.extras[0]))
    model._set_fitted(data.X, **attributes)
    with np.errstate(divide="ignore"):
        name, values = (
            ("alpha", path.alphas) if data.classes is None else ("C", 1 / path.alphas / total)
        )
    parameters = [{name: value} for value in values.tolist()]
    deviance = 2 * total * path.loss
    if problem.family.extras:  # the loss is then a likelihood, not a deviance
        for k, extras in enumerate(path.extras):
            family = problem.family.with_extras(extras)
            parameters[k] |= family.attributes()
            deviance[k] = 2 * total * Problem(data, family).mean_loss(path.coef[k], model.n_jobs)
    coef = path.coef[:, 0] if data.outputs == 1 else path.coef
    intercept = coef[..., 0] + (model.intercept_ - path.coef[0, :, 0])  # as moved by class_prior
    return RegularizationPath(
        path.alphas,
        coef[..., 1:],
        intercept,
        deviance,
        path.converged,
        model,
        problem.family.link,
        offset is not None,
        parameters,
    )
