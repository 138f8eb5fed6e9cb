"""The triangular factor that standard errors come from, against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import LAYOUTS, raw_columns

from fastreg._data.features import read_features
from fastreg._engine import _core
from fastreg._engine.runtime import new_run


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("case", ["plain", "weighted", "dependent", "given centre"])
def test_factor_of_the_gram_matrix(layout, intercept, case, isa, rng):
    X, y = raw_columns(rng, 83, 6), 5 + rng.normal(size=83)
    if case == "dependent":
        X[:, 4] = 2 * X[:, 1]
    weights = 1e3 * rng.random(83) * (np.arange(83) % 4 > 0) if case != "plain" else None
    given = X[3] * intercept if case == "given centre" else None
    data = _core.Data(read_features(LAYOUTS[layout](X)).design, y, weights)
    centre, factor, projection, rank = _core.factor_gram(
        new_run(None), data, intercept, 1e-11, given
    )

    means = np.average(X, axis=0, weights=weights) * intercept
    assert_allclose(centre, means if given is None else given, 1e-13)
    roots = np.ones(83) if weights is None else np.sqrt(weights)
    A = np.column_stack([np.full(83, intercept), X - centre]) * roots[:, None]
    units = np.maximum(np.linalg.norm(A, axis=0), 1e-300)
    A, T = A / units, factor / units
    assert rank == intercept + 6 - (case == "dependent") == np.count_nonzero(T.any(axis=1))
    assert not np.tril(T, -1).any()
    assert_allclose(T.T @ T, A.T @ A, atol=1e-10)
    assert_allclose(T.T @ projection, A.T @ (y * roots), atol=1e-10 * np.linalg.norm(y * roots))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("weighted", [True, False])
def test_each_few_columns_over_several_blocks(layout, weighted, isa, rng):
    """Few columns have Gram kernels of their own, whose padding depends on the count."""
    for columns in range(1, 13):
        X, y = raw_columns(rng, 421, columns), rng.normal(size=421)
        weights = rng.random(421) * (np.arange(421) % 4 > 0) if weighted else None
        data = _core.Data(read_features(LAYOUTS[layout](X)).design, y, weights)
        centre, factor, projection, _ = _core.factor_gram(new_run(None), data, True, 1e-11)
        roots = np.sqrt(weights) if weighted else np.ones(421)
        A = np.column_stack([np.ones(421), X - centre]) * roots[:, None]
        units = np.linalg.norm(A, axis=0)
        A, T = A / units, factor / units
        assert_allclose(T.T @ T, A.T @ A, atol=1e-10)
        assert_allclose(T.T @ projection, A.T @ (y * roots), atol=1e-9)
