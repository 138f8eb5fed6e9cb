"""The readers of X, y and the weights, in one place."""

from fastreg._data.errors import overflow_error
from fastreg._data.features import (
    FLOATS,
    Features,
    PartOf,
    by_rows,
    column_labels,
    column_names,
    find_not_finite,
    not_finite_error,
    numeric_copy,
    read_encoded,
    read_features,
    with_matrix,
)
from fastreg._data.labels import read_labels, recoded
from fastreg._data.targets import read_offset, read_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights

__all__ = [
    "FLOATS",
    "Array",
    "Features",
    "PartOf",
    "by_rows",
    "column_labels",
    "column_names",
    "find_not_finite",
    "not_finite_error",
    "numeric_copy",
    "overflow_error",
    "read_encoded",
    "read_features",
    "read_labels",
    "read_offset",
    "read_targets",
    "read_weights",
    "recoded",
    "with_matrix",
]
