"""Summaries stored by earlier releases still open and give the same numbers.

Each file in tests/stored/summaries was written by running this module with the release that it is
named for, and is never rewritten.
"""

import pickle
import pickletools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg

FOLDER = Path(__file__).parents[1] / "stored" / "summaries"
FIGURES = (
    *("coef", "std_err", "p_value", "cov", "aliased", "r_squared", "adj_r_squared", "aic", "bic"),
    *("n_obs", "df_resid", "df_test", "deviance", "null_deviance", "dispersion", "n_parameters"),
)
ROW = np.arange(60)
X = pd.DataFrame({"size": np.sin(ROW) + 2, "kind": pd.Categorical(np.array(list("abc"))[ROW % 3])})
Y = np.cos(ROW**2) + X["size"].to_numpy()
DEPENDENT = X.assign(twice=2 * X["size"] + 1)


def summaries():
    def summary(model, X, y, weights=None, **options):
        return model.fit(X, y, weights).summary(X, y, weights, **options)

    linear, logistic = fastreg.LinearRegression, fastreg.LogisticRegression(C=np.inf)
    glm, labels = fastreg.GeneralizedLinearRegressor, np.array(list("uvw"))
    return {
        "linear": summary(linear(), X, Y),
        "no intercept": summary(linear(fit_intercept=False), X, Y, cov_type="HC3"),
        "clustered": summary(
            linear(), X, Y, 1 + ROW % 4, clusters=ROW % 7, weight_type="precision"
        ),
        "dependent": summary(linear(), DEPENDENT, Y),
        "logistic": summary(logistic, X, labels[1 * (Y > 2)]),
        "softmax": summary(logistic, X, labels[np.digitize(Y, [1.7, 2.5])], cov_type="HC1"),
        "negative binomial": summary(glm("negative_binomial", dispersion=0.5), X, np.rint(Y**2)),
        "tweedie": summary(glm("tweedie"), X, Y),
    }


def figures(summary):
    found = {name: getattr(summary, name) for name in FIGURES} | {"ends": summary.conf_int()}
    if summary.family == "gaussian":
        rows = DEPENDENT.assign(twice=DEPENDENT["twice"] + ROW % 2) if summary.aliased.any() else X
        found["intervals"] = summary.predict_interval(rows, sample_weight=2)
    return found


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.name)
def test_stored_summaries_give_the_same_numbers(path):
    for name, (stored, expected) in pickle.loads(path.read_bytes()).items():
        summary = pickle.loads(stored)
        for opened in summary, pickle.loads(pickle.dumps(summary)):
            for key, value in figures(opened).items():
                assert_allclose(value, expected[key], 1e-11, 1e-15, err_msg=f"{name}: {key}")
            assert "kind[b]" in str(opened) and "kind[b]" in opened._repr_html_()
            assert len(opened.to_frame()) == opened.coef.size


def test_pickles_name_only_public_classes():
    for summary in summaries().values():
        stored = pickle.dumps(summary)
        words = {str(argument) for _, argument, _ in pickletools.genops(stored)}
        assert not [word for word in words if word.startswith(("fastreg.", "pandas", "sklearn"))]
        assert str(pickle.loads(stored)) == str(summary)


if __name__ == "__main__":
    entries = {name: (pickle.dumps(s), figures(s)) for name, s in summaries().items()}
    with (FOLDER / f"{fastreg.__version__}.pickle").open("xb") as file:
        pickle.dump(entries, file)
