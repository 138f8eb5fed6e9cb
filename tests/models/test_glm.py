import json
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
import statsmodels.api as sm
import statsmodels.formula.api as smf
from family_support import CASES, draw, draw_scores, draw_targets, each_case, model_for
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from support import LAYOUTS, coefficients, linear_scores, raw_columns, read_nist

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import reference
from fastreg._engine import _core


def in_statsmodels(case, X, y, weights, offset, truth):
    name, detail, link = case
    links, families = sm.families.links, sm.families
    link = {"inverse": links.InversePower, "cloglog": links.CLogLog}.get(link) or getattr(
        links, link.title()
    )
    extra = {"tweedie": {"var_power": detail}, "negative_binomial": {"alpha": detail}}.get(name, {})
    with warnings.catch_warnings(action="ignore"):
        family = getattr(families, name.title().replace("_", ""))(link=link(), **extra)
        model = sm.GLM(y, sm.add_constant(X), family, offset=offset, var_weights=weights)
        start = np.linalg.lstsq(model.exog, truth)[0]  # its steps can leave the range
        found = model.fit(start, tol=1e-12, tol_criterion="params", maxiter=500)
        return found.params, found.fittedvalues, found.deviance, found.null_deviance


@each_case
def test_agrees_with_statsmodels(case, rng):
    X, w = rng.normal(size=(2000, 3)) * [1, 30, 0.1] + [0, 100, 1], rng.uniform(0.5, 2, 2000)
    z = draw_scores(rng, case, X)
    offset = z.std() * rng.uniform(-0.3, 0.3, 2000)
    y = draw_targets(rng, case, z + offset)
    y = abs(y) if case[0] == "tweedie" else y  # statsmodels' deviance needs that
    model = model_for(case).fit(X, y, w, offset=offset)
    coef, means, deviance, null = in_statsmodels(case, X, y, w, offset, z)
    assert model.converged_
    assert_allclose(coefficients(model), coef, 1e-5)
    assert_allclose(model.predict(X, offset), means, 1e-6)
    assert_allclose(model.loss_curve_[-1], deviance / 2 / w.sum(), 1e-9)
    assert_allclose(model.score(X, y, w, offset=offset), 1 - deviance / null, 1e-5)


@pytest.mark.parametrize(
    "name",
    ["dobson", "clotting_lot1", "clotting_lot2", "saheart", "islr_default", "ucla_admissions"],
)
def test_published_tables(name, data_dir):
    table = json.loads((data_dir / "published" / "published.json").read_text())["tables"][name]
    frame = pd.read_csv(data_dir / "published" / table["data"])
    if name == "islr_default":
        frame["default"] = (frame["default"] == "Yes").astype(int)
    coded = smf.ols(table["formula"], frame)
    X = pd.DataFrame(coded.exog, columns=coded.exog_names)[table["terms"][1:]]
    model = Glm(table["family"], table["link"]).fit(X, coded.endog)
    found = [*coefficients(model), 2 * len(X) * model.loss_curve_[-1]]
    printed = [*table["printed"]["coef"], table["printed"]["deviance"]]
    for value, text in zip(found, printed, strict=True):
        digits, _, exponent = text.partition("e")
        assert abs(value - float(text)) <= 0.51 * 10 ** (
            int(exponent or 0) - len(digits.split(".")[1])
        )


@each_case
def test_reaches_the_optimum_on_raw_columns(case, rng):
    for rows, alpha, intercept in (60, 0, True), (501, 0.02, True), (200, 0, False):
        X, w = raw_columns(rng, rows, 4), rng.integers(0, 4, rows)
        y = draw(rng, case, X)
        model = model_for(case, alpha=alpha, fit_intercept=intercept).fit(X, y, w)
        assert fastreg.verify(model, X, y, w)
        assert intercept or model.intercept_ == 0
        repeated = model_for(case, alpha=alpha, fit_intercept=intercept)
        repeated.fit(X.repeat(w, axis=0), y.repeat(w))
        assert_allclose(model.predict(X), repeated.predict(X), 1e-5, 1e-8)
        model.coef_[0] += 0.03 * np.abs(X @ model.coef_).std() / X[:, 0].std()
        assert not fastreg.verify(model, X, y, w)


@pytest.mark.parametrize("solver", _core.SOLVERS)
def test_every_solver(solver, rng):
    X = raw_columns(rng, 300, 3)
    for case in CASES:
        y = draw(rng, case, X)
        model, best = (model_for(case, solver=s).fit(X, y) for s in (solver, "auto"))
        assert_allclose(model.loss_curve_[-1], best.loss_curve_[-1], 1e-9)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_counts_that_few_rows_dominate(layout, rng):
    """Enough rows for sampled starts and Hessians, with the heavy ones together at the end."""
    X = raw_columns(rng, 40_003, 4)
    z = linear_scores(rng, X)[:, 0]
    X, z = X[np.argsort(z)], np.sort(z) / z.std() * 2
    offset, w = rng.normal(size=len(z)) / 2, rng.integers(0, 3, len(z))
    y = rng.poisson(np.exp(z + offset))
    model = Glm("poisson").fit(layout(X), y, w, offset=offset)
    best = Glm("poisson", solver="newton", tol=1e-14).fit(X, y, w, offset=offset)
    assert_allclose(model.loss_curve_[-1], best.loss_curve_[-1], 1e-10)
    assert_allclose(model.predict(layout(X), offset), best.predict(X, offset), 1e-5)


def test_the_same_bits_on_any_number_of_threads(many_cores, rng):
    X, offset = rng.normal(size=(120_000, 8)), rng.normal(size=120_000)
    y = rng.poisson(np.exp(X[:, 0] * 2 + offset))
    one, many = (Glm("poisson", n_jobs=n).fit(X, y, offset=offset) for n in (1, 5))
    assert_array_equal(coefficients(one), coefficients(many))


@pytest.mark.parametrize("case", [("poisson", 1, "log"), ("gamma", 2, "inverse")])
def test_one_far_row_that_a_sample_misses(case, rng):
    X = rng.normal(size=(60_000, 2))
    y = draw(rng, case, X)
    for far in -60, 60:
        X[12_345] = far
        assert fastreg.verify(model_for(case).fit(X, y), X, y)


@pytest.mark.parametrize("unit", [1e-100, 1e-10, 1e-5, 1e9, 1e100])
def test_the_unit_of_y_does_not_matter(unit):
    X, y = np.repeat([0.0, 1.0], 4)[:, None], np.array([1, 1, 2, 12, 10, 11, 13, 14]) * unit
    for case in CASES:
        if case[0] not in ("binomial", "negative_binomial"):
            model = model_for(case).fit(X, y)
            assert_allclose(model.predict([[0], [1]]), [4 * unit, 12 * unit], 1e-7)
            model = model_for(case, fit_intercept=False).fit(np.c_[X, 1 - X], y)
            assert_allclose(model.predict(1 - np.eye(2)), [4 * unit, 12 * unit], 1e-7)


@pytest.mark.parametrize("case", [c for c in CASES if c[0] != "binomial"], ids=str)
def test_the_penalty_and_offset_stay_in_the_users_units(case, rng):
    X = rng.normal(size=(200, 2))
    z = draw_scores(rng, case, X)
    y, power = draw_targets(rng, case, z) * 1000, model_for(case)._family().power
    stretch = {"identity": 1000, "inverse": 0.001}.get(case[2], 1)
    offset = rng.uniform(0, z.std(), 200) * stretch
    model = model_for(case, alpha=1000 ** (2 - power) / stretch**2).fit(X, y, offset=offset)
    assert fastreg.verify(model, X, y, offset=offset)
    loss = reference.glm_loss(*model._family().stored().values(), offset)
    cost = reference.cost(loss, coefficients(model)[None], X, y, model.alpha)
    assert_allclose(model.loss_curve_[-1], cost, 1e-8)


def test_the_gaussian_family_has_the_digits_of_least_squares(data_dir):
    X, y, certified = read_nist(data_dir, "Longley")
    assert_allclose(coefficients(Glm().fit(X, y)), certified, 1e-12)


def test_means_that_span_many_orders_of_magnitude(rng):
    X = rng.normal(size=(300, 2))
    for family in "poisson", "gamma", "tweedie", "negative_binomial":
        mean = np.exp(9 * X[:, 0])
        y = rng.poisson(mean) if family == "poisson" else rng.gamma(2, mean)
        assert fastreg.verify(Glm(family).fit(X, y), X, y)


@each_case
@pytest.mark.parametrize(("rows", "columns", "l1_ratio"), [(300, 8, 1), (120, 300, 0.5)])
def test_l1_meets_its_optimality_conditions(case, rows, columns, l1_ratio, rng):
    X, w = rng.normal(size=(rows, columns)), rng.uniform(0.5, 2, rows)
    z = draw_scores(rng, case, X[:, :2])
    offset = z.std() * rng.uniform(-0.1, 0.1, rows)
    y, model = draw_targets(rng, case, z), model_for(case, alpha=1e9, l1_ratio=l1_ratio)
    loss = reference.glm_loss(*model._family().stored().values(), offset)

    def gradient():
        coef = coefficients(model.fit(X, y, w, offset=offset))
        return reference.gradient(loss, coef[None], X, y, model.alpha * (1 - l1_ratio), w)[0]

    l1 = 0.6 * np.abs(gradient()[1:]).max()
    model.set_params(alpha=l1 / l1_ratio)
    slopes, used = gradient() / l1, model.coef_ != 0
    if model.family == "binomial" and (edge := model.predict(X, offset=offset) > 1 - 1e-7).any():
        A, free = np.c_[np.ones(rows), X][edge].T, np.r_[True, used]  # such rows push back
        pull = -(slopes + np.r_[0, np.sign(model.coef_)])[free]
        slopes += A @ scipy.optimize.nnls(A[free], pull)[0]
    assert 0 < used.sum() < columns and np.abs(slopes[1:][~used]).max() <= 1 + 1e-4
    assert_allclose(np.r_[slopes[0], slopes[1:][used] + np.sign(model.coef_[used])], 0, atol=1e-4)
    assert columns > 100 or fastreg.verify(model, X, y, w, offset=offset)


def test_huge_counts_and_exact_fits(rng):
    X = rng.normal(size=(200, 2))
    mean = np.exp(30 + X @ [0.5, -1])
    assert_allclose(Glm("poisson").fit(X, rng.poisson(mean)).coef_, [0.5, -1], 1e-6)
    for family in (
        "poisson",
        "gamma",
        "tweedie",
        "negative_binomial",
        "inverse_gaussian",
        "gaussian",
    ):
        model = Glm(family, "log").fit(X, mean)
        assert_allclose(coefficients(model), [30, 0.5, -1], 1e-10)


@pytest.mark.parametrize("rows", [40, 3000])
@pytest.mark.parametrize(
    ("family", "link"), [("poisson", "identity"), ("binomial", "identity"), ("binomial", "log")]
)
def test_an_optimum_on_the_edge_of_the_range(family, link, rows, rng):
    X = rng.uniform(-1, 1, (rows, 3))
    chance = np.clip(0.5 + X @ [0.8, 0.5, 0], 0, 1)
    y = rng.poisson(5 * chance) if family == "poisson" else rng.binomial(1, chance)
    model, A = Glm(family, link).fit(X, y), sm.add_constant(X)
    mean = model.predict(X)
    distance = mean if family == "poisson" else np.minimum(mean, 1 - mean)
    assert 0 < distance.min() < 1e-8
    # The gradient must be a sum of the outward pushes of the rows on the edge.
    loss = reference.glm_loss(family, link)
    gradient = reference.gradient(loss, coefficients(model)[None], X, y)[0]
    pushes = (A * np.where(mean < 0.5, 1, -1)[:, None])[distance < 1e-8]
    assert scipy.optimize.nnls(pushes.T, gradient)[1] < 1e-5
    assert rows > 100 or fastreg.verify(model, X, y)


def test_no_coefficients_are_in_range():
    with pytest.raises(ValueError, match=r"no coefficients.*fit_intercept=True"):
        Glm("gamma", "identity", fit_intercept=False).fit([[-1], [1]], [1, 2])


def test_a_start_in_range_that_least_squares_misses():
    X = np.array([[1, 0], [1, 0.1], [1, 0.2], [1, 1]] * 5 + [[0.01, 1], [1, -0.9], [-0.2, 0.3]])
    y = X @ [1, 1]
    assert_allclose(Glm("gamma", "identity", fit_intercept=False).fit(X, y).coef_, [1, 1], 1e-8)


@pytest.mark.parametrize("solver", ["auto", "newton", "newton-cg", "lbfgs"])
@pytest.mark.parametrize(
    ("case", "level"),
    [
        *[((name, 1.5, "log"), 0) for name in ("poisson", "negative_binomial", "tweedie")],
        (("gaussian", 0, "log"), -1),
        (("binomial", "outcomes", "log"), 0),
        *[
            (("binomial", kind, link), level)
            for kind in ("outcomes", "proportions")
            for link in ("logit", "probit", "cloglog")
            for level in (0, 1)
        ],
    ],
    ids=str,
)
def test_a_level_with_no_events_is_separation(case, level, solver, rng):
    X = pd.DataFrame({"age": rng.normal(40, 9, 300), "rare": np.arange(300) < 6}, dtype=float)
    y = np.where(X["rare"], level, draw(rng, case, X.to_numpy()[:, :1]))
    with pytest.warns(ConvergenceWarning, match="separation.* for column 'rare' runs") as caught:
        model = model_for(case, solver=solver).fit(X, y)
    assert not model.converged_ and caught[0].filename == __file__
    rest = model_for(case).fit(X[["age"]][6:], y[6:])
    assert_allclose(model.coef_[0], rest.coef_[0], 1e-4)
    assert model_for(case, solver=solver, alpha=1e-3).fit(X, y).converged_


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_complete_separation(link, rng):
    X = rng.normal(size=(50, 2))
    with pytest.warns(ConvergenceWarning, match="separation"):
        Glm("binomial", link).fit(X, X[:, 0] > 0)


@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0, 0), (1, 0), (1, 1)])
@pytest.mark.parametrize(
    ("family", "y"), [("poisson", 0), ("tweedie", 0), ("binomial", 0), ("binomial", 1)]
)
def test_no_events_at_all(family, y, alpha, l1_ratio, rng):
    X = rng.normal(size=(20, 2))
    with pytest.warns(ConvergenceWarning, match="separation.*the intercept"):
        model = Glm(family, alpha=alpha, l1_ratio=l1_ratio).fit(X, np.full(20, y))
    assert_allclose(model.predict(X), y, atol=1e-12)


def test_dependent_columns_and_more_columns_than_rows(rng):
    X = rng.normal(size=(50, 200))
    y = rng.poisson(np.exp(1 + X[:, 0] / 2))
    half = Glm("poisson").fit(X[:, :1], y).coef_[0] / 2
    assert_allclose(Glm("poisson").fit(X[:, [0, 0]], y).coef_, [half, half], 1e-8)
    for layout in np.asarray, sp.csr_array:
        assert fastreg.verify(fastreg.PoissonRegressor().fit(layout(X), y), X, y)


def test_an_offset_is_exposure(rng):
    X, years = rng.normal(size=(300, 2)), 10 ** rng.uniform(-3, 3, 300)
    y = rng.poisson(years * np.exp(X[:, 0]))
    model = fastreg.PoissonRegressor(alpha=0).fit(X, y, offset=np.log(years))
    rates = fastreg.PoissonRegressor(alpha=0).fit(X, y / years, years)
    assert_allclose(model.predict(X, offset=0), rates.predict(X), 1e-8)
    assert_allclose(model.predict(X, np.log(years)), rates.predict(X, np.log(years)), 1e-8)
    for call in (
        lambda: model.predict(X),
        lambda: model.score(X, y),
        lambda: fastreg.verify(model, X, y),
    ):
        with pytest.raises(ValueError, match=r"fitted with an offset.*offset=0"):
            call()
    assert model.fit(X, y).predict(X).shape == (300,)


def test_offsets_are_routed_through_cross_validation(rng):
    X, offset = rng.normal(size=(300, 2)), rng.normal(size=300)
    y = rng.poisson(np.exp(2 + X[:, 0] + offset))
    with config_context(enable_metadata_routing=True):
        model = Glm("poisson").set_fit_request(offset=True).set_score_request(offset=True)
        assert cross_val_score(model, X, y, params={"offset": offset}).min() > 0.8


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("PoissonRegressor", {}),
        ("GammaRegressor", {"alpha": 0.1, "fit_intercept": False}),
        ("TweedieRegressor", {}),
        *[("TweedieRegressor", {"power": power}) for power in (-1, 0.5, 1, 1.5, 2, 3, 4)],
        ("TweedieRegressor", {"link": "log"}),
    ],
    ids=str,
)
def test_matches_scikit_learn(name, options, rng):
    X, w = rng.normal(size=(90, 4)), rng.random(90)
    y = rng.gamma(9, np.exp(X[:, 0] / 9))
    ours = getattr(fastreg, name)(**options).fit(X, y, w)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(linear_model, name)(solver="newton-cholesky", tol=1e-13, **options)
        theirs.fit(X, y, w)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-7, strict=True)
    assert_allclose(ours.predict(X), theirs.predict(X), 1e-7, strict=True)
    assert_allclose(ours.score(X, y, w), theirs.score(X, y, w), 1e-6)
    assert isinstance(ours.intercept_, float) and isinstance(ours.n_iter_, int)


@pytest.mark.parametrize("case", [("gamma", 2, "log"), ("gamma", 2, "inverse")])
def test_starts(case, rng):
    X = raw_columns(rng, 200, 3)
    y = draw(rng, case, X) * 1e6
    model = model_for(case, warm_start=True).fit(X, y)
    best = coefficients(model)
    assert model.n_iter_ > 2 and model.fit(X, y).n_iter_ == 1
    for wild in 1e4, -1e4:
        model.fit(X, y, coef_init=np.full(3, wild), intercept_init=wild)
        assert_allclose(coefficients(model), best, 1e-7)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        assert not model_for(case, max_iter=1).fit(X, y).converged_


def test_a_learning_rate_is_the_textbooks(rng):
    X = rng.normal(size=(50, 2))
    y, A = rng.poisson(500 * np.exp(X[:, 0] / 9)), sm.add_constant(X)
    coef = np.zeros(3)
    for _ in range(3):
        coef -= 1e-4 * A.T @ (np.exp(A @ coef) - y) / 50
    model = Glm("poisson", solver=fastreg.GradientDescent(1e-4, standardize=False), max_iter=3)
    with pytest.warns(ConvergenceWarning):
        assert_allclose(coefficients(model.fit(X, y)), coef, 1e-9)


def test_a_fitted_model_keeps_its_link(rng):
    X, y = rng.normal(size=(30, 2)), rng.gamma(9, size=30)
    model = Glm("gamma", "inverse").fit(X, y)
    before = model.predict(X)
    assert_array_equal(model.set_params(link="log").predict(X), before)
    assert model.score(X * 1e6, y) == -np.inf


@pytest.mark.parametrize(
    ("options", "bad", "message"),
    [
        (
            {"family": "poisson"},
            {"y": -1},
            r"y is -1.0 in row 2, but the poisson family needs y >= 0",
        ),
        ({"family": "gamma"}, {"y": 0}, "y is 0.0 in row 2.*y > 0"),
        ({"family": "tweedie", "power": 2.5}, {"y": 0}, "y > 0"),
        ({"family": "binomial"}, {"y": 3}, "row 2.*trials as sample_weight"),
        ({"family": "binomial"}, {"y": np.nan}, "y has NaN in row 2"),
        ({}, {"y": np.inf}, "y has infinity in row 2"),
        ({}, {"offset": -np.inf}, "offset has infinity in row 2"),
        ({"family": "gamma", "link": "inverse"}, {"X": np.nan}, "X has NaN in column 0, row 2"),
        (
            {"family": "gamma", "link": "inverse", "fit_intercept": False},
            {"X": np.inf},
            "X has inf",
        ),
        ({"family": "normal"}, {}, "family must be one of 'gaussian'"),
        ({"family": "poisson", "link": "logit"}, {}, "poisson family, link must be one of"),
        ({"family": "tweedie", "power": np.nan}, {}, "power must be"),
        ({"family": "negative_binomial", "dispersion": -1}, {}, "dispersion must be"),
        ({"alpha": -1}, {}, "alpha must be"),
    ],
)
def test_bad_input(options, bad, message):
    given = {"X": np.arange(1.0, 5)[:, None], "y": np.full(4, 0.5), "offset": np.zeros(4)}
    for name, value in bad.items():
        given[name][2] = value
    model = Glm(**options)
    with pytest.raises(ValueError, match=message):
        model.fit(**given)
    assert not hasattr(model, "coef_")


def test_bad_input_to_a_fitted_model():
    model = Glm("poisson").fit([[0], [1]], [1, 2])
    with pytest.raises(ValueError, match="X has 2 rows but offset has 3"):
        model.predict([[0], [1]], [1, 2, 3])
    with pytest.raises(ValueError, match="offset must be a number or a 1d array"):
        model.predict([[0], [1]], [[1], [2]])
    with pytest.raises(ValueError, match="X has infinity in column 0, row 1"):
        model.score([[0], [-np.inf]], [1, 0])


def test_the_progress_bar_shows_the_loss_in_the_unit_of_y(rng, capsys):
    model = Glm("poisson", verbose=1).fit(rng.normal(size=(50, 2)), rng.poisson(5000, 50))
    shown = capsys.readouterr().err.rsplit("loss=", 1)[1].split("]")[0]
    assert_allclose(float(shown), model.loss_curve_[-1], rtol=1e-6)
