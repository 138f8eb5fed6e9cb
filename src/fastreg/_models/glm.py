"""The estimators of generalised linear models, and their parameters."""

from typing import Any

from fastreg._data.dataset import Data
from fastreg._inference.firth import firth_results
from fastreg._inference.information import Fit
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._models.glm_base import FamilyRegressor
from fastreg._parameters import flag
from fastreg._problem.families import read_family
from fastreg._problem.family import Family
from fastreg._problem.penalty import Penalty


class GeneralizedLinearRegressor(FamilyRegressor):
    """A generalised linear model, for counts, proportions and skewed amounts.

    Minimises mean deviance / 2 + alpha * (l1_ratio * sum(abs(coef)) + (1 - l1_ratio) *
    sum(coef**2) / 2). Neither X nor y needs scaling.

    Parameters
    ----------
    family : str, default="gaussian"
        "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
        "tweedie", "quasibinomial" or "quasipoisson". Binomial y is 0 or 1, or a proportion with the
        trials as `sample_weight`. The quasi families allow for overdispersion in their errors.
    link : str, default="auto"
        "identity", "log", "inverse", "logit", "probit" or "cloglog". "auto" is the identity for
        the gaussian family and Tweedie powers up to 0, the logit for the binomial, else the log.
    alpha : float, default=0.0
        The strength of the penalty.
    l1_ratio : float, default=0.0
        The share of the penalty that is L1, which sets coefficients to exactly zero.
    power : float, default=1.5
        For the tweedie family: the variance goes as mean**power.
    dispersion : float, optional
        For the negative binomial family: the variance is mean + dispersion * mean**2. By default
        it is estimated with the coefficients, by maximum likelihood.
    firth : bool, default=False
        Firth's bias reduction, whose estimates are finite even under separation. For the binomial
        family with the logit link and Poisson's with the log link, without a penalty or bounds.
    fit_intercept : bool, default=True
        The intercept is not penalised.
    penalty_factor : dict or array of shape (n_terms,), optional
        Multiplies each term's penalty; 0 leaves it unpenalised. A dict is by the name of a column
        or a term, with 1 for the rest.
    bounds : dict or pair of arrays, optional
        `{name: (lower, upper)}`, or `(lowers, uppers)` for all the terms. None is no bound.
    solver : str, default="auto"
        As for `LogisticRegression`.
    tol : float, default=1e-10
        The relative distance from the least objective at which to stop.
    max_iter : int, optional
        By default, a limit that suits the solver.
    warm_start : bool, default=False
        Start from the previous fit.
    verbose : int, default=0
        Show a progress bar.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    dispersion_ : float
        For the negative binomial family. An estimate of 0 is the Poisson model.
    family_ : dict
        The "name", "link", "power" and "dispersion" that were fitted.
    requires_offset_ : bool
        Whether `fit` had an offset.
    converged_ : bool
    n_iter_ : int
    loss_curve_ : ndarray
        The objective after each iteration.

    Examples
    --------
    >>> young, claims, years = [[0], [0], [1], [1]], [1, 3, 5, 4], [10, 30, 10, 20]
    >>> model = fastreg.GeneralizedLinearRegressor("poisson")
    >>> model.fit(young, claims, offset=np.log(years)).predict([[0], [1]], offset=0).round(6)
    array([0.1, 0.3])
    """

    firth = False  # also for models that were stored before it was a parameter

    def __init__(
        self,
        family: str = "gaussian",
        link: str = "auto",
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        *,
        power: float = 1.5,
        dispersion: float | None = None,
        firth: bool = False,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        bounds: Any = None,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.power = power
        self.dispersion = dispersion
        self.firth = firth
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _family(self) -> Family:
        return read_family(self.family, self.link, self.power, self.dispersion)

    def _strength(self) -> Penalty:
        penalty = super()._strength()
        if not flag("firth", self.firth):
            return penalty
        if not (family := self._family()).allows_firth:
            raise ValueError(
                "firth=True is for the binomial family with the logit link and the poisson family "
                f"with the log link, not {family.name} with {family.link}. A small alpha also "
                "keeps the estimates finite."
            )
        if penalty.l1 or penalty.l2 or self.bounds is not None:
            raise ValueError("firth=True is a penalty of its own, so it takes no alpha or bounds.")
        return Penalty(firth=True)

    def _results(self, rows: Data, fit: Fit, options: ErrorOptions) -> Results:
        if self.firth:
            return firth_results(self._fitted_family(), rows, fit, options)
        return super()._results(rows, fit, options)


class _LogLinkRegressor(FamilyRegressor):
    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        bounds: Any = None,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs


class PoissonRegressor(_LogLinkRegressor):
    """Regression for counts: `GeneralizedLinearRegressor("poisson", "log")`, with alpha=1.

    Parameters
    ----------
    alpha : float, default=1.0
        Minimises mean deviance / 2 + alpha * sum(coef**2) / 2.
    fit_intercept, penalty_factor, bounds, solver, tol, max_iter, warm_start, verbose, n_jobs
        As for `GeneralizedLinearRegressor`, which also lists the attributes.

    Examples
    --------
    >>> model = fastreg.PoissonRegressor(alpha=0).fit([[0], [0], [1], [1]], [1, 3, 5, 7])
    >>> np.exp(model.coef_).round(6)
    array([3.])
    """

    def _family(self) -> Family:
        return read_family("poisson", "log")


class GammaRegressor(_LogLinkRegressor):
    """Regression for positive amounts: `GeneralizedLinearRegressor("gamma", "log")`, with alpha=1.

    Parameters
    ----------
    alpha : float, default=1.0
        Minimises mean deviance / 2 + alpha * sum(coef**2) / 2.
    fit_intercept, penalty_factor, bounds, solver, tol, max_iter, warm_start, verbose, n_jobs
        As for `GeneralizedLinearRegressor`, which also lists the attributes.

    Examples
    --------
    >>> model = fastreg.GammaRegressor(alpha=0).fit([[0], [0], [1], [1]], [80, 120, 300, 500])
    >>> model.predict([[0], [1]]).round(3)
    array([100., 400.])
    """

    def _family(self) -> Family:
        return read_family("gamma", "log")


class TweedieRegressor(FamilyRegressor):
    """`GeneralizedLinearRegressor("tweedie")`, with alpha=1 and power=0.

    Parameters
    ----------
    power : float, default=0.0
        The variance goes as mean**power: 0 is gaussian, 1 Poisson, 2 gamma and 3 inverse gaussian.
        Between 1 and 2, y is an amount that may be exactly zero.
    alpha : float, default=1.0
        Minimises mean deviance / 2 + alpha * sum(coef**2) / 2.
    link : str, default="auto"
        "identity" or "log"; "auto" is the identity for a power up to 0.
    fit_intercept, penalty_factor, bounds, solver, tol, max_iter, warm_start, verbose, n_jobs
        As for `GeneralizedLinearRegressor`, which also lists the attributes.

    Examples
    --------
    >>> model = fastreg.TweedieRegressor(power=1.5, alpha=0)
    >>> model.fit([[0], [0], [1], [1]], [0, 200, 0, 900]).predict([[0], [1]]).round(3)
    array([100., 450.])
    """

    def __init__(
        self,
        *,
        power: float = 0.0,
        alpha: float = 1.0,
        link: str = "auto",
        fit_intercept: bool = True,
        penalty_factor: Any = None,
        bounds: Any = None,
        solver: Any = "auto",
        tol: float = 1e-10,
        max_iter: int | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.power = power
        self.alpha = alpha
        self.link = link
        self.fit_intercept = fit_intercept
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.solver = solver
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _family(self) -> Family:
        return read_family("tweedie", self.link, self.power)
