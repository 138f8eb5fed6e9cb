"""Feature scaling."""

from functools import partial
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from fastreg._data.encoding import term_names
from fastreg._data.features import Features, not_finite_error, numeric_copy, read_features
from fastreg._data.moments import Moments, measure, merged
from fastreg._data.table import Table
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights, skips_weightless_batch
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._models.base import Estimator
from fastreg._models.concurrency import reader
from fastreg._parameters import choice, flag


class FeatureScaler(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Bring columns to a common scale: `(X - offset_) / scale_`.

    NaN is left out of the statistics and passes through. A constant column is divided by 1.
    fastreg's own estimators scale internally, so they need this only to equalise a penalty.

    Parameters
    ----------
    method : {"standard", "range", "maxabs"}, default="standard"
        "standard" subtracts the mean and divides by the standard deviation. "range" subtracts the
        mean and divides by max - min. "maxabs" divides by the largest magnitude.
    with_mean : bool, default=True
        False subtracts nothing, which sparse X needs. "maxabs" never subtracts.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    offset_, scale_ : ndarray of shape (n_features,)
    mean_ : ndarray of shape (n_features,)
        NaN for a column with no values.
    n_samples_seen_ : ndarray of shape (n_features,)
        The weight of each column's values that are not NaN.

    Examples
    --------
    >>> fastreg.FeatureScaler("range").fit_transform([[1, 7], [np.nan, 7], [5, 7]])
    array([[-0.5,  0. ],
           [ nan,  0. ],
           [ 0.5,  0. ]])
    """

    offset_: Array
    scale_: Array
    _moments: Array

    def __init__(
        self, method: str = "standard", *, with_mean: bool = True, n_jobs: int | None = None
    ) -> None:
        self.method = method
        self.with_mean = with_mean
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Measure the columns of X, with weights as counts. `y` is ignored."""
        return self._learn(self._read_for_fit(X, sample_weight), sample_weight, None)

    def fit_transform(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """`fit` and then `transform`, reading X once."""
        features = self._written_out(self._read_for_fit(X, sample_weight))
        return self._learn(features, sample_weight, None)._rescale(features, inverse=False)

    @skips_weightless_batch
    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add the rows of X to those seen so far."""
        earlier = self.__dict__.get("_moments")
        return self._learn(self._read_batch(X, sample_weight), sample_weight, earlier)

    def transform(self, X: Any) -> Any:
        """A scaled copy of X. float32 stays float32, and sparse X stays sparse."""
        read = self._read_to_predict if type(X) is np.ndarray else self._read_like_fit
        return self._rescale(read(X), inverse=False)

    def inverse_transform(self, X: Any) -> Any:
        """Undo `transform`."""
        self._require_fitted()
        features = read_features(X)
        # `transform` may have returned a bare array, so names are checked only if there are any.
        if "_encoding" in self.__dict__:
            terms = self.term_names_.tolist()
            named = terms if features.names is None else features.names.tolist()
            if features.encoding or features.matrix.shape[1] != len(terms) or named != terms:
                raise ValueError("X must have the columns that transform gives: see term_names_.")
        elif features.names is not None or features.matrix.shape[1] != self.n_features_in_:
            features = self._read_like_fit(X)
        return self._rescale(features, inverse=True)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` gives: one for each term."""
        names = super().get_feature_names_out(input_features)
        if "_encoding" not in self.__dict__:
            return np.asarray(names)
        return np.array(term_names(self.__dict__["_encoding"], names), dtype=object)

    def _is_penalised(self) -> bool:
        return True  # so that every level is kept

    def _written_out(self, X: Features) -> Features:
        """Indicators are scaled like any other column, so they have to exist.

        A frame with sparse columns stays sparse unless it is to be centred.
        """
        if type(X.matrix) is Table:
            dense = bool(X.encoding)
        else:
            is_frame = X.names is not None or X.labels is not None
            dense = is_frame and self.with_mean and self.method != "maxabs"
        return numeric_copy(X, sparse=False, n_jobs=self.n_jobs) if dense else X

    def _learn(self, X: Features, sample_weight: Any, earlier: Array | None) -> Self:
        X = self._written_out(X)
        method = choice("method", self.method, ("standard", "range", "maxabs"))
        centred = flag("with_mean", self.with_mean) and method != "maxabs"
        if centred and sp.issparse(X.matrix):
            raise _would_be_dense()
        weights = read_weights(sample_weight, X.matrix.shape[0])
        moments = merged(earlier, self._measure(X, weights))
        scale, mean = _core.column_divisors(self._run(X), moments.table, method)
        self._set_fitted(
            X,
            offset_=moments.mean.copy() if centred else np.zeros(len(scale)),
            scale_=scale,
            mean_=mean,
            n_samples_seen_=moments.weight.copy(),
            _moments=moments.table,
        )
        return self

    def _run(self, X: Features) -> _core.Run:
        return new_run(self.n_jobs, partial(_infinite_error, X))

    def _measure(self, X: Features, weights: Array | None) -> Moments:
        centre = self.method != "maxabs"
        try:  # NaN is no error here, but the pass that leaves it out is slower
            moments = measure(new_run(self.n_jobs), X.design, weights, centre=centre)
        except _core.NotFinite:
            moments = measure(self._run(X), X.design, weights, centre=centre, skip_nan=True)
        if self.method == "range" and sp.issparse(X.matrix):
            # The engine counts zero among the extremes even of a column that has no zeros.
            rows = X.matrix if weights is None else X.matrix[weights > 0]
            low, high = (e.toarray().ravel() for e in (rows.nanmin(axis=0), rows.nanmax(axis=0)))
            moments.low[:], moments.high[:] = np.nan_to_num(low), np.nan_to_num(high)
        return moments

    def _per_column(self, name: str, columns: int) -> Array:
        values = self._numbers(name)
        if values.shape not in ((columns,), (1,)):
            raise _bad_attribute(name, columns)
        return values if len(values) == columns else values.repeat(columns)

    def _rescale(self, X: Features, inverse: bool) -> Any:
        X = self._written_out(X)
        matrix, columns = X.matrix, X.matrix.shape[1]
        offset, scale = self._per_column("offset_", columns), self._per_column("scale_", columns)
        sparse = type(matrix) is not np.ndarray and sp.issparse(matrix)
        if sparse and offset.any() and np.isfinite(offset).all():
            raise _would_be_dense()
        by_column = not sparse and (type(matrix) is Table or matrix.flags.fnc)
        layout = (matrix.nnz,) if sparse else matrix.shape, by_column
        run = new_run(self.n_jobs, lambda: _infinite_error(X, offset_=offset, scale_=scale))
        values = _core.rescale(run, X.design, offset, scale, inverse, *layout)
        if not sparse:
            return values
        places = matrix.indices[: matrix.nnz].copy(), matrix.indptr.copy()
        return type(matrix)((values, *places), matrix.shape)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self.method == "maxabs" or not self.with_mean
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


# scikit-learn wraps `transform` for `set_output`. The names that it adds must be of the same fit.
FeatureScaler.transform = reader(FeatureScaler.transform)  # type: ignore[method-assign]


def _bad_attribute(name: str, columns: int) -> ValueError:
    return ValueError(f"{name} must be a finite number, or one for each of {columns} columns.")


def _would_be_dense() -> ValueError:
    return ValueError(
        "X is sparse, and subtracting the mean would make it dense. "
        'Use with_mean=False or method="maxabs".'
    )


def _infinite_error(X: Features, **attributes: Array) -> ValueError:
    """As `not_finite_error`, but blind to NaN in X. Users may have set the `attributes`."""
    for name, values in attributes.items():
        if not np.isfinite(values).all():
            return _bad_attribute(name, len(values))
    matrix = X.matrix.copy()
    values = matrix.data if sp.issparse(matrix) else matrix
    values[np.isnan(values)] = 0
    return not_finite_error(X._replace(matrix=matrix))
