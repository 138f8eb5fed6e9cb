"""The within transformation, connected sets and leverages, against written-out indicators."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components

from fastreg._data.dataset import Data
from fastreg._data.features import read_features
from fastreg._solvers.effects.structure import Structure
from fastreg._solvers.effects.within import Within
from fastreg.reference import effects as reference


def coded(factors):
    codes = [np.unique(factor, return_inverse=True)[1].astype(np.int32) for factor in factors]
    return [(own, own.max() + 1) for own in codes]


def structure_of(factors, n_jobs=1, ends=None):
    fates = np.zeros(len(factors[0]), np.uint8)
    return Structure.without_exact_fits(coded(factors), fates, None, ends, n_jobs)


def transformed(Z, factors, weights=None, n_jobs=1):
    structure = structure_of(factors, n_jobs)
    within = Within(structure, Data(read_features(Z[:, :-1]), Z[:, -1].copy()))
    within.transform(weights)
    assert within.converged
    return within


def ring(rng, units, places, years=6, share=0.15):
    """Units that seldom move, and only to a neighbouring place."""
    moves = (rng.random((units, years)) < share) * rng.choice([-1, 1], (units, years))
    moves[:, 0] = rng.integers(0, places, units)
    return np.repeat(np.arange(units), years), (moves.cumsum(axis=1) % places).ravel()


@pytest.mark.parametrize("levels", [[30], [40, 7], [5, 50, 12], [20, 3, 9, 14]])
@pytest.mark.parametrize("columns", [2, 6, 9, 16, 19])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("grouped", [False, True])
def test_within(isa, rng, levels, columns, weighted, grouped):
    factors = [rng.integers(0, count, 700) for count in levels]
    if grouped:
        factors[np.argmax(levels)].sort()
    Z, weights = rng.normal(5, 1, (700, columns)), rng.gamma(1, size=700) if weighted else None
    within = transformed(Z, factors, weights)
    found = within.columns[:, :columns]
    assert_allclose(found, reference.within(Z, factors, weights), atol=1e-7)
    D = reference.indicators([factors[k] for k in within.structure.order])
    assert_allclose(found + D @ within.coefficients[:, :columns], Z, atol=1e-12)


@pytest.mark.parametrize("third", ["none", "year", "apart from the largest"])
def test_poor_connections_take_few_iterations(isa, rng, third):
    """Plain conjugate gradients would take at least one for each step round the ring."""
    unit, place = ring(rng, 20_000, 1500)
    factors = [unit, place]
    if third == "year":
        factors.append(np.arange(len(unit)) % 6)
    if third == "apart from the largest":
        factors = [rng.permutation(unit), place, (place + rng.integers(0, 2, len(unit))) % 1500]
    smooth, noise = np.sin(2 * np.pi * place / 1500), rng.normal(size=len(unit))
    within = transformed(np.c_[noise, noise + 100 * smooth], factors)
    assert_allclose(within.columns[:, 0], within.columns[:, 1], atol=1e-5)
    assert within.structure.engine.iterations < 150


def test_the_same_bits_on_any_number_of_threads(rng, many_cores):
    factors = [rng.permutation(factor) for factor in ring(rng, 30_000, 900)]
    Z, weights = rng.normal(size=(180_000, 3)), rng.gamma(2, size=180_000)
    for own in factors, ring(rng, 30_000, 900):
        one, five = (transformed(Z, own, weights, n_jobs).columns for n_jobs in (1, 5))
        assert_array_equal(one, five)


@pytest.mark.parametrize("seed", range(20))
def test_dropped_rows_rank_and_leverages(seed):
    rng = np.random.default_rng(seed)
    factors = [rng.integers(0, count, 150) for count in rng.integers(2, 45, 1 + seed % 4)]
    if seed % 5 == 0:  # the last is nested in the first, or is the difference of two
        factors.append(factors[0] // 3 if seed % 2 else factors[0] - factors[-1])
    ends = -(rng.random(150) < 0.4).astype(np.int8) if seed % 3 == 0 else None
    structure, kept = structure_of(factors, ends=ends), reference.informative_rows(factors, ends)
    assert_array_equal(structure.fates == 0, kept)
    D, weights = reference.indicators(factors)[kept], rng.gamma(2, size=150) * kept
    assert structure.rank == np.linalg.matrix_rank(D) <= structure.pairwise_rank(structure.order)
    A = D * np.sqrt(weights[kept, None])
    expected = (A @ np.linalg.pinv(A, 1e-10)).diagonal()
    assert_allclose((structure.leverages(weights) * weights)[kept], expected, atol=1e-9)


def test_connected_sets(rng):
    unit, place = ring(rng, 400, 300, share=0.1)
    structure = structure_of([place, unit, place // 2 + rng.integers(0, 2, len(unit)) * (unit % 2)])
    for (j, k), labels in structure.connected_sets.items():
        (a, first), (b, second) = structure.factors[j], structure.factors[k]
        kept = structure.fates == 0
        graph = sp.coo_array((kept * 1.0, (a, first + b)), (first + second,) * 2).tocsr()
        graph.eliminate_zeros()
        expected = connected_components(graph, directed=False)[1][a[kept]]
        assert_array_equal(labels[0][a[kept]], labels[1][b[kept]])
        pairs = set(zip(expected, labels[0][a[kept]], strict=True))
        assert len(pairs) == len(set(expected)) == structure.set_counts[j, k] > 1


def test_a_chain_of_singletons_is_dropped_whole():
    rows = np.arange(100_000)
    assert structure_of([rows // 2, (rows + 1) // 2]).counts == [0, 0]
