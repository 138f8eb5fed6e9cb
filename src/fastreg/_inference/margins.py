"""Average marginal effects, with standard errors by the delta method."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.features import Features
from fastreg._data.levels import written
from fastreg._data.vectors import Array
from fastreg._inference.coefficients import CoefficientTable
from fastreg._inference.covariance import column_sums
from fastreg._inference.estimates import (
    ALIASED,
    JUMP,
    NEGLIGIBLE_SHARE,
    NO_ERRORS,
    SEPARATED,
    WITHOUT_ESTIMATE,
    Estimates,
)
from fastreg._inference.response import LinkResponse, Response
from fastreg._inference.terms import Sample, Specification, Variable

_STEP = 1e-5  # of a variable, relative to its spread or its distance from zero
_FINEST_STEP = 1e-9  # relative to its spread; a value below that is taken as a rounded zero
# Over such steps, a smooth curve's second difference is under 0.01 of its first. That of a square
# root at zero is 0.4, and its slope seems hundreds of times as steep as elsewhere.
_SHARP_BEND, _STEEPER = 0.1, 10


@dataclass(frozen=True, repr=False, eq=False)
class Margins(CoefficientTable):
    """What `Summary.margins` returns. It prints and converts like a summary.

    Attributes
    ----------
    terms : list of str
        A number by its name, and each level but the baseline as `city[Paris]`.
    coef, std_err, statistic, p_value : ndarray of shape (n_terms,) or (n_classes, n_terms)
        The effect on the mean of y, or on the probability of each class.
    reasons : ndarray of str
        Why an error is NaN; otherwise "".
    classes : list or None
        Those that have a row.
    df_test : float

    Examples
    --------
    >>> X, y = [[0], [0], [1], [1]], [1, 3, 5, 7]
    >>> fastreg.PoissonRegressor(alpha=0).fit(X, y).summary(X, y).margins().coef.round(3)
    array([4.394])
    """

    terms: list[str]
    coef: Array
    std_err: Array
    reasons: Array
    classes: list[Any] | None
    df_test: float
    _heading: list[str]

    _estimate_heading = "effect"

    def _row_classes(self) -> list[Any] | None:
        return self.classes

    def _notes_around(self) -> tuple[list[str], list[str]]:
        note = "A number's effect is a slope. A level's is its difference from the first level."
        return ["Average marginal effects", *self._heading], [note]

    def _ratios(self) -> tuple[str, Array]:
        raise ValueError("Marginal effects are differences in the mean, so exp does not apply.")


class _Effect(NamedTuple):
    """A row for each mean that the model predicts."""

    value: Array
    gradient: Array  # by the parameters, for centred columns
    columns: Array | float = 0.0  # how it moves the average of (1, x), where that matters
    jumps: bool = False

    def less(self, other: "_Effect") -> "_Effect":
        columns = self.columns - other.columns
        return _Effect(self.value - other.value, self.gradient - other.gradient, columns)


class Averager:
    """Weighted averages of a model's predictions over a sample's rows, with their gradients."""

    def __init__(
        self,
        estimates: Estimates,
        response: Response,
        X: Features,
        weights: Array | None,
        offset: Array | None,
        n_jobs: int | None,
    ) -> None:
        self.estimates, self.response, self.X, self.n_jobs = estimates, response, X, n_jobs
        self.weights, self.offset, rows = weights, offset, X.matrix.shape[0]
        if not rows:
            raise ValueError("Every row of data has a missing value, so there is none to average.")
        self.shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
        self.z, self._is_linear = self.predictor(X), response == LinkResponse("identity")

    def predictor(self, X: Features, without: Sequence[int] = ()) -> Array:
        z = self.estimates.linear_predictors(X, self.offset, self.n_jobs, without)
        if self.weights is not None:  # rows without weight may hold anything
            z[self.weights == 0] = z[self.weights.argmax()]
        return z

    def _gradient(self, X: Features, z: Array, shares: Array) -> Array:
        """Of the sum of each row's means times its share."""
        estimates = self.estimates

        def sums(values: Array) -> Array:
            weighted = np.multiply(values, shares[:, None], order="C")
            return column_sums(X, estimates.centre, weighted, self.n_jobs, self.weights)

        found = self.response.summed_gradient(z, estimates.extras, sums)
        gradient = np.zeros((len(found), len(estimates.values)))
        gradient[:, : found.shape[1]] = found
        return gradient

    def average(self, X: Features, z: Array, shares: Array) -> _Effect:
        value = np.einsum("i,im->m", shares, self.response.means(z, self.estimates.extras))
        return _Effect(value, self._gradient(X, z, shares))

    def _shift(self, output: int) -> _Effect:
        """The derivative of the average by a constant added to one linear predictor."""
        value = self._own_gradient[:, output * self.estimates.width]  # by that one's intercept
        if self._is_linear:
            return _Effect(value, np.zeros_like(self._own_gradient))
        step = self.response.step(self.z)
        move = np.multiply.outer(step, np.arange(self.estimates.outputs) == output)
        above, below = (
            self._gradient(self.X, z, self.shares / (2 * step))
            for z in (self.z + move, self.z - move)
        )
        return _Effect(value, above - below)

    @functools.cached_property
    def _own_gradient(self) -> Array:
        return self._gradient(self.X, self.z, self.shares)

    @functools.cached_property
    def _shifts(self) -> tuple[Array, Array]:
        """The values and the gradients of `_shift`, with the outputs on a first axis."""
        shifts = [self._shift(output) for output in range(self.estimates.outputs)]
        return np.array([s.value for s in shifts]), np.array([s.gradient for s in shifts])

    def slope(self, column: int) -> _Effect:
        """The average derivative by one column of the design. All columns share the work."""
        estimates = self.estimates
        slopes, (values, gradients) = estimates.coef[:, 1 + column], self._shifts
        gradient = np.einsum("k,kmp->mp", slopes, gradients)
        gradient[:, 1 + column : estimates.coef.size : estimates.width] += values.T
        return _Effect(slopes @ values, gradient, np.eye(1, estimates.width, 1 + column)[0])

    def at_levels(self, columns: Sequence[int]) -> Iterator[_Effect]:
        """The average with all rows at each level, given the levels' indicator columns."""
        estimates, own = self.estimates, np.array([j for j in columns if j >= 0], np.intp)
        rest = self.predictor(self.X, own.tolist())
        at_zero = self.average(self.X, rest, self.shares) if self._is_linear else None
        for column in columns:
            level = estimates.coef[:, 1 + column] if column >= 0 else 0.0
            if at_zero is None:
                found = self.average(self.X, rest + level, self.shares)
            else:
                found = _Effect(at_zero.value + level, at_zero.gradient.copy())
            for first in range(0, estimates.coef.size, estimates.width):
                indicators = (own == column) - estimates.centre[own]
                found.gradient[:, first + 1 + own] = found.gradient[:, first, None] * indicators
            yield found._replace(columns=np.eye(1, estimates.width, 1 + column)[0] * (column >= 0))

    def at_design(self, X: Features) -> _Effect:
        """The average with these columns in place of the sample's."""
        found = self.average(X, self.predictor(X), self.shares)
        if SEPARATED not in self.estimates.defects:
            return found
        centre = self.estimates.centre
        return found._replace(
            columns=column_sums(X, centre, self.shares, self.n_jobs, self.weights)
        )


def _points_around(values: Array) -> tuple[Array, Array]:
    """A little below and above each value. They stay within the values' range, outside which a
    spline is not defined. Values of one sign may go into a log, so small ones take small steps."""
    least, greatest, sizes = values.min(), values.max(), np.abs(values)
    spread = values.std() if least < greatest else sizes.max() or 1.0
    step = np.full(len(values), _STEP * spread)
    if least >= 0 or greatest <= 0:
        own = np.maximum(_STEP * sizes, np.minimum(_FINEST_STEP * spread, sizes / 100))
        step = np.where(sizes > _FINEST_STEP * spread, np.minimum(step, own), step)
    if least == greatest:
        return values - step, values + step
    return np.maximum(values - step, least), np.minimum(values + step, greatest)


def _lacks_slope(below: Array, middle: Array, above: Array, widths: Array) -> bool:
    """Whether linear predictors at three close points show a jump or an infinite slope: they bend
    sharply, and are far steeper than wherever they do not. A mere corner has a slope on each side.
    """
    rises, bends = np.abs(above - below), np.abs(above - 2 * middle + below)
    bent = bends > _SHARP_BEND * rises + 1e-12 * np.abs(middle).max()  # more than rounding
    if not bent.any() or bent.all():
        return False
    slopes = rises / widths[:, None]
    return bool(slopes[bent].max() > _STEEPER * slopes[~bent].max())


def _slope_through_terms(
    averager: Averager, specification: Specification, sample: Sample, name: str
) -> _Effect:
    """By central differences."""
    lower, upper = _points_around(np.asarray(specification.numbers(sample, name), np.float64))
    shares, sides, predictors = averager.shares / (upper - lower), [], []
    for changed in lower, upper:
        X = specification.changed(sample, name, changed)
        predictors.append(averager.predictor(X))
        sides.append(averager.average(X, predictors[-1], shares))
    middle = averager.predictor(specification.changed(sample, name, (lower + upper) / 2))
    effect = sides[1].less(sides[0])
    # No term moves at all if each is a step function, and no row sits on a step.
    only_steps = np.array_equal(predictors[0], predictors[1]) and not effect.gradient.any()
    jumps = only_steps or _lacks_slope(predictors[0], middle, predictors[1], upper - lower)
    return effect._replace(jumps=jumps)


def _effects(
    averager: Averager, specification: Specification, sample: Sample, variable: Variable
) -> Iterator[tuple[str, _Effect]]:
    name, levels, columns = variable
    if levels is None and columns is None:
        yield name, _slope_through_terms(averager, specification, sample, name)
    elif levels is None and columns is not None:
        yield name, averager.slope(columns[0])
    elif levels is not None:
        if columns is not None:
            averages = averager.at_levels(columns)
        else:
            averages = (averager.at_design(specification.changed(sample, name, v)) for v in levels)
        baseline = next(averages)
        for level, average in zip(levels[1:], averages, strict=True):
            yield f"{name}[{written(level)}]", average.less(baseline)


def _needs_dropped_columns(estimates: Estimates, gradients: Array) -> Array:
    """Whether each effect would differ if other dependent columns had been left out."""
    blocks = gradients[:, : estimates.coef.size].reshape(len(gradients), estimates.outputs, -1)
    parts = np.abs(estimates.dependences)
    # An effect's own size: its gradient by the columns in a dependence, or by the intercept.
    sizes = np.abs(blocks) @ parts + np.abs(blocks[:, :, :1])
    return (np.abs(blocks @ estimates.dependences) > 100 * NEGLIGIBLE_SHARE * sizes).any(
        axis=(1, 2)
    )


def _is_separated(estimates: Estimates, effect: _Effect) -> bool:
    """A separated row's mean has no gradient left, so the delta method would take it as known."""
    if SEPARATED not in estimates.defects or not np.any(effect.columns):
        return False
    moves = np.zeros((estimates.outputs, len(estimates.values)))
    moves[:, : estimates.coef.size] = np.kron(np.eye(estimates.outputs), effect.columns)
    return SEPARATED in estimates.errors(moves)[1]


def average_effects(
    averager: Averager, specification: Specification, sample: Sample, variables: Sequence[Variable]
) -> tuple[list[str], Array, Array, Array]:
    """The effects' names; and their values, errors and reasons, in a row for each mean."""
    pairs = (pair for each in variables for pair in _effects(averager, specification, sample, each))
    if NO_ERRORS in averager.estimates.fixed:  # such a fit may be too wide to keep the gradients
        pairs = (
            (name, effect._replace(gradient=np.empty(0), columns=0.0)) for name, effect in pairs
        )
    if not (named := list(pairs)):
        raise ValueError("The model has no variable that could have a marginal effect.")
    values = np.stack([effect.value for _, effect in named], axis=1)
    errors, reasons = np.full(values.shape, np.nan), np.full(values.shape, NO_ERRORS, object)
    if NO_ERRORS not in averager.estimates.fixed:
        gradients = np.stack([effect.gradient for _, effect in named], 1).reshape(values.size, -1)
        errors, reasons = (a.reshape(values.shape) for a in averager.estimates.errors(gradients))
        if averager.estimates.dependences.size:
            reasons.flat[_needs_dropped_columns(averager.estimates, gradients)] = ALIASED
    reasons[:, [_is_separated(averager.estimates, effect) for _, effect in named]] = SEPARATED
    reasons[:, [effect.jumps for _, effect in named]] = JUMP
    if (invalid := reasons != "").any():
        values[np.isin(reasons, WITHOUT_ESTIMATE)] = errors[invalid] = np.nan
    return [name for name, _ in named], values, errors, reasons
