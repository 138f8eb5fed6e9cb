"""Rows that lie in Dask's blocks. The solver runs here, and each of its passes is one round."""

import contextlib
from collections.abc import Callable
from functools import cached_property, partial, reduce
from importlib.metadata import version
from typing import Any, NamedTuple, TypeVar

import numpy as np
import scipy.sparse as sp
from dask.sizeof import sizeof

from fastreg._data.dask.blocks import as_matrix, is_frame, map_rows
from fastreg._data.dask.pairing import PairingError
from fastreg._data.dask.rounds import Rounds
from fastreg._data.dataset import Data, Reader
from fastreg._data.errors import DataError
from fastreg._data.features import PartOf, numeric_copy, read_features
from fastreg._data.vectors import Array
from fastreg._data.weights import NoWeightError, no_weight_error
from fastreg._engine import _core
from fastreg._engine.runtime import count_threads, new_run

_T = TypeVar("_T")
Change = Callable[[Data], Data]

_RELEASE = version("fastreg-native")
_TYPICAL_ROWS = 16  # of each block, whose extremes show the engine the sizes of the columns
_AMPLE_ROWS = 40  # for each unknown, for a block to be fitted alone
_MOST_GATHERED = 2**18  # entries of all the sums, up to which they are merged here


class Block(Data):
    """One block's rows, which Dask can weigh and send. Its `classes` are its own labels."""

    def __reduce__(self) -> tuple[Any, ...]:
        vectors = self.y, self.weights, self.offset, self.classes
        return _restore, (self.X.matrix, self.X.names, *vectors)

    def __sizeof__(self) -> int:
        return int(sum(map(sizeof, (self.X.matrix, self.y, self.weights, self.offset))))


def _restore(matrix: Any, names: Array | None, *vectors: Any) -> Block:
    return Block(read_features(matrix)._replace(names=names), *vectors)


class _Refusal(NamedTuple):
    """A block that has an error, whose row numbers the caller can put right. Without an `error`,
    it has no weight: it is dropped, and counts only in the numbers of later rows."""

    count: int  # type: ignore[assignment]
    error: Exception | None = None


def _read_block(reader: Reader, X: Any, y: Any, weights: Any, offset: Any) -> Any:
    if not X.shape[0] and not np.size(y):
        return _Refusal(0)
    try:
        features = numeric_copy(read_features(X), sparse=sp.issparse(X), n_jobs=1)
        rows = reader(features, y, weights, offset)
    except NoWeightError:
        return _Refusal(X.shape[0])
    except (TypeError, ValueError) as error:
        return _Refusal(X.shape[0], error)
    return Block(rows.X, rows.y, rows.weights, rows.offset, rows.classes)


def _visit(changes: tuple[Change, ...], job: Callable[[Data], Any], block: Any) -> Any:
    if type(block) is _Refusal:
        return block
    try:
        return job(reduce(lambda rows, change: change(rows), changes, block))
    except ValueError as error:
        return _Refusal(block.count, error)


def _counted(job: Callable[[Data], _T], rows: Data) -> tuple[int, _T]:
    return rows.count, job(rows)


def _serve(request: bytes, n_jobs: int, rows: Data) -> Array:
    return _core.serve(new_run(n_jobs), request, rows.engine())


def _merge(request: bytes, *parts: Any) -> Any:
    if errors := [part.error for part in parts if type(part) is _Refusal and part.error]:
        raise errors[0]  # the block is not what it was in the first round
    sums = [part for part in parts if type(part) is not _Refusal]
    return _core.merge_sums(new_run(1), request, sums) if sums else _Refusal(0)


def _fit_alone(
    fit: Callable[[Data, float, int], Array | None], total: float, n_jobs: int, block: Data
) -> tuple[float, Array | None]:
    share = block.total_weight() / total
    return share, fit(block, share, n_jobs) if share else None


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


def _survey(rows: Data) -> _Survey:
    X, weights, total = rows.X.matrix, rows.weights, rows.total_weight()
    counted = range(rows.count) if weights is None else np.flatnonzero(weights)
    some = np.asarray(counted[:: max(1, len(counted) // _TYPICAL_ROWS)], np.intp)
    typical: list[Array | None] = [
        None if v is None or not total else np.stack([v[some].min(axis=0), v[some].max(axis=0)])
        for v in (np.zeros((rows.count, 0), X.dtype) if sp.issparse(X) else X, rows.y, rows.offset)
    ]
    facts: dict[str, Any] = {}
    if rows.classes is not None:
        facts = {"labels": rows.classes, "totals": rows.class_totals()}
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


def _stand_in(surveys: list[_Survey]) -> Data:
    """A few rows of typical values, with the largest weight. The solver takes the types and the
    scales of the data from them, as it has no block in memory."""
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
    return Data(read_features(X)._replace(names=first.names), y, weights, offset)


class BlockData(Data):
    """X, y and the offset are those of `stand_in`, except that X has the shape of the whole."""

    in_memory = False

    def __init__(
        self,
        rounds: Rounds,
        n_jobs: int,
        changes: tuple[Change, ...] = (),
        stand_in: Data | None = None,
        layout: list[_Survey] | None = None,
    ) -> None:
        self.rounds, self.n_jobs, self.changes = rounds, n_jobs, changes
        self.layout = layout or self.surveys
        if not self.layout:
            raise ValueError("X has no rows, but at least 1 sample is required.")
        self.stand_in = few = stand_in or _stand_in(self.layout)
        shape = sum(s.count for s in self.layout), few.X.matrix.shape[1]
        super().__init__(
            few.X._replace(matrix=PartOf(few.X.matrix, shape)), few.y, None, few.offset, few.classes
        )

    @cached_property
    def surveys(self) -> list[_Survey]:
        return self.each(_survey)

    def each(self, job: Callable[[Data], _T]) -> list[_T]:
        found, start = [], 0
        for result in self.rounds.gather(partial(_visit, self.changes, partial(_counted, job))):
            if type(result) is not _Refusal:
                found.append(result[1])
            elif error := result.error:
                raise error.at_row(start + error.row) if isinstance(error, DataError) else error
            start += result[0]
        if start and not found:
            raise no_weight_error()
        return found

    def _ask(self, request: bytes, size: int) -> Any:
        job = partial(_visit, self.changes, partial(_serve, request, self.n_jobs))
        if size * len(self.layout) <= _MOST_GATHERED:
            return _merge(request, *self.rounds.gather(job))
        return self.rounds.reduce(job, partial(_merge, request))

    def engine(self) -> _core.Data:
        few, counts = self.stand_in, [s.count for s in self.layout]
        entries, pairs = np.average([s.costs for s in self.layout], 0, counts)
        data = _core.RemoteData(few.X.design, few.y, few.weights, few.offset)
        data.place(self.count, len(counts), entries, pairs, self._ask)
        return data

    def changed(self, change: Change, stand_in: Data | None = None) -> "BlockData":
        changes, few = (*self.changes, change), stand_in or change(self.stand_in)
        return BlockData(self.rounds, self.n_jobs, changes, few, self.layout)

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

    def class_totals(self) -> Array:
        return np.sum([survey.facts["totals"] for survey in self.surveys], axis=0)

    def guess(self, fit: Callable[[Data, float, int], Array | None], unknowns: int) -> Array | None:
        """The mean of the blocks' own optima, from which two Newton steps usually suffice."""
        if self.count < _AMPLE_ROWS * unknowns * len(self.layout):
            return None
        fits = self.each(partial(_fit_alone, fit, self.total_weight(), self.n_jobs))
        shares = [share for share, coef in fits if coef is not None]
        found = [coef for _, coef in fits if coef is not None]
        return np.average(found, 0, shares) if sum(shares) > 0.5 else None

    def find_not_finite(self) -> ValueError | None:
        try:
            self.each(Data.refuse_not_finite)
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
) -> BlockData:
    """Check every block with `reader`, in one round."""
    X = as_matrix(X)
    _require_numbers(X)
    count_threads(n_jobs)
    job = partial(_read_block, reader)

    def read(measure: bool) -> BlockData:
        blocks = map_rows(job, X, measure=measure, y=y, sample_weight=sample_weight, offset=offset)
        rounds = Rounds(blocks)
        if not is_frame(X):
            rounds.keep(8 * X.size)
        rows = BlockData(rounds, n_jobs or 1)  # Dask runs a block on each core already
        if not rounds.kept:
            rounds.keep(sum(survey.size for survey in rows.layout))
        return rows

    # Blocks are seldom cut at different rows, and measuring them costs a pass over the data.
    with contextlib.suppress(PairingError):
        return read(measure=False)
    return read(measure=True)
