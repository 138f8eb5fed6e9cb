"""Fitting the binary models of a multiclass wrapper."""

import contextlib
import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
import scipy.sparse as sp
from sklearn import get_config
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from fastreg._data.dataset import Data
from fastreg._data.errors import DataError
from fastreg._data.features import Features, by_rows, with_matrix
from fastreg._data.vectors import Array
from fastreg._engine.runtime import count_threads, side_by_side
from fastreg._engine.warning_filters import in_turn
from fastreg._models.logistic import LogisticRegression

_TINY_JOB = 2**11  # entries of X, below which threads would only wait for the interpreter
_SMALL_COPY = 2**19  # entries, up to which a copy of some rows stays in the cache

# A binary problem: its rows (None for all) and their labels, 0 or 1.
_BinaryProblem = tuple[Array | None, Array]


class BinaryProblems(NamedTuple):
    size: int
    share: float  # of the rows, which one has on average
    make: Callable[[int], _BinaryProblem]


def code_problems(code: Array, classes: Array) -> BinaryProblems:
    """One for each column of the code. `classes` has each row's index among the code's rows."""
    classes = classes.astype(np.intp)
    if code.all():
        return BinaryProblems(
            code.shape[1], 1, lambda c: (None, (code[:, c] > 0).astype(int)[classes])
        )
    by_class = np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum()[:-1])

    def make(column: int) -> _BinaryProblem:
        sides = code[:, column]
        rows = np.concatenate([by_class[k] for k in np.flatnonzero(sides)])
        rows.sort(kind="stable")
        return rows, (sides > 0).astype(int)[classes[rows]]

    return BinaryProblems(code.shape[1], np.count_nonzero(code) / code.size, make)


def check_class_weight(estimator: Any) -> None:
    weights = getattr(estimator, "class_weight", None)
    if isinstance(weights, dict) and not weights.keys() <= {0, 1}:
        raise ValueError(
            f"The estimator's class_weight names {list(weights)}, but each binary model sees only "
            "its two sides, 0 and 1. To weigh the classes of y, pass "
            "sample_weight=sklearn.utils.compute_sample_weight(class_weight, y)."
        )


def fit_binary_models(
    wrapper: Any, X: Any, problems: BinaryProblems, weights: Array | None
) -> list[Any]:
    """X is `Features` for fastreg's own classifiers, and otherwise as the user gave it."""
    estimator = wrapper.estimator
    check_class_weight(estimator)
    if weights is not None and not _takes_weights(estimator):
        raise ValueError(f"sample_weight was given, but {type(estimator).__name__} takes none.")
    if not isinstance(X, Features):
        each = map(problems.make, range(problems.size))
        jobs = (delayed(_fit_other)(estimator, X, problem, weights) for problem in each)
        return Parallel(wrapper.n_jobs, verbose=getattr(wrapper, "verbose", 0))(jobs)

    X, template = by_rows(X), clone(estimator)
    n_jobs = wrapper.n_jobs if template.n_jobs is None else template.n_jobs
    entries = problems.share * X.matrix.shape[0] * X.matrix.shape[1]

    def fit(column: int, threads: int) -> Any:
        return _fit_own(template, X, problems.make(column), weights, threads)

    if entries < _TINY_JOB:
        return [fit(column, count_threads(n_jobs)) for column in range(problems.size)]
    return side_by_side(fit, range(problems.size), n_jobs, entries)


def _takes_weights(estimator: Any) -> bool:
    if has_fit_parameter(estimator, "sample_weight"):
        return True
    routed = get_config()["enable_metadata_routing"]  # as through a pipeline
    return routed and bool(get_routing_for_object(estimator).consumes("fit", ["sample_weight"]))


def _has_both_sides(y: Array, weights: Array | None) -> bool:
    counted = y if weights is None else y[weights > 0]
    return 0 < int(np.count_nonzero(counted)) < len(counted)


@contextlib.contextmanager
def _numbered_as_in_x(rows: Array | None) -> Iterator[None]:
    """A model that is given a copy of some rows numbers them anew in its errors."""
    try:
        yield
    except DataError as error:
        if rows is None:
            raise
        raise error.at_row(rows[error.row]) from None


def _fit_own(
    template: Any, X: Features, problem: _BinaryProblem, weights: Array | None, threads: int
) -> Any:
    (rows, y), plain = problem, type(template) is LogisticRegression
    # Folds must see only these rows. A small copy costs less than picking them out in each pass.
    small = type(X.matrix) is np.ndarray and len(y) * X.matrix.shape[1] <= _SMALL_COPY
    copied = rows if small or hasattr(template, "cv") else None
    if copied is not None:
        X, weights = with_matrix(X, X.matrix[copied]), None if weights is None else weights[copied]
    elif rows is not None:
        sides = np.zeros(X.matrix.shape[0], y.dtype)
        sides[rows] = y
        whole = Data(X, sides, weights)
        part = whole.take(rows) if plain else whole.reweighted(rows)
        X, y, weights = part.X, part.y, part.weights
    if not _has_both_sides(y, weights):
        return in_turn(DummyClassifier().fit)(np.broadcast_to(0, X.matrix.shape), y, weights)
    # The others may hold a random generator, which threads must not share.
    model = copy.copy(template) if plain else copy.deepcopy(template)
    model.n_jobs = threads
    with _numbered_as_in_x(copied):
        model.fit(X, y, weights)
    model.n_jobs = template.n_jobs
    return model


def take_rows(X: Any, rows: Array) -> Any:
    """In the same kind of container, which another library's estimator may depend on."""
    if isinstance(X, list):
        return [X[row] for row in rows]
    table = nw.from_native(X, pass_through=True, allow_series=True)
    return nw.to_native(table[rows], pass_through=True)


def take_columns(kernel: Any, columns: Array) -> Any:
    return (kernel.tocsr() if sp.issparse(kernel) else np.asarray(kernel))[:, columns]


def _fit_other(estimator: Any, X: Any, problem: _BinaryProblem, weights: Array | None) -> Any:
    rows, y = problem
    if rows is not None:
        X, weights = take_rows(X, rows), None if weights is None else weights[rows]
        if get_tags(estimator).input_tags.pairwise:
            X = take_columns(X, rows)
    model = clone(estimator) if _has_both_sides(y, weights) else DummyClassifier()
    with _numbered_as_in_x(rows):
        model.fit(X, y, **({} if weights is None else {"sample_weight": weights}))
    return model
