"""Fitting a family: the unit of y, and a start inside the family's range."""

import math
from collections.abc import Iterator

import numpy as np

from fastreg import _core
from fastreg._families import LINKS, Family
from fastreg._input import Array, Features, not_finite_error, read_features
from fastreg._runtime import new_run
from fastreg._search import Settings, Solution, search


def _mean(values: Array, weights: Array | None) -> float:
    if weights is None:
        return float(values.sum()) / len(values)
    weights = weights / weights.max()
    return float(np.einsum("i,i", values, weights) / weights.sum())


def _unit(family: Family, y: Array, weights: Array | None) -> float:
    """A power of two near the size of y. The engine's losses work best on y of about 1."""
    if family.name == "binomial" or family.is_linear:
        return 1.0
    size = _mean(y if family.power > 0 else np.abs(y), weights)
    if not 1e-300 < size < 1e300 or (family.link == "log" and 1 / 64 < size < 64):
        return 1.0
    return math.ldexp(1, round(math.log2(size)))


def _all_at_one_end(family: Family, y: Array) -> bool:
    if family.name == "binomial" and y.min() == 1:
        return True
    return not (family.is_linear or y.any())


def _starts(
    family: Family, X: Features, y: Array, w: Array | None, offset: Array | None, n_jobs: int | None
) -> Iterator[Array]:
    """Slopes that may put every score in range without the help of an intercept."""

    def slopes(loss: str, target: Array) -> Array:
        problem = _core.Glm(_core.Data(X.design, target, w), loss, 1, 0.0, False, False)
        coef: Array = problem.fit(new_run(n_jobs), None, "auto", 1e-6, 50, None)["coef"]
        return coef

    mean = _mean(y, w)
    if family.name == "binomial":
        mean = min(max(mean, 1e-3), 1 - 1e-3)
    elif mean <= 0 and not (mean and family.link == "inverse"):
        mean = 1.0
    score = LINKS[family.link].score(mean)
    yield slopes("squared", np.full(len(y), score) - (0 if offset is None else offset))
    yield np.zeros((1, 1 + X.matrix.shape[1]))
    # If any slopes give all scores one sign, a classifier that sees only one class finds them.
    direction = slopes("logistic", np.ones(len(y)))
    z = _core.predict_linked(new_run(n_jobs), X.design, direction[0, 1:], 0, None, "identity")
    for factor in 1, 1e3, 1e6:
        yield direction * (factor * score / (np.abs(z).max() or 1))


def _least_squares(
    X: Features, y: Array, weights: Array | None, alpha: float, intercept: bool, n_jobs: int | None
) -> Solution | None:
    """The direct solution, which has more digits than a search; None if X is too wide for it."""
    data, total = _core.Data(X.design, y, weights), len(y) if weights is None else weights.sum()
    direct = _core.least_squares(new_run(n_jobs), data, alpha * total, intercept, "auto", False)
    if not direct:
        return None
    coef, rank, _ = direct
    loss = _core.Glm(data, "squared", 1, 0.0, False, intercept).cost(new_run(n_jobs), coef)
    penalty = np.sum((math.sqrt(alpha) * coef[0, 1:]) ** 2) / 2
    return Solution(coef, True, np.array([loss + penalty]), rank)


def fit_family(
    family: Family,
    X: Features,
    y: Array,
    weights: Array | None,
    offset: Array | None,
    alpha: float,
    intercept: bool,
    settings: Settings,
    start: Array | None = None,
    l1_ratio: float = 0.0,
) -> Solution:
    """Minimise mean deviance / 2 + the penalty, for y that is in range."""
    if not alpha or (l1_ratio and intercept and _all_at_one_end(family, y)):
        l1_ratio = 0.0  # the slopes are zero either way, and the smooth fit reports the separation
    if l1_ratio and family.has_edge:
        raise ValueError(
            f"l1_ratio must be 0 for the {family.name} family with the {family.link} link, whose "
            "optimum may lie on the edge of its range. Use another link."
        )
    if family.is_linear and offset is not None:
        y, offset = y - offset, None
    # In the new unit, the user's scores are shift + stretch * z. A learning rate needs the old.
    unit = 1.0 if settings.rate else _unit(family, y, weights)
    stretch, shift = unit ** LINKS[family.link].y_power, np.zeros(1 + X.matrix.shape[1])
    loss_unit = math.exp2(min(max(math.log2(unit) * (2 - family.power), -1000), 1000))
    if unit != 1:
        y, family = y / unit, family._replace(dispersion=family.dispersion * unit)
        l1 = min(alpha * l1_ratio * stretch / loss_unit, 1e300)
        alpha = l1 + min(alpha * (1 - l1_ratio) * stretch / loss_unit * stretch, 1e300)
        l1_ratio = l1 / alpha if l1 else 0.0
        if family.link != "log":
            offset = None if offset is None else offset / stretch
        elif intercept:
            shift[0] = math.log(unit)
        else:
            offset = (np.zeros(len(y)) if offset is None else offset) - math.log(unit)
        start = None if start is None else (start - shift) / stretch
    problem = family.problem(X.design, y, weights, offset, alpha, intercept, l1_ratio)

    def inside(coef: Array) -> bool:
        coef[0, 0] = 0
        return math.isfinite(problem.cost(new_run(settings.n_jobs), coef))

    try:
        if family.is_linear and settings.solver == "auto" and not l1_ratio:
            direct = _least_squares(X, y, weights, alpha, intercept, settings.n_jobs)
            if direct:
                return direct
        needs_start = not intercept and (family.bounds_scores or unit != 1)
        if needs_start and (start is None or not inside(start)):
            starts = _starts(family, X, y, weights, offset, settings.n_jobs)
            start = next(filter(inside, starts), None)
        found = search(problem, X, settings, start, depth=2, loss_unit=loss_unit)
    except _core.NotFinite:
        error = not_finite_error(X)
        if family.bounds_scores and not str(error).startswith("X has"):
            error = ValueError(
                f"Found no coefficients at which the {family.link} link gives every row a mean in "
                f"the {family.name} family's range. Use fit_intercept=True, another link, or "
                "coef_init."
            )
        raise error from None
    return found._replace(
        coef=shift + stretch * found.coef, curve=np.maximum(found.curve, 0) * loss_unit
    )


def null_deviance(
    family: Family, y: Array, weights: Array | None, offset: Array | None, n_jobs: int | None
) -> float:
    """The mean deviance of the best model with an intercept and the offset, but no slopes."""
    X = read_features(np.zeros((len(y), 1)))
    with np.errstate(all="ignore"):
        mean = np.float64(_mean(y, weights))
        coef = np.array([LINKS[family.link].score(mean), 0])
    counted = y if weights is None else y[weights > 0]
    if counted.min() == counted.max() and (offset is None or not np.isfinite(coef[0])):
        return 0.0
    if offset is not None or not np.isfinite(coef[0]):
        settings = Settings("auto", 1e-12, None, False, n_jobs)
        coef = fit_family(family, X, y, weights, offset, 0.0, True, settings).coef
    return family.mean_deviance(X.design, y, weights, offset, coef, n_jobs)
