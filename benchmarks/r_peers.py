"""Peers in R. Each call is timed inside R, without its start or the transfer of its data.

They need `Rscript` on the PATH, or its path in RSCRIPT.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

RSCRIPT = os.environ.get("RSCRIPT") or shutil.which("Rscript")
_NOT_INSTALLED = 3  # the script's exit status
_SCRIPT = """
if (!requireNamespace("{package}", quietly = TRUE)) quit(status = {missing})
suppressMessages(library({package}))
{reads}
{setup}
best <- Inf
began <- Sys.time()
repeat {{
    start <- Sys.time()
    fit <- suppressWarnings({call})
    best <- min(best, as.numeric(Sys.time() - start, units = "secs"))
    if (as.numeric(Sys.time() - began, units = "secs") > 1) break
}}
writeBin(as.numeric(c(best, {result})), "result")
"""


class NotInstalled(Exception):
    """A peer cannot run here. The table of results says so."""


class Timed(NamedTuple):
    """What a peer returns if it has taken its own best time."""

    seconds: float
    result: np.ndarray


def r_peer(package, call, result="coef(fit)", setup="", **arrays):
    """A peer for `race`. In R the arrays have their names, and `call` gives `fit`."""

    def run():
        if not RSCRIPT:
            raise NotInstalled("R")
        with tempfile.TemporaryDirectory() as folder:
            reads = []
            for name, values in arrays.items():
                np.asarray(values, np.float64).T.tofile(Path(folder, name))
                read = f'readBin("{name}", "double", {values.size})'
                reads.append(
                    f"{name} <- {f'matrix({read}, {len(values)})' if values.ndim > 1 else read}"
                )
            parts = {"setup": setup, "call": call, "result": result, "reads": "\n".join(reads)}
            script = _SCRIPT.format(package=package, missing=_NOT_INSTALLED, **parts)
            Path(folder, "peer.R").write_text(script)
            done = subprocess.run([RSCRIPT, "peer.R"], cwd=folder, check=False)
            if done.returncode == _NOT_INSTALLED:
                raise NotInstalled(f"R's {package}")
            done.check_returncode()
            numbers = np.fromfile(Path(folder, "result"))
        return Timed(numbers[0], numbers[1:])

    return run
