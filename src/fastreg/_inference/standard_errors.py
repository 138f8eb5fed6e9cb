"""From a fit's information and the user's choice of standard errors to its `Estimates`."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from fastreg._data.dataset import Data
from fastreg._data.keys import key_labels, read_key_columns, sort_keys
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._inference import sandwich
from fastreg._inference.covariance import input_rounding
from fastreg._inference.estimates import (
    ALIASED,
    BOUNDARY,
    LEVERAGE,
    NEGLIGIBLE_SHARE,
    ZERO_ERROR,
    Estimates,
)
from fastreg._inference.information import Fit, Information
from fastreg._parameters import choice, integer

COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")
_VARIANCE_ROUNDING = 1e-13  # of a sandwich, relative to its mean variance


class ErrorOptions(NamedTuple):
    """The user's choice of standard errors, checked against the rows."""

    cov_type: str
    weight_type: str | None  # None without weights
    n_obs: float
    cluster_codes: list[Array]  # for each cluster variable, each row's cluster
    clusters: dict[str, int]  # for each, by its name, how many clusters have weight
    lags: int | None

    @property
    def frequency(self) -> bool:
        """Whether any weights count repeats."""
        return self.weight_type != "precision"

    def test_freedom(self, df_resid: float) -> float:
        """The degrees of freedom of Student's t."""
        return min(self.clusters.values()) - 1 if self.clusters else df_resid


def read_weight_type(weight_type: Any, weights: Array | None) -> str | None:
    if weight_type is not None:
        weight_type = choice("weight_type", weight_type, ("frequency", "precision"))
    elif weights is not None and np.any((weights != 0) & (weights != 1)):
        raise ValueError(
            'The standard errors depend on what the weights mean. Pass weight_type="frequency" if '
            'a row stands for that many identical rows, or weight_type="precision" if it is an '
            "average or a proportion of that many, so that its variance is divided by its weight. "
            'For survey weights, pass weight_type="precision" and cov_type="HC1".'
        )
    return None if weights is None else weight_type or "frequency"


def _cluster_names(clusters: Any, count: int) -> list[str]:
    labels = key_labels(clusters)
    if labels is None:
        columns = clusters if isinstance(clusters, (list, tuple)) else [clusters]
        labels = [getattr(column, "name", None) for column in columns[:count]]
    if len(set(labels) - {None, ""}) == count:
        return list(map(str, labels))
    return [""] if count == 1 else [f"variable {k + 1}" for k in range(count)]


def _count_clusters(codes: Array, weights: Array | None) -> int:
    """Those that have weight. Every code from 0 to the largest has a row."""
    if weights is None:
        return int(codes.max()) + 1
    return int(np.count_nonzero(np.bincount(codes, weights)))


def _read_clusters(
    clusters: Any, rows: Data, n_jobs: int | None
) -> tuple[list[Array], dict[str, int]]:
    columns = read_key_columns(clusters, rows.count, n_jobs, "clusters")
    codes = [sort_keys(keys, n_jobs, "clusters")[1] for keys in columns]
    counts = [_count_clusters(each, rows.weights) for each in codes]
    if min(counts) < 2:
        raise ValueError("Each column of clusters must have at least two clusters with weight.")
    return codes, dict(zip(_cluster_names(clusters, len(codes)), counts, strict=True))


def _read_lags(lags: Any, rows: Data, weight_type: str | None, n: float) -> int:
    weights = rows.weights
    if weights is not None and weight_type == "frequency" and n != np.count_nonzero(weights):
        raise ValueError(
            'cov_type="HAC" takes each row as one moment in time, so its weights cannot be '
            'frequencies. Pass weight_type="precision".'
        )
    if lags is None:
        return min(int(4 * (n / 100) ** (2 / 9)), int(n) - 1)  # Newey and West's rule
    if (lags := integer("lags", lags, 0)) >= n:
        raise ValueError(f"lags is {lags}, but must be less than the {n:g} observations.")
    return lags


def read_error_options(
    rows: Data,
    n_jobs: int | None,
    cov_type: Any = None,
    clusters: Any = None,
    weight_type: Any = None,
    lags: Any = None,
    cov_types: tuple[str, ...] = COV_TYPES,
) -> ErrorOptions:
    """`cov_types` are those that the model offers, its default first."""
    default = "cluster" if clusters is not None else cov_types[0] if lags is None else "HAC"
    cov_type = choice("cov_type", cov_type or default, cov_types)
    if (cov_type == "cluster") != (clusters is not None):
        raise ValueError('clusters and cov_type="cluster" go together.')
    if lags is not None and cov_type != "HAC":
        raise ValueError('lags and cov_type="HAC" go together.')
    weight_type = read_weight_type(weight_type, rows.weights)
    n = rows.total_weight()
    if weight_type == "precision" and rows.weights is not None:
        n = float(np.count_nonzero(rows.weights))
    codes, counts = ([], {}) if clusters is None else _read_clusters(clusters, rows, n_jobs)
    lags = _read_lags(lags, rows, weight_type, n) if cov_type == "HAC" else None
    return ErrorOptions(cov_type, weight_type, n, codes, counts, lags)


def _sandwich(
    info: Information, rows: Data, options: ErrorOptions, df_resid: float, n_jobs: int | None
) -> tuple[sandwich.Sandwich, float]:
    """Also gives its correction for small samples."""
    n, cov_type = options.n_obs, options.cov_type
    if cov_type == "cluster":
        fewest = min(options.clusters.values())
        correction = fewest / (fewest - 1) * (n - 1) / df_resid
        return sandwich.clustered(info, rows, options.cluster_codes, n_jobs), correction
    if options.lags is not None:
        return sandwich.newey_west(info, rows, options.lags, n_jobs), n / df_resid
    found = sandwich.unequal_variances(info, rows, options.frequency, cov_type, n_jobs)
    return found, n / df_resid if cov_type == "HC1" else 1


def nil_variance(decrement: Any, typical: Any) -> Any:
    """The robust variance, on whitened columns, below which it is zero by construction. Gradients
    that cancel at the optimum leave at most the decrement at the fit's estimates."""
    return 4 * decrement + _VARIANCE_ROUNDING * typical


def _exceeds(factor: Array, variance: float) -> bool:
    """Whether the covariance with this factor has more than that variance in every direction."""
    rest = factor.dot(factor.T)
    diagonal = rest.ravel()[:: len(rest) + 1]
    diagonal -= variance
    return not rest.size or scipy.linalg.lapack.dpotrf(rest)[1] == 0


def _fixed_parameters(info: Information, fit: Fit) -> dict[str, Array]:
    fixed = {}
    if len(dependent := info.whitening.dependent):
        starts = np.arange(1, fit.coef.size, fit.coef.shape[1])
        fixed[ALIASED] = np.add.outer(starts, dependent).ravel()
    if fit.on_bound is not None:
        fixed[BOUNDARY] = 1 + np.flatnonzero(fit.on_bound)
    return fixed


def estimate(
    info: Information,
    rows: Data,
    fit: Fit,
    options: ErrorOptions,
    dispersion: float,
    df_resid: float,
) -> tuple[Estimates, list[str]]:
    """Also gives any notes for the table. `df_resid` is n - K in the sandwich's correction."""
    whitening, inverse, notes = info.whitening, info.inverse_factor, []
    classical = whitening.basis if inverse is None else info.unwhitened(inverse)
    defects: dict[str, Array] = {}
    if options.cov_type == "classical":
        scale = math.sqrt(dispersion)
        factor = classical * scale
    else:
        found, correction = _sandwich(info, rows, options, df_resid, fit.n_jobs)
        factor = info.unwhitened(found.factor * math.sqrt(correction))
        variance = max(info.deviance, 0) / options.n_obs
        scale = math.sqrt(variance or 1)
        typical = max(
            variance,
            _core.dot(found.factor, found.factor) / max(info.rank, 1) if inverse is None else 0,
        )
        nil = nil_variance(info.decrement, typical) * correction
        if inverse is not None or not _exceeds(found.factor, nil / correction):
            defects[ZERO_ERROR] = classical * math.sqrt(nil or 1e-300)
        if found.undefined is not None:
            defects[LEVERAGE] = info.unwhitened(found.undefined) * (scale / NEGLIGIBLE_SHARE)
        if found.repaired:
            notes.append(
                "The multiway covariance had negative eigenvalues, which were set to zero. That is "
                "a sign of too few clusters for so many terms."
            )
    if BOUNDARY in info.defects:
        notes.append(
            "Some rows have a fitted mean on the boundary of its range. The errors come from the "
            "other rows, and are approximate."
        )
    values = whitening.without_dependent(fit.coef)
    estimates = Estimates(
        values=np.append(values, fit.extras) if fit.extras else values.ravel(),
        factor=factor,
        centre=whitening.mean,
        outputs=len(fit.coef),
        fixed=_fixed_parameters(info, fit),
        defects=defects | {reason: d * (scale or 1) for reason, d in info.defects.items()},
        dependences=whitening.dependences(),
        rounding=input_rounding(rows.X),
    )
    return estimates, notes
