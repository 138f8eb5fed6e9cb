"""A classifier's y: its distinct labels, and a code for each row."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from fastreg._data.distinct import code_items, is_rising, stand_ins, take
from fastreg._data.errors import ArgumentError, DataError, not_finite
from fastreg._data.label_order import declared_labels
from fastreg._data.levels import find_levels, plain
from fastreg._data.targets import check_target_shape, require_target
from fastreg._data.vectors import Array, as_array, as_list, is_missing
from fastreg._data.weights import source_rows


def read_labels(y: Any, rows: int, weights: Array | None = None) -> tuple[Array, Array]:
    """The sorted classes, and each row's index among them: as uint8, or float64 past 256.

    Rows that have none of the `weights` may hold anything; they get another row's label.
    """
    require_target(y)
    if type(y) is not np.ndarray:
        if sp.issparse(y):
            raise TypeError("y is sparse, but must be a dense array with one label a row.")
        y = y if len(getattr(y, "shape", [rows])) == 1 else as_array(y)
    given, (y, items) = y, stand_ins(y)
    holds_labels, source = y is items, source_rows(weights)
    items = check_target_shape(items, rows, many=False)
    items = items if source is None else items[source]
    codes, first = code_items(items, 1)
    origins = first if source is None else source[first]
    labels = items[first] if holds_labels else as_array(take(y, origins))
    _check_labels(labels, origins, given)
    if labels.dtype.kind in "iub" and len(labels) <= 256 and is_rising(labels):
        return labels.copy(), codes.astype(np.uint8)
    try:
        # Equal objects may have got several codes, and so may 0.0 and -0.0. Others are distinct.
        classes = np.unique(labels) if labels.dtype.kind in "Of" else labels[labels.argsort()]
    except TypeError:
        kinds = " and ".join(sorted({type(label).__name__ for label in labels}))
        raise ArgumentError("y", f"mixes labels of types {kinds}. Give them one type.") from None
    return classes, recoded(codes, classes.searchsorted(labels))


def recoded(codes: Array, table: Array) -> Array:
    """table[codes], in the type that `read_labels` gives."""
    places = table.tolist()
    dtype = np.uint8 if max(places) < 256 else np.float64
    if places == list(range(len(places))):
        return codes.astype(dtype, copy=False)
    return table.astype(dtype).take(codes.astype(np.intp))


def places_among(classes: Array, labels: list[Any]) -> Array:
    """Each label's index in `classes`, by value, or -1."""
    known = {plain(label): place for place, label in enumerate(as_list(classes))}
    return np.array(find_levels(known, labels, -1), np.intp)


def class_indices(y: Any, classes: Array, rows: int, weights: Array | None = None) -> Array:
    """Each row's index in a model's `classes`, or -1 if its label is not among them."""
    labels, codes = read_labels(y, rows, weights)
    places = places_among(classes, as_list(labels))
    if places.max() < 0 and isinstance(labels[0], str) != isinstance(classes[0], str):
        raise ArgumentError(
            "y",
            f"has labels like {as_list(labels)[0]!r}, but the model's classes are like "
            f"{as_list(classes)[0]!r}. Give y the type that it had in fit.",
        )
    return places[codes.astype(np.intp)]


def known_class_indices(y: Any, classes: Array, rows: int, weights: Array | None) -> Array:
    """The same as float64, for a y that must have no other label."""
    indices = class_indices(y, classes, rows, weights)
    if indices.min() < 0:
        raise ArgumentError("y", f"has a label that is not among the classes {as_list(classes)}.")
    return indices.astype(np.float64)


def in_declared_order(classes: Array, y: Any) -> Array:
    """A model's classes, in the order that y declares if it is categorical and has them all."""
    declared = declared_labels(y)
    order = [] if declared is None else [k for k in places_among(classes, declared) if k >= 0]
    return classes[order] if len(order) == len(classes) else classes


def _check_labels(labels: Array, rows: Array, y: Any) -> None:
    if labels.dtype.kind in "biuUS":
        return
    if labels.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    for label, row in sorted(zip(labels.tolist(), rows, strict=True), key=lambda pair: pair[1]):
        if isinstance(label, (float, np.floating)):
            if not np.isfinite(label):
                raise not_finite("y", float(label), row)
            if label != int(label) and declared_labels(y) is None:
                sequel = (
                    "but a classifier needs classes (Unknown label type: continuous). Use a "
                    "regressor, or convert y to a categorical."
                )
                raise DataError("y", f"is {label}", sequel, row)
        elif is_missing(label):
            raise DataError("y", "has a missing label", "Drop that row.", row)
