"""Levels, labels and keys match by value, in any container and at any batch size."""

import datetime
import decimal
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from catalogue import draw, each_model, keys_for, outputs, takes_sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastreg
from fastreg._data import text
from fastreg._data.features import read_features

IDS = [7, 15 * 10**17, 15 * 10**17 + 1]
DAYS = pd.to_datetime(["2024-01-01", "2024-02-01", "2024-03-01"])
MARCH = datetime.date(2024, 3, 1)
PARIS = DAYS.tz_localize("Europe/Paris")
CUTS = pd.cut([1, 5, 9], [0, 3, 6, 10])
# The levels of the fit, and the last of them in another type.
CASES = {
    "id as int64": (IDS, np.array(IDS[2:])),
    "id as nullable": (IDS, pd.array(IDS[2:], "Int64")),
    "id as unsigned": (IDS, np.array(IDS[2:], np.uint64)),
    "id as decimal": (IDS, [decimal.Decimal(IDS[2])]),
    "integer as float": ([1, 2, 3], [3.0]),
    "float32 as float64": (np.float32([1, 0.5, 1 / 3]), [1 / 3]),
    "float64 as float32": ([1, 0.5, 0.1], np.float32([0.1])),
    "decimal as float": ([decimal.Decimal(v) for v in ("1", "0.5", "0.10")], [0.1]),
    "time as date": (DAYS, [MARCH]),
    "time as categorical date": (DAYS, pd.Categorical([MARCH])),
    "time in another unit": (DAYS, DAYS[2:].as_unit("ns")),
    "time as text": (DAYS, ["2024-03-01"]),
    "date as time": (DAYS.date, DAYS[2:]),
    "time in another zone": (PARIS, PARIS[2:].tz_convert("UTC")),
    "duration": (pd.to_timedelta([1, 2, 25], "h"), [datetime.timedelta(hours=25)]),
    "interval of floats": (CUTS, pd.cut([9], [0.0, 3, 6, 10])),
    "interval as text": (CUTS, ["(6, 10]"]),
}
FRAMES = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "pandas on Arrow": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_pandas,
    "Arrow": pa.table,
    "object array": lambda frame: frame.astype(object).to_numpy(),
    "lists": lambda frame: frame.astype(object).to_numpy().tolist(),
}
VECTORS = {
    "list": list,
    "objects": lambda values: np.array(values, object),
    "pandas": pd.Series,
    "pandas nullable": pd.array,
    "pandas categorical": lambda values: pd.Series(values, dtype="category"),
    "pandas on Arrow": lambda values: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())
    ),
    "Polars": pl.Series,
    "Arrow": pa.array,
    "Arrow dictionary": lambda values: pa.array(values).dictionary_encode(),
    "Arrow chunks": lambda values: pa.chunked_array(
        [pa.array(part).dictionary_encode() for part in (values[:9], values[9:])]
    ),
}
each_vector = pytest.mark.parametrize("vector", VECTORS.values(), ids=VECTORS)
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid|The best .* edge")


def fitted_to(levels, model=None):
    X = pd.DataFrame({"k": pd.Categorical(levels).take([0, 1, 2] * 9), "x": np.arange(27) // 3})
    return (model or fastreg.Ridge(1e-9)).fit(X, [0, 10, 20] * 9)


@pytest.mark.parametrize("rows", [1, 3000])
@pytest.mark.parametrize("container", FRAMES)
@pytest.mark.parametrize("case", CASES)
def test_a_known_level_in_another_type(case, container, rows):
    if (case, container) == ("interval of floats", "Polars"):
        pytest.skip("Polars has no intervals")
    levels, asked = CASES[case]
    X = pd.DataFrame({"k": asked, "x": 0.5}).iloc[[0] * rows].reset_index(drop=True)
    assert_allclose(fitted_to(levels).predict(FRAMES[container](X)), 20, 1e-6)


@pytest.mark.parametrize(
    ("levels", "asked"),
    [
        (DAYS, 3),
        (CUTS, 9.0),
        (CUTS, MARCH),
        ([1, 2, 3], "3"),
        ([1, 2, 3], MARCH),
        (list("abc"), MARCH),
        (PARIS, DAYS[2]),
        (IDS, float(IDS[2])),
    ],
)
@pytest.mark.parametrize("container", ["pandas", "Polars", "Arrow", "lists"])
def test_a_type_that_can_match_no_level(levels, asked, container):
    with pytest.raises(ValueError, match=r"column 'k'.*another type"):
        fitted_to(levels).predict(FRAMES[container](pd.DataFrame({"k": [asked], "x": 0})))


def test_a_rounded_key_matches_no_group():
    X = np.arange(6.0)[:, None]
    model = fastreg.GroupedModel(fastreg.Ridge()).fit(X, X[:, 0], groups=IDS * 2)
    with pytest.raises(ValueError, match="did not see"):
        model.predict(X[:1], groups=[float(IDS[2])])


def test_close_floats_stay_apart():
    model = fitted_to([1, 2, 1234567.1], fastreg.LinearRegression())
    with pytest.raises(ValueError, match="did not see"):
        model.predict(pd.DataFrame({"k": [1234567.11], "x": 0}))
    assert fitted_to(np.float32([0.1, 0.2, 0.3])).term_names_[0] == "k[0.1]"


@pytest.mark.parametrize("case", [c for c in CASES if "text" not in c and "decimal" not in c])
def test_a_known_key_in_another_type(case):
    levels, asked = CASES[case]
    groups, X = pd.Categorical(levels).take([0, 1, 2] * 9), np.arange(27.0)[:, None]
    model = fastreg.GroupedModel(fastreg.Ridge()).fit(X, [0, 10, 20] * 9, groups=groups)
    for keys in asked, pa.table(pd.DataFrame({"k": asked}))["k"]:
        assert_allclose(model.predict(X[:1], groups=keys), 20)


@pytest.mark.parametrize("other", ["LYON", "Lyon.", " Lyon", '"Lyon"', "\uff2cyon"])
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("container", ["pandas", "Polars", "Arrow"])
def test_two_spellings_of_one_level(other, dtype, container):
    X = pd.DataFrame({"town": ["Lyon", "Nice"] * 9 + [other]}, dtype=dtype)
    with pytest.warns(UserWarning, match=r"both .* in column 'town'") as caught:
        fastreg.LinearRegression().fit(FRAMES[container](X), range(19))
    assert repr(other) in str(caught[0].message) and "'Lyon'" in str(caught[0].message)


def test_unicode_forms_that_print_alike_are_spelt_out():
    with pytest.warns(UserWarning, match=r"N\\xeemes.*Ni\\u0302mes"):
        fastreg.Ridge().fit(pd.DataFrame({"town": ["N\xeemes", "Ni\u0302mes"]}), [0, 1])


@pytest.mark.parametrize("filler", [" ", "\n", "1 ", "a"])
@pytest.mark.parametrize("start", ["", "1", "1:00:00", "jan"])
def test_long_text_is_judged(start, filler):
    """A test that backtracked would not end."""
    text.check_text("note", [start + filler * 300_000 + "\n\nx", "1x", "b"], np.ones(3))


@each_vector
@pytest.mark.parametrize("argument", ["y", "sample_weight", "offset", "groups", "labels"])
def test_nulls_survive(argument, vector, rng):
    X, values = rng.normal(size=(20, 2)), [1, 2] * 10
    given = {"y": values, "groups": values}
    model = fastreg.LogisticRegression() if argument == "labels" else fastreg.PoissonRegressor()
    holed = [*values[:3], None, *values[4:]]
    if argument == "labels":
        argument, holed = "y", [v and str(v) for v in holed]
    with pytest.raises(ValueError, match=f"{argument} .* row 3"):
        fastreg.GroupedModel(model).fit(X, **given | {argument: vector(holed)})


@each_vector
def test_nulls_survive_in_clusters(vector, rng):
    X, y = rng.normal(size=(20, 2)), rng.normal(size=20)
    with pytest.raises(ValueError, match=r"clusters .* row 19"):
        fastreg.LinearRegression().fit(X, y).summary(X, y, clusters=vector([*"ab" * 9, "a", None]))


def test_nulls_survive_in_a_table_of_targets():
    y = pa.table(
        {"a": [1, 2, 3], "b": pa.chunked_array([pa.array([1, None, 2]).dictionary_encode()])}
    )
    with pytest.raises(ValueError, match="y has NaN in column 1, row 1"):
        fastreg.Ridge().fit([[1], [2], [3]], y)


@pytest.mark.parametrize("ordered", [False, True])
def test_chunks_with_their_own_dictionaries(ordered):
    files = [pd.Categorical([f"{f}{i}" for i in range(100)] * 3, ordered=ordered) for f in "ab"]
    X = pa.concat_tables([pa.table(pd.DataFrame({"k": file})) for file in files])
    y, zeros = np.arange(600.0) % 100, np.zeros((600, 1))
    assert_allclose(fastreg.LinearRegression().fit(X, y).predict(X), y, atol=1e-9)
    grouped = fastreg.GroupedModel(fastreg.Ridge()).fit(zeros, y, groups=X["k"])
    assert_allclose(grouped.predict(zeros, groups=X["k"]), y)
    assert len(fastreg.LogisticRegression().fit(zeros, X["k"]).classes_) == 200


@each_model
@pytest.mark.parametrize("with_text", [False, True])
def test_sparse_frames(name, with_text, rng):
    model, X, y = draw(name, rng, 120, 4)
    dense = pd.DataFrame(X * (rng.random(X.shape) < 0.3)).add_prefix("x")
    frame = dense.astype(pd.SparseDtype(float, 0))
    if with_text:
        dense["k"] = frame["k"] = np.array(list("abc"))[np.arange(120) % 3]
    assert sp.issparse(read_features(frame).matrix)
    expected = outputs(clone(model).fit(dense, y, **keys_for(model, X)), dense)
    model.fit(frame, y, **keys_for(model, X))
    found = outputs(model, frame)
    assert_allclose(found, outputs(model, dense), 1e-9, 1e-9)
    if not name.startswith("SGD"):  # whose steps depend on the storage
        assert_allclose(found, expected, 1e-6, 1e-7)
    assert takes_sparse(model) or type(found) is np.ndarray


def test_a_sparse_frame_is_centred_by_the_scaler():
    frame = pd.get_dummies(pd.Series(list("abcd")), sparse=True)
    assert_allclose(fastreg.FeatureScaler().fit_transform(frame).mean(axis=0), 0, atol=1e-15)


@each_model
@pytest.mark.parametrize("make", [pd.Series, pl.Series])
def test_a_series_is_one_column(name, make, rng):
    model, X, y = draw(name, rng, 80, 1)
    series = make(X[:, 0]).rename("x")
    expected = outputs(clone(model).fit(X, y, **keys_for(model, X)), X)
    assert_allclose(outputs(model.fit(series, y, **keys_for(model, X)), series), expected, 1e-9)
    assert model.feature_names_in_.tolist() == ["x"]


def test_a_stata_file(tmp_path):
    region, wage = np.repeat(["east", "north", "south"], 4), np.repeat([10.0, 30, 10], 4)
    pd.DataFrame({"region": pd.Categorical(region)}).to_stata(tmp_path / "a.dta", write_index=False)
    X = pd.read_stata(tmp_path / "a.dta")
    assert_allclose(fastreg.LinearRegression().fit(X, wage).predict(X), wage)


def test_pandas_without_its_private_short_cuts(monkeypatch):
    X = pd.DataFrame({"k": pd.Categorical(DAYS), "x": [0, 1, 2]})
    model = fitted_to(DAYS)
    expected = model.predict(X)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    assert_array_equal(model.predict(X), expected)


def stored_table():
    k = np.arange(24)
    cents = [decimal.Decimal(v) for v in ("0.10", "2.50")]
    return pd.DataFrame(
        {
            "size": pd.Categorical.from_codes(k % 3, ["S", "M", "L", "XL"], ordered=True),
            "day": pd.Categorical(DAYS).take(k // 8),
            "band": CUTS.take(k // 2 % 3),
            "dose": pd.Categorical(np.float32([0.1, 0.7])).take(k // 5 % 2),
            "price": pd.Categorical(cents).take(k // 7 % 2),
        }
    )


def test_models_of_release_0_3_0_keep_their_ranks_and_levels():
    path = Path(__file__).parents[1] / "stored" / "levels-0.3.0.pkl"
    X = stored_table()
    for stored, expected in pickle.loads(path.read_bytes()):
        model = pickle.loads(stored)
        assert model.term_names_[0] == "size"
        with warnings.catch_warnings(action="error"):
            assert_allclose(outputs(model, X), expected, 1e-12)
            assert_allclose(outputs(model, pa.table(X[:1])), expected[:1], 1e-12)
            assert_allclose(outputs(model, X.assign(day=DAYS.date.repeat(8))), expected, 1e-12)
        assert "size[M]" in clone(model).fit(X, np.arange(24) % 5 > 1).term_names_
