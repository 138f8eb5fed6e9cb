"""Locally weighted regression, from every pair of a query and a row."""

import decimal
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class LocalFit(NamedTuple):
    """Per query: the fit, its gradient, and the l for which the fit is ``l @ y``."""

    values: Array
    slopes: Array
    smoother: Array


def local_regression(
    X: Array,
    y: Array,
    queries: Array,
    *,
    tau: Any = None,
    span: float | None = None,
    kernel: str = "gaussian",
    degree: int = 1,
    sample_weight: Array | None = None,
    robust_weights: Array | None = None,
    widening: float = 0.0,
    n_neighbors: int = 0,
) -> LocalFit:
    """The weighted polynomial fit around each query, for a bandwidth `tau` or a `span`.

    `tau` grows where it is less than `widening` times the distance to the `n_neighbors`-th nearest
    observation, or in one column to four times the query's depth in a gap.

    Examples
    --------
    >>> X = np.arange(5.0)[:, None]
    >>> fastreg.reference.local_regression(X, 2 * X[:, 0], X[:2] + 0.25, tau=1).values.round(6)
    array([0.5, 2.5])
    """
    counts = np.ones(len(y)) if sample_weight is None else np.asarray(sample_weight, float)
    used = counts > 0
    robust = 1 if robust_weights is None else robust_weights[used]
    X, y, counts = np.asarray(X, float)[used], np.asarray(y, float)[used], counts[used]
    extent = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0), np.inf)
    if span is not None:
        centred = (X - X[0]) - np.average(X - X[0], axis=0, weights=counts)
        tau = np.hypot.reduce(centred * np.sqrt(counts / counts.sum())[:, None], initial=0)
    tau = np.where(np.isinf(extent), np.inf, tau)

    points, point_of = np.unique(X, axis=0, return_inverse=True)
    needed = _needed_terms((points - points[0]) / extent, degree)
    observations = _observations(point_of, y, counts) if widening else None

    fit = LocalFit(
        np.empty(len(queries)), np.empty(queries.shape), np.zeros((len(queries), len(used)))
    )
    for i, query in enumerate(np.asarray(queries, float)):
        distance = np.sqrt((((X - query) / tau) ** 2).sum(axis=1))
        bandwidth = 1 if span is None else max(_radius(distance, counts, span), 1e-100)
        if observations is not None:
            to_points = np.sqrt((((points - query) / tau) ** 2).sum(axis=1))
            wanted = min(n_neighbors, observations.sum()) - 1e-9
            radius = _distance_holding(to_points, observations, wanted)
            if np.isfinite(extent).sum() == 1:
                radius = max(radius, 4 * _depth_in_gap(((points - query) / tau).sum(axis=1)))
            bandwidth = max(1, widening * radius)
        weights = counts * _kernel(kernel, distance / bandwidth)
        weights = weights * robust if (weights * robust).any() else weights
        # Rows that tie act through their mean. Apart, their scatter would amplify rounding.
        totals = np.bincount(point_of, weights)
        anchor = totals[point_of].argmax()
        offsets = points - X[anchor]
        offsets[abs(offsets) <= 4.4e-16 * abs(X[anchor])] = 0
        at, steps = (query - X[anchor]) / extent, np.eye(X.shape[1])
        shares = weights / np.where(totals, totals, 1)[point_of]
        means = np.bincount(point_of, shares * (y - y[anchor]))
        coef, own = _solve(offsets / extent, at, totals, means, degree, needed)
        fit.smoother[i, used] = own[point_of] * shares
        fit.values[i] = y[anchor] + _terms(at[None], degree)[0] @ coef
        # Central differences are exact for a quadratic.
        gradient = (_terms(at + steps, degree) - _terms(at - steps, degree)) / 2
        fit.slopes[i] = gradient @ coef / extent
    return fit


def bisquare_weights(y: Array, fitted: Array, sample_weight: Array | None = None) -> Array:
    """Cleveland's robustness weights, for residuals whose median size is not zero.

    Examples
    --------
    >>> fastreg.reference.bisquare_weights(np.array([0, 1, 1, 3, 9.0]), np.zeros(5)).round(2)
    array([1.  , 0.95, 0.95, 0.56, 0.  ])
    """
    size = np.abs(y - fitted)
    halves = [0.5 - 1e-12, 0.5 + 1e-12]
    median = np.quantile(size, halves, weights=sample_weight, method="inverted_cdf").mean()
    return (1 - np.minimum(size / (6 * median), 1) ** 2) ** 2


def _radius(distance: Array, counts: Array, span: float) -> float:
    rank = span * counts.sum()
    if (counts % 1 == 0).all():
        rank = max(1, np.floor(rank + 1e-7))
    return _distance_holding(distance, counts, rank * (1 - 1e-10))


def _distance_holding(distance: Array, counts: Array, wanted: float) -> float:
    order = np.argsort(distance)
    return distance[order][np.searchsorted(np.cumsum(counts[order]), wanted)]


def _depth_in_gap(offsets: Array) -> float:
    """The geometric mean of the distances to the nearest point on either side."""
    left, right = offsets[offsets <= 0], offsets[offsets >= 0]
    return math.sqrt(-left.max() * right.min()) if len(left) and len(right) else 0.0


def _observations(point_of: Array, y: Array, counts: Array) -> Array:
    """Each point's effective number of rows, not counting copies. See the manual for the rule."""
    value_of = np.unique(y, return_inverse=True)[1]
    shares = np.bincount(value_of, counts) / counts.sum()
    cells: list[dict[int, list[float]]] = [{} for _ in range(point_of.max() + 1)]
    for point, value, count in zip(point_of, value_of, counts, strict=True):
        cells[point].setdefault(value, []).append(count)
    full = [own for own in cells if len(own) > 1 and shares[list(own)].sum() > 0.5 - 1e-9]
    full_share = sum(sum(cell) for own in full for cell in own.values()) / counts.sum()
    by_chance = bool(full) if len(cells) <= 20 else full_share > 0.5 - 1e-9
    totals = [sum(cell) for own in cells for cell in own.values()]
    is_whole = all(total % 1 == 0 and total < 2**53 for total in totals)
    rows = [[int(sum(cell)) if is_whole else len(cell) for cell in own.values()] for own in cells]
    copies = math.gcd(*(count for own in rows for count in own))

    result = []
    for own, own_rows in zip(cells, rows, strict=True):
        weights = np.array([sum(cell) for cell in own.values()])
        sizes = np.array(own_rows) / copies if by_chance else 1
        result.append(1 / ((weights / weights.sum()) ** 2 / sizes).sum())
    return np.array(result)


def _kernel(name: str, d: Array) -> Array:
    if name == "gaussian":
        return np.exp(-(d - d.min()) * (d + d.min()) / 2)
    if d.min() < 1 - 1e-9:
        return np.where(d < 1 - 1e-9, (1 - np.minimum(d, 1) ** 3) ** 3, 0)
    return 1.0 * (d <= d.min() * (1 + 1e-9))


def _terms(u: Array, degree: int) -> Array:
    first, second = np.triu_indices(u.shape[1] if degree == 2 else 0)
    ones = np.ones((len(u), 1), int)
    return np.hstack([ones, u[:, : degree * u.shape[1]], u[:, first] * u[:, second]])


def _needed_terms(u: Array, degree: int) -> Array:
    """1 for each term, and 0 for those that two-valued columns make redundant everywhere."""
    binary = ((u == u.min(axis=0)) | (u == u.max(axis=0))).all(axis=0)

    def needed(columns: Array, degree: int) -> Array:
        terms = _terms(u * (binary & columns), degree)
        chosen = np.isin(np.arange(terms.shape[1]), _orthonormal(terms.T, len(binary))[0])
        return _terms(columns[None], degree)[0] * (chosen | (_terms(binary[None], degree)[0] == 0))

    return needed(needed(np.ones_like(binary), 1)[1:] > 0, degree)


def _orthonormal(left: Array, columns: int) -> tuple[list[int], Array, Array, float]:
    """Modified Gram-Schmidt on the rows, which are terms. They enter by degree, the longest first.

    Returns those that the others do not explain, a basis, each row's share of each basis vector,
    and the most that a row shrank by.
    """
    pivots, basis, shares, loss = [], [], [], 1.0
    least = 1e-20 * (left**2).sum(axis=1) + 1e-290
    for block in np.split(np.arange(len(left)), [1, 1 + columns]):
        while (supported := block[(left[block] ** 2).sum(axis=1) > least[block]]).size:
            lengths = np.linalg.norm(left[supported], axis=1)
            best = np.argmax(1.001 * lengths**2 >= lengths.max() ** 2)
            pivots.append(supported[best])
            basis.append(left[pivots[-1]] / lengths[best])
            shares.append(left @ basis[-1])
            closeness = least[pivots[-1]] / lengths[best] ** 2
            left = left - np.outer(shares[-1], basis[-1])
            least, loss = least + shares[-1] ** 2 * closeness, max(loss, 1e10 * closeness**0.5)
    return pivots, np.array(basis), np.array(shares), loss


def _recipes(pivots: list[int], shares: Array) -> Array:
    """Each basis vector as a sum of terms."""
    recipes = 0 * shares
    for k, term in enumerate(pivots):
        recipes[k, term] = 1
        recipes[k] = (recipes[k] - shares[:k, term] @ recipes[:k]) / shares[k, term]
    return recipes


def _solve(
    u: Array, at: Array, weights: Array, y: Array, degree: int, needed: Array
) -> tuple[Array, Array]:
    """The coefficients of the terms of u, and the l for which the fit at `at` is ``l @ y``."""
    root = np.sqrt(weights) * 2.0**200  # keeps the lightest rows' squares from underflowing
    rows = (_terms(u, degree) * needed).T * root
    pivots, basis, shares, loss = _orthonormal(rows, u.shape[1])
    if loss < 300:
        # Going backwards removes the rounding that heavy rows left in the later basis vectors.
        operator = np.zeros((len(needed), len(u)))
        for q, recipe in zip(basis[::-1], _recipes(pivots, shares)[::-1], strict=True):
            operator += np.outer(recipe - operator @ q, q)
        return operator @ (root * y), _terms(at[None], degree)[0] @ operator * root
    # Rounding would count by the square of that loss, so iterate on the normal equations instead.
    exact: Any = np.frompyfunc(decimal.Decimal, 1, 1)
    used = root > 0
    with decimal.localcontext(decimal.Context(prec=100)):
        terms, inverse = _terms(exact(u[used]), degree), _recipes(pivots, exact(shares))
        weighted = terms.T * exact(root[used]) ** 2
        sides = np.column_stack([weighted @ exact(y[used]), _terms(exact(at[None]), degree)[0]])
        solved = 0 * sides
        for _ in range(5):
            solved += inverse.T @ (inverse @ (sides - weighted @ (terms @ solved)))
        own = np.zeros(len(u))
        own[used] = solved[:, 1] @ weighted
    return solved[:, 0].astype(float), own
