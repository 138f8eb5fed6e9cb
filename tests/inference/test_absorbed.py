"""Absorbed effects give what explicit indicators give."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import GeneralizedLinearRegressor, regress
from fastreg._inference.summarise import _require_room
from fastreg.reference import effects as reference

SLOPES = ["x", "z", "kind[b]"]
PANELS = ["unbalanced", "disconnected", "nested", "crossed"]


def panel(seed=0, shape="unbalanced", rows=600):
    rng = np.random.default_rng(seed)
    unit, firm, year = (rng.integers(0, count, rows) for count in (40, 12, 5))
    if shape == "disconnected":
        firm = firm % 4 + 4 * (unit % 3)
    if shape == "nested":
        firm = unit // 4
    if shape == "crossed":  # as age, period and cohort
        firm = year - unit % 7
    effects = rng.normal(size=40)[unit] + rng.normal(size=30)[firm] + year / 5
    data = pd.DataFrame({"unit": unit, "firm": firm, "year": year, "region": unit // 5})
    data["x"], data["z"] = rng.normal(size=rows) + effects, rng.normal(100, 10, rows)
    data["kind"], data["w"] = rng.choice(["a", "b"], rows), rng.integers(1, 4, rows) * 1.0
    data["shift"], eta = rng.normal(0, 0.2, rows), (data["x"] - effects / 2) / 3
    data["y"], data["count"] = eta + rng.normal(size=rows), rng.poisson(2 * np.exp(eta))
    data["event"], data["cost"] = rng.random(rows) < expit(eta), 900 * rng.gamma(3, np.exp(eta))
    data["visits"] = rng.poisson(rng.gamma(2, 3 * np.exp(eta)))
    return data


def both(outcome, data, model="gaussian", **options):
    absorbed = regress(f"{outcome} ~ x + z + kind | unit + firm + year", data, model, **options)
    formula = f"{outcome} ~ C(unit) + C(firm) + C(year) + x + z + kind"
    return absorbed, regress(formula, data, model, **options)


def assert_same(absorbed, explicit, tolerance=1e-6):
    assert absorbed.terms == SLOPES
    at = [explicit.terms.index(term) for term in SLOPES]
    assert_allclose(absorbed.coef, explicit.coef[at], tolerance, 1e-9)
    assert_allclose(absorbed.std_err, explicit.std_err[at], tolerance)
    for name in "n_obs", "df_resid", "df_test", "deviance", "null_deviance", "aic", "adj_r_squared":
        assert_allclose(getattr(absorbed, name), getattr(explicit, name), tolerance, err_msg=name)
    assert_allclose(absorbed.predict(), explicit.predict(), 10 * tolerance, 1e-7)


@pytest.mark.parametrize("shape", PANELS)
@pytest.mark.parametrize("weight_type", [None, "frequency", "precision"])
@pytest.mark.parametrize("cov_type", ["classical", "HC0", "HC1", "HC2", "HC3"])
def test_least_squares(shape, weight_type, cov_type):
    options = {"weights": weight_type and "w", "weight_type": weight_type, "cov_type": cov_type}
    assert_same(*both("y", panel(1, shape), **options), 1e-7)


@pytest.mark.parametrize(
    ("outcome", "family", "link"),
    [
        ("y", "gaussian", "identity"),
        ("cost", "gaussian", "log"),
        ("count", "poisson", "log"),
        ("event", "binomial", "logit"),
        ("event", "binomial", "probit"),
        ("event", "binomial", "cloglog"),
        ("cost", "gamma", "log"),
        ("cost", "inverse_gaussian", "log"),
        ("count", "tweedie", "log"),
        ("visits", "negative_binomial", "log"),
    ],
)
@pytest.mark.parametrize("shape", ["unbalanced", "disconnected"])
@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_families_with_weights_and_an_offset(outcome, family, link, shape, cov_type):
    model = GeneralizedLinearRegressor(family, link=link, dispersion=None, tol=1e-14)
    options = {"weights": "w", "weight_type": "frequency", "offset": "shift", "cov_type": cov_type}
    assert_same(*both(outcome, panel(2, shape, 900), model, **options), 1e-5)


@pytest.mark.parametrize("link", ["inverse", "identity"])
def test_a_link_that_bounds_the_predictor(link):
    data = panel(3).eval("cost = 3000 + cost")
    assert_same(
        *both("cost", data, GeneralizedLinearRegressor("gamma", link=link, tol=1e-14)), 1e-5
    )


def test_newey_west_and_clusters_that_nest_no_effect():
    data = panel().assign(other=np.arange(600) % 17, another=np.arange(600) // 30)
    for options in {"lags": 3}, {"clusters": "other"}:
        assert_same(*both("y", data, **options))


@pytest.mark.parametrize(("clusters", "uncounted"), [("unit", 39), ("region", 39), ("year", 4)])
def test_effects_nested_in_clusters_do_not_count(clusters, uncounted):
    absorbed, explicit = both("y", panel(), clusters=clusters)
    ratio = explicit.df_resid / (explicit.df_resid + uncounted)
    assert_allclose(absorbed.std_err, explicit.std_err[-3:] * ratio**0.5, 1e-7)


def test_influence_margins_and_tests():
    for outcome, model in ("y", "gaussian"), ("count", "poisson"):
        absorbed, explicit = both(outcome, panel(), model)
        assert_allclose(
            absorbed.influence().to_frame(), explicit.influence().to_frame(), 1e-5, 1e-7
        )
        assert_allclose(absorbed.test("x = z").statistic, explicit.test("x = z").statistic, 1e-5)
        ours, theirs = absorbed.margins("x"), explicit.margins("x")
        assert_allclose(ours.coef, theirs.coef, 1e-6)
        assert_allclose(ours.std_err, theirs.std_err if model == "gaussian" else np.nan, 1e-6)
    with pytest.raises(ValueError, match="Fit them as categories"):
        absorbed.predict_interval()


def test_likelihood_ratio_tests_of_effects():
    data = panel()
    absorbed, explicit = both("y", data)
    for formula in "y ~ x", "y ~ x | unit":
        small = regress(formula, data)
        ours, theirs = fastreg.lr_test(small, absorbed), fastreg.lr_test(small, explicit)
        assert_allclose([ours.statistic, ours.df], [theirs.statistic, theirs.df], 1e-8)
    with pytest.raises(ValueError, match="Neither model contains"):
        fastreg.lr_test(regress("y ~ x | firm", data), regress("y ~ x | unit", data))


class TestDroppedRows:
    def test_singletons_and_groups_without_events(self):
        data = panel(4, rows=130).eval("count = count * (count > 2)")
        data.loc[5, "x"] = np.nan
        result = regress("count ~ x | unit + firm", data, "poisson", clusters="unit")
        complete = data.dropna()
        kept = reference.informative_rows(
            [complete["unit"], complete["firm"]], -1 * (complete["count"] == 0)
        )
        assert result.n_obs == kept.sum() == 130 - result.n_dropped
        assert result.n_singletons > 0 < result.n_separated
        assert (
            result.absorbed["unit"] == result.clusters["unit"] == complete[kept]["unit"].nunique()
        )
        clean = regress("count ~ x | unit + firm", complete[kept], "poisson", clusters="unit")
        assert_allclose([result.std_err, result.coef], [clean.std_err, clean.coef], 1e-6)
        assert_allclose([result.aic, result.null_deviance], [clean.aic, clean.null_deviance])
        assert_array_equal(np.flatnonzero(~np.isnan(result.predict(data))), complete.index[kept])
        text = " ".join(str(result).split())
        assert f"1 dropped for missing values; {result.n_singletons} dropped as singletons" in text
        assert "weights" not in text

    def test_a_row_that_stands_for_several_is_no_singleton(self):
        data = panel(5, rows=90)
        weighted = regress("y ~ x | unit", data, weights="w", weight_type="frequency")
        repeated = regress("y ~ x | unit", data.loc[data.index.repeat(data["w"])])
        assert (weighted.n_obs, weighted.df_resid) == (repeated.n_obs, repeated.df_resid)
        assert_allclose(weighted.std_err, repeated.std_err)

    def test_rows_without_weight(self):
        data = panel().assign(w=1.0 * (np.arange(600) % 7 > 0)).eval("w = w * (unit != 3)")
        result = regress("y ~ x | unit + year", data, weights="w")
        expected = regress("y ~ x | unit + year", data[data["w"] > 0])
        assert result.absorbed == expected.absorbed == {"unit": 39, "year": 5}
        assert_allclose(result.std_err, expected.std_err)

    def test_nothing_left(self):
        with pytest.raises(ValueError, match="fit every row exactly"):
            regress("y ~ x | z", panel())

    @pytest.mark.parametrize(("outcome", "model"), [("count", "poisson"), ("event", "binomial")])
    def test_a_term_that_separates(self, outcome, model):
        data = panel()
        data["rare"] = 1.0 * ((data[outcome] == 0) & (data["z"] > 110))
        with pytest.warns(ConvergenceWarning, match="separation.* rare "):
            result = regress(f"{outcome} ~ rare + x | unit + year", data, model)
        rest = regress(f"{outcome} ~ x | unit + year", data[data["rare"] == 0], model)
        assert result.reasons.tolist() == ["separated", ""] and result.n_obs == rest.n_obs
        assert_allclose([result.coef[1:], result.std_err[1:]], [rest.coef, rest.std_err], 1e-6)
        assert np.isnan(result.predict()[data["rare"] == 1]).all()
        assert_allclose(result.predict()[data["rare"] == 0], rest.predict(), 1e-6)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize(("outcome", "model"), [("y", "gaussian"), ("count", "poisson")])
def test_terms_that_the_effects_explain(outcome, model, dtype):
    data = panel().eval("age = 1900.1 + unit / 3 + year")
    data = data.eval("later = x + firm / 7").astype(dict.fromkeys(["age", "later", "x"], dtype))
    result = regress(f"{outcome} ~ age + x + later + z | unit + firm + year", data, model)
    expected = regress(f"{outcome} ~ x + z | unit + firm + year", data, model)
    assert result.reasons.tolist() == ["aliased", "", "aliased", ""]
    assert_allclose(result.std_err[[1, 3]], expected.std_err, 1e-6)
    assert_allclose(result.predict(), expected.predict(), 1e-6)
    assert "The absorbed effects explain age." in str(result)


class TestEffects:
    def test_they_are_the_coefficients_of_indicators(self):
        absorbed, explicit = both("y", panel())
        effects, coef = absorbed.fixed_effects(), pd.Series(explicit.coef, explicit.terms)
        for name in "firm", "year":
            assert_allclose(effects[name], [0, *coef.filter(like=name)], atol=1e-7)
        assert_allclose(
            effects["unit"] - coef["intercept"], [0, *coef.filter(like="unit")], atol=1e-7
        )
        assert effects["unit"].index.tolist() == list(range(40))

    def test_the_within_r_squared_and_the_table(self):
        data = panel()
        result = regress("y ~ x | unit + year", data)
        y, x = reference.within(data[["y", "x"]].to_numpy(), [data["unit"], data["year"]]).T
        assert_allclose(result.within_r_squared, np.corrcoef(x, y)[0, 1] ** 2)
        assert "Absorbed effects: unit (40 levels), year (5 levels)" in str(result)
        assert f"within R² {result.within_r_squared:.4f}" in str(result)
        assert "Effects of year" in str(fastreg.compare(regress("y ~ x", data), result))
        assert_allclose(result.model.predict(data[["x"]]).mean(), data["y"].mean())

    def test_new_rows(self):
        data = panel(shape="disconnected")
        result = pickle.loads(pickle.dumps(regress("y ~ x | unit + firm", data)))
        new = pd.DataFrame({"x": [1.0, 1.0, 1.0], "unit": [0, 0, None], "firm": [1, 5, 1]})
        effects = result.fixed_effects()
        known = result.coef[0] + effects["unit"][0] + effects["firm"][1]
        # No row links unit 0 with firm 5, so their sum is open.
        assert_allclose(result.predict(new), [known, np.nan, np.nan])
        with pytest.raises(ValueError, match="firm is 77 in row 2"):
            result.predict(new[::-1].assign(firm=[1, 1, 77]))

    @pytest.mark.parametrize("frame", [pd.DataFrame, pl.from_pandas])
    def test_columns_of_any_type_and_their_crossings(self, frame):
        data = panel()
        expected = regress("y ~ x | unit + cell", data.eval("cell = 10 * year + firm % 2"))
        data["name"], data["odd"] = "unit " + data["unit"].astype(str), data["firm"] % 2 == 1
        data["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(data["year"], "D")
        data["listed"], data["real"] = data["name"].astype("category"), data["unit"] / 7
        for first in "name", "listed", "real", "C(unit)":
            result = regress(f"y ~ x | {first} + day:odd", frame(data))
            assert_allclose(result.std_err, expected.std_err)
            assert_allclose(result.predict(frame(data[::-7])), expected.predict()[::-7], 1e-7)
        assert result.fixed_effects()["day:odd"].index.names == ["day", "odd"]

    def test_effects_alone(self):
        data = panel()
        result = regress("y ~ 1 | unit", data)
        assert_allclose(result.fixed_effects()["unit"], data.groupby("unit")["y"].mean())
        assert result.df_resid == 560 and "unit (40 levels)" in str(result)


class TestEstimators:
    @pytest.mark.parametrize(
        ("model", "outcome", "name"),
        [
            (fastreg.LinearRegression(), "y", "gaussian"),
            (GeneralizedLinearRegressor("poisson"), "count", "poisson"),
            (fastreg.LogisticRegression(C=np.inf), "event", "binomial"),
        ],
    )
    @pytest.mark.parametrize("dtype", ["category", int])
    def test_absorb_in_a_summary(self, model, outcome, name, dtype):
        data = panel()
        X = data[["x", "unit", "z", "year"]].astype({"unit": dtype, "year": dtype})
        result = model.fit(X, data[outcome]).summary(
            X, data[outcome], absorb=["unit", "year"], clusters=data["unit"]
        )
        for given in name, model:
            expected = regress(f"{outcome} ~ x + z | unit + year", data, given, clusters="unit")
            assert result.terms == expected.terms
            assert_allclose([result.coef, result.std_err], [expected.coef, expected.std_err], 1e-9)
        stored = pickle.loads(pickle.dumps(result))
        assert_allclose(stored.predict(X[:9]), expected.predict()[:9], 1e-8)
        assert stored.anova().terms == ["x", "z"]

    def test_refusals(self):
        data = panel()
        X = data[["x", "unit"]].astype({"unit": "category"})
        model = fastreg.LinearRegression().fit(X, data["y"])
        for absorb, message in ("firm", "not a column"), (["x", "unit"], "every"), (3, "name"):
            with pytest.raises(ValueError, match=message):
                model.summary(X, data["y"], absorb=absorb)
        with pytest.raises(ValueError, match="not in Ridge with a penalty"):
            regress("y ~ x | unit", data, fastreg.Ridge())
        for option in {"class_weight": "balanced"}, {"bounds": (0, 1)}:
            with pytest.raises(ValueError, match=f"with {next(iter(option))}"):
                regress("I(y > 0) ~ x | unit", data, fastreg.LogisticRegression(None, **option))
        for other in "ordinal", fastreg.QuantileRegressor(alpha=0), fastreg.HuberRegressor(alpha=0):
            with pytest.raises(ValueError, match="only in least squares and generalised"):
                regress("y ~ x | unit", data, other)
        with pytest.raises(ValueError, match="No effects were absorbed"):
            regress("y ~ x", data).fixed_effects()


def test_too_many_levels_for_errors_point_to_absorb(rng):
    X = pd.DataFrame({"x": rng.normal(size=40_000), "shop": pd.Categorical(np.arange(40_000) // 2)})
    model = fastreg.LinearRegression().fit(X, y := X["x"] + rng.normal(size=40_000))
    with pytest.raises(MemoryError, match=r"shop has 20,000 levels.*absorb=\['shop'\]"):
        model.summary(X, y)
    assert model.summary(X, y, absorb=["shop"]).coef == pytest.approx(model.coef_[:1])


@pytest.mark.parametrize(("outcome", "model"), [("y", "gaussian"), ("year", "softmax")])
def test_sparse_sums_of_clusters(outcome, model, monkeypatch):
    data, formula = panel(rows=3000).eval("z = z + 1e7"), f"{outcome} ~ x + z + C(unit)"
    options = {"clusters": np.arange(3000) // 4, "weights": "w", "weight_type": "frequency"}
    expected = regress(formula, data, model, **options).std_err
    monkeypatch.setattr(fastreg._inference.sandwich, "_MOST_DENSE_SUMS", 0)
    assert_allclose(regress(formula, data, model, **options).std_err, expected, 1e-8)


def test_a_model_that_cannot_absorb_is_not_told_to(rng):
    shops = pd.Categorical(np.arange(300) // 50)
    data = pd.DataFrame({"x": rng.normal(size=300), "shop": shops, "y": rng.integers(3, size=300)})
    with pytest.raises(ValueError, match="fit them as categories"):
        regress("y ~ x | shop", data, "softmax")
    model = regress("y ~ x + shop", data, "softmax").model
    with pytest.raises(MemoryError, match="merge rare levels"):
        _require_room(model, 100_000)
