"""Ordered categories as their ranks."""

import sys
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from fastreg._data.alignment import check_column_order
from fastreg._data.columns import as_coded, native_columns
from fastreg._data.encoding import declared_levels, rank_rule, ranks
from fastreg._data.features import column_labels, column_names
from fastreg._data.frames import Frame, as_frame
from fastreg._data.levels import plain
from fastreg._data.names import check_columns
from fastreg._data.vectors import Array
from fastreg._models.base import Estimator
from fastreg._models.concurrency import reader


class RankEncoder(OneToOneFeatureMixin, TransformerMixin, Estimator):
    """Replace each ordered categorical column by its ranks 0, 1, 2, ...

    A model then gives that column one coefficient, which assumes equal steps between its levels.
    Ranks count all the declared categories, whether or not a row has them. The ordered columns are
    pandas categoricals and Arrow dictionaries with `ordered=True`, and Polars' `Enum`. Other
    columns pass through, and a missing value becomes NaN.

    Attributes
    ----------
    categories_ : dict
        For the position of each ordered column, its levels from the lowest to the highest.

    Examples
    --------
    >>> import pandas as pd
    >>> size = pd.Categorical(["M", "S", "XL"], ["S", "M", "L", "XL"], ordered=True)
    >>> fastreg.RankEncoder().fit_transform(pd.DataFrame({"size": size, "colour": list("rgb")}))
       size colour
    0   1.0      r
    1   0.0      g
    2   3.0      b
    """

    categories_: dict[int, list[Any]]
    _column_labels: list[Any]
    _output: str | None = None  # as given to set_output, which offers no way to read it back

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the levels of the ordered columns. `y` is ignored."""
        fitted, categories = RankEncoder(), {}
        if (frame := as_frame(X)) is None:
            _checked_array(fitted, X, reset=True)
        else:
            for j, column in enumerate(native_columns(frame)):
                coded = None if type(column) is np.ndarray else as_coded(column)
                if coded and coded.kind == "ordered":
                    categories[j] = declared_levels(coded)
            fitted.n_features_in_ = frame.shape[1]
            if (names := column_names(frame)) is None:
                fitted._column_labels = column_labels(frame)
            else:
                fitted.feature_names_in_ = names
        kept = {name: value for name, value in vars(self).items() if name not in _OPTIONAL}
        self.__dict__ = {**kept, **vars(fitted), "categories_": categories}
        return self

    def transform(self, X: Any) -> Any:
        """X with ranks in the columns that were ordered in `fit`, as the same kind of frame.

        Levels match by value, so those columns may now be text. An unknown level is an error.
        """
        self._require_fitted()
        fitted_to_frame = any(name in self.__dict__ for name in _OPTIONAL)
        if not fitted_to_frame or (frame := as_frame(X)) is None:
            array = _checked_array(self, X, reset=False)
            result = array.astype(object) if self.categories_ else array
            for j, values in self._ranks(list(range(array.shape[1])), list(array.T)).items():
                result[:, j] = values
            return result
        check_column_order("X", self.__dict__.get("_column_labels"), column_labels(frame))
        check_columns(self, frame.native)
        result = _with_columns(frame, self._ranks(frame.columns, list(native_columns(frame))))
        # scikit-learn would convert another library's frame by way of an array, and lose its types.
        output = self._output or get_config()["transform_output"]
        if output in ("default", frame.library):
            return result
        return getattr(nw.from_native(result), f"to_{output}")()

    def set_output(self, *, transform: str | None = None) -> Self:
        """Make `transform` return a "pandas" or a "polars" frame, or by "default" X's kind."""
        if transform is not None:
            self._output = transform
        return super().set_output(transform=transform)

    def __sklearn_clone__(self) -> Self:
        return super().__sklearn_clone__().set_output(transform=self._output)

    def _ranks(self, names: list[Any], columns: list[Any]) -> dict[int, Array]:
        ordered = self.categories_.items()
        return {j: ranks(rank_rule(plain(names[j]), levels), columns[j]) for j, levels in ordered}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


# scikit-learn wraps `transform` for `set_output`. The names that it adds must be of the same fit.
RankEncoder.transform = reader(RankEncoder.transform)  # type: ignore[method-assign]

_OPTIONAL = ("feature_names_in_", "_column_labels")


def _checked_array(encoder: RankEncoder, X: Any, *, reset: bool) -> Array:
    if isinstance(X, (list, tuple)) and np.asarray(X).dtype.kind == "U":
        X = np.array(X, object)  # so that numbers beside text stay numbers
    return validate_data(encoder, X, reset=reset, dtype=None, ensure_all_finite=False)


def _with_columns(frame: Frame, columns: dict[int, Array]) -> Any:
    """A new frame, with these in place of the columns at their positions."""
    native, library = frame.native, sys.modules[frame.library]
    if frame.library == "polars":
        return native.with_columns(library.Series(frame.columns[j], v) for j, v in columns.items())
    if frame.library == "pandas":
        native = native.copy(deep=False)
        for j, values in columns.items():
            native.isetitem(j, values)
        return native
    for j, values in columns.items():
        native = native.set_column(j, frame.columns[j], library.array(values))
    # pandas' note of the column types would turn the ranks back into categories.
    return native.replace_schema_metadata()
