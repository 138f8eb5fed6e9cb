"""The values of a formula's variables in the rows that are used, and expressions of them."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fastreg._data.errors import DataError
from fastreg._data.vectors import Array
from fastreg._formula.columns import Column, Source, as_series, read_values, take
from fastreg._formula.expressions import CALLED, State, compiled, evaluate
from fastreg._formula.mistakes import refuse_numbers_as_text
from fastreg._formula.namespace import MISSING, Namespace
from fastreg._formula.quoting import column_name, display

_R_FUNCTIONS = {
    "factor": "Write C(x) for a category.",
    "relevel": "Write C(x, Treatment('level')) to choose a baseline.",
    "cbind": "Write successes + failures ~ x.",
    "ifelse": "Write np.where(condition, a, b).",
    "c": "Write a list as [1, 2].",
    "s": "Write bs(x, df=5) or ns(x, df=5) for a spline.",
    "offset": "An offset must be a term of its own.",
}


class Variables:
    """Columns of equal length, by their masked names. A lag is a column too."""

    def __init__(self, columns: Mapping[str, Column], rows: int, namespace: Namespace) -> None:
        self.columns, self.rows, self.namespace = columns, rows, namespace

    def subset(self, rows: Array, names: Iterable[str] | None = None) -> "Variables":
        """`rows` are indices."""
        columns = {name: take(self.columns[name], rows) for name in names or self.columns}
        return Variables(columns, len(rows), self.namespace)

    def replaced(self, columns: Mapping[str, Column]) -> "Variables":
        return Variables({**self.columns, **columns}, self.rows, self.namespace)

    def evaluate(self, source: str, state: State, learning: bool, is_lag: bool = False) -> Any:
        expression, scope = compiled(source, is_lag), {}
        for name in expression.names:
            if name in self.columns:
                scope[name] = as_series(self.columns[name], column_name(name))
            else:
                scope[name] = self._find(name, source, False, learning)
        for name in expression.functions:
            scope[CALLED + name] = self._find(name, source, True, learning)
        try:
            return evaluate(expression, scope, state, self.rows, learning)
        except ValueError as error:
            if isinstance(error.__cause__, (TypeError, DataError)):
                for name in filter(self.columns.__contains__, expression.names):
                    refuse_numbers_as_text(column_name(name), self.columns[name])
            raise

    def _find(self, name: str, source: str, called: bool, learning: bool) -> Any:
        if (value := self.namespace.find(name, called, learning)) is not MISSING:
            return value
        advice = _R_FUNCTIONS.get(name, "Import or define it before the call.")
        if not learning:
            advice = "A pickle cannot hold it, so define it again as it was at the fit."
        raise ValueError(f"{display(source)} uses {name!r}, which is not defined. {advice}")


def find_columns(
    source: str, data: Source, namespace: Namespace, is_lag: bool = False
) -> list[str]:
    """The masked names of the columns and lags that an expression reads."""
    if source.isidentifier():
        return [source]
    expression, found = compiled(source, is_lag), []
    for name in expression.names:
        if column_name(name) in data.columns or name in expression.lags:
            found.append(name)
            continue
        value = namespace.find(name, called=False, remember=False)
        if value is MISSING:
            raise data.unknown(column_name(name))
        shape = getattr(value, "shape", None)
        if isinstance(shape, tuple) and shape[:1] == (data.rows,):
            raise ValueError(
                f"{display(source)} takes a value for each row from {name!r}, which is not a "
                "column of data. Make it one, and name only that column in the formula."
            )
    return found


def find_lags(sources: Iterable[str], data: Source, namespace: Namespace) -> dict[str, Any]:
    """For each call of lag in these expressions: its source, its columns and its state."""
    lags: dict[str, Any] = {}
    pending = [compiled(source) for source in sources if "lag(" in source]
    while pending:
        for name, call in pending.pop().lags.items():
            lags[name] = call, find_columns(call, data, namespace, True), {}
            pending.append(compiled(call, True))
    return lags


def read_variables(
    data: Source, names: Iterable[str], lags: dict[str, Any], namespace: Namespace, learning: bool
) -> Variables:
    """In all rows."""
    columns = {}
    for name in dict.fromkeys(names):
        if name not in lags:
            columns[name] = data.read(column_name(name))
            continue
        source, inputs, state = lags[name]
        own = read_variables(data, inputs, lags, namespace, learning)
        columns[name] = read_result(column_name(name), own.evaluate(source, state, learning, True))
    return Variables(columns, data.rows, namespace)


def read_result(label: str, values: Any) -> Column:
    """A vector that an expression gave, or that the user passed."""
    if isinstance(getattr(values, "dtype", None), np.dtype) or isinstance(values, (list, tuple)):
        plain = getattr(values, "to_numpy", None)
        return read_values(label, plain() if plain else np.asarray(values))
    return read_values(label, getattr(values, "array", values))
