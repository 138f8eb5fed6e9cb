"""The summary of ordinal regression, from the observed information."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.levels import written
from fastreg._data.vectors import Array, as_list
from fastreg._inference.estimates import NO_ERRORS, SEPARATED, Estimates
from fastreg._inference.influence import Influence
from fastreg._inference.information import Fit, Information, weighted_dot
from fastreg._inference.joint import RowDerivatives, joint_influence, joint_information
from fastreg._inference.likelihood import (
    class_null_deviance,
    class_results,
    fixed_scale_unit,
    require_optimum,
)
from fastreg._inference.response import STEP, ColumnSums
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._inference.summarised import Summarised
from fastreg._inference.summary import Summary
from fastreg._problem.links import LINKS
from fastreg._problem.ordinal import class_probabilities, log_density_derivative, mass_between


def _threshold_moves(count: int) -> Array:
    """(classes, thresholds): raising one moves probability down from the class above it."""
    return np.eye(count + 1, count) - np.eye(count + 1, count, -1)


class OrdinalResponse(NamedTuple):
    """The extras are the thresholds."""

    link: str

    def means(self, z: Array, extras: Array) -> Array:
        return class_probabilities(self.link, z[:, 0], extras)

    def jacobian(self, z: Array, extras: Array) -> Array:
        densities = LINKS[self.link].mean_derivative(extras[:, None] - z[:, 0])
        by_thresholds = _threshold_moves(len(extras))[:, :, None] * densities
        return np.concatenate([-by_thresholds.sum(axis=1, keepdims=True), by_thresholds], axis=1)

    def summed_gradient(self, z: Array, extras: Array, sums: ColumnSums) -> Array:
        totals = sums(LINKS[self.link].mean_derivative(extras[:, None] - z[:, 0]).T)
        moves = _threshold_moves(len(extras))
        return np.hstack([-moves @ totals, moves * totals[:, 0]])

    def step(self, z: Array) -> float:
        return STEP


def _edges(rows: Data, fit: Fit) -> tuple[Array, Array]:
    """The thresholds below and above each row's class, less its linear predictor."""
    z, y = rows.linear_predictor(fit.coef[0], fit.n_jobs), rows.y.astype(np.intp)
    thresholds = np.array([-np.inf, 0, *fit.extras, np.inf])
    return thresholds[y] - z, thresholds[y + 1] - z


def _deviances(rows: Data, probabilities: Array) -> Array:
    deviances = -2 * np.log(probabilities)
    return deviances if rows.weights is None else np.where(rows.weights > 0, deviances, 0)


def _information(link: str, rows: Data, fit: Fit) -> tuple[Information, Array]:
    """Also gives the probability of each row's own class."""
    edges, y, count = _edges(rows, fit), rows.y.astype(np.intp), len(fit.extras) + 1
    own = mass_between(link, *edges)
    counted = True if rows.weights is None else rows.weights > 0
    first, second = [], []  # the derivatives of log(own) by each edge, the second negated
    for sign, edge in zip((-1, 1), edges, strict=True):
        finite = np.isfinite(edge) & counted
        first.append(np.where(finite, sign * LINKS[link].mean_derivative(edge) / own, 0))
        bend = np.where(first[-1] != 0, log_density_derivative(link, edge), 0)
        second.append(first[-1] * (first[-1] - bend))
    both = first[0] * first[1]

    def by_extras(lower: Array, upper: Array) -> Array:
        result = np.zeros((rows.count, count + 2))
        result[np.arange(rows.count), y], result[np.arange(rows.count), y + 1] = lower, upper
        return result[:, 2:-1]

    def by_class(values: Array) -> Array:
        return np.bincount(y, values if rows.weights is None else values * rows.weights, count + 1)

    beside = np.diag(by_class(both)[1:-1], 1)
    tridiagonal = np.diag(by_class(second[0])[1:] + by_class(second[1])[:-1]) + beside + beside.T
    derivatives = RowDerivatives(
        gradients=-(first[0] + first[1]),
        curvature=np.maximum(second[0] + second[1] + 2 * both, 0),
        extra_gradients=by_extras(*first),
        mixed=-by_extras(second[0] + both, second[1] + both),
        extra_curvature=tridiagonal[1:, 1:],
    )
    deviance = weighted_dot(np.ones(rows.count), _deviances(rows, own), rows.weights)
    info = joint_information(rows, fit, derivatives, deviance, SEPARATED)
    require_optimum(info, fit, fixed_scale_unit(rows))
    return info, own


def _with_thresholds(estimates: Estimates) -> Estimates:
    """From an intercept and the distances from the first threshold, to the thresholds alone."""
    width, centre = estimates.width, estimates.centre

    def moved(parameters: Array, intercept: Array, level: Array) -> Array:
        thresholds = np.vstack([0 * intercept, parameters[width:]]) - intercept
        return np.vstack([level, parameters[1:width], thresholds])

    def directions(matrix: Array) -> Array:
        return moved(matrix, estimates.uncentred(matrix)[0], centre @ matrix[1:width])

    values = estimates.values[:, None]
    return estimates._replace(
        values=moved(values, values[0], np.zeros(1))[:, 0],
        factor=directions(estimates.factor),
        defects={reason: directions(matrix) for reason, matrix in estimates.defects.items()},
    )


class OrdinalSummary(Summarised):
    """Its figures are those of `clm`, from R's package ordinal."""

    link_: str
    thresholds_: Array

    _cov_types = ("classical", "HC0", "HC1", "cluster", "HAC")
    _shows_intercept = False

    def _summary_classes(self: Any, y: Any) -> list[Any]:
        return as_list(self._labels())

    def _summary_fit(self: Any, rows: Data, classes: list[Any] | None) -> Fit:
        """As the engine holds it: the intercept is minus the first threshold."""
        slopes, thresholds = self._parameters(rows.X.matrix.shape[1])
        coef, extras = np.append(-thresholds[0], slopes)[None], thresholds[1:] - thresholds[0]
        converged = bool(getattr(self, "converged_", True))
        return Fit(coef, True, self.n_jobs, converged, extras=tuple(extras))

    def _description(self: Any) -> dict[str, Any]:
        """The fields of its `Results` that name the model and the thresholds."""
        labels = map(written, as_list(self._labels()))
        names = [f"{low}|{high}" for low, high in itertools.pairwise(labels)]
        return {"family": "ordinal", "link": self.link_, "_extra_names": names}

    def _results(self, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
        info, classes = _information(self.link_, rows, fit)[0], len(fit.extras) + 2
        found = class_results(info, rows, fit, options, classes, **self._description())
        notes = ["A positive coefficient makes the higher classes more likely.", *found._notes]
        estimates = _with_thresholds(found._estimates)
        return dataclasses.replace(found, _estimates=estimates, _notes=notes)

    def _results_without_errors(self, rows: Data, fit: Fit, why: str) -> Results:
        values = np.append(fit.coef, fit.extras)
        estimates = Estimates.without_errors(fit.coef)
        estimates = _with_thresholds(
            estimates._replace(values=values, factor=np.zeros((len(values), 0)))
        )
        deviances = _deviances(rows, mass_between(self.link_, *_edges(rows, fit)))
        return Results.without_errors(
            estimates._replace(fixed={NO_ERRORS: np.arange(len(estimates.values))}),
            why,
            deviance=weighted_dot(np.ones(rows.count), deviances, rows.weights),
            null_deviance=class_null_deviance(rows, len(fit.extras) + 2, True),
            _has_constant=True,
            **self._description(),
        )

    def _response(self) -> OrdinalResponse:
        return OrdinalResponse(self.link_)

    def _influence(self, rows: Data, fit: Fit, summary: Summary) -> Influence:
        info, own = _information(self.link_, rows, fit)
        frequency = summary.weight_type != "precision"
        return joint_influence(info, rows, own, _deviances(rows, own), frequency, fit.n_jobs)
