"""What all estimators share: fitted state, checks at prediction, and the stored format."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from fastreg._data import dask
from fastreg._data.alignment import check_column_order, check_row_order
from fastreg._data.dataset import Data, Reader
from fastreg._data.encoding import Coding, term_names
from fastreg._data.features import (
    Features,
    column_labels,
    column_names,
    numeric_copy,
    read_encoded,
    read_features,
)
from fastreg._data.frames import as_frame, is_dask
from fastreg._data.names import check_columns
from fastreg._data.serving import read_few, read_numbers, read_raw
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import check_array
from fastreg._models.concurrency import OVERWRITTEN, guard_methods
from fastreg._problem.penalty import unpenalised_columns

# Raise this, and migrate in __setstate__, whenever a stored attribute changes its name or meaning.
FORMAT_VERSION = 1

_OPTIONAL = ("feature_names_in_", "_encoding", "_column_labels", OVERWRITTEN)


class Estimator(BaseEstimator):
    """Base of every fastreg estimator."""

    n_features_in_: int
    _predicts_on_dask = _fits_on_dask = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("fastreg."):  # users' own methods are left as they wrote them
            guard_methods(cls)

    @property
    def term_names_(self) -> Array:
        """A name for each term of the fit, and so for each entry in a row of `coef_`."""
        self._require_fitted()
        return np.array(self._term_names(), dtype=object)

    def _term_names(self) -> list[str]:
        state = self.__dict__
        if (given := state.get("feature_names_in_")) is not None:
            names = list(given)
        else:
            count = state.get("n_features_in_") or np.shape(state["coef_"])[-1]
            names = [f"x{j}" for j in range(count)]
        return term_names(state["_encoding"], names) if "_encoding" in state else names

    def _is_penalised(self) -> bool:
        """Whether a penalty holds every slope. An estimator without an `alpha` must say."""
        alpha = getattr(self, "alpha", 0)
        return alpha != 0 if type(alpha) in (int, float) else bool(np.any(np.not_equal(alpha, 0)))

    def _read_for_fit(
        self,
        X: Any,
        sample_weight: Any,
        *,
        sparse: bool = True,
        more_to_come: bool = False,
        **beside: Any,
    ) -> Features:
        """X for a new fit, with a frame's categories coded to suit this estimator.

        `beside` names the other arguments that have an entry for each row, such as y.
        """
        if type(X) is np.ndarray:
            return read_features(X)
        check_row_order(X, sample_weight=sample_weight, **beside)
        intercept = bool(getattr(self, "fit_intercept", True))
        exempt = unpenalised_columns(getattr(self, "penalty_factor", None))
        coding = Coding(self._is_penalised(), intercept, more_to_come, exempt)
        return read_features(X, sparse=sparse, coding=coding, sample_weight=sample_weight)

    def _read_data(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, reader: Reader, **beside: Any
    ) -> Data:
        """The data for a new fit."""
        if type(X) in (np.ndarray, Features):
            return reader(read_features(X), y, sample_weight, offset)
        if self._fits_on_dask and is_dask(X):
            return dask.read_blocks(X, y, sample_weight, offset, reader, self.n_jobs)
        features = self._read_for_fit(X, sample_weight, y=y, offset=offset, **beside)
        return reader(features, y, sample_weight, offset)

    def _read_batch(
        self, X: Any, sample_weight: Any, coder: "Estimator | None" = None, **beside: Any
    ) -> Features:
        """X for `partial_fit`. The first batch fixes the terms, as `coder` or this model would."""
        if "n_features_in_" not in self.__dict__:
            return (coder or self)._read_for_fit(X, sample_weight, more_to_come=True, **beside)
        check_row_order(X, sample_weight=sample_weight, **beside)
        features = self._read_like_fit(X, sample_weight, learning=True)
        return features._replace(names=self.__dict__.get("feature_names_in_"))

    def _set_fitted(self, X: Features, drop: tuple[str, ...] = (), /, **attributes: Any) -> None:
        """Store a whole fit at once. Call it last, so that a failed fit changes nothing.

        `drop` names the attributes that an earlier fit may have left, and this one may lack.
        """
        self._store_fit(X, attributes, drop)

    def _store_fit(self, X: Features, attributes: dict[str, Any], drop: tuple[str, ...]) -> None:
        """The same from a dict, to which it adds. Small fits would notice its unpacking."""
        matrix, _, names, encoding, labels = X
        attributes["n_features_in_"] = len(encoding) if encoding else matrix.shape[1]
        if names is not None:
            attributes["feature_names_in_"] = names
        if encoding is not None:
            attributes["_encoding"] = encoding
        if labels is not None:
            attributes["_column_labels"] = labels
        self._replace_fit(attributes, drop)

    def _replace_fit(self, attributes: dict[str, Any], drop: tuple[str, ...] = ()) -> None:
        """Swap in a new `__dict__`. Other threads may still be reading the old one."""
        state = self.__dict__.copy()
        for name in _OPTIONAL + drop:
            if name in state:
                del state[name]
        state |= attributes
        self.__dict__ = state

    def _read_like_fit(
        self,
        X: Any,
        sample_weight: Any = None,
        *,
        sparse: bool = True,
        learning: bool = False,
        quick: bool = False,
    ) -> Features:
        """X as the terms of a fitted model: it must have the columns that `fit` saw.

        With the weights, rows that have none may hold any level. With `learning`, the others may
        hold no new level even under a penalty. `quick` is for `_read_to_predict`.
        """
        state = self.__dict__
        self._require_fitted()
        if type(X) is Features:
            return X
        frame = None if type(X) is np.ndarray else as_frame(X)
        encoding, names = state.get("_encoding"), state.get("feature_names_in_")
        if frame is None and encoding is None:
            features = read_features(X, sparse=sparse)
            if names is not None or features.matrix.shape[1] != state.get("n_features_in_"):
                check_columns(self, X)
            return features
        if frame is None:
            X = X if isinstance(X, np.ndarray) or sp.issparse(X) else np.array(X, dtype=object)
            X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
        if frame is not None and names is None and column_names(frame) is None:
            check_column_order("X", state.get("_column_labels"), column_labels(frame))
            if frame.shape[1] != state.get("n_features_in_"):
                check_columns(self, np.empty((0, frame.shape[1])))
        elif frame is None or names is None or frame.columns != names.tolist():
            named = X if frame is None else frame.native
            check_columns(self, named)
            names = names if frame is None else column_names(frame)
        elif quick and encoding:
            if short := read_few(frame, encoding, names):
                return short
        elif quick and sparse and (numbers := read_numbers(frame, names)):
            return numbers
        terms = read_encoded(X if frame is None else frame, encoding, sample_weight, learning)
        features = Features(
            terms.matrix, terms.design, names, encoding, state.get("_column_labels")
        )
        return features if sparse else numeric_copy(features, sparse=False)

    def _read_data_like_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, reader: Reader
    ) -> Data:
        """The same as `_read_data`, for a fitted model."""
        if not is_dask(X):
            check_row_order(X, y=y, sample_weight=sample_weight, offset=offset)
            return reader(self._read_like_fit(X, sample_weight), y, sample_weight, offset)
        dask.check_columns(self, X)
        return dask.read_blocks(X, y, sample_weight, offset, reader, self.n_jobs)

    def _array_width(self) -> int:
        """The columns of an array that is X as it lies, with no names to check and no categories to
        code. -1 if there is no such array."""
        state = self.__dict__
        if "feature_names_in_" in state or "_encoding" in state:
            return -1
        return state.get("n_features_in_", -1)

    def _read_to_predict(self, X: Any, *, sparse: bool = True) -> Features:
        """As `_read_like_fit`, but quicker. With `sparse`, its design may be `read_raw`'s."""
        if sparse and (features := read_raw(X, self._array_width())):
            return features
        return self._read_like_fit(X, sparse=sparse, quick=True)

    def _numbers(self, name: str) -> Array:
        """A fitted attribute as contiguous float64. Users may have set it."""
        try:
            return np.ascontiguousarray(getattr(self, name), np.float64)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers only: {error}") from None

    def _labels(self) -> Array:
        """`classes_`, which users may have set."""
        classes = np.asarray(self.__dict__["classes_"])
        if classes.ndim != 1:
            raise ValueError(f"classes_ must be a list of labels, not of shape {classes.shape}.")
        return classes

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in self.__dict__ or "coef_" in self.__dict__

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_format_version": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop("_format_version")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"This model is stored in format {version}, and this fastreg reads formats up to "
                f"{FORMAT_VERSION}. Upgrade fastreg to open it."
            )
        self.__dict__.update(state)


class MultiOutputMixin:
    """Tells scikit-learn that y may have a column for each of several targets."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.target_tags.multi_output = True
        return tags
