"""Classes and their weights."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.errors import ArgumentError
from fastreg._data.labels import places_among, read_labels, recoded
from fastreg._data.vectors import Array, as_array, as_list
from fastreg._data.weights import read_weights
from fastreg._engine.warning_filters import warn
from fastreg._parameters import number

# Numbers look like amounts if there are this many distinct ones, and this share of them occur once.
_MANY_CLASSES, _SINGLE_SHARE = 20, 0.1


class Classes(NamedTuple):
    classes: Array
    codes: Array  # each row's index in `classes`; see `read_labels`
    weights: Array | None  # the sample weights times the class weights


def is_balanced(class_weight: Any) -> bool:
    return isinstance(class_weight, str) and class_weight == "balanced"


def class_totals(codes: Array, weights: Array | None, count: int) -> Array:
    """The weight in each class."""
    if count == 2 and weights is None:
        second = np.count_nonzero(codes)
        return np.array([len(codes) - second, second], np.float64)
    return np.bincount(codes.astype(np.intp), weights, count).astype(np.float64)


def read_classes(y: Any, sample_weight: Any, class_weight: Any, rows: int) -> Classes:
    """The classes of y that have any weight, of which there must be two or more."""
    weights = read_weights(sample_weight, rows)
    classes, codes = read_labels(y, rows, weights)
    if len(classes) >= _MANY_CLASSES and str(getattr(y, "dtype", "")) != "category":
        _warn_of_amounts(classes, codes, weights)
    if class_weight is not None:
        totals = class_totals(codes, weights, len(classes))
        factors = _class_factors(class_weight, classes, totals)
        by_row = factors.take(codes if codes.dtype == np.uint8 else codes.astype(np.intp))
        weights = by_row if weights is None else np.multiply(by_row, weights, out=by_row)
        present = (totals > 0) & (factors > 0)
        if not present.all():
            classes, codes = classes[present], recoded(codes, np.maximum(present.cumsum() - 1, 0))
    if len(classes) < 2:
        found = f"only one class, {classes.tolist()[0]!r}," if len(classes) else "no class"
        fault = f"has {found} with any weight. A classifier needs at least 2 classes."
        raise ArgumentError("y", fault)
    return Classes(classes, codes, weights)


def _warn_of_amounts(classes: Array, codes: Array, weights: Array | None) -> None:
    if not isinstance(as_list(classes[:1])[0], (int, float)):
        return
    counts = class_totals(codes, None if weights is None else np.ceil(weights), len(classes))
    if (single := np.count_nonzero(counts == 1)) >= _SINGLE_SHARE * len(classes):
        warn(
            f"y looks like amounts, not classes: it has {len(classes):,} distinct numbers, and "
            f"{single:,} of them occur only once. Each would be a class of its own. Use a "
            "regressor, or if they are classes convert y to a categorical."
        )


def counted_weights(y: Any, sample_weight: Any, class_weight: Any) -> Any:
    """Weights that are positive in the rows that a fit will count."""
    if isinstance(class_weight, dict) and 0 in class_weight.values() and np.ndim(y):
        return read_classes(y, sample_weight, class_weight, np.shape(y)[0]).weights
    return sample_weight


def prior_shift(class_prior: Any, classes: Array, totals: Array) -> Array:
    """What to add to the intercepts for the probabilities to hold where the classes occur as
    `class_prior` says, not with the `totals` of weight that they had in the fit."""
    labels = as_list(classes)
    if hasattr(class_prior, "keys"):  # a dict, or a Series of counts
        class_prior = dict(class_prior)
        places = places_among(classes, list(class_prior))
        if sorted(places) != list(range(len(labels))):
            raise ValueError(
                f"class_prior names {list(class_prior)}, but the classes are {labels}."
            )
        class_prior = [list(class_prior.values())[k] for k in places.argsort()]
    if np.shape(class_prior) != (len(labels),):
        raise ValueError(
            f"class_prior must give a share for each of {labels}, not {class_prior!r}."
        )
    shares = [number("class_prior", share, closed="neither") for share in class_prior]
    shift = np.log(shares) - np.log(totals)
    return shift[1:] - shift[0] if len(labels) == 2 else shift - shift.mean()


def declared_classes(classes: Any, known: Array | None) -> Array:
    """A stream's sorted classes, from this call's `classes` and those of the model so far."""
    if known is not None and type(classes) is np.ndarray and classes.tolist() == known.tolist():
        return known
    if classes is not None:
        classes = np.unique(as_array(classes))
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
    if is_balanced(class_weight):
        raise ValueError("class_weight='balanced' needs all of y. Give partial_fit's model a dict.")
    weights = read_weights(sample_weight, rows)
    labels, codes = read_labels(y, rows, weights)
    table = places_among(classes, as_list(labels))
    if -1 in table.tolist():
        unknown = as_list(labels)[table.argmin()]
        raise ValueError(f"y has the label {unknown!r}, which is not in classes {classes}.")
    if class_weight is not None:
        factors = _class_factors(class_weight, classes, np.ones(len(classes)))
        by_row = factors[table][codes.astype(np.intp)]
        weights = read_weights(by_row if weights is None else by_row * weights, rows)
    codes = table.astype(np.float64)[codes.astype(np.intp)]
    return Classes(classes, codes, weights)


def _named_factors(class_weight: dict[Any, Any], classes: Array) -> Array:
    """A class that is not named has the factor 1. A key that is no class is allowed only if every
    class has a key: these rows may be a fold that lacks it. Otherwise it is taken as a typo."""
    values = np.array([number(f"class_weight[{k!r}]", v) for k, v in class_weight.items()])
    places, factors = places_among(classes, list(class_weight)), np.ones(len(classes))
    found = places >= 0
    if not found.all() and np.count_nonzero(found) < len(classes):
        raise ValueError(
            f"class_weight names {list(class_weight)[found.argmin()]!r}, but the classes are "
            f"{as_list(classes)}. Write its keys as y has them."
        )
    factors[places[found]] = values[found]
    return factors


def _class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    if isinstance(class_weight, dict):
        return _named_factors(class_weight, classes)
    if not is_balanced(class_weight):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None, not {class_weight!r}.")
    share = totals.sum() / np.count_nonzero(totals)
    return np.divide(share, totals, out=np.zeros(len(totals)), where=totals > 0)
