"""A generalised linear model that chooses its penalty."""

from typing import Any, Self

import numpy as np
from sklearn.model_selection import KFold, StratifiedKFold

from fastreg._data.dataset import Data
from fastreg._meta.path_cv import PathCV
from fastreg._models.glm_base import FamilyRegressor
from fastreg._problem.families import Binomial, read_family
from fastreg._problem.family import Family


class GeneralizedLinearRegressorCV(PathCV, FamilyRegressor):
    """`GeneralizedLinearRegressor`, with the alpha and l1_ratio of the least held-out deviance.

    Parameters
    ----------
    family, link
        As in `GeneralizedLinearRegressor`.
    l1_ratio : float or list of float, default=0.0
        From 0 (ridge) to 1 (lasso).
    alphas : int or list of float, default=100
        The grid, or its length. An automatic grid is that of `regularization_path`.
    cv : int, splitter or list of (train, test), optional
        A number of folds, by default 5, or anything else that scikit-learn takes. For a number the
        rows are shuffled, and a y of 0 and 1 is stratified.
    eps : float, optional
        The smallest alpha of an automatic grid over its largest.
    rule : {"min", "1se"}, default="min"
        "1se" takes the largest alpha whose deviance is within one standard error of the least.
    random_state : int or None, default=0
        Seeds the shuffle.
    penalty_factor, bounds, power, dispersion, fit_intercept, tol, max_iter, verbose, n_jobs
        As in `GeneralizedLinearRegressor`.

    Attributes
    ----------
    alpha_, l1_ratio_ : float
    alphas_ : ndarray of shape (n_alphas,) or (n_l1_ratios, n_alphas)
    deviance_path_ : ndarray of shape (n_l1_ratios, n_alphas, n_folds)
        The mean held-out deviances, without axes of length 1.
    at_edge_ : bool
        Whether the least deviance is at an end of the grid. If it is still falling there, `fit`
        warns.
    coef_, intercept_, family_, requires_offset_, converged_, n_iter_, loss_curve_
        As in `GeneralizedLinearRegressor`, for the fit to all rows. `converged_` covers the folds.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X, years = rng.normal(size=(2000, 10)), rng.uniform(1, 5, 2000)
    >>> claims = rng.poisson(years * np.exp(0.5 * X[:, 0]))
    >>> model = fastreg.GeneralizedLinearRegressorCV("poisson", l1_ratio=1, rule="1se")
    >>> model.fit(X, claims, offset=np.log(years)).coef_.nonzero()
    (array([0]),)
    """

    solver = "auto"
    _deviances_name = "deviance_path_"

    def __init__(
        self,
        family: str = "gaussian",
        link: str = "auto",
        l1_ratio: Any = 0.0,
        alphas: Any = 100,
        cv: Any = None,
        *,
        eps: float | None = None,
        rule: str = "min",
        penalty_factor: Any = None,
        bounds: Any = None,
        power: float = 1.5,
        dispersion: float | None = None,
        fit_intercept: bool = True,
        tol: float = 1e-10,
        max_iter: int | None = None,
        random_state: Any = 0,
        verbose: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.family = family
        self.link = link
        self.l1_ratio = l1_ratio
        self.alphas = alphas
        self.cv = cv
        self.eps = eps
        self.rule = rule
        self.penalty_factor = penalty_factor
        self.bounds = bounds
        self.power = power
        self.dispersion = dispersion
        self.fit_intercept = fit_intercept
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _family(self) -> Family:
        return read_family(self.family, self.link, self.power, self.dispersion)

    def _splitter(self, data: Data) -> Any:
        """Tables often come sorted by their outcome, and folds in order would then mislead."""
        count = 5 if self.cv is None else self.cv
        if not isinstance(count, (int, np.integer)):
            return count
        is_binary = isinstance(self._family(), Binomial) and data.is_binary()
        stratify = is_binary and count <= data.y.sum() <= data.count - count
        kind = StratifiedKFold if stratify else KFold
        return kind(count, shuffle=True, random_state=self.random_state)

    def fit(  # type: ignore[override]
        self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, groups: Any = None
    ) -> Self:
        """Choose the penalty, and fit all rows with it.

        `offset` is as in `GeneralizedLinearRegressor.fit`, and `groups` goes to the splitter.
        """
        data = self._data_for_fit(X, y, sample_weight, offset, groups=groups)
        return self._store(data, self._estimate(data, groups))
