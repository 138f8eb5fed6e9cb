"""The rows of all groups together, and one group's as the arguments of a `fit`."""

import copy
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import get_tags

from fastreg._data.classes import read_classes
from fastreg._data.features import Features, with_matrix
from fastreg._data.rows import Rows, read_rows
from fastreg._data.targets import read_targets
from fastreg._data.vectors import Array
from fastreg._meta.groups.levels import GroupLevels, own_terms, split_levels
from fastreg._models.glm import FamilyRegressor
from fastreg._models.logistic import LogisticModel


class Pool(NamedTuple):
    """With `classes`, y holds indices into them, and the weights include any dict of theirs."""

    rows: Rows
    classes: Array | None = None
    levels: GroupLevels | None = None

    @property
    def scores(self) -> int:
        if self.classes is None:
            return self.rows.targets
        return len(self.classes) if len(self.classes) > 2 else 1

    def with_own_baselines(self, codes: Array, count: int) -> "Pool":
        """With the levels of each of `count` groups noted, and its first as its baseline."""
        rows = self.rows
        X, levels = split_levels(rows.X, rows.weights, codes, count)
        return Pool(Rows(X, rows.y, rows.weights, rows.offset), self.classes, levels)

    def terms(self, group: int) -> tuple[Features, Array | slice]:
        """X under the group's own encoding, and which columns of the matrix that describes."""
        X = self.rows.X
        if not (X.encoding and self.levels):
            return X, slice(None)
        encoding, terms = own_terms(X.encoding, self.levels, group)
        return X._replace(encoding=encoding), terms

    def take(self, group: int, members: Array) -> Rows:
        """A copy of a group's rows and terms, with labels for y, for `for_one_group`."""
        rows, y = self.rows, self.rows.y[members]
        X, terms = self.terms(group)
        return Rows(
            with_matrix(X, X.matrix[members][:, terms]),
            y if self.classes is None else self.classes[y.astype(np.intp)],
            None if rows.weights is None else rows.weights[members],
            None if rows.offset is None else rows.offset[members],
        )


def offset_keyword(rows: Rows) -> dict[str, Array]:
    return {} if rows.offset is None else {"offset": rows.offset}


def is_balanced(estimator: Any) -> bool:
    class_weight = getattr(estimator, "class_weight", None)
    return isinstance(class_weight, str) and class_weight == "balanced"


def read_pool(estimator: Any, X: Features, y: Any, sample_weight: Any, offset: Any) -> Pool:
    if isinstance(estimator, FamilyRegressor):
        return Pool(estimator._family().read_rows(X, y, sample_weight, offset))
    if offset is not None:
        raise ValueError(f"offset was given, but {type(estimator).__name__} takes none.")
    if isinstance(estimator, LogisticModel):
        factors = None if is_balanced(estimator) else estimator.class_weight
        classes, codes, weights = read_classes(y, sample_weight, factors, X.matrix.shape[0])
        return Pool(Rows(X, codes, weights), classes)
    rows = read_rows(X, y, sample_weight)
    if rows.y.ndim > 1 and not get_tags(estimator).target_tags.multi_output:
        rows = rows.with_y(read_targets(rows.y, rows.count))
    return Pool(rows)


def for_one_group(estimator: Any) -> Any:
    """A shallow copy of the estimator, without the class weights that a pool's weights include."""
    model = copy.copy(estimator)
    if isinstance(model, LogisticModel) and not is_balanced(model):
        model.class_weight = None
    return model
