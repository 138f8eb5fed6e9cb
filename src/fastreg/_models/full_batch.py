"""What the estimators share whose fit is the optimum of a `Problem`."""

from typing import Any, NamedTuple, Self

import numpy as np

from fastreg._data import dask
from fastreg._data.classes import counted_weights
from fastreg._data.dataset import Data, Reader, read_labelled, read_one_target
from fastreg._data.features import Features
from fastreg._data.frames import is_dask
from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import warn
from fastreg._models.diagnosis import result_warnings
from fastreg._models.linear import LinearModel
from fastreg._parameters import flag
from fastreg._problem.family import Family
from fastreg._problem.penalty import Penalty, read_bounds, read_factor
from fastreg._problem.problem import Problem
from fastreg._solvers.options import SOLVERS, Options, read_options, read_start
from fastreg._solvers.result import Result
from fastreg._solvers.solve import solve

_NO_PENALTY = Penalty()


class Estimate(NamedTuple):
    """A fit, before it is stored and its warnings are raised."""

    attributes: dict[str, Any]
    warnings: list[Warning]


class FullBatchModel(LinearModel):
    """`fit` reads the data, states the problem, solves it and stores the result.

    An estimator gives `_family_for` and `_attributes`, `_strength` for a penalty, and `_reader` if
    y is not one number a row.
    """

    fit_intercept: bool
    # For the estimators that lack these parameters, and models that were stored before they had.
    penalty_factor: Any = None
    bounds: Any = None
    positive = False

    _fits_on_dask = True
    _solver_names = SOLVERS
    _optional_attributes: tuple[str, ...] = ()  # that one fit may set, and the next not

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to X and y, with weights as counts."""
        data = self._data_for_fit(X, y, sample_weight)
        return self._store(data, self._estimate(data))

    def _reader(self) -> Reader:
        return read_one_target

    def _family_for(self, data: Data) -> Family:
        raise NotImplementedError

    def _strength(self) -> Penalty:
        """The penalty that the parameters ask for, without factors or bounds."""
        return _NO_PENALTY

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        """The fitted attributes."""
        raise NotImplementedError

    def _is_penalised(self) -> bool:
        l1, l2 = self._strength()[:2]
        return bool(l1 or (any(l2) if isinstance(l2, list) else l2))

    def _options(self) -> Options:
        return read_options(self, self._solver_names)

    def _data_for_fit(
        self, X: Any, y: Any, sample_weight: Any, offset: Any = None, **beside: Any
    ) -> Data:
        return self._read_data(X, y, sample_weight, offset, self._reader(), **beside)

    def _labelled_data(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any, **beside: Any
    ) -> Data:
        """`_data_for_fit` for a classifier."""
        if self._fits_on_dask and type(X) is not np.ndarray and is_dask(X):
            return dask.read_labelled_blocks(X, y, sample_weight, class_weight, self.n_jobs)
        counted = counted_weights(y, sample_weight, class_weight)
        features = self._read_for_fit(X, counted, y=y, **beside)
        return read_labelled(features, y, sample_weight, class_weight)

    def _penalty(self, X: Features) -> Penalty:
        penalty, positive = self._strength(), flag("positive", self.positive)
        if self.penalty_factor is None and self.bounds is None and not positive:
            return penalty
        lower, upper = read_bounds(self.bounds, positive, X)
        factor = read_factor(self.penalty_factor, X)
        return penalty._replace(factor=factor, lower=lower, upper=upper)

    def _fitted_penalty(self, X: Features) -> Penalty:
        """The one that `coef_` is the optimum of."""
        return self._penalty(X)

    def _problem(self, data: Data) -> Problem:
        intercept = flag("fit_intercept", self.fit_intercept)
        return Problem(data, self._family_for(data), self._penalty(data.X), intercept)

    def _estimate(self, data: Data, coef_init: Any = None, intercept_init: Any = None) -> Estimate:
        problem = self._problem(data)
        return self._solve(problem, read_start(self, coef_init, intercept_init, problem.shape))

    def _solve(self, problem: Problem, start: Array | None = None, extras: Any = None) -> Estimate:
        options = self._options()
        result = solve(problem, options, start, extras)
        found = result_warnings(result, problem.data.X, options, problem.family)
        return Estimate(self._attributes(problem, result), found)

    def _store(self, data: Data, estimate: Estimate) -> Self:
        """Call it from `fit`. A warning that is turned into an error leaves the model as it was."""
        for warning in estimate.warnings:
            warn(warning)
        self._store_fit(data.X, estimate.attributes, self._optional_attributes)
        return self

    def _coefficients_on_bound(self, X: Features, slopes: Array) -> Array | None:
        if self.bounds is None and not self.positive:
            return None
        lower, upper = read_bounds(self.bounds, self.positive, X)
        return np.asarray(Penalty(lower=lower, upper=upper).on_bound(slopes))


class TakesStart(FullBatchModel):
    """An estimator whose `fit` may be told where to start."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts. Iterative solvers start from `coef_init`."""
        data = self._data_for_fit(X, y, sample_weight)
        return self._store(data, self._estimate(data, coef_init, intercept_init))
