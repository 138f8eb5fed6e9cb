"""What to tell the user of a search that did not end at the optimum."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from fastreg._data.features import Features
from fastreg._data.vectors import Array
from fastreg._problem.family import Family
from fastreg._solvers.options import Options
from fastreg._solvers.path import Path
from fastreg._solvers.result import Result, Search

_NAMED_SHARE = 0.05  # of the largest move towards infinity, from which a term is named
_MOST_NAMED = 5
_FIXED_TEXTS = {
    "not minimum norm": (
        "The fit is an optimum, but not the one of minimum norm: many columns of very unequal size "
        "depend on each other. Scale X, or add a penalty."
    ),
    "nearly singular": (
        "The solver may have stopped short of the optimum: some column of X is so nearly a "
        "combination of others that rounding hides the difference. Centre a column before taking "
        "its powers, replace one of two near copies with their difference, or raise the penalty."
    ),
}


def _describe_separation(separation: Array, X: Features, family: Family | None = None) -> str:
    moves = separation.max(axis=0)[1:]
    order = np.argsort(-moves)
    columns = X.columns(order[moves[order] > _NAMED_SHARE * moves.max()].tolist())
    if not columns:
        return (
            "There is separation in the data: the estimate for the intercept runs to infinity, "
            "because y is at the end of its range in every row, as when there are no events. A "
            "penalty does not reach the intercept, so check y."
        )
    terms = ", ".join(columns[:_MOST_NAMED])
    firth = ""
    if family is not None and family.allows_firth:
        firth = f" GeneralizedLinearRegressor({family.name!r}, firth=True) gives finite estimates."
    return (
        f"There is separation in the data: the estimate for {terms}"
        f"{' and others' if len(columns) > _MOST_NAMED else ''} runs to infinity, because some "
        "rows can be fitted perfectly. Those coefficients mean nothing, but a summary has the "
        "right errors for the others. Drop the term or, if the model is to predict, add a "
        f"penalty.{firth}"
    )


def describe(search: Search, X: Features, options: Options, family: Family | None = None) -> str:
    """The cause and a remedy, for a search that did not converge."""
    if search.separation is not None:
        return _describe_separation(search.separation, X, family)
    if search.status in _FIXED_TEXTS:
        return _FIXED_TEXTS[search.status]
    gap = ""
    if search.gap is not None:
        gap = f" Its last estimate of the loss still to be gained was {abs(search.gap):.1e}."
    other = "" if options.solver == "auto" else ' or use solver="auto"'
    if search.status == "stalled":
        return (
            f"The solver stopped short of the optimum: rounding hides any further descent.{gap} "
            f"Look for extreme values or nearly identical columns in X, add a penalty{other}."
        )
    late = search.curve[-10:]
    if options.rate and (np.diff(late) > 1e-12 * np.abs(late[1:])).any():
        other = f", lower learning_rate (the cost rose on some steps){other}"
    elif options.raw:
        other = f", set standardize=True{other}"
    return (
        f"The solver stopped short of the optimum after {options.max_iter} iterations.{gap} "
        f"Raise max_iter{other}."
    )


def result_warnings(
    result: Result, X: Features, options: Options, family: Family | None = None
) -> list[Warning]:
    return [
        ConvergenceWarning(describe(search, X, options, family))
        for search in result.searches
        if search.status != "converged"
    ]


def path_warnings(paths: list[Path], X: Features, fits: str = "fits") -> list[Warning]:
    """At most one, for all the points of all the paths."""
    for path in paths:
        if path.separation is not None:
            return [ConvergenceWarning(_describe_separation(path.separation, X))]
    if not (short := sum(np.count_nonzero(~path.converged) for path in paths)):
        return []
    total = sum(len(path.converged) for path in paths)
    return [
        ConvergenceWarning(
            f"{short} of the {total} {fits} stopped short of their optimum. Raise max_iter, or "
            "leave out the weakest penalties."
        )
    ]
