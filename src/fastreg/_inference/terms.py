"""How raw data become the columns of a fit, which a summary needs for tests, margins and new rows.

An estimator's own encoding gives `EstimatorSpecification`. A formula gives another subclass.
"""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from fastreg._data.alignment import check_row_order
from fastreg._data.effects import split_effects
from fastreg._data.features import Features
from fastreg._data.vectors import Array


class Term(NamedTuple):
    """Columns of the design that are tested together, such as those of `city` or `x:city`."""

    name: str
    columns: Sequence[int]  # counted without the intercept
    factors: frozenset[str]  # the parts that it multiplies; `anova` compares them between terms


class Variable(NamedTuple):
    """A column of the raw data that has a marginal effect."""

    name: str
    levels: Sequence[Any] | None = None  # of a category, the baseline first; None for a number
    # If it enters the design only as itself: its one column, or each level's indicator, with -1 for
    # a level that has none. Margins then need no new design. Otherwise None.
    columns: Sequence[int] | None = None


class Sample(NamedTuple):
    """The rows of some raw data that a model can use. y, weights and offset are not yet checked."""

    data: Any  # what the specification needs to change a variable in these rows
    X: Features
    y: Any = None
    weights: Any = None
    offset: Any = None
    kept: Array | None = None  # for each row of the raw data, whether it is here; None for all
    effects: Mapping[str, Sequence[Any]] = {}  # the columns that each absorbed effect crosses


class Specification:
    """A subclass is pickled with its summary, so it must be a public class and hold no rows."""

    formula: str | None = None
    offset_name: str | None = None
    weights_name: str | None = None

    @property
    def terms(self) -> Sequence[Term]:
        """All but the intercept."""
        raise NotImplementedError

    @property
    def variables(self) -> Sequence[Variable]:
        raise NotImplementedError

    @property
    def baselines(self) -> dict[str, Any]:
        """For each category that has one, the level that the others are compared with."""
        raise NotImplementedError

    @property
    def missing(self) -> dict[str, int]:
        """How many values each incomplete column of the fit lacked, the worst first."""
        return {}

    def as_named(self, text: str) -> str:
        """Text that names terms as the user wrote them, with the names that the table has."""
        return text

    def read(self, data: Any, *, outcome: bool) -> Sample:
        """Any raw data, under the levels and knots of the fit.

        With `outcome`, it has what a fit would use. Without, it needs no y, and has weights and an
        offset only if `data` gives them.
        """
        raise NotImplementedError

    def numbers(self, sample: Sample, name: str) -> Array:
        """The values of a numeric variable. Needed only for one without `columns`."""
        raise NotImplementedError

    def changed(self, sample: Sample, name: str, values: Any) -> Features:
        """The design with a variable replaced, by a number for each row or by one level for all.
        Needed only for a variable without `columns`."""
        raise NotImplementedError


class EstimatorSpecification(Specification):
    """Each column of X is one term. Raw data is X, or a tuple (X, y, sample_weight, offset) that
    may stop early."""

    def __init__(self, model: Any, absorbed: Collection[str] = ()) -> None:
        """The `absorbed` columns of X are effects, and not terms."""
        self._model, self._absorbed = model, absorbed

    @functools.cached_property
    def _columns(self) -> list[tuple[Term, Variable]]:
        model, found, first = self._model, [], 0
        encoding = getattr(model, "_encoding", None)
        names = getattr(model, "feature_names_in_", None)
        if names is None:
            names = [f"x{j}" for j in range(len(encoding or model.term_names_))]
        for j, name in enumerate(names):
            if name in self._absorbed:
                continue
            if encoding and encoding[j]["kind"] == "indicators":
                levels = encoding[j]["levels"]
                columns = [first + k if k >= 0 else -1 for k in levels.values()]
                variable = Variable(name, list(levels), columns)
            else:
                variable = Variable(name, None, columns := [first])
            own = [column for column in columns if column >= 0]
            found.append((Term(name, own, frozenset([name])), variable))
            first += len(own)
        return [(term, variable) for term, variable in found if term.columns]

    @property
    def terms(self) -> list[Term]:
        return [term for term, _ in self._columns]

    @property
    def variables(self) -> list[Variable]:
        return [variable for _, variable in self._columns]

    @property
    def baselines(self) -> dict[str, Any]:
        return {
            name: levels[0]
            for name, levels, columns in self.variables
            if levels and columns and columns[0] < 0
        }

    def read(self, data: Any, *, outcome: bool) -> Sample:
        X, y, weights, offset = (*(data if type(data) is tuple else [data]), None, None, None)[:4]
        if outcome and y is None:
            raise ValueError(
                "This needs y too. Pass data=(X, y), followed by any sample_weight and offset."
            )
        check_row_order(X, y=y, sample_weight=weights, offset=offset)
        sample = Sample(data, self._model._read_like_fit(X, weights), y, weights, offset)
        return self.with_effects(sample, X) if self._absorbed else sample

    def with_effects(self, sample: Sample, frame: Any) -> Sample:
        """Moves the absorbed columns out of X, which was read from that frame."""
        X, effects = split_effects(sample.X, frame, self._model.feature_names_in_, self._absorbed)
        return sample._replace(X=X, effects=effects)
