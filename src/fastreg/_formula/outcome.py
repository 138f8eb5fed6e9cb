"""The left of a formula, as the y of a model."""

from typing import Any, TypedDict

import numpy as np

from fastreg._data.columns import Coded
from fastreg._data.errors import DataError
from fastreg._data.levels import EXACT_FLOATS
from fastreg._data.table import Indicators
from fastreg._data.vectors import Array
from fastreg._formula.columns import Column, as_series
from fastreg._formula.expressions import State, split_category
from fastreg._formula.factors import (
    Factor,
    apply_factor,
    evaluate_columns,
    learn_factor,
    require_finite,
)
from fastreg._formula.mistakes import refuse_numbers_as_text
from fastreg._formula.quoting import display
from fastreg._formula.variables import Variables


class Vector(TypedDict):
    """An expression that gives one column: an outcome, or an offset."""

    source: str
    inputs: list[str]
    state: State


class Outcome(TypedDict):
    parts: list[Vector]  # one, or the successes and the failures
    kind: str  # what the model takes: "numbers", "proportions" or "labels"
    category: Factor | None  # where the formula, and not the model, orders the levels


def read_vector(
    vector: Vector, variables: Variables, weights: Array | None, learning: bool
) -> Column:
    source = split_category(vector["source"])[0]
    columns = evaluate_columns(source, vector["state"], variables, learning)[0]
    if len(columns) > 1:
        raise ValueError(f"{display(source)} gives several columns, where one is needed.")
    counted = True if weights is None else weights > 0
    require_finite(source, vector["inputs"], variables, columns[0], counted)
    return columns[0]


def read_numeric(
    vector: Vector, variables: Variables, weights: Array | None, learning: bool
) -> Array:
    column = read_vector(vector, variables, weights, learning)
    if isinstance(column, Coded):
        refuse_numbers_as_text(display(vector["source"]), column)
        raise ValueError(f"{display(vector['source'])} must be numbers, not text or categories.")
    return column.astype(np.float64, copy=False)


def proportions(
    outcome: Outcome, variables: Variables, weights: Array | None, learning: bool
) -> tuple[Array, Array]:
    """Of successes + failures: the share of successes, and the weights times the trials."""
    if outcome["kind"] != "proportions":
        raise ValueError(
            'An outcome a + b is successes and failures, for model="binomial". For their sum, '
            "write I(a + b)."
        )
    counts = [read_numeric(part, variables, weights, learning) for part in outcome["parts"]]
    if weights is not None:
        counts = [np.where(weights > 0, count, 0) for count in counts]
    for part, count in zip(outcome["parts"], counts, strict=True):
        if count.min(initial=0) < 0:
            row, sequel = np.argmax(count < 0), "but it counts successes or failures."
            raise DataError(display(part["source"]), f"is {count[row]:g}", sequel, row)
    trials = counts[0] + counts[1]
    y = np.divide(counts[0], trials, out=np.zeros(len(trials)), where=trials > 0)
    return y, trials if weights is None else trials * weights


def _require_proportions(label: str, y: Array, weights: Array | None) -> None:
    """The family would refuse others too, but with advice that is for an estimator."""
    if not len(y) or (y.min() >= 0 and y.max() <= 1):
        return
    if (outside := ((y < 0) | (y > 1)) & (True if weights is None else weights > 0)).any():
        sequel = (
            "but the binomial family needs 0 <= y <= 1. For counts, pass successes + failures as "
            f"the outcome; for two codes such as 1 and 2, C({label})."
        )
        raise DataError(label, f"is {float(y[outside][0])}", sequel, outside.argmax())


def _whole_numbers_as_integers(y: Array) -> Array:
    """One missing value makes floats of a column of integers, but its classes are the same."""
    if y.dtype.kind == "f" and np.all((np.abs(y) < EXACT_FLOATS) & (y == np.rint(y))):
        return y.astype(np.int64)
    return y


def read_outcome(
    outcome: Outcome, variables: Variables, weights: Array | None, learning: bool
) -> tuple[Any, Array | None]:
    """y, and the weights."""
    if len(outcome["parts"]) == 2:
        return proportions(outcome, variables, weights, learning)
    (part,), kind = outcome["parts"], outcome["kind"]
    column, label = read_vector(part, variables, weights, learning), display(part["source"])
    options = split_category(part["source"])[1]
    if not isinstance(column, Coded) and options is None:
        if kind == "proportions":
            _require_proportions(label, column, weights)
        elif kind == "labels":
            column = _whole_numbers_as_integers(column)
        return column, weights
    if kind == "labels" and not options:
        return as_series(column, label, integers=True), weights
    if kind == "numbers":
        refuse_numbers_as_text(label, column)
        raise ValueError(
            f"The outcome {label} is text or categories, but this model needs numbers. Pass "
            'model="binomial" for two levels, and "softmax" or "ordinal" for more.'
        )
    if learning:
        outcome["category"], found = learn_factor(
            part["source"], part["inputs"], variables, weights
        )
    else:
        assert outcome["category"] is not None
        found = apply_factor(outcome["category"], variables, weights)
    assert isinstance(found, Indicators)
    codes, levels = np.maximum(found.level_of, 0).take(found.codes), classes_of(outcome) or []
    if kind == "labels":
        import pandas as pd

        return pd.Series(pd.Categorical.from_codes(codes, levels, ordered=True)), weights
    if len(levels) != 2:
        advice = f'Pass model="softmax" or "ordinal", or compare one: I({label} == {levels[-1]!r}).'
        raise ValueError(
            f"A binomial outcome needs two levels, but {label} has {len(levels)}. "
            + (advice if len(levels) > 2 else f"It is {levels[0]!r} in every row.")
        )
    return codes.astype(np.float64), weights


def classes_of(outcome: Outcome) -> list[Any] | None:
    category = outcome["category"]
    return list(category["rule"]["levels"]) if category and category["rule"] else None


def name_of(outcome: Outcome) -> str:
    names = [display(split_category(part["source"])[0]) for part in outcome["parts"]]
    return names[0] if len(names) == 1 else f"{names[0]} out of {names[0]} + {names[1]}"
