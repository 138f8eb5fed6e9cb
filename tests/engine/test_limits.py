"""The cores and the memory that fastreg allows itself."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from fastreg._engine import limits, runtime

GIB = 2**30
EIGHT_CPUS = frozenset(range(8))


def test_n_jobs_keeps_within_the_limit(monkeypatch):
    monkeypatch.setattr(runtime, "CORES", 3)
    with threadpoolctl.threadpool_limits(8):
        assert [runtime.count_threads(n) for n in (None, 2, 99, -1, -2, -9)] == [3, 2, 3, 3, 2, 1]


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpool_limits_holds_for_all_threads(user_api, many_cores):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(runtime.count_threads, None).result() == 8
        with threadpoolctl.threadpool_limits(1, user_api):
            assert runtime.count_threads(None) == runtime.count_threads(4) == 1
            assert pool.submit(runtime.count_threads, None).result() == 1
        assert pool.submit(runtime.count_threads, None).result() == 8


def test_threadpoolctl_can_limit_fastreg_alone(many_cores):
    import scipy.optimize  # noqa: F401 - it loads another library named _core

    ours = threadpoolctl.ThreadpoolController().select(internal_api="fastreg")
    assert [pool["num_threads"] for pool in ours.info()] == [8]
    with ours.limit(limits=3), threadpoolctl.threadpool_limits(1, "blas"):
        assert runtime.count_threads(None) == 3


@pytest.mark.parametrize(
    ("text", "threads"),
    [("3", 3), (" 3 ", 3), ("4,2", 4), ("", None), ("0", None), ("-1", None), ("all", None)],
)
def test_omp_num_threads_is_read_as_openmp_reads_it(text, threads, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", text)
    assert limits.threads_in_environment() == threads


BOUND_FIT = """
import json, os, numpy as np, sklearn.ensemble, fastreg
from fastreg._engine import runtime

before = set(os.listdir("/proc/self/task"))
X = np.random.default_rng(0).normal(size=(100_000, 10))
fastreg.LogisticRegression().fit(X, X[:, 0] > np.sin(np.arange(len(X))))
helpers = set(os.listdir("/proc/self/task")) - before
jobs = runtime.side_by_side(lambda *_: os.sched_getaffinity(0), range(2), None, 0)
while min((len(os.sched_getaffinity(int(one))) for one in helpers), default=2) == 1:
    os.sched_yield()  # a helper moves itself once it has had a core
print(json.dumps([runtime.count_threads(None), len(helpers), *map(sorted, jobs)]))
"""


@pytest.mark.skipif(sys.platform != "linux" or runtime.CORES < 2, reason="needs two Linux cores")
@pytest.mark.parametrize("given", [1, 2])
def test_openmp_binding_the_main_thread_takes_no_cores_away(given):
    cpus = sorted(os.sched_getaffinity(0))[:given]
    program = f"import os; os.sched_setaffinity(0, {cpus}){BOUND_FIT}"
    environment = {**os.environ, "OMP_PROC_BIND": "true", "OMP_NUM_THREADS": "2"}
    shown = subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=120)
    assert json.loads(shown) == [given, given - 1, cpus, cpus]


CONTROL_GROUPS = {
    "a systemd service": (
        "0::/system.slice/app.service",
        {
            "system.slice/cpu.max": "max 100000",
            "system.slice/memory.max": "max",
            "system.slice/app.service/cpu.max": "250000 100000",
            "system.slice/app.service/memory.max": GIB,
            "system.slice/other.service/cpu.max": "100000 100000",
            "system.slice/other.service/memory.max": 4096,
        },
    ),
    "a Slurm task, limited by its job": (
        "0::/slurm/job_7/step_0/task_0",
        {
            "slurm/job_7/cpu.max": "300000 100000",
            "slurm/job_7/memory.max": GIB,
            "slurm/job_7/step_0/cpu.max": "600000 100000",
            "slurm/job_7/step_0/memory.max": 2 * GIB,
            "slurm/job_7/step_0/task_0/memory.max": "max",
        },
    ),
    "a container": ("0::/", {"cpu.max": "150000 50000", "memory.max": GIB}),
    "version 1": (
        "4:memory:/slurm/job:7\n2:cpu,cpuacct:/batch\n1:cpuset:/small\n0::/",
        {
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "cpu/batch/cpu.cfs_quota_us": 300000,
            "cpu/batch/cpu.cfs_period_us": 100000,
            "cpu/small/cpu.cfs_quota_us": 100000,
            "cpu/small/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            "memory/slurm/job:7/memory.limit_in_bytes": GIB,
        },
    ),
    "version 1, with the container's group mounted as the root": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        {
            "cpu/cpu.cfs_quota_us": 300000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": GIB,
        },
    ),
}


@pytest.fixture
def cgroups(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "_MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(limits, "_CGROUPS", tmp_path)
    return tmp_path


@pytest.mark.skipif(sys.platform == "win32", reason="has no control groups")
@pytest.mark.parametrize("name", CONTROL_GROUPS)
def test_limits_come_from_the_own_control_group_and_its_ancestors(name, cgroups):
    memberships, files = CONTROL_GROUPS[name]
    for path, content in {"memberships": memberships, **files}.items():
        (cgroups / path).parent.mkdir(parents=True, exist_ok=True)
        (cgroups / path).write_text(f"{content}\n")
    assert limits.count_cores(EIGHT_CPUS) == 3
    assert limits.count_cores(frozenset({0, 5})) == 2
    assert limits.memory_limit() == GIB


def test_without_control_groups_the_machine_is_the_limit(cgroups):
    import psutil

    assert limits.count_cores(EIGHT_CPUS) == 8
    assert limits.memory_limit() == pytest.approx(psutil.virtual_memory().total, rel=0.01)
