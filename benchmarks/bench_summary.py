"""A fit with its table, beside statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import workloads as w

import fastreg


@pytest.mark.parametrize(
    ("name", "shape", "cov_type", "goal"),
    [
        ("linear", (500_000, 50), "classical", 10),
        ("logistic", (500_000, 50), "classical", 10),
        ("poisson", (500_000, 50), "classical", 10),
        ("linear", (77_773, 31), "HC3", 2),
        ("linear", (300_007, 3), "HC1", 2),
        ("linear", (53, 3), "HC0", 2),
    ],
)
def test_fit_and_summary(race, name, shape, cov_type, goal):
    X = w.dense(*shape)
    A, theirs = sm.add_constant(X), cov_type.replace("classical", "nonrobust")
    if name == "linear":
        y, model = w.noisy_target(X), fastreg.LinearRegression()
        peers = {m: lambda m=m: sm.OLS(y, A).fit(m, cov_type=theirs).bse for m in ("qr", "pinv")}
    elif name == "logistic":
        y, model = w.labels(X), fastreg.LogisticRegression(C=np.inf)
        peers = {"Logit": lambda: sm.Logit(y, A).fit(disp=False).bse}
    else:
        y = np.random.default_rng(2).poisson(np.exp(w.scores(X)[:, 0] / 4))
        model = fastreg.PoissonRegressor(alpha=0)
        peers = {"Poisson": lambda: sm.Poisson(y, A).fit(disp=False).bse}
    peers = {f"statsmodels {key}": call for key, call in peers.items()}
    label = f"{name} with summary" + ("" if cov_type == "classical" else f", {cov_type}")
    race(label, goal, lambda: model.fit(X, y).summary(X, y, cov_type=cov_type).std_err, peers)


@pytest.mark.parametrize("columns", [3, 10])
def test_margins(race, columns):
    X = w.dense(500_000, columns)
    y = w.labels(X)
    ours = fastreg.LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    theirs = sm.Logit(y, sm.add_constant(X)).fit(ours.coef, disp=False)
    peers = {"statsmodels get_margeff": theirs.get_margeff}
    race(f"margins, {columns} columns", 10, ours.margins, peers)
