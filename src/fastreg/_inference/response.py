"""From linear predictors to what a model predicts, with the derivatives that margins need."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import softmax

from fastreg._data.vectors import Array
from fastreg._problem.links import LINKS

STEP = 1e-5  # of central differences, whose relative error is then about 1e-10

# For each column of its argument, a row with the weighted sum of that column times (1, x - centre).
ColumnSums = Callable[[Array], Array]


class Response(Protocol):
    """z has a row for each observation and a column for each output. `extras` are the parameters
    that follow the coefficients."""

    def means(self, z: Array, extras: Array) -> Array:
        """(rows, 1) for the mean of y; or the probability of each class."""

    def jacobian(self, z: Array, extras: Array) -> Array:
        """(means, outputs + extras, rows): their derivatives. Extras that are left off the end
        have no effect."""

    def summed_gradient(self, z: Array, extras: Array, sums: ColumnSums) -> Array:
        """(means, parameters): the derivatives of the means' weighted sums. It holds far less in
        memory than the Jacobian of many classes would."""

    def step(self, z: Array) -> Array | float:
        """A small change of z, for numerical derivatives of the Jacobian."""


class LinkResponse(NamedTuple):
    link: str

    def means(self, z: Array, extras: Array) -> Array:
        return LINKS[self.link].mean(z)

    def jacobian(self, z: Array, extras: Array) -> Array:
        return LINKS[self.link].mean_derivative(z[:, 0])[None, None]

    def summed_gradient(self, z: Array, extras: Array, sums: ColumnSums) -> Array:
        return sums(LINKS[self.link].mean_derivative(z))

    def step(self, z: Array) -> Array | float:
        return STEP * np.abs(z[:, 0]) if self.link == "inverse" else STEP


class SoftmaxResponse:
    """z is each later class against the first."""

    def means(self, z: Array, extras: Array) -> Array:
        return softmax(np.column_stack([np.zeros(len(z)), z]), axis=1)

    def jacobian(self, z: Array, extras: Array) -> Array:
        p = self.means(z, extras).T
        return p[:, None] * (np.eye(len(p))[:, 1:, None] - p[1:])

    def summed_gradient(self, z: Array, extras: Array, sums: ColumnSums) -> Array:
        p = self.means(z, extras)
        chosen = np.eye(p.shape[1])[:, 1:]
        return np.array(
            [sums(p[:, [k]] * (own - p[:, 1:])).ravel() for k, own in enumerate(chosen)]
        )

    def step(self, z: Array) -> float:
        return STEP
