"""Prints the cost of each tall fit in passes over X: its time over that of one `X @ v`."""

import time
import timeit

import numpy as np
import workloads as w

import fastreg


def counts(X):
    return np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] / 2))


FITS = [
    (fastreg.LinearRegression(), 1_000_000, 20, w.noisy_target),
    (fastreg.LinearRegression(), 200_000, 100, w.noisy_target),
    (fastreg.Lasso(0.01), 500_000, 50, w.noisy_target),
    (fastreg.RidgeCV(np.logspace(-2, 4, 20)), 200_000, 100, w.noisy_target),
    (fastreg.LogisticRegression(), 1_000_000, 20, w.labels),
    (fastreg.LogisticRegression(), 200_000, 100, w.labels),
    (fastreg.LogisticRegression(), 400_000, 50, lambda X: w.labels(X, 10)),
    (fastreg.PoissonRegressor(alpha=1e-4), 500_000, 50, counts),
    (fastreg.SGDRegressor(max_iter=5, tol=None), 500_000, 50, w.noisy_target),
]


def best(call):
    time.sleep(0.25)
    return min(timeit.repeat(call, number=1, repeat=7))


def main():
    print("| Fit | Size | Time | One pass | Passes |\n|---|---|--:|--:|--:|")
    for model, rows, columns, target in FITS:
        X, v = w.dense(rows, columns), np.ones(columns)
        y = target(X)
        fit, one = best(lambda: model.fit(X, y)), best(lambda: X @ v)  # noqa: B023
        size = f"{rows:,} × {columns}"  # noqa: RUF001
        if len(getattr(model, "classes_", ())) > 2:
            size += f", {len(model.classes_)} classes"
        times = f"{fit * 1e3:.1f} ms | {one * 1e3:.1f} ms"
        print(f"| `{type(model).__name__}` | {size} | {times} | {fit / one:.1f} |")


if __name__ == "__main__":
    main()
