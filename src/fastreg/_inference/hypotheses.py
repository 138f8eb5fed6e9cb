"""Wald tests of terms and of linear restrictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
import scipy.linalg
from scipy.special import chdtrc, fdtrc

from fastreg._data.vectors import Array
from fastreg._engine._core import row_lengths
from fastreg._inference.coefficients import interval, reason_notes
from fastreg._inference.estimates import (
    ALIASED,
    EXPLANATIONS,
    NEGLIGIBLE_SHARE,
    SINGULAR,
    ZERO_ERROR,
    Estimates,
)
from fastreg._inference.layout import Layout, Style, Tabular, decimals_for, numeral, p_numeral
from fastreg._inference.restrictions import read_restrictions, squeezed

if TYPE_CHECKING:
    from fastreg._inference.summary import Summary

_DIGITS = 3  # significant, in a printed test
_SINGULAR = 1e-13  # a row of length 1 that is this near the span of the others is in it
_MOST_OVERALL = 500  # slopes in the table's own Wald test, which would make printing slow past that


@dataclass(frozen=True, repr=False)
class HypothesisTest:
    """What `Summary.test` and `lr_test` return.

    Attributes
    ----------
    hypothesis : str
    statistic : float
        F where the dispersion is estimated, and otherwise χ².
    df, df_resid : float
        The number of restrictions, and F's second degrees of freedom, which are infinite for χ².
    p_value : float
    reason : str
        Why the statistic is NaN, as in `Summary.reasons`; otherwise "".
    estimate, std_err : float
        For one linear restriction, its left side minus its right side. NaN for several, and for a
        whole term, which has its estimates in the table.

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> result = fastreg.LinearRegression().fit(X, y).summary(X, y)
    >>> result.test("x0 = 1")
    x0 = 1: F(1, 2) = 8.00, p = 0.106
    >>> result.test("intercept + 5 * x0").conf_int().round(1)
    array([5.8, 9.2])
    """

    hypothesis: str
    statistic: float
    df: float
    df_resid: float
    reason: str = ""
    estimate: float = math.nan
    std_err: float = math.nan

    @property
    def p_value(self) -> float:
        if math.isinf(self.df_resid):
            return float(chdtrc(self.df, self.statistic))
        return float(fdtrc(self.df, self.df_resid, self.statistic))

    def conf_int(self, level: float = 0.95) -> Array:
        """The two ends of a Wald interval for `estimate`."""
        return interval(np.array(self.estimate), np.array(self.std_err), self.df_resid, level)

    def _result(self) -> str:
        if self.reason:
            return f"no test. {self.reason.capitalize()}: {EXPLANATIONS[self.reason]}"
        name = f"χ²({self.df:.10g})"
        if math.isfinite(self.df_resid):
            name = f"F({self.df:.10g}, {self.df_resid:.10g})"
        p = p_numeral(self.p_value)
        p = p.replace("<", "< ") if "<" in p else f"= {p}"
        return f"{name} = {numeral(self.statistic, 2, 1.0, _DIGITS)}, p {p}"

    def __repr__(self) -> str:
        if "=" in self.hypothesis or not self.std_err > 0:
            return f"{self.hypothesis}: {self._result()}"
        decimals = decimals_for(np.array([self.std_err]), _DIGITS)
        value, error = (
            numeral(x, decimals, self.std_err, _DIGITS) for x in (self.estimate, self.std_err)
        )
        return f"{self.hypothesis}: {value} (standard error {error}), {self._result()}"


def from_chi_square(
    hypothesis: str, value: float, df: float, df_resid: float, reason: str = ""
) -> HypothesisTest:
    """`value` is in units of the dispersion."""
    statistic = math.nan if reason else value / df if math.isfinite(df_resid) else value
    return HypothesisTest(hypothesis, float(statistic), df, df_resid, reason)


def _inverse_factor(rows: Array) -> Array | None:
    """L^-1 for L L' = rows rows', or None if that is singular. Each row has a length of 1."""
    if len(rows) > rows.shape[1]:
        return None
    inverse, failed = scipy.linalg.lapack.dtrtri(np.linalg.qr(rows.T, mode="r"))
    return None if failed or not np.abs(inverse).max() < 1 / _SINGULAR else inverse.T


def _wald(estimates: Estimates, matrix: Array, differences: Array) -> tuple[float, str]:
    """d' (R V R')^-1 d for independent rows R, and the reason if it has no meaning."""
    centred = estimates.centred(matrix)
    errors, reasons = estimates.errors(centred)
    if not len(matrix) or any(reasons):
        return math.nan, next(filter(None, reasons), ALIASED)
    if not errors.all():  # a perfect fit
        return (math.inf if differences.any() else math.nan), ""
    if len(matrix) == 1:  # whose defects `errors` has checked
        return float((differences[0] / errors[0]) ** 2), ""
    centred /= errors[:, None]
    if (inverse := _inverse_factor(centred @ estimates.factor)) is None:
        return math.nan, SINGULAR
    for reason, directions in estimates.defects.items():
        along = inverse @ (centred @ directions)
        if np.linalg.norm(along) > 1 and np.linalg.norm(along, 2) > 1:
            return math.nan, SINGULAR if reason == ZERO_ERROR else reason
    return float(np.sum((inverse @ (differences / errors)) ** 2)), ""


def _parameters(estimates: Estimates, columns: Sequence[int]) -> Array:
    """The indices of these columns' coefficients in every output, less those that are aliased."""
    starts = range(1, 1 + estimates.outputs * estimates.width, estimates.width)
    indices = np.array([start + j for start in starts for j in columns], np.intp)
    aliased = estimates.fixed.get(ALIASED)
    return indices if aliased is None else indices[~np.isin(indices, aliased)]


def _selection(estimates: Estimates, indices: Array) -> Array:
    """The restrictions that these parameters are zero."""
    matrix = np.zeros((len(indices), len(estimates.values)))
    matrix[np.arange(len(indices)), indices] = 1
    return matrix


def _without_columns(estimates: Estimates, columns: Sequence[int]) -> Array:
    """The restrictions that give the model without these columns.

    An aliased column that stays in the model can then stand in for a combination of them, as a
    region's indicator does for those of its towns. So that combination is not restricted.
    """
    indices = _parameters(estimates, columns)
    matrix = _selection(estimates, indices)
    if not estimates.dependences.size:
        return matrix
    own = indices[indices < estimates.width]
    aliased = np.setdiff1d(1 + np.array(columns, np.intp), own)
    staying = ~estimates.dependences[aliased].any(axis=0)
    combinations = estimates.dependences[own][:, staying]
    if not combinations.any():
        return matrix
    sizes = np.abs(combinations).max(axis=1, keepdims=True)  # the columns differ in their units
    sizes[sizes == 0] = 1
    rest = scipy.linalg.null_space((combinations / sizes).T, NEGLIGIBLE_SHARE) / sizes
    return np.kron(np.eye(estimates.outputs), rest.T) @ matrix


def _wald_of_zeros(estimates: Estimates, matrix: Array) -> tuple[float, str]:
    return _wald(estimates, matrix, matrix @ estimates.values)


def columns_test(summary: "Summary", hypothesis: str, columns: Sequence[int]) -> HypothesisTest:
    """That the coefficients of these columns are all zero."""
    indices = _parameters(summary._estimates, columns)
    value, reason = _wald_of_zeros(summary._estimates, _selection(summary._estimates, indices))
    return from_chi_square(hypothesis, value, len(indices), summary.df_test, reason)


def _named_parameters(summary: "Summary") -> dict[str, Array]:
    """For each name, its parameter in each output. "class:term" names one output's alone."""
    shown = summary._shown().reshape(summary._estimates.outputs, -1)
    names = dict(zip(summary.terms, shown.T, strict=True))
    for label, own in zip(summary._row_classes() or (), shown, strict=False):
        for term, index in zip(summary.terms, own, strict=True):
            names.setdefault(f"{label}:{term}", np.full(len(shown), index))
    return names


def _independent(matrix: Array, values: Array, hypothesis: str) -> tuple[Array, Array]:
    """Restrictions without those that follow from the others."""
    sizes = row_lengths(matrix)
    matrix, values = matrix / sizes[:, None], values / sizes
    if len(matrix) == 1:
        return matrix, values
    triangle, order = scipy.linalg.qr(matrix.T, mode="r", pivoting=True)
    kept = order[: np.count_nonzero(np.abs(triangle.diagonal()) > _SINGULAR)]
    if len(kept) == len(matrix):
        return matrix, values
    solution = np.linalg.lstsq(matrix[kept], values[kept])[0]
    if not np.allclose(matrix @ solution, values, 1e-9, 1e-9 * np.abs(values).max()):
        raise ValueError(f"The restrictions {hypothesis!r} contradict each other.")
    return matrix[kept], values[kept]


def _factors_of(term: str) -> frozenset[str]:
    """What is equal for the ways to write one term, such as `a:b` and `b : a`."""
    return frozenset(squeezed(term).split(":"))


def wald_test(summary: "Summary", texts: Sequence[str]) -> HypothesisTest:
    """Each text is a term, or restrictions. All are tested together."""
    estimates, names = summary._estimates, _named_parameters(summary)
    terms = {term.name: term.columns for term in summary._terms_specification.terms}
    by_form = {_factors_of(name): columns for name, columns in terms.items()}
    hypothesis, texts = ", ".join(texts), list(map(summary._terms_specification.as_named, texts))
    whole = [terms.get(text) or by_form.get(_factors_of(text)) for text in texts]
    if all(whole):
        return columns_test(summary, hypothesis, sorted({j for own in whole for j in own or ()}))
    matrices, values = [], []
    for text, columns in zip(texts, whole, strict=True):
        if columns:
            indices = _parameters(estimates, columns)[:, None]
            blocks = [(indices[:, 0], np.eye(len(indices)), np.zeros(len(indices)))]
        else:
            used, multiples, constants = read_restrictions(text, [*names, *terms])
            if several := [
                name for name in used if name not in names and multiples[:, used.index(name)].any()
            ]:
                raise ValueError(
                    f"The term {several[0]!r} has coefficients of its own names, such as "
                    f"{summary.model.term_names_[terms[several[0]][0]]!r}. Restrict those, or "
                    "test whole terms by a list of their names."
                )
            each = np.array([names.get(name, names[summary.terms[0]]) for name in used])
            blocks = [(indices, multiples, constants) for indices in each.T]
        for indices, multiples, constants in blocks:
            matrix = np.zeros((len(multiples), len(estimates.values)))
            np.add.at(matrix.T, indices, multiples.T)
            matrices.append(matrix[matrix.any(axis=1)])
            values.append(constants[matrix.any(axis=1)])
    written, sides = np.vstack(matrices), np.concatenate(values)
    matrix, constants = _independent(written, sides, hypothesis)
    value, reason = _wald(estimates, matrix, matrix @ estimates.values - constants)
    if matrix[:, estimates.fixed.get(ALIASED, [])].any():
        reason = ALIASED
    test = from_chi_square(hypothesis, value, len(matrix), summary.df_test, reason)
    if reason or len(written) > 1:
        return test
    estimate = written[0] @ estimates.values - sides[0]
    errors, _ = estimates.errors(estimates.centred(written))
    return replace(test, estimate=float(estimate), std_err=float(errors[0]))


def overall_test(summary: "Summary") -> HypothesisTest | None:
    """That all the slopes are zero. None if there are none, or no valid test."""
    estimates = summary._estimates
    own_constant = summary._has_constant and not (
        summary._has_intercept or summary._extra_names or summary.absorbed
    )
    df = len(_parameters(estimates, range(estimates.width - 1))) - own_constant * estimates.outputs
    if df < 1 or summary.null_deviance == 0:
        return None
    if (
        summary._nests_null
        and summary.dispersion > 0
        and len(estimates.fixed.keys() - {ALIASED}) == 0
    ):
        gain = max(summary.null_deviance - summary.deviance, 0) / summary.dispersion
        return from_chi_square("", gain, df, summary.df_test) if math.isfinite(gain) else None
    if own_constant or df > _MOST_OVERALL:
        return None
    found = columns_test(summary, "", range(estimates.width - 1))
    return None if math.isnan(found.statistic) else found


@dataclass(frozen=True, repr=False, eq=False)
class Anova(Tabular):
    """What `Summary.anova` returns: a test of each term. It prints and converts like a summary.

    Attributes
    ----------
    terms : list of str
    statistic, df, p_value : ndarray of shape (n_terms,)
        F where the dispersion is estimated, and otherwise χ².
    df_resid : float
        F's second degrees of freedom, which are infinite for χ².
    reasons : ndarray of str
        Why a statistic is NaN; otherwise "".

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> fastreg.LinearRegression().fit(X, y).summary(X, y).anova().statistic.round(1)
    array([98.])
    """

    terms: list[str]
    statistic: Array
    df: Array
    df_resid: float
    p_value: Array
    reasons: Array
    _heading: list[str]

    def _columns(self) -> dict[str, Any]:
        return {
            "term": self.terms,
            "F" if math.isfinite(self.df_resid) else "chi2": self.statistic,
            "df": self.df,
            "p_value": self.p_value,
            "reason": self.reasons.tolist(),
        }

    def to_frame(self, backend: Any = "pandas") -> Any:
        """A "pandas", "polars" or "pyarrow" table, with a row for each term."""
        return nw.from_dict(self._columns(), backend=backend).to_native()

    def _layout(self, style: Style) -> Layout:
        shown, below = style.shortened(len(self.terms))
        rows = [
            [term, numeral(statistic, 2, 1.0, style.digits) or reason, str(df), p_numeral(p)]
            for term, statistic, df, p, reason in zip(*self._columns().values(), strict=True)
        ]
        uses_f = math.isfinite(self.df_resid)
        if uses_f:
            below.append(f"{self.df_resid:,.10g} degrees of freedom in the denominator of F")
        below += reason_notes(self.terms, self.reasons.tolist())
        header = ["term", "F" if uses_f else "χ²", "df", "p value"]
        return Layout(self._heading, header, [rows[: len(shown)]], 1, below)


def type_two_anova(summary: "Summary", heading: list[str]) -> Anova:
    """Each term is tested given all that do not contain it.

    By Wald tests, that is the statistic of the term together with those that contain it, less the
    statistic of those alone.
    """
    estimates, terms, tests = summary._estimates, summary._terms_specification.terms, []
    interactions = [term for term in terms if len(term.factors) > 1]
    for term in terms:
        columns = [
            j for other in interactions if term.factors < other.factors for j in other.columns
        ]
        both = _without_columns(estimates, [*term.columns, *columns])
        higher = _without_columns(estimates, columns)
        df = len(both) - len(higher)
        value, reason = _wald_of_zeros(estimates, both) if df else (math.nan, ALIASED)
        if len(higher) and not reason:
            value = max(value - _wald_of_zeros(estimates, higher)[0], 0)
        tests.append(from_chi_square(term.name, value, df, summary.df_test, reason))
    return Anova(
        terms=[term.name for term in terms],
        statistic=np.array([test.statistic for test in tests]),
        df=np.array([test.df for test in tests], np.int64),
        df_resid=summary.df_test,
        p_value=np.array([test.p_value for test in tests]),
        reasons=np.array([test.reason for test in tests], object),
        _heading=["Type II Wald tests", *heading],
    )
