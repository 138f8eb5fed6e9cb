"""Sparse columns that must be centred although they have gaps.

The engine centres a sparse column only if every row stores it. Elsewhere its zeros give it a
spread that is not far below its mean, so little is lost. That fails where the rows with zeros
have almost no weight, as when one huge weight forces a fit through a point.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from fastreg._engine.runtime import MEMORY_LIMIT

_NEGLIGIBLE = 1e-8  # a share of the weight; the sums then lose up to as many digits
_ENTRY_BYTES = 64  # while the copy is made


def with_explicit_zeros(X: Any, weights: NDArray[Any]) -> Any:
    """CSR or CSC X itself, or a copy in which such columns store their zeros."""
    shares = weights / weights.max()
    total, counted = shares.sum(), np.flatnonzero(weights)
    if shares[counted].min() > _NEGLIGIBLE * total:
        return X
    columns = X[[shares.argmax()]].tocsr().indices
    part = X[:, columns].tocoo()
    stored = np.bincount(part.col, shares[part.row], len(columns))
    rows = np.bincount(part.col, weights[part.row] > 0, len(columns))
    columns = columns[(stored > (1 - _NEGLIGIBLE) * total) & (rows < len(counted))]
    added = len(columns) * len(counted)
    if not added:
        return X
    if (needed := _ENTRY_BYTES * (X.nnz + added)) > MEMORY_LIMIT:
        raise MemoryError(
            f"A few rows hold nearly all of sample_weight, so {len(columns):,} columns of X must "
            f"be made dense, which needs {needed / 2**30:,.0f} GiB. Use less extreme weights."
        )
    entries = X.tocoo()
    row = np.r_[entries.row, counted.repeat(len(columns))]
    column = np.r_[entries.col, np.tile(columns, len(counted))]
    values = np.r_[entries.data, np.zeros(added, X.dtype)]
    return sp.coo_array((values, (row, column)), X.shape).asformat(X.format)
