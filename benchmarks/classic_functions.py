"""Evaluations on six classic test functions, beside SciPy's. Run it to print the table.

Each function is a sum of squared residuals whose least value is zero, from its standard start.
"""

import warnings

import numpy as np
import scipy.optimize

import fastreg


def rosenbrock(a, b):
    return 10 * (b - a**2), 1 - a


def powell_singular(a, b, c, d):
    return a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2


def wood(a, b, c, d):
    coupling = 10**0.5 * (b + d - 2), (b - d) / 10**0.5
    return *rosenbrock(a, b), 90**0.5 * (d - c**2), 1 - c, *coupling


def beale(a, b):
    return 1.5 - a * (1 - b), 2.25 - a * (1 - b**2), 2.625 - a * (1 - b**3)


def helical_valley(a, b, c):
    turns = np.arctan(b / a) / (2 * np.pi) + 0.5 * (a.real < 0)
    return 10 * (c - 10 * turns), 10 * (np.sqrt(a**2 + b**2) - 1), c


def brown_badly_scaled(a, b):
    return a - 1e6, b - 2e-6, a * b - 2


# name: residuals, start, minimum
PROBLEMS = {
    "Rosenbrock": (rosenbrock, [-1.2, 1], [1, 1]),
    "Powell singular": (powell_singular, [3, -1, 0, 1], [0, 0, 0, 0]),
    "Wood": (wood, [-3, -1, -3, -1], [1, 1, 1, 1]),
    "Beale": (beale, [1, 1], [3, 0.5]),
    "Helical valley": (helical_valley, [-1, 0, 0], [1, 0, 0]),
    "Brown badly scaled": (brown_badly_scaled, [1, 1], [1e6, 2e-6]),
}
# method: SciPy's nearest
METHODS = {
    "newton": "trust-exact",
    "newton-cg": "Newton-CG",
    "lbfgs": "L-BFGS-B",
    "bfgs": "BFGS",
    "dfp": None,
    "gd": None,
}


def with_derivatives(residuals):
    """The function, giving (value, gradient), and its Hessian. Complex steps are exact."""

    def jacobian(x):
        return np.array([residuals(*(x + 1e-30j * axis)) for axis in np.eye(len(x))]).imag * 1e30

    def function(x):
        r = np.array(residuals(*x))
        return r @ r, 2 * jacobian(x) @ r

    def hessian(x):
        r, J, steps = np.array(residuals(*x)), jacobian(x), np.diag(1e-5 * (1 + abs(x)))
        bends = np.array([(jacobian(x + h) - jacobian(x - h)) @ r / h.sum() for h in steps])
        return 2 * J @ J.T + (bends + bends.T) / 2

    return function, hessian


def cell(minimize, method, residuals, start):
    """Calls to reach a value of 1e-10 / calls in all, and the final value."""
    function, hessian = with_derivatives(residuals)
    values = []

    def counted(x):
        value, gradient = function(x)
        values.append(value)
        return value, gradient

    second = {"hess": hessian} if method.lower().startswith(("newton", "trust")) else {}
    with warnings.catch_warnings(action="ignore"):
        result = minimize(counted, np.array(start, float), jac=True, method=method, **second)
    reached = next((f"{k + 1:,}" for k, value in enumerate(values) if value <= 1e-10), "never")
    final = f"{result.fun:.0e}".replace("0e+00", "0") + ("" if result.success else ", failed")
    return f"{reached} / {len(values):,} ({final})"


if __name__ == "__main__":
    print("| Method |", " | ".join(PROBLEMS), "|\n|---|" + "--:|" * len(PROBLEMS))
    for ours, theirs in METHODS.items():
        rows = [(f"`{ours}`", fastreg.minimize, ours)]
        rows += [(f"SciPy {theirs}", scipy.optimize.minimize, theirs)] if theirs else []
        for label, minimize, method in rows:
            cells = [cell(minimize, method, *problem[:2]) for problem in PROBLEMS.values()]
            print(f"| {label} |", " | ".join(cells), "|")
