"""`penalty_factor` and `bounds`, by name or by array."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear
from scipy.special import expit
from sklearn.base import clone
from sklearn.isotonic import IsotonicRegression

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm

MODELS = {
    "ridge": (fastreg.Ridge(30.0), "real"),
    "lasso": (fastreg.Lasso(0.1), "real"),
    "elastic net": (fastreg.ElasticNet(0.1), "real"),
    "logistic": (fastreg.LogisticRegression(C=0.1), "two classes"),
    "L1 logistic": (fastreg.LogisticRegression(C=0.1, l1_ratio=1), "two classes"),
    "softmax": (fastreg.LogisticRegression(C=0.1), "three classes"),
    "L1 softmax": (fastreg.LogisticRegression(C=0.1, l1_ratio=0.7), "three classes"),
    "Poisson": (fastreg.PoissonRegressor(alpha=0.3), "count"),
    "gamma": (Glm("gamma", alpha=0.05, l1_ratio=1), "amount"),
    "negative binomial": (Glm("negative_binomial", alpha=0.05, l1_ratio=0.5), "count"),
    "ridge CV": (fastreg.RidgeCV([3, 30], cv=3), "real"),
    "lasso CV": (fastreg.LassoCV(alphas=5, eps=0.05, cv=3), "real"),
    "logistic CV": (fastreg.LogisticRegressionCV(Cs=[0.01, 0.1], cv=3), "two classes"),
    "Poisson CV": (fastreg.GeneralizedLinearRegressorCV("poisson", "log", 0.9, 4, 3), "count"),
}
pytestmark = pytest.mark.filterwarnings("ignore:The best .* edge of the grid")


def draw(kind, rng, rows, columns):
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.7)
    z = X[:, :4] @ [0.6, -0.6, 0.4, -0.3]
    y = {
        "real": z + rng.normal(size=rows),
        "two classes": rng.random(rows) < expit(2 * z),
        "three classes": np.digitize(z + rng.normal(size=rows), [-0.5, 0.5]),
        "count": rng.poisson(3 * np.exp(z) * rng.gamma(4, 1 / 4, rows)),
        "amount": 5000 * np.exp(z) * rng.gamma(4, 1 / 4, rows),
    }[kind]
    return X, y


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(300, 6), (90, 140)], ids=["tall", "wide"])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("bounded", [False, True])
def test_the_optimum(name, shape, layout, bounded, rng):
    model, kind = MODELS[name]
    (X, y), weights = draw(kind, rng, *shape), rng.uniform(0.5, 2, shape[0])
    factor = np.r_[0, rng.uniform(0.5, 3, shape[1] - 1)]
    model = clone(model).set_params(penalty_factor=factor)
    if bounded:
        model.bounds = {0: (-0.1, 0.2), 1: (0, None), 4: (0.05, 0.3), 5: (-0.2, -0.2)}
    model.fit(layout(X), y, weights)
    assert fastreg.verify(model, X, y, weights)
    if bounded:
        assert np.all(model.coef_[..., 5] == -0.2)


def test_verify_sees_a_factor_and_a_bound(rng):
    X, y = draw("real", rng, 200, 5)
    model = fastreg.Lasso(0.1).fit(X, y)
    assert not fastreg.verify(model.set_params(penalty_factor={0: 0}), X, y)
    assert not fastreg.verify(model.set_params(penalty_factor=None, bounds={0: (0, 0.1)}), X, y)


@pytest.mark.parametrize("seed", range(5))
def test_the_reference_agrees_with_bounded_least_squares(seed):
    rng = np.random.default_rng(seed)
    X, y = draw("real", rng, 60, 8)
    lower, upper = np.sort(rng.normal(0, 0.4, (2, 8)), axis=0)
    expected = lsq_linear(X, y, (lower, upper), "bvls", 1e-14).x
    found = fastreg.reference.fit_l1(
        fastreg.reference.squared, X, y, 0, fit_intercept=False, bounds=(lower, upper)
    )
    assert_allclose(found[0, 1:], expected, atol=1e-10)
    model = fastreg.LinearRegression(fit_intercept=False, bounds=(lower, upper)).fit(X, y)
    assert_allclose(model.coef_, expected, atol=1e-10)


def test_a_factor_is_a_change_of_units(rng):
    (X, y), factor = draw("real", rng, 100, 5), rng.uniform(0.2, 5, 5)
    lasso = fastreg.Lasso(0.05, penalty_factor=factor).fit(X, y)
    assert_allclose(lasso.coef_ * factor, fastreg.Lasso(0.05).fit(X / factor, y).coef_, 1e-9)
    ridge = fastreg.Ridge(9, penalty_factor=factor**2).fit(X, y)
    assert_allclose(ridge.coef_ * factor, fastreg.Ridge(9).fit(X / factor, y).coef_, 1e-12)


@pytest.mark.parametrize("shape", [(40, 6), (15, 25)], ids=["tall", "wide"])
def test_leave_one_out_with_factors(shape, rng):
    (X, y), alphas = draw("real", rng, *shape), [0.3, 3, 30]
    factor = np.r_[0, rng.uniform(0.5, 3, shape[1] - 1)]
    exact = fastreg.RidgeCV(alphas, penalty_factor=factor).fit(X, y)
    refitted = fastreg.RidgeCV(alphas, penalty_factor=factor, cv=len(y)).fit(X, y)
    assert_allclose(exact.scores_, refitted.scores_, 1e-8)
    assert fastreg.verify(exact, X, y)


def test_a_polynomial_that_shrinks_towards_a_line(rng):
    X = pd.DataFrame({"dose": rng.uniform(1, 3, 50)})
    y, powers = np.sin(X["dose"]) + rng.normal(size=50), X.to_numpy() ** [1, 2, 3]
    model = fastreg.PolynomialRegression(3, 5.0, penalty_factor={"dose": 0, "dose^3": 9}).fit(X, y)
    assert_allclose(model.coef_, fastreg.Ridge(5, penalty_factor=[0, 1, 9]).fit(powers, y).coef_)
    assert fastreg.verify(model, X, y)


def test_batches_take_them(rng):
    X, y = draw("real", rng, 100, 5)
    model = fastreg.Ridge(40, penalty_factor={0: 0}, bounds={1: (-0.1, 0)})
    stream = clone(model).partial_fit(X[:50], y[:50]).partial_fit(X[50:], y[50:])
    assert_allclose(stream.coef_, model.fit(X, y).coef_, atol=1e-10)


@pytest.mark.parametrize("name", ["ridge", "lasso", "logistic", "Poisson", "lasso CV"])
def test_groups_take_them(name, rng):
    model, kind = MODELS[name]
    (X, y), groups = draw(kind, rng, 300, 5), np.arange(300) % 2
    for given in {"penalty_factor": {0: 0, 2: 4}}, {"bounds": {1: (-0.1, 0)}}:
        own = clone(model).set_params(**given)
        grouped = fastreg.GroupedModel(own).fit(X, y, groups=groups)
        assert_allclose(grouped.coef_[1], own.fit(X[1::2], y[1::2]).coef_, atol=1e-6)


def test_bounds_follow_the_unit_of_y(rng):
    X, y = rng.uniform(size=(300, 2)), rng.gamma(5, 2e4, 300)
    model = Glm("gamma", "identity", bounds={0: (3e4, None)}).fit(X, y)
    assert model.coef_[0] == 3e4 and fastreg.verify(model, X, y)


def test_a_monotone_effect(rng):
    dose = rng.integers(0, 8, 200)
    y = np.sqrt(dose) + rng.normal(size=200)
    steps = 1.0 * (dose[:, None] >= np.arange(1, 8))
    fitted = fastreg.LinearRegression(bounds=(0, None)).fit(steps, y).predict(steps)
    assert_allclose(fitted, IsotonicRegression().fit_transform(dose, y), atol=1e-10)


class TestNames:
    @pytest.fixture
    def frame(self, rng):
        X = pd.DataFrame(
            {"age": rng.normal(size=90), "city": list("abc") * 30, "arm": list("xy") * 45}
        )
        return X, X["age"] + (X["city"] == "b") + (X["arm"] == "y") + rng.normal(size=90)

    @pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
    def test_a_column_stands_for_its_terms_and_a_term_overrules_it(self, container, frame):
        X, y = container(frame[0]), frame[1].to_numpy()
        named = fastreg.Ridge(9, penalty_factor={"city[b]": 5, "city": 2}).fit(X, y)
        listed = fastreg.Ridge(9, penalty_factor=[1, 2, 5, 2, 1, 1]).fit(X, y)
        assert_array_equal(named.coef_, listed.coef_)

    def test_an_unpenalised_category_has_a_baseline(self, frame):
        X, y = frame
        model = fastreg.Lasso(1e3, penalty_factor={"arm": 0}).fit(X, y)
        assert model.term_names_[-1] == "arm[y]" and "arm[x]" not in model.term_names_
        assert_allclose(model.coef_[-1], np.diff(y.groupby(X["arm"]).mean())[0])
        with pytest.raises(ValueError, match="'z'"):
            model.predict(X.assign(arm="z"))

    def test_a_series_is_matched_by_its_index(self, frame):
        X, y = frame
        by_series = fastreg.Ridge(9, penalty_factor=pd.Series({"city": 3, "age": 0})).fit(X, y)
        by_dict = fastreg.Ridge(9, penalty_factor={"age": 0, "city": 3}).fit(X, y)
        assert_array_equal(by_series.coef_, by_dict.coef_)

    def test_in_a_formula(self, frame):
        X, y = frame
        model = fastreg.Lasso(1e3, penalty_factor={"age:arm": 0})
        result = fastreg.regress("y ~ city + age:arm", X.assign(y=y), model)
        assert [term for term, b in zip(result.terms, result.coef, strict=True) if b] == [
            "intercept",
            "age:arm[x]",
            "age:arm[y]",
        ]

    def test_a_summary_marks_an_active_bound(self, frame):
        X, y = frame
        summary = fastreg.LinearRegression(bounds={"age": (None, 0.25)}).fit(X, y).summary(X, y)
        rest, shifted = X.drop(columns="age"), y - 0.25 * X["age"]
        expected = fastreg.LinearRegression().fit(rest, shifted).summary(rest, shifted)
        assert np.isnan(summary.std_err[1]) and "bound" in str(summary)
        assert_allclose(np.delete(summary.std_err, 1), expected.std_err, 1e-9)

    @pytest.mark.parametrize(
        ("given", "words"),
        [
            ({"penalty_factor": {"agee": 0}}, "'agee'.*Did you mean 'age'"),
            ({"penalty_factor": {"age": -1}}, r"penalty_factor\['age'\] must be a number"),
            ({"penalty_factor": [1, 1, 1]}, r"shape \(3,\), but X has 6 terms"),
            ({"penalty_factor": [1, 1, np.nan, 1, 1, 1]}, r"nan for term 'city\[b\]'"),
            ({"bounds": {"age": (1, 0)}}, "column 'age' lies between its lower bound, 1"),
            ({"bounds": {"age": (-2, -1)}, "positive": True}, "positive=True"),
            ({"bounds": {"age": 0}}, "must be a pair"),
            ({"bounds": {"age": (np.nan, 1)}}, r"bounds\['age'\] must be a number"),
            ({"bounds": [(0, 1)] * 6}, "must be a pair"),
            ({"bounds": {"town": (0, 1)}}, "no column or term"),
        ],
    )
    def test_mistakes(self, given, words, frame):
        with pytest.raises(ValueError, match=words):
            fastreg.Ridge(**given).fit(*frame)
