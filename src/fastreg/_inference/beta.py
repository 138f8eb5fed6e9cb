"""The summary of beta regression, whose precision is estimated with the coefficients."""

from typing import Any

import numpy as np
import scipy.linalg
from scipy.special import betaln, digamma, expit, logit, zeta

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.covariance import column_sums
from fastreg._inference.influence import Influence, row_influence
from fastreg._inference.information import Fit, Information, row_information
from fastreg._inference.likelihood import (
    fixed_scale_results,
    fixed_scale_unit,
    require_optimum,
)
from fastreg._inference.response import LinkResponse
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._inference.summarised import Summarised
from fastreg._inference.summary import Summary
from fastreg._inference.terms import Sample


def _log_density(y: Array, z: Array, precision: float) -> Array:
    a, b = precision * expit(z), precision * expit(-z)
    return (a - 1) * np.log(y) + (b - 1) * np.log1p(-y) - betaln(a, b)


def _information(rows: Data, fit: Fit, z: Array) -> Information:
    """The expected information. y is beta with the parameters a and b, whose sum is the precision.
    zeta(2, a) is the trigamma function."""
    (precision,), y, mean, rest = fit.extras, rows.y, expit(z), expit(-z)
    weights = rows.row_weights()
    a, b, gain = precision * mean, precision * rest, precision * mean * rest * (weights > 0)
    by_a, by_b = np.log(y) - digamma(a), np.log1p(-y) - digamma(b)
    by_precision = (mean * by_a + rest * by_b + digamma(precision)) * (weights > 0)
    second_a, second_b = zeta(2, a), zeta(2, b)
    gradients, curvature = gain * (by_a - by_b), gain * gain * (second_a + second_b)
    # At the precision that was fitted, the deviance is about 1 for each row.
    info = row_information(rows, fit, gradients, curvature, weights.sum(), z)

    mixed = gain * (mean * second_a - rest * second_b)
    values = np.column_stack([mixed, gradients]) * weights[:, None]
    sums = column_sums(rows.X, info.whitening.mean, values, fit.n_jobs, rows.weights)
    cross, total = sums @ info.whitening.basis
    own = weights @ (mean * mean * second_a + rest * rest * second_b - zeta(2, precision))
    # On whitened columns the information is [[I, cross], [cross', own]].
    inverse_factor = scipy.linalg.block_diag(np.eye(len(cross)), 0.0)
    inverse_factor[:, -1] = np.append(-cross, 1) / np.sqrt(own - cross @ cross)
    step = np.append(total, weights @ by_precision) @ inverse_factor
    return info._replace(
        inverse_factor=inverse_factor, extra_gradients=by_precision[:, None], decrement=step @ step
    )


def _squared_correlation(first: Array, second: Array, weights: Array | None) -> float:
    covariance = np.cov(first, second, aweights=weights)
    return float(covariance[0, 1] ** 2 / covariance[0, 0] / covariance[1, 1])


class BetaSummary(Summarised):
    """Its figures are those of R's betareg."""

    def _summary_rows(self: Any, sample: Sample, classes: list[Any] | None) -> Data:
        rows = self._data_for_fit(sample.X, sample.y, sample.weights)
        return rows.with_y(rows.y[:, 0].copy(), self._summary_offset(sample.offset, rows.count))

    def _summary_fit(self, rows: Data, classes: list[Any] | None) -> Fit:
        precision = float(vars(self)["precision_"])
        return super()._summary_fit(rows, classes)._replace(extras=(precision,))

    def _results(self, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
        z = rows.linear_predictor(fit.coef[0], fit.n_jobs)
        info = _information(rows, fit, z)
        densities = _log_density(rows.y, z, *fit.extras)
        figures = {
            "log_likelihood": float(np.sum(densities * rows.row_weights())),
            "_extra_names": ["precision"],
            "_figures": [("pseudo R²", _squared_correlation(z, logit(rows.y), rows.weights))],
        }
        info = info._replace(rank=info.rank + 1)  # for the precision
        return fixed_scale_results(info, rows, fit, options, family="beta", link="logit", **figures)

    def _response(self) -> LinkResponse:
        return LinkResponse("logit")

    def _influence(self, rows: Data, fit: Fit, summary: Summary) -> Influence:
        z = rows.linear_predictor(fit.coef[0], fit.n_jobs)
        info, frequency = _information(rows, fit, z), summary.weight_type != "precision"
        require_optimum(info, fit, fixed_scale_unit(rows))
        # A mean of y is not quite the best for that row, so the difference can be negative.
        saturated, own = (_log_density(rows.y, at, *fit.extras) for at in (logit(rows.y), z))
        deviances = 2 * np.abs(saturated - own)
        return row_influence(info, rows, expit(z), deviances, frequency, 1.0, None, fit.n_jobs)
