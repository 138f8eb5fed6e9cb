"""The families in which a row has several linear predictors."""

from fastreg._data.dataset import Data
from fastreg._problem.family import Family


class _Probabilities(Family):
    """The means are probabilities, so y has no unit, and any linear predictors are valid."""

    links, power, has_scale = ("logit",), 1.0, False

    def unit(self, rows: Data) -> float:
        return 1.0


class Softmax(_Probabilities, offered=False):
    """y is one of three or more classes, each with a linear predictor."""

    name = "softmax"


class Dirichlet(_Probabilities, offered=False):
    """y is shares of a whole. The linear predictors are the log of each share over the last, and
    the one extra parameter is the log of the precision."""

    name = "dirichlet"

    @property
    def extras(self) -> int:
        return 1

    def outputs(self, rows: Data) -> int:
        return rows.targets - 1


SOFTMAX, DIRICHLET = Softmax("logit"), Dirichlet("logit")
