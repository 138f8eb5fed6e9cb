"""From a fitted model and its data to a `Summary`."""

import copy
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
from scipy.special import xlogy

from fastreg import _core
from fastreg._covariance import (
    Whitening,
    invert_root,
    leverage_corrected,
    sandwich_filling,
    softmax_corrected,
    softmax_information,
    whiten,
)
from fastreg._families import LINKS, Family
from fastreg._glm_fit import null_deviance
from fastreg._input import (
    Array,
    Features,
    not_finite_error,
    read_labels,
    read_targets,
    read_weights,
)
from fastreg._likelihood import log_likelihood
from fastreg._parameters import choice
from fastreg._rows import Rows
from fastreg._runtime import new_run
from fastreg._summary import Summary

_COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


class _Sample(NamedTuple):
    X: Features
    y: Array  # for a classifier, the index of the class
    weights: Array | None
    offset: Array | None
    frequency: bool
    n: float


class _Information(NamedTuple):
    """The fit's derivatives, on columns whitened by the curvature or, for softmax, the weights."""

    whitening: Whitening
    aliased: Array
    root: Array | None  # of the inverse information; None for the identity
    slopes: Array  # (rows, scores), for a weight of 1
    curvature: Array | None  # the same; for softmax, the probabilities that make it
    decrement: float  # the deviance that a Newton step would gain
    deviance: float
    null_deviance: float
    pearson: float


def _one_score(model: Any, family: Family, sample: _Sample, coef: Array) -> _Information:
    X, y, weights, offset, *_ = sample
    intercept, n_jobs = bool(model.fit_intercept), model.n_jobs
    slopes_only = np.ascontiguousarray(coef[0, 1:])
    z = _core.predict(new_run(n_jobs), X.design, slopes_only, coef[0, :1], "scores")[:, 0]
    z = z if offset is None else z + offset
    counted = slice(None) if weights is None else weights > 0
    with np.errstate(all="ignore"):
        if family[:2] == ("gaussian", "identity"):
            working = slopes = y - z
            curvature, rounding = None, 1e-14 * np.abs(y[counted]).max()
        else:
            mean = _core.predict_linked(
                new_run(n_jobs), _core.dense_design(z[:, None]), np.ones(1), 0, None, family.link
            )
            gain, spread = LINKS[family.link].mean_slope(z), family.deviation(mean)
            # A row whose mean has rounded to the end of its range carries no information.
            live = (spread > 0) & (gain != 0) & (True if weights is None else weights > 0)
            working = np.where(live, (y - mean) / gain, 0)
            curvature = np.where(live, (gain / spread) ** 2, 0)
            rounding = 1e-14 * np.abs(z[counted]).max()
            slopes = working * curvature
    full = weights if curvature is None else curvature if weights is None else curvature * weights
    if weights is not None:
        working, slopes = working * (weights > 0), slopes * (weights > 0)
    whitening, decrement, aliased = whiten(X, working, full, intercept, n_jobs)
    pearson = float(np.einsum("i,i", working, slopes if weights is None else slopes * weights))

    # Coefficients rounded to float64 miss the optimum by the rounding of their largest term.
    rounding += 1e-15 * np.abs(coef[0] * np.r_[1, whitening.mean]).sum()
    decrement -= rounding**2 * (len(y) if full is None else full.sum())
    total, given = len(y) if weights is None else weights.sum(), Rows(X, y, weights, offset)
    deviance = (
        pearson if curvature is None else total * family.mean_deviance(given, coef[0], n_jobs)
    )
    if intercept:
        null = null_deviance(family, given, n_jobs)
    else:
        null = family.mean_deviance(given, np.zeros(coef.size), n_jobs)
    return _Information(
        whitening,
        aliased,
        None,
        slopes[:, None],
        curvature,
        decrement,
        deviance,
        total * null,
        pearson,
    )


def _softmax(model: Any, sample: _Sample) -> _Information:
    X, y, rows = sample.X, sample.y.astype(np.intp), len(sample.y)
    weights = np.ones(rows) if sample.weights is None else sample.weights
    logs = model.predict_log_proba(X)
    p, classes = np.exp(logs[:, 1:]), logs.shape[1]
    slopes = (y[:, None] == np.arange(1, classes)) - p
    whitening, _, aliased = whiten(
        X, np.zeros(rows), sample.weights, bool(model.fit_intercept), model.n_jobs
    )
    hessian, gradient = softmax_information(X, whitening, p, slopes, weights)
    root = invert_root(scipy.linalg.cholesky(hessian))[1]
    totals = np.bincount(y, weights, classes)
    shares = totals / totals.sum() if model.fit_intercept else 1 / classes
    deviance, null = -2 * weights @ logs[np.arange(rows), y], -2 * xlogy(totals, shares).sum()
    decrement = np.sum((gradient @ root) ** 2)
    return _Information(whitening, aliased, root, slopes, p, decrement, deviance, null, math.nan)


def _read_sample(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, weight_type: Any
) -> _Sample:
    features = model._read_like_fit(X, sample_weight)
    rows = features.matrix.shape[0]
    weights = read_weights(sample_weight, rows)
    if hasattr(model, "classes_"):
        labels, codes = read_labels(y, rows)
        places = {label: k for k, label in enumerate(model._labels().tolist())}
        y = np.array([places.get(label, -1.0) for label in labels.tolist()], float)[
            codes.astype(np.intp)
        ]
        if np.any((y if weights is None else y[weights > 0]) < 0):
            raise ValueError(f"y has a label that is not among the classes {list(places)}.")
        y = np.maximum(y, 0)
    else:
        y = read_targets(np.ravel(y) if np.shape(y) == (rows, 1) else y, rows)
    if hasattr(model, "_read_offset"):
        offset = model._read_offset(offset, rows)
    elif offset is not None:
        raise ValueError(f"{type(model).__name__} takes no offset.")

    if weight_type is None and weights is not None and np.any(weights != np.rint(weights)):
        raise ValueError(
            'sample_weight is not whole numbers, so say what it means: weight_type="frequency" if '
            'a row stands for that many, or "precision" if its variance is divided by that much.'
        )
    frequency = (
        weight_type is None
        or choice("weight_type", weight_type, ("frequency", "precision")) == "frequency"
    )
    n = rows if weights is None else weights.sum() if frequency else np.count_nonzero(weights)
    return _Sample(features, y, weights, offset, frequency, float(n))


def _read_clusters(clusters: Any, sample: _Sample) -> tuple[Array, int]:
    """Each row's cluster, and how many have any weight."""
    try:
        codes = read_labels(clusters, len(sample.y))[1].astype(np.intp)
    except ValueError as error:
        raise ValueError(f"clusters must hold a label for each row, as y would: {error}") from None
    count = np.count_nonzero(np.bincount(codes, sample.weights))
    if count < 2:
        raise ValueError("clusters must have at least two clusters with weight.")
    return codes, int(count)


def _robust_root(
    info: _Information, sample: _Sample, cov_type: str, clusters: Array | None
) -> Array:
    """A root of the sandwich covariance, on the whitened columns."""
    weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
    counts, precision = weights, np.ones(len(weights))
    if not sample.frequency:
        counts, precision = np.sign(weights), weights
    slopes, power = info.slopes * precision[:, None], {"HC2": 1, "HC3": 2}.get(cov_type)
    correct, curvature = None, 1.0 if info.curvature is None else info.curvature
    if power and info.root is None:
        correct = partial(leverage_corrected, slopes, curvature * precision, power)
    elif power and info.root is not None:
        correct = partial(
            softmax_corrected, slopes, np.asarray(curvature), precision, info.root, power
        )
    filling = sandwich_filling(sample.X, info.whitening, slopes, counts, correct, clusters)
    values, vectors = scipy.linalg.eigh(filling)
    root = vectors * np.sqrt(np.maximum(values, 0))
    return root if info.root is None else info.root @ (info.root.T @ root)


def summarise(
    model: Any,
    family: Family | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    offset: Any,
    cov_type: Any,
    clusters: Any,
    weight_type: Any,
) -> Summary:
    """`family` is None for softmax."""
    cov_type = choice(
        "cov_type", cov_type or ("classical" if clusters is None else "cluster"), _COV_TYPES
    )
    if (cov_type == "cluster") != (clusters is not None):
        raise ValueError('clusters and cov_type="cluster" go together.')
    sample = _read_sample(model, X, y, sample_weight, offset, weight_type)
    model._coefficients(sample.X.matrix.shape[1])  # refuses a coef_ of another width
    coef = model._stacked()
    try:
        with np.errstate(over="ignore", invalid="ignore"):
            if family is None:
                info, coef = _softmax(model, sample), coef[1:] - coef[0]
            else:
                family.check_range(sample.y)
                info = _one_score(model, family, sample, coef)
        if math.isinf(info.null_deviance) and math.isinf(info.pearson):
            raise _core.NotFinite
    except _core.NotFinite:
        raise not_finite_error(sample.X, sample.y) from None

    n, scores, rank = sample.n, len(coef), info.whitening.basis.shape[1]
    free, has_scale = n - scores * rank, family is not None and family.has_scale
    if free <= 0 and (has_scale or cov_type != "classical"):
        raise ValueError(
            f"{n:g} observations leave nothing to judge {scores * rank} coefficients by."
        )
    dispersion = info.pearson / free if has_scale else 1.0
    # Small weights shrink the decrement. An estimated dispersion shrinks with it; a fixed one not.
    unit = dispersion if has_scale or sample.weights is None else min(1, sample.weights.max())
    if not info.decrement <= 1e-4 * unit + 1e-9 * info.deviance:
        raise ValueError(
            "The model is not at the optimum for this data, so its standard errors would be wrong. "
            "Pass the X, y, sample_weight and offset that it was fitted with."
            + " If positive=True holds a slope at zero, drop that column and refit."
            * bool(getattr(model, "positive", False))
        )

    df = free if has_scale else math.inf
    if cov_type == "classical":
        root = np.sqrt(dispersion) * (np.eye(rank) if info.root is None else info.root)
    elif cov_type == "cluster":
        codes, count = _read_clusters(clusters, sample)
        root = _robust_root(info, sample, cov_type, codes) * math.sqrt(
            count / (count - 1) * (n - 1) / free
        )
        df = count - 1 if has_scale else df
    else:
        root = _robust_root(info, sample, cov_type, None) * math.sqrt(
            n / free if cov_type == "HC1" else 1
        )

    likelihood = -info.deviance / 2
    if family is not None:
        likelihood = log_likelihood(
            family, sample.y, sample.weights, sample.frequency, info.deviance, n
        )
    first, basis = 0 if model.fit_intercept else 1, info.whitening.uncentred(info.whitening.basis)
    spread = np.vstack(
        [np.einsum("jr,rs->js", basis[first:], part) for part in np.split(root, scores)]
    )
    shape = (scores, -1) if scores > 1 else (-1,)
    return Summary(
        family="softmax" if family is None else family.name,
        link="logit" if family is None else family.link,
        terms=["intercept", *model.term_names_][first:],
        classes=model._labels().tolist() if hasattr(model, "classes_") else None,
        coef=coef[:, first:].reshape(shape),
        aliased=info.aliased[first:],
        cov_type=cov_type,
        weight_type=None
        if sample.weights is None
        else "frequency"
        if sample.frequency
        else "precision",
        n_obs=n,
        df_resid=free,
        df_test=df,
        deviance=info.deviance,
        null_deviance=info.null_deviance,
        log_likelihood=likelihood,
        dispersion=dispersion,
        n_parameters=scores * rank + has_scale,
        _spread=spread,
        _model=copy.copy(model),
        _whitening=info.whitening,
        _root=root,
    )


class Summarised:
    """Gives a linear model its `summary`."""

    def _summary_family(self) -> Family | None:
        """The model's family, or None for softmax. Raises if the fit has no valid summary."""
        raise NotImplementedError

    def summary(
        self: Any,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        cov_type: str | None = None,
        clusters: Any = None,
        weight_type: str | None = None,
    ) -> Summary:
        """Standard errors, tests and measures of fit, for a model without a penalty.

        Parameters
        ----------
        X, y, sample_weight, offset
            What the model was fitted with. Other data is refused.
        cov_type : str, optional
            "classical", "HC0", "HC1", "HC2", "HC3" or "cluster". By default classical, or
            clustered if there are `clusters`.
        clusters : array of shape (n_samples,), optional
            A label for each row; rows that share one may be correlated.
        weight_type : "frequency" or "precision", optional
            Whether a row stands for that many rows, or has its variance divided by that much.
            Whole numbers default to frequency; other weights require the choice.

        Returns
        -------
        Summary
        """
        self._require_fitted()
        if self._is_penalised():
            refit = "LogisticRegression(C=np.inf)" if hasattr(self, "classes_") else "alpha=0"
            raise ValueError(
                "This fit is penalised, so its coefficients are biased and p-values would mislead. "
                f"Refit with {refit} for a summary."
            )
        if not getattr(self, "converged_", True):
            raise ValueError(
                "The fit warned that it did not reach an optimum, so it has no summary."
            )
        return summarise(
            self,
            self._summary_family(),
            X,
            y,
            sample_weight,
            offset,
            cov_type,
            clusters,
            weight_type,
        )


class LeastSquaresSummary(Summarised):
    coef_: Any

    def _summary_family(self) -> Family:
        if len(np.atleast_2d(self.coef_)) > 1:
            raise ValueError("A summary describes one target. Fit each column of y apart.")
        return Family("gaussian", "identity", 0.0)
