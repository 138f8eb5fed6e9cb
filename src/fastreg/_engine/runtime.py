"""The machine: instruction set, threads and memory."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import joblib
import threadpoolctl

from fastreg._engine import _core
from fastreg._engine.warning_filters import has_turn
from fastreg._parameters import integer

_SMALL_JOB = 2**20
_POLL_SECONDS = 0.05  # as often as the engine looks for Ctrl-C
_T = TypeVar("_T")


def _choose_isa() -> None:
    available = _core.available_isas()
    name = os.environ.get("FASTREG_ISA") or available[-1]
    if name not in available:
        raise ImportError(f"FASTREG_ISA is {name!r}; this build and CPU offer {available}.")
    _core.use_isa(name)


def _memory_limit() -> float:
    """Bytes of physical memory, or the container's share where that is less."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its size, then the physical memory
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    limit = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):
            limit = min(limit, int(Path("/sys/fs/cgroup", name).read_text()))
    return limit


_choose_isa()
CORES: int = joblib.cpu_count()  # allows for CPU affinity and container quotas
MEMORY_LIMIT = _memory_limit()
_core.init_team(CORES)


def count_threads(n_jobs: int | None) -> int:
    """The threads that `n_jobs` stands for, never more than this process is permitted."""
    limit = _core.openmp_threads()
    permitted = limit if limit < CORES else CORES  # one-row predictions would notice `min`
    if n_jobs is None:
        return permitted
    if integer("n_jobs", n_jobs) == 0:
        raise ValueError("n_jobs must not be 0. Use None for all permitted cores.")
    return min(n_jobs, permitted) if n_jobs > 0 else max(1, permitted + 1 + n_jobs)


def new_run(n_jobs: int | None) -> _core.Run:
    """The threads and memory for one call into the engine."""
    return _core.Run(count_threads(n_jobs), MEMORY_LIMIT)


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
    pool = ThreadPoolExecutor(workers, initializer=lambda: _core.stop_events.set(events))
    try:
        futures = [pool.submit(job, *task) for task in zip(indices, shares, strict=True)]
        return [_result(future) for future in futures]
    finally:
        stop.set()  # after Ctrl-C or a failure, the jobs that are running give up
        pool.shutdown(cancel_futures=True)


def _result(future: Future[_T]) -> _T:
    """Waits in short spells, as a signal need not wake a thread that is waiting for a lock."""
    while True:
        with contextlib.suppress(TimeoutError):
            future.exception(_POLL_SECONDS)
            break
    return future.result()


def show_config() -> None:
    """Print the instruction set, the threads and the BLAS libraries in use.

    Examples
    --------
    >>> fastreg.show_config()  # doctest: +ELLIPSIS
    instruction set: ...
    """
    print(f"instruction set: {_core.current_isa()} (of {', '.join(_core.available_isas())})")
    print(f"threads: {count_threads(None)}")
    for pool in threadpoolctl.threadpool_info():
        print(
            f"{pool['user_api']}: {Path(pool['filepath']).name}, "
            f"version {pool['version'] or 'unknown'}, {pool['num_threads']} threads"
        )
