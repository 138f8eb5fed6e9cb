"""A factor's values in some rows: columns of numbers, or the indicators of all its levels."""

import math
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np

from fastreg._data import encoding
from fastreg._data.columns import Coded, values_of
from fastreg._data.distinct import code_items
from fastreg._data.encoding import Coding, Rule
from fastreg._data.errors import DataError, some_of
from fastreg._data.levels import EXACT_FLOATS, find_levels, written
from fastreg._data.table import Indicators
from fastreg._data.vectors import Array
from fastreg._formula.columns import DATES, Column, missing_rows
from fastreg._formula.expressions import State, split_category
from fastreg._formula.namespace import Namespace
from fastreg._formula.parsing import import_formulaic
from fastreg._formula.quoting import column_name, display
from fastreg._formula.variables import Variables, read_result

_ALL_LEVELS = Coding(penalised=True)
_PROBE_ROWS = 7  # which show whether an expression depends on the other rows

Values = Sequence[Array] | Indicators


class Factor(TypedDict):
    """What a fit learnt of a factor. A result stores it, so it has only plain types."""

    source: str  # the masked expression, without any C(...) around it
    label: str
    inputs: list[str]  # the masked names of its variables
    numeric_inputs: list[str]
    state: State
    row_wise: bool  # a row's value follows from that row and the state
    suffixes: list[str]  # of the names of its columns, for numbers
    logical: bool  # its values are True and False
    rule: Rule | None  # a category's levels, the baseline first, with an indicator for each
    chosen: bool  # C(...) gave it a baseline or contrasts, which then hold under a penalty too
    contrasts: tuple[Array, list[str]] | None  # unless treatment: a row for each level, and names


def _columns_of(label: str, result: Any, rows: int) -> tuple[list[Column], list[str], bool]:
    """What an expression gave, as columns; their suffixes; and whether it says it is a category."""
    kind = getattr(getattr(result, "__formulaic_metadata__", None), "kind", None)
    result, keys = getattr(result, "__wrapped__", result), None
    if isinstance(result, dict) or hasattr(result, "columns"):
        keys, vectors = zip(*result.items(), strict=True)
    elif np.ndim(result) == 2:
        vectors = tuple(np.asarray(result).T)
        keys = tuple(range(1, len(vectors) + 1))
    else:
        vectors = (result,)
    if not vectors or any(np.shape(vector) != (rows,) for vector in vectors):
        raise ValueError(f"{label} must give a value for each row of data.")
    columns = [read_result(label, vector) for vector in vectors]
    suffixes = [f"[{key}]" for key in keys] if keys else [""]
    return columns, suffixes, getattr(kind, "value", None) == "categorical"


def evaluate_columns(
    source: str, state: State, variables: Variables, learning: bool
) -> tuple[list[Column], list[str], bool]:
    if source in variables.columns:
        return [variables.columns[source]], [""], False
    result = variables.evaluate(source, state, learning)
    return _columns_of(display(source), result, variables.rows)


def require_finite(
    source: str, inputs: list[str], variables: Variables, column: Column, counted: Any = True
) -> None:
    """Rows that are not `counted` may hold anything."""
    if isinstance(column, Coded):
        faults = None if source in variables.columns else missing_rows(column)
    else:
        with np.errstate(all="ignore"):
            finite = column.dtype.kind != "f" or math.isfinite(column.sum())
        faults = None if finite else ~np.isfinite(column)
    if faults is None or not (faults := faults & counted).any():
        return
    row = int(faults.argmax())
    what = "missing" if isinstance(column, Coded) else str(column[row]).replace("nan", "NaN")
    if source in variables.columns:
        raise DataError("data", f"has {what}", "Drop or replace it.", row, column_name(source))
    given = [f"{column_name(name)} is {_value_at(variables.columns[name], row)}" for name in inputs]
    advice = "Drop that row, or use a transform that is defined there."
    if ".shift(" in source or ".diff(" in source:
        advice = "Write lag(x) for the row before, which drops the rows that have none."
        if ".groupby(" in source:  # lag would reach into other groups
            advice = "Compute it as a new column of data: rows that lack it are then dropped."
    sequel = f"where {' and '.join(given)}. {advice}" if given else advice
    raise DataError(display(source), f"is {what}", sequel, row)


def _value_at(column: Column, row: int) -> str:
    if isinstance(column, Coded):
        return repr(column.values(column.codes[row : row + 1])[0])
    return f"{column[row]:g}"


def as_levels(column: Column) -> Coded:
    """Any column as a declared category. Whole numbers are integers, whatever their type."""
    if isinstance(column, Coded):
        return column._replace(kind="sorted") if column.kind in ("text", DATES) else column
    codes, first = code_items(column, None)
    values = column[first].tolist()
    if column.dtype.kind == "f":
        values = [int(v) if v.is_integer() and abs(v) < EXACT_FLOATS else v for v in values]
    return Coded(codes, len(values), values_of(values), "sorted")


def _read_options(contrasts: Any = None, *, levels: Any = None) -> tuple[Any, Any]:
    """The arguments of C(x, ...), with contrasts as formulaic's objects."""
    kinds = import_formulaic().transforms.contrasts
    if isinstance(contrasts, type) or getattr(contrasts, "__name__", "") == "Treatment":
        contrasts = contrasts()
    if isinstance(contrasts, (str, int, float)):
        contrasts = kinds.TreatmentContrasts(contrasts)
    elif contrasts is not None and not isinstance(contrasts, kinds.Contrasts):
        contrasts = kinds.CustomContrasts(contrasts)
    return contrasts, levels


def _place_of(label: str, levels: dict[Any, int], level: Any) -> int:
    if (place := find_levels(levels, [level], -1)[0]) < 0:
        known = some_of(list(map(repr, levels)), 12)
        raise ValueError(f"{label} has no rows of the baseline {level!r}. Its levels are {known}.")
    return place


def _level_order(label: str, levels: dict[Any, int], contrasts: Any, given: Any) -> list[Any]:
    """As they are listed, with the baseline of treatment contrasts in front."""
    order = list(levels)
    if given is not None:
        places = dict.fromkeys(p for p in find_levels(levels, list(given), -1) if p >= 0)
        if others := [level for level, place in levels.items() if place not in places]:
            raise ValueError(f"{label} has the level {others[0]!r}, which its levels do not list.")
        order = [order[place] for place in places]
    kinds = import_formulaic().transforms.contrasts
    if isinstance(contrasts, kinds.TreatmentContrasts):
        baseline = contrasts.get_drop_field(order, reduced_rank=False)
        ranks = {level: k for k, level in enumerate(order)}
        order.insert(0, order.pop(_place_of(label, ranks, baseline)))
    return order


def _learn_category(
    factor: Factor, column: Coded, weights: Array | None, contrasts: Any, given: Any
) -> Indicators:
    label = display(factor["source"])
    (rule,), (indicators,) = encoding.learn([label], [column], weights, _ALL_LEVELS)
    levels, rule["closed"] = rule["levels"], True
    if column.kind == "sorted" and not any(type(level) is str for level in levels):
        levels = {level: k for k, level in enumerate(sorted(levels))}  # by value, not as text
    order = _level_order(label, levels, contrasts, given)
    if order != list(rule["levels"]):
        new = np.full(len(order) + 1, -1, np.int32)
        new[[rule["levels"][level] for level in order]] = np.arange(len(order))
        indicators = indicators._replace(level_of=new[indicators.level_of])
        rule["levels"] = {level: k for k, level in enumerate(order)}
    factor["rule"], factor["chosen"] = rule, contrasts is not None or given is not None
    treatment = import_formulaic().transforms.contrasts.TreatmentContrasts
    if contrasts is not None and not isinstance(contrasts, treatment) and len(order) > 1:
        matrix = contrasts.get_coding_matrix(order)
        names = [f"[{written(name)}]" for name in matrix.columns]
        factor["contrasts"] = np.array(matrix, np.float64), names
    return indicators


def _is_row_wise(factor: Factor, variables: Variables, columns: list[Column]) -> bool:
    """Whether a few rows on their own get the values that they got among all."""
    if factor["source"] in variables.columns or variables.rows < 2:
        return True
    count = min(_PROBE_ROWS, variables.rows - 1)
    rows = np.arange(count, 0, -1) * (variables.rows - 1) // count
    try:
        few = variables.subset(rows, factor["inputs"])
        again = evaluate_columns(factor["source"], factor["state"], few, False)[0]
    except ValueError:
        return False
    for own, whole in zip(again, columns, strict=False):
        if isinstance(own, Coded) and isinstance(whole, Coded):
            same = missing_rows(own) is None and own.values(own.codes) == whole.values(
                whole.codes[rows]
            )
        elif isinstance(own, Coded) or isinstance(whole, Coded):
            same = False
        else:
            expected = whole[rows].astype(np.float64)
            same = bool(np.abs(own - expected).max() <= 1e-9 * np.abs(expected).max())
        if not same:
            return False
    return len(again) == len(columns)


def learn_factor(
    text: str, inputs: list[str], variables: Variables, weights: Array | None
) -> tuple[Factor, Values]:
    """Only rows of positive weight give a category its levels."""
    source, options = split_category(text)
    state: State = {}
    columns, suffixes, declared = evaluate_columns(source, state, variables, True)
    factor = Factor(
        source=source,
        label=display(text),
        inputs=inputs,
        numeric_inputs=[n for n in inputs if not isinstance(variables.columns[n], Coded)],
        state=state,
        row_wise=True,
        suffixes=suffixes,
        logical=False,
        rule=None,
        chosen=False,
        contrasts=None,
    )
    for column in columns:
        require_finite(source, inputs, variables, column)
    factor["row_wise"] = _is_row_wise(factor, variables, columns)
    column, declared = columns[0], declared or options is not None
    if not (declared or any(isinstance(c, Coded) for c in columns)):
        factor["logical"] = suffixes == [""] and getattr(column, "dtype", None) == np.bool_
        return factor, _numbers(factor, columns)
    if len(columns) > 1:
        raise ValueError(f"{factor['label']} gives several columns, which must all be numbers.")
    if declared:
        column = as_levels(column)
    assert isinstance(column, Coded)
    if column.kind == DATES:
        name = factor["label"]
        raise ValueError(
            f"data has dates or times in {name}. Use a part of them, as in C({name}.dt.month) or "
            f"I({name}.dt.year), or C({name}) for a level each."
        )
    contrasts, given = _options(factor["label"], options)
    return factor, _learn_category(factor, column, weights, contrasts, given)


def _options(label: str, options: str | None) -> tuple[Any, Any]:
    if not options:
        return None, None
    # Only the fit needs their names, so its namespace does not keep them.
    arguments, keywords = Variables({}, -1, Namespace()).evaluate(options, {}, True)
    if len(arguments) > 1 or not set(keywords) <= {"contrasts", "levels"}:
        raise ValueError(
            f"{label} has an unknown argument. Write C(x, Treatment('level')) for a baseline, "
            "C(x, Sum) for other contrasts, or C(x, levels=[...]) for an order."
        )
    return _read_options(*arguments, **keywords)


def _numbers(factor: Factor, columns: list[Column]) -> list[Array]:
    numbers = [column for column in columns if not isinstance(column, Coded)]
    if len(numbers) != len(factor["suffixes"]):
        raise ValueError(
            f"data has text or categories in {factor['label']}, but the model was fitted to "
            "numbers there. Convert the column to numbers."
        )
    return numbers


def apply_factor(factor: Factor, variables: Variables, weights: Array | None) -> Values:
    """Its values in other rows."""
    source = factor["source"]
    columns = evaluate_columns(source, factor["state"], variables, False)[0]
    for column in columns:
        require_finite(source, factor["inputs"], variables, column)
    if factor["rule"] is None:
        return _numbers(factor, columns)
    return encoding.apply([factor["rule"]], [as_levels(columns[0])], weights, strict=False)[0]
