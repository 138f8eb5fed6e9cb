"""Dask input gives the answer of the same data in memory. See also test_dask_cluster.py."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from support import coefficients, draw_labels, exact_ridge, linear_scores, raw_columns

import fastreg
from fastreg._data.dask import dataset
from fastreg._data.dask.rounds import Rounds
from fastreg._models.base import Estimator

CUTS = (130, 0, 1, 269, 200)
GLM = fastreg.GeneralizedLinearRegressor
MODELS = [
    fastreg.LinearRegression(),
    fastreg.LinearRegression(solver="qr", fit_intercept=False),
    fastreg.LinearRegression(positive=True),
    fastreg.Ridge(solver="newton-cg"),
    fastreg.Lasso(0.05),
    fastreg.LogisticRegression(),
    fastreg.LogisticRegression(C=np.inf, solver="lbfgs"),
    fastreg.LogisticRegression(l1_ratio=0.5, C=0.1),
    fastreg.LogisticRegression(class_weight="balanced", class_prior=[0.9, 0.1]),
    fastreg.PoissonRegressor(alpha=0.1),
    fastreg.GammaRegressor(alpha=0, solver="newton-cg"),
    GLM(),
    GLM("poisson", "identity"),
    GLM("gamma", "inverse", fit_intercept=False),
    GLM("tweedie", alpha=0.5, l1_ratio=0.5, fit_intercept=False),
    GLM("binomial", "probit"),
]


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def rounds(monkeypatch):
    """The results of each round."""
    seen, run = [], Rounds._run
    monkeypatch.setattr(Rounds, "_run", lambda *given: seen.append(run(*given)) or seen[-1])
    return seen


def blocks(array, cuts=CUTS):
    return da.from_array(array, (cuts, *array.shape[1:]))


def target_for(model, rng, X):
    if is_classifier(model) or getattr(model, "family", "") == "binomial":
        return draw_labels(rng, X, 2)
    return 500 * np.exp(linear_scores(rng, X)[:, 0] / 4) * rng.gamma(9, 1 / 9, len(X))


def assert_same_fit(model, X, given, on_blocks, **keywords):
    expected = clone(model).fit(X, *given, **keywords)
    found = clone(model).fit(*on_blocks, **keywords)
    method = "decision_function" if is_classifier(model) else "predict"
    ours, theirs = (getattr(m, method)(X, **keywords) for m in (found, expected))
    assert_allclose(ours, theirs, atol=1e-5 * theirs.std())
    assert found.converged_ and np.shape(found.coef_) == np.shape(expected.coef_)
    return found, expected


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_uneven_and_empty_blocks(model, isa, rng):
    X, w = raw_columns(rng, 600, 5), rng.random(600) * (np.arange(600) >= 130) * 1e3
    y = target_for(model, rng, X)
    assert_same_fit(model, X, (y, w), map(blocks, (X, y, w)))


@pytest.mark.parametrize(
    "form", [np.asfortranarray, np.float32, np.int64, sp.csr_array, sp.csc_matrix]
)
@pytest.mark.parametrize("model", [fastreg.Ridge(), fastreg.LogisticRegression()], ids=repr)
def test_kinds_of_block(model, form, rng):
    X = np.round(raw_columns(rng, 600, 5) * 50)
    y = target_for(model, rng, X)
    assert_same_fit(model, X, [y], [blocks(X).map_blocks(form, meta=np.empty((0, 0))), blocks(y)])


@pytest.mark.parametrize("solver", ["auto", "newton-cg"])
@pytest.mark.parametrize("class_weight", [None, "balanced", {"a": 0, "c": 2}])
def test_classes_that_some_blocks_lack(class_weight, solver, rng):
    X = rng.normal(size=(600, 4))
    y = np.array(list("abcd"))[draw_labels(rng, X, 4)]
    X, y = X[np.argsort(y)], np.sort(y)
    model = fastreg.LogisticRegression(class_weight=class_weight, solver=solver)
    found, expected = assert_same_fit(model, X, [y], map(blocks, (X, y)))
    assert_array_equal(found.classes_, expected.classes_)


@pytest.mark.parametrize("model", [fastreg.Ridge([1.0, 90.0]), fastreg.Lasso(0.1)], ids=repr)
def test_several_targets(model, rng):
    X = rng.normal(size=(600, 4))
    y = X[:, :2] + rng.normal(size=(600, 2))
    assert_same_fit(model, X, [y], [blocks(X), da.from_array(y, (77, 1))])


def test_least_squares_keeps_its_digits_and_its_rank(rng):
    t = 1.75e9 + np.arange(600.0)
    X = np.c_[t, t + rng.normal(size=600) / 1000, rng.normal(size=600)]
    y = X[:, 2] + np.arange(600) / 4 + rng.normal(size=600)
    model = fastreg.LinearRegression().fit(blocks(X), blocks(y))
    assert_allclose(coefficients(model), exact_ridge(X, y), 1e-12)
    X = np.c_[X[:, 2], X[:, 2] + 273.15, np.ones(600)]
    found, expected = assert_same_fit(model, X, [y], map(blocks, (X, y)))
    assert found.rank_ == 1
    assert_allclose(found.coef_, expected.coef_, atol=1e-12)


def test_wide_blocks_and_sums_merged_in_a_tree(rng, monkeypatch):
    monkeypatch.setattr(dataset, "_MOST_GATHERED", 0)
    X = rng.normal(size=(100, 150))
    for model in fastreg.LinearRegression(), fastreg.LogisticRegression():
        y = target_for(model, rng, X)
        assert_same_fit(model, X, [y], [da.from_array(X, (3, 60)), y])


@pytest.mark.parametrize("order", ["shuffled", "by y", "by x"])
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_blocks_whose_own_optima_mislead(order, classes, rng):
    X = rng.normal(size=(12_000, 2))
    y = draw_labels(rng, X**3, classes) if classes else rng.poisson(np.exp(np.sin(3 * X[:, 0])))
    rows = np.argsort({"shuffled": X[:, 1] % 1e-3, "by y": y, "by x": X[:, 0]}[order])
    model = fastreg.LogisticRegression() if classes else fastreg.PoissonRegressor(alpha=0)
    assert_same_fit(model, X, [y], [da.from_array(X[rows], (1500, 2)), y[rows]])


def test_classes_that_share_a_matrix(rng):
    X = rng.normal(size=(4000, 60))
    y = draw_labels(rng, X, 16)
    assert_same_fit(fastreg.LogisticRegression(), X, [y], [da.from_array(X, (2000, 60)), y])


def test_wide_sparse_blocks_with_dependent_columns(rng):
    X = sp.random_array((600, 1030), density=0.01, format="csr", rng=rng).toarray()
    y, model = rng.normal(size=600), fastreg.LinearRegression()
    found = clone(model).fit(blocks(X).map_blocks(sp.csr_array, meta=np.empty((0, 0))), y)
    assert_allclose(found.coef_, model.fit(X, y).coef_, atol=1e-5)


def test_separation_is_named(rng):
    X = pd.DataFrame({"a": rng.normal(size=200), "rare": np.arange(200) < 5})
    y = (rng.random(200) < 0.5) | X.rare
    with pytest.warns(ConvergenceWarning, match="separation.*'rare'"):
        fastreg.LogisticRegression(C=np.inf).fit(dd.from_pandas(X, 3), y)


def test_frames_and_every_way_to_give_y(rng):
    X = pd.DataFrame(
        {"a": rng.normal(size=300), "b": rng.integers(0, 9, 300), "c": rng.random(300) < 0.5}
    )
    X["b"] = X.b.astype("Int64")
    table = X.assign(y=rng.poisson(3, 300), o=rng.normal(size=300) / 3, key=np.arange(300) % 7)
    frame, model = dd.from_pandas(table, 4), fastreg.PoissonRegressor(alpha=0)
    expected = clone(model).fit(X, table.y, offset=table.o)
    shuffled, filtered = frame.shuffle("key"), frame[frame.key >= 0]
    for rows, y, offset in [
        (frame, frame.y, frame.o),
        (shuffled, shuffled.y, shuffled.o),
        (filtered, filtered.y.values, table.o),
        (frame, frame.y.repartition(npartitions=3), da.from_array(table.o.to_numpy(), 71)),
        (frame, table.y.tolist(), frame.o),
    ]:
        model.fit(rows[list(X)], y, offset=offset)
        assert_allclose(coefficients(model), coefficients(expected), 1e-6)
        assert model.feature_names_in_.tolist() == list(X)
    found = model.score(frame[list(X)], frame.y, offset=frame.o)
    assert found == pytest.approx(expected.score(X, table.y, offset=table.o))
    found = model.predict(frame[list(X)], offset=frame.o).compute()
    assert_allclose(found, expected.predict(X, offset=table.o), 1e-6)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a", "c"]], offset=0)
    with pytest.raises(ValueError, match="needs one here too"):
        model.predict(frame[list(X)])


@pytest.mark.parametrize(
    "model, most", [(fastreg.LinearRegression(), 2), (fastreg.LogisticRegression(), 7)], ids=repr
)
def test_few_rounds_in_which_only_sums_travel(model, most, rounds, rng):
    X = rng.normal(size=(40_000, 5))
    model.fit(da.from_array(X, (10_000, 5)), da.from_array(target_for(model, rng, X), 10_000))
    assert len(rounds) <= most
    assert max(map(dask.sizeof.sizeof, rounds)) < X.nbytes / 50


@pytest.mark.parametrize("classes", [2, 3])
def test_prediction_is_lazy(classes, rng):
    X, calls = rng.normal(size=(600, 3)), []
    y = np.array(["no", "yes", "maybe"])[draw_labels(rng, X, classes)]
    model = fastreg.LogisticRegression().fit(X, y)
    watched = blocks(X).map_blocks(lambda block: calls.append(1) or block, meta=X[:0])
    methods = "predict", "predict_proba", "predict_log_proba", "decision_function"
    lazy, expected = ([getattr(model, name)(rows) for name in methods] for rows in (watched, X))
    model.fit(-X, y)
    assert not calls
    for found, right in zip(lazy, expected, strict=True):
        assert (found.shape, found.dtype) == (right.shape, right.dtype)
        assert_array_equal(found.compute(), right) if right.dtype.kind == "U" else assert_allclose(
            found.compute(), right
        )
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(watched[:, :2])


@pytest.mark.parametrize("kind", ["one target", "two targets", "constant", "classes"])
def test_score(kind, rounds, rng):
    X, w = rng.normal(size=(600, 3)), rng.random(600) * (np.arange(600) >= 130)
    y = 1e6 + X[:, :2] + rng.normal(size=(600, 2))
    y = {
        "one target": y[:, 0],
        "constant": np.ones(600),
        "classes": np.array(list("abc"))[draw_labels(rng, X, 3)],
    }.get(kind, y)
    model = (fastreg.LogisticRegression if kind == "classes" else fastreg.Ridge)().fit(X, y)
    assert model.score(*map(blocks, (X, y, w))) == pytest.approx(model.score(X, y, w), rel=1e-9)
    assert len(rounds) == 2


def test_errors_name_the_row_of_the_whole(rng):
    X, y, w = rng.normal(size=(600, 3)), rng.random(600), np.ones(600)

    def spoilt(array, value):
        array = array.copy()
        array[(420, 1)[: array.ndim]] = value
        return array

    poisson, model = fastreg.PoissonRegressor(), fastreg.Ridge()
    for estimator, given, words in [
        (model, (spoilt(X, np.nan), y), "X has NaN in column 1, row 420"),
        (poisson, (spoilt(X, np.inf), y), "X has infinity in column 1, row 420"),
        (model, (X, spoilt(y, np.nan)), "y has NaN in row 420"),
        (poisson, (X, spoilt(y, -1)), "y is -1.0 in row 420"),
        (model, (X, y, spoilt(w, -1)), "sample_weight is -1.0 in row 420"),
        (model, (X, y, 0 * w), "zero in every row"),
        (fastreg.LogisticRegression(), (X, w), "only one class"),
        (fastreg.LogisticRegression(), (X, spoilt(y > 0.5, 1) + spoilt(0 * y, 0.5)), "row 420"),
    ]:
        with pytest.raises(ValueError, match=words):
            estimator.fit(*map(blocks, given))
        assert not hasattr(estimator, "coef_")
    frame = dd.from_pandas(pd.DataFrame({"a": y, "k": "text"}), 2)
    for given, words in [
        ((blocks(X), y[1:]), "600 rows but y has 599"),
        ((blocks(X), None), "requires y"),
        ((blocks(y), y), "must be a 2d"),
        ((blocks(X)[:0], y[:0]), "no rows"),
        ((frame, y), "column 'k'.*get_dummies"),
        ((frame[["a"]], frame.a[frame.a > 0.5]), "600 rows but y has"),
    ]:
        with pytest.raises(ValueError, match=words):
            model.fit(*given)


def never(block):
    raise AssertionError("the data was computed")


TAKE_BLOCKS = {type(model) for model in MODELS} | {
    fastreg.ElasticNet,
    fastreg.TweedieRegressor,
    fastreg.HuberRegressor,
    fastreg.OrdinalRegression,
}
OTHERS = [
    make
    for make in map(vars(fastreg).get, fastreg.__all__)
    if isinstance(make, type) and issubclass(make, Estimator) and make not in TAKE_BLOCKS
]


@pytest.mark.parametrize("make", OTHERS, ids=lambda make: make.__name__)
def test_other_estimators_refuse_without_computing(make):
    X, y = (
        da.ones(shape).map_blocks(never, dtype=float, meta=np.ones(shape)[:0])
        for shape in [(9, 2), 9]
    )
    model = make(fastreg.LogisticRegression()) if issubclass(make, MetaEstimatorMixin) else make()
    with pytest.raises(TypeError, match="Dask"):
        model.fit(X, y, **({"groups": y} if make.__name__ == "GroupedModel" else {}))


def test_other_methods_refuse_without_computing(rng):
    model = fastreg.LinearRegression().fit(rng.normal(size=(9, 2)), rng.normal(size=9))
    X = da.ones((9, 2)).map_blocks(never, dtype=float, meta=np.ones((0, 0)))
    for method in (
        model.summary,
        type(model)().partial_fit,
        lambda *rows: fastreg.verify(model, *rows),
    ):
        with pytest.raises(TypeError, match="Dask"):
            method(X, X[:, 0])
