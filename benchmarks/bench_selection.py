"""Choosing the penalty, and many classes from binary models."""

from functools import partial

import numpy as np
import pytest
import workloads as w
from sklearn import linear_model, multiclass

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")


@pytest.mark.parametrize(
    ("name", "shape", "cv", "goal"),
    [
        ("ridge-cv", (200_000, 100), None, 28),
        ("ridge-cv-odd", (7_777, 31), None, 2),
        ("ridge-cv, 5 folds", (50_000, 50), 5, 2),
    ],
)
def test_ridge_cv(race, name, shape, cv, goal):
    X, alphas = w.dense(*shape), np.logspace(-2, 4, 20)
    y = w.noisy_target(X)
    peers = {"scikit-learn": lambda: linear_model.RidgeCV(alphas, cv=cv).fit(X, y)}
    race(name, goal, lambda: fastreg.RidgeCV(alphas, cv=cv).fit(X, y), peers)


@pytest.mark.parametrize("name", ["logistic-cv", "logistic-cv, spambase"])
def test_logistic_cv(race, name):
    """The error is that of the final fit, at the C that the contender chose."""
    if name == "logistic-cv":
        X = w.dense(100_000, 50)
        y = w.labels(X)
    else:
        X, y = w.real("spambase", "type")

    def error(model):
        best = fastreg.LogisticRegression(C=model.C_, tol=1e-14).fit(X, y)
        return w.relative_to(w.logistic_objective(X, y, model.C_), best)(model)

    make = partial(
        linear_model.LogisticRegressionCV,
        l1_ratios=(0,),
        scoring="neg_log_loss",
        use_legacy_attributes=False,
    )
    solvers = ["newton-cholesky", "lbfgs"]
    peers = {f"scikit-learn {s}": w.fits(make, X, y, w.TOLERANCES[1:], solver=s) for s in solvers}
    race(name, 10, lambda: fastreg.LogisticRegressionCV().fit(X, y), peers, error)


@pytest.mark.parametrize(
    ("name", "goal"),
    [("OneVsOneClassifier", 10), ("OneVsRestClassifier", 2), ("OutputCodeClassifier", 2)],
)
def test_codes_on_letter(race, name, goal):
    X, y = w.real("letter", "lettr")
    theirs = getattr(multiclass, name)(linear_model.LogisticRegression(solver="newton-cholesky"))
    ours = getattr(fastreg, name)(fastreg.LogisticRegression())
    race(
        f"{name}, letter",
        goal,
        lambda: ours.fit(X, y),
        {"scikit-learn newton-cholesky": lambda: theirs.fit(X, y)},
    )
