"""What the summaries of quantile and Huber regression share. Neither loss is a likelihood, so their
errors are always a sandwich."""

import math
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.estimates import Estimates
from fastreg._inference.influence import Influence
from fastreg._inference.information import Fit, Information, weighted_dot
from fastreg._inference.joint import RowDerivatives, joint_influence, joint_information
from fastreg._inference.likelihood import residual_freedom
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions, estimate
from fastreg._inference.summarised import Summarised
from fastreg._inference.summary import Summary
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.family import Family


class RobustSummary(Summarised):
    _flat_reason: str  # why a term has no error, if the loss has no curvature along it
    _extra_names: tuple[str, ...] = ()

    def _names(self) -> tuple[str, str]:
        """The summary's `family`, and the title of its table."""
        raise NotImplementedError

    def _derivatives(self, rows: Data, fit: Fit, options: ErrorOptions) -> RowDerivatives:
        raise NotImplementedError

    def _row_losses(self, residuals: Array, fit: Fit) -> Array:
        """Zero for a residual of zero."""
        raise NotImplementedError

    def _figures(self, rows: Data, fit: Fit) -> list[tuple[str, float]]:
        raise NotImplementedError

    def _remarks(self, rows: Data, derivatives: RowDerivatives) -> list[str]:
        return []

    def _summary_family(self) -> Family:
        """Any y is in range, and the link is the identity."""
        return LEAST_SQUARES

    def _residuals(self, rows: Data, fit: Fit) -> Array:
        residuals = rows.y - rows.linear_predictor(fit.coef[0], fit.n_jobs)
        if not np.isfinite(rows.y).all():
            raise rows.not_finite_error()
        return residuals if rows.weights is None else np.where(rows.weights > 0, residuals, 0)

    def _information(
        self, rows: Data, fit: Fit, derivatives: RowDerivatives, n: float
    ) -> Information:
        """Its deviance is n times the ratio of the sandwich's meat to its bread."""
        meat = weighted_dot(derivatives.gradients, derivatives.gradients, rows.weights)
        bread = weighted_dot(np.ones(rows.count), derivatives.curvature, rows.weights)
        ratio = meat / bread if bread > 0 else 1.0
        return joint_information(rows, fit, derivatives, n * ratio, self._flat_reason)

    def _description(self, rows: Data, fit: Fit) -> dict[str, Any]:
        """The fields of its `Results` that do not depend on the errors."""
        (family, title), figures = self._names(), self._figures(rows, fit)
        return {"family": family, "link": "identity", "_title": title, "_figures": figures}

    def _results(self, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
        derivatives = self._derivatives(rows, fit, options)
        info = self._information(rows, fit, derivatives, options.n_obs)
        df_resid = residual_freedom(options, info.rank - len(fit.extras), has_scale=True)
        estimates, notes = estimate(info._replace(decrement=0.0), rows, fit, options, 1.0, df_resid)
        return Results(
            **self._description(rows, fit),
            df_resid=df_resid,
            df_test=options.test_freedom(df_resid),
            n_parameters=info.rank,
            dispersion=math.nan,
            _estimates=estimates,
            _has_constant=info.has_constant,
            _extra_names=self._extra_names,
            _notes=[*self._remarks(rows, derivatives), *notes],
            _has_likelihood_ratio=False,
        )

    def _results_without_errors(self, rows: Data, fit: Fit, why: str) -> Results:
        estimates, fields = Estimates.without_errors(fit.coef), self._description(rows, fit)
        return Results.without_errors(estimates, why, _has_constant=fit.intercept, **fields)

    def _influence(self, rows: Data, fit: Fit, summary: Summary) -> Influence:
        options = ErrorOptions("HC0", summary.weight_type, summary.n_obs, [], {}, None)
        info = self._information(rows, fit, self._derivatives(rows, fit, options), summary.n_obs)
        residuals, dispersion = self._residuals(rows, fit), info.deviance / summary.n_obs
        fitted, deviances = rows.y - residuals, 2 * self._row_losses(residuals, fit)
        return joint_influence(
            info, rows, fitted, deviances, options.frequency, fit.n_jobs, dispersion
        )
