"""Fits to a memory-mapped design of more than 2^31 elements: python benchmarks/huge_design.py

It needs 8.8 GB in the temporary folder, and as much memory for SGD's copy of Fortran order.
One file serves both orders. Its last 2% lie past element 2^31, and NumPy computes the targets and
checks the results, so a wrapped index would show.
"""

import tempfile
import time

import numpy as np
from scipy.special import expit

import fastreg

ROWS, COLUMNS, STEP = 4_400_003, 499, 2**11
rng = np.random.default_rng(0)


def write(file):
    for start in range(0, ROWS * COLUMNS, 2**24):
        (rng.random(min(2**24, ROWS * COLUMNS - start), np.float32) - 0.5).tofile(file)
    file.flush()


def pieces(X):
    for start in range(0, ROWS, STEP):
        rows = slice(start, start + STEP)
        yield rows, X[rows].astype(np.float64)


def check(X, order):
    truth = rng.normal(size=COLUMNS) / 4
    z = np.concatenate([piece @ truth for _, piece in pieces(X)])
    y, labels = z + rng.normal(size=ROWS), rng.random(ROWS) < expit(z)
    sgd = fastreg.SGDRegressor(alpha=0, max_iter=2, tol=None, random_state=0)
    cases = (
        (fastreg.LinearRegression(), y),
        (fastreg.LogisticRegression(C=np.inf), labels),
        (sgd, y),
    )
    for model, target in cases:
        start, binary = time.perf_counter(), target is labels
        model.fit(X, target)
        middle = time.perf_counter()
        scores = model.decision_function(X) if binary else model.predict(X)
        end, gradient, gap = time.perf_counter(), np.zeros(COLUMNS), 0.0
        for rows, piece in pieces(X):
            expected = piece @ model.coef_.ravel() + model.intercept_
            gap = max(gap, np.abs(scores[rows] - expected).max())
            gradient += ((expit(expected) if binary else expected) - target[rows]) @ piece / ROWS
        slopes = np.abs(model.coef_ - truth).max()
        print(
            f"| {type(model).__name__} | {order} | {middle - start:.1f} s | {end - middle:.2f} s "
            f"| {np.abs(gradient).max():.0e} | {slopes:.3f} | {gap:.0e} |",
            flush=True,
        )
        assert gap < 1e-12 and slopes < 0.05 and (model is sgd or np.abs(gradient).max() < 1e-7)


if __name__ == "__main__":
    with tempfile.NamedTemporaryFile() as file:
        write(file)
        print("| Model | Order | Fit | Predict | Largest gradient | Slope error | Score error |")
        for order in "CF":
            check(np.memmap(file.name, np.float32, "r", shape=(ROWS, COLUMNS), order=order), order)
