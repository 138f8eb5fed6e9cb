"""adelie as a peer. It needs versions of NumPy that the other peers do not, so it has an
environment of its own, whose Python is named in ADELIE_PYTHON. That runs this file as a script.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from r_peers import NotInstalled, Timed

_NOT_INSTALLED = 3  # the script's exit status


def adelie_peer(X, y, family, alphas):
    """A peer for `race`: a lasso path, on one thread or on all, whichever is faster."""

    def run():
        python = os.environ.get("ADELIE_PYTHON")
        if not python or not Path(python).exists():
            raise NotInstalled("adelie")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "data.npz")
            np.savez(path, X=np.asfortranarray(X), y=y, alphas=alphas)
            done = subprocess.run(
                [python, __file__, family, path], stdout=subprocess.PIPE, check=False
            )
        if done.returncode == _NOT_INSTALLED:
            raise NotInstalled("adelie")
        done.check_returncode()
        return Timed(float(done.stdout), np.empty(0))

    return run


def _best_time(family, path):
    import adelie

    data = dict(np.load(path))
    options = {"lmda_path": data["alphas"], "early_exit": False, "progress_bar": False}
    times = []
    for threads in 1, os.cpu_count(), os.cpu_count():
        start = time.perf_counter()
        loss = getattr(adelie.glm, family)(data["y"])
        adelie.grpnet(data["X"], loss, n_threads=threads, **options)
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    try:
        print(_best_time(*sys.argv[1:]))
    except ImportError:
        sys.exit(_NOT_INSTALLED)
