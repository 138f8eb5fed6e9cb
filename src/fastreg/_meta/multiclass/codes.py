"""Code matrices: a row per class and a column per binary problem. An entry is +1 or -1 for the
class's side in that problem, or 0 if it takes no part."""

import numpy as np

from fastreg._data.vectors import Array

_CANDIDATES = 32  # random splits, of which each column is the best
# A pair of code words counts by the exponential of their agreement, so only the nearest matter.
# The search tracks `_NEAREST_PAIRS` of them, and picks them anew after so many columns.
_NEAREST_PAIRS, _COLUMNS_PER_CHOICE = 2048, 32


def one_vs_rest(classes: int) -> Array:
    code = 2 * np.eye(classes, dtype=np.int8) - 1
    return code[:, 1:] if classes == 2 else code


def one_vs_one(classes: int) -> Array:
    first, second = np.triu_indices(classes, 1)
    code = np.zeros((classes, len(first)), np.int8)
    code[first, np.arange(len(first))] = -1
    code[second, np.arange(len(first))] = 1
    return code


def output_code(classes: int, length: int, rng: np.random.RandomState) -> Array:
    """Distinct words that lie far apart, with no constant column.

    The first columns number the classes in binary, so the code is lengthened if it is too short to
    tell them apart. Each later one is the random even split that best separates the nearest.
    """
    bits = (classes - 1).bit_length()
    columns = list(2 * (rng.permutation(classes) >> np.arange(bits)[:, None] & 1) - 1)
    first, second = np.triu_indices(classes, 1)
    agreement, counted = np.zeros(len(first), np.float32), 0
    while len(columns) < length:
        latest = np.array(columns[counted:], np.float32)
        agreement += (latest.T @ latest)[first, second]
        counted = len(columns)
        near = np.argpartition(-agreement, min(_NEAREST_PAIRS, len(first)) - 1)[:_NEAREST_PAIRS]
        count = min(_COLUMNS_PER_CHOICE, length - counted)
        columns += _separating_columns(
            classes, first[near], second[near], agreement[near], count, rng
        )
    return np.array(columns, np.int8).T


def _separating_columns(
    classes: int,
    first: Array,
    second: Array,
    agreement: Array,
    count: int,
    rng: np.random.RandomState,
) -> list[Array]:
    """Even splits that separate the pairs of words (first, second), the most alike above all."""
    sides, columns = np.resize(np.array([1, -1], np.int8), classes), []
    for _ in range(count):
        candidates = sides[rng.random((_CANDIDATES, classes)).argsort()]
        products = candidates.take(first, axis=1) * candidates.take(second, axis=1)
        nearness = np.exp(agreement - agreement.max(), dtype=np.float64)
        best = np.argmin(np.einsum("cp,p->c", products, nearness))
        columns.append(candidates[best].copy())
        agreement = agreement + products[best]
    return columns
