"""Polynomial regression, from the whole matrix of monomials."""

import math
from itertools import combinations_with_replacement

import numpy as np

from fastreg.reference.losses import Array


def polynomial_powers(columns: int, degree: int) -> Array:
    """The exponents of each monomial, in the order 1, x1, ..., xp, x1 x1, x1 x2, ...

    Examples
    --------
    >>> fastreg.reference.polynomial_powers(2, 2).tolist()
    [[0, 0], [1, 0], [0, 1], [2, 0], [1, 1], [0, 2]]
    """
    factors = (combinations_with_replacement(range(columns), k) for k in range(degree + 1))
    return np.array(
        [np.bincount(np.array(f, int), minlength=columns) for each in factors for f in each]
    )


def polynomial_regression(
    X: Array, y: Array, degree: int, *, alpha: float | Array = 0, sample_weight: Array | None = None
) -> tuple[Array, Array]:
    """The raw coefficients, intercept first, and the fitted values.

    They minimise ``sum(w * r**2) + sum(alpha * coef[1:]**2)``.

    Examples
    --------
    >>> x = np.arange(5.0)
    >>> fastreg.reference.polynomial_regression(x[:, None], 1 + 2 * x + 3 * x**2, 2)[0].round(9)
    array([1., 2., 3.])
    """
    X, y = np.asarray(X, float), np.asarray(y, float)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight
    powers, used = polynomial_powers(X.shape[1], degree), X[weights > 0]
    centre = used[0] + (used - used[0]).mean(axis=0)
    scale = np.where(np.ptp(used, axis=0) > 0, np.ptp(used, axis=0) / 2, 1)
    terms = np.column_stack([(((X - centre) / scale) ** e).prod(axis=1) for e in powers])

    # The binomial theorem takes coefficients of (x - centre) / scale to raw ones.
    to_raw = np.ones((len(powers), len(powers)))
    for e, c, s in zip(powers.T, centre, scale, strict=True):
        table = [
            [math.comb(k, i) * (-c / s) ** max(k - i, 0) / s**i for k in range(degree + 1)]
            for i in range(degree + 1)
        ]
        to_raw *= np.array(table)[np.ix_(e, e)]

    root = np.sqrt(weights)
    left = np.vstack([np.sqrt(np.reshape(alpha, (-1, 1))) * to_raw[1:], terms * root[:, None]])
    right = np.concatenate([np.zeros((len(powers) - 1, *y.shape[1:])), (y.T * root).T])
    lengths = np.where(left.any(axis=0), np.hypot.reduce(left), 1)
    coef = (np.linalg.lstsq(left / lengths, right)[0].T / lengths).T
    return (to_raw @ coef).T, terms @ coef
