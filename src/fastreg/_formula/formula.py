"""A fitted formula: how a frame becomes the columns, outcome and weights of a model."""

import functools
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from fastreg._data.encoding import Coding
from fastreg._data.features import Features
from fastreg._data.vectors import Array, name_of
from fastreg._formula import arguments
from fastreg._formula.columns import Column, Source, constant
from fastreg._formula.design import Design
from fastreg._formula.factors import Factor, Values, apply_factor
from fastreg._formula.namespace import Namespace
from fastreg._formula.parsing import Parsed
from fastreg._formula.quoting import column_name
from fastreg._formula.reading import Complete, Reader
from fastreg._formula.variables import Variables
from fastreg._inference.terms import Sample, Specification, Term, Variable

# Raise this, and migrate in __setstate__, whenever the stored state changes its meaning.
_FORMAT_VERSION = 1
_READER_STATE = "outcome", "offsets", "absorbed", "lags", "argument_names", "has_offset_argument"


class Evaluated(NamedTuple):
    """The `data` of a formula's `Sample`: everything in the rows that were kept."""

    variables: Variables
    values: Mapping[str, Values]  # of each factor
    clusters: Sequence[Column]


class Formula(Specification):
    """A formula with the knots and levels of its fit. It is part of what `regress` returns.

    It has no use on its own, and is public so that a pickle can name it.

    Attributes
    ----------
    formula : str
        The text that was given.

    Examples
    --------
    >>> import pickle
    >>> result = fastreg.regress("y ~ x", {"x": [1, 2, 3], "y": [2, 3, 5]})
    >>> pickle.loads(pickle.dumps(result)).predict({"x": [4]}).round(3)
    array([6.333])
    """

    formula: str
    _design: Design
    _reader: Reader

    def __getstate__(self) -> dict[str, Any]:
        return {
            "version": _FORMAT_VERSION,
            "formula": self.formula,
            "offset_name": self.offset_name,
            "weights_name": self.weights_name,
            "missing": self.missing,
            "_factors": self._design.factors,
            "_terms": self._design.terms,
            "namespace": self._reader.namespace.stored(),
            **{f"_{name}": getattr(self._reader, name) for name in _READER_STATE},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _FORMAT_VERSION:
            raise ValueError("This result was stored by a later fastreg. Upgrade to open it.")
        self.formula = state["formula"]
        self.offset_name, self.weights_name = state["offset_name"], state["weights_name"]
        self._design = Design(state["_factors"], state["_terms"])
        parts = {name: state[f"_{name}"] for name in _READER_STATE}
        self._reader = Reader(**parts, namespace=Namespace(state["namespace"]))
        self._reader.missing = state.get("missing", {})  # release 0.4.0 did not count them

    @classmethod
    def _learn(
        cls,
        text: str,
        parsed: Parsed,
        data: Source,
        given: dict[str, Any],
        outcome_kind: str,
        coding: Coding,
    ) -> tuple["Formula", Sample]:
        """`given` has the "weights", the "offset" and a list of "clusters"."""
        self, (reader, inputs) = cls(), Reader.plan(parsed, data, given, outcome_kind)
        self.formula, self._reader, self.offset_name = text, reader, reader.offset_name()
        self.weights_name = name_of(given["weights"])
        names = [name for own in inputs.values() for name in own]
        rows = reader.read_to_fit(data, names, given, learning=True)
        with reader.in_users_terms(rows.kept):
            self._design, values = Design.learn(
                parsed, inputs, rows.variables, rows.weights, coding
            )
        return self, self._sample(rows, values)

    def read(self, data: Any, *, outcome: bool) -> Sample:
        """Other rows, under the levels and knots of the fit."""
        reader, factors = self._reader, self._design.factors
        _require_row_wise(factors.values())
        names = [name for factor in factors.values() for name in factor["inputs"]]
        if outcome:
            rows = reader.read_to_fit(Source(data), names, reader.argument_names, learning=False)
        else:
            rows = reader.read_to_predict(Source(data), names)
        weights = rows.weights if outcome else None  # a prediction needs every row's level
        with reader.in_users_terms(rows.kept):
            values = {text: apply_factor(f, rows.variables, weights) for text, f in factors.items()}
        return self._sample(rows, values)

    def _sample(self, rows: Complete, values: Mapping[str, Values]) -> Sample:
        X = self._design.features(values, rows.variables.rows)
        evaluated = Evaluated(rows.variables, values, rows.clusters)
        return Sample(evaluated, X, rows.y, rows.weights, rows.offset, rows.kept, rows.effects)

    @functools.cached_property
    def terms(self) -> list[Term]:
        """The terms of the formula that have columns."""
        terms, first = [], 0
        for (texts, _), names in zip(self._design.terms, self._design.names, strict=True):
            labels = [self._design.factors[text]["label"] for text in texts]
            if count := sum(map(len, names)):
                terms.append(Term(":".join(labels), range(first, first + count), frozenset(labels)))
            first += count
        return terms

    @property
    def missing(self) -> dict[str, int]:
        """How many values each incomplete column of the fit lacked, the worst first."""
        return self._reader.missing

    @property
    def baselines(self) -> dict[str, Any]:
        """The level of each category that the others are compared with."""
        reduced = {t for _, blocks in self._design.terms for b in blocks for t, flag in b if flag}
        return {
            factor["label"]: next(iter(factor["rule"]["levels"]))
            for text, factor in self._design.factors.items()
            if text in reduced and factor["rule"] and not factor["contrasts"]
        }

    @functools.cached_property
    def _levels(self) -> dict[str, list[Any]]:
        """By masked source, the levels of each factor that moves in steps."""
        return {
            factor["source"]: list(factor["rule"]["levels"]) if factor["rule"] else [False, True]
            for factor in self._design.factors.values()
            if factor["rule"] or factor["logical"]
        }

    def _moved_by(self, factor: Factor) -> dict[str, str]:
        """Its variables' names and sources. An expression that has steps, such as I(x > 0), has no
        slope, so it counts as a variable of its own."""
        if (source := factor["source"]) not in self._levels:
            return {column_name(name): name for name in factor["numeric_inputs"]}
        return {column_name(source) if source.isidentifier() else factor["label"]: source}

    @functools.cached_property
    def _variables(self) -> dict[str, str]:
        """For each variable's name, its masked source."""
        return {n: s for f in self._design.factors.values() for n, s in self._moved_by(f).items()}

    @functools.cached_property
    def variables(self) -> list[Variable]:
        """What `margins` gives an effect for."""
        alone = {term.name: term.columns for term in self.terms if len(term.factors) == 1}
        variables = []
        for name, source in self._variables.items():
            levels, columns = self._levels.get(source), None
            users = [
                t for t, f in self._design.factors.items() if source in (f["source"], *f["inputs"])
            ]
            factor = self._design.factors[users[0]]
            terms = [texts for texts, _ in self._design.terms if users[0] in texts]
            as_itself = len(users) == len(terms) == 1 and factor["source"] == source
            if as_itself and not factor["contrasts"] and (own := alone.get(factor["label"])):
                columns = [-1] * (len(levels or own) - len(own)) + list(own)
            variables.append(Variable(name, levels, columns))
        return variables

    def as_named(self, text: str) -> str:
        """The text with the table's names for factors: x for C(x)."""
        return self._design.as_named(text)

    def numbers(self, sample: Sample, name: str) -> Array:
        """A numeric variable's values."""
        return sample.data.variables.columns[self._variables[name]]

    def changed(self, sample: Sample, name: str, values: Any) -> Features:
        """The design with a variable replaced. A number moves no factor that has steps."""
        source, rows = self._variables[name], sample.data.variables.rows
        if source in self._levels:
            return self._replaced(sample, {source: constant(values, rows)}, ())
        return self._replaced(sample, {source: values}, self._levels)

    def _fixed_at(self, sample: Sample, values: Mapping[str, Any]) -> Features:
        """The design with each of these variables at one value in all rows, in all its factors."""
        rows = sample.data.variables.rows
        return self._replaced(
            sample, {self._variables[n]: constant(v, rows) for n, v in values.items()}, ()
        )

    def _replaced(
        self, sample: Sample, columns: Mapping[str, Column], fixed: Container[str]
    ) -> Features:
        """`fixed` has the sources of the factors that keep their values."""
        variables, values = sample.data.variables.replaced(columns), dict(sample.data.values)
        for text, factor in self._design.factors.items():
            source = factor["source"]
            if source not in columns:
                if source in fixed or columns.keys().isdisjoint(factor["inputs"]):
                    continue
                _require_row_wise([factor])
            with arguments.in_users_terms(sample.kept, ""):
                values[text] = apply_factor(factor, variables, None)
        return self._design.features(values, variables.rows)

    def _variables_by_term(self) -> dict[str, list[str]]:
        found = {}
        for texts, _ in self._design.terms:
            factors = [self._design.factors[text] for text in texts]
            names = dict.fromkeys(name for f in factors for name in self._moved_by(f))
            found[self._design.label(texts)] = list(names)
        return found


def _require_row_wise(factors: Iterable[Factor]) -> None:
    for factor in factors:
        if not factor["row_wise"]:
            raise ValueError(
                f"{factor['label']} depends on the other rows, so new rows would not get the "
                "values that the fit gave it. Make it a column of data before the fit."
            )
