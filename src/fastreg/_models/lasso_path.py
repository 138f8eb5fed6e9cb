"""`Lasso.path` and `ElasticNet.path`, as scikit-learn has them."""

from typing import Any

from fastreg._data.dataset import read_one_target
from fastreg._data.features import read_features
from fastreg._engine.warning_filters import warn
from fastreg._models.diagnosis import path_warnings
from fastreg._parameters import flag, integer, number
from fastreg._problem.families import LEAST_SQUARES
from fastreg._problem.penalty import elastic_net, read_bounds
from fastreg._problem.problem import Problem
from fastreg._solvers.options import Options, read_start
from fastreg._solvers.path import path_on_grid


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
    options = Options(tol=number("tol", tol), n_jobs=n_jobs)
    if max_iter is not None:
        options = options._replace(max_iter=min(integer("max_iter", max_iter, 1), 2**62))
    data = read_one_target(read_features(X), y, sample_weight)
    lower, _ = read_bounds(None, flag("positive", positive), data.X)
    problem = Problem(data, LEAST_SQUARES, elastic_net(1.0, l1_ratio)._replace(lower=lower), False)
    read_start(None, coef_init, None, problem.shape)  # checked, though no start moves an optimum
    path = path_on_grid(problem, alphas, eps, options)
    for warning in path_warnings([path], data.X):
        warn(warning)
    found = path.alphas, path.coef[:, 0, 1:].T, path.duality_gaps
    return (*found, path.iterations.tolist()) if return_n_iter else found


def lasso_path(X: Any, y: Any, **options: Any) -> tuple[Any, ...]:
    """`ElasticNet.path` with `l1_ratio=1`."""
    return elastic_net_path(X, y, **{"l1_ratio": 1.0, **options})
