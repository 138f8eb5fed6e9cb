"""Code matrices: a row per class and a column per binary problem. An entry is +1 or -1 for the
class's side in that problem, or 0 if it takes no part."""

import numpy as np

from fastreg._data.vectors import Array

_CANDIDATES = 32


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
    tell them apart. Each later one is the random even split that best parts the nearest words.
    """
    bits = (classes - 1).bit_length()
    columns = list(2 * (rng.permutation(classes) >> np.arange(bits)[:, None] & 1) - 1)
    agreement = np.einsum("ci,cj->ij", columns, columns)
    np.fill_diagonal(agreement, -(2**30))
    sides = np.resize([1, -1], classes)
    while len(columns) < length:
        candidates = sides[rng.random((_CANDIDATES, classes)).argsort()]
        nearness = np.exp(agreement - agreement.max())
        column = candidates[np.argmin(np.sum(candidates @ nearness * candidates, axis=1))]
        columns.append(column)
        agreement += np.outer(column, column)
    return np.array(columns, np.int8).T
