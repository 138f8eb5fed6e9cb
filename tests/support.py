"""Data and answers that several test files share."""

import gzip
from fractions import Fraction

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.datasets import load_svmlight_file


def with_long_indices(X):
    X.indices, X.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    return X


def within_nan(X, step):
    """X as a view whose gaps hold NaN, which no kernel may let through."""
    outer = np.full((len(X) + 1, step * X.shape[1] + 3), np.nan)
    view = outer[:-1, : step * X.shape[1] : step]
    view[:] = X
    return view


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "C": read_only,
    "Fortran": np.asfortranarray,
    "C float32": lambda X: X.astype("f4"),
    "Fortran float32": lambda X: X.astype("f4", order="F"),
    "sliced": lambda X: within_nan(X, 1),
    "strided": lambda X: within_nan(X, 2),
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "CSR": sp.csr_array,
    "CSC": sp.csc_array,
    "CSR float32 int64": lambda X: with_long_indices(sp.csr_array(X.astype("f4"))),
    "CSC float32": lambda X: sp.csc_matrix(X.astype("f4")),
    "CSC int64": lambda X: with_long_indices(sp.csc_array(X)),
    "CSR unsorted": lambda X: sp.csr_array(X[:, ::-1])[:, np.arange(X.shape[1])[::-1]],
}


def raw_columns(rng, rows, columns):
    """Mixed units, some zeros and one large offset; every value is exact in float32."""
    X = rng.normal(size=(rows, columns)) * 10 ** rng.uniform(-2, 2, columns)
    X *= rng.random(X.shape) < 0.7
    X[:, -1] = 3000 + rng.normal(size=rows)
    return X.astype("f4").astype("f8")


def linear_scores(rng, X, count=1):
    standard = (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-300)
    return standard @ rng.normal(size=(X.shape[1], count)) * 1.5 / np.sqrt(X.shape[1])


def draw_labels(rng, X, classes):
    z = linear_scores(rng, X, classes)
    return np.argmax(z + rng.gumbel(size=z.shape), axis=1)


def coefficients(model):
    return np.r_[np.ravel(model.intercept_), np.ravel(model.coef_)]


def exact_ridge(X, y, alpha=0.0, weights=None):
    """The intercept and slopes of the data as given, solved in rational arithmetic."""
    exact = np.vectorize(Fraction, otypes=[object])
    A = exact(np.column_stack([np.ones(len(y)), X, y]).astype(float))
    w = exact(np.ones(len(y)) if weights is None else np.asarray(weights, float))
    system = (A[:, :-1].T * w) @ A
    for j in range(1, len(system)):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        pivot = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot)
        system[j] = pivot
    return system[:, -1].astype(float)


def read_nist(data_dir, name):
    """X, y and the certified coefficients."""
    lines = (data_dir / "nist" / f"{name}.dat").read_text().splitlines()
    rows = [line.split() for line in lines[:60]]
    certified = [float(row[1]) for row in rows if row and row[0][0] == "B" and row[0][1:].isdigit()]
    table = np.loadtxt(lines[60:])
    return table[:, 1:], table[:, 0], np.array(certified)


def read_real(data_dir, name, target=None):
    if name == "a9a":
        with gzip.open(data_dir / "real" / "a9a.libsvm.gz") as file:
            return load_svmlight_file(file)
    frame = pd.read_csv(data_dir / "real" / f"{name}.csv.gz").dropna()
    return frame.drop(columns=target), frame[target]
