"""The table of a fitted model: its figures, and how it is shown."""

import html
import math
from dataclasses import dataclass
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import stdtr, stdtrit

from fastreg._data.input import Array, read_weights
from fastreg._inference.covariance import Whitening, lengths
from fastreg._parameters import choice, number


def _one_line(name: Any) -> str:
    return "".join(c if c.isprintable() else " " for c in str(name))


def _test_cells(error: float, statistic: float, p: float, lower: float, upper: float) -> list[str]:
    return [
        f"{error:#.4g}",
        f"{statistic:.2f}" if abs(statistic) < 1e6 else f"{statistic:.1e}",
        "<1e-300" if p < 1e-300 else f"{p:.1e}" if p < 1e-3 else f"{p:.3f}",
        f"{lower:#.4g}",
        f"{upper:#.4g}",
    ]


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """What `model.summary` returns. It prints as a table, also in notebooks.

    Attributes
    ----------
    terms : list of str
        "intercept" first, if the model has one.
    coef, std_err, statistic, p_value : ndarray of shape (n_terms,)
        For softmax (n_classes - 1, n_terms): each later class against the first.
    aliased : ndarray of bool
        Terms that the data cannot tell from others. Their errors and tests are NaN.
    cov : ndarray
        The covariance of the flattened `coef`.
    deviance, null_deviance, r_squared, adj_r_squared, log_likelihood, aic, bic, dispersion : float
        `r_squared` is the share of the null deviance that is explained.
    n_obs, df_resid, df_test : float
        Tests use Student's t with `df_test` degrees of freedom; infinity makes that the normal.
    n_parameters : int
        What `aic` and `bic` count.
    classes : list or None
    family, link, cov_type, weight_type : str

    Examples
    --------
    >>> X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    >>> fastreg.LinearRegression().fit(X, y).summary(X, y).std_err.round(3)
    array([0.387, 0.141])
    """

    family: str
    link: str
    terms: list[str]
    classes: list[Any] | None
    coef: Array
    aliased: Array
    cov_type: str
    weight_type: str | None
    n_obs: float
    df_resid: float
    df_test: float
    deviance: float
    null_deviance: float
    log_likelihood: float
    dispersion: float
    n_parameters: int
    _spread: Array  # times its transpose, the covariance
    _model: Any
    _whitening: Whitening
    _root: Array  # the same as _spread, on the whitened columns

    def _each_aliased(self) -> Array:
        return np.resize(self.aliased, self.coef.size)

    @property
    def cov(self) -> Array:
        spread = np.where(self._each_aliased()[:, None], np.nan, self._spread)
        return spread @ spread.T

    @property
    def std_err(self) -> Array:
        return np.where(self.aliased, np.nan, lengths(self._spread).reshape(self.coef.shape))

    @property
    def statistic(self) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Array:
        return 2 * stdtr(self.df_test, -np.abs(self.statistic))

    @property
    def r_squared(self) -> float:
        return 1 - self.deviance / self.null_deviance if self.null_deviance > 0 else math.nan

    @property
    def adj_r_squared(self) -> float:
        null_df = self.n_obs - self._model.fit_intercept * len(np.atleast_2d(self.coef))
        return 1 - (1 - self.r_squared) * null_df / self.df_resid if self.df_resid else math.nan

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_obs) * self.n_parameters - 2 * self.log_likelihood

    def _around(self, centre: Array, errors: Array, level: float) -> Array:
        level = number("level", level, 0, 1, closed="neither")
        reach = -stdtrit(self.df_test, (1 - level) / 2) * errors
        return np.stack([centre - reach, centre + reach], axis=-1)

    def conf_int(self, level: float = 0.95) -> Array:
        """Wald intervals: the shape of `coef`, with a last axis for the two ends."""
        return self._around(self.coef, self.std_err, level)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        kind: str = "prediction",
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Array:
        """For least squares, the two ends of an interval for each row of X.

        A "confidence" interval holds the mean of y, and a "prediction" interval a new y, whose
        precision `sample_weight` gives. A row whose mean the data leave open gets NaN. A model that
        was fitted with an `offset` needs one here.
        """
        kind = choice("kind", kind, ("prediction", "confidence"))
        if (self.family, self.link) != ("gaussian", "identity"):
            raise ValueError(f"Intervals for rows need least squares, not a {self.family} model.")
        features = self._model._read_like_fit(X)
        more = {} if offset is None else {"offset": offset}
        centre, whitening = self._model.predict(features, **more).ravel(), self._whitening
        n_jobs = self._model.n_jobs
        variance = whitening.squared_lengths(features, whitening.basis @ self._root, n_jobs)
        if whitening.null.size:
            variance[whitening.breaks_dependence(features, n_jobs)] = np.nan
        if kind == "prediction":
            weights = read_weights(sample_weight, len(centre))
            if weights is None and self.weight_type == "precision":
                raise ValueError(
                    "The fit had precision weights, so pass the new rows' as sample_weight."
                )
            with np.errstate(divide="ignore"):
                variance += self.dispersion / (1 if weights is None else weights)
        return self._around(centre, np.sqrt(variance), level)

    def _columns(self, level: float) -> dict[str, Any]:
        columns: dict[str, Any] = {}
        if self.coef.ndim == 2 and self.classes is not None:
            columns["class"] = [label for label in self.classes[1:] for _ in self.terms]
        ends = self.conf_int(level).reshape(-1, 2)
        return columns | {
            "term": self.terms * (self.coef.size // len(self.terms)),
            "coef": self.coef.ravel(),
            "std_err": self.std_err.ravel(),
            "t" if math.isfinite(self.df_test) else "z": self.statistic.ravel(),
            "p_value": self.p_value.ravel(),
            "lower": ends[:, 0],
            "upper": ends[:, 1],
        }

    def to_frame(self, backend: Any = "pandas", level: float = 0.95) -> Any:
        """The coefficients as a "pandas", "polars" or "pyarrow" table, a row for each."""
        columns = self._columns(level) | {"aliased": self._each_aliased()}
        return nw.from_dict(columns, backend=backend).to_native()

    def _cells(self) -> tuple[list[list[str]], int]:
        """The table as text with its header first, and how many columns hold names."""
        columns = self._columns(0.95)
        named = len(columns) - 6
        header = [*(name.replace("_", " ") for name in list(columns)[:-2]), "2.5%", "97.5%"]
        rows = [header]
        for *values, aliased in zip(*columns.values(), self._each_aliased(), strict=True):
            coef, *tests = values[named:]
            cells = ["aliased", "", "", "", ""] if aliased else _test_cells(*tests)
            rows.append([*map(_one_line, values[:named]), f"{coef:#.5g}", *cells])
        return rows, named

    def _notes(self) -> tuple[list[str], list[str]]:
        """The lines above the table and below it."""
        linear = (self.family, self.link) == ("gaussian", "identity")
        family = self.family.replace("_", " ").capitalize()
        title = "Least squares" if linear else f"{family} regression, {self.link} link"
        if self.classes is not None:
            compared = "each class" if self.coef.ndim == 2 else repr(self.classes[1])
            title += f": {compared} against {self.classes[0]!r}"
        weights = f", {self.weight_type} weights" if self.weight_type else ""
        errors = "clustered" if self.cov_type == "cluster" else self.cov_type
        above = [title, f"{self.n_obs:,.10g} observations{weights}, {errors} standard errors"]
        if linear:
            fit = f"R² {self.r_squared:.4f} (adjusted {self.adj_r_squared:.4f}), "
            fit += f"residual deviation {math.sqrt(self.dispersion):.5g}"
        else:
            fit = f"Deviance {self.deviance:,.7g} (null {self.null_deviance:,.7g}), "
            fit += f"dispersion {self.dispersion:.5g}"
        below = [f"{fit}, {self.df_resid:,.10g} residual degrees of freedom"]
        if not math.isnan(self.log_likelihood):
            criteria = f"AIC {self.aic:,.2f}, BIC {self.bic:,.2f}"
            below.append(f"Log-likelihood {self.log_likelihood:,.2f}, {criteria}")
        if self.aliased.any():
            below.append(
                "Aliased terms depend on each other: only their joint effect is estimated."
            )
        return above, below

    def __repr__(self) -> str:
        (rows, named), (above, below) = self._cells(), self._notes()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(widths[j]) if j < named else cell.rjust(widths[j])
                for j, cell in enumerate(row)
            ).rstrip()
            for row in rows
        ]
        rule = "-" * len(lines[0])
        return "\n".join([*above, "", lines[0], rule, *lines[1:], rule, *below])

    def _repr_html_(self) -> str:
        (rows, named), notes = self._cells(), self._notes()
        above, below = ("<br>".join(map(html.escape, lines)) for lines in notes)

        def line(tag: str, row: list[str]) -> str:
            sides = ["left"] * named + ["right"] * (len(row) - named)
            cells = (
                f'<{tag} style="text-align:{side}">{html.escape(text)}</{tag}>'
                for side, text in zip(sides, row, strict=True)
            )
            return f"<tr>{''.join(cells)}</tr>"

        body = "".join(line("td", row) for row in rows[1:])
        table = f"<table><thead>{line('th', rows[0])}</thead><tbody>{body}</tbody></table>"
        # These classes keep notebooks from reading dollar signs in names as mathematics.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{above}</p>{table}<p>{below}</p></div>'
        )
