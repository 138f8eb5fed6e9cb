"""A model for each of many groups."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import workloads as w
from sklearn import linear_model

import fastreg

ROWS, GROUPS = 1_000_000, 10_000
CHECKED = 20  # groups, against the estimator fitted to each alone


def shuffled(rows=ROWS, groups=GROUPS):
    return np.random.default_rng(4).permutation(rows) % groups


def bincount_fit(X, y, codes):
    """The normal equations from a sum per pair of columns, without any checks."""
    columns = [None, *np.ascontiguousarray(X.T), y]
    width = len(columns) - 1
    sums = np.empty((codes.max() + 1, width + 1, width + 1))
    for i, a in enumerate(columns[:-1]):
        for j, b in enumerate(columns[i:], i):
            sums[:, i, j] = sums[:, j, i] = np.bincount(codes, b if a is None else a * b)
    return np.linalg.solve(sums[:, :width, :width], sums[:, :width, width:])[..., 0]


def loop(make, X, y, codes):
    parts = np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
    return [make().fit(X[rows], y[rows]) for rows in parts]


@pytest.mark.parametrize(
    "name",
    [
        "groups",
        "groups, sorted",
        "groups, text keys",
        "groups, skewed sizes",
        "groups, 4 large",
        "groups, 100,000 of 10 rows",
        "groups, 1 column",
        "groups, 30 columns",
    ],
)
def test_least_squares(race, name):
    X = w.dense(ROWS, {"groups, 1 column": 1, "groups, 30 columns": 30}.get(name, 5))
    count = {"groups, 4 large": 4, "groups, 100,000 of 10 rows": 100_000}.get(name, GROUPS)
    y, codes = w.noisy_target(X), shuffled(groups=count)
    if name == "groups, sorted":
        codes.sort()
    if name == "groups, skewed sizes":  # at least 10 rows each, and a quarter of them in one
        tail = np.random.default_rng(5).zipf(1.3, ROWS) % GROUPS
        codes = np.where(np.random.default_rng(4).permutation(ROWS) < 10 * GROUPS, codes, tail)
    keys, encode = codes, lambda: codes
    if name == "groups, text keys":
        keys = np.array([f"shop {k:05}" for k in range(GROUPS)], object)[codes]
        encode = lambda: pd.factorize(keys, sort=True)[0]  # noqa: E731

    def squares(coef):
        return np.sum((y - coef[codes, 0] - np.einsum("ij,ij->i", X, coef[codes, 1:])) ** 2)

    def error(found):
        coef = found if type(found) is np.ndarray else np.c_[found.intercept_, found.coef_]
        return squares(coef) / least - 1

    least, model = (
        squares(bincount_fit(X, y, codes)),
        fastreg.GroupedModel(fastreg.LinearRegression()),
    )
    peers = {"NumPy bincount sums": lambda: bincount_fit(X, y, encode())}
    race(name, 8 if name == "groups" else 2, lambda: model.fit(X, y, groups=keys), peers, error)


@pytest.mark.parametrize("columns", [2, 5])
def test_few_rows(race, columns):
    X, codes = w.dense(151, columns), shuffled(151, 5)
    y, model = w.noisy_target(X), fastreg.GroupedModel(fastreg.LinearRegression())
    peers = {"NumPy bincount sums": lambda: bincount_fit(X, y, codes)}
    race(f"groups, 151 x {columns}", 2, lambda: model.fit(X, y, groups=codes), peers)


@pytest.mark.parametrize(
    ("name", "groups", "goal"),
    [("logistic", GROUPS, 50), ("softmax", 2000, 2), ("Poisson", 2000, 2), ("sparse", 500, 2)],
)
def test_iterative(race, name, groups, goal):
    """Groups of 100 rows. The error is the worst among the first few, for fastreg's fits."""
    X, codes = w.dense(100 * groups, 5), shuffled(100 * groups, groups)
    X = w.zipf(100 * groups, 5000, 10) if name == "sparse" else X
    kind, options, y = "LogisticRegression", {}, w.labels(X, 3 if name == "softmax" else 2)
    if name == "Poisson":
        kind, options = "PoissonRegressor", {"alpha": 1e-4}
        y = np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] / 4))
    model = fastreg.GroupedModel(getattr(fastreg, kind)(**options))

    def error(found):
        if found is not model:
            return 0
        rows = codes < CHECKED
        return fastreg.verify(model, X[rows], y[rows], groups=codes[rows]).gap

    def peer(solver):
        return lambda: loop(
            lambda: getattr(linear_model, kind)(solver=solver, **options), X, y, codes
        )

    solvers = ["lbfgs"] if name == "sparse" else ["newton-cholesky", "lbfgs"]
    peers = {f"scikit-learn loop, {solver}": peer(solver) for solver in solvers}
    label = f"groups, {groups:,} {name}"
    race(
        label,
        goal,
        lambda: model.fit(X, y, groups=codes),
        peers,
        None if name == "sparse" else error,
    )


def test_predict(race):
    X, codes = w.dense(ROWS, 5), shuffled()
    model = fastreg.GroupedModel(fastreg.LinearRegression()).fit(X, w.noisy_target(X), groups=codes)

    def by_numpy():
        slopes = model.coef_.take(codes, axis=0)
        return np.einsum("ij,ij->i", X, slopes) + model.intercept_.take(codes)

    peers = {"NumPy, keys as indices": by_numpy}
    race("groups, predict", 2, lambda: model.predict(X, groups=codes), peers)


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_every_groups_errors(race, family):
    """10,000 groups of 100 rows. The peer's rows are split beforehand."""
    rng = np.random.default_rng(0)
    X, keys = rng.normal(size=(1_000_000, 5)), rng.integers(0, 10_000, 1_000_000)
    y, linear = rng.poisson(np.exp(X[:, 0] / 2)).astype(float), family == "gaussian"
    model = fastreg.GroupedModel(
        fastreg.LinearRegression() if linear else fastreg.PoissonRegressor(alpha=0)
    )
    members = np.split(np.argsort(keys), np.bincount(keys).cumsum()[:-1])
    parts = [(y[rows], sm.add_constant(X[rows])) for rows in members]

    def theirs():
        fits = (
            sm.OLS(*part).fit() if linear else sm.Poisson(*part).fit(disp=False) for part in parts
        )
        return [(fit.params, fit.bse) for fit in fits]

    def ours():
        return model.fit(X, y, groups=keys).summary(X, y, groups=keys)

    race(f"every group's errors, {family}", 2, ours, {"statsmodels in a loop": theirs})
