"""What stochastic gradient descent is told: its checked parameters, coordinates and rates."""

import math
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_random_state

from fastreg._data.moments import Moments
from fastreg._parameters import choice, flag, integer, number

SCHEDULES = ("auto", "constant", "invscaling", "optimal", "adaptive")
_L1_SHARES = {"l2": 0.0, "l1": 1.0, "elasticnet": None}

# A guess at a classifier's mean curvature. Its first steps are the longer for it being low, which
# nearly separable classes need. A short run has no time to calm down again, and guesses higher.
_CURVATURES = {"hinge": 0.1, "log_loss": 0.03, "squared_hinge": 1.0, "modified_huber": 1.0}
_SHORT_RUN, _SHORT_RUN_FACTOR = 20, 20
# A regression's objective counts as at least this share of that of an intercept alone, so that a
# perfect fit can meet a relative tolerance.
REGRESSION_FLOOR = 1e-4


class Options(NamedTuple):
    """An estimator's parameters, checked."""

    loss: str
    epsilon: float
    l2: float
    l1: float
    intercept: bool
    standardize: bool
    schedule: str
    eta0: float
    power_t: float
    average: int  # the step from which to average, or 0
    shuffle: bool
    seed: int
    max_iter: int | None
    tol: float | None
    patience: int
    held_out: float  # the share of rows, or 0
    verbose: bool
    n_jobs: int | None

    @property
    def classifies(self) -> bool:
        return self.loss in _CURVATURES

    @property
    def uses_sdca(self) -> bool:
        """Whether a whole fit is by `sgd/sdca.h`, which runs to a known gap."""
        automatic = self.schedule == "auto" and self.standardize and not self.average
        return automatic and self.tol is not None and not self.held_out

    @property
    def robust(self) -> bool:
        """Whether the loss grows only in proportion to an outlying y."""
        return self.loss in ("huber", "epsilon_insensitive")


def read_options(model: Any, losses: tuple[str, ...]) -> Options:
    alpha, share = number("alpha", model.alpha), 0.0
    if model.penalty is None:
        alpha = 0.0
    elif (fixed := _L1_SHARES[choice("penalty", model.penalty, _L1_SHARES)]) is not None:
        share = fixed
    else:
        share = number("l1_ratio", model.l1_ratio, 0, 1, closed="both")
    schedule = choice("learning_rate", model.learning_rate, SCHEDULES)
    if schedule == "optimal" and alpha == 0:
        raise ValueError('learning_rate="optimal" is 1 / (alpha t), so it needs a penalty.')
    fraction = number("validation_fraction", model.validation_fraction, 0, 1, closed="neither")
    average = model.average
    return Options(
        loss=str(choice("loss", model.loss, losses)),
        epsilon=_epsilon(model),
        l2=alpha * (1 - share),
        l1=alpha * share,
        intercept=flag("fit_intercept", model.fit_intercept),
        standardize=flag("standardize", model.standardize),
        schedule=schedule,
        eta0=number(
            "eta0", model.eta0, closed="left" if schedule in ("auto", "optimal") else "neither"
        ),
        power_t=number("power_t", model.power_t),
        average=int(average) if isinstance(average, np.bool_) else integer("average", average, 0),
        shuffle=flag("shuffle", model.shuffle),
        seed=_seed(model.random_state),
        max_iter=None
        if model.max_iter is None
        else min(integer("max_iter", model.max_iter, 1), 2**62),
        tol=None if model.tol is None else number("tol", model.tol),
        patience=min(integer("n_iter_no_change", model.n_iter_no_change, 1), 2**62),
        held_out=fraction if flag("early_stopping", model.early_stopping) else 0,
        verbose=integer("verbose", model.verbose, 0) > 0,
        n_jobs=model.n_jobs,
    )


def _epsilon(model: Any) -> float:
    if model.loss == "huber":
        return number("epsilon", model.epsilon, closed="neither")
    return number("epsilon", model.epsilon) if model.loss.endswith("insensitive") else 0


def _seed(random_state: Any) -> int:
    if isinstance(random_state, (int, np.integer)):
        return integer("random_state", random_state, 0) % 2**64
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**63))
    return int(check_random_state(random_state).randint(2**63, dtype=np.int64))


def null_loss(o: Options, y: float) -> float:
    """The loss of a zero prediction on a target of that size, or a bound on it."""
    if o.classifies:
        return 1.0
    if o.loss == "poisson":
        return max(1.0, y * math.log(max(y, 1)))
    if o.loss.endswith("insensitive"):
        return y if o.robust else y * y
    derivative = min(y, o.epsilon) if o.loss == "huber" else y
    return derivative * (y - derivative / 2)


class Target(NamedTuple):
    """The sizes that y gives to a problem."""

    start: float  # the intercept to start from
    curvature: float  # of the loss, in a usual row
    floor: float  # an objective that is as good as zero
    ceiling: float  # an objective above this is taken to be the doing of outliers
    epsilon: float  # see `sgd/sgd.h`


def target_sizes(o: Options, y: Moments | None, outputs: int) -> Target:
    if o.schedule != "auto":
        sized = target_sizes(o._replace(schedule="auto"), y, outputs)
        return Target(0, 1, sized.floor, math.inf, math.inf if o.loss == "poisson" else o.epsilon)
    if y is None:
        short = o.max_iter is not None and o.max_iter < _SHORT_RUN
        return Target(
            0,
            _CURVATURES[o.loss] * (_SHORT_RUN_FACTOR if short else 1),
            0.01 * outputs,
            math.inf,
            0,
        )
    mean, spread = float(y.mean[0]), float(y.deviation[0])
    if o.loss == "poisson":
        mean = mean or 1 / float(y.weight[0] + 1)
        floor = REGRESSION_FLOOR * min(mean, spread * (spread / mean)) + 1e-10 * mean
        return Target(math.log(mean), 2 * mean, floor, math.inf, math.log(mean))
    spread = spread if o.intercept else math.hypot(mean, spread)
    loss = null_loss(o, spread)
    if o.loss == "huber":
        return Target(
            mean, o.epsilon / (o.epsilon + spread), REGRESSION_FLOOR * loss, loss, o.epsilon
        )
    if o.loss == "epsilon_insensitive":
        return Target(mean, 1 / (o.epsilon + spread or 1), REGRESSION_FLOOR * loss, loss, o.epsilon)
    return Target(
        mean, 1 if o.loss == "squared_error" else 2, REGRESSION_FLOOR * loss, math.inf, o.epsilon
    )


def first_rate(o: Options, dimension: float, curvature: float) -> float:
    if o.schedule == "auto":
        return 1 / (dimension * curvature + (0 if o.standardize else o.l2))
    return (o.l2 + o.l1) ** -0.25 if o.schedule == "optimal" else o.eta0


def rates(o: Options, dimension: float, curvature: float) -> dict[str, Any]:
    """The schedule, as `sgd/sgd.h` takes it."""
    rate = first_rate(o, dimension, curvature)
    span, power = 1.0, o.power_t if o.schedule == "invscaling" else 0.0
    if o.schedule == "auto":
        span, power = 100 * dimension, 0.5
    elif o.schedule == "optimal":
        span, power = 1 / (rate * (o.l2 + o.l1)), 1.0
    return {
        "rate": rate,
        "span": span,
        "power": power,
        "guarded": o.schedule == "auto",
        "average": "all" if o.average else "recent" if o.schedule == "auto" else "none",
        "average_from": o.average,
        "stall": {"auto": "halve", "adaptive": "divide"}.get(o.schedule, "stop"),
    }


def stopping(o: Options, dimension: float, rows: int) -> dict[str, Any]:
    """How long `fit` may go on, as `sgd/sgd.h` takes it."""
    round_epochs = 1
    if o.schedule == "auto" and not o.held_out:
        # An epoch of a few rows is too short to show progress.
        steps = max(2000, min(200 * dimension, 50_000))
        round_epochs = math.ceil(steps / rows)
        if o.max_iter:
            round_epochs = min(round_epochs, 1 + o.max_iter // 100)
    return {
        "epochs": o.max_iter or 1000 * round_epochs,
        "round_epochs": round_epochs,
        "patience": 0 if o.tol is None else o.patience,
    }
