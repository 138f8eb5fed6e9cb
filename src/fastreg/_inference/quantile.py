"""The summary of quantile regression, with Hendricks and Koenker's sandwich: quantreg's "nid"."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.covariance import whiten
from fastreg._inference.estimates import TIES
from fastreg._inference.information import Fit, weighted_dot
from fastreg._inference.joint import RowDerivatives
from fastreg._inference.likelihood import not_at_optimum
from fastreg._inference.robust import RobustSummary
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._solvers.quantile import fit_quantile

_TIE = 1e-11  # fitted values within this share of their terms' size are equal but for rounding


def _bandwidth(quantile: float, n: float) -> float:
    """Hall and Sheather's, for 95% intervals, and halved until it stays between 0 and 1."""
    z = ndtri(quantile)
    density = math.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    width = (1.5 * (ndtri(0.975) * density) ** 2 / (2 * z * z + 1) / n) ** (1 / 3)
    while not width < quantile < 1 - width:
        width /= 2
    return float(width)


def _mean_pinball(rows: Data, residuals: Array, quantile: float) -> float:
    return weighted_dot(residuals, quantile - (residuals < 0), rows.weights) / rows.total_weight()


def _rounding(rows: Data, fit: Fit, z: Array) -> Array:
    """Of each fitted value. Its terms may cancel, as where the quantile of y is zero."""
    sizes = np.abs(rows.y[rows.y != 0])
    typical = np.median(sizes) if len(sizes) else 0.0
    return _TIE * (np.abs(z) + typical + abs(fit.coef[0, 0]))


def _densities(rows: Data, fit: Fit, quantile: float, n: float, rounding: Array) -> Array:
    """Of y at each row's quantile, from the distance between the fits just above and below it.
    Zero where those meet or cross."""
    width = _bandwidth(quantile, n)
    above, below = (
        fit_quantile(rows, level, fit.intercept, None, fit.n_jobs).coef
        for level in (quantile + width, quantile - width)
    )
    distance = rows.linear_predictor(above - below, fit.n_jobs)
    counted = distance if rows.weights is None else distance[rows.weights > 0]
    return np.where(distance > rounding + _TIE * np.abs(counted).max(), 2 * width / distance, 0)


class QuantileSummary(RobustSummary):
    quantile: Any

    _cov_types = ("nid", "HC0", "HC1", "cluster", "HAC")
    _flat_reason = TIES

    def _names(self) -> tuple[str, str]:
        return "quantile", f"Quantile regression at {self.quantile:g}"

    def _require_optimum(self, rows: Data, fit: Fit, gradients: Array, on_plane: Array) -> None:
        """At the optimum, the subgradients of the rows on the fitted plane cancel the others'
        gradients. Each is below 1 in size, so the columns can explain no more of the others' sum of
        squares than the total weight on the plane."""
        others = np.where(on_plane, 0, gradients)
        explained = whiten(rows, others, rows.weights, fit.intercept, fit.n_jobs)[1]
        allowed = weighted_dot(1.0 * on_plane, 1.0 * on_plane, rows.weights)
        if explained > allowed + _TIE * rows.total_weight():
            raise not_at_optimum(fit)

    def _derivatives(self, rows: Data, fit: Fit, options: ErrorOptions) -> RowDerivatives:
        quantile, z = float(self.quantile), rows.linear_predictor(fit.coef[0], fit.n_jobs)
        residuals, rounding = self._residuals(rows, fit), _rounding(rows, fit, z)
        gradients = quantile - (residuals < -rounding)
        self._require_optimum(rows, fit, gradients, np.abs(residuals) <= rounding)
        if options.cov_type == "nid":  # takes their variance from the model
            gradients = np.copysign(math.sqrt(quantile * (1 - quantile)), gradients)
        densities = _densities(rows, fit, quantile, options.n_obs, rounding)
        none = np.zeros((rows.count, 0))
        return RowDerivatives(gradients, densities, none, none, np.zeros((0, 0)))

    def _row_losses(self, residuals: Array, fit: Fit) -> Array:
        return residuals * (self.quantile - (residuals < 0))

    def _figures(self, rows: Data, fit: Fit) -> list[tuple[str, float]]:
        """With Koenker and Machado's share of the loss that the slopes remove."""
        quantile, level = float(self.quantile), 0.0
        if fit.intercept:
            level = np.quantile(rows.y, quantile, method="inverted_cdf", weights=rows.weights)
        own = _mean_pinball(rows, self._residuals(rows, fit), quantile)
        null = _mean_pinball(rows, rows.y - level, quantile)
        return [("mean pinball loss", own), *([("pseudo R²", 1 - own / null)] if null else [])]

    def _remarks(self, rows: Data, derivatives: RowDerivatives) -> list[str]:
        crossed = derivatives.curvature == 0
        count = np.count_nonzero(crossed if rows.weights is None else crossed[rows.weights > 0])
        if not count:
            return []
        return [
            f"In {count:,} of the rows, the fits to the quantiles just above and below meet or "
            "cross. The errors take the density of y there as zero."
        ]
