"""How much each row decides a fit: leverage, residuals and Cook's distance, as R defines them."""

from dataclasses import dataclass, fields
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.estimates import BOUNDARY
from fastreg._inference.information import (
    Fit,
    Information,
    softmax_information,
    softmax_logs,
)
from fastreg._inference.results import Results
from fastreg._inference.sandwich import FULL_LEVERAGE, leverages, softmax_leverages
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS


@dataclass(frozen=True, eq=False)
class Influence:
    """What `Summary.influence` returns, with an entry for each row of the data.

    A row that the fit did not use is NaN. With frequency weights, the figures are those of one of
    the repeats. They do not depend on `cov_type`.

    Attributes
    ----------
    fitted : ndarray
        The predicted mean. For softmax, the probability of the row's own class.
    leverage : ndarray
        The diagonal of the hat matrix. It sums to the number of coefficients. This and the last two
        are NaN for a row whose mean is on the boundary of its range.
    deviance_residual : ndarray
        The square root of the row's part of the deviance, with the sign of y less its mean.
    studentised_residual : ndarray
        The residual in standard errors of a fit without that row: exact for least squares, and
        otherwise after one Newton step. NaN at a leverage of 1.
    cooks_distance : ndarray
        How far the coefficients move without that row, as a squared distance in standard errors,
        over their number. NaN at a leverage of 1.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [10]], [2, 3, 5, 6]
    >>> fastreg.LinearRegression().fit(X, y).summary(X, y).influence().leverage.round(2)
    array([0.43, 0.33, 0.27, 0.97])
    """

    fitted: Array
    leverage: Array
    deviance_residual: Array
    studentised_residual: Array
    cooks_distance: Array

    def _columns(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A "pandas", "polars" or "pyarrow" table, with a row for each row of the data."""
        return nw.from_dict(self._columns(), backend=backend).to_native()


def _precisions(rows: Data, frequency: bool) -> Array | float:
    return 1.0 if frequency or rows.weights is None else rows.weights


def row_influence(
    info: Information,
    rows: Data,
    mean: Array,
    deviances: Array,
    frequency: bool,
    dispersion: float,
    df_resid: float | None,
    n_jobs: int | None,
) -> Influence:
    """For one output. `deviances` are for a weight of 1. `df_resid` is None if the scale is not
    estimated from the residuals."""
    precision, leverage = _precisions(rows, frequency), leverages(info, rows, frequency, n_jobs)
    free = np.where(leverage > FULL_LEVERAGE, np.nan, 1 - leverage)
    deviances, signs = np.maximum(deviances, 0) * precision, np.sign(rows.y - mean)
    pearson = info.gradients[:, 0] ** 2 * precision
    if info.curvature is not None:
        pearson /= np.maximum(info.curvature, 5e-324)
    scale: Array | float = 1.0
    if df_resid is not None:
        scale = np.maximum(info.deviance - deviances / free, 0) / (df_resid - 1 or np.nan)
    return Influence(
        fitted=mean,
        leverage=leverage,
        deviance_residual=signs * np.sqrt(deviances),
        studentised_residual=signs * np.sqrt((deviances + pearson * leverage / free) / scale),
        cooks_distance=pearson * leverage / (free * free * dispersion * info.rank),
    )


def family_influence(
    family: Family, rows: Data, fit: Fit, info: Information, frequency: bool, results: Results
) -> Influence:
    z, dispersion = rows.linear_predictor(fit.coef[0], fit.n_jobs), results.dispersion
    mean, deviances = LINKS[family.link].mean(z), family.unit_deviance(rows.y, z)
    df = results.df_resid if family.has_scale else None
    found = row_influence(info, rows, mean, deviances, frequency, dispersion, df, fit.n_jobs)
    if BOUNDARY in info.defects:  # there a row has infinite curvature
        fixed = family.rows_at_ends(rows, z)[1]
        for column in found.leverage, found.studentised_residual, found.cooks_distance:
            column[fixed] = np.nan
    return found


def softmax_influence(rows: Data, fit: Fit, frequency: bool) -> Influence:
    """A row's leverage is the trace of its block of the hat matrix. Residuals have no sign."""
    info, precision = softmax_information(rows, fit), _precisions(rows, frequency)
    own = softmax_logs(rows, fit)[np.arange(rows.count), rows.y.astype(np.intp)]
    gradients = info.gradients * np.reshape(precision, (-1, 1))
    leverage, gain, distance = np.empty((3, rows.count))
    for some, block in softmax_leverages(info, rows, None if frequency else rows.weights):
        corrected = block.corrected(gradients[some], 2)
        move = np.einsum("ijk,ik->ij", block.covariance, corrected)
        leverage[some] = block.eigenvalues.sum(axis=1)
        gain[some] = np.einsum("ij,ij->i", move, gradients[some])
        distance[some] = np.einsum("ij,ij->i", move, corrected)
    deviances = -2 * own * precision
    return Influence(
        np.exp(own), leverage, np.sqrt(deviances), np.sqrt(deviances + gain), distance / info.rank
    )
