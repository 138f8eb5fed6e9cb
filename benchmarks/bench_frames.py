"""Data frames: categories against the peers, and numeric frames against the same array."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
import workloads as w
from sklearn import linear_model
from sklearn.compose import make_column_transformer
from sklearn.preprocessing import OneHotEncoder

import fastreg

ALPHA = 1e-4
# name: rows, columns of numbers, the levels of each category, goal
POISSON = {
    "frame": (500_000, 10, [5, 30, 300], 20),
    "frame-odd": (333_337, 7, [2, 2, 3, 11, 53, 170], 5),
    "frame-many-levels": (200_000, 4, [12, 20_000], 2),
    "frame-small": (2_000, 3, [4, 9], 2),
}
LIBRARIES = {"pandas": pd.DataFrame, "Polars": pl.DataFrame, "Arrow": pa.table}


def mixed(rows, numbers, levels):
    """A frame, the same with every level written out as CSR, and standard normal scores."""
    rng, X = np.random.default_rng(4), w.dense(rows, numbers)
    frame, parts = pd.DataFrame(X).add_prefix("x"), [sp.csr_array(X)]
    for k, count in enumerate(levels):
        codes = rng.permutation(np.arange(rows) % count)
        frame[f"c{k}"] = pd.Categorical.from_codes(codes, [f"L{j:05}" for j in range(count)])
        parts.append(sp.csr_array((np.ones(rows), codes, np.arange(rows + 1))))
    wide = sp.hstack(parts, "csr")
    return frame, wide, w.scores(wide)[:, 0] / 2


def after_one_hot(make):
    """A scikit-learn estimator whose fit begins by encoding the frame."""

    class Encoded:
        def __init__(self, **parameters):
            self.model = make(**parameters)

        def fit(self, X, y):
            numbers = X.select_dtypes("number").columns
            steps = ("passthrough", numbers), (OneHotEncoder(), X.columns.drop(numbers))
            return self.model.fit(make_column_transformer(*steps).fit_transform(X), y)

    return Encoded


def race_poisson(race, name, goal, frame, wide, y, ours=None):
    def objective(model):
        z = w.linear_scores(model, wide)[:, 0]
        deviance = np.exp(z) - y + y * (np.log(np.maximum(y, 1)) - z)
        return deviance.mean() + ALPHA * np.sum(model.coef_**2) / 2

    make, peers = partial(fastreg.PoissonRegressor, alpha=ALPHA), {}
    narrow = wide.shape[1] <= 2000
    if w.glum and narrow:
        glum = partial(w.glum.GeneralizedLinearRegressor, family="poisson", alpha=ALPHA, l1_ratio=0)
        peers["glum"] = w.fits(lambda tol: glum(gradient_tol=tol), frame, y)
    solver = "newton-cholesky" if narrow else "lbfgs"
    peers[f"scikit-learn {solver}"] = w.fits(
        after_one_hot(linear_model.PoissonRegressor),
        frame,
        y,
        alpha=ALPHA,
        solver=solver,
        max_iter=999,
    )
    error = w.relative_to(objective, make(tol=1e-14).fit(wide, y))
    race(name, goal, partial(make().fit, frame if ours is None else ours, y), peers, error)


@pytest.mark.parametrize("name", POISSON)
def test_poisson(race, name):
    *shape, goal = POISSON[name]
    frame, wide, z = mixed(*shape)
    y = np.random.default_rng(2).poisson(np.exp(2 * z))
    race_poisson(race, name, goal, frame, wide, y)


@pytest.mark.parametrize("library", LIBRARIES)
def test_text_columns(race, library):
    frame, wide, z = mixed(*POISSON["frame"][:3])
    frame = frame.astype(dict.fromkeys(["c0", "c1", "c2"], str))
    ours = LIBRARIES[library](frame)
    y = np.random.default_rng(2).poisson(np.exp(2 * z))
    race_poisson(race, f"frame, as text in {library}", 2, frame, wide, y, ours)


def test_ridge(race):
    frame, wide, z = mixed(*POISSON["frame"][:3])
    y = z + np.random.default_rng(2).standard_normal(len(z))
    error = w.relative_to(w.squared_objective(wide, y, 1.0), fastreg.Ridge().fit(wide, y))
    peers = {"scikit-learn": w.fits(after_one_hot(linear_model.Ridge), frame, y)}
    if w.glum:
        glum = w.glum.GeneralizedLinearRegressor(family="normal", alpha=1 / len(y), l1_ratio=0)
        peers["glum"] = lambda: glum.fit(frame, y)
    race("frame-ridge", 2, lambda: fastreg.Ridge().fit(frame, y), peers, error)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("shape", [(1_000_000, 20), (200_000, 100), (333_337, 43)], ids=str)
@pytest.mark.parametrize("model", ["ols", "logistic"])
def test_numbers_beside_the_array(race, model, shape, library):
    """The goal of 0.77 is a frame that costs at most 1.3 times the array in C order."""
    X = w.dense(*shape)
    frame = LIBRARIES[library]({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    y = w.noisy_target(X) if model == "ols" else w.labels(X)
    fit = (fastreg.LinearRegression if model == "ols" else fastreg.LogisticRegression)().fit
    name = f"{model} {shape[0]:,} x {shape[1]} in {library}"
    race(name, 0.77, lambda: fit(frame, y), {"fastreg on the array": lambda: fit(X, y)})
