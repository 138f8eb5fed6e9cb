"""From a fitted model and its data to a `Summary`."""

import math
from typing import Any

import numpy as np

from fastreg._data.alignment import check_row_order
from fastreg._data.input import Array, read_labels, read_targets, read_weights
from fastreg._data.keys import read_keys, sort_keys
from fastreg._data.rows import Rows
from fastreg._engine import _core
from fastreg._inference.information import Information, one_score_information, softmax_information
from fastreg._inference.sandwich import clustered_root, robust_root
from fastreg._inference.summary import Summary
from fastreg._parameters import choice
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.family import Family

_COV_TYPES = ("classical", "HC0", "HC1", "HC2", "HC3", "cluster")


def _read_cov_type(cov_type: Any, clusters: Any) -> str:
    default = "classical" if clusters is None else "cluster"
    name = choice("cov_type", cov_type or default, _COV_TYPES)
    if (name == "cluster") != (clusters is not None):
        raise ValueError('clusters and cov_type="cluster" go together.')
    return name


def _read_weight_type(weight_type: Any, weights: Array | None) -> str | None:
    if weight_type is not None:
        weight_type = choice("weight_type", weight_type, ("frequency", "precision"))
    elif weights is not None and np.any(weights != np.rint(weights)):
        raise ValueError(
            'sample_weight is not whole numbers, so say what it means: weight_type="frequency" if '
            'a row stands for that many, or "precision" if its variance is divided by that much.'
        )
    return None if weights is None else weight_type or "frequency"


def _class_indices(model: Any, y: Any, rows: int, weights: Array | None) -> Array:
    labels, codes = read_labels(y, rows)
    places = {label: k for k, label in enumerate(model._labels().tolist())}
    table = np.array([places.get(label, -1) for label in labels.tolist()], np.float64)
    indices = table[codes.astype(np.intp)]
    if np.any((indices if weights is None else indices[weights > 0]) < 0):
        raise ValueError(f"y has a label that is not among the classes {list(places)}.")
    return np.maximum(indices, 0)


def _read_rows(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Rows:
    """For a classifier, y is the index of the class."""
    features = model._read_like_fit(X, sample_weight)
    rows = features.matrix.shape[0]
    weights = read_weights(sample_weight, rows)
    if hasattr(model, "classes_"):
        y = _class_indices(model, y, rows, weights)
    else:
        y = read_targets(np.ravel(y) if np.shape(y) == (rows, 1) else y, rows)
    if hasattr(model, "_read_offset"):
        offset = model._read_offset(offset, rows)
    elif offset is not None:
        raise ValueError(f"{type(model).__name__} takes no offset.")
    return Rows(features, y, weights, offset)


def _read_clusters(clusters: Any, rows: Rows, n_jobs: int | None) -> tuple[Array, int, int]:
    """Each row's cluster, how many there are, and how many have any weight."""
    if math.prod(getattr(clusters, "shape", ())[1:]) > 1:
        raise ValueError(
            "clusters has several columns, but there is no two-way clustering. Pass one column, or "
            "one label for each combination."
        )
    keys, codes = sort_keys(read_keys(clusters, rows.count, n_jobs, "clusters"), n_jobs, "clusters")
    counted = np.count_nonzero(np.bincount(codes, rows.weights))
    if counted < 2:
        raise ValueError("clusters must have at least two clusters with weight.")
    return codes, len(keys), int(counted)


def _differentiate(model: Any, family: Family | None, rows: Rows) -> tuple[Array, Information]:
    """Also gives a row of coefficients for each score that has estimates."""
    slopes, intercept = model._coefficients(rows.X.matrix.shape[1])
    coef = np.concatenate([intercept[:, None], slopes.reshape(len(intercept), -1)], axis=1)
    try:
        with np.errstate(all="ignore"):
            if family is None:
                return coef[1:] - coef[0], softmax_information(model, rows)
            if not family.is_linear:
                family.check_range(rows.y)
            info = one_score_information(model, family, rows, np.ascontiguousarray(coef[0]))
    except _core.NotFinite:
        raise rows.not_finite_error() from None
    if math.isinf(info.null_deviance) and math.isinf(info.pearson):
        raise rows.not_finite_error()
    return coef, info


def _require_optimum(model: Any, info: Information, unit: float) -> None:
    """`unit` is the deviance that a step of one standard error would gain."""
    if not info.decrement <= 1e-4 * unit + 1e-9 * info.deviance:
        held = " If positive=True holds a slope at zero, drop that column and refit."
        raise ValueError(
            "The model is not at the optimum for this data, so its standard errors would be wrong. "
            "Pass the X, y, sample_weight and offset that it was fitted with."
            + (held if getattr(model, "positive", False) else "")
        )


def _snapshot(model: Any) -> Any:
    """A shallow copy, which a later fit leaves alone. `copy.copy` is slow."""
    duplicate = object.__new__(type(model))
    duplicate.__dict__.update(model.__dict__)
    return duplicate


def summarise(
    model: Any,
    family: Family | None,
    rows: Rows,
    cov_type: str,
    clusters: Any,
    weight_type: str | None,
) -> Summary:
    """`family` is None for softmax."""
    coef, info = _differentiate(model, family, rows)
    weights, frequency = rows.weights, weight_type != "precision"
    n = rows.total_weight() if frequency or weights is None else float(np.count_nonzero(weights))
    scores, rank = len(coef), info.whitening.basis.shape[1]
    free, has_scale = n - scores * rank, family is not None and family.has_scale
    if free <= 0 and (has_scale or cov_type != "classical"):
        raise ValueError(
            f"{n:g} observations leave nothing to judge {scores * rank} coefficients by."
        )
    dispersion = info.pearson / free if has_scale else 1.0
    # Small weights shrink the decrement. An estimated dispersion shrinks with it; a fixed one not.
    unit = dispersion if has_scale or weights is None else min(1, weights.max())
    _require_optimum(model, info, unit)

    df = free
    if cov_type == "classical":
        root, factor = np.eye(rank) if info.root is None else info.root, dispersion
    elif cov_type == "cluster":
        codes, count, counted = _read_clusters(clusters, rows, model.n_jobs)
        root = clustered_root(info, rows, codes, count, model.n_jobs)
        factor, df = counted / (counted - 1) * (n - 1) / free, counted - 1
    else:
        root = robust_root(info, rows, frequency, cov_type, model.n_jobs)
        factor = n / free if cov_type == "HC1" else 1
    root = root * math.sqrt(factor)

    if family is None:
        likelihood = -info.deviance / 2
    else:
        scale = family.likelihood_scale(rows.y, weights, frequency, info.deviance, n)
        likelihood = family.log_likelihood(rows.y, weights, frequency, info.deviance, scale)
    first = 0 if model.fit_intercept else 1
    basis = info.whitening.uncentred(info.whitening.basis)[first:]
    spread = basis @ root.reshape(scores, rank, root.shape[1])
    return Summary(
        family="softmax" if family is None else family.name,
        link="logit" if family is None else family.link,
        terms=["intercept", *model.term_names_][first:],
        classes=model._labels().tolist() if hasattr(model, "classes_") else None,
        coef=coef[:, first:] if scores > 1 else coef[0, first:],
        aliased=info.aliased[first:],
        cov_type=cov_type,
        weight_type=weight_type,
        n_obs=n,
        df_resid=free,
        df_test=df if has_scale else math.inf,
        deviance=info.deviance,
        null_deviance=info.null_deviance,
        log_likelihood=likelihood,
        dispersion=dispersion,
        n_parameters=scores * rank + has_scale,
        _spread=spread.reshape(scores * len(basis), root.shape[1]),
        _model=_snapshot(model),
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
        family, cov_type = self._summary_family(), _read_cov_type(cov_type, clusters)
        check_row_order(X, y=y, sample_weight=sample_weight, offset=offset, clusters=clusters)
        rows = _read_rows(self, X, y, sample_weight, offset)
        weight_type = _read_weight_type(weight_type, rows.weights)
        return summarise(self, family, rows, cov_type, clusters, weight_type)


class LeastSquaresSummary(Summarised):
    coef_: Any

    def _summary_family(self) -> Family:
        if np.ndim(self.coef_) > 1 and len(self.coef_) > 1:
            raise ValueError("A summary describes one target. Fit each column of y apart.")
        return LEAST_SQUARES
