"""Fixed effects, with their indicator columns written out."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def indicators(factors: Sequence[Any]) -> NDArray[np.float64]:
    """D: a column for each distinct value of each factor."""
    return np.hstack([np.equal.outer(v, np.unique(v)) for v in map(np.asarray, factors)]) * 1.0


def within(Z: Any, factors: Sequence[Any], weights: Any = None) -> NDArray[np.float64]:
    """The columns of Z, less their weighted least-squares fits by the indicators.

    Regressing such a y on such an X gives the slopes and residuals of y on [X D].
    """
    D = indicators(factors)
    roots = np.sqrt(np.ones(len(D)) if weights is None else weights)[:, None]
    return np.asarray(Z - D @ np.linalg.lstsq(D * roots, Z * roots, 1e-10)[0])


def informative_rows(factors: Sequence[Any], ends: Any = None) -> NDArray[np.bool_]:
    """The rows that are left once no level has a single row, or all its rows at one end.

    `ends` is -1 or 1 where y is at an end of its range, as a count of zero is, and otherwise 0.
    """
    D = indicators(factors)
    kept, ends = np.ones(len(D), bool), np.zeros(len(D)) if ends is None else np.asarray(ends)
    while True:
        sizes = kept @ D
        exact = (sizes == 1) | (np.abs(kept * ends @ D) == sizes)
        if not (dropped := kept & D[:, exact].any(axis=1)).any():
            return kept
        kept &= ~dropped
