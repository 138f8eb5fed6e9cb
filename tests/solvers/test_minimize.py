"""`minimize`: the classic functions, SciPy's conventions, and functions that mislead."""

import runpy
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import (
    OptimizeResult,
    OptimizeWarning,
    rosen,
    rosen_der,
    rosen_hess,
    rosen_hess_prod,
)
from scipy.sparse.linalg import aslinearoperator

from fastreg import GradientDescent, minimize, reference

CLASSIC = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/classic_functions.py"))
CURVED = ["newton", "newton-cg", "lbfgs", "bfgs", "dfp"]
each_method = pytest.mark.parametrize("method", [*CURVED, "gd"])
each_curved = pytest.mark.parametrize("method", CURVED)
START = [-1.2, 1]


def bowl(rng, size, condition=100):
    """A function that is smooth, convex and not quadratic, and its minimum."""
    curvature, best = np.geomspace(1, condition, size), rng.normal(size=size)

    def function(x):
        d = x - best
        return np.sum(curvature * d**2 / 2 + d**4) + 1, curvature * d + 4 * d**3

    return function, best


@each_curved
@pytest.mark.parametrize("name", CLASSIC["PROBLEMS"])
@pytest.mark.parametrize("given", ["value", "gradient", "Hessian"])
def test_classic_functions(method, name, given):
    residuals, start, best = CLASSIC["PROBLEMS"][name]
    function, hessian = CLASSIC["with_derivatives"](residuals)
    if given == "value":
        result = minimize(lambda x: np.sum(np.square(residuals(*x))), start, method=method)
    else:
        hess = hessian if given == "Hessian" else None
        result = minimize(function, start, jac=True, hess=hess, method=method)
    assert result.success
    assert result.fun < 1e-13
    assert_allclose(result.x, best, 1e-6, 1e-3 if name == "Powell singular" else 1e-9)


@pytest.mark.parametrize("size", [3, 37, 300])
@pytest.mark.parametrize("name", ["bfgs", "dfp"])
def test_updates_match_the_reference(name, size, isa, rng):
    function, path = bowl(rng, size)[0], [np.zeros(size)]
    result = minimize(function, path[0], jac=True, method=name, max_iter=3, callback=path.append)
    pairs = [(b - a, function(b)[1] - function(a)[1]) for a, b in pairwise(path)]
    s, y = pairs[0]
    H = np.eye(size) * (s @ s) / (s @ y)
    for s, y in pairs:
        H = getattr(reference, f"{name}_update")(H, s, y)
    assert_allclose(result.hess_inv, H, 1e-9, 1e-13)


@pytest.mark.parametrize(("size", "memory"), [(30, 12), (2501, 12), (30_001, 5)])
def test_lbfgs_steps_match_the_reference(size, memory, isa, rng):
    function, path = bowl(rng, size)[0], [np.zeros(size)]
    minimize(function, path[0], jac=True, max_iter=16, callback=path.append)
    pairs = [(b - a, function(b)[1] - function(a)[1]) for a, b in pairwise(path)]
    for k in 1, 2, 7, 15:
        step = reference.lbfgs_step(pairs[:k][-memory:], function(path[k])[1])
        taken = pairs[k][0]
        assert_allclose(taken / np.linalg.norm(taken), step / np.linalg.norm(step), 0, 1e-11)


def test_with_exact_searches_the_reference_updates_agree(rng):
    """Dixon's theorem."""
    function, best = bowl(rng, 4)
    updates = reference.bfgs_update, reference.dfp_update
    bfgs, dfp = (reference.descend(function, np.zeros(4), update, 15) for update in updates)
    assert_allclose(bfgs[:6], dfp[:6], 1e-8)
    assert_allclose(bfgs[-1], best, 1e-9)


def test_a_fixed_rate_is_the_textbook_update():
    path = []
    method = GradientDescent(1e-3)
    result = minimize(rosen, START, jac=rosen_der, method=method, max_iter=50, callback=path.append)
    assert_allclose(path, reference.gradient_descent(rosen_der, np.array(START), 1e-3, 50), 1e-12)
    assert (result.success, result.status, result.nit) == (False, 1, 50)
    with pytest.raises(ValueError, match=r"diverged.*Try learning_rate=0.000"):
        minimize(rosen, START, jac=rosen_der, method=GradientDescent(0.1))


@each_method
@pytest.mark.parametrize("size", [1, 8, 200])
def test_result_describes_its_point(method, size, rng):
    function, best = bowl(rng, size)
    calls, start = [], np.zeros(size)
    result = minimize(lambda x: calls.append(x) or function(x), start, jac=True, method=method)
    assert isinstance(result, OptimizeResult) and result.success and result.status == 0
    assert_allclose(result.x, best, 0, 1e-5)
    assert result.fun - 1 < 1e-10 and result.fun == function(result.x)[0] == result.loss_curve[-1]
    assert_array_equal(result.jac, function(result.x)[1])
    assert result.nfev == result.njev == len(calls) and result.nit == len(result.loss_curve)
    assert not start.any() and not calls[0].any()


@pytest.mark.parametrize(("method", "size"), [("lbfgs", 60_000), ("bfgs", 700)])
def test_same_bits_on_any_number_of_threads(method, size, rng, many_cores):
    function = bowl(rng, size)[0]
    one, many = (
        minimize(function, np.zeros(size), jac=True, method=method, max_iter=9, n_jobs=n).x
        for n in (1, 3)
    )
    assert_array_equal(one, many)


class TestConventions:
    @pytest.mark.parametrize("method", ["newton", "Newton-CG"])
    @pytest.mark.parametrize(
        "second",
        [
            {"hess": lambda x, k: k * rosen_hess(x)},
            {"hess": lambda x, k: (k * rosen_hess(x)).tolist()},
            {"hess": lambda x, k: sp.csr_array(k * rosen_hess(x))},
            {"hess": lambda x, k: aslinearoperator(k * rosen_hess(x))},
            {"hessp": lambda x, v, k: k * rosen_hess_prod(x, v)},
        ],
    )
    def test_args_and_second_derivatives(self, method, second):
        def jac(x, k):
            return k * rosen_der(x)

        result = minimize(lambda x, k: k * rosen(x), START, 3.0, jac=jac, method=method, **second)
        assert result.success and result.nhev > 0
        assert_allclose(result.x, 1, 1e-9)

    def test_scalars_and_other_types(self):
        result = minimize(lambda x: (x - 3) ** 2, 0, jac=lambda x: np.float32(2 * (x[0] - 3)))
        assert_allclose(result.x, [3.0], 1e-9, strict=True)

    def test_the_function_may_overwrite_its_argument(self):
        def spoiling(x):
            value = rosen(x)
            x[:] = np.nan
            return value

        for jac in None, rosen_der:
            assert_allclose(minimize(spoiling, START, jac=jac, method="L-BFGS-B").x, 1, 1e-6)

    def test_a_callback_may_stop_the_search(self):
        seen = []

        def callback(intermediate_result):
            seen.append(intermediate_result)
            if len(seen) == 4:
                raise StopIteration

        result = minimize(rosen, START, callback=callback)
        assert (result.success, result.status, result.nit) == (False, 99, 4)
        assert result.fun == seen[-1].fun == rosen(result.x)

    def test_options(self, capsys):
        def run(**options):
            return minimize(rosen, START, jac=rosen_der, options=options)

        assert (run(maxiter=3).nit, run(maxiter=3).success, run(maxiter=0).nit) == (3, False, 0)
        assert 10 <= run(maxfun=10).nfev < 15 and not run(maxfun=10).success
        for gtol in 1e-2, 1e-11:
            assert run(gtol=gtol).success and abs(run(gtol=gtol).jac).max() <= gtol
        assert run(gtol=1e-2).nit < run().nit
        with pytest.warns(OptimizeWarning, match="maxitr"):
            run(maxitr=3)
        assert f"lbfgs: {run(disp=True).nit}it" in capsys.readouterr().err

    @pytest.mark.parametrize("error", [KeyError("mine"), KeyboardInterrupt(), StopIteration()])
    @pytest.mark.parametrize("where", ["fun", "jac", "hess", "hessp"])
    def test_exceptions_pass_through(self, error, where):
        given = {"fun": rosen, "jac": rosen_der, "hess": rosen_hess, "hessp": rosen_hess_prod}
        right, calls = given[where], []

        def failing(*arguments):
            calls.append(1)
            if len(calls) >= 3:
                raise error
            return right(*arguments)

        given = {**given, "hess": None, where: failing}
        with pytest.raises(type(error)) as caught:
            minimize(x0=START, method="newton", **given)
        assert caught.value is error and len(calls) == 3

    @pytest.mark.parametrize(
        ("change", "message"),
        [
            ({"x0": [1, np.nan]}, "x0 has NaN or infinity at index 1"),
            ({"x0": [[1, 2]]}, "x0 must be a vector"),
            ({"x0": []}, "x0 must be a vector"),
            ({"fun": lambda x: x}, "fun must return one real number"),
            ({"fun": lambda x: None}, "fun must return one real number"),
            ({"fun": lambda x: np.inf}, "at x0"),
            ({"jac": lambda x: x * np.nan}, "at x0"),
            ({"jac": lambda x: x[:1]}, r"jac must return real numbers of shape \(2,\)"),
            ({"jac": True}, r"must return \(value, gradient\)"),
            ({"jac": np.ones(2)}, "jac must be callable"),
            ({"hess": lambda x: x, "method": "newton"}, "hess must return"),
            ({"method": "simplex"}, "method must be one of"),
            ({"tol": -1}, "tol must be"),
        ],
    )
    def test_bad_input(self, change, message):
        with pytest.raises(ValueError, match=message):
            minimize(**{"fun": rosen, "x0": START, **change})

    @pytest.mark.parametrize("method", ["bfgs", "newton"])
    def test_a_matrix_too_large_is_refused(self, method):
        with pytest.raises(MemoryError, match=r"[GT]iB"):
            minimize(np.sum, np.zeros(1_000_000), method=method)


class TestMisleadingFunctions:
    @each_method
    @pytest.mark.parametrize("outside", [np.inf, np.nan])
    @pytest.mark.parametrize("jac", [True, False])
    def test_infinite_outside_its_domain(self, method, outside, jac):
        def function(v):
            pair = (50 * v[0] - np.log(v[0]), 50 - 1 / v) if v[0] > 0 else (outside, np.zeros(1))
            return pair if jac else pair[0]

        result = minimize(function, [0.5], jac=jac, method=method)
        assert result.success
        assert_allclose(result.x, [0.02], 1e-6)

    @each_curved
    @pytest.mark.parametrize(("factor", "offset"), [(1e-30, 0), (1e30, 0), (1, 1e8), (1, -1e8)])
    @pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
    def test_units_do_not_matter(self, method, factor, offset, unit):
        def function(x):
            return factor * rosen(x / unit) + offset, factor * rosen_der(x / unit) / unit

        result = minimize(function, unit * np.array(START), jac=True, method=method)
        assert result.success
        assert_allclose(result.x, unit, 1e-4 if offset else 1e-8)

    @each_method
    @pytest.mark.parametrize("size", [2, 80])
    @pytest.mark.parametrize("others", [0, 1])
    def test_a_saddle_is_left(self, method, size, others):
        """No gradient on the way has any part along the one direction that leads down."""

        def function(x):
            return x[1:] @ x[1:] + (x[0] ** 2 - 1) ** 2, np.r_[
                4 * x[0] * (x[0] ** 2 - 1), 2 * x[1:]
            ]

        result = minimize(function, np.r_[0, np.full(size - 1, others)], jac=True, method=method)
        assert result.success and result.fun < 1e-15

    @each_method
    def test_an_inflection_is_passed(self, method):
        result = minimize(lambda x: x[0] ** 3 + x[0] ** 4, [1.0], method=method)
        assert result.success
        assert_allclose(result.x, [-0.75], 1e-6)

    @each_method
    @pytest.mark.parametrize(
        ("fun", "jac"),
        [
            (lambda x: -x.sum(), lambda x: -np.ones(2)),
            (lambda x: -x.sum(), None),
            (lambda x: x[0] ** 2 - x[1] ** 2, lambda x: 2 * x * [1, -1]),
            (lambda x: -np.exp(x).sum(), None),
            (lambda x: np.log(x).sum(), lambda x: 1 / x),
            (lambda x: x @ x, lambda x: -2 * x),
            (lambda x: x @ x, lambda x: 2 * x - 1),
            (lambda x: x @ x if x[0] > 0.9 else np.inf, lambda x: 2 * x),
        ],
        ids=["ramp", "bare ramp", "saddle", "overflow", "pole", "sign", "shifted jac", "wall"],
    )
    def test_no_false_success(self, method, fun, jac):
        with np.errstate(all="ignore"):
            result = minimize(fun, [1.0, 2.0], jac=jac, method=method, max_iter=200)
        assert not result.success and result.status in (1, 2)
        assert np.isfinite(result.x).all() and np.isfinite(result.fun)

    @each_method
    @pytest.mark.parametrize("size", [4, 120])
    def test_a_faint_direction_is_not_missed(self, method, size):
        curvature = np.where(np.arange(size) % 2, 1e12, 1)

        def function(x):
            return 1 + curvature @ (x - 1) ** 2, 2 * curvature * (x - 1)

        result = minimize(function, np.zeros(size), jac=True, method=method, max_iter=300)
        assert result.success or method == "gd"
        assert result.success == (result.fun - 1 < 1e-9)

    @each_method
    @pytest.mark.parametrize("jac", [rosen_der, None])
    def test_a_start_at_the_minimum(self, method, jac):
        result = minimize(rosen, [1, 1], jac=jac, method=method)
        assert result.success
        assert_allclose(result.x, 1, 1e-7)

    @each_method
    def test_a_line_of_minima(self, method):
        result = minimize(lambda x: (x[0] + x[1] - 1) ** 2, [3.0, 5.0, 7.0], method=method)
        assert result.success and result.fun < 1e-18 and abs(result.x).max() < 100

    @each_curved
    @pytest.mark.parametrize(("start", "best"), [(1e-13, 2), (0, 1e7), (1e-7, 3e-7)])
    def test_differences_find_their_scale(self, method, start, best):
        with np.errstate(over="ignore"):
            result = minimize(lambda x: np.cosh(x[0] / best - 1), [start], method=method)
        assert result.success
        assert_allclose(result.x, [best], 1e-5)

    @each_curved
    def test_a_value_that_is_mostly_rounding(self, method, rng):
        """Least squares from its expanded form, where terms of 1e8 cancel to zero."""
        A, best = rng.normal(size=(30, 6)), 1000 * rng.normal(size=6)
        G, b, c = A.T @ A, A.T @ A @ best, np.sum((A @ best) ** 2)

        def function(x):
            return x @ G @ x - 2 * b @ x + c, 2 * (G @ x - b)

        result = minimize(function, np.zeros(6), jac=True, method=method)
        assert result.success
        assert_allclose(result.x, best, 1e-7)
