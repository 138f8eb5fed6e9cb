"""Lasso paths of 100 alphas, and their cross-validation, against glmnet and adelie.

The peers get the same alphas, and run at their own default accuracy. glmnet is told not to end a
path early. The error is the largest over the path.
"""

from functools import cache, partial

import numpy as np
import pytest
import workloads as w
from adelie_peer import adelie_peer
from r_peers import r_peer
from scipy.special import xlogy
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import PredefinedSplit

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm

# Rows, columns, and how many of those matter.
SHAPES = {
    "genes": (500, 20_000, 30),
    "shared": (1_000, 5_000, 50),
    "square": (5_000, 1_000, 200),
    "tall": (100_000, 100, 30),
}
FAMILIES = ["gaussian", "binomial", "poisson"]
HALF_DEVIANCE = {
    "gaussian": lambda z, y: (z - y) ** 2 / 2,
    "binomial": lambda z, y: np.logaddexp(0, z) - y * z,
    "poisson": lambda z, y: np.exp(z) - y * z + xlogy(y, y) - y,
}
WHOLE_PATH = "glmnet.control(fdev = 0, devmax = 1)"


@cache
def columns(shape):
    """Standardised, in Fortran order. "shared" has a correlation of 0.5 between all columns."""
    rows, count, _ = SHAPES[shape]
    if shape == "shared":
        rng = np.random.default_rng(0)
        X = rng.standard_normal((rows, count)) + rng.standard_normal((rows, 1))
    else:
        X = w.dense(rows, count)
    return np.asfortranarray((X - X.mean(axis=0)) / X.std(axis=0))


def words():
    return TfidfTransformer(sublinear_tf=True).fit_transform(w.zipf(20_000, 100_000, 100))


def target(X, used, family):
    rng = np.random.default_rng(1)
    z = w.scores(X[:, rng.choice(X.shape[1], used, False)] if used else X)[:, 0]
    if family == "poisson":
        return 1.0 * rng.poisson(np.exp(z / 2))
    if family == "binomial":
        return 1.0 * (z + rng.logistic(size=len(z)) > 0)
    return z + rng.standard_normal(len(z))


def path(X, y, family, **options):
    return fastreg.regularization_path(Glm(family, l1_ratio=1, **options), X, y)


def error_of(X, y, family, best):
    def objectives(found):
        loss = HALF_DEVIANCE[family](X @ found.coef.T + found.intercept, y[:, None]).mean(axis=0)
        return loss + best.alphas * abs(found.coef).sum(axis=1)

    least = objectives(best)
    return lambda found: np.max(objectives(found) / least - 1) if type(found) is type(best) else 0


def glmnet(X, y, family, alphas, function="glmnet", arguments="", **arrays):
    call = f'{function}(X, y, family = "{family}", lambda = alphas, standardize = FALSE{arguments})'
    setup = WHOLE_PATH
    if isinstance(X, np.ndarray):
        arrays["X"] = X
    else:
        X = X.tocoo()
        arrays.update(i=X.row + 1, j=X.col + 1, x=X.data)
        setup += f"; X <- Matrix::sparseMatrix(i, j, x = x, dims = c{X.shape})"
    return r_peer("glmnet", call, "0", setup, y=y, alphas=alphas, **arrays)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("order", "FC")
def test_path(race, order, shape, family):
    """In C order it runs alone: the peers would only convert X."""
    X = np.asarray(columns(shape), order=order)
    y = target(X, SHAPES[shape][2], family)
    best = path(X, y, family, tol=1e-14)
    given = X, y, family, best.alphas
    peers = {"adelie": adelie_peer(*given), "glmnet": glmnet(*given)} if order == "F" else {}
    goal = 15 if (shape, family) == ("tall", "gaussian") else 2
    name = f"path-{shape}, {family}{', C order' * (order == 'C')}"
    race(name, goal, partial(path, X, y, family), peers, error_of(X, y, family, best))


@pytest.mark.parametrize("family", FAMILIES[:2])
def test_text_path(race, family):
    X = words()
    y = target(X, None, family)
    best = path(X, y, family, tol=1e-14)
    peers = {"glmnet": glmnet(X, y, family, best.alphas)}
    race(
        f"path-text, {family}", 2, partial(path, X, y, family), peers, error_of(X, y, family, best)
    )


@pytest.mark.filterwarnings("ignore:The best alpha")
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", ["genes", "shared"])
def test_ten_folds(race, shape, family):
    X = columns(shape)
    y, folds = target(X, SHAPES[shape][2], family), np.arange(len(X)) % 10
    model = fastreg.GeneralizedLinearRegressorCV(family, l1_ratio=1, cv=PredefinedSplit(folds))
    alphas = model.fit(X, y).alphas_
    peer = glmnet(X, y, family, alphas, "cv.glmnet", ", foldid = folds", folds=folds + 1)
    race(f"cv-{shape}, {family}", 2, lambda: model.fit(X, y), {"cv.glmnet": peer})
