"""What a solver gives: coefficients, and how its search ended."""

from typing import Any, NamedTuple

import numpy as np

from fastreg._data.vectors import Array

_NO_CURVE = np.empty(0)


class Search(NamedTuple):
    """How the search for one target's coefficients went."""

    # "converged", or why not: "separated", "nearly singular", "not minimum norm",
    # "iteration limit" or "stalled".
    status: str = "converged"
    curve: Array = _NO_CURVE  # the objective after each iteration
    gap: float | None = None  # the last estimate of the loss still to be gained
    duality_gap: float = 0.0  # a bound on that, for least squares with an L1 penalty
    # How far each coefficient moves the linear predictor, on its way to infinity.
    separation: Array | None = None

    @classmethod
    def from_engine(cls, found: dict[str, Any]) -> "Search":
        status = found["outcome"]
        if found["separation"] is not None:
            status = "separated"
        elif found["nearly_singular"]:
            status = "nearly singular"
        elif status == "converged" and found["norm_unsure"]:
            status = "not minimum norm"
        return cls(status, found["curve"], found["gap"], found["duality_gap"], found["separation"])


class Result(NamedTuple):
    coef: Array  # a row for each linear predictor, the intercept first
    searches: tuple[Search, ...] = ()  # one for each target; none after a direct solve
    rank: int | None = None  # of the centred X, if the solver found it
    cholesky: Array | None = None  # of its Gram matrix, after a direct solve without a penalty
    extras: Any = ()  # the family's parameters beyond the coefficients

    @property
    def converged(self) -> bool:
        return all(search.status == "converged" for search in self.searches)

    @property
    def curve(self) -> Array:
        """The targets' curves added up, each held at its last value once it has ended."""
        if len(self.searches) < 2:
            return self.searches[0].curve if self.searches else np.empty(0)
        curves = [search.curve for search in self.searches]
        length = max(map(len, curves))
        return np.sum([np.pad(curve, (0, length - len(curve)), "edge") for curve in curves], axis=0)


def join_targets(results: list[Result]) -> Result:
    """The results for single targets as one."""
    if len(results) == 1:
        return results[0]
    ranks = {result.rank for result in results}
    searches: tuple[Search, ...] = ()
    if any(result.searches for result in results):
        searches = tuple(result.searches[0] if result.searches else _DIRECT for result in results)
    coef = np.vstack([result.coef for result in results])
    return Result(coef, searches, ranks.pop() if len(ranks) == 1 else None)


_DIRECT = Search(curve=np.zeros(1))
