"""Prints the correct digits of each library on NIST's linear least-squares sets, as Markdown.

FASTREG_DATA names the folder that holds nist/*.dat. Each library runs at its defaults.
"""

import os
import re
import warnings
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn import linear_model

import fastreg

LINEAR = ["Norris", "NoInt1", "NoInt2", "Longley"]
POLYNOMIAL = ["Pontius", "Filip", *(f"Wampler{i}" for i in range(1, 6))]


def read(name):
    lines = Path(os.environ["FASTREG_DATA"], "nist", f"{name}.dat").read_text().splitlines()
    certified = [float(line.split()[1]) for line in lines[:60] if re.match(r"\s*B\d+\s", line)]
    table = np.loadtxt(lines[60:])
    return table[:, 1:], table[:, 0], np.array(certified)


def digits(found, certified):
    """Of the worst coefficient. NIST certifies 15."""
    error = np.abs(found[-len(certified) :] / certified - 1).max()
    return float(np.clip(-np.log10(max(error, 1e-15)), 0, 15)) + 0.0


def stacked(model):
    return np.r_[model.intercept_, model.coef_]


def fits(name, X, y, degree):
    intercept, curved = not name.startswith("NoInt"), name in POLYNOMIAL
    powers = X ** np.arange(1, degree + 1) if curved else X
    design = sm.add_constant(powers) if intercept else powers
    ours = (
        fastreg.PolynomialRegression(degree)
        if curved
        else fastreg.LinearRegression(fit_intercept=intercept)
    )
    found = {
        "fastreg": stacked(ours.fit(X, y)),
        "scikit-learn": stacked(
            linear_model.LinearRegression(fit_intercept=intercept).fit(powers, y)
        ),
        "statsmodels": sm.OLS(y, design).fit().params,
        "statsmodels QR": sm.OLS(y, design).fit(method="qr").params,
        "`numpy.linalg.lstsq`": np.linalg.lstsq(design, y)[0],
    }
    one_curve = intercept and X.shape[1] == 1
    found["`Polynomial.fit`"] = (
        np.polynomial.Polynomial.fit(X[:, 0], y, degree).convert().coef if one_curve else None
    )
    return found


def main():
    warnings.simplefilter("ignore")
    table = {}
    for name in LINEAR + POLYNOMIAL:
        X, y, certified = read(name)
        found = fits(name, X, y, len(certified) - 1)
        table[name] = [np.nan if c is None else digits(c, certified) for c in found.values()]
    table["**Worst**"] = np.nanmin(list(table.values()), axis=0)
    print(f"| Set | {' | '.join(found)} |\n|---|{'--:|' * len(found)}")
    for name, row in table.items():
        print(f"| {name} | {' | '.join('-' if np.isnan(d) else f'{d:.1f}' for d in row)} |")


if __name__ == "__main__":
    main()
