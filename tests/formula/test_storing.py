"""Pickled results of `regress`. Run this module to store those that the fixture lacks."""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit  # noqa: F401 (a formula uses it)

import fastreg

FIXTURE = Path(__file__).parent.parent / "stored" / "formulas" / "0.4.0.pickle"
KNOTS = [1.5, 2.5]
FITS = {
    "y ~ bs(x, knots=KNOTS) * a + ns(z, df=3) + C(k, Treatment(2))": {"cov_type": "HC1"},
    "y ~ poly(x, 2) + scale(z):C(a, Sum) + cr(w, df=3, constraints='center')": {"clusters": "k"},
    "y ~ expit(`two words`) + I(z - z.mean()) + lag(x) + pd.cut(x, [0, 2, 4])": {},
    "n ~ np.log(x) + a:C(k) + offset(np.log(w))": {"model": "poisson"},
    "n + w ~ x * a": {"model": "binomial"},
    "answer ~ x + I(z > 0)": {"model": "binomial", "weights": "w", "weight_type": "frequency"},
    "a ~ center(x)": {"model": "softmax"},
    "y ~ x * a": {"model": fastreg.Lasso(0.01)},
    "y ~ 1": {},
}


def table(rows=120):
    k = np.arange(rows)
    columns = {"x": 2 + np.sin(k), "z": np.cos(k**2), "two words": np.cos(3 * k), "k": k % 4}
    columns |= {"a": np.array(list("pqr"))[k % 3], "w": 1 + k % 5, "n": k**2 % 7}
    columns |= {"y": np.sin(k) + np.cos(k**3), "answer": np.where(k**3 % 11 < 5, "yes", "no")}
    return pd.DataFrame(columns)


def test_stored_margins_leave_out_the_rows_that_the_fit_dropped():
    data = table().assign(y=lambda rows: rows.y.where(rows.x < 2.5))
    result = fastreg.regress("y ~ x * a + np.log(x)", data, weights="w", weight_type="precision")
    stored = pickle.loads(pickle.dumps(result))
    assert_allclose(stored.margins(data=data).coef, result.margins().coef)
    assert "120 of the rows given" in stored.margins(data=data.assign(y=np.nan)).to_text()


def test_stored_margins_warn_that_weights_given_as_values_are_gone():
    data = table()
    result = fastreg.regress("y ~ x * a", data, weights=data.w**2, weight_type="precision")
    with pytest.warns(UserWarning, match="averages are unweighted"):
        found = pickle.loads(pickle.dumps(result)).margins("x", data=data)
    rise = result.predict(data.assign(x=data.x + 1)) - result.predict(data)
    assert_allclose(found.coef, rise.mean(), 1e-6)


def outputs(result):
    found = [result.coef, result.std_err, result.predict(table())]
    return found + ([result.margins(data=table()).coef] if len(result.terms) > 1 else [])


@pytest.mark.parametrize("formula", FITS)
def test_a_stored_result_gives_what_it_did(formula):
    stored, terms, expected = pickle.loads(FIXTURE.read_bytes())[formula]
    for result in pickle.loads(stored), fastreg.regress(formula, table(), **FITS[formula]):
        assert result.terms == terms and formula in str(result)
        for found, known in zip(outputs(result), expected, strict=True):
            assert_allclose(found, known, 1e-4, 1e-6)
    assert_allclose(pickle.loads(stored).predict(table()), expected[2], 1e-10)


@pytest.mark.parametrize("formula", FITS)
def test_a_pickle_has_no_rows_and_names_only_public_classes(formula):
    small, large = (
        pickle.dumps(fastreg.regress(formula, table(n), **FITS[formula])) for n in (120, 3000)
    )
    assert len(large) < len(small) + 100 < 20_000
    words = {str(argument) for _, argument, _ in pickletools.genops(large)}
    assert not [w for w in words if w.startswith(("fastreg.", "formulaic", "pandas.", "sklearn"))]


def test_it_predicts_without_the_namespace_of_its_fit(tmp_path):
    power = 2  # noqa: F841
    result = fastreg.regress("y ~ bs(x, knots=KNOTS) + I(expit(z)**power)", table())
    (tmp_path / "result").write_bytes(pickle.dumps(result))
    script = "import pickle, sys; result = pickle.load(open(sys.argv[1], 'rb')); power = 3; "
    script += "print(result.predict({'x': 2, 'z': 1})[0])"
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path / "result"])
    assert_allclose(float(printed), result.predict({"x": 2, "z": 1}))


def test_a_local_function_must_be_defined_again():
    def fit():
        def double(x):
            return 2 * x

        return fastreg.regress("y ~ double(x)", table())

    def predict(result):
        double = lambda x: 2 * x  # noqa: E731, F841
        return result.predict(table())

    result = fit()
    stored = pickle.loads(pickle.dumps(result))
    assert_allclose(predict(stored), result.predict(table()))
    with pytest.raises(ValueError, match=r"'double', which is not defined\. A pickle cannot hold"):
        stored.predict(table())


def test_a_later_format_is_refused():
    state = fastreg.regress("y ~ x", table())._specification.__getstate__()
    with pytest.raises(ValueError, match="Upgrade"):
        fastreg.Formula().__setstate__(state | {"version": state["version"] + 1})


if __name__ == "__main__":
    results = pickle.loads(FIXTURE.read_bytes()) if FIXTURE.exists() else {}
    for missing in [formula for formula in FITS if formula not in results]:
        new = fastreg.regress(missing, table(), **FITS[missing])
        results[missing] = pickle.dumps(new), new.terms, outputs(new)
    FIXTURE.write_bytes(pickle.dumps(results))
