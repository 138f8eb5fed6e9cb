"""The summary of Huber regression. Its sandwich allows for the scale being estimated too."""

from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.estimates import OUTLIERS
from fastreg._inference.information import Fit, Information, weighted_dot
from fastreg._inference.joint import RowDerivatives
from fastreg._inference.likelihood import require_optimum
from fastreg._inference.robust import RobustSummary
from fastreg._inference.standard_errors import ErrorOptions


class HuberSummary(RobustSummary):
    epsilon: Any
    scale_: float

    _cov_types = ("HC1", "HC0", "cluster", "HAC")
    _flat_reason = OUTLIERS
    _extra_names = ("scale",)

    def _names(self) -> tuple[str, str]:
        return "huber", f"Huber regression, epsilon {self.epsilon:g}"

    def _why_no_errors(self) -> str | None:
        if self.scale_ > 0 or super()._why_no_errors():
            return super()._why_no_errors()
        return (
            "There are no standard errors: so many rows are fitted exactly that the scale is zero, "
            "and the fit is that of the median. Raise epsilon for a positive scale."
        )

    def _summary_fit(self, rows: Data, classes: list[Any] | None) -> Fit:
        return super()._summary_fit(rows, classes)._replace(extras=(float(self.scale_),))

    def _clipped(self, residuals: Array, fit: Fit) -> Array:
        return np.clip(residuals / fit.extras[0], -self.epsilon, self.epsilon)

    def _derivatives(self, rows: Data, fit: Fit, options: ErrorOptions) -> RowDerivatives:
        u = self._clipped(self._residuals(rows, fit), fit)
        curvature = (np.abs(u) < self.epsilon) / fit.extras[0]
        own = np.array([[weighted_dot(u * u, curvature, rows.weights)]])
        return RowDerivatives(u, curvature, (u * u - 1)[:, None] / 2, (u * curvature)[:, None], own)

    def _information(
        self, rows: Data, fit: Fit, derivatives: RowDerivatives, n: float
    ) -> Information:
        info = super()._information(rows, fit, derivatives, n)
        require_optimum(info, fit, info.deviance / n * rows.total_weight() / n)
        return info

    def _row_losses(self, residuals: Array, fit: Fit) -> Array:
        u = self._clipped(residuals, fit)
        return u * (residuals - fit.extras[0] * u / 2)

    def _figures(self, rows: Data, fit: Fit) -> list[tuple[str, float]]:
        beyond = 1.0 * (np.abs(self._residuals(rows, fit)) > self.epsilon * fit.extras[0])
        share = weighted_dot(beyond, beyond, rows.weights) / rows.total_weight()
        return [("share of rows beyond epsilon scales", share)] if fit.extras[0] else []
