"""Slips in users' data that would give a wrong result if they passed unnoticed."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import draw, each_model, fit, keys_for, outputs
from numpy.testing import assert_allclose
from sklearn.model_selection import GroupKFold

import fastreg

LABELS = {
    "numbers": [0, 1, 2],
    "mixed": ["a", 0, 1.5],
    "pairs": pd.MultiIndex.from_tuples([("a", "x"), ("a", "y"), ("b", "x")]),
    "dates": pd.date_range("2024", periods=3),
}


@each_model
@pytest.mark.parametrize("labels", LABELS.values(), ids=LABELS)
def test_columns_whose_labels_are_not_text_keep_their_order(labels, name, rng):
    model, X, y = draw(name, rng, 60, 3)
    frame = pd.DataFrame(X, columns=labels)
    fit(model, frame, y)
    stored = pickle.dumps(model)
    assert b"pandas" not in stored
    model = pickle.loads(stored)
    assert_allclose(outputs(model, frame), outputs(model, X), atol=1e-12)
    with pytest.raises(ValueError, match="same order"):
        outputs(model, frame.iloc[:, ::-1])
    with pytest.raises(ValueError, match="X has 2 features"):
        outputs(model, frame.iloc[:, :2])
    fit(model, X, y)
    assert_allclose(outputs(model, frame.iloc[:, ::-1]), outputs(model, X[:, ::-1]), atol=1e-12)


@each_model
def test_rows_in_another_order_than_their_index(name, rng):
    model, X, y = draw(name, rng, 60, 2)
    X, y = pd.DataFrame(X), pd.Series(y) if y.ndim == 1 else pd.DataFrame(y)
    weights, keys = pd.Series(np.ones(60)), keys_for(model, X)
    for culprit, given in ("y", (y[::-1], weights)), ("sample_weight", (y, weights[::-1])):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            model.fit(X, *given, **keys)
        said = [str(w.message).split()[0] for w in caught if "another order" in str(w.message)]
        assert said == ([] if (name, culprit) == ("scaler", "y") else [culprit])
        if hasattr(model, "score"):
            with pytest.warns(UserWarning, match=f"{culprit} has the index of X in another order"):
                model.score(X, *given, **keys)


@pytest.mark.parametrize("index", [range(9), list("abcdefghi"), [1, 1, 2, 2, 3, 3, 4, 4, 5]])
def test_only_the_same_labels_in_another_order_are_suspect(index, rng):
    X, y = pd.DataFrame(rng.normal(size=(9, 2)), index), pd.Series(rng.normal(size=9), index)
    model = fastreg.Ridge().fit(X[::-1], y[::-1])
    for other in y.set_axis(range(100, 109)), y.set_axis([0, "a", *range(7)]), y.to_numpy():
        assert_allclose(fastreg.Ridge().fit(X, other).coef_, model.coef_)
    with pytest.warns(UserWarning, match=r"y\.loc\[X\.index\]"):
        model.score(X, y[::-1])


@pytest.mark.parametrize("convert", [pa.table, lambda frame: pl.from_arrow(pa.table(frame))])
def test_a_pandas_index_does_not_become_a_feature(convert, rng):
    frame = pd.DataFrame({"a": rng.normal(size=9)}, index=rng.permutation(9))
    with pytest.raises(ValueError, match="index of the pandas frame"):
        fastreg.Ridge().fit(convert(frame), np.arange(9))


@pytest.mark.parametrize("wrap", [lambda model: model, fastreg.OneVsRestClassifier])
def test_a_gap_in_a_list_of_text_is_no_class(wrap):
    model, X = wrap(fastreg.LogisticRegression()), np.eye(4)
    with pytest.raises(ValueError, match="y has NaN in row 2"):
        model.fit(X, ["a", "b", np.nan, "a"])
    assert model.fit(X, ["a", "nan", "nan", "a"]).classes_.tolist() == ["a", "nan"]


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        ({"a": [1, 2]}, TypeError, "Make a frame"),
        ([{"a": 1}, {"a": 2}], TypeError, "Make a frame"),
        (np.zeros(2, "f8,i8"), TypeError, "Make a frame"),
        (np.array([["2024"], ["NaT"]], "M8[D]"), ValueError, "dates or times"),
        (np.array([[1, "Oslo"], [2, "Rome"]], object), ValueError, "'Oslo'.*as a frame"),
    ],
)
def test_other_containers_are_told_the_remedy(X, error, message):
    with pytest.raises(error, match=message):
        fastreg.Ridge().fit(X, [0, 1])


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_is_an_array(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    found = fastreg.Ridge().fit(np.matrix(X), y).predict(np.matrix(X))
    assert_allclose(found, fastreg.Ridge().fit(X, y).predict(X), strict=True)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table])
def test_misspelt_levels(make, rng):
    def frame(*cities):
        return make({"city": list(cities) * 5})

    model = fastreg.Ridge().fit(frame("Oslo", "New York"), rng.normal(size=10))
    assert model.predict(frame("Bern", "Oslo"))[0] == model.intercept_
    for slip, level in ("oslo", "Oslo"), (" Oslo", "Oslo"), ("NEW YORK ", "New York"):
        with pytest.warns(UserWarning, match=f"saw '{level}' and not the '{slip}'.*'city'"):
            model.predict(frame("Oslo", slip))
    with pytest.warns(UserWarning, match="none of those like 'NO'"):
        model.predict(frame("NO", "US"))
    with pytest.warns(UserWarning, match="both 'Oslo' and 'Oslo ' in column 'city'"):
        model.fit(frame("Oslo", "Oslo "), rng.normal(size=10))
    assert len(model.fit(frame("A+", "A", "A-"), rng.normal(size=15)).coef_) == 3


def test_bins_that_were_cut_again(rng):
    x = rng.normal(size=50)
    model = fastreg.Ridge().fit(pd.DataFrame({"x": pd.cut(x, 3)}), x)
    with pytest.warns(UserWarning, match="none of those"):
        model.predict(pd.DataFrame({"x": pd.cut(2 * x, 3)}))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_key_columns_in_another_order(make, rng):
    X, keys = rng.normal(size=(40, 1)), make({"u": np.arange(40) % 2, "v": np.arange(40) // 20})
    model = fastreg.GroupedModel(fastreg.Ridge()).fit(X, X[:, 0], groups=keys)
    assert_allclose(model.predict(X, groups=keys), model.predict(X, groups=keys.to_numpy()))
    with pytest.raises(ValueError, match="groups has the column 'v' where the fit had 'u'"):
        model.predict(X, groups=keys[["v", "u"]])
    with pytest.raises(ValueError, match="such as a frame's column, not 'u'"):
        model.predict(X, groups="u")


@pytest.mark.parametrize("make", [fastreg.RidgeCV, fastreg.LassoCV, fastreg.LogisticRegressionCV])
@pytest.mark.filterwarnings("ignore:The best")
def test_fold_groups_in_another_order_than_their_index(make, rng):
    X, keys = pd.DataFrame(rng.normal(size=(40, 1))), pd.Series(np.arange(40) // 10)
    with pytest.warns(UserWarning, match="groups has the index of X in another order"):
        make(cv=GroupKFold(2)).fit(X, np.arange(40) % 2, groups=keys[::-1])


def test_keys_in_another_order_than_their_index(rng):
    X, keys = pd.DataFrame(rng.normal(size=(40, 1))), pd.Series(np.arange(40) // 20)
    model = fastreg.GroupedModel(fastreg.Ridge())
    for call in (
        lambda **given: model.fit(X, X[0], **given),
        lambda **given: model.predict(X, **given),
    ):
        with pytest.warns(UserWarning, match="groups has the index of X in another order"):
            call(groups=keys[::-1])


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_a_binary_model_cannot_weigh_the_classes_of_y(method):
    model = fastreg.OneVsOneClassifier(fastreg.SGDClassifier(class_weight={0: 1, 1: 1, 2: 9}))
    with pytest.raises(ValueError, match="compute_sample_weight"):
        getattr(model, method)(np.eye(3), [0, 1, 2])
