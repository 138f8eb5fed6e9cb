"""Fitting a family: the unit of y, and a start inside the family's range."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from fastreg._data.errors import overflow_error
from fastreg._data.features import read_features
from fastreg._data.rows import Rows
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.family import Family
from fastreg._problem.links import LINKS
from fastreg._solvers.search import Settings, Solution, search


def _less_offset(rows: Rows, y: Array | float) -> Rows:
    return rows.with_y(y - (np.zeros(rows.count) if rows.offset is None else rows.offset))


def _in_unit(rows: Rows, unit: float, stretch: float, shift: float) -> Rows:
    """With y divided by `unit`, and the offset by `stretch` and then moved by `shift`."""
    offset = rows.offset
    if offset is not None and stretch != 1:
        offset = offset / stretch
    if shift:
        offset = (np.zeros(rows.count) if offset is None else offset) + shift
    return rows.with_y(rows.y / unit, offset)


def _starts(family: Family, rows: Rows, n_jobs: int | None) -> Iterator[Array]:
    """Slopes that may put every score in range without the help of an intercept."""

    def slopes(loss: str, change: Callable[[Rows], Rows]) -> Array:
        problem = _core.Problem(rows.changed(change).data(), loss, intercept=False)
        coef: Array = problem.fit(new_run(n_jobs), None, "auto", 1e-6, 50, None)["coef"]
        return coef

    score = LINKS[family.link].function(family.start_mean(rows))
    yield slopes("squared", lambda block: _less_offset(block, score))
    yield np.zeros((1, 1 + rows.X.matrix.shape[1]))
    # If any slopes give all scores one sign, a classifier that sees only one class finds them.
    direction = slopes("logistic", lambda block: block.with_y(np.ones(block.count)))

    def reach(block: Rows) -> float:
        run, design = new_run(n_jobs), block.X.design
        return np.abs(
            _core.predict_linked(run, design, direction[0, 1:], 0, None, "identity")
        ).max()

    largest = max(rows.each(reach))
    for factor in 1, 1e3, 1e6:
        yield direction * (factor * score / (largest or 1))


def _least_squares(
    rows: Rows, alpha: float, intercept: bool, n_jobs: int | None
) -> Solution | None:
    """The direct solution, which has more digits than a search; None if X is too wide for it."""
    data, total = rows.data(), rows.total_weight()
    direct = _core.least_squares(new_run(n_jobs), data, alpha * total, intercept, "auto", False)
    if not direct:
        return None
    coef, rank, _ = direct
    loss = _core.Problem(data, "squared", intercept=intercept).cost(new_run(n_jobs), coef)
    penalty = np.sum((math.sqrt(alpha) * coef[0, 1:]) ** 2) / 2
    return Solution(coef, True, np.array([loss + penalty]), rank)


def _no_start_error(family: Family) -> ValueError:
    """Why finite data gave no finite loss."""
    if not family.bounds_predictor:
        return overflow_error()
    return ValueError(
        f"Found no coefficients at which the {family.link} link gives every row a mean in the "
        f"{family.name} family's range. Use fit_intercept=True, another link, or coef_init."
    )


def fit_family(
    family: Family,
    rows: Rows,
    alpha: float,
    intercept: bool,
    settings: Settings,
    start: Array | None = None,
    l1_ratio: float = 0.0,
) -> Solution:
    """Minimise mean deviance / 2 + the penalty, for y that is in range."""
    l1_ratio = l1_ratio if alpha else 0.0
    if family.is_linear and rows.offset is not None:
        rows = rows.changed(lambda block: _less_offset(block, block.y))
    # In the new unit, the user's scores are shift + stretch * z. A learning rate needs the old.
    unit = 1.0 if settings.rate else family.unit(rows)
    stretch, shift = unit ** LINKS[family.link].y_power, np.zeros(1 + rows.X.matrix.shape[1])
    loss_unit = math.exp2(min(max(math.log2(unit) * (2 - family.power), -1000), 1000))
    if unit != 1:
        family = family.in_unit(unit)
        l1 = min(alpha * l1_ratio * stretch / loss_unit, 1e300)
        alpha = l1 + min(alpha * (1 - l1_ratio) * stretch / loss_unit * stretch, 1e300)
        l1_ratio = l1 / alpha if l1 else 0.0
        level = math.log(unit) if family.link == "log" else 0.0
        shift[0] = level if intercept else 0
        rows = rows.changed(lambda block: _in_unit(block, unit, stretch, shift[0] - level))
        start = None if start is None else (start - shift) / stretch
    problem = family.problem(rows, alpha, intercept, l1_ratio)

    def inside(coef: Array) -> bool:
        coef[0, 0] = 0
        return math.isfinite(problem.cost(new_run(settings.n_jobs), coef, np.zeros(family.extras)))

    try:
        if family.is_linear and settings.solver == "auto" and not l1_ratio:
            direct = _least_squares(rows, alpha, intercept, settings.n_jobs)
            if direct:
                return direct
        needs_start = not intercept and (family.bounds_predictor or unit != 1)
        if needs_start and (start is None or not inside(start)):
            starts = _starts(family, rows, settings.n_jobs)
            start = next(filter(inside, starts), None)
        if (
            start is None
            and settings.solver == "auto"
            and not (l1_ratio or family.bounds_predictor)
        ):
            start = rows.guess(lambda part, _: family.problem(part, alpha, intercept))
        found = search(problem, rows.X, settings, start, depth=2, loss_unit=loss_unit)
    except _core.NotFinite:
        raise rows.find_not_finite() or _no_start_error(family) from None
    return found._replace(
        coef=shift + stretch * found.coef, curve=np.maximum(found.curve, 0) * loss_unit
    )


def _without_slopes(rows: Rows) -> Rows:
    return Rows(read_features(np.zeros((rows.count, 1))), rows.y, rows.weights, rows.offset)


def null_deviance(family: Family, rows: Rows, n_jobs: int | None) -> float:
    """The mean deviance of the best model with an intercept and the offset, but no slopes."""
    with np.errstate(all="ignore"):
        coef = np.array([LINKS[family.link].function(np.float64(rows.mean())), 0])
    low, high = rows.extremes()
    if low == high and (rows.offset is None or not np.isfinite(coef[0])):
        return 0.0
    rows = rows.changed(_without_slopes)
    if rows.offset is not None or not np.isfinite(coef[0]):
        settings = Settings("auto", 1e-12, None, False, n_jobs)
        coef = fit_family(family, rows, 0.0, True, settings).coef
    return family.mean_deviance(rows, coef, n_jobs)
