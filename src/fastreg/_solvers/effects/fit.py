"""A generalised linear model with absorbed effects, by iteratively reweighted least squares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.features import read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.families import Binomial
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg._problem.problem import Problem
from fastreg._solvers.effects.structure import EXCLUDED, SEPARATED, Factor, Structure
from fastreg._solvers.effects.within import TOLERANCE, Within
from fastreg._solvers.units import SAME_UNIT, Unit

# Under separation each step divides the loss of those rows by e, so a fit takes about 40.
_MOST_STEPS = 200
_MOST_HALVINGS = 50
# The search ends with a step that predicts a fall of at most this share of the deviance. Under the
# canonical link, convergence is quadratic, so that step leaves far less. Under other links the
# curvature may be the expected one, convergence is then linear, and the second share applies.
_LAST_GAIN, _LAST_INEXACT_GAIN = 1e-11, 1e-15
# Far from the optimum a step need not be exact. Its tolerance is `_FORCING` times the relative fall
# that the step before predicted, but at most `_LOOSEST`.
_FORCING, _LOOSEST = 0.01, 1e-3
# A row far on the wrong side has a gradient but almost no curvature, and would throw a small level
# far past its optimum. So a row's curvature is at least a share of its gradient: the second share
# while steps predict a relative fall above `_DAMPED_PROGRESS`, and then the first.
_LEAST_CURVATURE, _DAMPED_CURVATURE = 1e-8, 0.1
_DAMPED_PROGRESS = 1e-3
# If the last step still moves a row's linear predictor by this much, the row is separated. Such a
# step is 1 under the log and logit links, and 0.04 under cloglog.
SEPARATING_STEP = 0.01
_DISPERSION_TOLERANCE = 1e-8  # relative, between two rounds


class Absorbed(NamedTuple):
    """A fit, in the units of y."""

    family: Family  # with its dispersion, if that was estimated
    structure: Structure
    within: Within  # under the weights of the expected information
    slopes: Array  # zero for a dependent column
    effects: Array  # for each level, in the engine's order
    # The fit's rows with the transformed columns. Dropped rows have no weight, and y and the offset
    # are such that the slopes give the same residuals as in the whole fit.
    rows: Data
    separated: Array  # whether each slope runs to infinity
    separations: list[tuple[Array, list[Array]]]  # such directions: slopes, and effects by factor
    converged: bool
    iterations: int


def _ends(family: Family, y: Array) -> Array | None:
    """-1 and 1 for a y that only a linear predictor of minus or plus infinity would fit."""
    with np.errstate(divide="ignore"):
        low, high = np.isinf(LINKS[family.link].function(np.array([0.0, 1.0])))
    if family.link == "inverse" or not (low and 0 < family.power < 2):
        return None
    ends = -(y == 0).view(np.int8)
    return ends + (y == 1).view(np.int8) if high and isinstance(family, Binomial) else ends


def _kept_rows(structure: Structure, rows: Data) -> Data:
    if not structure.counts[0]:
        raise ValueError(
            "The absorbed effects fit every row exactly, so nothing is left to estimate the slopes "
            "from. Absorb fewer effects, or coarser ones."
        )
    if structure.dropped is None:
        return rows
    weights = np.where(structure.dropped, 0.0, 1.0 if rows.weights is None else rows.weights)
    return rows.replace(weights=weights)


class _Newton:
    """Newton's method on the slopes and the effects together. y is in the family's unit."""

    def __init__(self, family: Family, rows: Data, structure: Structure) -> None:
        self.rows, self.structure, self.n_jobs = rows, structure, structure.n_jobs
        self.within = Within(structure, rows)
        self.slopes, self.effects = np.zeros(self.within.width), self._start(family)
        self.predictor = self.effects.take(structure.factors[structure.order[0]][0])
        if rows.offset is not None:
            self.predictor += rows.offset
        self.curvatures, self.residuals, self.step = (np.zeros(rows.count) for _ in range(3))
        self.trial, self.direction, self.steps = np.empty(rows.count), self.slopes, 0
        self.tolerance = TOLERANCE  # of the next step
        self.progress = math.inf  # the relative fall that the latest step predicted
        self.is_damped = True  # whether `curvatures` have the higher floor

    def _start(self, family: Family) -> Array:
        """The effects of the largest factor that fit the mean of each of its levels."""
        rows, link = self.rows, LINKS[family.link]
        codes, levels = self.structure.factors[largest := self.structure.order[0]]
        codes, totals = codes.astype(np.intp), self.structure.sizes[largest]
        if rows.weights is not None:
            totals = np.bincount(codes, rows.weights, levels)

        def means(values: Array, otherwise: float) -> Array:
            sums = np.bincount(codes, values if rows.weights is None else values * rows.weights)
            own = np.full(levels, otherwise)
            return np.divide(sums, totals, out=own, where=totals > 0)

        overall = family.start_mean(rows)
        effects, mean = np.zeros(len(self.within.coefficients)), means(rows.y, overall)
        if family.bounds_predictor or family.power <= 0:  # a level's mean may be out of range
            mean = (np.where(mean * overall > 0, mean, 0) + overall) / 2
        effects[:levels] = link.function(mean)
        if rows.offset is not None:
            middle = means(rows.offset, 0.0)
            effects[:levels] -= middle
            if family.link == "log":
                effects[:levels] -= np.log(means(link.mean(rows.offset - middle[codes]), 1.0))
        return effects

    def _try(
        self, problem: _core.Problem, share: float, combination: Array | None = None
    ) -> tuple[float, float]:
        """Sets `trial` to the linear predictors after this share of a step. Gives the loss there,
        and the fall that the whole step predicts; see `effects/working.h`."""
        within, vectors = self.within, (self.curvatures, self.residuals, self.step)
        ends, self.is_damped = (self.predictor, self.trial), self.progress > _DAMPED_PROGRESS
        return _core.take_working_step(
            new_run(self.n_jobs),
            problem,
            within.columns,
            within.width,
            vectors,
            combination,
            share,
            *ends,
            _DAMPED_CURVATURE if self.is_damped else _LEAST_CURVATURE,
        )

    def _find_direction(self) -> None:
        within, weights = self.within, self.curvatures
        within.forget_target()
        if self.steps:
            within.transform(weights, self.tolerance)
            self.direction = within.slopes(self.residuals, weights)
        else:
            self.direction = within.first_fit(weights)[0]
        self.steps += 1

    def _take_step(self, problem: _core.Problem, most: float) -> tuple[float, float]:
        """Halves it until the loss is at most `most`. Gives that loss, or NaN if it never is, and
        the fall that the whole step predicted."""
        loss, gain = self._try(problem, 1, self.within.less_target(self.direction))
        for share in 0.5 ** np.arange(_MOST_HALVINGS):
            if loss <= most:
                self.predictor, self.trial = self.trial, self.predictor
                self.slopes = self.slopes + share * self.direction
                self.effects += share * self.within.effects(self.direction)
                return loss, gain
            loss = self._try(problem, share / 2)[0]
        return math.nan, gain

    def moving_rows(self) -> Array:
        return np.flatnonzero(np.abs(self.step) > SEPARATING_STEP)

    def run(self, family: Family, ends: Array | None, most_steps: int = _MOST_STEPS) -> bool:
        """Whether it reached the least loss. Any `moving_rows` are then separated."""
        problem = Problem(self.rows, family).engine()
        loss = self._try(problem, 0)[0]
        if not math.isfinite(loss):
            raise self.rows.find_not_finite() or ValueError(
                f"With this offset, found no effects at which the {family.link} link gives every "
                f"row a mean in the {family.name} family's range. Use the log link."
            )
        # A perfect fit has no deviance to compare a gain with.
        floor = _LAST_GAIN * self.curvatures.sum()
        last_gain = _LAST_GAIN if family.is_canonical else _LAST_INEXACT_GAIN
        for _ in range(most_steps):
            self._find_direction()
            size = abs(loss) + floor
            is_exact = self.tolerance <= 100 * TOLERANCE and not self.is_damped
            # Near the optimum, rounding hides the descent.
            loss, gain = self._take_step(problem, loss + _LAST_GAIN * size)
            if math.isnan(loss):
                return False
            is_last = gain <= last_gain * size and is_exact
            if is_last:
                moving = self.moving_rows()
                if ends is None or (ends[moving] == np.sign(self.step[moving])).all():
                    return True
            self.progress = gain / size
            self.tolerance = min(max(_FORCING * self.progress, TOLERANCE), _LOOSEST)
        return is_last

    def run_with_dispersion(self, family: Family, ends: Array | None) -> tuple[Family, bool]:
        """Updates the means and the dispersion in turn, which is quick as they are orthogonal. The
        means take one step in each round until the dispersion has settled."""
        rows, extras, settled = self.rows, np.array([-math.inf]), False
        nothing = read_features(np.zeros((rows.count, 1)))
        for _ in range(_MOST_STEPS):
            fitted = family.with_extras(extras)
            converged = self.run(fitted, ends, _MOST_STEPS if settled else 1)
            if settled and not converged:
                break
            problem = Problem(rows.replace(X=nothing, offset=self.predictor), family).engine()
            before, start = extras, np.zeros((1, 2)) if np.isfinite(extras).all() else None
            given = rows.run(self.n_jobs), start, "auto", 1e-14, 100, None
            extras = problem.fit(*given, extras=None if start is None else extras)["extras"]
            was_settled, settled = settled, np.allclose(extras, before, 0, _DISPERSION_TOLERANCE)
            if was_settled and settled:
                return fitted, True
        return fitted, False

    def separated_slopes(self) -> Array:
        """Which slopes take a part in the latest step, beyond rounding."""
        columns = self.within.X.matrix[self.moving_rows()]
        return np.abs(columns * self.direction).max(axis=0) > SEPARATING_STEP / 100


def _fit_least_squares(family: Family, rows: Data, structure: Structure) -> Absorbed:
    within = Within(structure, rows)
    slopes, target = within.first_fit(rows.weights)
    transformed = rows.replace(X=within.X, y=target, offset=None)
    effects, none = within.effects(slopes), np.zeros(len(slopes), bool)
    return Absorbed(
        family, structure, within, slopes, effects, transformed, none, [], within.converged, 1
    )


def _fit_family(
    family: Family, rows: Data, structure: Structure, ends: Array | None
) -> tuple[Absorbed, Array]:
    """Also gives the rows that proved to be separated."""
    unit = SAME_UNIT if family.extras else Unit.of(Problem(rows, family))
    newton = _Newton(family, unit.convert_data(rows), structure)
    if family.extras:
        family, converged = newton.run_with_dispersion(family, ends)
    else:
        converged = newton.run(family.in_unit(unit.y), ends)
    within = newton.within
    slopes, effects = unit.stretch * newton.slopes, unit.stretch * newton.effects
    effects[: structure.factors[structure.order[0]][1]] += unit.shift
    predictor = newton.predictor if unit.y == 1 else unit.shift + unit.stretch * newton.predictor
    moving = newton.moving_rows() if converged and ends is not None else np.zeros(0, np.intp)
    separated, separations = np.zeros(len(slopes), bool), []
    if len(moving):
        separated = newton.separated_slopes()
        separations = [(newton.direction, structure.by_factor(within.effects(newton.direction)))]
    if not (len(moving) or family.is_canonical):
        curvatures = family.derivatives(rows.y, predictor)[1]
        if rows.weights is not None:
            curvatures = np.where(rows.weights > 0, curvatures * rows.weights, 0)
        within.target[:] = 0
        within.transform(curvatures)
    run = rows.run(structure.n_jobs)
    offset = _core.predict_linked(run, within.X.design, -slopes, 0, predictor, "identity")
    transformed, converged = rows.replace(X=within.X, offset=offset), converged & within.converged
    return Absorbed(
        family,
        structure,
        within,
        slopes,
        effects,
        transformed,
        separated,
        separations,
        converged,
        newton.steps,
    ), moving


def fit_absorbed(
    family: Family, rows: Data, factors: Sequence[Factor], frequency: bool, n_jobs: int | None
) -> Absorbed:
    """The maximum-likelihood fit of the slopes of X and an effect for each level of each factor.

    Rows that are fitted exactly are dropped first. With `frequency`, a weight counts repeats.
    """
    fates = np.zeros(rows.count, np.uint8)
    if rows.weights is not None:
        fates[rows.weights == 0] = EXCLUDED
    ends, repeats = _ends(family, rows.y), rows.weights if frequency else None
    structure = Structure.without_exact_fits(factors, fates, repeats, ends, n_jobs)
    if family.is_linear:
        return _fit_least_squares(family, _kept_rows(structure, rows), structure)

    fit, moving = _fit_family(family, _kept_rows(structure, rows), structure, ends)
    separated, separations, dependent = fit.separated, fit.separations, fit.within.dependent
    # Slopes, or several effects together, may separate rows too. The rest is fitted without them.
    while len(moving):
        fates[moving] = SEPARATED
        structure = Structure.without_exact_fits(factors, fates, repeats, ends, n_jobs)
        fit, moving = _fit_family(family, _kept_rows(structure, rows), structure, ends)
        separated, separations = separated | fit.separated, separations + fit.separations
    # If the slopes can all be estimated from the other rows, the effects alone did the separating.
    separated &= (fit.within.dependent & ~dependent).any()
    return fit._replace(separated=separated, separations=separations)
