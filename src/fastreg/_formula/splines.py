"""Regression splines, with the bases of R's `splines` package.

Each learns its knots into `_state` at the first call, as formulaic's transforms do. formulaic's own
`bs` takes longer than a whole fit, and it has no `ns`.
"""

from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from fastreg._data.frames import packed
from fastreg._data.vectors import Array, read_numbers
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._engine.warning_filters import warn
from fastreg._formula.parsing import import_formulaic
from fastreg._parameters import integer

_CUBIC = 3


def _read(x: Any) -> Array:
    values = read_numbers("the variable", x)
    if values.ndim != 1:
        raise ValueError("A spline takes one column.")
    return packed(values, np.float64)


def _knots(x: Array, count: int, inner: Any, lower: Any, upper: Any, degree: int) -> list[float]:
    """With each end repeated. Unless they are given, `count` inner knots lie at quantiles of x."""
    x = np.sort(x[np.isfinite(x)] if not np.isfinite(x.sum()) else x)  # faster than np.quantile
    lower, upper = float(x[0] if lower is None else lower), float(x[-1] if upper is None else upper)
    x = x[x.searchsorted(lower) : x.searchsorted(upper, "right")]
    if not (lower < upper and len(x) > 1):
        raise ValueError("A spline needs values that differ, between its bounds.")
    if inner is None:
        share, below = np.modf(np.arange(1, count + 1) * (len(x) - 1) / (count + 1))
        left, right = x[below.astype(np.intp)], x[below.astype(np.intp) + 1]
        inner = left + share * (right - left)
        # Ties can put a quantile on a bound, where its basis function would vanish.
        if count and inner[-1] > lower and inner[0] < upper:
            inner = _moved_inside(inner, lower, upper)
    inner = np.sort(np.ravel(read_numbers("knots", inner))).tolist()
    if not all(lower <= knot <= upper for knot in inner):
        raise ValueError(f"The knots must lie between the bounds, {lower:g} and {upper:g}.")
    return [lower] * (degree + 1) + inner + [upper] * (degree + 1)


def _moved_inside(inner: Array, lower: float, upper: float) -> Array:
    """As in R, a knot on a bound moves an eighth of the way to the next knot, if there is one."""
    above, below = inner[inner > lower].min(initial=upper), inner[inner < upper].max(initial=lower)
    moved = np.where(inner == lower, lower + (above - lower) / 8, inner)
    return np.where(inner == upper, upper - (upper - below) / 8, moved)


def _count_knots(df: Any, knots: Any, least: int) -> int:
    """`least` is the df of a spline without inner knots."""
    if df is not None and knots is not None:
        raise ValueError("Give a spline either df or knots.")
    return 0 if df is None else integer("df", df, least) - least


def _basis(x: Array, knots: list[float], degree: int) -> Array:
    return _core.bspline_basis(new_run(None), x, np.array(knots), degree)


def bs(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    degree: int = _CUBIC,
    include_intercept: bool = False,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    extrapolation: str | None = None,
    *,
    _state: dict[str, Any],
) -> Any:
    """A B-spline basis. Beyond the bounds its polynomials continue, with a warning by default."""
    if extrapolation not in (None, "extend"):
        options = df, knots, degree, include_intercept, lower_bound, upper_bound, extrapolation
        return import_formulaic().transforms.basis_spline(x, *options, _state=_state)
    x, degree, first = _read(x), integer("degree", degree, 0), int(not include_intercept)
    if not _state:
        count = _count_knots(df, knots, degree + 1 - first)
        _state["knots"] = _knots(x, count, knots, lower_bound, upper_bound, degree)
    lower, *_, upper = _state["knots"]
    if extrapolation is None and len(x) and (x.min() < lower or x.max() > upper):
        warn(
            f"A spline was fitted between {lower:g} and {upper:g}, and its polynomial is "
            f"extrapolated to {x.min() if x.min() < lower else x.max():g}, where it may be far "
            "off. ns(...) continues in a straight line."
        )
    return _basis(x, _state["knots"], degree)[first:].T


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
) -> Array:
    """A natural cubic spline: one without curvature at its bounds, and straight beyond them."""
    x = _read(x)
    if not _state:
        cuts = _knots(x, _count_knots(df, knots, 1), knots, lower_bound, upper_bound, _CUBIC)
        functions = BSpline(cuts, np.eye(len(cuts) - _CUBIC - 1)[:, 1:], _CUBIC)
        bounds = [cuts[0], cuts[-1]]
        natural = np.linalg.qr(functions(bounds, 2).T, "complete")[0][:, 2:]
        _state.update(knots=cuts, combinations=natural.T, slopes=functions(bounds, 1) @ natural)
    lower, *_, upper = _state["knots"]
    inside = np.clip(x, lower, upper)
    basis = _state["combinations"] @ _basis(inside, _state["knots"], _CUBIC)[1:]
    if len(beyond := np.flatnonzero(x != inside)):
        slopes = _state["slopes"][(x[beyond] > upper).astype(np.intp)]
        basis[:, beyond] += slopes.T * (x - inside)[beyond]
    return basis.T
