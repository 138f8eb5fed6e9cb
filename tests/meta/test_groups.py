"""Each group's model is the estimator's on that group alone."""

import pickle
import signal
import time
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning, NotFittedError
from sklearn.metrics import d2_tweedie_score, r2_score
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from support import LAYOUTS

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import GroupedModel, LinearRegression, LogisticRegression, Ridge
from fastreg._engine import runtime


def sample(rng, kind="real", sizes=(57, 64, 90, 131), columns=3):
    g = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    X = rng.normal(size=(len(g), columns)) + rng.normal(size=columns)
    z = np.sum((X - X.mean(0)) * rng.normal(size=(len(sizes), columns))[g], 1) / columns**0.5 / 2
    y = {
        "real": lambda: z + rng.normal(size=len(g)),
        "binary": lambda: 1 * (z + rng.logistic(size=len(g)) > 0),
        "classes": lambda: np.array(list("abcd"))[
            np.digitize(z + rng.normal(size=len(g)), [-1, 0, 1])
        ],
        "counts": lambda: rng.poisson(np.exp(z + 1)) * 1.0,
        "large counts": lambda: rng.negative_binomial(3, 3 / (3 + np.exp(z + 9))) * 1.0,
        "amounts": lambda: rng.gamma(5, np.exp(z / 4)) * 10.0 ** (3 * g - 4),
        "shares": lambda: rng.binomial(5, 1 / (1 + np.exp(-z))) / 5,
    }[kind]()
    return X, y, g


def assert_as_alone(estimator, X, y, g, w=None, offset=None, tolerance=1e-7):
    more = {} if offset is None else {"offset": offset}
    model = GroupedModel(estimator).fit(X, y, w, groups=g, **more)
    methods = ["predict_proba", "predict"] if is_classifier(estimator) else ["predict"]
    outputs = {name: getattr(model, name)(X, groups=g, **more) for name in methods}
    X = X.tocsr() if sp.issparse(X) else X
    for i, key in enumerate(model.groups_):
        rows = np.flatnonzero(g == key)
        part = {name: value[rows] for name, value in more.items()}
        alone = clone(estimator).fit(X[rows], y[rows], None if w is None else w[rows], **part)
        own = model.estimator_for(key)
        size = np.abs(alone.coef_).max()
        assert_allclose(own.coef_, alone.coef_, tolerance, tolerance * size, strict=True)
        assert_allclose(own.intercept_, alone.intercept_, tolerance, tolerance * size)
        for name, output in outputs.items():
            output, expected = output[rows], getattr(alone, name)(X[rows], **part)
            if name == "predict_proba":
                output = output[:, np.isin(model.classes_, alone.classes_)]
            if expected.dtype.kind == "f":
                assert_allclose(output, expected, 1e-6, 1e-6 * np.abs(expected).max(), strict=True)
            else:
                assert_array_equal(output, expected)
        assert model.n_samples_[i] == len(rows) and model.n_iter_[i] >= 1
    return model


CASES = [
    (LinearRegression(), "real"),
    (LinearRegression(fit_intercept=False), "real"),
    (LinearRegression(positive=True), "real"),
    (LinearRegression(solver="qr"), "real"),
    (Ridge(7.0), "real"),
    (Ridge(7.0, solver="newton"), "real"),
    (fastreg.Lasso(0.1), "real"),
    (fastreg.ElasticNet(0.1), "real"),
    (LogisticRegression(), "binary"),
    (LogisticRegression(C=np.inf, fit_intercept=False), "binary"),
    (LogisticRegression(class_weight="balanced"), "binary"),
    (LogisticRegression(class_weight={0: 3}), "binary"),
    (LogisticRegression(class_weight={0: 3}, class_prior=[1, 9]), "binary"),
    (LogisticRegression(C=0.5, l1_ratio=1), "binary"),
    (LogisticRegression(), "classes"),
    (LogisticRegression(class_weight="balanced"), "classes"),
    (LogisticRegression(class_weight={"a": 0, "b": 2}), "classes"),
    (Glm(alpha=0.3), "real"),
    (Glm("binomial"), "shares"),
    (Glm("binomial", "probit", 0.01), "binary"),
    (Glm("binomial", "cloglog"), "binary"),
    (Glm("poisson", alpha=0.1, l1_ratio=0.5), "counts"),
    (Glm("poisson", fit_intercept=False), "large counts"),
    (Glm("negative_binomial", alpha=0.1, dispersion=0.3), "large counts"),
    (Glm("gamma", "inverse"), "amounts"),
    (Glm("gaussian", "log", 0.1), "amounts"),
    (Glm("inverse_gaussian", alpha=0.1), "amounts"),
    (fastreg.PoissonRegressor(), "counts"),
    (fastreg.PoissonRegressor(alpha=100), "large counts"),
    (fastreg.GammaRegressor(), "amounts"),
    (fastreg.TweedieRegressor(power=1.5, alpha=0.1), "amounts"),
]


@pytest.mark.parametrize(("estimator", "kind"), CASES, ids=str)
@pytest.mark.parametrize("weighted", [False, True])
def test_groups_match_their_own_fits(estimator, kind, weighted, rng, isa):
    X, y, g = sample(rng, kind)
    w = rng.integers(0, 4, len(g)) * 0.7 if weighted else None
    has_offset = (
        weighted and hasattr(estimator, "_family") and not estimator._family().bounds_predictor
    )
    more = {"offset": rng.normal(size=len(g)) / 3} if has_offset else {}
    model = assert_as_alone(estimator, X, y, g, w, **more, tolerance=2e-6)
    assert fastreg.verify(model, X, y, w, groups=g, **more)


@pytest.mark.parametrize("columns", [1, 2, 3, 4, 5, 6, 7, 8, 9, 17, 31, 63, 64])
def test_every_width_and_ragged_length(columns, rng, isa):
    sizes = 4 * columns + 40 + np.arange(9)
    assert_as_alone(LinearRegression(), *sample(rng, "real", sizes, columns), tolerance=1e-12)
    assert_as_alone(LogisticRegression(), *sample(rng, "binary", sizes, columns))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [3, 19])
def test_layouts(layout, columns, rng, isa):
    X, y, g = sample(rng, columns=columns)
    X = LAYOUTS[layout](X * (rng.random(X.shape) < 0.6))
    assert_as_alone(LinearRegression(), X, y, g, tolerance=1e-12)
    assert_as_alone(LogisticRegression(), X, y > 0, g)


@pytest.mark.parametrize("sizes", [[1, 2, 3, 8, 40, 150], [700]], ids=["small", "matrix-free"])
def test_wide_sparse_groups(sizes, rng):
    _, y, g = sample(rng, sizes=sizes)
    X = sp.random_array((len(g), 3000), density=0.003, rng=rng, format="csr")
    X = sp.diags_array(1.0 * (g != 2)) @ X
    assert_as_alone(Ridge(), X, y, g, tolerance=1e-4)
    assert_as_alone(fastreg.PoissonRegressor(alpha=0.01), X, y * y, g, tolerance=1e-4)
    labels = np.argsort(np.argsort(g, kind="stable"))[g > 0] % 3
    if len(labels):
        assert_as_alone(LogisticRegression(), X[g > 0], labels, g[g > 0], tolerance=1e-4)


HARD = {
    "large offsets": lambda X, g: X + np.array([1.7e9, -1e6, 0]),
    "offsets by group": lambda X, g: X + 1e8 * g[:, None],
    "units": lambda X, g: X * [1e-9, 1, 1e12],
    "tiny": lambda X, g: X * 1e-170,
    "huge": lambda X, g: X * 1e170,
    "constant in a group": lambda X, g: np.c_[X, 0.1 * g],
    "repeated": lambda X, g: np.c_[X, 3 * X[:, 0]],
    "dependent to rounding": lambda X, g: np.c_[X + 1e6, (X[:, 0] + 1e6) / 3],
    "dependent in float32": lambda X, g: np.c_[X + 1e3, (X[:, 0] + 1e3) / 3].astype(np.float32),
    "constant to rounding": lambda X, g: np.c_[X, 1 + 2e-16 * (X[:, 0] ** 2 > 1)],
    "indicators": lambda X, g: np.c_[X, np.eye(3)[np.arange(len(g)) % 3]],
    **{
        f"collinear to {gap}": lambda X, g, gap=gap: np.c_[X[:, :2], X[:, 0] + gap * X[:, 2]]
        for gap in (1e-1, 1e-2, 1e-3, 1e-6)
    },
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("more", [0, 4], ids=["from sums", "from panels"])
def test_hard_columns(name, more, rng):
    X, y, g = sample(rng)
    X = HARD[name](X, g)
    X = np.c_[X, rng.normal(size=(len(g), more)).astype(X.dtype)]
    assert_as_alone(LinearRegression(), X, y, g, tolerance=2e-12)
    assert_as_alone(LinearRegression(), X, y + 1e9, g, rng.random(len(g)), tolerance=2e-12)
    assert_as_alone(LogisticRegression(C=np.inf), X, y > 0, g, tolerance=1e-5)


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(), Ridge(1e-8)], ids=repr)
def test_fewer_rows_than_columns(estimator, rng, isa):
    X, y, g = sample(rng, sizes=range(1, 12), columns=7)
    assert_as_alone(estimator, X, y, g, tolerance=1e-11)
    assert_as_alone(estimator, X + 1e6, y, g, rng.random(len(g)), tolerance=1e-11)
    assert_as_alone(clone(estimator).set_params(fit_intercept=False), X, y, g, tolerance=1e-11)


@pytest.mark.parametrize("seed", range(24))
def test_quick_solvers_keep_twelve_digits(seed, isa):
    """Equal terms, an outlying first row and correlation each strain their error bounds."""
    rng = np.random.default_rng(seed)
    X, y, g = sample(rng, sizes=rng.choice([60, 300, 4000], 3), columns=1 + seed % 8)
    X = 0.1 * (X.mean(0) < X) if seed % 3 == 0 else X
    X[0] *= rng.choice([1, 1e3])
    X = X + rng.choice([0, 3, 100]) * X[:, :1] + rng.choice([0, 1e7])
    w = np.exp(4 * rng.normal(size=len(g))) if seed % 5 == 0 else None
    assert_as_alone(LinearRegression(), X, y, g, w, tolerance=2e-12)


def test_a_small_intercept_keeps_its_digits(rng):
    X, _, g = sample(rng)
    X = np.round(X * 8) + 1e6
    model = GroupedModel(LinearRegression()).fit(X, X @ [2, 3, -1] + 0.5, groups=g)
    assert_allclose(model.intercept_, 0.5, 1e-12)


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_weights_and_targets(unit, rng):
    X, y, g = sample(rng)
    assert_as_alone(LinearRegression(), X, y * unit, g, tolerance=1e-12)
    assert_as_alone(LinearRegression(), X, y, g, unit * rng.random(len(g)), tolerance=1e-12)
    assert_as_alone(fastreg.PoissonRegressor(), X, y * y, g, unit * rng.random(len(g)))
    assert_as_alone(fastreg.GammaRegressor(), X, y * y * unit, g)


@pytest.mark.parametrize("family", ["poisson", "gamma", "inverse_gaussian", "negative_binomial"])
@pytest.mark.parametrize("settings", [{}, {"solver": "newton"}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("intercept", [True, False])
def test_groups_whose_targets_differ_in_size(family, settings, intercept, rng):
    X, _, g = sample(rng)
    y = rng.gamma(5, np.exp(X[:, 0] / 3)) * np.array([1e-3, 0.3, 20, 1e3])[g]
    more = {"dispersion": 0.5} if family == "negative_binomial" else {}
    estimator = fastreg.GeneralizedLinearRegressor(
        family=family, link="log", alpha=1e-3, fit_intercept=intercept, **settings, **more
    )
    assert_as_alone(estimator, X if intercept else np.c_[X, np.ones(len(g))], y, g)


def test_several_targets(rng):
    X, y, g = sample(rng)
    model = assert_as_alone(Ridge([1, 50]), X, np.c_[y, y * y], g, tolerance=1e-12)
    assert model.coef_.shape == (4, 2, 3) and model.intercept_.shape == (4, 2)
    assert_as_alone(LinearRegression(), X, y[:, None], g)


def test_cross_validation_runs_in_each_group(rng):
    X, y, g = sample(rng)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The best .* is at the edge")
        for estimator in (
            fastreg.RidgeCV(),
            fastreg.LassoCV(cv=3),
            fastreg.LogisticRegressionCV(cv=3),
        ):
            target = y > 0 if is_classifier(estimator) else y
            assert fastreg.verify(assert_as_alone(estimator, X, target, g), X, target, groups=g)


def test_each_group_says_whether_it_chose_the_edge_of_its_grid(rng):
    X, y, g = sample(rng)
    model = GroupedModel(fastreg.RidgeCV([1e-9, 1, 1e9])).fit(X, y, groups=g)
    assert_array_equal(model.at_edge_, model.alpha_ != 1, strict=True)


@pytest.mark.parametrize("solver", ["auto", fastreg.GradientDescent(1.0)], ids=["engine", "loop"])
def test_groups_that_lack_classes(solver, rng):
    X, y, g = sample(rng, "classes")
    y[(g == 0) & (y == "a")], y[(g == 1) & (y == "a")], y[(g == 1) & (y == "c")] = "b", "b", "d"
    model = assert_as_alone(LogisticRegression(solver=solver), X, y, g)
    assert_array_equal(np.isinf(model.intercept_[:3]), [[1, 0, 0, 0], [1, 0, 1, 0], [0] * 4])
    chances, logs = model.predict_proba(X, groups=g), model.predict_log_proba(X, groups=g)
    assert not chances[g == 1][:, [0, 2]].any()
    assert_allclose(np.exp(logs), chances)
    assert_array_equal(model.decision_function(X, groups=g).argmax(1), chances.argmax(1))


@pytest.mark.parametrize(
    ("estimator", "kind"), [(Ridge(), "real"), (LogisticRegression(), "binary")], ids=str
)
def test_skewed_sizes_have_the_same_bits_on_any_threads(estimator, kind, rng, many_cores):
    X, y, g = sample(rng, kind, [260_000, 45_000, *[60] * 300], 5)
    first, *others = (GroupedModel(estimator, n_jobs=n).fit(X, y, groups=g) for n in (1, 2, 7))
    for model in others:
        assert_array_equal(model.coef_, first.coef_)
        assert_array_equal(model.intercept_, first.intercept_)
        assert_array_equal(model.predict(X, groups=g), first.predict(X, groups=g))
    for key in range(3):
        assert_allclose(
            first.coef_[key], clone(estimator).fit(X[g == key], y[g == key]).coef_, 1e-6
        )


@pytest.mark.parametrize("single", [False, True])
def test_frames_with_categories(single, rng):
    X, y, g = sample(rng)
    frame = pd.DataFrame(X.astype(np.float32 if single else float), columns=list("abc"))
    frame.insert(1, "kind", pd.Categorical(rng.choice(list("uvw"), len(g))))
    frame.loc[(g == 2) & (frame["kind"] == "u"), "kind"] = "v"
    for estimator, target in (LinearRegression(), y), (Ridge(), y), (LogisticRegression(), y > 0):
        model = GroupedModel(estimator).fit(frame, target, groups=g)
        assert model.term_names_[-3] == "kind[w]" and model.n_features_in_ == 4
        assert fastreg.verify(model, frame, target, groups=g)
        for key in range(4):
            part = frame[g == key]
            expected = clone(estimator).fit(part, target[g == key]).predict(part)
            assert_allclose(model.predict(frame, groups=g)[g == key], expected, 1e-9)
            assert_allclose(model.estimator_for(key).predict(part), expected, 1e-9)
    numbers = pd.DataFrame({name: frame[name].copy() for name in "abc"}, copy=False)
    model = GroupedModel(Ridge()).fit(numbers, y, groups=g)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(numbers[list("bac")], groups=g)


@pytest.mark.parametrize("options", [{}, {"class_prior": [1, 1]}], ids=["engine", "loop"])
def test_failed_groups_are_reported_and_spoil_nothing(options, rng):
    X, y, g = sample(rng, "binary")
    keys, w = np.array(["apart", "fine", "same", "unweighted"])[g], 1.0 * (g != 3)
    y = np.select([g == 0, g == 2], [X[:, 1] > X[:, 1].mean(), 1], y)
    estimator = LogisticRegression(C=np.inf, **options)
    with pytest.warns(FitFailedWarning, match=r"(?s)3 of 4 groups.*'apart': There is separation"):
        model = GroupedModel(estimator).fit(X, y, w, groups=keys)
    assert list(model.failures_) == ["apart", "same", "unweighted"]
    assert "column 1" in model.failures_["apart"] and "one class" in model.failures_["same"]
    assert "zero in every row" in model.failures_["unweighted"]
    assert_array_equal(np.isnan(model.coef_).all(axis=(1, 2)), ~model.fitted_)
    assert_allclose(model.coef_[1], clone(estimator).fit(X[g == 1], y[g == 1]).coef_, 1e-7)
    assert model.predict(X[:2], groups=["fine", "fine"]).shape == (2,)
    with pytest.raises(ValueError, match=r"key 'same' in row 1, whose model could not.*one class"):
        model.predict(X[:2], groups=["fine", "same"])
    assert fastreg.verify(model, X, y, w, groups=keys)


@pytest.mark.parametrize("intercept", [True, False])
def test_a_least_squares_group_without_weight_fails(intercept, rng):
    X, y, g = sample(rng)
    with pytest.warns(FitFailedWarning, match="2: sample_weight is zero"):
        model = GroupedModel(Ridge(fit_intercept=intercept)).fit(X, y, g != 2, groups=g)
    assert_array_equal(model.fitted_, [1, 1, 0, 1])


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_group_without_events_fails(l1_ratio, rng):
    X, y, g = sample(rng, "counts")
    with pytest.warns(FitFailedWarning, match="2: There is separation.*the intercept"):
        GroupedModel(Glm("poisson", alpha=0.1, l1_ratio=l1_ratio)).fit(X, y * (g != 2), groups=g)


def test_if_no_group_fits_the_model_stays_as_it_was(rng):
    X, y, g = sample(rng, "binary")
    model = GroupedModel(LogisticRegression()).fit(X, y, groups=g)
    before = model.coef_.copy()
    with pytest.raises(ValueError, match=r"(?s)No group could be fitted.*Raise max_iter"):
        model.set_params(estimator__max_iter=1).fit(X, y, groups=g)
    assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("estimator", [Ridge(), Ridge(positive=True), Glm(), LogisticRegression()])
@pytest.mark.parametrize("weightless", ["none", "row", "group"])
def test_nan_is_refused_by_its_row(estimator, weightless, rng):
    X, y, g = sample(rng, "binary")
    model, y, bad = GroupedModel(estimator).fit(X, y, groups=g), y * 1.0, X.copy()
    w = {"none": None, "row": np.arange(len(g)) != 200, "group": g != g[200]}[weightless]
    bad[200, 1] = np.nan
    with pytest.raises(ValueError, match="X has NaN in column 1, row 200"):
        model.fit(bad, y, w, groups=g)
    with pytest.raises(ValueError, match="X has NaN in column 1, row 200"):
        model.predict(bad, groups=g)
    y[200] = np.inf
    with pytest.raises(ValueError, match="y has infinity in row 200"):
        model.fit(X, y, groups=g)


def test_refusals(rng, monkeypatch):
    X, y, g = sample(rng)
    for other in linear_model.Ridge(), fastreg.SGDRegressor(), Ridge, None:
        with pytest.raises(TypeError, match="GroupedModel takes one of fastreg's"):
            GroupedModel(other).fit(X, y, groups=g)
    model = GroupedModel(Ridge())
    with pytest.raises(NotFittedError):
        model.predict(X, groups=g)
    assert not hasattr(model, "predict_proba")
    for message, call in {
        "alpha must be": lambda: GroupedModel(Ridge(-1)).fit(X, y, groups=g),
        "groups is missing": lambda: model.fit(X, y),
        "groups has 5": lambda: model.fit(X, y, groups=g[:5]),
        "Ridge takes none": lambda: model.fit(X, y, groups=g, offset=0),
        "poisson family needs": lambda: GroupedModel(Glm("poisson")).fit(X, y, groups=g),
        "2 features": lambda: model.fit(X, y, groups=g).predict(X[:, :2], groups=g),
        "needs one here": lambda: (
            GroupedModel(Glm()).fit(X, y, groups=g, offset=y / 2).predict(X, groups=g)
        ),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
    model.coef_ = model.coef_[:2]
    with pytest.raises(ValueError, match="coef_ and intercept_ have shapes"):
        model.predict(X, groups=g)
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 1e6)
    with pytest.raises(MemoryError, match="coefficients of 342 groups"):
        model.fit(sp.eye_array(342, format="csr"), y, groups=np.arange(342))


def test_scores(rng):
    X, y, g = sample(rng, "counts")
    w = rng.random(len(g))
    for estimator, target, metric in [
        (Ridge(), y, r2_score),
        (fastreg.PoissonRegressor(), y, lambda *a, **k: d2_tweedie_score(*a, **k, power=1)),
        (LogisticRegression(), y > 2, lambda a, b, **k: np.average(a == b, weights=w)),
    ]:
        model = GroupedModel(estimator).fit(X, target, groups=g)
        expected = metric(target, model.predict(X, groups=g), sample_weight=w)
        assert model.score(X, target, w, groups=g) == pytest.approx(expected, 1e-12)
    one, alone = GroupedModel(Glm("poisson")), Glm("poisson").fit(X, y, offset=w)
    found = one.fit(X, y, groups=0 * g, offset=w).score(X, y, groups=0 * g, offset=w)
    assert found == pytest.approx(alone.score(X, y, offset=w), 1e-9)


def test_verify_sees_one_wrong_group(rng):
    X, y, g = sample(rng)
    model = GroupedModel(Ridge()).fit(X, y, groups=g)
    model.coef_[2, 0] += 1e-3
    assert not fastreg.verify(model, X, y, groups=g)


@pytest.mark.parametrize("layout", ["C", "Fortran float32", "CSR"])
@pytest.mark.parametrize(("columns", "targets"), [(2, 2), (7, 11), (70, 3)])
@pytest.mark.parametrize(
    "estimator", [LinearRegression(), Ridge(3.0, fit_intercept=False)], ids=repr
)
def test_targets_that_share_a_solve(estimator, columns, targets, layout, rng, isa):
    X, _, g = sample(rng, sizes=(1, 5, 90, 131), columns=columns)
    Y, w = rng.normal(size=(len(g), targets)) + X[:, :1], rng.integers(1, 4, len(g))
    for weights in None, w:
        assert_as_alone(estimator, LAYOUTS[layout](X), Y, g, weights)
    Y[9, -1] = np.nan
    with pytest.raises(ValueError, match=f"y has NaN in column {targets - 1}, row 9"):
        GroupedModel(estimator).fit(X, Y, groups=g)


def test_a_group_has_a_summary(rng):
    X, y, g = sample(rng)
    own = GroupedModel(LinearRegression()).fit(X, y, groups=g).estimator_for(1)
    X, y = X[g == 1], y[g == 1]
    assert_allclose(own.summary(X, y).std_err, LinearRegression().fit(X, y).summary(X, y).std_err)


def test_in_a_search_and_a_pickle(rng):
    X, y, g = sample(rng)
    with config_context(enable_metadata_routing=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The groups parameter is ignored")
        search = GridSearchCV(GroupedModel(Ridge()), {"estimator__alpha": [1e6, 1]}, cv=KFold(3))
        best = search.fit(X, y, groups=g).best_estimator_
        piped = make_pipeline(best).fit(X, y, groups=g).predict(X, groups=g)
    assert_array_equal(piped, best.predict(X, groups=g))
    assert best.estimator.alpha == 1
    stored = pickle.loads(pickle.dumps(best))
    assert_array_equal(stored.predict(X, groups=g), best.predict(X, groups=g))


def test_inputs_are_neither_copied_nor_written(rng):
    X, y, g = sample(rng, sizes=[500] * 40, columns=40)
    g = g.astype(np.int32) + 5
    for array in X, y, g:
        array.flags.writeable = False
    tracemalloc.start()
    GroupedModel(Ridge()).fit(X, y, groups=g).predict(X, groups=g)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 8


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("count", [1, 50])
def test_an_interrupt_stops_the_fit(count, rng):
    X, y, g = sample(rng, "binary", [50_000 // count] * count, 40)
    slow = LogisticRegression(C=np.inf, solver="gd", tol=0, max_iter=10**9)
    model, before = GroupedModel(slow), signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    X, start = X + 1e4 * X[:, :1], time.process_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y, groups=g)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert time.process_time() - start < 1 + runtime.CORES / 4 and not hasattr(model, "coef_")
