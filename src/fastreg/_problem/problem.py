"""What a fit minimises."""

from typing import Any, NamedTuple

from fastreg._data.dataset import Data
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._engine.runtime import new_run
from fastreg._problem.family import Family
from fastreg._problem.penalty import Penalty


class Problem(NamedTuple):
    """The weighted mean of the family's loss at intercept + X @ slopes + offset, plus the penalty.

    Its coefficients are an array of `shape`: a row for each linear predictor, the intercept first.
    """

    data: Data
    family: Family
    penalty: Penalty = Penalty()
    intercept: bool = True

    @property
    def shape(self) -> tuple[int, int]:
        return self.family.outputs(self.data), 1 + self.data.columns

    def engine(self, *, by_target: bool = False) -> _core.Problem:
        """With `by_target`, for `fit_targets`: the problem that each column of y poses."""
        data, family, penalty, intercept = self
        loss, parameter = family.loss(data)
        return _core.Problem(  # by position, as small fits would notice so many keywords
            data.engine(),
            loss,
            1 if by_target else family.outputs(data),
            family.extras,
            family.link,
            parameter,
            intercept,
            penalty.l1,
            penalty.l2,
            penalty.for_sum,
            penalty.factor,
            penalty.lower,
            penalty.upper,
            penalty.firth,
        )

    def each_target(self) -> list["Problem"]:
        """Least squares, as a problem for each column of y."""
        data, l2 = self.data, self.penalty.l2
        return [
            self._replace(data=data.target(k), penalty=self.penalty._replace(l2=own))
            for k, own in enumerate(l2 if isinstance(l2, list) else [l2] * data.targets)
        ]

    def mean_loss(self, coef: Array, n_jobs: int | None, extras: Any = None) -> float:
        """Without the penalty. Not finite if a mean is outside the family's range."""
        return self.engine().cost(new_run(n_jobs), coef, extras)


def mean_deviance(family: Family, data: Data, coef: Array, n_jobs: int | None) -> float:
    return 2 * Problem(data, family).mean_loss(coef, n_jobs)
