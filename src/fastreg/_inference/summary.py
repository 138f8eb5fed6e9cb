"""The summary of a fitted model: its figures, and what can be asked of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights
from fastreg._engine import _core
from fastreg._inference import description, hypotheses, stored
from fastreg._inference.absorbed import absorb, absorbed_influence
from fastreg._inference.coefficients import CoefficientTable
from fastreg._inference.estimates import ABSORBED, ALIASED, DEPENDENT, NO_ERRORS, WITHOUT_ESTIMATE
from fastreg._inference.hypotheses import Anova, HypothesisTest
from fastreg._inference.influence import Influence
from fastreg._inference.intervals import mean_intervals
from fastreg._inference.margins import Averager, Margins, average_effects
from fastreg._inference.response import LinkResponse
from fastreg._inference.restrictions import unknown_name
from fastreg._inference.results import Results
from fastreg._inference.summary_rows import SummaryRows
from fastreg._parameters import choice

_RATIO_HEADINGS = {
    ("binomial", "logit"): "odds ratio",
    ("quasibinomial", "logit"): "odds ratio",
    ("softmax", "logit"): "odds ratio",
    ("ordinal", "logit"): "odds ratio",
    ("binomial", "log"): "risk ratio",
    ("binomial", "cloglog"): "hazard ratio",
    ("poisson", "log"): "rate ratio",
    ("quasipoisson", "log"): "rate ratio",
    ("negative_binomial", "log"): "rate ratio",
}


def _in_all_rows(values: Array, kept: Array | None) -> Array:
    """With NaN for the rows that were dropped."""
    if kept is None:
        return values
    result = np.full((len(kept), *values.shape[1:]), np.nan)
    result[kept] = values
    return result


def _names(argument: str, given: Any) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, (list, tuple)) and names and all(isinstance(n, str) for n in names)):
        raise ValueError(f"{argument} must be a text or a list of texts, not {given!r}.")
    return list(names)


@dataclass(frozen=True, init=False, repr=False, eq=False, kw_only=True)
class Summary(SummaryRows, CoefficientTable):
    """What `regress` and `model.summary` return. It prints as a table, also in notebooks.

    It refers to the rows that it was fitted to, but a pickle leaves them out. `margins` and
    `influence` then need `data`: the frame, after `regress`; otherwise X, or a tuple
    (X, y, sample_weight, offset) that may stop early.

    Attributes
    ----------
    terms : list of str
        "intercept" first, if the model has one.
    coef, std_err, statistic, p_value : ndarray of shape (n_terms,)
        For softmax (n_classes - 1, n_terms): each later class against the first.
    reasons : ndarray of str
        For each coefficient, why it has no error: "aliased" or "separated", where the coefficient
        is NaN too; "boundary", "zero error", "leverage 1" or "no errors". Otherwise "".
    aliased : ndarray of bool
        The terms that were left out because they depend on earlier ones.
    cov : ndarray
        The covariance of the flattened `coef`.
    deviance, null_deviance, r_squared, adj_r_squared, log_likelihood, aic, bic, dispersion : float
        `r_squared` is the share of the null deviance that is explained.
    n_obs, n_dropped, df_resid, df_test : float
        Tests use Student's t with `df_test` degrees of freedom; infinity makes that the normal.
    n_parameters : int
        What `aic` and `bic` count.
    model : estimator
    absorbed : dict
        The number of levels of each absorbed effect.
    within_r_squared : float
        For least squares with absorbed effects: the R² once those are taken out of y.
    n_singletons, n_separated : int
        The rows among `n_dropped` that an effect fits exactly: those alone in a level, and those
        fitted perfectly, as in a group with no events.
    outcome : str or None
    classes : list or None
        The baseline first.
    clusters : dict
        The number of clusters in each cluster variable.
    family, link, cov_type, weight_type, lags

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> fastreg.LinearRegression().fit(X, y).summary(X, y).std_err.round(3)
    array([0.387, 0.141])
    """

    terms: list[str]
    cov_type: str
    clusters: dict[str, int]
    n_obs: float
    outcome: str | None = None
    lags: int | None = None
    within_r_squared: float = math.nan
    n_singletons: int = 0
    n_separated: int = 0
    coef: Array
    std_err: Array
    reasons: Array

    _has_intercept: bool
    _has_offset: bool

    def __init__(self, results: Results, fields: dict[str, Any], **more: Any) -> None:
        """Takes the other fields but `coef`, `std_err` and `reasons`, which follow from them."""
        state = self.__dict__  # a dataclass's own way would be slow for a small fit
        for given in vars(results), fields, more:
            state |= given
        errors, reasons = self._estimates.parameter_errors()
        values, shown = self._estimates.values, self._shown()
        if any(reasons.tolist()):
            values = np.where(np.isin(reasons, WITHOUT_ESTIMATE), np.nan, values)
        state["coef"], state["std_err"] = values[shown], errors[shown]
        state["reasons"] = reasons[shown]

    def __getstate__(self) -> dict[str, Any]:
        return stored.stored(self.__dict__ | {"_checksum": self._rows_checksum()})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(stored.opened(state))

    def _shown(self) -> Array:
        """For each entry of `coef`, its index among the parameters."""
        count, outputs = len(self._estimates.values), self._estimates.outputs
        if outputs == 1:
            return np.arange(count - len(self.terms), count)
        return np.arange(count).reshape(outputs, -1)[:, int(not self._has_intercept) :]

    @property
    def _is_least_squares(self) -> bool:
        return self.family == "gaussian" and self.link == "identity"

    def _require_errors(self, purpose: str) -> None:
        if NO_ERRORS in self._estimates.fixed:
            raise ValueError(f"{purpose} needs standard errors. {self._notes[0]}")

    # Figures

    @property
    def aliased(self) -> Array:
        return np.isin(np.atleast_2d(self.reasons)[0], (ALIASED, DEPENDENT))

    def fixed_effects(self) -> dict[str, Any]:
        """For each absorbed effect, a pandas Series of its estimates by level.

        The first effect holds the intercept. Each other is zero at its first level, in each
        connected set. Levels whose rows were all dropped are left out.
        """
        if self._effects is None:
            raise ValueError("No effects were absorbed. Put them after | in the formula.")
        return self._effects.as_series()

    @property
    def cov(self) -> Array:
        factor = self._estimates.uncentred(self._estimates.factor)[self._shown().ravel()]
        invalid = np.isnan(self.std_err.ravel())
        return np.where(invalid | invalid[:, None], np.nan, factor @ factor.T)

    @property
    def p_value(self) -> Array:
        return super().p_value if self._p_values is None else self._p_values[self._shown()]

    @property
    def r_squared(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else math.nan

    @property
    def adj_r_squared(self) -> float:
        null_df = self.n_obs - self._has_constant * self._estimates.outputs
        return 1 - (1 - self.r_squared) * null_df / self.df_resid if self.df_resid else math.nan

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self.n_parameters - 2 * self.log_likelihood

    # The table

    def _row_classes(self) -> list[Any] | None:
        return self.classes[1:] if self.classes is not None and self.coef.ndim == 2 else None

    def _notes_around(self) -> tuple[list[str], list[str]]:
        return description.heading(self), [*description.measures_of_fit(self), *self._notes]

    def _ratios(self) -> tuple[str, Array]:
        heading = _RATIO_HEADINGS.get((self.family, self.link), "exp(coef)")
        return heading, self._shown().ravel() < self._estimates.coef.size

    def _columns(self, level: float, exp: bool) -> dict[str, Any]:
        return super()._columns(level, exp) | {"aliased": np.resize(self.aliased, self.coef.size)}

    # Tests

    def _overall_test(self) -> HypothesisTest | None:
        return None if NO_ERRORS in self._estimates.fixed else hypotheses.overall_test(self)

    def test(self, hypothesis: str | Sequence[str]) -> HypothesisTest:
        """A Wald test, under this summary's covariance.

        Parameters
        ----------
        hypothesis : str, or a list of them to test together
            A term, such as "region", for all of its coefficients being zero; or linear
            restrictions, such as "x = 0.5" or "a = b, c + 2 * d = 1". For softmax a name stands
            for every class, and "label:x" for one.
        """
        self._require_errors("A test")
        return hypotheses.wald_test(self, _names("hypothesis", hypothesis))

    def anova(self) -> Anova:
        """A type II Wald test of each term: given all others but the interactions that hold it."""
        self._require_errors("anova")
        return hypotheses.type_two_anova(self, description.heading(self))

    # Rows

    def predict(self, data: Any = None, *, offset: Any = None) -> Array:
        """The mean of y for each row of `data`, which by default is that of the fit.

        With two classes it is the probability of the second, and with more there is a column for
        each of `classes`. After `regress`, a row with a missing value gets NaN, and so
        does one whose absorbed effects the fit leaves open. `offset` is needed
        if the fit had one that `data` does not hold.
        """
        sample = self._read(data, outcome=False)
        response, X, estimates = self.model._response(), sample.X, self._estimates
        offset = self._read_offset(sample, offset)
        if isinstance(response, LinkResponse) and not self._effects:  # which takes one pass
            intercept, slopes = estimates.values[0], estimates.values[1 : estimates.width]
            run = X.run(self.model.n_jobs)
            means = _core.predict_linked(run, X.design, slopes, intercept, offset, response.link)
            return _in_all_rows(means, sample.kept)
        with np.errstate(over="ignore", divide="ignore"):
            z = estimates.linear_predictors(
                X, self._with_effects(sample, offset), self.model.n_jobs
            )
            means = response.means(z, estimates.extras)
        return _in_all_rows(means[:, 0] if means.shape[1] == 1 else means, sample.kept)

    def predict_interval(
        self,
        X: Any = None,
        level: float = 0.95,
        *,
        kind: str | None = None,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Array:
        """The two ends of an interval around each value of `predict(X)`, on a last axis.

        A row whose mean the fit's data leave open gets NaN.

        Parameters
        ----------
        kind : "confidence" or "prediction", optional
            Whether the interval holds the mean of y, or a new y. The second is for least squares
            only, and is its default.
        sample_weight : array of shape (n_samples,), optional
            The precision of each new y.
        """
        self._require_errors("An interval")
        if self.absorbed:
            raise ValueError(
                "An interval needs the errors of the effects, which absorbing them leaves unknown. "
                "Fit them as categories instead, as in y ~ x + C(firm)."
            )
        default = "prediction" if self._is_least_squares else "confidence"
        kind = choice("kind", kind or default, ("prediction", "confidence"))
        if kind == "prediction" and not self._is_least_squares:
            raise ValueError(
                f"An interval for a new y needs least squares, not a {self.family} model. Pass "
                'kind="confidence" for an interval of the mean.'
            )
        sample = self._read(X, outcome=False)
        z = self._predictors(sample, offset)
        noise = self._noise(sample, sample_weight) if kind == "prediction" else 0.0
        ends = mean_intervals(
            self._estimates,
            self.model._response(),
            sample.X,
            z,
            noise,
            self.df_test,
            level,
            self.model.n_jobs,
        )
        return _in_all_rows(ends, sample.kept)

    def margins(
        self, variables: str | Sequence[str] | None = None, *, data: Any = None, offset: Any = None
    ) -> Margins:
        """Average marginal effects on the mean of y, with standard errors by the delta method.

        A number's effect is the average slope, through all its transforms and interactions. A
        category's is the average difference of each level from the first.

        Parameters
        ----------
        variables : str or list of str, optional
            Columns of the data; by default all that the model uses.
        data : optional
            The rows to average over, by their weights; by default those of the fit.
        offset : optional
            As for `predict`.
        """
        specification, n_jobs = self._terms_specification, self.model.n_jobs
        known = {variable.name: variable for variable in specification.variables}
        names = list(known) if variables is None else _names("variables", variables)
        names = [name if name in known else specification.as_named(name) for name in names]
        if missing := [name for name in names if name not in known]:
            raise unknown_name(missing[0], list(known) or ["intercept"])
        sample = self._rows_to_average(data)
        weights = read_weights(sample.weights, sample.X.matrix.shape[0])
        offset, response = self._read_offset(sample, offset), self.model._response()
        if self.absorbed:
            offset = self._with_effects(sample, offset)
            weights = np.where(np.isnan(offset), 0.0, 1.0 if weights is None else weights)
        with np.errstate(all="ignore"):
            averager = Averager(self._estimates, response, sample.X, weights, offset, n_jobs)
            terms, *columns = average_effects(
                averager, specification, sample, [*map(known.__getitem__, names)]
            )
        if self.absorbed and self.link != "identity":
            columns[1][:], columns[2][columns[2] == ""] = np.nan, ABSORBED
        several = len(columns[0]) > 1
        coef, errors, reasons = (column if several else column[0] for column in columns)
        classes, heading = self.classes if several else None, description.heading(self)
        if data is not None:
            count = sample.X.matrix.shape[0] if weights is None else np.count_nonzero(weights)
            how = "by their weights" if sample.weights is not None else "without weights"
            heading.append(f"Averaged over: {count:,} of the rows given, {how}")
        return Margins(terms, coef, errors, reasons, classes, self.df_test, heading)

    def influence(self, *, data: Any = None) -> Influence:
        """Each row's leverage, deviance and studentised residuals, and Cook's distance.

        `data` is needed only after a pickle, and must be that of the fit.
        """
        self._require_errors("influence")
        model, sample = self.model, self._read(data, outcome=True)
        rows = model._summary_rows(sample, self.classes)
        with np.errstate(all="ignore"):
            if self.absorbed:
                frequency = self.weight_type != "precision"
                family = model._family_to_absorb()
                fit = absorb(family, rows, sample.effects, frequency, model.n_jobs)[0]
                found, rows = absorbed_influence(fit, rows.y, frequency, self), fit.rows
            else:
                found = model._influence(rows, model._summary_fit(rows, self.classes), self)
        columns = found._columns()
        if rows.weights is not None:
            columns = {name: np.where(rows.weights > 0, v, np.nan) for name, v in columns.items()}
        counts = 1.0 if rows.weights is None or self.weight_type == "precision" else rows.weights
        deviance = np.nansum(counts * columns["deviance_residual"] ** 2)
        if abs(deviance - self.deviance) > 1e-6 * self.deviance + 1e-10 * self.null_deviance:
            raise ValueError(
                "These are not the rows that the model was fitted to, or they have been changed "
                "since. Pass the fit's rows as data=, with their weights and offset. After "
                "regress, those must have been given as names of columns."
            )
        return Influence(**{name: _in_all_rows(v, sample.kept) for name, v in columns.items()})
