import os
import signal
from pathlib import Path

import numpy as np
import pytest

from fastreg._engine import _core, runtime

os.environ.setdefault("MPLBACKEND", "agg")
# A shell starts a background job with Ctrl-C ignored, and the tests of interrupts need it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_core.available_isas())
def isa(request):
    """Runs a test once on each instruction set."""
    before = _core.current_isa()
    _core.use_isa(request.param)
    yield request.param
    _core.use_isa(before)


@pytest.fixture
def many_cores(monkeypatch):
    """Lets n_jobs go up to 8 on any machine."""
    monkeypatch.setattr(runtime, "CORES", 8)
    monkeypatch.setattr(runtime, "thread_limit", 8)


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("FASTREG_DATA"):
        pytest.skip("FASTREG_DATA does not name the folder of public data sets")
    return Path(os.environ["FASTREG_DATA"])
