"""What a model says of its fit. Everything else on a `Summary` follows from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg._data.vectors import Array
from fastreg._inference.estimates import Estimates


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Results:
    """A figure that a model does not have stays NaN, and the table leaves it out."""

    family: str
    link: str
    df_resid: float
    df_test: float  # of Student's t; infinite for the normal distribution
    n_parameters: int  # for AIC and BIC
    deviance: float = math.nan
    null_deviance: float = math.nan
    log_likelihood: float = math.nan
    dispersion: float = 1.0

    _estimates: Estimates
    _has_constant: bool  # the columns span one, so the null model has it too
    _title: str | None = None  # by default from the family and the link
    _extra_names: Sequence[str] = ()  # of the parameters that follow the coefficients
    _figures: Sequence[tuple[str, float]] = ()  # more for the table, each with its label
    _notes: Sequence[str] = ()  # sentences for the foot of the table
    _p_values: Array | None = None  # for each parameter, in place of the Wald test's
    _has_likelihood_ratio: bool = True  # two nested fits of this kind can go to `lr_test`
    _nests_null: bool = False  # the two deviances give a valid test of all the slopes

    @classmethod
    def without_errors(cls, estimates: Estimates, why: str, **fields: Any) -> "Results":
        """For coefficients that have no covariance, such as those of a penalised fit."""
        return cls(
            df_resid=math.nan,
            df_test=math.inf,
            n_parameters=int(np.count_nonzero(estimates.values)),
            dispersion=math.nan,
            _estimates=estimates,
            _notes=[why],
            **fields,
        )
