"""Intervals around a model's predictions."""

import numpy as np
from scipy.special import expit, logit

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._inference.coefficients import interval
from fastreg._inference.covariance import dense_chunks, row_kronecker, squared_lengths
from fastreg._inference.estimates import Estimates
from fastreg._inference.response import LinkResponse, Response


def _predictor_errors(
    estimates: Estimates, X: Features, noise: Array | float, n_jobs: int | None
) -> Array:
    """The standard error of each row's linear predictor plus noise of that variance, for one
    output; NaN where it has none."""

    def squares(matrix: Array) -> Array:
        return squared_lengths(X, estimates.centre, matrix[: estimates.width], n_jobs)

    variance = squares(estimates.factor)
    for directions in estimates.defects.values():
        variance[squares(directions) > variance] = np.nan
    if estimates.dependences.size:
        variance[estimates.breaks_dependence(X, n_jobs)] = np.nan
    variance += noise
    return np.sqrt(variance, out=variance)


def _probability_errors(
    estimates: Estimates, response: Response, X: Features, z: Array, n_jobs: int | None
) -> Array:
    """(rows, classes), by the delta method."""
    parts, outputs = [], estimates.outputs
    for some, centred in dense_chunks(X, estimates.centre, np.ones(len(z)), outputs):
        gradients = (
            np.hstack([row_kronecker(own[:outputs].T, centred), own[outputs:].T])
            for own in response.jacobian(z[some], estimates.extras)
        )
        parts.append(np.column_stack([estimates.errors(each)[0] for each in gradients]))
    return np.where(estimates.breaks_dependence(X, n_jobs)[:, None], np.nan, np.vstack(parts))


def mean_intervals(
    estimates: Estimates,
    response: Response,
    X: Features,
    z: Array,
    noise: Array | float,
    df: float,
    level: float,
    n_jobs: int | None,
) -> Array:
    """At the linear predictors z, whose variance `noise` is added to.

    The interval of a mean is that of its linear predictor, put through the link. That of a class's
    probability is symmetric in its log odds. So neither leaves its range, if the link does not.
    """
    with np.errstate(all="ignore"):
        if response == LinkResponse("identity") and len(z):
            return interval(z[:, 0], _predictor_errors(estimates, X, noise, n_jobs), df, level)
        means = response.means(z, estimates.extras)
        if not len(z):  # every row had a missing value
            return np.empty((*means.shape, 2) if means.shape[1] > 1 else (0, 2))
        if means.shape[1] > 1:
            errors = _probability_errors(estimates, response, X, z, n_jobs) / (means * (1 - means))
            return expit(interval(logit(means), errors, df, level))
        ends = interval(z[:, 0], _predictor_errors(estimates, X, noise, n_jobs), df, level)
        lower, upper = (response.means(end[:, None], estimates.extras) for end in ends.T)
    # The inverse link falls, and has a pole that an end may lie beyond.
    falls = response.jacobian(z[:1], estimates.extras)[0, 0, 0] < 0
    if falls:
        lower, upper = (
            np.where(upper > means, -np.inf, upper),
            np.where(lower < means, np.inf, lower),
        )
    return np.hstack([lower, upper])
