"""fastreg among other work: python benchmarks/concurrency.py [contention] [interrupts] [memory]

The last needs Linux.
"""

import contextlib
import re
import signal
import statistics
import subprocess
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np

import fastreg

rng = np.random.default_rng(0)


def median_ms(fit, before=lambda: None):
    times = []
    for _ in range(7):
        time.sleep(0.02)
        before()
        start = time.perf_counter()
        fit()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


@contextlib.contextmanager
def one_core_busy():
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            time.sleep(0.2)
            yield
        finally:
            process.kill()


def contention():
    square, fits = rng.normal(size=(400, 400)), {}
    for rows in 30_000, 300_000:
        X = rng.normal(size=(rows, 20))
        y = X[:, 0] + rng.normal(size=rows) > 0
        sgd = fastreg.SGDRegressor(max_iter=3, tol=None)
        for model in fastreg.LinearRegression(), fastreg.LogisticRegression(), sgd:
            fits[f"{type(model).__name__}, {rows:,} x 20"] = lambda m=model, X=X, y=y: m.fit(X, y)
    quiet = list(map(median_ms, fits.values()))
    after = [median_ms(fit, lambda: square @ square) for fit in fits.values()]
    with one_core_busy():
        busy = list(map(median_ms, fits.values()))
    print("| Fit | Quiet | After `A @ A` | One core busy |\n|---|--:|--:|--:|")
    for name, own, *others in zip(fits, quiet, after, busy, strict=True):
        print(f"| {name} | {own:.1f} ms |", *(f"{other / own:.1f}x |" for other in others))


def models():
    yield from (fastreg.LinearRegression(), fastreg.RidgeCV(), fastreg.Lasso(1e-4))
    yield from (fastreg.LassoCV(), fastreg.LogisticRegression(), fastreg.LogisticRegressionCV())
    yield from (fastreg.PoissonRegressor(), fastreg.BetaRegressor(), fastreg.SGDClassifier())
    yield fastreg.OneVsOneClassifier(fastreg.LogisticRegression())
    yield from (fastreg.PolynomialRegression(2), fastreg.LocallyWeightedRegression())


def target(model, rows):
    share = rng.uniform(0.1, 0.9, rows)
    return (
        (share * 3).astype(int)
        if hasattr(model, "predict_proba") or hasattr(model, "loss")
        else share
    )


def seconds_to_stop(model, X, y, delay):
    """None if the fit ends first."""
    timer, start = threading.Timer(delay, signal.raise_signal, [signal.SIGINT]), time.perf_counter()
    timer.start()
    try:
        model.fit(X, y)
        timer.cancel()
    except KeyboardInterrupt:
        return time.perf_counter() - start - delay
    return None


def interrupts():
    shapes = {"PolynomialRegression": (10**6, 40), "LocallyWeightedRegression": (10**5, 12)}
    for model in models():
        rows, columns = shapes.get(type(model).__name__, (10**6, 1000))
        X = np.lib.stride_tricks.sliding_window_view(rng.normal(size=rows + columns - 1), columns)
        waits = [seconds_to_stop(model, X, target(model, rows), delay) for delay in (0.13, 0.71)]
        print(f"{type(model).__name__}: stops within {max(filter(None, waits)):.2f} s")


def memory():
    def resident():
        return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])

    X = rng.normal(size=(60, 3))
    for model in models():
        y, name = target(model, len(X)), type(model).__name__
        fits = 100_000 if name in ("LinearRegression", "LogisticRegression") else 3000
        for count in 3000, fits:  # the interpreter's caches and the threads' heaps fill at first
            before = resident()
            for _ in range(count):
                model.fit(X, y).predict(X)
        print(f"{name}: {resident() - before:+} KiB over {fits:,} fits")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in contention, interrupts, memory:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
