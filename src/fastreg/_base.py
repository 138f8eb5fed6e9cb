"""What all estimators share: fitted state, checks at prediction, and the stored format."""

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from fastreg._input import Features, read_features

# Raise this, and migrate in __setstate__, whenever a stored attribute changes its name or meaning.
FORMAT_VERSION = 1


class Estimator(BaseEstimator):
    """Base of every fastreg estimator."""

    n_features_in_: int

    def _set_fitted(self, X: Features, **attributes: Any) -> None:
        """Store a whole fit at once. Call it last, so that a failed fit changes nothing."""
        attributes["n_features_in_"] = X.matrix.shape[1]
        if X.names is None:
            self.__dict__.pop("feature_names_in_", None)
        else:
            attributes["feature_names_in_"] = X.names
        self.__dict__.update(attributes)

    def _read_like_fit(self, X: Any, *, sparse: bool = True) -> Features:
        """X for a fitted model: it must have the columns that `fit` saw."""
        state = self.__dict__
        self._require_fitted()
        features = read_features(X, sparse=sparse)
        if (
            features.names is not None
            or "feature_names_in_" in state
            or features.matrix.shape[1] != state.get("n_features_in_")
        ):
            validate_data(self, X, reset=False, skip_check_array=True)
        return features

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
