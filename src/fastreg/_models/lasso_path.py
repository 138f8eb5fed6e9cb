"""Grids of L1 penalties, and the coefficients along one."""

import warnings
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.features import Features, not_finite_error, read_features
from fastreg._data.targets import read_weighted_targets
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._parameters import flag, integer, number, numbers
from fastreg._solvers.lasso import lasso_problem
from fastreg._solvers.search import Settings, iteration_limit, read_start


def some_numbers(name: str, values: Any, high: float = np.inf) -> Array:
    closed = "left" if high == np.inf else "both"
    found = numbers(name, values, high, closed=closed)
    if not found:
        raise ValueError(f"{name} is empty. Give at least one value.")
    return np.array(found)


def l1_threshold(
    data: _core.Data, X: Features, intercept: bool, positive: bool, n_jobs: int | None
) -> float:
    """The least L1 penalty at which no slope is used."""
    return lasso_problem(data, X, (1, 0), intercept, positive).largest_alpha(new_run(n_jobs))


def alpha_grids(alphas: Any, eps: float, ratios: Array, threshold: float) -> Array:
    """Falling alphas, a row for each ratio. No slope is used from an L1 of `threshold` up."""
    if not isinstance(alphas, (int, np.integer)):
        if np.ndim(alphas) != 1:
            raise ValueError(f"alphas must be a count or a list, not {alphas!r}.")
        return np.tile(np.sort(some_numbers("alphas", alphas))[::-1], (len(ratios), 1))
    count, eps = integer("alphas", alphas, 1), number("eps", eps, closed="neither")
    if not ratios.all():
        raise ValueError(
            "With l1_ratio=0 no alpha is the largest useful one. Give a list of alphas."
        )
    if threshold == 0:
        return np.full((len(ratios), count), np.finfo(np.float64).resolution)
    return np.outer(threshold / ratios, np.sort(np.geomspace(1, eps, count))[::-1])


def elastic_net_path(
    X: Any,
    y: Any,
    *,
    l1_ratio: float = 0.5,
    eps: float = 1e-3,
    alphas: Any = 100,
    positive: bool = False,
    sample_weight: Any = None,
    coef_init: Any = None,
    return_n_iter: bool = False,
    tol: float = 1e-10,
    max_iter: int | None = None,
    n_jobs: int | None = None,
) -> tuple[Any, ...]:
    """The fits without an intercept along a falling grid, each starting from the one before.

    It reads none of the estimator's parameters; its own are those of `ElasticNetCV`.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
    coefs : ndarray of shape (n_features, n_alphas)
    dual_gaps : ndarray of shape (n_alphas,)
    n_iters : list of int, if `return_n_iter`

    Examples
    --------
    >>> fastreg.Lasso.path([[1], [-1]], [3, -3], alphas=[1, 2, 4])[1]
    array([[0., 1., 2.]])
    """
    ratio = number("l1_ratio", l1_ratio, 0, 1, closed="both")
    limit = None if max_iter is None else min(integer("max_iter", max_iter, 1), 2**62)
    settings = Settings("auto", number("tol", tol), limit, False, n_jobs)
    features = read_features(X)
    rows, columns = features.matrix.shape
    y, weights = read_weighted_targets(y, sample_weight, rows)
    read_start(coef_init, None, (1, 1 + columns))  # checked, though no start changes the optimum
    data, positive = _core.Data(features.design, y, weights), flag("positive", positive)
    problem = lasso_problem(data, features, (ratio, 1 - ratio), False, positive)
    try:
        threshold = l1_threshold(data, features, False, positive, n_jobs)
        grid = alpha_grids(alphas, eps, np.array([ratio]), threshold)[0]
        found = problem.path(new_run(n_jobs), grid, settings.tol, iteration_limit(settings))
    except _core.NotFinite:
        raise not_finite_error(features, y) from None
    if short := np.count_nonzero(~found["converged"]):
        message = f"{short} of the {len(grid)} fits stopped short of the optimum. Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    path = grid, found["coef"][:, 0, 1:].T, found["duality_gap"]
    return (*path, found["iterations"].tolist()) if return_n_iter else path


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`ElasticNet.path` with `l1_ratio=1`."""
    return elastic_net_path(X, y, **{"l1_ratio": 1.0, **options})
