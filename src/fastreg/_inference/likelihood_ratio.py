"""The likelihood-ratio test of two nested models."""

import math

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.weights import read_weights
from fastreg._inference.absorbed import unexplained
from fastreg._inference.covariance import whiten
from fastreg._inference.estimates import BOUNDARY
from fastreg._inference.hypotheses import HypothesisTest, from_chi_square
from fastreg._inference.information import weighted_dot
from fastreg._inference.summary import Summary

_OUTSIDE_SPAN = 1e-8  # of a sum of squares: more than rounding, also that of float32 columns


def _require_comparable(small: Summary, large: Summary) -> None:
    for summary in small, large:
        if not isinstance(summary, Summary):
            raise TypeError(
                f"lr_test takes two summaries, not a {type(summary).__name__}. Pass what regress "
                "or model.summary(X, y) returns."
            )
        summary._require_errors("lr_test")
        if not summary._has_likelihood_ratio:
            raise ValueError(
                f"{summary._title} does not maximise a likelihood, so it has no lr_test. Test the "
                "added terms with the larger summary's test()."
            )
        if BOUNDARY in summary._estimates.fixed:
            raise ValueError(
                "A coefficient is on one of its bounds, where the likelihood ratio does not follow "
                "the usual distribution. Fit both models without bounds."
            )
        if summary.cov_type != "classical":
            raise ValueError(
                f"A likelihood-ratio test cannot allow for cov_type={summary.cov_type!r}. Test the "
                "added terms with the larger summary's test(), or use classical errors for both."
            )
    if (small.family, small.link) != (large.family, large.link):
        raise ValueError(
            f"lr_test needs one family and link, but has {small.family} with {small.link} and "
            f"{large.family} with {large.link}. Compare such models by their aic."
        )
    checksums = {small._rows_checksum(), large._rows_checksum()} - {None}
    if small.n_obs != large.n_obs or len(checksums) > 1:
        raise ValueError(
            f"The models were fitted to different rows, outcomes or weights ({small.n_obs:,.10g} "
            f"and {large.n_obs:,.10g} observations). If missing values are the cause, drop the "
            "rows that either model lacks, and fit both again."
        )


def _require_same_variance(small: Summary, large: Summary) -> None:
    """A Tweedie power, or a negative binomial dispersion that was given, is part of the family."""
    for name in "power", "dispersion":
        first, second = (getattr(s.model, "family_", {}).get(name) for s in (small, large))
        is_given = getattr(large.model, name, None) is not None
        if is_given and None not in (first, second) and first != second:
            raise ValueError(
                f"lr_test needs one {name} for both models, but has {first:g} and {second:g}. Fit "
                f"them with the same {name}, or compare them by their aic."
            )


def _contains(large: Summary, small: Summary) -> bool:
    """Whether the larger model's columns can give the smaller's fit. Stored summaries cannot tell,
    and are trusted."""
    if small._sample is None or large._sample is None:
        return True
    sample, own = large._read(None, outcome=False), small._read(None, outcome=False)
    if sample.X.matrix.shape[0] != own.X.matrix.shape[0]:  # one has rows without weight
        return True
    target, offset = small._predictors(own, None), large._read_offset(sample, None)
    target = target[:, 0] - (0 if offset is None else offset)
    weights = read_weights(sample.weights, len(target))
    if small.absorbed:  # rows that it dropped have no prediction
        weights = np.where(np.isnan(target), 0.0, 1.0 if weights is None else weights)
        target = np.nan_to_num(target)
    if large.absorbed:
        left = unexplained(Data(sample.X, target, weights), sample.effects, large.model.n_jobs)
        spread = target - np.average(target, weights=weights)
        return left <= _OUTSIDE_SPAN * weighted_dot(spread, spread, weights)
    intercept = large._has_intercept or bool(large._extra_names)
    if intercept:
        target -= np.average(target, weights=weights)
    explained = whiten(Data(sample.X, target), target, weights, intercept, large.model.n_jobs)[1]
    total, size = weighted_dot(target, target, weights), np.abs(small._estimates.values).max()
    return explained >= (1 - _OUTSIDE_SPAN) * total - large.n_obs * (1e-12 * size) ** 2


def lr_test(small: Summary, large: Summary) -> HypothesisTest:
    """The likelihood-ratio test of a model against a larger one that contains it.

    Where the dispersion is estimated, as for least squares, this is the F test of the deviances.
    Fits to different rows are refused.

    Parameters
    ----------
    small, large : Summary
        With classical errors, in either order. The larger must be able to give every fit that the
        smaller can.

    Returns
    -------
    HypothesisTest

    Examples
    --------
    >>> x, y = np.arange(6.0)[:, None], [1, 0, 2, 4, 9, 15]
    >>> line, curve = (fastreg.LinearRegression().fit(X, y).summary(X, y) for X in (x, x ** [1, 2]))
    >>> fastreg.lr_test(line, curve).p_value < 0.01
    True
    """
    _require_comparable(small, large)
    small, large = sorted([small, large], key=lambda summary: summary.n_parameters)
    _require_same_variance(small, large)
    df = large.n_parameters - small.n_parameters
    if math.isinf(large.df_test):
        gain = 2 * (large.log_likelihood - small.log_likelihood)
    else:
        with np.errstate(divide="ignore", invalid="ignore"):
            gain = np.divide(small.deviance - large.deviance, large.dispersion)
    if not df or gain < -_OUTSIDE_SPAN * large.n_obs or not _contains(large, small):
        raise ValueError(
            "Neither model contains the other with parameters to spare, so there is no "
            "likelihood-ratio test. Compare such models by their aic."
        )
    return from_chi_square("Test of the added terms", max(gain, 0), df, large.df_test)
