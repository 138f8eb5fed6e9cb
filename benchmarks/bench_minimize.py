"""`minimize` on quadratics, where the optimiser's own arithmetic is most of the time."""

from functools import partial

import numpy as np
import pytest
import scipy.optimize

import fastreg

# name: method, unknowns, condition number, goal
QUADRATICS = {
    "lbfgs": ("L-BFGS-B", 100_000, 1000, 5),
    "lbfgs-odd": ("L-BFGS-B", 33_337, 300, 3),
    "lbfgs-small": ("L-BFGS-B", 20, 1000, 2),
    "bfgs": ("BFGS", 1000, 100, 5),
    "bfgs-odd": ("BFGS", 317, 1000, 5),
}


@pytest.mark.parametrize("name", QUADRATICS)
def test_quadratic(race, name):
    method, size, condition, goal = QUADRATICS[name]
    curvature = np.geomspace(1, condition, size)
    b = np.random.default_rng(0).standard_normal(size)
    least = -np.sum(b * b / curvature) / 2

    def function(x):
        gradient = curvature * x - b
        # With `@`, the BLAS pools of NumPy and SciPy would spin against each other and slow SciPy.
        return np.einsum("i,i", x, gradient - b) / 2, gradient

    def call(minimize, **more):
        return minimize(function, np.zeros(size), jac=True, method=method, **more)

    tolerances = [1e-6, 1e-7, 1e-8, 1e-9, 1e-10] if method == "L-BFGS-B" else [1e-2, 1e-3]
    peers = {f"SciPy {method}": [partial(call, scipy.optimize.minimize, tol=t) for t in tolerances]}
    race(name, goal, partial(call, fastreg.minimize), peers, lambda r: 1 - r.fun / least)
