"""Data frames as users bring them: coding, names, unseen levels and refusals."""

import datetime
import decimal
import inspect
import pickle
import tracemalloc

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.exceptions import ConvergenceWarning
from support import coefficients

import fastreg

ROWS = 240


def chunked(frame):
    """Two chunks, whose dictionaries may differ."""
    return pa.concat_tables([pa.table(frame[:100]), pa.table(frame[100:])])


def to_polars(frame):
    enums = {n: pl.Enum(c.cat.categories) for n, c in frame.select_dtypes("category").items()}
    return pl.from_pandas(frame).cast(enums)


LIBRARIES = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(
        {name: object for name, column in frame.items() if column.dtype != "category"}
    ),
    "pandas nullable": lambda frame: frame.convert_dtypes(),
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": to_polars,
    "Arrow": pa.table,
    "Arrow chunks": chunked,
    "Arrow batch": pa.RecordBatch.from_pandas,
}
each_library = pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)


@pytest.fixture
def frame(rng):
    return pd.DataFrame(
        {
            "age": rng.normal(40, 10, ROWS),
            "city": rng.choice(["Rome", "Oslo", "Paris"], ROWS),
            "rooms": rng.integers(1, 6, ROWS),
            "plan": pd.Categorical(rng.choice(["z", "a"], ROWS), ["unused", "z", "a"]),
            "owner": rng.random(ROWS) < 0.5,
        }
    )


@pytest.fixture
def y(frame, rng):
    return (frame["age"] / 20 + (frame["city"] == "Oslo") + rng.normal(size=ROWS) / 2).to_numpy()


def written_out(frame, names):
    """The terms that `names` describes, as an array."""
    parts = (name.rstrip("]").partition("[") for name in names)
    return np.column_stack([frame[c] == v if v else frame[c] for c, _, v in parts]).astype(float)


BASELINED = ["age", "city[Paris]", "city[Rome]", "rooms", "plan[a]", "owner"]
FIRST_WHOLE = ["age", "city[Oslo]", *BASELINED[1:]]
ALL_LEVELS = [*FIRST_WHOLE[:5], "plan[z]", "plan[a]", "owner"]


@each_library
@pytest.mark.parametrize(
    ("model", "names"),
    [
        (fastreg.LinearRegression(), BASELINED),
        (fastreg.Ridge(0), BASELINED),
        (fastreg.LinearRegression(fit_intercept=False), FIRST_WHOLE),
        (fastreg.Ridge(), ALL_LEVELS),
        (fastreg.Ridge(fit_intercept=False), ALL_LEVELS),
    ],
    ids=repr,
)
def test_baselines(model, names, convert, frame, y):
    model, X = clone(model).fit(convert(frame), y), written_out(frame, names)
    assert model.term_names_.tolist() == names
    assert model.feature_names_in_.tolist() == list(frame)
    assert model.n_features_in_ == 5
    plain = clone(model).fit(X, y)
    assert_allclose(coefficients(model), coefficients(plain), 1e-10)
    for other in convert, pa.table:
        assert_allclose(model.predict(other(frame)), plain.predict(X), 1e-10)


def estimators():
    for name in fastreg.__all__:
        cls = getattr(fastreg, name)
        if not (inspect.isclass(cls) and issubclass(cls, BaseEstimator) and hasattr(cls, "fit")):
            continue
        if cls is fastreg.GroupedModel:  # it needs keys; test_groups.py gives it frames
            continue
        if cls is fastreg.RankEncoder:  # it gives frames, not terms; see test_ranks.py
            continue
        parameters = inspect.signature(cls).parameters
        given = {"estimator": fastreg.LogisticRegression(), "random_state": 0, "degree": 1}
        yield cls(**{key: value for key, value in given.items() if key in parameters})


@pytest.mark.parametrize("model", list(estimators()), ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("convert", [pd.DataFrame, to_polars, pa.table])
@pytest.mark.parametrize("columns", [slice(None), ["age", "rooms"]], ids=["mixed", "numbers"])
@pytest.mark.filterwarnings("ignore:The best")
def test_every_estimator_takes_frames(model, convert, columns, frame, y):
    frame, name = frame.loc[:, columns], type(model).__name__
    y = np.digitize(y, [2, 2.7]) if is_classifier(model) else 1 / (1 + np.exp(2 - y))
    y = np.c_[y, 1 - y] if name == "DirichletRegressor" else y
    weights = np.arange(ROWS) % 4
    model = clone(model).fit(convert(frame), y, sample_weight=weights)
    assert model.feature_names_in_.tolist() == list(frame)
    if frame.shape[1] > 2:
        parameters = model.get_params()
        free = parameters.get("alpha") == 0 or name.startswith(
            ("Linear", "Local", "Beta", "Dirichlet")
        )
        assert model.term_names_.tolist() == (BASELINED if free else ALL_LEVELS)

    X = written_out(frame, model.term_names_)
    plain = clone(model).fit(X, y, sample_weight=weights)
    method = next(m for m in ("decision_function", "predict", "transform") if hasattr(model, m))
    stored = pickle.dumps(model)
    assert not any(library in stored for library in (b"pandas", b"polars", b"pyarrow"))
    found = getattr(pickle.loads(stored), method)(convert(frame))
    assert_allclose(found, getattr(plain, method)(X), atol=1e-5)
    if fastreg.verify(plain, X, y, weights):  # a few epochs of SGD need not reach the optimum
        assert fastreg.verify(model, convert(frame), y, weights)
    fault, value = ("infinity", np.inf) if name == "FeatureScaler" else ("NaN", np.nan)
    frame = frame.assign(age=frame["age"].mask(frame.index == 17, value))
    with pytest.raises(ValueError, match=f"{fault} in column 'age', row 17"):
        getattr(model, method)(convert(frame))
    with pytest.raises(ValueError, match=f"{fault} in column 'age', row 17"):
        model.fit(convert(frame), y)


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
def test_ordered_columns_get_indicators(convert, frame, y, rng):
    size = pd.Categorical(rng.choice(["S", "M", "XL"], ROWS), ["S", "M", "L", "XL"], ordered=True)
    X = pd.DataFrame({"size": size, "band": pd.cut(frame["age"], [0, 35, 45, 100])})
    X["half"] = pd.qcut(np.arange(ROWS), 2)
    model = fastreg.LinearRegression().fit(convert(X), y)
    names = ["size[M]", "size[XL]", "band[(35, 45]]", "band[(45, 100]]", "half[(119.5, 239.0]]"]
    assert model.term_names_.tolist() == names
    band = X["band"].cat.codes
    dense = np.c_[size == "M", size == "XL", band == 1, band == 2, np.arange(ROWS) >= 120]
    assert_allclose(model.coef_, fastreg.LinearRegression().fit(dense, y).coef_, 1e-10)
    assert b"pandas" not in pickle.dumps(model)


def test_polars_categoricals_are_sorted_whatever_their_codes(frame, y):
    pl.Series(["Rome", "elsewhere", "Paris"], dtype=pl.Categorical)
    X = to_polars(frame).cast({"city": pl.Categorical})
    model = fastreg.LinearRegression().fit(X, y)
    assert model.term_names_.tolist() == BASELINED
    assert_allclose(model.coef_, fastreg.LinearRegression().fit(frame, y).coef_, 1e-12)


def test_levels_match_by_value(frame, y):
    frame = frame.astype({"rooms": "category"})
    model = fastreg.LinearRegression().fit(frame, y)
    expected = model.predict(frame)
    recoded = frame.assign(plan=frame["plan"].cat.set_categories(["a", "b", "z"]))
    for other in recoded, frame.astype({"rooms": float, "plan": str, "city": "category"}):
        assert_array_equal(model.predict(other), expected)
    assert_allclose(model.predict(pl.DataFrame(frame[7:8].to_dict("list"))), expected[7])
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.predict(frame.to_numpy()), expected)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[frame.columns[::-1]])
    with pytest.raises(ValueError, match="column 'age', but the model was fitted to numbers"):
        model.predict(frame.assign(age="old"))
    with pytest.raises(ValueError, match=r"column 'rooms', but the levels .* another type"):
        fastreg.Ridge().fit(frame, y).predict(frame.astype({"rooms": str}))


@each_library
def test_unseen_levels(convert, frame, y):
    new = frame.assign(city=frame["city"].mask(frame.index == 3, "Bern"))
    ridge = fastreg.Ridge().fit(convert(frame), y)
    expected = written_out(new, ALL_LEVELS) @ ridge.coef_ + ridge.intercept_
    assert_allclose(ridge.predict(convert(new)), expected, 1e-12)
    with pytest.raises(ValueError, match="level 'Bern' in column 'city', row 3"):
        fastreg.LinearRegression().fit(convert(frame), y).predict(convert(new))


def test_a_level_without_weight_is_unseen(frame, y):
    kept = (frame["city"] != "Oslo").to_numpy()
    model = fastreg.LinearRegression().fit(frame, y, kept)
    assert model.term_names_.tolist() == ["age", "city[Rome]", "rooms", "plan[a]", "owner"]
    assert_allclose(model.coef_, fastreg.LinearRegression().fit(frame[kept], y[kept]).coef_, 1e-10)
    assert fastreg.verify(model, frame, y, kept)
    with pytest.raises(ValueError, match="'Oslo' in column 'city'"):
        model.predict(frame)

    labels = np.where(kept, y > 2, 2)
    model = fastreg.LogisticRegression(C=np.inf, class_weight={0: 1, 1: 1, 2: 0}).fit(frame, labels)
    assert "city[Paris]" not in model.term_names_
    assert fastreg.verify(model, frame, labels)


def cycle(*values):
    return [values[i % len(values)] for i in range(ROWS)]


DAY = datetime.date(2024, 1, 5)
REFUSED = {
    "missing text": (cycle("a", "b", None), "missing value in column 'bad', row 2.*fill"),
    "missing number": (cycle(1, 2, None), "NaN in column 'bad', row 2"),
    "missing truth": (cycle(True, False, None), "NaN in column 'bad', row 2"),
    "nothing": (cycle(None), "in column 'bad', row 0"),
    "dates": (cycle(DAY), "dates or times in column 'bad'.*Convert"),
    "times": (cycle(datetime.datetime(2024, 1, 5, 3)), "dates or times in column 'bad'"),
    "durations": (cycle(datetime.timedelta(3)), "dates or times in column 'bad'"),
    "dates as text": (cycle("2024-01-05", "2024-02-06 10:30"), "dates or times in column 'bad'"),
    "dates in words": (cycle("Jan 5, 2024", "6 March 2024"), "dates or times in column 'bad'"),
    "commas": (cycle("1,5", "2,25"), "mostly numbers in column 'bad'.*'1,5'.*categorical"),
    "spaces": (cycle(" 12", "7 ", "1e3"), "mostly numbers in column 'bad'"),
    "n/a": (cycle("n/a", "n/a", "n/a", "3", "-4.5"), "mostly numbers in column 'bad'.*'n/a'"),
    "money": (cycle("$1,200.50", "$3", "free"), "mostly numbers in column 'bad'"),
    "names": ([f"id-{i % 230}" for i in range(ROWS)], "nearly all distinct in column 'bad'.*Drop"),
    "lists": (cycle([1], [2, 3]), "column 'bad', which are neither"),
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(("values", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals(values, message, make, y):
    X = make({"kind": cycle("x", "y", "y", "z"), "bad": values})
    with pytest.raises(ValueError, match=message):
        fastreg.Ridge().fit(X, y)


@each_library
def test_a_missing_category_is_refused_at_fit_and_predict(convert, frame, y):
    model = fastreg.Ridge().fit(frame, y)
    frame.loc[130, "plan"] = None
    for call in model.predict, lambda X: model.fit(X, y):
        with pytest.raises(ValueError, match="missing value in column 'plan', row 130"):
            call(convert(frame))


def test_declared_categories_are_taken_at_their_word(y):
    X = pd.DataFrame({"zip": cycle("01", "02"), "id": range(ROWS), "day": cycle(DAY)})
    model = fastreg.Ridge().fit(X.astype("category"), y)
    assert model.term_names_[[0, 2, -1]].tolist() == ["zip[01]", "id[0]", "day[2024-01-05]"]
    assert fastreg.verify(model, X.astype("category"), y)
    search = fastreg.RidgeCV([1, 1.01]).fit(X.astype("category"), y)
    assert fastreg.verify(search, X.astype("category"), y)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_odd_frames(make, y):
    prices = make({"price": [decimal.Decimal(i) / 4 for i in range(ROWS)], "one": cycle("a")})
    model = fastreg.LinearRegression().fit(prices, np.arange(ROWS))
    assert model.term_names_.tolist() == ["price"]
    assert_allclose(model.coef_, [4])
    with pytest.raises(ValueError, match="no terms to fit"):
        model.fit(make({"one": cycle("a")}), y)
    with pytest.raises(ValueError, match="0 sample"):
        model.fit(prices[:0], y[:0])


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.table])
@pytest.mark.parametrize("types", ["i1 i1", "u8 i8", "f4 f4", "f4 f8", "i2 f4", "? f8", "? ?"])
def test_small_frames_of_any_numbers(types, convert, rng):
    X, y = rng.integers(0, 2, (300, 2)), rng.normal(size=300)
    frame = pd.DataFrame(X, columns=["a", "b"]).astype(dict(zip("ab", types.split(), strict=True)))
    model, plain = (fastreg.LinearRegression().fit(A, y) for A in (convert(frame), X))
    assert_allclose(coefficients(model), coefficients(plain), 1e-10)
    for rows in 1, 300:
        assert_allclose(model.predict(convert(frame[:rows])), plain.predict(X[:rows]), 1e-10)
    frame = pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype)
    frame.loc[7, "a"] = None
    for rows in 8, 300:
        with pytest.raises(ValueError, match="NaN in column 'a', row 7"):
            model.predict(convert(frame[:rows]))


def test_other_kinds_of_frame(frame, y):
    model = fastreg.LinearRegression().fit(nw.from_native(frame), y)
    assert model.term_names_.tolist() == BASELINED
    with pytest.raises(ValueError, match="more than one column named 'age'"):
        model.fit(frame[["age", "city", "age"]], y)
    with pytest.raises(TypeError, match="collect"):
        fastreg.Ridge().fit(to_polars(frame).lazy(), y)


def test_names_without_a_frame_or_without_text(frame, y):
    model = fastreg.LinearRegression().fit(frame[["age", "city"]].set_axis([7, 9], axis=1), y)
    assert model.term_names_.tolist() == ["x0", "x1[Paris]", "x1[Rome]"]
    assert model.fit(frame[["age", "rooms"]].to_numpy(), y).term_names_.tolist() == ["x0", "x1"]
    names = fastreg.PolynomialRegression(2).fit(frame[["age", "plan"]], y).term_names_
    assert names.tolist() == ["age", "plan[a]", "age^2", "age plan[a]", "plan[a]^2"]
    assert not hasattr(fastreg.Ridge(), "term_names_")


@pytest.mark.parametrize(
    ("city", "named"),
    [("Rome", r"term 'city\[Rome\]' runs"), ("Oslo", "column 'city' against its baseline 'Oslo'")],
)
def test_separation_names_the_level(city, named, frame, rng):
    labels = (rng.random(ROWS) < 0.5) & (frame["city"] != city)
    with pytest.warns(ConvergenceWarning, match=f"separation.*{named}"):
        fastreg.LogisticRegression(C=np.inf).fit(frame, labels)


@pytest.mark.parametrize("model", [fastreg.SGDRegressor(random_state=0), fastreg.FeatureScaler()])
def test_batches_may_use_any_declared_level(model, frame, y):
    model, early = clone(model), (frame["plan"] == "z").to_numpy()
    model.partial_fit(frame[early], y[early]).partial_fit(frame[~early], y[~early])
    assert model.term_names_[5:8].tolist() == ["plan[unused]", "plan[z]", "plan[a]"]
    plain, X = clone(model), written_out(frame, model.term_names_)
    plain.partial_fit(X[early], y[early]).partial_fit(X[~early], y[~early])
    result = "coef_" if hasattr(model, "coef_") else "scale_"
    assert_allclose(getattr(model, result), getattr(plain, result), 1e-12)
    with pytest.raises(ValueError, match=r"'Bern' in column 'city'.*lists every level"):
        model.partial_fit(frame.assign(city="Bern"), y)


def test_sgd_takes_many_levels_as_a_sparse_copy(rng):
    shop, size = rng.integers(0, 50, 4000), rng.normal(size=4000)
    X, y = pd.DataFrame({"shop": pd.Categorical(shop), "size": size}), np.sin(shop) + size
    model = fastreg.SGDRegressor(random_state=0).fit(X, y)
    assert model.score(X, y) > 0.99
    assert len(fastreg.SGDRegressor(penalty=None).fit(X, y).coef_) == len(model.coef_) - 1 == 50
    with pytest.raises(ValueError, match="NaN in column 'size', row 9"):
        model.fit(X.assign(size=X["size"].mask(X.index == 9)), y)


def test_the_scaler_gives_and_takes_back_terms(frame):
    scaler = fastreg.FeatureScaler().set_output(transform="pandas")
    scaled = scaler.fit_transform(frame)
    assert list(scaled) == ALL_LEVELS
    assert_allclose(scaler.inverse_transform(scaled), written_out(frame, ALL_LEVELS), atol=1e-12)
    with pytest.raises(ValueError, match="columns that transform gives"):
        scaler.inverse_transform(frame)


def test_claims_with_an_exposure(data_dir):
    frame = pd.read_csv(data_dir / "real" / "car_insurance.csv.gz")
    X, offset = frame[["veh_body", "area", "veh_value"]], np.log(frame["exposure"])
    model = fastreg.GeneralizedLinearRegressor("poisson", solver="newton")
    model.fit(X, frame["numclaims"], offset=offset)
    formula = "numclaims ~ veh_body + area + veh_value"
    peer = smf.poisson(formula, frame, offset=offset).fit(disp=0).params
    assert model.term_names_.tolist() == [name.replace("[T.", "[") for name in peer.index[1:]]
    assert_allclose(coefficients(model), peer, atol=1e-6)


def test_a_published_logistic_fit(data_dir):
    frame = pd.read_csv(data_dir / "published" / "ucla_admissions.csv")
    X = frame[["gre", "gpa", "rank"]].astype({"rank": "category"})
    model = fastreg.LogisticRegression(C=np.inf).fit(X, frame["admit"])
    assert model.term_names_.tolist() == ["gre", "gpa", "rank[2]", "rank[3]", "rank[4]"]
    printed = [-3.989979, 0.002264, 0.804038, -0.675443, -1.340204, -1.551464]
    assert_allclose(coefficients(model), printed, rtol=0, atol=1e-6)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_read_in_place(make, rng):
    columns = {f"x{j}": rng.normal(size=100_000) for j in range(8)}
    X, y = make(columns), rng.normal(size=100_000)
    if make is pd.DataFrame:
        X["late"] = y**2  # a block of its own
        X["shop"] = pd.Categorical(rng.integers(0, 200, len(y)))
    tracemalloc.start()
    model = fastreg.Ridge().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < y.nbytes
    assert model.score(X, y) > 0


@pytest.mark.parametrize("shape", [(60, 300), (2100, 700)], ids=str)
@pytest.mark.parametrize(
    "model",
    [fastreg.Ridge(), fastreg.Lasso(0.05), fastreg.LogisticRegression(C=0.2, l1_ratio=1)],
    ids=repr,
)
def test_many_columns_that_lie_apart(model, shape, rng):
    X = rng.normal(size=shape)
    y = X[:, 3] - X[:, -1] + rng.normal(size=len(X)) > 0
    frame = pl.DataFrame({f"x{j}": column.copy() for j, column in enumerate(X.T)})
    assert_allclose(clone(model).fit(frame, y).coef_, clone(model).fit(X, y).coef_, atol=1e-4)


def test_more_levels_than_a_matrix_could_hold(rng):
    shop = rng.integers(0, 70_000, 150_000)
    X, y = pd.DataFrame({"shop": pd.Categorical(shop)}), rng.normal(size=len(shop))
    model = fastreg.Ridge(2.0, fit_intercept=False, tol=1e-15).fit(X, y)
    shrunk_means = np.bincount(shop, y) / (np.bincount(shop) + 2)
    assert_allclose(model.coef_, shrunk_means[np.unique(shop)], atol=1e-6)
