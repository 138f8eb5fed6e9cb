import mpmath
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from fastreg._engine import _core

CASES = {
    "exp": (mpmath.exp, lambda r: np.r_[r.uniform(-745, 709.7, 500), r.normal(size=500)]),
    "exp_negative": (mpmath.exp, lambda r: -np.r_[r.uniform(0, 707, 500), r.random(500), 0]),
    "log": (mpmath.log, lambda r: np.r_[10 ** r.uniform(-323, 308, 500), r.uniform(0.5, 2, 500)]),
    "log1p_positive": (mpmath.log1p, lambda r: np.r_[10 ** r.uniform(-99, 99, 500), r.random(500)]),
}


@pytest.mark.parametrize("name", CASES)
def test_within_two_ulp(name, isa, rng):
    exact, draw = CASES[name]
    x = draw(rng)
    with mpmath.workdps(40):
        for point, value in zip(x, _core.apply_function(name, x), strict=True):
            assert abs(value - exact(point)) <= 2 * np.spacing(abs(value)), point


def test_ends_of_the_range(isa):
    inf, nan = np.inf, np.nan
    apply = _core.apply_function
    assert_array_equal(apply("exp", [-inf, -800, 0, 710, inf, nan]), [0, 0, 1, inf, inf, nan])
    assert_array_equal(apply("exp_negative", [-inf, -1e300, -708, 0, nan]), [0, 0, 0, 1, nan])
    assert_array_equal(apply("log", [0, 1, inf, -1, -inf, nan]), [-inf, 0, inf, nan, nan, nan])
    assert_array_equal(apply("log1p_positive", [0, 1e-300, nan]), [0, 1e-300, nan])
