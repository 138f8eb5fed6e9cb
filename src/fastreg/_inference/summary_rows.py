"""The rows that a summary's methods work on: those of its fit, or others that the user gives."""

import contextlib
import functools
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._engine.warning_filters import warn
from fastreg._inference.fixed_effects import FixedEffects
from fastreg._inference.results import Results
from fastreg._inference.terms import EstimatorSpecification, Sample, Specification


def _in_kept_rows(values: Any, kept: Array | None) -> Any:
    """Of an argument that may have an entry for the dropped rows too."""
    has_all = kept is not None and np.shape(values) == kept.shape
    return np.asarray(values)[kept] if has_all else values


def _checksum(y: Array, weights: Array | None) -> int:
    if weights is not None:
        y, weights = y[weights > 0], weights[weights > 0]
    checksum = zlib.crc32((y + 0.0).data)
    if weights is not None and np.any(weights != 1):
        checksum = zlib.crc32(weights.data, checksum)
    return checksum


@dataclass(frozen=True, init=False, repr=False, eq=False, kw_only=True)
class SummaryRows(Results):
    """The part of a `Summary` that reads rows as its fit did, and gives their linear predictors."""

    n_dropped: int = 0
    weight_type: str | None
    classes: list[Any] | None
    model: Any
    _specification: Specification | None = None  # None for the model's own columns
    _effects: FixedEffects | None = None
    _sample: Sample | None = None
    _rows: Data | None = None  # the sample, checked
    _checksum: int | None = None  # of the rows, once they are gone

    @property
    def absorbed(self) -> dict[str, int]:
        return {} if self._effects is None else self._effects.counts()

    @functools.cached_property
    def _terms_specification(self) -> Specification:
        return self._specification or EstimatorSpecification(self.model, self.absorbed)

    def _rows_checksum(self) -> int | None:
        """Of which rows were used, with their y and weights. None if that is not known."""
        if self._rows is None or self._sample is None:
            return self._checksum
        return _checksum(self._rows.y, self._rows.weights)

    def _read(self, data: Any, *, outcome: bool) -> Sample:
        if data is not None:
            return self._terms_specification.read(data, outcome=outcome)
        if self._sample is None:
            raise ValueError("A stored summary holds no rows. Pass them as data=.")
        if self._specification is None:  # X is the user's own, and must be checked again
            return self._terms_specification.read(self._sample.data, outcome=outcome)
        return self._sample

    def _rows_to_average(self, data: Any) -> Sample:
        """Of the fit's own frame, only the rows that the fit used, though others lack only y."""
        if data is not None and self.n_dropped and self._specification is not None:
            with contextlib.suppress(ValueError):  # other rows may have no valid outcome
                sample = self._read(data, outcome=True)
                rows = self.model._summary_rows(sample, self.classes)
                if _checksum(rows.y, rows.weights) == self._rows_checksum():
                    return sample
        sample = self._read(data, outcome=False)
        if self._sample is None and self.weight_type and sample.weights is None:
            warn(
                "The fit had weights, but data has none, so these averages are unweighted. Give "
                "regress the weights as a column's name, or pass data=(X, y, sample_weight)."
            )
        return sample

    def _predictors(self, sample: Sample, offset: Any) -> Array:
        offset = self._with_effects(sample, self._read_offset(sample, offset))
        return self._estimates.linear_predictors(sample.X, offset, self.model.n_jobs)

    def _with_effects(self, sample: Sample, offset: Array | None) -> Array | None:
        """The offset plus any absorbed effects, which are NaN where the fit leaves them open."""
        if self._effects is None:
            return offset
        effects = self._effects.of_rows(sample.X, sample.effects, sample.kept, self.model.n_jobs)
        return effects if offset is None else effects + offset

    def _read_offset(self, sample: Sample, offset: Any) -> Array | None:
        rows = sample.X.matrix.shape[0]
        offset = sample.offset if offset is None else _in_kept_rows(offset, sample.kept)
        return self.model._summary_offset(offset, rows, read_weights(sample.weights, rows))

    def _noise(self, sample: Sample, sample_weight: Any) -> Array | float:
        """The variance of a new y about its mean."""
        if sample_weight is None and self.weight_type == "precision":
            sample_weight = sample.weights
            if sample_weight is None:
                raise ValueError(
                    "The fit had precision weights, so pass the new rows' as sample_weight."
                )
        else:
            sample_weight = _in_kept_rows(sample_weight, sample.kept)
        weights = read_weights(sample_weight, sample.X.matrix.shape[0])
        with np.errstate(divide="ignore"):
            return self.dispersion / (1.0 if weights is None else weights)
