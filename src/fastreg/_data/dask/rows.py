"""Rows that lie in Dask's blocks. The solver runs here, and each of its passes is one round."""

import contextlib
from collections.abc import Callable
from functools import cached_property, partial, reduce
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof

from fastreg._data.classes import class_totals
from fastreg._data.dask.blocks import as_matrix, is_frame, map_rows
from fastreg._data.dask.pairing import PairingError
from fastreg._data.dask.rounds import Rounds
from fastreg._data.errors import DataError
from fastreg._data.features import PartOf, numeric_copy, read_features
from fastreg._data.rows import Reader, Rows
from fastreg._data.vectors import Array
from fastreg._data.weights import NoWeightError
from fastreg._engine import _core
from fastreg._engine.runtime import count_threads, new_run

_T = TypeVar("_T")
Change = Callable[[Rows], Rows]

_RELEASE = version("fastreg-native")
_TYPICAL_ROWS = 16
_AMPLE_ROWS = 40  # for each unknown, for a block to be fitted alone
_MOST_GATHERED = 2**18  # entries of all the sums, up to which they are merged here


class Block(Rows):
    """One block's rows. With `labels`, y holds indices into those."""

    labels: Array | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (
            self.X.matrix,
            self.X.names,
            self.y,
            self.weights,
            self.offset,
            self.labels,
        )

    def __sizeof__(self) -> int:
        return int(sum(map(sizeof, (self.X.matrix, self.y, self.weights, self.offset))))


def _restore(matrix: Any, names: Array | None, *vectors: Any) -> Block:
    block = Block(read_features(matrix)._replace(names=names), *vectors[:3])
    block.labels = vectors[3]
    return block


class _Refusal(NamedTuple):
    """An error in a block, whose row numbers the caller can put right."""

    count: int  # type: ignore[assignment]
    error: Exception


class _Weightless(NamedTuple):
    """A block that has no weight. It is dropped, and counts only in the numbers of later rows."""

    count: int  # type: ignore[assignment]


def _read_block(reader: Reader, X: Any, y: Any, weights: Any, offset: Any) -> Any:
    if not X.shape[0] and not np.size(y):
        return None
    try:
        features = numeric_copy(read_features(X), sparse=sp.issparse(X), n_jobs=1)
        rows = reader(features, y, weights, offset)
    except NoWeightError:
        return _Weightless(X.shape[0])
    except (TypeError, ValueError) as error:
        return _Refusal(X.shape[0], error)
    block = Block(rows.X, rows.y, rows.weights, rows.offset)
    block.labels = getattr(rows, "labels", None)
    return block


def _visit(changes: tuple[Change, ...], job: Callable[[Rows], Any], block: Any) -> Any:
    if block is None or type(block) in (_Refusal, _Weightless):
        return block
    try:
        return job(reduce(lambda rows, change: change(rows), changes, block))
    except ValueError as error:
        return _Refusal(block.count, error)


def _counted(job: Callable[[Rows], _T], rows: Rows) -> tuple[int, _T]:
    return rows.count, job(rows)


def _serve(request: bytes, n_jobs: int, rows: Rows) -> Array:
    return _core.serve(new_run(n_jobs), request, rows.data())


def _merge(request: bytes, *parts: Any) -> Any:
    sums = [part for part in parts if part is not None and type(part) is not _Weightless]
    if refused := [part for part in sums if type(part) is _Refusal]:
        raise refused[0].error  # the block is not what it was in the first round
    return _core.merge_sums(new_run(1), request, sums) if sums else None


def _fit_alone(
    problem: Callable[[Rows, float], _core.Problem], total: float, n_jobs: int, rows: Rows
) -> tuple[float, Array] | None:
    share = rows.total_weight() / total
    if not share:
        return None
    try:
        found = problem(rows, share).fit(new_run(n_jobs), None, "auto", 1e-5, 20, None)
    except _core.NotFinite:
        return None
    sound = found["outcome"] == "converged" and found["separation"] is None
    return (share, found["coef"]) if sound else None


class _Survey(NamedTuple):
    """What a fit needs to know of a block before its first pass."""

    count: int  # type: ignore[assignment]
    size: int  # bytes
    release: str
    names: Array | None
    columns: int
    sparse: bool
    costs: tuple[float, float]
    weight: float
    largest_weight: float
    # The least and the greatest of some rows that have weight: of X, y and the offset.
    typical: list[Array | None]
    # Of y, where it is a vector of numbers. The first two are weighted means.
    facts: dict[str, Any]


def _survey(rows: Rows) -> _Survey:
    X, weights, total = rows.X.matrix, rows.weights, rows.total_weight()
    counted = range(rows.count) if weights is None else np.flatnonzero(weights)
    some = np.asarray(counted[:: max(1, len(counted) // _TYPICAL_ROWS)], np.intp)
    typical: list[Array | None] = [
        None if v is None or not total else np.stack([v[some].min(axis=0), v[some].max(axis=0)])
        for v in (np.zeros((rows.count, 0), X.dtype) if sp.issparse(X) else X, rows.y, rows.offset)
    ]
    facts: dict[str, Any] = {}
    if (labels := getattr(rows, "labels", None)) is not None:
        facts = {"labels": labels, "totals": class_totals(rows.y, weights, len(labels))}
    elif rows.y.ndim == 1:
        facts = {"binary": rows.is_binary()}
        if total:
            with np.errstate(all="ignore"):
                facts.update(mean=rows.mean(), size=rows.mean(absolute=True), ends=rows.extremes())
    return _Survey(
        rows.count,
        sizeof(rows),
        _RELEASE,
        rows.X.names,
        X.shape[1],
        sp.issparse(X),
        _core.row_costs(rows.X.design),
        total,
        1.0 if weights is None else weights.max(),
        typical,
        facts,
    )


def _stand_in(surveys: list[_Survey]) -> Rows:
    """A few rows of typical values, with the largest weight."""
    first, weighted = surveys[0], [s.typical for s in surveys if s.weight]
    if any(s.release != _RELEASE for s in surveys):
        raise RuntimeError(f"This is fastreg {_RELEASE}, but a worker has another release.")
    if any((s.columns, s.sparse) != (first.columns, first.sparse) for s in surveys):
        raise ValueError("The blocks of X differ in their columns, or only some are sparse.")
    X, y, offset = (
        None if parts[0] is None else np.concatenate(parts) for parts in zip(*weighted, strict=True)
    )
    assert X is not None and y is not None
    if first.sparse:
        X = sp.csr_array((len(y), first.columns), dtype=X.dtype)
    weights = np.full(len(y), max(s.largest_weight for s in surveys))
    return Rows(read_features(X)._replace(names=first.names), y, weights, offset)


class BlockRows(Rows):
    """X, y and the offset are those of `stand_in`, except that X has the shape of the whole."""

    in_memory = False

    def __init__(
        self,
        rounds: Rounds,
        n_jobs: int,
        changes: tuple[Change, ...] = (),
        stand_in: Rows | None = None,
        layout: list[_Survey] | None = None,
    ) -> None:
        self.rounds, self.n_jobs, self.changes = rounds, n_jobs, changes
        self.layout = layout or self.surveys
        if not self.layout:
            raise ValueError("X has no rows, but at least 1 sample is required.")
        self.stand_in = few = stand_in or _stand_in(self.layout)
        shape = sum(s.count for s in self.layout), few.X.matrix.shape[1]
        super().__init__(
            few.X._replace(matrix=PartOf(few.X.matrix, shape)), few.y, None, few.offset
        )

    @cached_property
    def surveys(self) -> list[_Survey]:
        return self.each(_survey)

    def each(self, job: Callable[[Rows], _T]) -> list[_T]:
        found, start = [], 0
        for result in self.rounds.gather(partial(_visit, self.changes, partial(_counted, job))):
            if type(result) is _Refusal:
                error = result.error
                raise error.in_block(start) if isinstance(error, DataError) else error
            if type(result) is _Weightless:
                start += result.count
            elif result is not None:
                start += result[0]
                found.append(result[1])
        if start and not found:
            raise NoWeightError(
                "sample_weight is zero in every row. At least one must be positive."
            )
        return found

    def _ask(self, request: bytes, size: int) -> Any:
        job = partial(_visit, self.changes, partial(_serve, request, self.n_jobs))
        if size * len(self.layout) <= _MOST_GATHERED:
            return _merge(request, *self.rounds.gather(job))
        return self.rounds.reduce(job, partial(_merge, request))

    def data(self) -> _core.Data:
        few, counts = self.stand_in, [s.count for s in self.layout]
        entries, pairs = np.average([s.costs for s in self.layout], 0, counts)
        data = _core.RemoteData(few.X.design, few.y, few.weights, few.offset)
        data.place(self.count, len(counts), entries, pairs, self._ask)
        return data

    def changed(self, change: Change, stand_in: Rows | None = None) -> "BlockRows":
        changes, few = (*self.changes, change), stand_in or change(self.stand_in)
        return BlockRows(self.rounds, self.n_jobs, changes, few, self.layout)

    def total_weight(self) -> float:
        return sum(s.weight for s in self.layout)

    def mean(self, *, absolute: bool = False) -> float:
        key, total = "size" if absolute else "mean", self.total_weight()
        return float(sum(s.weight / total * s.facts[key] for s in self.surveys if s.weight))

    def extremes(self) -> tuple[float, float]:
        ends = np.array([s.facts["ends"] for s in self.surveys if s.weight])
        return ends.min(), ends.max()

    def is_binary(self) -> bool:
        return all(s.facts["binary"] for s in self.surveys)

    def guess(self, problem: Callable[[Rows, float], _core.Problem]) -> Array | None:
        """The mean of the blocks' own optima, from which two Newton steps usually suffice."""
        total = self.total_weight()
        if self.count < _AMPLE_ROWS * np.prod(problem(self.stand_in, 1).shape) * len(self.layout):
            return None
        found = [one for one in self.each(partial(_fit_alone, problem, total, self.n_jobs)) if one]
        shares = [share for share, _ in found]
        return np.average([coef for _, coef in found], 0, shares) if sum(shares) > 0.5 else None

    def find_not_finite(self) -> ValueError | None:
        try:
            self.each(Rows.refuse_not_finite)
        except ValueError as error:
            return error
        return None


def _require_numbers(X: Any) -> None:
    for name, dtype in X.dtypes.items() if is_frame(X) else ():
        if dtype.kind not in "fiub":
            raise ValueError(
                f"X has values of type {dtype} in column {name!r}, but a Dask frame must hold "
                "numbers. Encode categories first, as with dask.dataframe.get_dummies."
            )


def read_blocks(
    X: Any, y: Any, sample_weight: Any, offset: Any, reader: Reader, n_jobs: int | None
) -> BlockRows:
    """Check every block with `reader`, in one round."""
    X = as_matrix(X)
    _require_numbers(X)
    count_threads(n_jobs)
    job = partial(_read_block, reader)

    def read(measure: bool) -> BlockRows:
        blocks = map_rows(job, X, measure=measure, y=y, sample_weight=sample_weight, offset=offset)
        rounds = Rounds(blocks)
        if not is_frame(X):
            rounds.keep(8 * X.size)
        rows = BlockRows(rounds, n_jobs or 1)  # Dask runs a block on each core already
        if not rounds.kept:
            rounds.keep(sum(survey.size for survey in rows.layout))
        return rows

    # Blocks are seldom cut at different rows, and measuring them costs a pass over the data.
    with contextlib.suppress(PairingError):
        return read(measure=False)
    return read(measure=True)
