"""fastreg among other work: threads, forks and interrupts."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn.base import clone
from support import coefficients, draw_labels, raw_columns

import fastreg
from fastreg._engine import _core


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("model", "shape", "classes"),
    [
        (fastreg.LinearRegression(), (30_000, 12), 2),
        (fastreg.LinearRegression(), (1500, 300), 2),
        (fastreg.Ridge(solver="qr"), (20_000, 12), 2),
        (fastreg.LogisticRegression(), (40_000, 12), 2),
        (fastreg.LogisticRegression(solver="newton-cg"), (10_000, 12), 4),
    ],
)
def test_the_same_bits_on_any_number_of_threads(model, shape, classes, form, many_cores, rng):
    X = raw_columns(rng, *shape)
    X, y, w = form(X), draw_labels(rng, X, classes), rng.random(len(X))
    one, *others = (clone(model).set_params(n_jobs=n).fit(X, y, w) for n in (1, 2, 5))
    for other in others:
        assert_array_equal(coefficients(other), coefficients(one))


def large_fit(seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50_000, 10))
    return fastreg.LogisticRegression().fit(X, draw_labels(rng, X, 2)).coef_


def test_fits_from_many_threads():
    with ThreadPoolExecutor(8) as pool:
        assert_array_equal(list(pool.map(large_fit, range(8))), [large_fit(s) for s in range(8)])


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform has no fork")
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fit_in_a_forked_child(many_cores):
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_array_equal(pool.apply_async(large_fit).get(timeout=60), expected)
    assert_array_equal(large_fit(), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("model", [fastreg.Ridge(solver="qr"), fastreg.LogisticRegression()])
def test_an_interrupt_leaves_the_model_as_it_was(model):
    """The timer's thread can run only if the fit releases the GIL."""
    before = coefficients(model.fit(np.eye(2), [0, 1]))
    rows = 2_000_000
    X = np.lib.stride_tricks.sliding_window_view(np.sin(np.arange(rows + 499) ** 1.5), 500)
    y = np.arange(rows) % 7
    threading.Timer(0.2, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert_array_equal(coefficients(model), before)


def test_the_environment_chooses_kernels_and_threads():
    environment = {**os.environ, "FASTREG_ISA": "baseline", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", "import fastreg; fastreg.show_config()"]
    shown = subprocess.check_output(command, env=environment, text=True)
    assert "instruction set: baseline" in shown and "threads: 1\n" in shown
    assert _core.available_isas()[-1] != "wide"
