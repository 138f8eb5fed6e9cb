"""The rows that a formula can use, with their outcome, weights, offset, effects and clusters."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.columns import Coded
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._formula import arguments, mistakes
from fastreg._formula import outcome as _outcome
from fastreg._formula.columns import Column, Source, complete_rows, take
from fastreg._formula.expressions import split_category
from fastreg._formula.namespace import Namespace
from fastreg._formula.outcome import Outcome, Vector
from fastreg._formula.parsing import Parsed
from fastreg._formula.quoting import column_name, display
from fastreg._formula.variables import Variables, find_columns, find_lags, read_variables


class Complete(NamedTuple):
    """The rows of some data that have no missing value. `kept` is None if that is all of them."""

    variables: Variables
    y: Any
    weights: Array | None
    offset: Array | None
    effects: Mapping[str, Sequence[Column]]  # for each term after |, the columns that it crosses
    clusters: Sequence[Column]
    kept: Array | None


@dataclass
class Reader:
    """All that a formula reads beside the factors of its terms."""

    outcome: Outcome
    offsets: list[Vector]
    absorbed: list[list[Vector]]
    lags: dict[str, Any]
    argument_names: dict[str, Any]  # the weights, offset and clusters that were column names
    has_offset_argument: bool
    namespace: Namespace
    missing: dict[str, int] = field(
        default_factory=dict
    )  # how many values the fit's columns lacked

    @classmethod
    def plan(
        cls, parsed: Parsed, data: Source, given: dict[str, Any], outcome_kind: str
    ) -> tuple["Reader", dict[str, list[str]]]:
        """Also gives the variables of each factor of the terms. `given` has the "weights", the
        "offset" and a list of "clusters"."""
        namespace, sources = Namespace(), []

        def vector(factor: str) -> Vector:
            sources.append(split_category(factor)[0])
            inputs = find_columns(sources[-1], data, namespace)
            mistakes.refuse_use_of_missing(sources[-1], inputs, data)
            return Vector(source=factor, inputs=inputs, state={})

        for name in parsed.removed:
            if column_name(name) not in data.columns:
                raise data.unknown(column_name(name))
        factors = dict.fromkeys(factor for term in parsed.terms for factor in term)
        inputs = {factor: vector(factor)["inputs"] for factor in factors}
        outcome = Outcome(parts=[*map(vector, parsed.outcome)], kind=outcome_kind, category=None)
        offsets = [*map(vector, parsed.offsets)]
        absorbed = [[*map(vector, term)] for term in parsed.absorbed]
        names: dict[str, Any] = {
            name: given[name] if isinstance(given[name], str) else None
            for name in ("weights", "offset")
        }
        names["clusters"] = [one for one in given["clusters"] if isinstance(one, str)]
        lags, has_offset = find_lags(sources, data, namespace), given["offset"] is not None
        return cls(outcome, offsets, absorbed, lags, names, has_offset, namespace), inputs

    def offset_name(self) -> str | None:
        names = [display(offset["source"]) for offset in self.offsets]
        if self.has_offset_argument:
            # A series keeps its name through np.log, so that name would misdescribe it.
            names.append(self.argument_names["offset"] or "as given")
        return " + ".join(names) or None

    def plain_offset_column(self) -> str | None:
        """Its name, if the offset is one column as it stands."""
        if not self.offsets:
            return self.argument_names["offset"]
        first = self.offsets[0]
        is_alone = len(self.offsets) == 1 and not self.has_offset_argument
        return column_name(first["source"]) if is_alone and first["source"].isidentifier() else None

    def in_users_terms(self, kept: Array | None) -> AbstractContextManager[None]:
        return arguments.in_users_terms(kept, _outcome.name_of(self.outcome))

    def read_to_fit(
        self, data: Source, names: list[str], given: dict[str, Any], learning: bool
    ) -> Complete:
        """`names` are the variables of the terms."""
        names = names + _inputs([*self.outcome["parts"], *self.offsets])
        variables, columns, kept = self._complete(data, names, given, learning)
        with self.in_users_terms(kept):
            weights = read_weights(_numbers("weights", columns.get("weights")), variables.rows)
            y, weights = _outcome.read_outcome(self.outcome, variables, weights, learning)
            offset = self._offset(variables, columns, weights, learning)
            clusters = [column for name, column in columns.items() if name.startswith("clusters")]
            effects = self._effects(variables, learning)
        if learning:
            mistakes.warn_of_lags_in_a_panel(self.lags, effects)
        return Complete(variables, y, weights, offset, effects, clusters, kept)

    def read_to_predict(self, data: Source, names: list[str]) -> Complete:
        """Without y. An offset and weights are optional, and a missing weight drops no row."""
        name = self.argument_names["offset"]
        given: dict[str, Any] = {"weights": None, "clusters": []}
        given["offset"] = name if name in data.columns else None
        if self._has_inputs(data, self.offsets):
            names = names + _inputs(self.offsets)
        variables, columns, kept = self._complete(data, names, given, False)
        with self.in_users_terms(kept):
            offset = self._offset(variables, columns, None, False)
            effects, weights = self._effects(variables, False), self._optional_weights(data, kept)
        return Complete(variables, None, weights, offset, effects, [], kept)

    def _complete(
        self, data: Source, names: list[str], given: dict[str, Any], learning: bool
    ) -> tuple[Variables, dict[str, Column], Array | None]:
        """The variables, and the arguments in `given`, in the rows that have all of them."""
        names = names + _inputs([vector for term in self.absorbed for vector in term])
        variables = read_variables(data, names, self.lags, self.namespace, learning)
        listed = {name: given[name] for name in ("weights", "offset") if given[name] is not None}
        listed |= {f"clusters[{k}]": one for k, one in enumerate(given["clusters"])}
        columns = {name: arguments.read_argument(name, v, data) for name, v in listed.items()}
        labelled = {column_name(name): column for name, column in variables.columns.items()}
        for name, column in columns.items():
            labelled[listed[name] if isinstance(listed[name], str) else name] = column
        kept, missing = complete_rows(labelled)
        if learning:
            self.missing = missing
            if not (data.rows if kept is None else kept.any()):
                raise _no_rows(missing, data.rows)
            for name, column in labelled.items():
                mistakes.warn_of_missing_marks(name, column)
        if kept is not None:
            rows = np.flatnonzero(kept)
            variables = variables.subset(rows)
            columns = {name: take(column, rows) for name, column in columns.items()}
        return variables, columns, kept

    def _offset(
        self,
        variables: Variables,
        columns: dict[str, Column],
        weights: Array | None,
        learning: bool,
    ) -> Array | None:
        """The sum of its parts; None unless the rows have them all."""
        parts = [_numbers("offset", columns["offset"])] if "offset" in columns else []
        if all(name in variables.columns for name in _inputs(self.offsets)):
            parts += [_outcome.read_numeric(v, variables, weights, learning) for v in self.offsets]
        if not parts or len(parts) < len(self.offsets) + self.has_offset_argument:
            return None
        return sum(parts[1:], parts[0])

    def _effects(self, variables: Variables, learning: bool) -> dict[str, list[Column]]:
        return {
            ":".join(display(v["source"]) for v in term): [
                _outcome.read_vector(v, variables, None, learning) for v in term
            ]
            for term in self.absorbed
        }

    def _has_inputs(self, data: Source, vectors: list[Vector]) -> bool:
        return all(n in self.lags or column_name(n) in data.columns for n in _inputs(vectors))

    def _optional_weights(self, data: Source, kept: Array | None) -> Array | None:
        """Those that new rows happen to have, with zero for a missing one."""
        parts, factors = self.outcome["parts"], []
        if self.argument_names["weights"] in data.columns:
            factors.append(_numbers("weights", data.read(self.argument_names["weights"])))
        if len(parts) == 2 and self._has_inputs(data, parts):
            names = _inputs(parts)
            variables = read_variables(data, names, self.lags, self.namespace, False)
            unchecked = np.zeros(data.rows)
            factors.append(
                sum(_outcome.read_numeric(p, variables, unchecked, False) for p in parts)
            )
        if not factors:
            return None
        weights = np.nan_to_num(np.prod(factors, axis=0))[slice(None) if kept is None else kept]
        return weights if weights.any() else None


def _inputs(vectors: list[Vector]) -> list[str]:
    return [name for vector in vectors for name in vector["inputs"]]


def _numbers(name: str, column: Column | None) -> Any:
    if isinstance(column, Coded):
        raise ValueError(f"{name} must be numbers, not text or categories.")
    return None if column is None else column.astype(np.float64, copy=False)


def _no_rows(missing: dict[str, int], rows: int) -> ValueError:
    if not rows:
        return ValueError("data has no rows.")
    worst, count = next(iter(missing.items()))
    return ValueError(
        f"Every row of data has a missing value in a column that is used; {worst!r} "
        f"lacks {count:,} of {rows:,}. Leave such columns out, or fill them in."
    )
