"""A fitted formula: how a frame becomes the columns, outcome and weights of a model."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.columns import Coded
from fastreg._data.encoding import Coding, Encoding
from fastreg._data.features import Features
from fastreg._data.table import Table
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._formula import arguments
from fastreg._formula import outcome as _outcome
from fastreg._formula.columns import Column, Source, complete_rows, constant, take
from fastreg._formula.expressions import split_category
from fastreg._formula.factors import Factor, Values, apply_factor, learn_factor
from fastreg._formula.interactions import Block, block_parts, column_names, full_rank_blocks
from fastreg._formula.namespace import Namespace
from fastreg._formula.outcome import Outcome, Vector
from fastreg._formula.parsing import Parsed
from fastreg._formula.quoting import column_name, display
from fastreg._formula.variables import Variables, find_columns, find_lags, read_variables
from fastreg._inference.restrictions import squeezed
from fastreg._inference.terms import Sample, Specification, Term, Variable

# Raise this, and migrate in __setstate__, whenever the stored state changes its meaning.
_FORMAT_VERSION = 1
_STORED = (
    *("formula", "offset_name", "weights_name", "_factors", "_terms", "_outcome", "_offsets"),
    *("_absorbed", "_lags", "_argument_names", "_has_offset_argument"),
)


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
    _factors: dict[str, Factor]  # by their masked text
    _terms: list[tuple[tuple[str, ...], list[Block]]]  # each one's factors, and its blocks
    _outcome: Outcome
    _offsets: list[Vector]
    _absorbed: list[list[Vector]]
    _lags: dict[str, Any]
    _argument_names: dict[str, Any]  # the weights, offset and clusters that were column names
    _has_offset_argument: bool
    _namespace: Namespace

    def __getstate__(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _STORED}
        return state | {"namespace": self._namespace.stored(), "version": _FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _FORMAT_VERSION:
            raise ValueError("This result was stored by a later fastreg. Upgrade to open it.")
        self.__dict__.update({name: state[name] for name in _STORED})
        self._namespace = Namespace(state["namespace"])

    # Fitting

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
        self, namespace = cls(), Namespace()

        def vector(factor: str) -> Vector:
            inputs = find_columns(split_category(factor)[0], data, namespace)
            return Vector(source=factor, inputs=inputs, state={})

        for name in parsed.removed:
            if column_name(name) not in data.columns:
                raise data.unknown(column_name(name))
        texts = dict.fromkeys(factor for term in parsed.terms for factor in term)
        inputs = {factor: vector(factor)["inputs"] for factor in texts}
        self.formula, self._namespace = text, namespace
        self._outcome = Outcome(
            parts=[*map(vector, parsed.outcome)], kind=outcome_kind, category=None
        )
        self._offsets = [*map(vector, parsed.offsets)]
        self._absorbed = [[*map(vector, term)] for term in parsed.absorbed]
        sources = [*texts, *(v["source"] for v in self._vectors(outcome=True))]
        self._lags = find_lags((split_category(s)[0] for s in sources), data, namespace)
        self._name_arguments(given)

        names = [name for own in inputs.values() for name in own]
        variables, columns, kept = self._complete(data, names, given, outcome=True, learning=True)
        with arguments.in_users_terms(kept, _outcome.name_of(self._outcome)):
            weights = _numbers("weights", columns.get("weights"))
            weights = read_weights(weights, variables.rows)
            y, weights = _outcome.read_outcome(self._outcome, variables, weights, True)
            self._factors, values = {}, {}
            for factor, own in inputs.items():
                self._factors[factor], values[factor] = learn_factor(
                    factor, own, variables, weights
                )
            self._shorten_labels()
            self._code_terms(parsed, coding)
            return self, self._sample(variables, values, columns, y, weights, kept, True)

    def _name_arguments(self, given: dict[str, Any]) -> None:
        self._argument_names = {
            name: given[name] if isinstance(given[name], str) else None
            for name in ("weights", "offset")
        } | {"clusters": [one for one in given["clusters"] if isinstance(one, str)]}
        self.weights_name = arguments.name_of(given["weights"])
        # A series keeps its name through np.log, so that name would misdescribe an offset.
        names = [display(offset["source"]) for offset in self._offsets]
        self._has_offset_argument = given["offset"] is not None
        if self._has_offset_argument:
            names.append(self._argument_names["offset"] or "as given")
        self.offset_name = " + ".join(names) or None

    def _shorten_labels(self) -> None:
        """The levels of C(x) are named x[level], unless that could mean something else."""
        counts = Counter(factor["source"] for factor in self._factors.values())
        for factor in self._factors.values():
            if (
                factor["source"].isidentifier()
                and counts[factor["source"]] == 1
                and not factor["contrasts"]
            ):
                factor["label"] = display(factor["source"])

    def _code_terms(self, parsed: Parsed, coding: Coding) -> None:
        """A penalty treats all levels alike, and gives an unseen one zero. So a term that has one
        leaves out only a baseline that was chosen."""
        categories = {text for text, factor in self._factors.items() if factor["rule"]}
        has_constant = parsed.intercept or bool(parsed.absorbed)
        blocks = full_rank_blocks(parsed.terms, categories, has_constant)
        if coding.penalised:
            closed = {text for text in categories if self._factors[text]["chosen"]}
            penalised = full_rank_blocks(parsed.terms, closed, has_constant)
            exempt = {squeezed(self.as_named(str(name))) for name in coding.exempt}
            for k, term in enumerate(parsed.terms):
                if squeezed(self._label(term)) in exempt:
                    closed.update(term)
                else:
                    blocks[k] = penalised[k]
            for text, factor in self._factors.items():
                if factor["rule"]:
                    factor["rule"]["closed"] = text in closed
        self._terms = list(zip(parsed.terms, blocks, strict=True))

    def _label(self, term: Sequence[str]) -> str:
        return ":".join(self._factors[text]["label"] for text in term)

    def _by_coefficient(self, given: Mapping[Any, Any]) -> dict[Any, Any]:
        """A dict such as `penalty_factor`, with an entry for each coefficient of a term that it
        names, since the estimator does not know the formula's terms."""
        known = {rule["name"] for rule in self._encoding}
        terms = zip(self._terms, self._names, strict=True)
        names = {squeezed(self._label(term)): [*itertools.chain(*own)] for (term, _), own in terms}
        whole: dict[Any, Any] = {}
        single = {}
        for key, value in given.items():
            own = None if key in known else names.get(squeezed(self.as_named(str(key))))
            if own:
                whole |= dict.fromkeys(own, value)
            else:
                single[key] = value
        return whole | single

    # Reading rows

    def _vectors(self, *, outcome: bool) -> Iterator[Vector]:
        if outcome:
            yield from self._outcome["parts"]
            yield from self._offsets
        for term in self._absorbed:
            yield from term

    def _complete(
        self,
        data: Source,
        names: list[str],
        given: dict[str, Any],
        *,
        outcome: bool,
        learning: bool,
    ) -> tuple[Variables, dict[str, Column], Array | None]:
        """The variables, and the arguments in `given`, in the rows that have all of them."""
        names = names + [name for v in self._vectors(outcome=outcome) for name in v["inputs"]]
        variables = read_variables(data, names, self._lags, self._namespace, learning)
        listed = {name: given[name] for name in ("weights", "offset") if given[name] is not None}
        listed |= {f"clusters[{k}]": one for k, one in enumerate(given["clusters"])}
        columns = {name: arguments.read_argument(name, v, data) for name, v in listed.items()}
        kept = complete_rows([*variables.columns.values(), *columns.values()])
        if learning and not (data.rows if kept is None else kept.any()):
            raise _no_rows({**variables.columns, **columns}, data.rows)
        if kept is not None:
            rows = np.flatnonzero(kept)
            variables = variables.subset(rows)
            columns = {name: take(column, rows) for name, column in columns.items()}
        return variables, columns, kept

    def _sample(
        self,
        variables: Variables,
        values: Mapping[str, Values],
        columns: dict[str, Column],
        y: Any,
        weights: Array | None,
        kept: Array | None,
        learning: bool,
    ) -> Sample:
        offsets = [_numbers("offset", columns["offset"])] if "offset" in columns else []
        if all(name in variables.columns for offset in self._offsets for name in offset["inputs"]):
            offsets += [
                _outcome.read_numeric(v, variables, weights, learning) for v in self._offsets
            ]
        complete = len(offsets) == len(self._offsets) + self._has_offset_argument
        effects = {
            ":".join(display(v["source"]) for v in term): [
                _outcome.read_vector(v, variables, None, learning) for v in term
            ]
            for term in self._absorbed
        }
        clusters = [column for name, column in columns.items() if name.startswith("clusters")]
        return Sample(
            Evaluated(variables, values, clusters),
            self._features(values, variables.rows),
            y,
            weights,
            sum(offsets[1:], offsets[0]) if offsets and complete else None,
            kept,
            effects,
        )

    def read(self, data: Any, *, outcome: bool) -> Sample:
        """Other rows, under the levels and knots of the fit."""
        self._require_row_wise(self._factors.values())
        source, given = Source(data), dict(self._argument_names)
        names = [name for factor in self._factors.values() for name in factor["inputs"]]
        if not outcome:  # then an offset is optional, and missing weights drop no row
            given |= {"weights": None, "clusters": []}
            given["offset"] = given["offset"] if given["offset"] in source.columns else None
            if self._has_inputs(source, self._offsets):
                names += [name for offset in self._offsets for name in offset["inputs"]]
        variables, columns, kept = self._complete(
            source, names, given, outcome=outcome, learning=False
        )
        with arguments.in_users_terms(kept, _outcome.name_of(self._outcome)):
            y = weights = None
            if outcome:
                weights = read_weights(_numbers("weights", columns.get("weights")), variables.rows)
                y, weights = _outcome.read_outcome(self._outcome, variables, weights, False)
            else:
                weights = self._optional_weights(source, kept)
            values = {
                t: apply_factor(f, variables, weights if outcome else None)
                for t, f in self._factors.items()
            }
            sample = self._sample(
                variables, values, columns, y, weights if outcome else None, kept, False
            )
            return sample._replace(weights=weights)

    def _has_inputs(self, data: Source, vectors: list[Vector]) -> bool:
        names = (name for vector in vectors for name in vector["inputs"])
        return all(name in self._lags or column_name(name) in data.columns for name in names)

    def _optional_weights(self, data: Source, kept: Array | None) -> Array | None:
        """Those that new rows happen to have, with zero for a missing one."""
        parts, factors = self._outcome["parts"], []
        if self._argument_names["weights"] in data.columns:
            factors.append(_numbers("weights", data.read(self._argument_names["weights"])))
        if len(parts) == 2 and self._has_inputs(data, parts):
            names = [name for part in parts for name in part["inputs"]]
            variables = read_variables(data, names, self._lags, self._namespace, False)
            unchecked = np.zeros(data.rows)
            factors.append(
                sum(_outcome.read_numeric(p, variables, unchecked, False) for p in parts)
            )
        if not factors:
            return None
        weights = np.nan_to_num(np.prod(factors, axis=0))[slice(None) if kept is None else kept]
        return weights if weights.any() else None

    @staticmethod
    def _require_row_wise(factors: Any) -> None:
        for factor in factors:
            if not factor["row_wise"]:
                raise ValueError(
                    f"{factor['label']} depends on the other rows, so new rows would not get the "
                    "values that the fit gave it. Make it a column of data before the fit."
                )

    # The design

    @functools.cached_property
    def _names(self) -> list[list[list[str]]]:
        """Of the columns, by term and block."""
        return [[column_names(b, self._factors) for b in blocks] for _, blocks in self._terms]

    @functools.cached_property
    def _encoding(self) -> Encoding:
        """As if each category that stands alone, and each other column, were a column of X."""
        rules: Encoding = []
        for (_, blocks), names in zip(self._terms, self._names, strict=True):
            for ((text, reduced), *others), own in zip(blocks, names, strict=True):
                factor = self._factors[text]
                if factor["rule"] and not others and not (reduced and factor["contrasts"]):
                    levels = {level: k - reduced for level, k in factor["rule"]["levels"].items()}
                    rules.append(factor["rule"] | {"name": factor["label"], "levels": levels})
                else:
                    rules += [
                        {"name": n, "kind": "number", "levels": {}, "closed": True} for n in own
                    ]
        return rules

    @functools.cached_property
    def _is_only_constant(self) -> bool:
        """An estimator needs a column, so the intercept is then a column of ones."""
        return not any(own for names in self._names for own in names)

    def _features(self, values: Mapping[str, Values], rows: int) -> Features:
        if self._is_only_constant:
            table = Table(rows, [np.ones(rows)])
            return Features(table, table.design, np.array(["intercept"], object))
        blocks = (block for _, own in self._terms for block in own)
        table = Table(rows, [p for b in blocks for p in block_parts(b, self._factors, values)])
        names = np.array([rule["name"] for rule in self._encoding], object)
        coded = any(rule["kind"] == "indicators" for rule in self._encoding)
        return Features(table, table.design, names, self._encoding if coded else None)

    # What a summary asks

    @functools.cached_property
    def terms(self) -> list[Term]:
        """The terms of the formula that have columns."""
        terms, first = [], 0
        for (texts, _), names in zip(self._terms, self._names, strict=True):
            labels, count = [self._factors[text]["label"] for text in texts], sum(map(len, names))
            if count:
                terms.append(Term(":".join(labels), range(first, first + count), frozenset(labels)))
            first += count
        return terms

    @property
    def baselines(self) -> dict[str, Any]:
        """The level of each category that the others are compared with."""
        reduced = {t for _, blocks in self._terms for b in blocks for t, flag in b if flag}
        return {
            factor["label"]: next(iter(factor["rule"]["levels"]))
            for text, factor in self._factors.items()
            if text in reduced and factor["rule"] and not factor["contrasts"]
        }

    @functools.cached_property
    def _levels(self) -> dict[str, list[Any]]:
        """By masked source, the levels of each factor that moves in steps."""
        return {
            factor["source"]: list(factor["rule"]["levels"]) if factor["rule"] else [False, True]
            for factor in self._factors.values()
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
        return {n: s for f in self._factors.values() for n, s in self._moved_by(f).items()}

    @functools.cached_property
    def variables(self) -> list[Variable]:
        """What `margins` gives an effect for."""
        alone = {term.name: term.columns for term in self.terms if len(term.factors) == 1}
        variables = []
        for name, source in self._variables.items():
            levels, columns = self._levels.get(source), None
            users = [t for t, f in self._factors.items() if source in (f["source"], *f["inputs"])]
            factor, terms = self._factors[users[0]], [t for t, _ in self._terms if users[0] in t]
            as_itself = len(users) == len(terms) == 1 and factor["source"] == source
            if as_itself and not factor["contrasts"] and (own := alone.get(factor["label"])):
                columns = [-1] * (len(levels or own) - len(own)) + list(own)
            variables.append(Variable(name, levels, columns))
        return variables

    def as_named(self, text: str) -> str:
        """The text with the table's names for factors: x for C(x)."""
        for source, factor in self._factors.items():
            if (typed := display(source)) != factor["label"]:
                pattern = r"[\s`]*".join(map(re.escape, squeezed(typed))).replace("'", "['\"]")
                text = re.sub(rf"(?<![\w.]){pattern}", factor["label"].replace("\\", r"\\"), text)
        return text

    def numbers(self, sample: Sample, name: str) -> Array:
        """A numeric variable's values."""
        return sample.data.variables.columns[self._variables[name]]

    def changed(self, sample: Sample, name: str, values: Any) -> Features:
        """The design with a variable replaced. A number moves no factor that has steps."""
        source, rows = self._variables[name], sample.data.variables.rows
        if source in self._levels:
            return self._replaced(sample, {source: constant(values, rows)}, ())
        return self._replaced(sample, {source: values}, self._levels)

    def _held_at(self, sample: Sample, values: Mapping[str, Any]) -> Features:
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
        for text, factor in self._factors.items():
            source = factor["source"]
            if source not in columns:
                if source in fixed or columns.keys().isdisjoint(factor["inputs"]):
                    continue
                self._require_row_wise([factor])
            with arguments.in_users_terms(sample.kept, ""):
                values[text] = apply_factor(factor, variables, None)
        return self._features(values, variables.rows)

    def _variables_by_term(self) -> dict[str, list[str]]:
        found = {}
        for texts, _ in self._terms:
            factors = [self._factors[text] for text in texts]
            names = dict.fromkeys(name for f in factors for name in self._moved_by(f))
            found[self._label(texts)] = list(names)
        return found


def _numbers(name: str, column: Column | None) -> Any:
    if isinstance(column, Coded):
        raise ValueError(f"{name} must be numbers, not text or categories.")
    return None if column is None else column.astype(np.float64, copy=False)


def _no_rows(columns: Mapping[str, Column], rows: int) -> ValueError:
    if not rows:
        return ValueError("data has no rows.")
    masks = {name: complete_rows([column]) for name, column in columns.items()}
    counts = {name: rows - mask.sum() for name, mask in masks.items() if mask is not None}
    worst = max(counts, key=counts.__getitem__)
    return ValueError(
        f"Every row of data has a missing value in a column that is used; {column_name(worst)!r} "
        f"lacks {counts[worst]:,} of {rows:,}. Leave such columns out, or fill them in."
    )
