"""How the levels of several factors are linked by the rows: which rows count, and the rank."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run

# Why a row is dropped. A row that is kept has 0.
EXCLUDED, SINGLETON, SEPARATED = (
    _core.ROW_FATES[name] for name in ("excluded", "singleton", "separated")
)
# The rank of three or more factors is taken from their dense Schur complement if that has at most
# so many rows, and so many multiplications form it: a few hundredths of a second.
_EXACT_LEVELS, _EXACT_WORK = 1000, 5e7
_MOST_LEVERAGE_LEVELS = 10_000  # whose inverse takes 800 MB, and some tens of seconds
# A pivot below this share of its level's weight counts as zero. Rounding leaves pivots of about
# 1e-14, and a true one is at least 1 / rows.
_LEAST_PIVOT = 1e-10

Factor = tuple[Array, int]  # each row's level, as int32, and the number of levels


class Structure:
    """Factors are counted in the order given. The engine has them from the largest down."""

    def __init__(self, factors: Sequence[Factor], fates: Array, sizes: Array, n_jobs: int | None):
        """`fates` has one of the constants above for each row, and `sizes` counts the kept rows of
        each level, factor after factor."""
        self.factors, self.fates, self.n_jobs = list(factors), fates, n_jobs
        self.sizes = np.split(sizes, np.cumsum([levels for _, levels in factors])[:-1])
        self.counts = [int(np.count_nonzero(own)) for own in self.sizes]
        self.dropped = fates if self.sizes[0].sum() < len(fates) else None
        self.order = sorted(range(len(factors)), key=lambda k: -self.counts[k])
        self.engine = _core.Effects(new_run(n_jobs), [factors[k] for k in self.order], self.dropped)

    @classmethod
    def without_exact_fits(
        cls,
        factors: Sequence[Factor],
        fates: Array,
        repeats: Array | None,
        ends: Array | None,
        n_jobs: int | None,
    ) -> "Structure":
        """Marks in `fates` the rows that an effect would fit exactly. See `effects/sample.h`."""
        sizes = _core.drop_exact_fits(new_run(n_jobs), list(factors), fates, repeats, ends)
        return cls(factors, fates, sizes, n_jobs)

    def by_factor(self, values: Array) -> list[Array]:
        """From a value for each level, in the engine's order."""
        parts = np.split(values, np.cumsum([self.factors[k][1] for k in self.order])[:-1])
        return [parts[self.order.index(k)] for k in range(len(parts))]

    @functools.cached_property
    def connected_sets(self) -> dict[tuple[int, int], tuple[Array, Array]]:
        """For each two factors j < k, the set of each of their levels. Rows link levels into sets,
        and effects can be compared only within one."""
        sets = {}
        for (a, j), (b, k) in itertools.combinations(enumerate(self.order), 2):
            first, second = self.engine.connected_sets(a, b)
            sets[min(j, k), max(j, k)] = (first, second) if j < k else (second, first)
        return sets

    @functools.cached_property
    def set_counts(self) -> dict[tuple[int, int], int]:
        counts = {}
        for pair, labels in self.connected_sets.items():
            side = int(self.counts[pair[1]] < self.counts[pair[0]])
            kept = labels[side][self.sizes[pair[side]] > 0]
            counts[pair] = int(np.count_nonzero(np.bincount(kept)))
        return counts

    def pairwise_rank(self, chosen: Sequence[int]) -> int:
        """The rank of some factors' indicators: exact for one or two, and otherwise an upper bound.

        A factor loses a level for each connected set that it forms with one already counted.
        Taking the most sets first gives a maximum spanning tree, and so the tightest such bound.
        """
        counted, left, rank = [chosen[0]], set(chosen[1:]), sum(self.counts[k] for k in chosen)
        while left:
            sets, k = max((self.set_counts[min(j, k), max(j, k)], k) for j in counted for k in left)
            rank -= sets
            counted.append(k)
            left.remove(k)
        return rank

    @functools.cached_property
    def rank(self) -> int:
        """Of all the indicators."""
        rows, others = len(self.fates), len(self.factors) - 1
        groups, unknowns = max(self.counts), sum(self.factors[k][1] for k in self.order[1:])
        work = groups * min(unknowns, others * rows / groups) ** 2
        if others < 2 or unknowns > _EXACT_LEVELS or work > _EXACT_WORK:
            return self.pairwise_rank(self.order)
        return groups + len(self._factored(None)[1])

    def _factored(self, weights: Array | None) -> tuple[Array, Array, Array]:
        """The pivoted Cholesky factor of the scaled Schur complement on its independent unknowns,
        their indices, and their scales."""
        matrix = self.engine.schur_matrix(new_run(self.n_jobs), weights)
        totals = self.sizes
        if weights is not None:
            totals = [np.bincount(codes, weights, levels) for codes, levels in self.factors]
        scales = np.concatenate([totals[k] for k in self.order[1:]]) + 0.0
        np.divide(1, np.sqrt(scales), out=scales, where=scales > 0)
        matrix *= scales
        matrix *= scales[:, None]
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, _LEAST_PIVOT, overwrite_a=True)
        # LAPACK takes its first pivot without the test.
        rank = rank if factor[0, 0] ** 2 > _LEAST_PIVOT else 0
        return factor[:rank, :rank], pivots[:rank] - 1, scales[pivots[:rank] - 1]

    def leverages(self, weights: Array | None) -> Array:
        """Each row's leverage in a fit of the effects alone, divided by its weight."""
        unknowns = sum(self.factors[k][1] for k in self.order[1:])
        if unknowns > _MOST_LEVERAGE_LEVELS:
            raise ValueError(
                f"Leverages need a dense matrix for all effects but the largest, and those have "
                f"{unknowns:,} levels, which is more than {_MOST_LEVERAGE_LEVELS:,}. In place of "
                'HC2 or HC3, use cov_type="HC1" or clusters.'
            )
        inverse = np.zeros((unknowns, unknowns))
        if unknowns:
            factor, kept, scales = self._factored(weights)
            if len(kept):
                upper = np.triu(lapack.dpotri(factor)[0]) * scales * scales[:, None]
                inverse[np.ix_(kept, kept)] = upper + np.triu(upper, 1).T
        return self.engine.leverages(new_run(self.n_jobs), weights, inverse)

    def nested_in(self, clusters: Sequence[Array]) -> list[int]:
        """The factors whose every level lies in one cluster, for any of these cluster variables."""
        return [
            k
            for k, factor in enumerate(self.factors)
            if any(_core.is_nested(factor, codes, self.fates) for codes in clusters)
        ]
