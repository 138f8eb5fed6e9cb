"""A problem with y in another unit. The engine's losses work best on y of about 1."""

import math
from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._problem.links import LINKS
from fastreg._problem.problem import Problem

_LARGEST = 1e300  # of a penalty or a loss, which keeps them finite in any unit


class Unit(NamedTuple):
    """With y divided by `y`, the user's coefficients are `stretch` times the new ones, but for
    `shift` more in the intercept. The user's loss is `loss` times the new."""

    y: float = 1.0
    stretch: float = 1.0
    shift: float = 0.0
    offset_shift: float = 0.0  # takes the place of `shift` where there is no intercept
    loss: float = 1.0

    @classmethod
    def of(cls, problem: Problem) -> "Unit":
        family = problem.family
        if problem.penalty.firth:  # its weight against the loss is fixed
            return SAME_UNIT
        if (unit := family.unit(problem.data)) == 1:
            return SAME_UNIT
        level = math.log(unit) if family.link == "log" else 0.0
        log_loss = math.log2(unit) * (2 - family.power)
        return cls(
            unit,
            unit ** LINKS[family.link].y_power,
            level if problem.intercept else 0.0,
            0.0 if problem.intercept else -level,
            math.exp2(min(max(log_loss, -math.log2(_LARGEST)), math.log2(_LARGEST))),
        )

    def _convert_block(self, block: Data) -> Data:
        offset = None if block.offset is None else block.offset / self.stretch
        if self.offset_shift:
            offset = (np.zeros(block.count) if offset is None else offset) + self.offset_shift
        return block.with_y(block.y / self.y, offset)

    def convert_data(self, data: Data) -> Data:
        return data if self.y == 1 else data.changed(self._convert_block)

    def convert(self, problem: Problem) -> Problem:
        if self.y == 1:
            return problem
        data, family, penalty, intercept = problem
        penalty = penalty._replace(
            l1=min(penalty.l1 * self.stretch / self.loss, _LARGEST),
            l2=min(penalty.l2 * self.stretch / self.loss * self.stretch, _LARGEST),
            lower=None if penalty.lower is None else penalty.lower / self.stretch,
            upper=None if penalty.upper is None else penalty.upper / self.stretch,
        )
        return Problem(self.convert_data(data), family.in_unit(self.y), penalty, intercept)

    def from_user(self, coef: Array) -> Array:
        coef = coef.copy()
        coef[..., 0] -= self.shift
        return coef / self.stretch

    def to_user(self, coef: Array) -> Array:
        if self.y == 1:
            return coef
        coef = coef * self.stretch
        coef[..., 0] += self.shift
        return coef


SAME_UNIT = Unit()
