"""The graph's inputs as the columns that a model was fitted to."""

from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType, StringTensorType

from fastreg._data.encoding import Rule, term_spans
from fastreg._data.vectors import Array
from fastreg.onnx._graph import Graph

_ONE_INPUT_A_COLUMN = "Give each column an input of its own type, as to_onnx(model, frame) does."


class Column(NamedTuple):
    tensor: str  # of shape (rows, 1)
    type: Any  # skl2onnx's


def in_fitted_order(model: Any, inputs: list[Any]) -> list[Any]:
    """Inputs that are named after the model's columns go by name, and others by position."""
    names = list(getattr(model, "feature_names_in_", []))
    by_name = {one.raw_name: one for one in inputs}
    widths = [_width(one) for one in inputs]
    if None not in widths and sum(filter(None, widths)) != model.n_features_in_:
        raise ValueError(
            f"The inputs {list(by_name)} have {sum(filter(None, widths))} columns, but this "
            f"{type(model).__name__} was fitted to {model.n_features_in_}."
        )
    return [by_name[name] for name in names] if set(names) == set(by_name) else inputs


def _width(variable: Any) -> int | None:
    shape = variable.type.shape
    return 1 if len(shape) == 1 else shape[-1] if shape else None


def as_matrix(graph: Graph, variable: Any) -> str:
    if len(variable.type.shape) == 1:
        return graph.node("Reshape", variable.full_name, np.array([-1, 1], np.int64))
    return str(variable.full_name)


def read_columns(graph: Graph, model: Any, inputs: list[Any]) -> list[Column]:
    columns = []
    for variable in in_fitted_order(model, inputs):
        matrix = as_matrix(graph, variable)
        width = _width(variable) or (model.n_features_in_ if len(inputs) == 1 else 1)
        for j in range(width):
            chosen = np.array([j], np.int64)
            tensor = matrix if width == 1 else graph.node("Gather", matrix, chosen, axis=1)
            columns.append(Column(tensor, variable.type))
    return columns


def numbers(graph: Graph, column: Column, name: Any) -> str:
    if isinstance(column.type, StringTensorType):
        raise ValueError(
            f"The input for {name!r} is text, but the model was fitted to numbers there. "
            f"{_ONE_INPUT_A_COLUMN}"
        )
    return graph.as_float64(column.tensor)


def look_up(graph: Graph, column: Column, rule: Rule, table: Array) -> str:
    """For each row, the row of `table` that stands at its level's place in `rule["levels"]`.

    A baseline gives zeros. So does an unseen level, unless the rule is closed. A graph cannot raise
    an error of its own, so it then indexes past the table, in a node whose name tells the cause.
    """
    zeros = len(table)
    places = [place if place >= 0 else zeros for place in rule["levels"].values()]
    tensor, keys = _keys(graph, column, rule)
    codes = graph.node(
        "LabelEncoder",
        graph.node("Reshape", tensor, np.array([-1], np.int64)),
        op_domain="ai.onnx.ml",
        op_version=2,
        values_int64s=places,
        default_int64=zeros + 1 if rule["closed"] else zeros,
        **keys,
    )
    table = np.vstack([table, np.zeros(table.shape[1])])
    return graph.node("Gather", table, codes, name=f"{rule['name']} must be a level of the fit")


def _keys(graph: Graph, column: Column, rule: Rule) -> tuple[str, dict[str, Any]]:
    """The column in a type that LabelEncoder takes, and the levels as its keys."""
    levels = list(rule["levels"])
    texts = sum(isinstance(level, str) for level in levels)
    if isinstance(column.type, StringTensorType):
        if texts == len(levels):
            return column.tensor, {"keys_strings": levels}
    elif not texts:
        is_float = isinstance(column.type, FloatTensorType | DoubleTensorType)
        if is_float and len(set(keys := np.array(levels, np.float32).tolist())) == len(levels):
            return graph.node("Cast", column.tensor, to=TensorProto.FLOAT), {"keys_floats": keys}
        if not is_float and all(level == int(level) for level in levels):
            tensor = graph.node("Cast", column.tensor, to=TensorProto.INT64)
            return tensor, {"keys_int64s": [int(level) for level in levels]}
    raise ValueError(
        f"The levels of column {rule['name']!r}, like {levels[0]!r}, cannot be told apart in an "
        f"input of {type(column.type).__name__}. {_ONE_INPUT_A_COLUMN} Levels that are fractions, "
        "or of several types, are best made text before the fit."
    )


def terms(graph: Graph, model: Any, inputs: list[Any], slopes: Array | None = None) -> str:
    """The model's terms as a matrix or, given `slopes` with a row for each term, their product.

    In the product a category is one look-up, however many levels it has.
    """
    encoding = getattr(model, "_encoding", None)
    if encoding is None:
        parts = [
            numbers(graph, Column(as_matrix(graph, one), one.type), one.raw_name)
            for one in in_fitted_order(model, inputs)
        ]
        matrix = graph.side_by_side(parts)
        return matrix if slopes is None else graph.node("MatMul", matrix, slopes)

    parts, columns = [], read_columns(graph, model, inputs)
    for rule, span, column in zip(encoding, term_spans(encoding), columns, strict=True):
        own = np.eye(len(span)) if slopes is None else slopes[span]
        if rule["kind"] == "number":
            parts.append(graph.node("Mul", numbers(graph, column, rule["name"]), own))
        elif rule["kind"] == "rank":
            ranks = np.arange(len(rule["levels"]), dtype=np.float64)
            parts.append(look_up(graph, column, rule, np.outer(ranks, own)))
        else:
            parts.append(look_up(graph, column, rule, own))
    return graph.side_by_side(parts) if slopes is None else graph.node("Sum", *parts)
