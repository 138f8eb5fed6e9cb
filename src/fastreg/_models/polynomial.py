"""Polynomial regression."""

import math
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np

from fastreg._data.dataset import read_data
from fastreg._data.features import Features, read_features
from fastreg._data.vectors import Array
from fastreg._engine import _core, runtime
from fastreg._models.base import Estimator, MultiOutputMixin
from fastreg._models.scoring import RegressorMixin
from fastreg._parameters import integer, number
from fastreg._problem.penalty import read_factor


class PolynomialRegression(MultiOutputMixin, RegressorMixin, Estimator):
    """Least squares on all products of the columns up to a degree, with an optional penalty.

    Minimises ``sum(w * r**2) + alpha * sum(coef_**2)``. It fits and predicts in a basis of
    orthogonal polynomials, a block of rows at a time, so X needs no scaling.

    Parameters
    ----------
    degree : int, default=2
        At least 1.
    alpha : float, default=0
        The ridge penalty on the raw coefficients. The intercept has none.
    penalty_factor : dict or array of shape (n_terms,), optional
        Multiplies each monomial's penalty. A dict is by the names in `term_names_`.
    n_jobs : int, optional
        Threads; by default all permitted cores. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        For the raw monomials, in the order of ``PolynomialFeatures(include_bias=False)``.
        `predict` does not use them, because summing raw monomials can lose every digit.
    intercept_ : float or ndarray of shape (n_targets,)
    powers_ : ndarray of shape (n_terms, n_features)
        The exponent of each column in each monomial.
    rank_ : int or None
        How many of the terms the data determine; None with a penalty.

    Examples
    --------
    >>> x = np.arange(2000.0, 2020.0)
    >>> model = fastreg.PolynomialRegression(3).fit(x[:, None], 1 + 2 * x + x**3)
    >>> model.coef_.round(9) + 0
    array([2., 0., 1.])
    """

    coef_: Array
    intercept_: Any
    rank_: int | None
    _scales: Array
    _steps: Array
    _slopes: Array
    _intercepts: Array
    penalty_factor: Any = None  # also for models that were stored before it was a parameter

    def __init__(
        self,
        degree: int = 2,
        alpha: float = 0.0,
        *,
        penalty_factor: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.degree = degree
        self.alpha = alpha
        self.penalty_factor = penalty_factor
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit to dense X and one or many targets y, with weights as counts."""
        degree, alpha = integer("degree", self.degree, 1), number("alpha", self.alpha)
        features = self._read_for_fit(X, sample_weight, sparse=False, y=y)
        data = read_data(features, y, sample_weight)
        y, terms = data.y, count_terms(data.columns, degree)
        scales, steps, coef, raw, rank = _core.fit_polynomial(
            data.run(self.n_jobs), data.engine(), degree, terms, alpha, self._factors(features)
        )
        self._set_fitted(
            features,
            coef_=raw[0, 1:] if y.ndim == 1 else raw[:, 1:].copy(),
            intercept_=raw[0, 0] if y.ndim == 1 else raw[:, 0].copy(),
            rank_=rank,
            _scales=scales,
            _steps=steps,
            _slopes=coef[:, 1:].copy(),
            _intercepts=coef[:, 0].copy(),
            _raw=raw.copy(),
        )
        return self

    def _factors(self, X: Features) -> Array | None:
        if self.penalty_factor is None:
            return None
        names = _monomial_names(X.term_names(), self.degree)
        monomials = read_features(np.empty((1, len(names))))._replace(names=names)
        return read_factor(self.penalty_factor, monomials)

    def predict(self, X: Any) -> Array:
        """The fitted values: a vector, or a column per target."""
        features = self._read_to_predict(X, sparse=False)
        run = features.run(self.n_jobs)
        values = _core.predict_polynomial(run, features.design, *self._expansion())
        return values[:, 0] if np.ndim(self.coef_) == 1 else values

    def _expansion(self) -> tuple[Array, Array, Array, Array]:
        """The basis and its coefficients: the fit's own, unless the raw ones were set by hand."""
        raw = self.__dict__.get("_raw")
        coef, intercept = self._numbers("coef_"), self._numbers("intercept_")
        if raw is None or (
            coef.tobytes() == raw[:, 1:].tobytes() and intercept.tobytes() == raw[:, 0].tobytes()
        ):
            return self._scales, self._steps, self._slopes, self._intercepts
        targets, terms = self._slopes.shape
        if np.atleast_2d(coef).shape != (targets, terms) or intercept.size not in (1, targets):
            raise ValueError(
                f"coef_ has shape {coef.shape} and intercept_ {intercept.shape}, but the model has "
                f"{terms} terms for each of {targets} target(s)."
            )
        powers = np.zeros_like(self._steps)
        powers[..., 2] = 1
        return (
            np.ones_like(self._scales),
            powers,
            np.atleast_2d(coef),
            np.resize(intercept, targets),
        )

    @property
    def term_names_(self) -> Array:
        """A name for each monomial, as `PolynomialFeatures` writes them: `x0^2 x1`."""
        return _monomial_names(super().term_names_, self._steps.shape[1])

    @property
    def powers_(self) -> Array:
        self._require_fitted()
        return _powers(*self._steps.shape[:2])


def _powers(columns: int, degree: int) -> Array:
    return np.array(
        [
            np.bincount(factors, minlength=columns)
            for k in range(1, degree + 1)
            for factors in combinations_with_replacement(range(columns), k)
        ]
    )


def _monomial_names(names: Any, degree: int) -> Array:
    monomials = [
        " ".join(names[j] + f"^{row[j]}" * int(row[j] > 1) for j in np.flatnonzero(row))
        for row in _powers(len(names), degree)
    ]
    return np.array(monomials, dtype=object)


def count_terms(columns: int, degree: int) -> int:
    """The monomials, with the constant. Refuses more than their factorisation has room for."""
    digits = math.inf
    if degree < 2**53:
        digits = math.lgamma(columns + degree + 1) - math.lgamma(columns + 1)
        digits = (digits - math.lgamma(degree + 1)) / math.log(10)
    if digits < 12:
        terms = math.comb(columns + degree, degree)
        if (needed := 3 * 8 * terms**2) <= runtime.MEMORY_LIMIT:  # three square matrices
            return terms
        size = f"{terms - 1:,} terms, which need at least {needed / 2**30:,.0f} GiB"
    else:
        size = "over 10^12 terms, which is too many for any memory"
    raise MemoryError(
        f"Degree {degree} in {columns} columns has {size}. Lower the degree or use fewer columns."
    )
