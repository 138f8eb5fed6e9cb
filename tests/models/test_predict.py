"""Prediction on every form of X, and its short cuts against the general path."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.metrics import accuracy_score, r2_score

import fastreg
from fastreg._data import serving as _serving

WRAPPERS = [fastreg.OneVsRestClassifier, fastreg.OneVsOneClassifier, fastreg.OutputCodeClassifier]
INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", ">i4"]
LIBRARIES = [pd.DataFrame, pl.from_pandas, pa.table]


def classifier(rng, columns, classes, make=fastreg.LogisticRegression):
    model, scores = make(), 1 if classes == 2 else classes
    model.coef_ = rng.normal(size=(scores, columns)) / columns**0.5
    model.intercept_, model.classes_ = rng.normal(size=scores), np.arange(classes)
    model.n_features_in_ = columns
    return model


def layouts(X):
    yield from (X, np.asfortranarray(X))
    for whole in X, np.asfortranarray(X):
        order = "F" if whole is not X else "C"
        yield np.array(X.repeat(2, axis=0), order=order)[::2]
        yield np.array(X.repeat(3, axis=1), order=order)[:, ::3]
        yield np.array(X[::-1, ::-1], order=order)[::-1, ::-1]
    yield from (sp.csr_array(X), sp.csc_array(X), sp.coo_array(X), sp.csc_array(X).tocoo())


@pytest.mark.parametrize("classes", [2, 3, 4, 5, 7, 13, 17])
def test_scores_of_any_shape_and_layout(classes, isa, rng):
    shapes = [(1, 1), (1, 9), (2, 3), (3, 515), (9, 4), (17, 8), (33, 35), (21, 1043), (1100, 7)]
    for rows, columns in [*shapes, (530, 131)]:
        model = classifier(rng, columns, classes)
        for dtype in "f8", "f4", "i8":
            X = (3 * rng.normal(size=(rows, columns))).astype(dtype)
            expected = X.astype(float) @ model.coef_.T + model.intercept_
            for form in layouts(X):
                found = model.decision_function(form).reshape(expected.shape)
                assert np.abs(found - expected).max() < 1e-12
        z = np.c_[np.zeros(rows), expected] if classes == 2 else expected
        assert_allclose(model.predict_proba(X), softmax(z, axis=1), rtol=1e-11)
        assert_allclose(model.predict_log_proba(X), log_softmax(z, axis=1), atol=1e-12)
        assert_array_equal(model.predict(X), z.argmax(axis=1))


@pytest.mark.parametrize("classes", [8, 15, 29, 131])
@pytest.mark.parametrize("shape", [(97, 17), (101, 129), (499, 523)], ids=str)
def test_many_scores_of_long_rows(shape, classes, isa, rng):
    model = classifier(rng, shape[1], classes)
    for dtype in "f8", "f4", "i2":
        X = (3 * rng.normal(size=shape)).astype(dtype)
        X[-1] = X[0]
        expected = X.astype(float) @ model.coef_.T + model.intercept_
        for form in X, X[::-1].copy()[::-1], X.repeat(2, axis=1)[:, ::2]:
            found = model.decision_function(form)
            assert np.abs(found - expected).max() < 1e-12
            if shape[1] > 128 and classes > 16:  # the last rows of a block go another way
                assert_array_equal(found[-1], found[0])
    X = X.astype(float)
    X[-1, -1] = np.inf
    with pytest.raises(ValueError, match=f"infinity in column {shape[1] - 1}, row {shape[0] - 1}"):
        model.predict(X)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_over_their_whole_range(dtype, isa, rng):
    X = rng.integers(0, 256, (70, 40 * np.dtype(dtype).itemsize), np.uint8)
    X = X > 127 if dtype == "?" else X.view(dtype)
    floats, scaler = X.astype(float), fastreg.FeatureScaler().fit(X)
    for classes in 2, 5:
        model = classifier(rng, 40, classes)
        expected = model.decision_function(floats)
        for form in layouts(X) if X.dtype.isnative else [X]:
            assert_allclose(model.decision_function(form), expected, atol=1e-13 * floats.max())
    for form in X, np.asfortranarray(X), X[::-1][::-1], X.repeat(2, axis=1)[:, ::2]:
        assert_array_equal(scaler.transform(form), scaler.transform(floats))


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("classes", [2, 4, 20])
def test_no_entry_escapes_the_check(bad, classes, isa, rng):
    for rows, columns in (1, 1), (1, 6), (5, 3), (19, 37):
        model = classifier(rng, columns, classes)
        model.coef_[:, -1] = 0
        for i, j in (0, 0), (rows - 1, columns - 1), (rows // 2, columns // 2):
            X = np.ones((rows, columns))
            X[i, j] = bad
            for form in *layouts(X), X.tolist():
                with pytest.raises(ValueError, match=f"(NaN|infinity) in column {j}, row {i}"):
                    model.predict(form)


def test_what_lies_beside_the_rows_is_not_read(isa, rng):
    whole = np.full((23, 41), np.nan)
    whole[1:-1, 2:-2] = rng.normal(size=(21, 37))
    for classes in 2, 6:
        model = classifier(rng, 37, classes)
        for X in whole, np.asfortranarray(whole):
            assert np.isfinite(model.decision_function(X[1:-1, 2:-2])).all()


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, sp.csr_array, sp.coo_matrix])
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_a_wrong_width_is_refused(form, dtype, rng):
    with pytest.raises(ValueError, match=r"X has 4 features.*expecting 5"):
        classifier(rng, 5, 2).predict_proba(form(np.ones((1, 4), dtype)))


def test_irregular_lists(rng):
    model = classifier(rng, 2, 2)
    expected = model.decision_function(np.array([[1.0, 2.0]]))
    for rows in [[1, 2.0]], [(1, 2)], ([True, np.float32(2)],), [np.array([1, 2])]:
        assert_array_equal(model.decision_function(rows), expected)
    for rows in [1.0, 2.0], [], [[]], [[1.0, 2.0], [1.0]], [[1.0, None]], [[1.0, "a"]]:
        with pytest.raises(ValueError, match=r"2D array|0 feature|sequence|NaN|has text"):
            model.predict(rows)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("rows", [1, 300])
def test_sparse_rows_are_checked_as_they_are_read(classes, rows, rng):
    model, good = classifier(rng, 50, classes), sp.csr_array(np.eye(rows, 50) + np.eye(rows, 50, 1))
    faults = [("indices", 1, 50), ("indices", 0, -1), ("indptr", 0, 1), ("indptr", -1, 10**6)]
    for name, at, value in [*faults, ("indptr", 1, -5)]:
        X = good.copy()
        getattr(X, name)[at] = value
        with pytest.raises(ValueError, match="malformed"):
            model.predict(X)
    for axis in 0, 1:
        X = good.tocoo(copy=True)
        X.coords[axis][0] = 10**6
        with pytest.raises(ValueError, match="exceeds"):
            model.predict(X)
    twice = good.copy()
    twice.indices[1] = 0
    assert_allclose(model.decision_function(twice), model.decision_function(twice.toarray()))


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("classes", [2, 20])
def test_the_same_bits_on_any_number_of_threads(form, classes, many_cores, rng):
    model, X = classifier(rng, 40, classes), form(rng.normal(size=(20_011, 40)))
    one, many = (model.set_params(n_jobs=n).predict_proba(X) for n in (1, 5))
    assert_array_equal(one, many)


@pytest.mark.parametrize("dtype", ["i1", "i2", "f4", "f8", "U5", "S3", "O", "M8[D]"])
def test_labels_keep_their_type(dtype, rng):
    model, X = classifier(rng, 4, 3), rng.normal(size=(700, 4))
    best = model.predict(X)
    model.classes_ = np.array([3, 20, 100]).astype(dtype)
    assert_array_equal(model.predict(X), model.classes_[best], strict=True)


def test_rival_probabilities_far_from_every_class(isa, rng):
    model = classifier(rng, 3, 4, lambda: fastreg.SGDClassifier(loss="log_loss"))
    model.intercept_ -= 900
    X = rng.normal(size=(30, 3)) * np.geomspace(1, 3000, 30)[:, None]
    expected = log_softmax(log_expit(model.decision_function(X)), axis=1)
    assert_allclose(model.predict_log_proba(X), expected, atol=1e-11)
    assert_allclose(model.predict_proba(X), np.exp(expected), atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3, 6])
def test_pairs_are_decoded(classes, isa, rng):
    X, y = rng.normal(size=(101, 4)), np.arange(101) % classes
    model = fastreg.OneVsOneClassifier(fastreg.LogisticRegression()).fit(X, y)
    odds = np.column_stack([m.decision_function(X) for m in model.estimators_])
    own = odds[:, None, :] * model.code_book_
    scores = (own > 0).sum(axis=2) + own.sum(axis=2) / (3 * (abs(own.sum(axis=2)) + 1))
    assert_allclose(model.decision_function(X), np.diff(scores)[:, 0] if classes == 2 else scores)
    chances = 1 / (1 + np.sum((1 / expit(own) - 1) * (model.code_book_ != 0), axis=2))
    assert_allclose(model.predict_proba(X), chances / chances.sum(axis=1, keepdims=True))


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers_on_one_row_of_many_columns(wrapper, rng):
    X = sp.random_array((60, 9000), density=0.02, format="csr", rng=rng)
    model = wrapper(fastreg.LogisticRegression()).fit(X, np.arange(60) % 4)
    for method in model.predict, model.predict_proba, model.decision_function:
        assert_allclose(method(X[:1]), method(X)[:1], atol=1e-12)
    before = model.decision_function(X)
    model.estimators_[1].sparsify()
    assert_array_equal(model.decision_function(X), before)


@pytest.fixture
def homes(rng):
    k = np.arange(60)
    columns = {
        "area": rng.normal(size=60),
        "city": np.array(["Oslo", "Rome", "Paris"])[k % 3],
        "rooms": k % 7,
        "state": pd.Categorical.from_codes(k % 4, ["poor", "fair", "good", "new"], ordered=True),
        "zone": pd.Categorical.from_codes(k // 30, ["z", "a"]),
        "lift": k % 5 > 2,
        "light": rng.random(60, np.float32),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("make", [fastreg.LinearRegression, fastreg.Ridge])
@pytest.mark.parametrize("kept", [slice(None), ["area", "rooms", "light"], ["rooms"], ["city"]])
def test_a_short_frame_predicts_as_a_long_one(convert, make, kept, homes, rng):
    X = homes.loc[:, kept]
    model = make().fit(convert(X), rng.normal(size=60))
    expected = model.predict(convert(pd.concat([X] * 1200, ignore_index=True)))
    for start, stop in (0, 1), (31, 32), (5, 40), (0, 60):
        rows = convert(X[start:stop].reset_index(drop=True))
        assert_allclose(model.predict(rows), expected[start:stop], atol=1e-13)


ODD_VALUES = [
    *(("area", value) for value in (np.nan, None, "1", pd.Timestamp(0), pd.Timedelta(1))),
    *(("city", value) for value in (None, np.nan, "Bern", 3, pd.Timestamp(0))),
    ("area", pd.Categorical([1])),
    ("area", pd.array([None], "Int64")),
    ("area", pd.array([2], "Int64")),
    ("city", pd.Categorical([None], ["Oslo"])),
    ("city", [["Oslo"]]),
    ("state", "ruin"),
    ("state", "good"),
]


@pytest.mark.parametrize("convert", LIBRARIES)
@pytest.mark.parametrize("make", [fastreg.LinearRegression, fastreg.Ridge])
def test_one_row_is_judged_as_the_general_readers_would(convert, make, homes, rng, monkeypatch):
    model = make().fit(homes, rng.normal(size=60))

    def outcome(row):
        try:
            return round(model.predict(row).item(), 10)
        except ValueError as error:
            return str(error)

    rows = [convert(homes[:1].assign(**{name: value})) for name, value in ODD_VALUES]
    rows += [convert(homes.iloc[:1, ::-1]), convert(homes.iloc[:1, 1:]), convert(homes[:0])]
    quick = list(map(outcome, rows))
    monkeypatch.setattr(_serving, "_FEW_ROWS", 0)
    assert quick == list(map(outcome, rows))
    assert "NaN in column 'area', row 0" in quick[0]


@pytest.mark.parametrize("convert", LIBRARIES)
def test_one_row_of_numbers_is_checked(convert, homes, rng):
    X = homes[["area", "rooms"]]
    model = fastreg.Ridge().fit(X, rng.normal(size=60))
    for value, words in (np.nan, "NaN"), ("1", "text"), (pd.Timestamp(0), "dates"):
        with pytest.raises(ValueError, match=f"{words}.* in column 'area'"):
            model.predict(convert(X[:1].assign(area=value)))
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(X.iloc[:1, ::-1]))


def test_pandas_is_read_through_its_public_interface_too(homes, rng, monkeypatch):
    y = rng.normal(size=60)
    expected = fastreg.Ridge().fit(homes, y).predict(homes)
    monkeypatch.delattr(pd.DataFrame, "_iter_column_arrays")
    model = fastreg.Ridge().fit(homes, y)
    assert_array_equal(model.predict(homes), expected)
    assert_allclose(model.predict(homes[:1]), expected[:1])
    with pytest.raises(ValueError, match="dates or times"):
        model.predict(homes[:1].assign(area=np.array([0], "M8[ns]")))


@pytest.mark.parametrize("shape", [(2,), (5000,), (3001, 3), (9, 300)])
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("weighted", [False, True])
def test_r_squared(shape, offset, weighted, rng):
    X, y = rng.normal(size=(shape[0], 2)), rng.normal(size=shape) + offset
    model, weights = fastreg.Ridge().fit(X, y), rng.random(len(X)) if weighted else None
    for known in y, y.tolist(), np.asfortranarray(y), np.full(shape, 2.0):
        expected = r2_score(known, model.predict(X), sample_weight=weights)
        assert_allclose(model.score(X, known, weights), expected, rtol=1e-11, atol=1e-12)
    y[1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.score(X, y, weights)
    with pytest.raises(ValueError, match="inconsistent"):
        model.score(X, np.zeros(shape)[1:])


@pytest.mark.parametrize("dtype", [int, float, str, object])
def test_accuracy(dtype, rng):
    X, y = rng.normal(size=(90, 2)), rng.integers(0, 4, 90)
    y = y.astype(str).astype(object) if dtype is object else y.astype(dtype)
    model = fastreg.LogisticRegression().fit(X[y != y[0]], y[y != y[0]])
    for known in y, y.tolist(), pd.Series(y), np.where(y == y[0], model.classes_[0], y):
        for weights in None, rng.random(90):
            expected = accuracy_score(known, model.predict(X), sample_weight=weights)
            assert_allclose(model.score(X, known, weights), expected)
    with pytest.raises(ValueError, match="continuous"):
        model.score(X, rng.random(90))
