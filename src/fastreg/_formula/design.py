"""The right of a formula: its factors and terms, and the columns that they give."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fastreg._data.encoding import Coding, Encoding
from fastreg._data.features import Features
from fastreg._data.table import Table
from fastreg._data.vectors import Array
from fastreg._formula.factors import Factor, Values, learn_factor
from fastreg._formula.interactions import Block, block_parts, column_names, full_rank_blocks
from fastreg._formula.parsing import Parsed, Product
from fastreg._formula.quoting import display
from fastreg._formula.variables import Variables
from fastreg._inference.restrictions import squeezed


class Design:
    """`factors` are by their masked text. Each of `terms` has its factors, and its blocks."""

    def __init__(
        self, factors: dict[str, Factor], terms: list[tuple[Product, list[Block]]]
    ) -> None:
        self.factors, self.terms = factors, terms

    @classmethod
    def learn(
        cls,
        parsed: Parsed,
        inputs: dict[str, list[str]],
        variables: Variables,
        weights: Array | None,
        coding: Coding,
    ) -> tuple["Design", dict[str, Values]]:
        """Also gives each factor's values. `inputs` has the names of each one's variables."""
        self, values = cls({}, []), {}
        for text, own in inputs.items():
            self.factors[text], values[text] = learn_factor(text, own, variables, weights)
        self._shorten_labels()
        self._code_terms(parsed, coding)
        return self, values

    def _shorten_labels(self) -> None:
        """The levels of C(x) are named x[level], unless that could mean something else."""
        counts = Counter(factor["source"] for factor in self.factors.values())
        for factor in self.factors.values():
            if (
                factor["source"].isidentifier()
                and counts[factor["source"]] == 1
                and not factor["contrasts"]
            ):
                factor["label"] = display(factor["source"])

    def _code_terms(self, parsed: Parsed, coding: Coding) -> None:
        """A penalty treats all levels alike, and gives an unseen one zero. So a term that has one
        leaves out only a baseline that was chosen."""
        categories = {text for text, factor in self.factors.items() if factor["rule"]}
        has_constant = parsed.intercept or bool(parsed.absorbed)
        blocks = full_rank_blocks(parsed.terms, categories, has_constant)
        if coding.penalised:
            closed = {text for text in categories if self.factors[text]["chosen"]}
            penalised = full_rank_blocks(parsed.terms, closed, has_constant)
            exempt = {squeezed(self.as_named(str(name))) for name in coding.exempt}
            for k, term in enumerate(parsed.terms):
                if squeezed(self.label(term)) in exempt:
                    closed.update(term)
                else:
                    blocks[k] = penalised[k]
            for text, factor in self.factors.items():
                if factor["rule"]:
                    factor["rule"]["closed"] = text in closed
        self.terms = list(zip(parsed.terms, blocks, strict=True))

    def label(self, term: Sequence[str]) -> str:
        return ":".join(self.factors[text]["label"] for text in term)

    def as_named(self, text: str) -> str:
        """The text with the table's names for factors: x for C(x)."""
        for source, factor in self.factors.items():
            if (typed := display(source)) != factor["label"]:
                pattern = r"[\s`]*".join(map(re.escape, squeezed(typed))).replace("'", "['\"]")
                text = re.sub(rf"(?<![\w.]){pattern}", factor["label"].replace("\\", r"\\"), text)
        return text

    def by_coefficient(self, given: Mapping[Any, Any]) -> dict[Any, Any]:
        """A dict such as `penalty_factor`, with an entry for each coefficient of a term that it
        names, since the estimator does not know the formula's terms."""
        known = {rule["name"] for rule in self.encoding}
        terms = zip(self.terms, self.names, strict=True)
        names = {squeezed(self.label(term)): [*itertools.chain(*own)] for (term, _), own in terms}
        whole: dict[Any, Any] = {}
        single = {}
        for key, value in given.items():
            own = None if key in known else names.get(squeezed(self.as_named(str(key))))
            if own:
                whole |= dict.fromkeys(own, value)
            else:
                single[key] = value
        return whole | single

    @functools.cached_property
    def names(self) -> list[list[list[str]]]:
        """Of the columns, by term and block."""
        return [[column_names(b, self.factors) for b in blocks] for _, blocks in self.terms]

    @functools.cached_property
    def encoding(self) -> Encoding:
        """As if each category that stands alone, and each other column, were a column of X."""
        rules: Encoding = []
        for (_, blocks), names in zip(self.terms, self.names, strict=True):
            for ((text, reduced), *others), own in zip(blocks, names, strict=True):
                factor = self.factors[text]
                if factor["rule"] and not others and not (reduced and factor["contrasts"]):
                    levels = {level: k - reduced for level, k in factor["rule"]["levels"].items()}
                    rules.append(factor["rule"] | {"name": factor["label"], "levels": levels})
                else:
                    rules += [
                        {"name": n, "kind": "number", "levels": {}, "closed": True} for n in own
                    ]
        return rules

    @functools.cached_property
    def is_only_constant(self) -> bool:
        """An estimator needs a column, so the intercept is then a column of ones."""
        return not any(own for names in self.names for own in names)

    def features(self, values: Mapping[str, Values], rows: int) -> Features:
        if self.is_only_constant:
            table = Table(rows, [np.ones(rows)])
            return Features(table, table.design, np.array(["intercept"], object))
        blocks = (block for _, own in self.terms for block in own)
        table = Table(rows, [p for b in blocks for p in block_parts(b, self.factors, values)])
        names = np.array([rule["name"] for rule in self.encoding], object)
        coded = any(rule["kind"] == "indicators" for rule in self.encoding)
        return Features(table, table.design, names, self.encoding if coded else None)
