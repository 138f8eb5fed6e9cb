"""Least squares that also gives the Cholesky factor of X'WX."""

from fastreg._data.vectors import Array
from fastreg._engine import _core

# The relative error that a factor may have, which standard errors and leverages then inherit. Past
# it, the engine turns to QR.
CHOLESKY_ERROR = 1e-11


def cholesky_factor(
    run: _core.Run,
    data: _core.Data,
    alpha: float,
    intercept: bool,
    factor: Array | None = None,
    error: float = CHOLESKY_ERROR,
) -> tuple[Array, Array]:
    """The coefficients, and the triangular R with R'R = X'WX + alpha * factor for centred X.
    A column that depends on earlier ones has a row of zeros."""
    found = _core.least_squares(run, data, alpha, intercept, "cholesky", True, error, factor=factor)
    assert found is not None and found[2] is not None
    return found[0], found[2]
