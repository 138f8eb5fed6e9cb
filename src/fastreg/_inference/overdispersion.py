"""Whether counts vary more than their family allows."""

import math

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._inference.information import Fit, Information
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS

_LEAST_DISPERSION = 1.25  # below it, the errors are too small by less than an eighth
_LEAST_EXCESS = 4  # standard deviations of Pearson's statistic, whose upper tail is long
# A variance below this adds no more to that deviation. Such rows seldom have an event at all, and
# a few thousand of them would otherwise hide any excess.
_LEAST_VARIANCE = 0.01

_REMEDIES = {
    "poisson": 'the family "quasipoisson" or "negative_binomial", or cov_type="HC1"',
    "binomial": 'the family "quasibinomial", or cov_type="HC1"',
}


def overdispersion_notes(
    family: Family, rows: Data, fit: Fit, options: ErrorOptions, info: Information
) -> list[str]:
    """A note for the table, if its classical errors are clearly too small. A y of only zeros and
    ones cannot be overdispersed."""
    df = options.n_obs - info.rank
    if family.name not in _REMEDIES or options.cov_type != "classical" or df < 1:
        return []
    if not info.pearson > _LEAST_DISPERSION * df or (rows.y.max() <= 1 and rows.is_binary()):
        return []
    mean = LINKS[family.link].mean(rows.linear_predictor(fit.coef[0], fit.n_jobs))
    variance = family.deviation(mean) ** 2
    repeats: Array | float = 1.0
    if rows.weights is not None:
        repeats = rows.weights if options.frequency else 1.0 * (rows.weights > 0)
        variance = variance if options.frequency else variance * rows.weights
    # A squared Pearson residual has a variance of at most 2 + 1 / that of the count.
    spread = math.sqrt(2 * df + np.sum(repeats / np.fmax(variance, _LEAST_VARIANCE)))
    if info.pearson - df < _LEAST_EXCESS * spread:
        return []
    dispersion = info.pearson / df
    return [
        f"The counts are overdispersed: they vary {dispersion:.3g} times as much as the "
        f"{family.name} family allows, so the true errors are about {math.sqrt(dispersion):.2g} "
        f"times these. Use {_REMEDIES[family.name]}."
    ]
