"""Least squares on columns from which the effects have been taken out.

By the theorem of Frisch, Waugh and Lovell, its slopes and residuals are those of the whole fit.
"""

import functools

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import Features, read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import MEMORY_LIMIT
from fastreg._solvers.cholesky import cholesky_factor
from fastreg._solvers.effects.structure import Structure

# The relative error allowed in the transformed columns. The slopes then err by its square, and
# robust standard errors by about this much.
TOLERANCE = 1e-9
# The iteration leaves at most this share of a column that the effects explain, measured after the
# largest factor is taken out. A column counts as explained at twice this, near R's limit of 1e-7.
_LEFT_OVER = 2e-8
# The error allowed in a Cholesky factor that only finds dependent columns. The slopes are refined.
_LOOSE_FACTOR = 1e-3


class Within:
    """A copy of X and one target. Each column, as it was given, is its column here plus the effects
    in its column of `coefficients`."""

    def __init__(self, structure: Structure, rows: Data) -> None:
        """The target is y less the offset."""
        count, self.width = rows.X.matrix.shape
        if (needed := 8 * count * self.width) > MEMORY_LIMIT / 2:
            raise MemoryError(
                f"Absorbing effects takes a dense copy of the other {self.width:,} terms, which "
                f"would be {needed / 2**30:,.0f} GiB. Absorb the categories with most levels too."
            )
        self.structure, self.converged = structure, True
        self._run = functools.partial(rows.run, structure.n_jobs)
        self.columns = _core.load_columns(self._run(), rows.engine(), structure.dropped)
        levels = sum(levels for _, levels in structure.factors)
        # The pages of `np.zeros` would fault twice, as the engine reads them before it writes.
        self.coefficients = np.full((levels, self.columns.shape[1]), 0.0)
        self.X: Features = read_features(self.columns[:, : self.width])
        self.explained = np.zeros(self.width, bool)  # by the effects alone
        self.dependent = np.zeros(self.width, bool)  # on the effects and earlier columns
        self._input_rounding = _core.input_rounding(rows.X.design)

    @property
    def target(self) -> Array:
        return self.columns[:, self.width]

    def forget_target(self) -> None:
        """Call this when a new target has been written."""
        self.coefficients[:, self.width] = 0

    def transform(self, weights: Array | None, tolerance: float = TOLERANCE) -> Array:
        """Takes the effects out under these weights. It starts from any earlier transformation,
        which differs only by effects. Gives the `squares` of `effects/within.h`."""
        squares, converged = self.structure.engine.take_within(
            self._run(), self.columns, self.coefficients, weights, tolerance
        )
        self.converged &= converged
        return squares

    def first_transform(self, weights: Array | None) -> _core.Design:
        """Also makes the columns that the effects explain zero. Gives X with the error of each
        column, by which the engine finds those that depend on each other."""
        given, grouped, left = np.sqrt(self.transform(weights)[:, : self.width])
        noise = 2 * self._input_rounding * given
        if len(self.structure.factors) > 1:
            noise += _LEFT_OVER * grouped
        self.explained = left <= 2 * noise
        self._leave_out(self.explained)
        design = _core.dense_design(self.X.matrix)
        design.inherit(np.divide(noise, left, out=np.zeros(self.width), where=~self.dependent))
        return design

    def first_fit(self, weights: Array | None) -> tuple[Array, Array]:
        """Transforms, and gives the slopes and a copy of the target. A column that the effects and
        earlier columns explain is marked as `dependent`, and is zero from then on."""
        design = self.first_transform(weights)
        target = self.target.copy()
        slopes, cholesky = self._solve(design, target, weights)
        if not (dependent := (cholesky.diagonal() == 0) & ~self.dependent).any():
            return slopes, target
        self._leave_out(dependent)
        return self.slopes(target, weights), target

    def _leave_out(self, chosen: Array) -> None:
        self.dependent |= chosen
        for column in np.flatnonzero(chosen):
            self.columns[:, column] = 0

    def _solve(
        self, design: _core.Design, target: Array, weights: Array | None
    ) -> tuple[Array, Array]:
        data = _core.Data(design, target, weights)
        coef, cholesky = cholesky_factor(self._run(), data, 0, False, error=_LOOSE_FACTOR)
        return coef[0, 1:], cholesky

    def slopes(self, target: Array, weights: Array | None) -> Array:
        """Of a target with or without its effects, to which the columns are orthogonal."""
        return self._solve(self.X.design, target, weights)[0]

    def less_target(self, slopes: Array) -> Array:
        """The combination of the columns that is minus the residual of these slopes."""
        combination = np.zeros(self.columns.shape[1])
        combination[: self.width], combination[self.width] = slopes, -1
        return combination

    def effects(self, slopes: Array) -> Array:
        """The whole fit's coefficient of each level, in the engine's order."""
        return np.asarray(np.einsum("lk,k->l", self.coefficients, -self.less_target(slopes)))
