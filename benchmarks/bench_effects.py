"""Absorbed effects beside R's fixest, and ordinary fits with a large category."""

import numpy as np
import pandas as pd
import pytest
from r_peers import r_peer

import fastreg

FORMULA = "y ~ x1 + x2 | worker + firm + year"


def panel(kind, workers=100_000, years=10):
    """In a sticky panel a tenth move each year, to a near firm on a ring, so the links are weak.
    In the others each worker's firm is drawn anew each year."""
    rng, firms, rows = np.random.default_rng(0), workers // 23, workers * years
    if kind == "sticky":
        shape = workers, years
        moves = (rng.random(shape) < 0.1) * rng.choice([-3, -2, -1, 1, 2, 3], shape)
        moves[:, 0] = rng.integers(0, firms, workers)
        firm = (moves.cumsum(axis=1) % firms).ravel()
    else:
        firm = rng.integers(0, firms, rows)
    keys = {"worker": np.arange(rows) // years, "firm": firm, "year": np.arange(rows) % years}
    effects = sum(rng.normal(size=codes.max() + 1)[codes] for codes in keys.values())
    x1, x2 = rng.normal(size=rows) + 0.3 * effects, rng.normal(size=rows)
    z = x1 - 0.5 * x2 + effects
    y = rng.poisson(np.exp(z / 3)) * 1.0 if kind == "poisson" else z + rng.normal(size=rows)
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, **keys})


@pytest.mark.parametrize(("kind", "goal"), [("mobile", 4), ("sticky", 20), ("poisson", 5)])
def test_panel(race, kind, goal):
    """fixest runs at its default tolerance, which is looser than ours."""
    data = panel(kind)
    family, function = ("poisson", "fepois") if kind == "poisson" else ("gaussian", "feols")
    fixest = r_peer(
        "fixest",
        f"{function}({FORMULA}, frame, cluster = ~worker, notes = FALSE)",
        setup="setFixest_nthreads(0); frame <- data.frame(y, x1, x2, worker = as.integer(worker), "
        "firm = as.integer(firm), year = as.integer(year))",
        **{name: data[name].to_numpy() for name in data},
    )
    race(
        f"effects-{kind}",
        goal,
        lambda: fastreg.regress(FORMULA, data, family, clusters="worker").std_err,
        {"fixest": fixest},
    )


def categorised(levels, rows=200_000):
    """A category, a number, and one that is constant within each level."""
    rng = np.random.default_rng(0)
    codes, x = rng.integers(0, levels, rows), rng.normal(size=rows)
    X = pd.DataFrame(
        {"city": pd.Categorical(codes), "x": x, "size": rng.normal(size=levels)[codes]}
    )
    return X, x + rng.normal(size=levels)[codes] + rng.normal(size=rows)


def test_nested(race):
    X, y = categorised(500)
    fewer = X.drop(columns="size")
    peers = {"without that number": lambda: fastreg.LinearRegression().fit(fewer, y)}
    race("nested", 0.25, lambda: fastreg.LinearRegression().fit(X, y), peers)


def test_leave_one_out(race):
    X, y = categorised(20_000)
    race("RidgeCV, 20,000 levels", 0, lambda: fastreg.RidgeCV().fit(X, y), {})
