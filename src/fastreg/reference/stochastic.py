"""Stochastic gradient descent on the weighted mean loss + l2 |slopes|**2 / 2 + l1 |slopes|_1.

`coef` is a vector, with the intercept first. For a classifier's loss, y is 1 or -1.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from fastreg.reference.losses import Array


def _loss(name: str, z: Array, y: Array, epsilon: float, blur: float = 0) -> tuple[Array, ...]:
    """Values, slopes and curvatures. `blur` rounds off the corners, for Newton's method."""
    if name == "squared_error":
        return (z - y) ** 2 / 2, z - y, np.ones_like(z)
    if name == "huber":
        slope, size = np.clip(z - y, -epsilon, epsilon), np.maximum(np.abs(z - y), epsilon)
        return (
            slope * (z - y - slope / 2),
            slope,
            np.where(size > epsilon, blur * epsilon / size, 1),
        )
    if name == "poisson":
        return np.exp(z) - y + y * (np.log(np.where(y > 0, y, 1)) - z), np.exp(z) - y, np.exp(z)
    if name.endswith("insensitive"):
        excess, side = np.abs(z - y) - epsilon, np.sign(z - y)
        if name.startswith("squared"):
            excess = np.maximum(excess, 0)
            return excess**2, 2 * side * excess, np.where(excess > 0, 2, blur)
        if not blur:
            return np.maximum(excess, 0), side * (excess > 0), np.zeros_like(z)
        width, edges = blur * (y.std() or 1), np.array([z - y - epsilon, z - y + epsilon])
        size = np.hypot(edges, width)
        return size.mean(0) - epsilon, (edges / size).mean(0), ((width / size) ** 2 / size).mean(0)
    if name in ("squared_hinge", "modified_huber"):
        shortfall = np.maximum(1 - y * z, 0)
        capped = np.minimum(shortfall, 2 if name == "modified_huber" else np.inf)
        curved = (shortfall > 0) & (capped == shortfall)
        return capped * (2 * shortfall - capped), -2 * y * capped, np.where(curved, 2, blur**2)
    if name == "hinge" and not blur:
        return np.maximum(0, 1 - y * z), -y * (y * z <= 1), np.zeros_like(z)
    width, shortfall = (blur, (1 - y * z) / blur) if name == "hinge" else (1, -y * z)
    p = np.exp(-np.logaddexp(0, -shortfall))
    return width * np.logaddexp(0, shortfall), -y * p, p * (1 - p) / width


def _hash(index: int) -> int:
    """SplitMix64's output function."""
    z = (index + 1) * 0x9E3779B97F4A7C15 % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def shuffles(rows: int, epochs: int, seed: int) -> Iterator[list[int]]:
    """Each epoch's order of the rows, for an integer `random_state`."""
    order = list(range(rows))
    for epoch in range(epochs):
        for i in range(1, rows):
            other = int((_hash(_hash(seed) + epoch * rows + i) >> 11) / 2**53 * (i + 1))
            order[i], order[other] = order[other], order[i]
        yield order.copy()


def sgd(
    loss: str,
    X: Array,
    y: Array,
    orders: Iterable[Iterable[int]],
    rate: Callable[[int], float],
    l2: float = 0,
    l1: float = 0,
    weights: Array | None = None,
    intercept: bool = True,
    average_from: int = 0,
    epsilon: float = 0.1,
) -> Array:
    """The textbook update from zero, with `rate(t)` at steps t = 1, 2, ...

    The L1 penalty is cumulative: a slope moves towards zero by what it owes since the first step.
    It does so after a row in which its column is not zero, and at the end of each epoch.
    """
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    coef, paid, owed, t, iterates = np.zeros(1 + X.shape[1]), np.zeros(X.shape[1]), 0.0, 0, []
    slopes = coef[1:]

    def pay(due: Array | slice) -> None:
        unpenalised = slopes[due] - paid[due]
        paid[due] = -np.clip(unpenalised, -owed, owed)
        slopes[due] = unpenalised + paid[due]

    for order in orders:
        for i in order:
            t += 1
            step = rate(t) * weights[i] * _loss(loss, coef[0] + X[i] @ slopes, y[i], epsilon)[1]
            slopes[:] = max(0, 1 - rate(t) * l2) * slopes - step * X[i]
            coef[0] -= step * intercept
            owed += rate(t) * l1
            pay(X[i] != 0)
            if 0 < average_from <= t:
                iterates.append(coef.copy())
        pay(slice(None))
    return np.mean(iterates, axis=0) if iterates else coef


def sgd_cost(
    loss: str,
    coef: Array,
    X: Array,
    y: Array,
    l2: float = 0,
    l1: float = 0,
    weights: Array | None = None,
    epsilon: float = 0.1,
) -> float:
    """The objective."""
    slopes = coef[1:]
    weights = None if weights is None else weights / weights.max()
    mean = np.average(_loss(loss, coef[0] + X @ slopes, y, epsilon)[0], weights=weights)
    return float(mean + l2 * slopes @ slopes / 2 + l1 * np.abs(slopes).sum())


def sgd_optimum(
    loss: str,
    X: Array,
    y: Array,
    l2: float = 0,
    l1: float = 0,
    weights: Array | None = None,
    intercept: bool = True,
    epsilon: float = 0.1,
) -> Array:
    """The minimum of `sgd_cost`, by Newton's method as its corners are sharpened in stages."""
    share = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
    centre = share @ X * intercept
    size = np.hypot(np.sqrt(share @ (X - centre) ** 2), np.sqrt(l2))
    size[size == 0] = 1
    A = np.column_stack([np.full(len(y), float(intercept)), (X - centre) / size])
    ridge, lasso = np.r_[0, l2 / size / size], np.r_[0, l1 / size]
    unit = (y.std() or 1) if loss in ("squared_error", "huber") or "epsilon" in loss else 1

    def blurred(w: Array, blur: float) -> tuple[float, Array, Array, Array]:
        with np.errstate(over="ignore", invalid="ignore"):
            values, slopes, curvatures = _loss(loss, A @ w, y, epsilon, blur)
            norm = np.hypot(w, blur * unit)
            return share @ values + ridge @ w**2 / 2 + lasso @ norm, slopes, curvatures, norm

    w = np.zeros(A.shape[1])
    for blur in np.logspace(0, -6, 7):
        for _ in range(100):
            value, slopes, curvatures, norm = blurred(w, blur)
            gradient = (share * slopes) @ A + ridge * w + lasso * w / norm
            hessian = (A.T * (share * curvatures)) @ A + np.diag(ridge + lasso / norm)
            step = np.linalg.lstsq(hessian, gradient)[0]
            if gradient @ step <= 1e-7 * value:
                break
            while not blurred(w - step, blur)[0] <= value - 1e-4 * gradient @ step:
                step /= 2
            w = w - step
    return np.r_[w[0] - centre @ (w[1:] / size), w[1:] / size]


def scale_features(
    X: Array, method: str = "standard", weights: Array | None = None, centre: bool = True
) -> Array:
    """X scaled by the statistics of its own values that have weight and are not NaN."""
    weights = np.ones(len(X)) if weights is None else weights / weights.max()
    seen = np.ma.masked_invalid(X[weights > 0])
    mean = np.ma.average(seen, 0, weights[weights > 0])
    spread = np.ma.max(seen, 0) - np.ma.min(seen, 0)
    deviation = np.ma.average((seen - mean) ** 2, 0, weights[weights > 0]) ** 0.5 * (spread > 0)
    scale = {"standard": deviation, "range": spread, "maxabs": abs(seen).max(0)}[method].filled(0)
    return (X - np.ma.filled(mean, 0) * (centre and method != "maxabs")) / np.where(
        scale > 0, scale, 1
    )
