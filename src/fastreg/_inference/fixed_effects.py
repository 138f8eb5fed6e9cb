"""The estimates of absorbed effects, which a summary keeps for its table and for new rows."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.effects import Effect
from fastreg._data.errors import DataError
from fastreg._data.features import Features
from fastreg._data.keys import find_keys, read_crossed, shown_at
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._solvers.effects.fit import SEPARATING_STEP, Absorbed


class FixedEffects(NamedTuple):
    """Each list has an entry for each effect. Its types are plain, to be pickled as a dict."""

    names: list[str]
    levels: list[Array]
    values: list[Array]  # NaN for a level whose rows were all dropped
    # For two effects whose levels fall into several connected sets: each level's set.
    sets: dict[tuple[int, int], tuple[Array, Array]]
    # The slopes and the values of each direction in which the fit ran to infinity.
    separations: list[tuple[Array, list[Array]]]

    @classmethod
    def of(cls, fit: Absorbed, effects: Sequence[Effect]) -> "FixedEffects":
        structure = fit.structure
        values = _with_references(fit)
        return cls(
            [effect.name for effect in effects],
            [effect.levels for effect in effects],
            [np.where(sizes, v, np.nan) for sizes, v in zip(structure.sizes, values, strict=True)],
            {
                pair: labels
                for pair, labels in structure.connected_sets.items()
                if structure.set_counts[pair] > 1
            },
            fit.separations,
        )

    def counts(self) -> dict[str, int]:
        """Of the levels that have an estimate."""
        sizes = (int(np.count_nonzero(~np.isnan(values))) for values in self.values)
        return dict(zip(self.names, sizes, strict=True))

    def as_series(self) -> dict[str, Any]:
        import pandas as pd

        found = {}
        for name, levels, values in zip(self.names, self.levels, self.values, strict=True):
            kept = ~np.isnan(values)
            index = pd.Index(levels[kept].tolist() if levels.dtype == object else levels[kept])
            if index.nlevels == 1 or index.nlevels == len(name.split(":")):
                index.names = [name] if index.nlevels == 1 else name.split(":")
            found[name] = pd.Series(values[kept], index, name=name)
        return found

    def _codes(
        self, k: int, columns: Sequence[Any], kept: Array | None, n_jobs: int | None
    ) -> Array:
        """Each row's level of effect k."""
        keys = read_crossed(self.names[k], columns, n_jobs)
        places = find_keys(self.levels[k], keys.values)
        if len(unknown := np.flatnonzero(places < 0)):
            first = unknown[keys.first[unknown].argmin()]
            level, row = shown_at(keys.values, first), keys.first[first]
            sequel = "but the fit has no effect for that level. Drop such rows, or refit with them."
            row = row if kept is None else np.flatnonzero(kept)[row]
            raise DataError(self.names[k], f"is {level}", sequel, int(row))
        return np.asarray(places[keys.codes])

    def of_rows(
        self,
        X: Features,
        columns: Mapping[str, Sequence[Any]],
        kept: Array | None,
        n_jobs: int | None,
    ) -> Array:
        """The sum of each row's effects; NaN where the fit leaves that open. `kept` marks these
        rows among the user's."""
        if not X.matrix.shape[0]:
            return np.zeros(0)
        codes = [self._codes(k, columns[name], kept, n_jobs) for k, name in enumerate(self.names)]

        def total(values: list[Array]) -> Array:
            return np.sum([own[at] for own, at in zip(values, codes, strict=True)], axis=0)

        result = total(self.values)
        for (j, k), (first, second) in self.sets.items():
            result[first[codes[j]] != second[codes[k]]] = np.nan
        for slopes, values in self.separations:
            run = new_run(n_jobs)
            moves = _core.predict_linked(run, X.design, slopes, 0, total(values), "identity")
            result[np.abs(moves) > SEPARATING_STEP] = np.nan
        return result


def _with_references(fit: Absorbed) -> list[Array]:
    """Only sums of effects are determined. Each later effect gets a zero for its first level in
    each connected set that it forms with an earlier one, which takes up the difference."""
    structure, values = fit.structure, fit.structure.by_factor(fit.effects.copy())
    for k in range(len(values) - 1, 0, -1):
        j = max(range(k), key=lambda earlier: structure.set_counts[earlier, k])
        (earlier, own), kept = structure.connected_sets[j, k], np.flatnonzero(structure.sizes[k])
        sets, first = np.unique(own[kept], return_index=True)
        shifts = np.zeros(1 + max(earlier.max(), own.max()))
        shifts[sets] = values[k][kept[first]]
        values[j] += shifts[earlier]
        values[k] -= shifts[own]
    return values
