"""A fit's parameters with their covariance, and which combinations of them have a valid error."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine._core import row_lengths
from fastreg._inference.covariance import input_rounding, squared_lengths

ALIASED = "aliased"
SEPARATED = "separated"
BOUNDARY = "boundary"
ZERO_ERROR = "zero error"
LEVERAGE = "leverage 1"
TIES = "ties"
OUTLIERS = "outliers"
NO_ERRORS = "no errors"  # for any term, and the model's own note says why
SINGULAR = "singular"  # of a joint test
JUMP = "no slope"  # of a marginal effect
ABSORBED = "absorbed effects"  # of a marginal effect
DEPENDENT = "dependent"  # in summaries of format 1

# What stands under a table, after the names of the terms.
EXPLANATIONS = {
    ALIASED: (
        "the data cannot tell it from a combination of other terms. "
        "Of such terms, the later are left out."
    ),
    SEPARATED: (
        "some rows are fitted perfectly, so the estimate runs to infinity. Merge rare levels or, "
        "if it is the baseline that stands apart, choose another."
    ),
    BOUNDARY: (
        "the estimate is at the end of its range, where a standard error has no meaning. The other "
        "errors take it as fixed."
    ),
    ZERO_ERROR: (
        "the residuals that decide it cancel by construction, as when each cluster has a term of "
        "its own, so the robust error would be zero."
    ),
    LEVERAGE: "one row decides it alone, so HC2 and HC3 are undefined.",
    TIES: (
        "the fits to the quantiles just above and below meet in the rows that decide it, so the "
        "density of y is unknown there. y has too many ties, or those rows are too few."
    ),
    OUTLIERS: "all the rows that decide it are outliers, so a range of values fits equally well.",
    SINGULAR: (
        "the covariance of these coefficients has no inverse, as when there are no more clusters "
        "than restrictions."
    ),
    JUMP: (
        "a term jumps, or is infinitely steep, at values that the variable takes. Make it a "
        "category, or compare the results of predict at two values."
    ),
    ABSORBED: "under this link it depends on the absorbed effects, whose errors are not known.",
    DEPENDENT: "these depend on each other, so only their joint effect is estimated.",
}
WITHOUT_ESTIMATE = (ALIASED, SEPARATED, JUMP)  # the others lack only an error

# A direction is known to about 1e-11. A combination with this share along it truly depends on it.
NEGLIGIBLE_SHARE = 1e-6


class Estimates(NamedTuple):
    """What any model must supply for a table, tests, margins and intervals.

    The parameters are `outputs` blocks of an intercept and a coefficient for each column, and then
    any others, such as thresholds. `factor` and `defects` have a row for each parameter, and refer
    to the columns less `centre`, which keeps the digits of columns that lie far from zero.

    A defect is a set of directions D with a reason. A combination c of the parameters has no valid
    error if |c D| > |c factor|. So directions that the data do not determine are stored far longer
    than a standard error, and those whose variance is nil are stored at the size of its rounding.
    """

    values: Array  # all finite: a column that is left out has 0
    factor: Array  # times its transpose, the covariance
    centre: Array
    outputs: int
    fixed: dict[str, Array]  # by reason, the indices of parameters that were not estimated
    defects: dict[str, Array]
    dependences: Array  # (1 + columns, any): (1, x - centre) @ this is zero in the fit's rows
    rounding: float  # of the values in X, relatively

    @classmethod
    def without_errors(cls, coef: Array) -> "Estimates":
        """`coef` has a row for each output, with the intercept first."""
        (outputs, width), fixed = coef.shape, {NO_ERRORS: np.arange(coef.size)}
        none, centre = np.zeros((coef.size, 0)), np.zeros(width - 1)
        return cls(coef.ravel(), none, centre, outputs, fixed, {}, none[:width], 2.0**-52)

    @property
    def width(self) -> int:
        """Of a block."""
        return 1 + len(self.centre)

    @property
    def coef(self) -> Array:
        """A row for each output, with the intercept first."""
        return self.values[: self.outputs * self.width].reshape(self.outputs, -1)

    @property
    def extras(self) -> Array:
        return self.values[self.outputs * self.width :]

    def uncentred(self, matrix: Array) -> Array:
        """`factor`, or a defect, for the columns as they were given."""
        return uncentred(matrix, self.centre, self.outputs)

    def centred(self, combinations: Array) -> Array:
        """Rows that multiply `values`, as rows that multiply `factor`."""
        result, width = combinations.copy(), self.width
        for first in range(0, self.outputs * width, width):
            result[:, first + 1 : first + width] -= combinations[:, first, None] * self.centre
        return result

    def parameter_errors(self) -> tuple[Array, Array]:
        """Each parameter's standard error, and the reason why it is NaN, or ""."""
        sizes = {reason: row_lengths(self.uncentred(d)) for reason, d in self.defects.items()}
        for reason, indices in self.fixed.items():
            sizes.setdefault(reason, np.zeros(len(self.values)))[indices] = np.inf
        return judged(row_lengths(self.uncentred(self.factor)), sizes)

    def errors(self, combinations: Array) -> tuple[Array, Array]:
        """The same for rows that multiply `factor`."""
        errors = row_lengths(combinations @ self.factor)
        sizes = {reason: row_lengths(combinations @ d) for reason, d in self.defects.items()}
        for reason, indices in self.fixed.items():
            only_fixed = (errors == 0) & combinations[:, indices].any(axis=1)
            sizes.setdefault(reason, np.zeros(len(errors)))[only_fixed] = np.inf
        return judged(errors, sizes)

    def linear_predictors(
        self, X: Features, offset: Array | None, n_jobs: int | None, without: Sequence[int] = ()
    ) -> Array:
        """(rows, outputs), as if the columns `without` were zero."""
        slopes = self.coef[:, 1:].copy()
        slopes[:, list(without)] = 0
        z = _core.predict(X.run(n_jobs), X.design, slopes, self.coef[:, 0].copy(), "linear")
        return z if offset is None else z + offset[:, None]

    def breaks_dependence(self, X: Features, n_jobs: int | None) -> Array:
        """Whether each row departs from the dependences of the fit's columns by more than rounding
        can explain. The fit's data then leave its mean open."""
        parts = np.abs(self.dependences[1:])
        leeway = 4 * max(self.rounding, input_rounding(X)) * (np.abs(self.centre) @ parts)
        # A constant column has no spread to measure a departure against.
        leeway += np.where(np.count_nonzero(parts, axis=0) > 1, 1e-5, 1e-300)
        return ~(squared_lengths(X, self.centre, self.dependences / leeway, n_jobs) <= len(leeway))


def uncentred(matrix: Array, centre: Array, outputs: int) -> Array:
    """Directions among the parameters for (1, x - centre), as directions among those for (1, x)."""
    result, width = matrix.copy(), 1 + len(centre)
    for first in range(0, outputs * width, width):
        intercept = result[first]
        intercept -= centre.dot(matrix[first + 1 : first + width])
    return result


def judged(errors: Array, defects: dict[str, Array]) -> tuple[Array, Array]:
    """Errors with NaN where a defect is larger, and the reason of the largest."""
    reasons, largest = np.empty(errors.shape, object), errors
    reasons.fill("")
    for reason, sizes in defects.items():
        if (larger := sizes > largest).any():
            reasons[larger], largest = reason, np.maximum(largest, sizes)
            errors = np.where(larger, np.nan, errors)
    return errors, reasons


def symmetric_factor(matrix: Array) -> Array:
    """F with F F' = matrix, for a symmetric matrix whose negative eigenvalues count as zero."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(np.maximum(values, 0))
