"""From a formula and a frame to coefficients with their errors, beside glum and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import fastreg

LARGE = "y ~ np.log(x) + bs(z, df=6) + a*b + x:a"


def frame(rows, text=False):
    """Two numbers, and categories of 30 and 8 levels."""
    rng = np.random.default_rng(0)
    x, z = rng.lognormal(size=rows), rng.normal(size=rows)
    a, b = rng.integers(0, 30, rows), rng.integers(0, 8, rows)
    mean = np.log(x) + np.sin(z) + rng.normal(size=(30, 8))[a, b] + x * rng.normal(0, 0.1, 30)[a]
    data = pd.DataFrame({"y": mean + rng.normal(size=rows), "x": x, "z": z})
    data["count"] = rng.poisson(np.exp(np.clip(mean / 4, -3, 3)))
    for name, codes in ("a", a), ("b", b):
        levels = pd.Categorical.from_codes(codes, [f"{name}{k:02}" for k in range(codes.max() + 1)])
        data[name] = levels.astype(str) if text else levels
    return data


def glum_fit(formula, data, family="gaussian"):
    """Without errors, which glum computes only on request."""
    glum = pytest.importorskip("glum", reason="glum is not installed")
    options = {"formula": formula, "family": family, "alpha": 0, "drop_first": True}
    return lambda: glum.GeneralizedLinearRegressor(**options).fit(data, context={"np": np})


@pytest.mark.parametrize(
    ("name", "formula", "rows", "family"),
    [
        ("formula-large", LARGE, 500_000, "gaussian"),
        ("formula-large, Poisson", LARGE.replace("y ~", "count ~"), 500_000, "poisson"),
        ("spline by category", "y ~ bs(z, df=6) * a + b", 500_000, "gaussian"),
    ],
)
def test_large(race, name, formula, rows, family):
    """statsmodels takes some sixty times as long as glum here, so it is left out."""
    data = frame(rows)
    peers = {"glum, fit only": glum_fit(formula, data, family)}
    race(name, 3, lambda: fastreg.regress(formula, data, family).std_err, peers)


@pytest.mark.parametrize("text", [False, True])
def test_small(race, text):
    data, formula = frame(1000, text), "y ~ x + z + b"
    peers = {
        "glum, fit only": glum_fit(formula, data),
        "statsmodels": lambda: smf.ols(formula, data).fit().bse,
    }
    race(
        "formula-small" + ", text" * text, 2, lambda: fastreg.regress(formula, data).std_err, peers
    )


def test_one_row(race):
    data, formula = frame(1000), "y ~ np.log(x) + bs(z, df=6) + x:b"
    ours, theirs, row = fastreg.regress(formula, data), smf.ols(formula, data).fit(), data[:1]
    race(
        "formula, one new row",
        2,
        lambda: ours.predict(row),
        {"statsmodels": lambda: theirs.predict(row)},
    )
