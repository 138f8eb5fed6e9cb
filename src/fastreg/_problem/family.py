"""What a family must say about itself, and what follows from that."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import kl_div

from fastreg._data.dataset import Data
from fastreg._data.errors import DataError, not_finite
from fastreg._data.features import Features
from fastreg._data.targets import read_offset, read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._data.weights import first_fault
from fastreg._parameters import choice
from fastreg._problem.links import LINKS

FAMILIES: dict[str, type["Family"]] = {}
# A mean this near an end of its range, relative to the mean of y, counts as being at that end. Fits
# come far nearer: within about 1e-14 of the deviance under separation, and 1e-11 at a boundary.
NEAR_END = 1e-6
# The log link turns a mean y within this factor of 1 into a small intercept, which does no harm.
_MODERATE_UNIT = 64


@dataclass(frozen=True)
class Family:
    """A distribution of y with its link. Its loss is half the deviance.

    The defaults suit an amount of 0 or more whose variance is a scale times mean**power. A subclass
    with a `name` is one of `FAMILIES`, which `GeneralizedLinearRegressor` offers, unless it is
    declared with `offered=False`.
    """

    link: str

    name: ClassVar[str]
    links: ClassVar[tuple[str, ...]]  # the first is the default
    canonical_link: ClassVar[str | None] = None  # if any linear predictor is valid under it
    has_scale: ClassVar[bool] = True  # the scale is unknown, and not 1

    def __init_subclass__(cls, offered: bool = True) -> None:
        if offered and "name" in vars(cls):
            FAMILIES[cls.name] = cls

    @classmethod
    def from_parameters(cls, link: Any, power: Any, dispersion: Any) -> "Family":
        """From an estimator's parameters, of which it checks those that it uses."""
        return cls(cls._read_link(link, cls.links))

    @classmethod
    def _read_link(cls, link: Any, links: tuple[str, ...]) -> str:
        link = choice(f"For the {cls.name} family, link", link, ("auto", *links))
        return links[0] if link == "auto" else link

    @property
    def power(self) -> float:
        """Multiplying y and its mean by c multiplies the deviance by c**(2 - power)."""
        raise NotImplementedError

    def stored(self) -> dict[str, Any]:
        """As a fitted model's `family_`, which `read_family` reads."""
        return {"name": self.name, "link": self.link, "power": self.power, "dispersion": 0.0}

    def attributes(self) -> dict[str, Any]:
        """What a fitted model shows of it."""
        return {"family_": self.stored()}

    def in_unit(self, unit: float) -> Self:
        """The family of y / unit."""
        return self

    @property
    def extras(self) -> int:
        """How many of its own parameters a fit estimates; see csrc/loss/loss.h."""
        return 0

    def with_extras(self, extras: Any) -> "Family":
        """The family at those estimates."""
        return self

    # The distribution

    def deviation(self, mean: Array) -> Array:
        """The square root of the variance function, which itself could overflow."""
        return mean ** (self.power / 2)

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        """Each row's log density at a mean of y, where y is an average of `precision` draws."""
        raise NotImplementedError

    def derivatives(self, y: Array, z: Array) -> tuple[Array, Array]:
        """The gradient of each row's log density by its linear predictor z, and the expected
        curvature, at a scale of 1."""
        link = LINKS[self.link]
        mean = link.mean(z)
        deviation = self.deviation(mean)
        ratio = (mean if self.link == "log" else link.mean_derivative(z)) / deviation
        return (y - mean) / deviation * ratio, ratio * ratio

    def unit_deviance(self, y: Array, z: Array) -> Array:
        """Each row's deviance at its linear predictor z, for a weight of 1."""
        mean, power = LINKS[self.link].mean(z), self.power
        if power == 0:
            return (y - mean) ** 2
        if power == 1:
            return 2 * kl_div(y, mean)
        if power == 2:
            return 2 * kl_div(mean, y) / mean
        first, second = 1 - power, 2 - power
        own = np.maximum(y, 0) ** second / (first * second)
        return 2 * (own - np.where(y == 0, 0, y * mean**first) / first + mean**second / second)

    def likelihood_scale(
        self, y: Array, weights: Array | None, frequency: bool, deviance: float, n: float
    ) -> float:
        """The scale for the likelihood of a fit to n observations: as in R, deviance / n."""
        return deviance / n if self.has_scale else 1.0

    def log_likelihood(
        self, y: Array, weights: Array | None, frequency: bool, deviance: float, scale: float
    ) -> float:
        """Of a fit with this deviance. `frequency` says that the weights are not precisions."""
        if scale <= 0:
            return math.inf
        return self._sum_saturated(y, weights, frequency, scale) - deviance / scale / 2

    def _sum_saturated(
        self, y: Array, weights: Array | None, frequency: bool, scale: float
    ) -> float:
        if weights is None:
            return float(self.saturated(y, 1.0, scale).sum())
        y, weights = y[weights > 0], weights[weights > 0]
        if frequency:
            return float((weights * self.saturated(y, 1.0, scale)).sum())
        return float(self.saturated(y, weights, scale).sum())

    # Ranges

    @property
    def is_linear(self) -> bool:
        """Whether the fit is least squares."""
        return False

    @property
    def bounds_predictor(self) -> bool:
        """Whether some linear predictors give no valid mean."""
        return self.link in ("identity", "inverse")

    @property
    def is_canonical(self) -> bool:
        """Whether the link is, so that the expected information is the observed one."""
        return self.link == self.canonical_link

    @property
    def allows_firth(self) -> bool:
        """Whether Firth's penalty removes the bias."""
        return self.is_canonical and not self.has_scale

    def rows_at_ends(self, rows: Data, z: Array) -> tuple[Array, Array]:
        """Which rows are fitted at an end of the mean's range: those whose linear predictor z is on
        its way to infinity, and those for which it is on a boundary."""
        none = np.zeros(len(z), bool)
        if self.link == "inverse" or self.power >= 2:
            return none, none
        # Below a power of 1, the loss vanishes faster than the mean does.
        limit = NEAR_END ** (1 / max(2 - self.power, 1)) * rows.mean(absolute=True)
        low = LINKS[self.link].mean(z) <= (limit or math.inf)
        if self.power > 0:
            low &= rows.y == 0
        return (low, none) if self.link == "log" else (none, low)

    def allows(self, y: Any) -> Any:
        """Whether y is in the family's range."""
        return np.isfinite(y) & (y > 0 if self.power >= 2 else y >= 0 if self.power > 0 else True)

    def _range_advice(self) -> str:
        if self.power >= 2:
            return "y > 0. Drop that row, or allow zeros with a tweedie power between 1 and 2"
        return "y >= 0. Drop that row, or choose another family"

    def check_range(self, y: Array, weights: Array | None = None) -> None:
        if self.allows(y.min()) and self.allows(y.max()):
            return
        (row,) = first_fault(~self.allows(y), weights)
        if not np.isfinite(y[row]):
            raise not_finite("y", y[row], row)
        advice = f"but the {self.name} family needs {self._range_advice()}."
        raise DataError("y", f"is {y[row]}", advice, row)

    def read_data(self, X: Features, y: Any, sample_weight: Any, offset: Any) -> Data:
        rows = X.matrix.shape[0]
        y, weights = read_weighted_targets(y, sample_weight, rows)
        self.check_range(y, weights)
        return Data(X, y, weights, read_offset(offset, rows, weights))

    # For the solver

    def unit(self, rows: Data) -> float:
        """A power of two to divide y by. The engine's losses work best on y of about 1."""
        size = rows.mean(absolute=self.power <= 0)
        is_moderate = self.link == "log" and 1 / _MODERATE_UNIT < size < _MODERATE_UNIT
        if is_moderate or not 1e-300 < size < 1e300:
            return 1.0
        return math.ldexp(1, round(math.log2(size)))

    def start_mean(self, rows: Data) -> float:
        """A mean near that of y which the link can give."""
        mean = rows.mean()
        return mean if mean > 0 or (mean and self.link == "inverse") else 1.0

    def loss(self, rows: Data) -> tuple[str, float]:
        """The name of its loss in csrc/loss, and the constant that this takes."""
        return self.name, self.power

    def outputs(self, rows: Data) -> int:
        """How many linear predictors a row has."""
        return rows.outputs
