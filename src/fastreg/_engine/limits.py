"""The cores and the memory that this process may use."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import joblib
import threadpoolctl

_MEMBERSHIPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
_BINDING_VARIABLES = "OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY"


def count_cores(cpus: frozenset[int]) -> int:
    """The number of `cpus`, or if there are none of those in this thread's affinity, cut to the
    CPU quota. A quota of 1.5 cores counts as 2."""
    cores = len(cpus) or joblib.cpu_count()
    for folder in _cgroup_folders("cpu"):
        for names in ("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"):
            match _read_numbers(folder, *names):
                case [quota, period] if quota > 0:  # version 1 writes -1 for no quota
                    cores = min(cores, math.ceil(quota / period))
    return cores


def memory_limit() -> int:
    """Bytes of physical memory, or the limit of a control group where that is less."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX: its size, then the physical memory
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[1]
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _cgroup_folders("memory"):
        for name in "memory.max", "memory.limit_in_bytes":
            limits += _read_numbers(folder, name)
    return min(limits)


def _cgroup_folders(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and of its ancestors, whose limits all apply.

    systemd and Slurm set limits below the root, and Slurm on an ancestor of the process's group.
    joblib and Dask look at neither. Some of the folders may not exist: a container can have its own
    group mounted as the root.
    """
    if not _MEMBERSHIPS.exists():
        return
    for line in os.fsdecode(_MEMBERSHIPS.read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:  # version 2 has one hierarchy for all controllers
            root = _CGROUPS
        elif controller in controllers.split(","):
            root = _CGROUPS / controller
        else:
            continue
        group = PurePosixPath(path.lstrip("/"))
        yield from (root / folder for folder in (group, *group.parents))


def _read_numbers(folder: Path, *names: str) -> list[int]:
    """The integers in these files; none if a file is missing or says "max", which is no limit."""
    with contextlib.suppress(OSError, ValueError):
        return [int(word) for name in names for word in (folder / name).read_text().split()]
    return []


def threads_in_environment() -> int | None:
    """OMP_NUM_THREADS, if it is valid. Of a list, the first entry is for the outermost threads."""
    first = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return int(first) or None if first.isdecimal() else None


def openmp_cpus() -> frozenset[int]:
    """The CPUs that OpenMP spreads its threads over, if it was told to bind them; otherwise none.

    scikit-learn's OpenMP then binds the main thread to the first CPU as soon as it is loaded, and
    every new thread inherits that. Only its list of places still tells what the process was given.
    """
    if sys.platform != "linux" or not any(name in os.environ for name in _BINDING_VARIABLES):
        return frozenset()
    cpus: set[int] = set()
    for pool in threadpoolctl.ThreadpoolController().select(internal_api="openmp").lib_controllers:
        if not hasattr(pool.dynlib, "omp_get_num_places"):  # older than OpenMP 4.5
            continue
        for place in range(pool.dynlib.omp_get_num_places()):
            ids = (ctypes.c_int * pool.dynlib.omp_get_place_num_procs(place))()
            pool.dynlib.omp_get_place_proc_ids(place, ids)
            cpus.update(ids)
    return frozenset(cpus)
