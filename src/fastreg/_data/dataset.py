"""The data of a fit: X with its targets, weights and offset."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from fastreg._data.classes import class_totals, read_classes
from fastreg._data.errors import overflow_error
from fastreg._data.features import Features, PartOf, find_not_finite, with_matrix
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

_T = TypeVar("_T")


class Data:
    """Checked rows in memory: a user's, or those of a fold, a group or a batch.

    With `classes`, y holds indices into them. A fit that reads the rows only through these methods
    also runs on Dask's blocks, which are a subclass.
    """

    in_memory = True
    _whole: "Data | None" = None  # what these rows were taken from, by which errors number them

    def __init__(
        self,
        X: Features,
        y: Array,
        weights: Array | None = None,
        offset: Array | None = None,
        classes: Array | None = None,
    ) -> None:
        self.X, self.y, self.weights, self.offset, self.classes = X, y, weights, offset, classes
        self.count: int
        self.columns: int
        self.count, self.columns = X.matrix.shape

    @property
    def targets(self) -> int:
        return 1 if self.y.ndim == 1 else self.y.shape[1]

    @property
    def outputs(self) -> int:
        """How many linear predictors a model needs: one for each target, or for each class of more
        than two."""
        if self.classes is None:
            return self.targets
        return len(self.classes) if len(self.classes) > 2 else 1

    # For the engine

    def engine(self) -> _core.Data:
        return _core.Data(self.X.design, self.y, self.weights, self.offset)

    def run(self, n_jobs: int | None) -> _core.Run:
        """For one call into the engine. If that meets NaN or infinity, its error says where."""
        return new_run(n_jobs, self.not_finite_error)

    def find_not_finite(self) -> ValueError | None:
        return self._whole.find_not_finite() if self._whole else find_not_finite(self.X, self.y)

    def not_finite_error(self) -> ValueError:
        return self.find_not_finite() or overflow_error()

    def refuse_not_finite(self) -> None:
        if error := self.find_not_finite():
            raise error

    def linear_predictor(self, coef: Array, n_jobs: int | None) -> Array:
        """With the offset, for one output. `coef` has the intercept first."""
        slopes, run = np.ascontiguousarray(coef[1:]), self.run(n_jobs)
        return _core.predict_linked(run, self.X.design, slopes, coef[0], self.offset, "identity")

    # Block by block

    def each(self, job: Callable[["Data"], _T]) -> list[_T]:
        """job(block) for each block, of which there is one in memory."""
        return [job(self)]

    def changed(self, change: Callable[["Data"], "Data"]) -> "Data":
        """The data that `change` makes of each block. It must keep the weights."""
        return change(self)

    def replace(self, **changes: Any) -> "Data":
        """The same rows with other parts. For Dask's blocks, use it within `changed`."""
        parts = {name: getattr(self, name) for name in ("X", "y", "weights", "offset", "classes")}
        other = Data(**parts | changes)
        other._whole = self._whole or self
        return other

    def with_y(self, y: Array, offset: Array | None = None) -> "Data":
        return self.replace(y=y, offset=offset, classes=None)

    def target(self, index: int) -> "Data":
        """With one column of y alone."""
        if self.y.ndim == 1:
            return self
        return self.changed(lambda block: block.with_y(block.y[:, index].copy()))

    def guess(
        self, fit: Callable[["Data", float, int], Array | None], unknowns: int
    ) -> Array | None:
        """A start from `fit(block, its share of the weight, n_jobs)`, if that saves time."""
        return None

    # Some of the rows, by their numbers. A row that is listed twice counts twice.

    def take(self, rows: Array) -> "Data":
        """Without a copy of X. CSC cannot pick out rows, so it gives `reweighted(rows)`."""
        X = self.X
        if getattr(X.matrix, "format", None) == "csc":
            return self.reweighted(rows)
        part = PartOf(X.matrix, (len(rows), self.columns))
        return self._beside(X._replace(matrix=part, design=X.design.take(rows)), rows)

    def copy(self, rows: Array) -> "Data":
        """With an X of their own, as an array or a sparse matrix."""
        return self._beside(with_matrix(self.X, self.X.matrix[rows]), rows)

    def reweighted(self, rows: Array) -> "Data":
        """All the rows, with no weight on the others."""
        counts = np.bincount(rows, minlength=self.count).astype(np.float64)
        return self.replace(weights=counts if self.weights is None else counts * self.weights)

    def predictor(self, rows: Array, n_jobs: int | None) -> Callable[[Array, str], Array]:
        """`_core.predict` on these rows, as a function of the coefficients and the kind."""
        part = self.take(rows)

        def predict(coef: Array, kind: str) -> Array:
            slopes, intercepts = map(np.ascontiguousarray, (coef[:, 1:], coef[:, 0]))
            result = _core.predict(self.run(n_jobs), part.X.design, slopes, intercepts, kind)
            return result[rows] if part.X is self.X else result

        return predict

    def _beside(self, X: Features, rows: Array) -> "Data":
        weights, offset = (None if v is None else v[rows] for v in (self.weights, self.offset))
        return self.replace(X=X, y=self.y[rows], weights=weights, offset=offset)

    # Facts about y

    def row_weights(self) -> Array:
        """The weights of rows in memory, or ones."""
        return np.ones(self.count) if self.weights is None else self.weights

    def total_weight(self) -> float:
        return float(self.count if self.weights is None else self.weights.sum())

    def count_weighted(self) -> int:
        """How many rows have any weight."""
        return self.count if self.weights is None else int(np.count_nonzero(self.weights))

    def mean(self, *, absolute: bool = False) -> float:
        """The weighted mean of y, or of its size."""
        values = np.abs(self.y) if absolute else self.y
        if self.weights is None:
            return _core.total(values) / self.count
        weights = self.weights / _core.largest_size(self.weights)
        return _core.dot(values, weights) / _core.total(weights)

    def extremes(self) -> tuple[float, float]:
        """The least and the greatest y that has any weight."""
        counted = self.y if self.weights is None else self.y[self.weights > 0]
        return counted.min(), counted.max()

    def is_binary(self) -> bool:
        """Whether a y that lies between 0 and 1 is always one of the two."""
        return np.count_nonzero(self.y > 0) == np.count_nonzero(self.y == 1)

    def class_totals(self) -> Array:
        """The weight in each class."""
        assert self.classes is not None
        return class_totals(self.y, self.weights, len(self.classes))


# Checks a user's y, weights and offset against X, which has been read.
Reader = Callable[[Features, Any, Any, Any], Data]


def read_data(X: Features, y: Any, sample_weight: Any, offset: None = None) -> Data:
    """With one or many numeric targets."""
    return Data(X, *read_weighted_targets(y, sample_weight, X.matrix.shape[0], many=True))


def read_one_target(X: Features, y: Any, sample_weight: Any, offset: None = None) -> Data:
    return Data(X, *read_weighted_targets(y, sample_weight, X.matrix.shape[0]))


def read_labelled(X: Features, y: Any, sample_weight: Any, class_weight: Any) -> Data:
    """With labels for y. The weights include the class weights."""
    classes, codes, weights = read_classes(y, sample_weight, class_weight, X.matrix.shape[0])
    return Data(X, codes, weights, None, classes)
