"""Full-batch optimisers. A step s changes the gradient by y, and H estimates the inverse Hessian.

A `Function` maps a vector to its value and gradient.
"""

from collections.abc import Callable

import numpy as np

from fastreg.reference.losses import Array

Function = Callable[[Array], tuple[float, Array]]


def gradient_descent(
    gradient: Callable[[Array], Array], x: Array, learning_rate: float, steps: int
) -> Array:
    """The point after each step at a fixed rate, stacked."""
    path = []
    for _ in range(steps):
        x = x - learning_rate * gradient(x)
        path.append(x)
    return np.array(path)


def bfgs_update(H: Array, s: Array, y: Array) -> Array:
    """Broyden, Fletcher, Goldfarb and Shanno's next H."""
    project = np.eye(len(s)) - np.outer(s, y) / (s @ y)
    return project @ H @ project.T + np.outer(s, s) / (s @ y)


def dfp_update(H: Array, s: Array, y: Array) -> Array:
    """Davidon, Fletcher and Powell's next H."""
    return H + np.outer(s, s) / (s @ y) - np.outer(H @ y, H @ y) / (y @ H @ y)


def lbfgs_step(pairs: list[tuple[Array, Array]], gradient: Array) -> Array:
    """-H gradient, for the H that BFGS makes of a few pairs (s, y), the newest last."""
    step, amounts = -gradient, []
    for s, y in reversed(pairs):
        amounts.append(s @ step / (s @ y))
        step = step - amounts[-1] * y
    s, y = pairs[-1]
    step = step * (s @ y) / (y @ y)
    for (s, y), amount in zip(pairs, reversed(amounts), strict=True):
        step = step + (amount - y @ step / (s @ y)) * s
    return step


def _line_minimum(function: Function, x: Array, step: Array) -> float:
    """The length at which the slope along `step` turns, by doubling and then bisection."""
    low, high, length = 0.0, np.inf, 1.0
    for _ in range(100):
        value, gradient = function(x + length * step)
        if np.isfinite(value) and gradient @ step < 0:
            low = length
        else:
            high = length
        length = min(2 * length, (low + high) / 2)
    return low


def descend(
    function: Function,
    x: Array,
    update: Callable[[Array, Array, Array], Array] = bfgs_update,
    steps: int = 100,
) -> Array:
    """The point after each quasi-Newton step with an exact line search, stacked."""
    H, path = np.eye(len(x)), []
    for _ in range(steps):
        gradient = function(x)[1]
        s = -H @ gradient * _line_minimum(function, x, -H @ gradient)
        x = x + s
        path.append(x)
        y = function(x)[1] - gradient
        if not s @ y > 1e-100:
            break
        H = update(H, s, y)
    return np.array(path)
