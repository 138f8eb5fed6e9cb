"""The families of generalised linear models, a class for each. Their losses are in csrc/loss."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, rel_entr, xlog1py, xlogy

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._parameters import choice, number
from fastreg._problem.compound_poisson import condensed, saturated_log_density
from fastreg._problem.family import FAMILIES, NEAR_END, Family
from fastreg._problem.links import LINKS, binomial_hazards, binomial_log_probabilities

_LEAST_START = 1e-3  # from 0 and 1, which keeps a start's linear predictor finite


class Gaussian(Family):
    name, links, power = "gaussian", ("identity", "log", "inverse"), 0.0

    @property
    def is_linear(self) -> bool:
        return self.link == "identity"

    @property
    def bounds_predictor(self) -> bool:
        return self.link == "inverse"

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        return np.broadcast_to(-np.log(2 * np.pi * scale / precision) / 2, len(y))

    def _sum_saturated(
        self, y: Array, weights: Array | None, frequency: bool, scale: float
    ) -> float:
        if not frequency:
            return super()._sum_saturated(y, weights, frequency, scale)
        count = len(y) if weights is None else float(weights.sum())
        return -count * math.log(2 * math.pi * scale) / 2

    def unit(self, rows: Data) -> float:
        return 1.0 if self.is_linear else super().unit(rows)

    def loss(self, rows: Data) -> tuple[str, float]:
        return "squared" if self.is_linear else self.name, self.power


class Binomial(Family):
    """y is 0 or 1, or a proportion whose trials are the weights."""

    name, links, power = "binomial", ("logit", "probit", "cloglog", "log", "identity"), 1.0
    canonical_link, has_scale = "logit", False

    def deviation(self, mean: Array) -> Array:
        return np.sqrt(mean * (1 - mean))

    def derivatives(self, y: Array, z: Array) -> tuple[Array, Array]:
        success, failure = binomial_hazards(self.link, z)
        return y * success - (1 - y) * failure, success * failure

    def unit_deviance(self, y: Array, z: Array) -> Array:
        success, failure = binomial_log_probabilities(self.link, z)
        own = np.where(y > 0, y * success, 0) + np.where(y < 1, (1 - y) * failure, 0)
        return 2 * (xlogy(y, y) + xlog1py(1 - y, -y) - own)

    def rows_at_ends(self, rows: Data, z: Array) -> tuple[Array, Array]:
        mean, share = LINKS[self.link].mean(z), rows.mean()
        low = (rows.y == 0) & (mean <= NEAR_END * (share or 1))
        high = (rows.y == 1) & (1 - mean <= NEAR_END * (1 - share or 1))
        if self.link == "log":
            return low, high
        either, none = low | high, np.zeros(len(z), bool)
        return (none, either) if self.link == "identity" else (either, none)

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        successes, failures = precision * y, precision * (1 - y)
        entropy = xlogy(successes, y) + xlog1py(failures, -y)
        if not isinstance(precision, np.ndarray):  # one trial, which has no order to choose
            return entropy
        return entropy + gammaln(precision + 1) - gammaln(successes + 1) - gammaln(failures + 1)

    def _sum_saturated(
        self, y: Array, weights: Array | None, frequency: bool, scale: float
    ) -> float:
        if np.count_nonzero(y) == np.count_nonzero(y == 1):
            return 0.0
        return super()._sum_saturated(y, weights, frequency, scale)

    @property
    def bounds_predictor(self) -> bool:
        return self.link in ("log", "identity")

    def allows(self, y: Any) -> Any:
        return (y >= 0) & (y <= 1)

    def _range_advice(self) -> str:
        return "0 <= y <= 1. For counts, pass successes / trials, with trials as sample_weight"

    def unit(self, rows: Data) -> float:
        return 1.0

    def start_mean(self, rows: Data) -> float:
        return min(max(rows.mean(), _LEAST_START), 1 - _LEAST_START)

    def loss(self, rows: Data) -> tuple[str, float]:
        if rows.classes is None and not rows.is_binary():
            return self.name, self.power
        return "logistic" if self.link == "logit" else "bernoulli", self.power


class _Counts(Family):
    links, power, has_scale = ("log", "identity"), 1.0, False

    def _sum_saturated(
        self, y: Array, weights: Array | None, frequency: bool, scale: float
    ) -> float:
        """Counts take few values, so each is evaluated once, with its frequency."""
        if frequency and y.max() < len(y) / 4 and np.array_equal(whole := y.astype(np.intp), y):
            weights = np.bincount(whole, weights)
            y = np.arange(float(len(weights)))
        return super()._sum_saturated(y, weights, frequency, scale)


class Poisson(_Counts):
    name, canonical_link = "poisson", "log"

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        total = precision * y
        return xlogy(total, total) - total - gammaln(total + 1)


class _Quasi(Family):
    """The fit of the family without "quasi", with a scale in its errors. It has no likelihood."""

    has_scale = True

    def log_likelihood(
        self, y: Array, weights: Array | None, frequency: bool, deviance: float, scale: float
    ) -> float:
        return math.nan

    def loss(self, rows: Data) -> tuple[str, float]:
        name, constant = super().loss(rows)
        return name.removeprefix("quasi"), constant


class QuasiBinomial(_Quasi, Binomial):
    name = "quasibinomial"


class QuasiPoisson(_Quasi, Poisson):
    name = "quasipoisson"


class Gamma(Family):
    name, links, power = "gamma", ("log", "inverse", "identity"), 2.0

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        shape = precision / scale
        return xlogy(shape, shape) - shape - gammaln(shape) - np.log(y)


class InverseGaussian(Family):
    name, links, power = "inverse_gaussian", Gamma.links, 3.0

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        return -(np.log(2 * np.pi * scale / precision) + 3 * np.log(y)) / 2


_LEAST_DISPERSION = 1e-100  # a smaller one changes nothing, and its inverse could overflow


@dataclass(frozen=True)
class NegativeBinomial(_Counts):
    """Counts whose variance is mean + dispersion * mean**2. At 0 it is Poisson's."""

    dispersion: float
    name = "negative_binomial"

    @classmethod
    def from_parameters(cls, link: Any, power: Any, dispersion: Any) -> Family:
        link = cls._read_link(link, cls.links)
        if dispersion is None:
            return UnfittedNegativeBinomial(link)
        dispersion = number("dispersion", dispersion, 0, 1e100, closed="both")
        return NegativeBinomial(link, dispersion if dispersion >= _LEAST_DISPERSION else 0.0)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"dispersion": self.dispersion}

    def attributes(self) -> dict[str, Any]:
        return super().attributes() | {"dispersion_": self.dispersion}

    def in_unit(self, unit: float) -> Self:
        return replace(self, dispersion=self.dispersion * unit)

    def deviation(self, mean: Array) -> Array:
        return np.sqrt(mean) * np.sqrt(1 + self.dispersion * mean)

    def unit_deviance(self, y: Array, z: Array) -> Array:
        if not self.dispersion:
            return super().unit_deviance(y, z)
        mean, size = LINKS[self.link].mean(z), 1 / self.dispersion
        return 2 * (rel_entr(y, mean) - (y + size) * np.log1p((y - mean) / (mean + size)))

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        if not self.dispersion:
            return Poisson(self.link).saturated(y, precision, scale)
        total, size = precision * y, precision / self.dispersion
        ways = gammaln(total + size) - gammaln(size) - gammaln(total + 1)
        return ways + xlogy(total, total / (total + size)) - size * np.log1p(total / size)

    def loss(self, rows: Data) -> tuple[str, float]:
        return self.name if self.dispersion else "poisson", self.dispersion


@dataclass(frozen=True)
class UnfittedNegativeBinomial(_Counts, offered=False):
    """A negative binomial whose dispersion the fit estimates, by maximum likelihood."""

    y_unit: float = 1.0  # the likelihood is that of the counts y * y_unit
    name = NegativeBinomial.name

    @property
    def extras(self) -> int:
        return 1

    def with_extras(self, extras: Any) -> Family:
        return NegativeBinomial(self.link, math.exp(extras[0]))

    def in_unit(self, unit: float) -> Self:
        return replace(self, y_unit=self.y_unit * unit)

    def loss(self, rows: Data) -> tuple[str, float]:
        return self.name, self.y_unit


@dataclass(frozen=True)
class Tweedie(Family):
    """Any variance power. One that has a family of its own gives that family."""

    power: float = 1.5
    name, links = "tweedie", ("log", "identity")

    @classmethod
    def from_parameters(cls, link: Any, power: Any, dispersion: Any) -> Family:
        power = number("power", power, -math.inf, closed="neither")
        if named := {0: Gaussian, 1: Poisson, 2: Gamma, 3: InverseGaussian}.get(power):
            return named.from_parameters(link, power, dispersion)
        # The inverse link is for families whose y is never zero.
        links = Gamma.links if power > 2 else ("identity", "log") if power < 0 else cls.links
        return cls(cls._read_link(link, links), power)

    def saturated(self, y: Array, precision: Array | float, scale: float) -> Array:
        if not 1 < self.power < 2:  # other powers have no density, or no stable series
            return np.full(len(y), np.nan)
        result, some = np.zeros(len(y)), y > 0
        precision = np.broadcast_to(precision / scale, len(y))
        result[some] = saturated_log_density(self.power, y[some], precision[some])
        return result

    def likelihood_scale(
        self, y: Array, weights: Array | None, frequency: bool, deviance: float, n: float
    ) -> float:
        """The scale that maximises the likelihood. With many zeros, deviance / n is far from it."""
        start = deviance / n
        if not (1 < self.power < 2 and start > 0 and y.any()):
            return start
        precisions, counts = condensed(self.power, y, weights, frequency)

        def loss(log_ratio: float) -> float:
            scale = start * np.exp(log_ratio)
            saturated = saturated_log_density(self.power, np.ones(len(counts)), precisions / scale)
            return deviance / scale / 2 - counts @ saturated

        # The likelihood's error for each row is of the order of the tolerance squared.
        return start * math.exp(minimize_scalar(loss, (0, 0.3), options={"xtol": 1e-5}).x)


LEAST_SQUARES, LOGISTIC = Gaussian("identity"), Binomial("logit")


def read_family(name: Any, link: Any, power: Any = None, dispersion: Any = None) -> Family:
    """From an estimator's parameters, or from the entries of a stored `family_`."""
    return FAMILIES[choice("family", name, FAMILIES)].from_parameters(link, power, dispersion)
