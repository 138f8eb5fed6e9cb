"""The facts about each family and link: the range of y, the variance, the deviance."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from fastreg._data.input import Array, Features, read_offset, read_targets, read_weights
from fastreg._data.rows import Rows
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._parameters import choice, number


class Link(NamedTuple):
    """The score z as a function of the mean. The engine holds the inverse."""

    score: Callable[[Any], Any]
    mean_slope: Callable[[Array], Array]  # of the mean by z, at z
    y_power: int = 0  # z is in the unit of y to this power


LINKS = {
    "identity": Link(np.positive, np.ones_like, 1),
    "log": Link(np.log, np.exp),
    "inverse": Link(np.reciprocal, lambda z: -1 / z**2, -1),
    "logit": Link(logit, lambda z: np.exp(-abs(z)) / (1 + np.exp(-abs(z))) ** 2),
    "probit": Link(ndtri, lambda z: np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)),
    "cloglog": Link(lambda mu: np.log(-np.log1p(-mu)), lambda z: np.exp(z - np.exp(z))),
}

# The first is the default. The inverse link is for families whose y is never zero.
_LINKS_OF = {
    "gaussian": ("identity", "log", "inverse"),
    "binomial": ("logit", "probit", "cloglog", "log", "identity"),
    "poisson": ("log", "identity"),
    "gamma": ("log", "inverse", "identity"),
    "inverse_gaussian": ("log", "inverse", "identity"),
    "negative_binomial": ("log", "identity"),
    "tweedie": ("log", "identity"),
}
_POWERS = {"gaussian": 0.0, "poisson": 1.0, "gamma": 2.0, "inverse_gaussian": 3.0}


class Family(NamedTuple):
    """A family with its link. y's standard deviation is `deviation(mean)` times a constant."""

    name: str
    link: str
    power: float = 1.0
    dispersion: float = 0.0

    def deviation(self, mean: Array) -> Array:
        if self.name == "binomial":
            return np.sqrt(mean * (1 - mean))
        return mean ** (self.power / 2) * np.sqrt(1 + self.dispersion * mean)

    @property
    def has_scale(self) -> bool:
        """Whether that constant is unknown, and not 1."""
        return self.name not in ("binomial", "poisson", "negative_binomial")

    @property
    def is_linear(self) -> bool:
        """Whether the fit is least squares."""
        return self.name == "gaussian" and self.link == "identity"

    @property
    def bounds_scores(self) -> bool:
        """Whether some scores give no valid mean."""
        if self.link == "log":
            return self.name == "binomial"
        return self.link == "inverse" or (self.link == "identity" and self.name != "gaussian")

    def allows(self, y: Any) -> Any:
        """Whether y is in the family's range."""
        if self.name == "binomial":
            return (y >= 0) & (y <= 1)
        return np.isfinite(y) & (y > 0 if self.power >= 2 else y >= 0 if self.power > 0 else True)

    def read_rows(self, X: Features, y: Any, sample_weight: Any, offset: Any) -> Rows:
        rows = X.matrix.shape[0]
        y, weights = read_targets(y, rows), read_weights(sample_weight, rows)
        self.check_range(y)
        return Rows(X, y, weights, read_offset(offset, rows))

    def check_range(self, y: Array) -> None:
        if self.allows(y.min()) and self.allows(y.max()):
            return
        row = int(np.argmin(self.allows(y)))
        if not np.isfinite(y[row]):
            what = "NaN" if np.isnan(y[row]) else "infinity"
            raise ValueError(f"y has {what} in row {row}. Drop or impute it.")
        if self.name == "binomial":
            needs = "0 <= y <= 1. For counts, pass successes / trials, with trials as sample_weight"
        elif self.power >= 2:
            needs = "y > 0. Drop that row, or allow zeros with a tweedie power between 1 and 2"
        else:
            needs = "y >= 0. Drop that row, or choose another family"
        raise ValueError(f"y is {y[row]} in row {row}, but the {self.name} family needs {needs}.")

    def problem(
        self, rows: Rows, alpha: float = 0.0, intercept: bool = True, l1_ratio: float = 0.0
    ) -> _core.Glm:
        """The engine's objective, whose loss is half the deviance."""
        loss = self.name
        if self.is_linear:
            loss = "squared"
        elif loss == "binomial" and rows.is_binary():
            loss = "logistic" if self.link == "logit" else "bernoulli"
        problem = _core.Glm(rows.data(), loss, 1, alpha, False, intercept, l1_ratio)
        problem.set_family(self.link, self.dispersion or self.power)
        return problem

    def mean_deviance(self, rows: Rows, coef: Array, n_jobs: int | None) -> float:
        """At `coef`, which has the intercept first. Not finite if a mean is out of range."""
        return 2 * self.problem(rows).cost(new_run(n_jobs), coef)


def read_family(name: Any, link: Any, power: Any = None, dispersion: Any = None) -> Family:
    """An estimator's parameters, checked. A Tweedie power that has a name takes that name."""
    name, links = choice("family", name, _LINKS_OF), None
    if name == "tweedie":
        power = number("power", power, -math.inf, closed="neither")
        name = next((known for known, value in _POWERS.items() if value == power), name)
        if power > 2:
            links = _LINKS_OF["gamma"]
        elif power < 0:
            links = ("identity", "log")
    else:
        power = _POWERS.get(name, 1.0)
    links = links or _LINKS_OF[name]
    link = choice(f"For the {name} family, link", link, ("auto", *links))
    if name != "negative_binomial":
        return Family(name, links[0] if link == "auto" else link, power)
    dispersion = number("dispersion", dispersion, 1e-100, 1e100, closed="both")
    return Family(name, links[0] if link == "auto" else link, power, dispersion)
