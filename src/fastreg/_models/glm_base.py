"""What the generalised linear models share: fit, predict and score for any family."""

import contextlib
import math
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from fastreg._data import dask
from fastreg._data.dataset import Data, Reader
from fastreg._data.frames import is_dask
from fastreg._data.targets import read_offset, require_offset
from fastreg._data.vectors import Array
from fastreg._engine import _core
from fastreg._inference.summarised import Summarised
from fastreg._models.full_batch import FullBatchModel
from fastreg._problem.families import read_family
from fastreg._problem.family import Family
from fastreg._problem.penalty import Penalty, elastic_net
from fastreg._problem.problem import Problem, mean_deviance
from fastreg._solvers.result import Result
from fastreg._solvers.solve import null_deviance


class FamilyRegressor(RegressorMixin, FullBatchModel, Summarised):
    """A model whose mean is a link's inverse of `X @ coef_ + intercept_ + offset`."""

    alpha: float
    _optional_attributes = ("dispersion_",)

    def _family(self) -> Family:
        """What the parameters ask for."""
        raise NotImplementedError

    def _reader(self) -> Reader:
        return self._family().read_data

    def _family_for(self, data: Data) -> Family:
        return self._family()

    def _strength(self) -> Penalty:
        return elastic_net(self.alpha, getattr(self, "l1_ratio", 0.0))

    def _fitted_family(self) -> Family:
        """What `coef_` belongs to, even if the parameters have changed since."""
        stored = self.__dict__.get("family_")
        return self._family() if stored is None else read_family(**stored)

    def _summary_family(self) -> Family:
        return self._fitted_family()

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: Any = None,
        coef_init: Any = None,
        intercept_init: Any = None,
    ) -> Self:
        """Fit to X and y, with weights as counts, and from `coef_init` if it is given.

        `offset` is added to each row's linear predictor: with the log link, it is the log of the
        exposure. A model fitted with an offset requires one in `predict`, `score` and `summary`.
        """
        data = self._data_for_fit(X, y, sample_weight, offset)
        return self._store(data, self._estimate(data, coef_init, intercept_init))

    def _attributes(self, problem: Problem, result: Result) -> dict[str, Any]:
        coef, curve = result.coef, result.curve
        if not result.searches:  # a direct solve counts as one step
            loss = problem.mean_loss(coef, self.n_jobs)
            curve = np.array([loss + problem.penalty.value(coef[0, 1:])])
        return problem.family.with_extras(result.extras).attributes() | {
            "coef_": coef[0, 1:].copy(),
            "intercept_": coef[0, 0],
            "requires_offset_": problem.data.offset is not None,
            "converged_": result.converged,
            "n_iter_": len(curve),
            "loss_curve_": curve,
        }

    def _read_offset(self, offset: Any, rows: int, weights: Array | None = None) -> Array | None:
        require_offset(offset, self.__dict__.get("requires_offset_"))
        return read_offset(offset, rows, weights)

    def _one_output(self, columns: int) -> tuple[Array, float]:
        coef, intercept = self._coefficients(columns)
        if intercept.size != 1:
            raise ValueError(f"coef_ has shape {coef.shape}, but should be ({columns},).")
        return coef, intercept.item()

    def predict(self, X: Any, offset: Any = None) -> Array:
        """The expected y for each row of X. `offset` is a number, or one for each row."""
        if type(X) is not np.ndarray and is_dask(X):
            return dask.lazy_output(self, "predict", X, offset=offset)
        features = self._read_to_predict(X)
        rows, columns = features.matrix.shape
        offset, stored = self._read_offset(offset, rows), self.__dict__.get("family_")
        link = stored["link"] if stored else self._family().link
        run, (slopes, intercept) = features.run(self.n_jobs), self._one_output(columns)
        return _core.predict_linked(run, features.design, slopes, intercept, offset, link)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """D², the share of the deviance that is explained. For the gaussian family it is R².

        The model to beat has an intercept and the offset. The score is minus infinity if a
        predicted mean is outside the family's range.
        """
        family = self._fitted_family()
        rows = self._read_data_like_fit(X, y, sample_weight, offset, family.read_data)
        require_offset(offset, self.__dict__.get("requires_offset_"))
        slopes, intercept = self._one_output(rows.X.matrix.shape[1])
        own = mean_deviance(family, rows, np.append(intercept, slopes), self.n_jobs)
        if not math.isfinite(own):
            # This raises if X is at fault.
            rows.each(lambda block: len(self.predict(block.X, block.offset)))
            return -math.inf
        null = null_deviance(family, rows, self.n_jobs)
        return 1 - own / null if null > 0 else float(own == 0)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with contextlib.suppress(ValueError):
            tags.target_tags.positive_only = not self._family().allows(-1.0)
        return tags
