"""The `race` fixture, which times fastreg beside its peers, and the table of results.

A peer gets the loosest of its tolerances that comes within 1e-6 of the optimum; one that never
does is left out. Times are the best of several runs, with a pause between contenders.
"""

import contextlib
import ctypes
import re
import time
import warnings
from pathlib import Path

import pytest
from r_peers import NotInstalled, Timed

PEER_ACCURACY, OWN_ACCURACY = 1e-6, 1e-9
PAUSE, SECONDS = 0.25, 0.7
ROWS, MISSING = [], set()


def pytest_addoption(parser):
    parser.addoption("--alone", action="store_true", help="time fastreg without its peers")


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def rounds_for(seconds):
    return int(min(max(SECONDS / seconds, 2), 2000))


def extra_memory(call):
    """The rise in peak resident bytes during a call; None where Linux's /proc is missing."""

    def status(key):
        return 1024 * int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")
        before = status("VmRSS")
        call()
        return max(0, status("VmHWM") - before)


def peer_time(calls, error, to_beat):
    """The time of the first of `calls` that is accurate enough, or infinity."""
    for call in calls if isinstance(calls, list) else [calls]:
        time.sleep(PAUSE if not isinstance(calls, list) or call is calls[0] else 0)
        seconds, result = timed(call)
        if is_final := isinstance(result, Timed):
            seconds, result = result
        if error is None or error(result) <= PEER_ACCURACY:
            if is_final or seconds > max(1.5 * to_beat, 0.1) or seconds > 3:
                return seconds
            time.sleep(PAUSE)
            return min(timed(call)[0] for _ in range(rounds_for(seconds)))
        if seconds > max(1.2 * to_beat, 0.1):
            break  # a tighter tolerance could only be slower
    return float("inf")


@pytest.fixture
def race(benchmark, request):
    """race(name, goal, ours, peers, error=None)

    `ours` is a call without arguments. `peers` maps a name to such a call, or to a list of them
    from the loosest tolerance to the tightest. `error` maps a result to its relative error.
    """

    def run(name, goal, ours, peers, error=None):
        time.sleep(PAUSE)
        seconds, result = timed(ours)
        reached = None if error is None else error(result)
        time.sleep(PAUSE)
        benchmark.pedantic(ours, rounds=rounds_for(min(seconds, timed(ours)[0])))
        row = {"name": name, "goal": goal, "time": benchmark.stats["min"], "error": reached}
        row.update(memory=extra_memory(ours), peer="none", peer_time=float("inf"))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for peer, calls in {} if request.config.option.alone else peers.items():
                try:
                    seconds = peer_time(calls, error, row["peer_time"])
                except NotInstalled as missing:
                    MISSING.add(str(missing))
                    continue
                if seconds < row["peer_time"]:
                    row.update(peer=peer, peer_time=seconds)
        benchmark.extra_info.update(row)
        ROWS.append(row)
        assert reached is None or reached <= OWN_ACCURACY

    return run


def duration(seconds):
    if seconds == float("inf"):
        return "-"
    value, unit = (seconds * 1e6, "µs") if seconds < 1e-3 else (seconds * 1e3, "ms")
    return f"{value:,.{0 if value >= 99.5 else 1}f} {unit}"


def pytest_terminal_summary(terminalreporter):
    write = terminalreporter.write_line
    write("| Workload | fastreg | Fastest peer | Its time | Ratio | Goal | Error | Extra memory |")
    write("|---|--:|---|--:|--:|--:|--:|--:|")
    for row in ROWS:
        ratio = row["peer_time"] / row["time"]
        cells = [
            row["name"],
            duration(row["time"]),
            row["peer"],
            duration(row["peer_time"]),
            "-" if row["peer"] == "none" else f"{ratio:,.1f}x",
            f"{row['goal']}x{' (missed)' if ratio < row['goal'] else ''}",
            "-" if row["error"] is None else f"{max(row['error'], 0):.0e}".replace("0e+00", "0"),
            "-" if row["memory"] is None else f"{row['memory'] / 1e6:,.1f} MB",
        ]
        write(f"| {' | '.join(cells)} |")
    if MISSING:
        write(f"Peers that are not installed, and so were left out: {', '.join(sorted(MISSING))}")
