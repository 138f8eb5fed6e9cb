"""Data for the benchmarks, and the peers that fit it."""

import contextlib
import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import scipy.special
from sklearn import linear_model
from sklearn.datasets import load_svmlight_file

intelex = glum = None
with contextlib.suppress(ImportError):
    from sklearnex import linear_model as intelex
with contextlib.suppress(ImportError):
    import glum

TOLERANCES = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10]


def dense(rows, columns, seed=0):
    """Gaussian columns with correlation 0.5^|i - j|."""
    X = np.random.default_rng(seed).standard_normal((columns, rows))
    for j in range(1, columns):
        X[j] = 0.5 * X[j - 1] + 0.75**0.5 * X[j]
    return np.ascontiguousarray(X.T)


def zipf(rows, columns, draws, seed=0):
    """Counts of `draws` Zipf(1.2) words a row, as CSR."""
    weights = np.arange(1, columns + 1) ** -1.2
    words = np.random.default_rng(seed).choice(columns, rows * draws, p=weights / weights.sum())
    starts = np.arange(0, len(words) + 1, draws, dtype=np.int32)
    X = sp.csr_array((np.ones(len(words)), words.astype(np.int32), starts), (rows, columns))
    X.sum_duplicates()
    return X


def scores(X, count=1, seed=1):
    """Centred linear scores of standard deviation 2."""
    z = X @ np.random.default_rng(seed).standard_normal((X.shape[1], count))
    return 2 * (z - z.mean(axis=0)) / z.std(axis=0)


def noisy_target(X, seed=2):
    return scores(X)[:, 0] + np.random.default_rng(seed).standard_normal(X.shape[0])


def labels(X, classes=2, seed=2):
    rng = np.random.default_rng(seed)
    if classes == 2:
        return (scores(X)[:, 0] + rng.logistic(size=X.shape[0]) > 0).astype(np.int64)
    return np.argmax(scores(X, classes) + rng.gumbel(size=(X.shape[0], classes)), axis=1)


def in_raw_units(X, seed=3):
    """Scales from 0.1 to 1,000 and means up to 100."""
    rng = np.random.default_rng(seed)
    return X * 10 ** rng.uniform(-1, 3, X.shape[1]) + rng.uniform(0, 100, X.shape[1])


def real_path(name):
    if not os.environ.get("FASTREG_DATA"):
        pytest.skip("FASTREG_DATA does not name the folder of public data sets")
    return Path(os.environ["FASTREG_DATA"], "real", name)


def real(name, target=None):
    if name == "a9a":
        with gzip.open(real_path("a9a.libsvm.gz")) as file:
            X, y = load_svmlight_file(file)
        return sp.csr_array((X.data, X.indices.astype("i4"), X.indptr.astype("i4"))), y
    frame = pd.read_csv(real_path(f"{name}.csv.gz")).dropna()
    y = frame.pop(target).to_numpy()
    return np.ascontiguousarray(frame.to_numpy(float)), y.astype(str) if y.dtype == object else y


def fits(make, X, y, tolerances=TOLERANCES, **parameters):
    """A peer's fit at each tolerance."""
    return [partial(lambda t: make(tol=t, **parameters).fit(X, y), tol) for tol in tolerances]


def relative_to(objective, best):
    """The error of a model: how far its objective is above that of `best`, relatively."""
    least = objective(best)
    return lambda model: (objective(model) - least) / least


def linear_scores(model, X):
    return X @ np.atleast_2d(model.coef_).T.astype(np.float64) + model.intercept_


def squared_objective(X, y, alpha=0.0):
    def objective(model):
        return np.sum((linear_scores(model, X)[:, 0] - y) ** 2) + alpha * np.sum(model.coef_**2)

    return objective


def logistic_objective(X, y, C=1.0, l1_ratio=0.0):
    codes = np.unique(y, return_inverse=True)[1]

    def objective(model):
        z = linear_scores(model, X)
        if z.shape[1] == 1:
            z = np.column_stack([np.zeros(len(z)), z])
        loss = scipy.special.logsumexp(z, axis=1) - z[np.arange(len(z)), codes]
        coef = model.coef_
        return C * loss.sum() + l1_ratio * abs(coef).sum() + (1 - l1_ratio) * np.sum(coef**2) / 2

    return objective


class NormalEquations:
    """NumPy with no checks."""

    def fit(self, X, y):
        mean = X.mean(axis=0)
        gram = X.T @ X - len(X) * np.outer(mean, mean)
        self.coef_ = np.linalg.solve(gram, X.T @ y - mean * y.sum())
        self.intercept_ = y.mean() - mean @ self.coef_
        return self


def least_squares_peers(X, y):
    peers = {"NumPy normal equations": lambda: NormalEquations().fit(X, y)}
    if intelex:
        peers["intelex"] = lambda: intelex.LinearRegression().fit(X, y)
    peers["scikit-learn"] = lambda: linear_model.LinearRegression().fit(X, y)
    return peers


def logistic_peers(X, y):
    classes, codes = np.unique(y, return_inverse=True)
    unknowns = X.shape[1] * (len(classes) if len(classes) > 2 else 1)
    solvers = ["newton-cholesky"] * (unknowns <= 2000) + ["newton-cg", "lbfgs"]
    if len(classes) == 2 and X.shape[0] < 50_000 and unknowns < 500:
        solvers.append("liblinear")
    make = partial(linear_model.LogisticRegression, max_iter=300)
    peers = {f"scikit-learn {name}": fits(make, X, y, solver=name) for name in solvers}
    if intelex and not sp.issparse(X):
        peers["intelex"] = fits(intelex.LogisticRegression, X, y, max_iter=300)
    if glum and len(classes) == 2 and unknowns <= 500:

        def make_glum(tol):
            return glum.GeneralizedLinearRegressor(
                family="binomial", alpha=1 / len(y), l1_ratio=0, gradient_tol=tol
            )

        peers["glum"] = fits(make_glum, sp.csc_matrix(X) if sp.issparse(X) else X, codes)
    return peers
