"""The machine: instruction set, threads and memory."""

import contextlib
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import threadpoolctl

from fastreg._engine import _core, limits
from fastreg._engine.warning_filters import has_turn
from fastreg._parameters import integer

_SMALL_JOB = 2**20  # entries of X, below which a job makes poor use of several threads
_POLL_SECONDS = 0.05  # as often as the engine looks for Ctrl-C
_T = TypeVar("_T")


def _choose_isa() -> None:
    available = _core.available_isas()
    name = os.environ.get("FASTREG_ISA") or available[-1]
    if name not in available:
        raise ImportError(f"FASTREG_ISA is {name!r}; this build and CPU offer {available}.")
    _core.use_isa(name)


_choose_isa()
_OPENMP_CPUS = limits.openmp_cpus()
CORES = limits.count_cores(_OPENMP_CPUS)
MEMORY_LIMIT = limits.memory_limit()
_THREADS_AT_IMPORT = limits.threads_in_environment() or CORES
thread_limit = _THREADS_AT_IMPORT  # for the whole process; threadpoolctl changes it
_core.init_team(CORES, _OPENMP_CPUS)


class _Controller(threadpoolctl.LibController):
    """Lets threadpoolctl read and set the limit on threads.

    The engine's threads obey OMP_NUM_THREADS, so they also obey a limit that is set for "openmp".
    """

    user_api = "openmp"
    internal_api = "fastreg"
    filename_prefixes = (Path(_core.__file__).name.lower(),)
    check_symbols = ("fastreg_engine",)

    def get_num_threads(self) -> int:
        return thread_limit

    def set_num_threads(self, num_threads: int) -> None:
        global thread_limit
        thread_limit = max(1, int(num_threads))

    def get_version(self) -> None:
        return None


threadpoolctl.register(_Controller)


def _limit_is_from_dask() -> bool:
    """Whether this is a task on a Dask worker that has the OMP_NUM_THREADS=1 that Dask gives it."""
    distributed = sys.modules.get("distributed")
    if distributed is None or not thread_limit == _THREADS_AT_IMPORT == 1:
        return False
    try:
        return distributed.get_worker().nanny is not None  # a nanny sets the variable
    except ValueError:  # not a task
        return False


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for, never more than this process is permitted."""
    permitted = thread_limit if thread_limit < CORES else CORES  # `min` would slow one-row calls
    if n_jobs is None:
        return permitted
    if integer("n_jobs", n_jobs) == 0:
        raise ValueError("n_jobs must not be 0. Use None for all permitted cores.")
    if n_jobs != 1 and _limit_is_from_dask():
        permitted = CORES
    return min(n_jobs, permitted) if n_jobs > 0 else max(1, permitted + 1 + n_jobs)


def new_run(n_jobs: int | None, explain: Callable[[], Exception] | None = None) -> _core.Run:
    """The threads and memory for one call into the engine.

    If a sum comes out as NaN or infinite, the call raises `explain()`, or else `_core.NotFinite`.
    """
    return _core.Run(count_threads(n_jobs), MEMORY_LIMIT, explain)


def side_by_side(
    job: Callable[[int, int], _T], indices: range, n_jobs: int | None, entries: float
) -> list[_T]:
    """[job(index, threads) for index in indices], where each job reads about `entries` of X.

    Small jobs make poor use of several threads, so they get one each and run at the same time.
    """
    threads = count_threads(n_jobs)
    workers = min(threads, len(indices)) if entries < _SMALL_JOB else 1
    if workers <= 1 or has_turn.get():
        return [job(index, threads) for index in indices]
    shares = [threads // workers] * len(indices)
    if len(indices) % workers == 1:  # the last job will be left alone
        shares[-1] = threads
    stop = threading.Event()
    events = (*_core.stop_events.get(), stop)  # this call may itself be a job of another
    pool = ThreadPoolExecutor(workers, initializer=_start_worker, initargs=(events,))
    try:
        futures = [pool.submit(job, *task) for task in zip(indices, shares, strict=True)]
        return [_result(future) for future in futures]
    finally:
        stop.set()  # after Ctrl-C or a failure, the jobs that are running give up
        pool.shutdown(cancel_futures=True)


def _start_worker(events: tuple[threading.Event, ...]) -> None:
    _core.stop_events.set(events)
    if sys.platform == "linux" and _OPENMP_CPUS:  # it has inherited its creator's one CPU
        os.sched_setaffinity(0, _OPENMP_CPUS)


def _result(future: Future[_T]) -> _T:
    """Waits in short spells, as a signal need not wake a thread that is waiting for a lock."""
    while True:
        with contextlib.suppress(TimeoutError):
            future.exception(_POLL_SECONDS)
            break
    return future.result()


def show_config() -> None:
    """Print the instruction set, the threads, the memory and the BLAS libraries in use.

    Examples
    --------
    >>> fastreg.show_config()  # doctest: +ELLIPSIS
    instruction set: ...
    """
    print(f"instruction set: {_core.current_isa()} (of {', '.join(_core.available_isas())})")
    print(f"threads: {count_threads(None)}")
    print(f"memory: {MEMORY_LIMIT / 2**30:,.1f} GiB")
    for pool in threadpoolctl.threadpool_info():
        if pool["internal_api"] == _Controller.internal_api:
            continue
        print(
            f"{pool['user_api']}: {Path(pool['filepath']).name}, "
            f"version {pool['version'] or 'unknown'}, {pool['num_threads']} threads"
        )
