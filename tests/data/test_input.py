"""Bad input is refused by name and place; unusual input gives the usual answer."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from support import LAYOUTS, coefficients

import fastreg
from fastreg._engine import runtime

each_model = pytest.mark.parametrize("make", [fastreg.Ridge, fastreg.LogisticRegression])


@pytest.fixture
def data(rng):
    return rng.integers(0, 9, (300, 3)).astype(float), rng.integers(0, 2, 300)


@each_model
@pytest.mark.parametrize("layout", ["C", "Fortran float32", "strided", "CSR", "CSC"])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
@pytest.mark.parametrize("row", [0, 17, 299])
def test_not_finite_x(row, value, word, layout, make, data):
    X, y = data
    model = make().fit(X, y)
    before = dict(vars(model))
    X[row, 2] = value
    bad, message = LAYOUTS[layout](X), f"X has {word} in column 2, row {row}"
    for call in (
        model.predict,
        lambda X: model.fit(X, y),
        lambda X: model.fit(X, y, np.arange(300) != row),
    ):
        with pytest.raises(ValueError, match=message):
            call(bad)
    assert all(vars(model)[key] is value for key, value in before.items())


@each_model
def test_missing_values_by_name(make, data):
    X, y = data
    frame = pd.DataFrame(X, columns=["a", "age", "c"]).astype("Int64")
    frame.loc[17, "age"] = pd.NA
    with pytest.raises(ValueError, match="NaN in column 'age', row 17"):
        make().fit(frame, y)
    with pytest.raises(ValueError, match="NaN in column 0, row 4"):
        make().fit(np.ma.masked_array(X, np.indices(X.shape)[0] == 4), y)
    for missing in (
        np.where(np.arange(300) == 9, np.nan, y),
        np.ma.masked_array(y, np.arange(300) == 9),
    ):
        with pytest.raises(ValueError, match="y has NaN in row 9"):
            make().fit(X, missing)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b"], "missing label in row 1"),
        (pd.array(["a", "b", None], "string"), "missing label in row 2"),
        (np.array(["2024", "NaT", "2025"], "M8[D]"), "missing label in row 1"),
        (np.array(["a", 1, "b"], object), "mixes labels of types int and str"),
        ([0, 0.5, 1], "y is 0.5 in row 1.*continuous"),
        (["a", "a", "a"], "only one class, 'a'"),
        ([0, 1], "X has 3 rows but y has 2"),
        (np.eye(3), "1d array"),
    ],
)
def test_bad_labels(y, message):
    with pytest.raises(ValueError, match=message):
        fastreg.LogisticRegression().fit(np.eye(3), y)


@each_model
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -2, 1], "-2.0 in row 1"),
        ([1, 1, np.nan], "nan in row 2"),
        ([np.inf, 1, 1], "inf in row 0"),
        ([0, -0.0, 0], "zero in every row"),
        ([1, 1], "sample_weight has 2"),
        (["a", "b", "c"], "sample_weight must hold numbers"),
    ],
)
def test_bad_weights(weights, message, make):
    with pytest.raises(ValueError, match=message):
        make().fit(np.eye(3), [0, 1, 0], weights)


@pytest.mark.parametrize(
    "model",
    [
        fastreg.Ridge(-1),
        fastreg.Ridge([1, 2]),
        fastreg.Ridge(solver="fast"),
        fastreg.Ridge(fit_intercept="no"),
        fastreg.LogisticRegression(C=0),
        fastreg.LogisticRegression(tol=np.nan),
        fastreg.LogisticRegression(max_iter=0),
        fastreg.LogisticRegression(n_jobs=0),
        fastreg.LogisticRegression(class_weight={0: -1}),
        fastreg.LogisticRegression(class_weight="auto"),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(model, data):
    name = repr(model).split("(")[1].split("=")[0]
    with pytest.raises(ValueError, match=f"^{name}"):
        model.fit(*data)


@each_model
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize(
    ("array", "at", "value"),
    [
        ("indices", 4, -1),
        ("indices", 4, 300),
        ("indptr", 0, 1),
        ("indptr", 1, -5),
        ("indptr", -1, 10**6),
    ],
)
def test_malformed_sparse(array, at, value, form, make, data):
    X = form(data[0])
    getattr(X, array)[at] = value
    with pytest.raises(ValueError, match=f"malformed sparse matrix: X.{array}"):
        make().fit(X, data[1])


def stored_twice(X):
    X = sp.csr_array(X / 2)
    return sp.csr_array((X.data.repeat(2), X.indices.repeat(2), X.indptr * 2), X.shape)


@each_model
@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.uint8,
        np.float16,
        lambda X: X.astype(">f8"),
        lambda X: X.astype(object),
        lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
        pd.DataFrame,
        pl.DataFrame,
        sp.coo_array,
        sp.lil_array,
        lambda X: sp.csr_array(X.astype(int)),
        lambda X: sp.csc_array(X[::-1])[np.arange(300)[::-1]],
        stored_twice,
    ],
)
def test_other_forms_give_the_same_fit(form, make, data):
    X, y = data
    given = form(X)
    arrays = [
        getattr(given, name).copy() for name in ("data", "indices") if hasattr(given, "indices")
    ]
    assert_allclose(coefficients(make().fit(given, y)), coefficients(make().fit(X, y)), 1e-8)
    for name, before in zip(("data", "indices"), arrays, strict=False):
        assert_array_equal(getattr(given, name), before)


@each_model
def test_a_memory_map_is_read_in_place(make, data, tmp_path):
    np.save(tmp_path / "X.npy", data[0])
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert np.shares_memory(fastreg._data.features.read_features(mapped).matrix, mapped)
    assert_array_equal(make().fit(mapped, data[1]).coef_, make().fit(*data).coef_)


@each_model
def test_coefficients_set_by_hand_are_checked(make, data):
    model = make().fit(*data)
    model.intercept_ = np.zeros(4)
    with pytest.raises(ValueError, match="intercept_ has 4 entries"):
        model.predict(data[0])
    model.coef_ = np.zeros(2)
    with pytest.raises(ValueError, match=r"coef_ has shape \(2,\)"):
        model.predict(data[0])


@pytest.mark.parametrize(
    "model", [fastreg.Ridge(solver="qr"), fastreg.LogisticRegression(solver="newton")]
)
def test_work_that_cannot_fit_is_refused_with_its_size(model, monkeypatch):
    monkeypatch.setattr(runtime, "MEMORY_LIMIT", 2**30)
    with pytest.raises(MemoryError, match=r"at least [\d,.]+ GiB"):
        model.fit(sp.hstack([sp.eye_array(4)] * 25_000, format="csr"), [0, 1, 0, 1])


def test_rows_that_no_fold_reads_are_checked(data):
    X, y = data
    X[299, 1] = np.nan
    model = fastreg.LogisticRegressionCV(Cs=[1], cv=[(range(99), range(99, 200))], refit=False)
    with pytest.raises(ValueError, match="NaN in column 1, row 299"):
        model.fit(X, y)


@pytest.mark.parametrize(
    "inner",
    [
        fastreg.OneVsRestClassifier(fastreg.LogisticRegression()),
        fastreg.OneVsOneClassifier(fastreg.LogisticRegression()),
        fastreg.LogisticRegressionCV(Cs=[1]),
    ],
)
def test_a_pair_of_classes_names_the_row_of_all_x(inner, data):
    X = data[0]
    X[200, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN in column 1, row 200\."):
        fastreg.OneVsOneClassifier(inner).fit(X, np.arange(300) % 3)


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
def test_the_check_of_sparse_indices_misses_nothing(rng, index_type):
    for _ in range(2000):
        starts = np.cumsum([0, *rng.integers(0, 3, 4)]).astype(index_type)
        rows = [np.sort(rng.integers(-1, 9, count)) for count in np.diff(starts)]
        rows = [row[::-1] if rng.random() < 0.1 else row for row in rows]
        indices = np.concatenate(rows).astype(index_type)
        expected = "not canonical" if any(len(set(row)) < len(row) for row in rows) else "valid"
        if not np.isin(indices, range(8)).all():
            expected = "indices"
        check = fastreg._engine._core.sparse_design(
            (4, 8), False, np.ones(len(indices)), indices, starts
        )
        assert check[1] == expected


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix])
@pytest.mark.parametrize(
    ("shape", "heavy"), [((200, 6), 1e13), ((200, 6), 1e17), ((150, 1100), 1e13)]
)
def test_a_huge_weight_on_a_sparse_row(shape, heavy, form, rng):
    X = rng.normal(size=shape) * (rng.random(shape) < min(0.6, 30 / shape[1]))
    y = np.exp(X @ rng.normal(size=shape[1]) / 9 + rng.normal(size=len(X)) / 3)
    w = np.where(np.arange(len(X)) == 5, heavy, np.arange(len(X)) % 3)
    with pytest.warns(UserWarning, match="almost none of sample_weight.*dense"):
        fastreg.Ridge().fit(form(X), y, w)
    w[5], w[7] = 1, 1 / heavy  # a light row does no harm
    expected = fastreg.Ridge().fit(X, y, w).predict(X)
    np.testing.assert_allclose(fastreg.Ridge().fit(form(X), y, w).predict(X), expected, atol=1e-5)
