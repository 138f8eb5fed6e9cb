"""Generalised linear models."""

import contextlib
import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from fastreg._data import dask
from fastreg._data.dataset import Data, Reader
from fastreg._data.frames import is_dask
from fastreg._data.targets import read_offset, require_offset
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._inference.firth import firth_results
from fastreg._inference.information import Fit
from fastreg._inference.results import Results
from fastreg._inference.standard_errors import ErrorOptions
from fastreg._inference.summarise import Summarised
from fastreg._models.full_batch import FullBatchModel
from fastreg._parameters import flag
from fastreg._problem.families import read_family
from fastreg._problem.family import Family
from fastreg._problem.penalty import Penalty, elastic_net
from fastreg._problem.problem import Problem, mean_deviance
from fastreg._solvers.result import Result
from fastreg._solvers.solve import null_deviance


class FamilyRegressor(RegressorMixin, FullBatchModel, Summarised):
    """A model whose mean is a link's inverse of `X @ coef_ + intercept_ + offset`."""

    alpha: float
    _optional_attributes = ("dispersion_",)

    def _family(self) -> Family:
        """What the parameters ask for."""
        raise NotImplementedError

    def _reader(self) -> Reader:
        return self._family().read_data

    def _family_for(self, data: Data) -> Family:
        return self._family()

    def _strength(self) -> Penalty:
        return elastic_net(self.alpha, getattr(self, "l1_ratio", 0.0))

    def _fitted_family(self) -> Family:
        """What `coef_` belongs to, even if the parameters have changed since."""
        stored = self.__dict__.get("family_")
        return self._family() if stored is None else read_family(**stored)

    def _summary_family(self) -> Family:
        return self._fitted_family()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts, and from `coef_init` if it is given.

        `offset` is added to each row's linear predictor: with the log link, it is the log of the
        exposure. A model fitted with an offset requires one in `predict`, `score` and `summary`.
        """
        data = self._data_for_fit(X, y, sample_weight, offset)
        return self._store(data, self._estimate(data, coef_init, intercept_init))

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        coef, curve = result.coef, result.curve
        if not result.searches:  # a direct solve counts as one step
            loss = problem.mean_loss(coef, self.n_jobs)
            curve = np.array([loss + problem.penalty.value(coef[0, 1:])])
        return problem.family.with_extras(result.extras).attributes() | {
            "coef_": coef[0, 1:].copy(),
            "intercept_": coef[0, 0],
            "requires_offset_": problem.data.offset is not None,
            "converged_": result.converged,
            "n_iter_": len(curve),
            "loss_curve_": curve,
        }

    def _read_offset(self, offset: Any, rows: int, weights: Array | None = None) -> Array | None:
        require_offset(offset, self.__dict__.get("requires_offset_"))
        return read_offset(offset, rows, weights)

    def _one_output(self, columns: int) -> tuple[Array, float]:
        coef, intercept = self._coefficients(columns)
        if intercept.size != 1:
            raise ValueError(f"coef_ has shape {coef.shape}, but should be ({columns},).")
        return coef, intercept.item()

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The expected y for each row of X. `offset` is a number, or one for each row."""
        if type(X) is not np.ndarray and is_dask(X):
            return dask.lazy_output(self, "predict", X, offset=offset)
        features = self._read_to_predict(X)
        rows, columns = features.matrix.shape
        offset, stored = self._read_offset(offset, rows), self.__dict__.get("family_")
        link = stored["link"] if stored else self._family().link
        run, (slopes, intercept) = features.run(self.n_jobs), self._one_output(columns)
        return _core.predict_linked(run, features.design, slopes, intercept, offset, link)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the deviance that is explained. For the gaussian family it is R².

        The model to beat has an intercept and the offset. The score is minus infinity if a
        predicted mean is outside the family's range.
        """
        family = self._fitted_family()
        rows = self._read_data_like_fit(X, y, sample_weight, offset, family.read_data)
        require_offset(offset, self.__dict__.get("requires_offset_"))
        slopes, intercept = self._one_output(rows.X.matrix.shape[1])
        own = mean_deviance(family, rows, np.append(intercept, slopes), self.n_jobs)
        if not math.isfinite(own):
            # This raises if X is at fault.
            rows.each(lambda block: len(self.predict(block.X, block.offset)))
            return -math.inf
        null = null_deviance(family, rows, self.n_jobs)
        return 1 - own / null if null > 0 else float(own == 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(ValueError):
            tags.target_tags.positive_only = not self._family().allows(-1.0)
        return tags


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
