"""The information of a model with one linear predictor, from the second derivatives of its rows."""

from typing import NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.covariance import column_sums, squared_lengths, whiten
from fastreg._inference.estimates import NEGLIGIBLE_SHARE
from fastreg._inference.influence import Influence
from fastreg._inference.information import Fit, Information
from fastreg._inference.sandwich import FULL_LEVERAGE, row_gradients

# On whitened columns, one typical row among n gives a direction 1 / n of the largest curvature.
_NO_CURVATURE = 1e-10


class RowDerivatives(NamedTuple):
    """Of minus the loss, for a weight of 1. The extras must be in the predictor's unit."""

    gradients: Array  # by the linear predictor
    curvature: Array
    extra_gradients: Array  # (rows, extras)
    mixed: Array  # (rows, extras): the curvature by the predictor and each extra
    extra_curvature: Array  # (extras, extras), already weighted and summed over the rows


def joint_information(
    rows: Data, fit: Fit, derivatives: RowDerivatives, deviance: float, reason: str
) -> Information:
    """Directions in which the loss has no curvature become a defect, for that `reason`.

    The columns are whitened by the weights alone, so HC2 and HC3 do not apply.
    """
    weights = rows.row_weights()
    gradients, curvature, extra_gradients, mixed, extra_curvature = derivatives
    if rows.weights is not None:  # rows without weight may hold anything
        for values in derivatives[:4]:
            values[weights == 0] = 0
    whitening = whiten(rows, np.zeros(rows.count), rows.weights, fit.intercept, fit.n_jobs)[0]
    own = whitening.gram_factor(rows.X, weights * curvature, fit.n_jobs)[0]
    values = np.column_stack([gradients, mixed]) * weights[:, None]
    sums = column_sums(rows.X, whitening.mean, values, fit.n_jobs, rows.weights) @ whitening.basis
    hessian = np.block([[own @ own.T, sums[1:].T], [sums[1:], extra_curvature]])

    # An extra is like a column of ones, which is whitened by the root of the summed weight.
    units = np.append(np.ones(len(own)), np.full(len(extra_curvature), weights.sum() ** -0.5))
    sizes, axes = np.linalg.eigh(hessian * units * units[:, None])
    curved, axes = sizes > _NO_CURVATURE * sizes.max(initial=0), axes * units[:, None]
    inverse_factor = axes[:, curved] / np.sqrt(sizes[curved])
    step = np.append(sums[0], weights @ extra_gradients) @ inverse_factor
    info = Information(
        whitening,
        inverse_factor,
        gradients[:, None],
        curvature,
        decrement=step @ step,
        deviance=deviance,
        pearson=np.nan,
        rank=len(hessian),
        has_constant=whitening.spans_constant(rows.X, rows.weights, fit.n_jobs),
        defects={},
        extra_gradients=extra_gradients if extra_gradients.size else None,
    )
    if curved.all():
        return info
    error = np.median(sizes[curved]) ** -0.5 if curved.any() else 1.0
    flat = info.unwhitened(axes[:, ~curved]) * (error / NEGLIGIBLE_SHARE)
    return info._replace(defects={reason: flat})


def joint_influence(
    info: Information,
    rows: Data,
    fitted: Array,
    deviances: Array,
    frequency: bool,
    n_jobs: int | None,
    dispersion: float = 1.0,
) -> Influence:
    """By one Newton step without each row. `deviances` are for a weight of 1, and `dispersion` is
    what the inverse information is multiplied by to give the covariance, roughly."""
    assert info.inverse_factor is not None and info.curvature is not None
    precision = 1.0 if frequency or rows.weights is None else rows.weights
    whitening, factor = info.whitening, info.inverse_factor
    basis = info.unwhitened(factor)[: len(whitening.basis)]
    variance = squared_lengths(rows.X, whitening.mean, basis, n_jobs, rows.weights)
    leverage = np.minimum(precision * info.curvature * variance, 1)
    free = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
    steps = (part @ factor for _, part in row_gradients(info, rows, info.all_gradients))
    gain = precision**2 * np.concatenate([np.square(step).sum(axis=1) for step in steps]) / free
    signs, deviances = np.copysign(1, info.gradients[:, 0]), np.maximum(deviances, 0) * precision
    return Influence(
        fitted=fitted,
        leverage=leverage,
        deviance_residual=signs * np.sqrt(deviances),
        studentised_residual=signs * np.sqrt((deviances + gain) / dispersion),
        cooks_distance=gain / (free * dispersion * info.rank),
    )
