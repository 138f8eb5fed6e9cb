"""Local regression in two columns, with enough rows that large nodes are summed by proxy points."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fastreg import LocallyWeightedRegression as Local
from fastreg.reference.local import local_regression

ROWS = 12_007
SHAPES = {
    "normal": lambda rng: rng.normal(size=(ROWS, 2)),
    "skewed, far from zero": lambda rng: rng.lognormal(size=(ROWS, 2)) * [1, 1e3] + [1e9, 0],
    "a narrow band": lambda rng: rng.normal(size=(ROWS, 2)) @ [[1, 1], [0, 0.1]],
    "few values": lambda rng: np.c_[rng.random(ROWS), rng.integers(0, 3, ROWS)],
}


@functools.cache
def case(shape, kernel):
    """Data, queries, and settings with their expected values."""
    rng = np.random.default_rng(0)
    X = SHAPES[shape](rng)
    y = np.sin(2 * (X - X.mean(axis=0)) / X.std(axis=0)).sum(axis=1) + rng.normal(0, 0.3, ROWS)
    queries, weights = np.r_[X[:2], [X.max(axis=0)]], rng.integers(0, 4, ROWS)
    fits = []
    for degree, bandwidth in (2, {"span": 0.75}), (1, {"tau": 1.5 * X.std(axis=0)}):
        settings = {"kernel": kernel, "degree": degree, **bandwidth}
        expected = local_regression(X, y, queries, sample_weight=weights, **settings)
        fits.append((settings, expected.values))
    return (X, y, weights), queries, fits


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kernel", ["gaussian", "tricube"])
def test_matches_the_reference(shape, kernel, isa):
    data, queries, fits = case(shape, kernel)
    for settings, expected in fits:
        assert_allclose(Local(**settings).fit(*data).predict(queries), expected, 1e-9, 1e-9)


def test_a_row_that_is_left_out_is_in_no_proxy(isa, rng):
    X, y = rng.random((ROWS, 2)), rng.normal(size=ROWS)
    smoother = Local(tau=2.0).fit(X, y)._smoother()
    points, own = smoother.table.x, np.array([0, 777, ROWS - 1])
    found = smoother.values(points.take(own, axis=1), None, left_out=own)
    for value, point in zip(found, points.T[own], strict=True):
        others = (point != X).any(axis=1)
        assert_allclose(
            value, local_regression(X[others], y[others], point[None], tau=2.0).values[0]
        )
