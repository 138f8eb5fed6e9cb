"""The engine's reductions of whole arrays, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg._engine import _core


def misaligned(values):
    moved = np.zeros(values.nbytes + 1, np.uint8)[1:].view(np.float64)
    moved[:] = values
    return moved


FORMS = [np.asarray, np.float32, np.int16, misaligned, lambda v: v.repeat(2)[::2], list]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("count", [0, 1, 7, 33, 1001])
def test_reductions(form, count, isa, rng):
    a, b = rng.integers(-99, 99, (2, count)).astype(float)  # whose sums are exact
    assert _core.dot(form(a), form(b)) == a @ b
    assert _core.total(form(a)) == a.sum()
    assert _core.largest_size(form(a)) == np.abs(a).max(initial=0)


def test_a_dot_product_needs_equal_sizes():
    with pytest.raises(ValueError, match="differ in size"):
        _core.dot(np.ones(3), np.ones(4))


@pytest.mark.parametrize("unit", [0, 1e-300, 1e-160, 1, 1e160, 1e300])
@pytest.mark.parametrize("columns", [0, 1, 9, 70])
def test_row_lengths_in_any_unit(unit, columns, isa, rng):
    matrix = unit * rng.normal(size=(columns, 5)).T
    assert_allclose(_core.row_lengths(matrix), [math.hypot(*row) for row in matrix], 1e-14)


def test_row_lengths_that_are_not_finite(isa):
    assert_allclose(_core.row_lengths([[1, np.nan], [-np.inf, 2], [3, 4]]), [np.nan, np.inf, 5])
