"""Least squares and ridge on a table with one large category, whose levels are eliminated exactly.

A row of the other columns is its level's mean m plus a part z that is orthogonal to all levels. A
level of weight W and penalty a has the best coefficient (1 - s) (mean of y - m'b), where
s = a / (W + a). Putting that in leaves a small problem for the other coefficients b: the rows z,
and for each level the row m with the weight s W.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from fastreg._data.features import Features
from fastreg._data.table import Indicators, Table
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import MEMORY_LIMIT
from fastreg._problem.problem import Problem
from fastreg._solvers.cholesky import cholesky_factor
from fastreg._solvers.effects.structure import Structure
from fastreg._solvers.effects.within import Within

# With fewer levels, or fewer for each other column, a dense copy of those costs more than it saves.
_LEAST_LEVELS, _LEVELS_PER_COLUMN = 400, 10
_CHUNK_ENTRIES = 2**17  # of rows at a time, which stay in the cache


def find_large_category(problem: Problem) -> int | None:
    """Its index among the parts of X, if there is one that is worth eliminating."""
    data, factor = problem.data, problem.penalty.factor
    if not data.in_memory or type(table := data.X.matrix) is not Table:
        return None
    if not problem.penalty.is_smooth or (factor is not None and not factor.min() > 0):
        return None
    plain = (type(part) is Indicators and part.values is None for _, part in table.parts)
    widths = [part.width if own else 0 for (_, part), own in zip(table.parts, plain, strict=True)]
    levels, others = max(widths), data.columns - max(widths)
    is_large = levels >= max(_LEAST_LEVELS, _LEVELS_PER_COLUMN * others)
    return widths.index(levels) if is_large and data.count * others < MEMORY_LIMIT / 32 else None


class _Reduced(NamedTuple):
    """The small problem's solution at one penalty. Its unknowns are the intercept, and then the
    other columns."""

    coef: Array
    cholesky: Array
    shrinkage: Array  # each level's s
    mean_residuals: Array  # each level's mean of y - m'b


class Elimination:
    """For one target. One more level, without a coefficient, holds the rows with no indicator."""

    def __init__(self, problem: Problem, index: int, n_jobs: int | None) -> None:
        data, parts = problem.data, problem.data.X.matrix.parts
        self.problem, self.n_jobs, (first, category) = problem, n_jobs, parts[index]
        self.own = np.zeros(data.columns, bool)
        self.own[first : first + category.width] = True
        self.factor = (
            np.ones(data.columns) if problem.penalty.factor is None else problem.penalty.factor
        )
        level_of = np.where(category.level_of < 0, category.width, category.level_of)
        self.codes, levels = level_of.astype(np.int32)[category.codes], category.width + 1
        sizes = np.bincount(self.codes, minlength=levels)
        self.totals = (
            sizes if data.weights is None else np.bincount(self.codes, data.weights, levels)
        )
        structure = Structure([(self.codes, levels)], np.zeros(data.count, np.uint8), sizes, n_jobs)

        # A column of zeros stands for the intercept, which is the same in all rows of a level.
        zeros = np.zeros(data.count, data.X.matrix.dtype)
        others = Table(
            data.count, [zeros, *(part for k, (_, part) in enumerate(parts) if k != index)]
        )
        within = Within(structure, data.replace(X=Features(others, others.design)))
        design = within.first_transform(data.weights)
        slopes, _, cholesky = self._fit(design, within.target.copy(), data.weights, 0)
        self.z = within.columns[:, : within.width + 1]  # with y as the last column, as in `means`
        self.z_factor = np.column_stack([cholesky, cholesky @ slopes])
        means = within.coefficients[:, : within.width + 1]
        self.centre = np.average(means, 0, self.totals) * problem.intercept
        self.means = means - self.centre
        self.means[:, 0] = problem.intercept

    def _fit(
        self, design: _core.Design, y: Array, weights: Array | None, alpha: float
    ) -> tuple[Array, int, Array]:
        """The slopes, rank and Cholesky factor of the small problem, whose columns are given."""
        run, data = self.problem.data.run(self.n_jobs), _core.Data(design, y, weights)
        factor = np.append(0.0, self.factor[~self.own]) if alpha else None
        coef, cholesky = cholesky_factor(run, data, alpha, False, factor)
        return coef[0, 1:], int(np.count_nonzero(cholesky.diagonal())), cholesky

    def _fit_rows(self, rows: Array, alpha: float = 0) -> tuple[Array, int, Array]:
        return self._fit(_core.dense_design(rows[:, :-1]), rows[:, -1].copy(), None, alpha)

    def _mean_residuals(self, coef: Array) -> Array:
        return np.asarray(np.einsum("lj,j->l", self.means, np.append(-coef, 1)))

    def _reduce(self, alpha: float) -> _Reduced:
        penalties = alpha * self.factor[self.own]
        shrinkage = np.append(penalties / (self.totals[:-1] + penalties), 1)
        between = self.means * np.sqrt(shrinkage * self.totals)[:, None]
        coef, _, cholesky = self._fit_rows(np.vstack([self.z_factor, between]), alpha)
        return _Reduced(coef, cholesky, shrinkage, self._mean_residuals(coef))

    def _whole(self, coef: Array, effects: Array) -> Array:
        whole = np.empty(1 + len(self.own))
        whole[0] = coef[0] + self.centre[-1] - self.centre[1:-1] @ coef[1:]
        whole[1:][~self.own], whole[1:][self.own] = coef[1:], effects[:-1]
        return whole

    def ridge(self, alpha: float) -> Array:
        """All coefficients, the intercept first, for a positive penalty on the sum of squares."""
        coef, _, shrinkage, mean_residuals = self._reduce(alpha)
        return self._whole(coef, (1 - shrinkage) * mean_residuals)

    def minimum_norm(self) -> tuple[Array, int]:
        """The same without a penalty, and the rank of the centred columns.

        The levels fit their means exactly, so only the rows z and the extra level determine b. In
        the directions that they leave open, b gives the coefficients their minimum norm.
        """
        filled, extra = self.totals[:-1] > 0, self.means[-1] * np.sqrt(self.totals[-1])
        coef, rank, cholesky = self._fit_rows(np.vstack([self.z_factor, extra]))
        null = _null_vectors(cholesky)
        if null.size:
            sizes = np.vstack([np.eye(len(coef))[1:], -self.means[:-1, :-1][filled]])
            now = np.append(coef[1:], self._mean_residuals(coef)[:-1][filled])
            moves = sizes @ null
            units = np.maximum(np.abs(moves).max(axis=0), np.finfo(float).tiny)
            coef = coef - null @ (np.linalg.lstsq(moves / units, now)[0] / units)
        rank += int(np.count_nonzero(filled)) - self.problem.intercept
        return self._whole(coef, self._mean_residuals(coef) * np.append(filled, 0)), rank

    def left_out_residuals(self, alpha: float) -> Array:
        """Each row's residual from the ridge fit to all the others."""
        coef, cholesky, shrinkage, _ = self._reduce(alpha)
        kept, weights = np.flatnonzero(cholesky.diagonal()), self.problem.data.weights
        # Times (z + s m, y), this gives the whitened row and then its residual.
        basis = np.zeros((len(coef) + 1, len(kept) + 1))
        if len(kept):
            basis[kept, :-1] = scipy.linalg.lapack.dtrtri(cholesky[np.ix_(kept, kept)])[0]
        basis[:, -1] = np.append(-coef, 1)
        # What the level's own coefficient leaves of 1 - leverage is (W - w + a) / (W + a).
        penalties = np.append(alpha * self.factor[self.own], np.inf)
        result, step = np.empty(len(self.codes)), 1 + _CHUNK_ENTRIES // len(basis)
        shrunk = self.means * shrinkage[:, None]
        for start in range(0, len(result), step):
            some = slice(start, start + step)
            codes, own = self.codes[some], 1.0 if weights is None else weights[some]
            t = (self.z[some] + shrunk[codes]) @ basis
            free = 1 / (1 + own / (self.totals[codes] - own + penalties[codes]))
            result[some] = t[:, -1] / (free - own * np.einsum("ij,ij->i", t[:, :-1], t[:, :-1]))
        return result


def _null_vectors(cholesky: Array) -> Array:
    """A column for each column of a Cholesky factor that has a row of zeros."""
    kept, dropped = np.flatnonzero(cholesky.diagonal()), np.flatnonzero(cholesky.diagonal() == 0)
    null = np.eye(len(cholesky))[:, dropped]
    if len(kept):
        square, rest = cholesky[np.ix_(kept, kept)], cholesky[np.ix_(kept, dropped)]
        null[kept] = -scipy.linalg.solve_triangular(square, rest)
    return null


def eliminations(problem: Problem, n_jobs: int | None) -> list[Elimination]:
    """One for each target; none unless X has a large category."""
    if (index := find_large_category(problem)) is None:
        return []
    each = (problem._replace(data=problem.data.target(k)) for k in range(problem.data.targets))
    return [Elimination(one, index, n_jobs) for one in each]
