"""Classes and their weights."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.class_weight import compute_class_weight

from fastreg._data.input import Array, read_labels, read_weights, recoded
from fastreg._parameters import number


class Classes(NamedTuple):
    classes: Array
    codes: Array  # each row's index in `classes`; see `read_labels`
    weights: Array | None  # the sample weights times the class weights


def class_totals(codes: Array, weights: Array | None, count: int) -> Array:
    """The weight in each class."""
    if count == 2 and weights is None:
        second = np.count_nonzero(codes)
        return np.array([len(codes) - second, second], np.float64)
    return np.bincount(codes.astype(np.intp), weights, count).astype(np.float64)


def read_classes(y: Any, sample_weight: Any, class_weight: Any, rows: int) -> Classes:
    """The classes of y that have any weight, of which there must be two or more."""
    classes, codes = read_labels(y, rows)
    weights = read_weights(sample_weight, rows)
    if class_weight is not None or (weights is not None and not weights.min() > 0):
        totals = class_totals(codes, weights, len(classes))
        factors = _class_factors(class_weight, classes, totals)
        if class_weight is not None:
            by_row = factors.take(codes if codes.dtype == np.uint8 else codes.astype(np.intp))
            weights = by_row if weights is None else np.multiply(by_row, weights, out=by_row)
        present = (totals > 0) & (factors > 0)
        if not present.all():
            classes, codes = classes[present], recoded(codes, np.maximum(present.cumsum() - 1, 0))
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
        raise ValueError(f"y has {found} with any weight. A classifier needs at least 2 classes.")
    return Classes(classes, codes, weights)


def counted_weights(y: Any, sample_weight: Any, class_weight: Any) -> Any:
    """Weights that are positive in the rows that a fit will count."""
    if isinstance(class_weight, dict) and 0 in class_weight.values() and np.ndim(y):
        return read_classes(y, sample_weight, class_weight, np.shape(y)[0]).weights
    return sample_weight


def prior_shift(class_prior: Any, target: Classes) -> Array | float:
    """What to add to the intercepts for the probabilities to hold where the classes occur as
    `class_prior` says, not as they were weighted in the fit."""
    if class_prior is None:
        return 0.0
    labels = target.classes.tolist()
    if hasattr(class_prior, "keys"):  # a dict, or a Series of counts
        class_prior = dict(class_prior)
        if set(class_prior) != set(labels):
            raise ValueError(
                f"class_prior names {list(class_prior)}, but the classes are {labels}."
            )
        class_prior = [class_prior[label] for label in labels]
    if np.shape(class_prior) != (len(labels),):
        raise ValueError(
            f"class_prior must give a share for each of {labels}, not {class_prior!r}."
        )
    shares = [number("class_prior", share, closed="neither") for share in class_prior]
    shift = np.log(shares) - np.log(class_totals(target.codes, target.weights, len(labels)))
    return shift[1:] - shift[0] if len(labels) == 2 else shift - shift.mean()


def declared_classes(classes: Any, known: Array | None) -> Array:
    """A stream's sorted classes, from this call's `classes` and those of the model so far."""
    if classes is not None:
        classes = np.unique(classes)
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes is {classes}, but the model was started with {known}.")
    elif known is None:
        raise ValueError("classes must be passed on the first call to partial_fit.")
    return classes if known is None else known


def read_batch_classes(
    y: Any, sample_weight: Any, class_weight: Any, rows: int, classes: Array
) -> Classes:
    """One batch of a stream, whose sorted `classes` were declared beforehand."""
    if len(classes) < 2:
        raise ValueError(f"classes is {classes}, but a classifier needs at least 2 classes.")
    if isinstance(class_weight, str) and class_weight == "balanced":
        raise ValueError("class_weight='balanced' needs all of y. Give partial_fit's model a dict.")
    labels, codes = read_labels(y, rows)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in labels.tolist() if label not in places]:
        raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes {classes}.")
    table = np.array([places[label] for label in labels.tolist()])
    weights = read_weights(sample_weight, rows)
    if class_weight is not None:
        factors = _class_factors(class_weight, classes, np.ones(len(classes)))
        by_row = factors[table][codes.astype(np.intp)]
        weights = read_weights(by_row if weights is None else by_row * weights, rows)
    codes = table.astype(np.float64)[codes.astype(np.intp)]
    return Classes(classes, codes, weights)


def _class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, dict):
        for label, value in class_weight.items():
            number(f"class_weight[{label!r}]", value)
        return compute_class_weight(class_weight, classes=classes, y=classes)
    if not (isinstance(class_weight, str) and class_weight == "balanced"):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}.")
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
