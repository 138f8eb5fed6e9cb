"""Huber's loss as a family."""

from dataclasses import dataclass

from fastreg._data.dataset import Data
from fastreg._problem.family import Family


@dataclass(frozen=True)
class Huber(Family, offered=False):
    """The one extra parameter is the log of the scale, in `y_unit`s."""

    epsilon: float
    y_unit: float = 1.0

    name, links = "huber", ("identity",)
    power = 1.0  # the loss is in the unit of y

    @property
    def extras(self) -> int:
        return 1

    @property
    def bounds_predictor(self) -> bool:
        return False

    def unit(self, rows: Data) -> float:
        return self.y_unit

    def loss(self, rows: Data) -> tuple[str, float]:
        return self.name, self.epsilon
