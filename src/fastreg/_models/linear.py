"""What every model with `coef_` and `intercept_` shares: predicting from them."""

import functools
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np
import scipy.sparse as sp
from sklearn.utils import Tags

from fastreg._data import dask
from fastreg._data.features import Features
from fastreg._data.frames import is_dask
from fastreg._data.vectors import Array, dimensions
from fastreg._engine import _core
from fastreg._engine.runtime import count_threads, new_run
from fastreg._models.base import Estimator
from fastreg._models.scoring import ClassifierMixin


def predict(
    model: Any,
    X: Features,
    coef: Array | None,
    intercept: Array,
    kind: str,
    link: str | None = None,
    decoding: str | None = None,
) -> Array:
    """`_core.predict` with the model's threads, and its labels for the kind "classes"."""
    run, labels = new_run(model.n_jobs, X.not_finite_error), None
    if kind == "classes":
        classes = np.ascontiguousarray(model.classes_)
        labels = classes if classes.dtype.kind in "biufUS" and classes.ndim == 1 else None
    result = _core.predict(run, X.design, coef, intercept, kind, link, decoding, labels)
    return classes.take(result) if kind == "classes" and labels is None else result


_Method = TypeVar("_Method", bound=Callable[..., Any])


def lazy_on_dask(method: _Method) -> _Method:
    """Makes a method of X alone return a Dask array for Dask input."""

    @functools.wraps(method)
    def dispatch(self: Any, X: Any) -> Any:
        if type(X) is np.ndarray or not is_dask(X):
            return method(self, X)
        return dask.lazy_output(self, method.__name__, X)

    return cast(_Method, dispatch)


class LinearModel(Estimator):
    """A model whose linear predictors are `X @ coef_.T + intercept_`."""

    coef_: Any
    intercept_: Any
    n_jobs: int | None

    def _coefficients(self, columns: int) -> tuple[Array, Array]:
        """`coef_` and an intercept per output. Users may have set either, so both are checked."""
        if type(self.coef_) is not np.ndarray and sp.issparse(self.coef_):
            coef = np.ascontiguousarray(self.coef_.toarray(), np.float64)
        else:
            coef = self._numbers("coef_")
        intercept = self._numbers("intercept_")
        outputs = coef.size // columns
        if coef.ndim > 2 or coef.shape[-1] != columns or not outputs:
            raise ValueError(f"coef_ has shape {coef.shape}, but X has {columns} columns.")
        if intercept.ndim > 1:
            intercept = intercept.ravel()
        if intercept.size == outputs:
            return coef, intercept
        if intercept.size == 1:
            return coef, intercept.repeat(outputs)
        raise ValueError(f"intercept_ has {intercept.size} entries, but coef_ has {outputs} rows.")

    def _stacked(self) -> Array:
        """A row per output, with its intercept first."""
        columns = np.shape(self.coef_)[-1]
        coef, intercept = self._coefficients(columns)
        return np.column_stack([intercept, coef.reshape(-1, columns)])

    def _predict(
        self, X: Any, kind: str, link: str | None = None, decoding: str | None = None
    ) -> Array:
        if (type(X) is np.ndarray or type(X) is list) and (columns := self._array_width()) > 0:
            if self.n_jobs is not None:
                count_threads(self.n_jobs)  # only to check it
            classes = len(self._labels()) if "classes_" in self.__dict__ else None
            result = _core.predict_few(
                X, columns, self.coef_, self.intercept_, classes, kind, link, decoding
            )
            if result is not None:
                return self._labels().take(result) if kind == "classes" else result
        features = self._read_to_predict(X)
        coef, intercept = self._coefficients(features.matrix.shape[1])
        return predict(self, features, coef, intercept, kind, link, decoding)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class LinearRegressor(LinearModel):
    """A linear predictor per target."""

    _predicts_on_dask = True

    def predict(self, X: Any) -> Array:
        """The fitted values: a vector, or a column per target."""
        if type(X) is not np.ndarray and is_dask(X):  # one row would notice `lazy_on_dask`
            return dask.lazy_output(self, "predict", X)
        predictors = self._predict(X, "linear")
        return predictors.ravel() if dimensions(self.coef_) == 1 else predictors


class Sparsifiable(LinearModel):
    """A model whose `coef_` may be stored sparse."""

    def sparsify(self) -> Self:
        """Store `coef_` as a sparse array, which is smaller if it is mostly zeros."""
        self._require_fitted()
        self.coef_ = sp.csr_array(self.coef_.reshape(-1, self.coef_.shape[-1]))
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        self._require_fitted()
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray()
        return self


class LinearClassifier(ClassifierMixin, Sparsifiable):
    """One linear predictor for two classes, and otherwise one per class."""

    classes_: Array
    _predicts_on_dask = True

    def _coefficients(self, columns: int) -> tuple[Array, Array]:
        coef, intercept = super()._coefficients(columns)
        outputs = intercept.size
        if "classes_" in self.__dict__ and max(outputs, 2) != (count := len(self._labels())):
            raise ValueError(f"coef_ has {outputs} row(s), but classes_ has {count} labels.")
        return coef, intercept

    @lazy_on_dask
    def decision_function(self, X: Any) -> Array:
        """The linear predictors: for two classes a vector, positive towards `classes_[1]`."""
        predictors = self._predict(X, "linear")
        return predictors[:, 0] if predictors.shape[1] == 1 else predictors

    @lazy_on_dask
    def predict(self, X: Any) -> Array:
        """The class with the highest linear predictor for each row of X."""
        return self._predict(X, "classes")
