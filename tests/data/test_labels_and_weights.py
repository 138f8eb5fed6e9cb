"""Rows and batches without weight, and labels of any type."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from catalogue import MODELS, draw, each_model, keys_for, outputs
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_classifier

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore:The best .* edge")
CLASSIFIERS = [name for name, (_, kind) in MODELS.items() if kind.endswith("classes")]


def takes_offset(model):
    return hasattr(getattr(model, "estimator", model), "_family")


@each_model
@pytest.mark.parametrize("value", [np.nan, -np.inf, -0.5])
def test_a_row_without_weight_may_be_undefined(name, value, rng):
    model, X, y = draw(name, rng, 90, 2)
    weights, holed, more = 1.0 * (np.arange(90) % 7 > 0), y.astype(float), keys_for(model, X)
    holed[weights == 0], undefined = value, dict(more)
    if takes_offset(model):
        more["offset"] = rng.random(90) / 9
        undefined["offset"] = np.where(weights, more["offset"], value)
    right = clone(model).fit(X, y, weights, **more)
    given = holed.copy()
    model.fit(X, holed, weights, **undefined)
    assert_array_equal(holed, given)
    if hasattr(model, "score"):
        expected = right.score(X, y, weights, **more)
        assert_allclose(model.score(X, holed, weights, **undefined), expected, 1e-12)
    assert fastreg.verify(model, X, holed, weights, **undefined) or name.startswith("SGD")


@pytest.mark.parametrize(
    "name", ["least squares", "unpenalised logistic", "probit", "negative binomial"]
)
def test_a_summary_drops_rows_without_weight(name, rng):
    model, X, y = draw(name, rng, 90, 2)
    kept = np.arange(90) % 7 > 0
    more = {"offset": np.where(kept, 0.1, np.nan)} if takes_offset(model) else {}
    clean = {key: values[kept] for key, values in more.items()}
    right = clone(model).fit(X[kept], y[kept], **clean).summary(X[kept], y[kept], **clean)
    y = np.where(kept, y, np.nan)
    assert_allclose(
        model.fit(X, y, kept, **more).summary(X, y, kept, **more).std_err, right.std_err, 1e-6
    )


def test_a_fault_is_named_in_its_own_row():
    with pytest.raises(ValueError, match="y has NaN in row 1"):
        fastreg.Ridge().fit([[1], [2], [3], [4]], [0, np.nan, 1, 2], [0, 1, 0, 1])
    with pytest.raises(ValueError, match=r"y is -1.0 in row 1"):
        fastreg.PoissonRegressor().fit([[1], [2], [3], [4]], [0, -1, 1, 2], [0, 1, 0, 1])


@pytest.mark.parametrize("vector", [list, pd.array, pd.Categorical, pl.Series, pa.array])
@pytest.mark.parametrize("labels", [["a", "b"], [3, 4], [False, True]])
def test_a_missing_label_without_weight(vector, labels):
    model = fastreg.LogisticRegression()
    X, y, weights = [[9], [0], [1]], vector([None, *labels]), [0, 1, 1]
    assert model.fit(X, y, weights).classes_.tolist() == labels
    assert model.score(X, y, weights) == 1


STREAMS = [
    fastreg.LinearRegression(),
    fastreg.Ridge(),
    fastreg.SGDRegressor(random_state=0),
    fastreg.SGDClassifier("log_loss", random_state=0),
    fastreg.FeatureScaler(),
    fastreg.OneVsRestClassifier(fastreg.SGDClassifier(random_state=0)),
    fastreg.OneVsOneClassifier(fastreg.SGDClassifier(random_state=0)),
    fastreg.OutputCodeClassifier(fastreg.SGDClassifier(random_state=0), random_state=0),
]


@pytest.mark.parametrize("model", STREAMS, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame])
def test_batches_and_rows_without_weight(model, container, rng):
    X, y, model = container(rng.normal(size=(30, 2))), np.arange(30.0) % 3, clone(model)
    more = {"classes": [0, 1, 2]} if is_classifier(model) else {}
    with pytest.raises(ValueError, match="zero in every row"):
        model.partial_fit(X, y, sample_weight=np.zeros(30), **more)
    weights = 1.0 * (np.arange(30) > 3)
    right = clone(model).partial_fit(X, y, sample_weight=weights, **more)
    model.partial_fit(X, np.where(weights, y, np.nan), sample_weight=weights, **more)
    assert_array_equal(outputs(model, X), outputs(right, X))
    before = pickle.dumps(model)
    assert model.partial_fit(X, y * np.nan, sample_weight=np.zeros(30)) is model
    assert pickle.dumps(model) == before


DAYS = [datetime.date(2024, month, 1) for month in (1, 2, 3)]
LABELS = {
    "digits": lambda y: y.astype(str),
    "integer objects": lambda y: pd.Series(y, dtype=object),
    "nullable": lambda y: pd.array(y, "Int8"),
    "categorical": lambda y: pd.Series(pd.Categorical.from_codes(y, list("abc"))),
    "bytes": lambda y: y.astype("S"),
    "dates": lambda y: [DAYS[k] for k in y],
    "times": lambda y: np.array(DAYS, "M8[ns]")[y],
    "intervals": lambda y: pd.cut(y, [-1, 0, 1, 2]),
    "Polars": lambda y: pl.Series(y.astype(str), dtype=pl.Categorical),
    "Arrow": lambda y: pa.chunked_array([pa.array(y.astype(str)).dictionary_encode()]),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize("convert", LABELS.values(), ids=LABELS)
def test_score_and_class_weight_take_what_fit_takes(name, convert, rng):
    right, X, y = draw(name, rng, 60, 2)
    model, labels, more = clone(right), convert(y), keys_for(right, X)
    if "class_weight" in model.get_params():
        right.set_params(class_weight={1: 4})
        model.set_params(class_weight={list(np.asarray(labels))[y.tolist().index(1)]: 4})
    if name == "ordinal" and isinstance(np.asarray(labels).tolist()[0], str | bytes):
        with pytest.raises(ValueError, match="does not say which is the lowest"):
            model.fit(X, labels)
        return
    expected = right.fit(X, y, **more).score(X, y, **more)
    assert_allclose(model.fit(X, labels, **more).score(X, labels, **more), expected)
    assert_allclose(outputs(model, X), outputs(right, X))


def test_labels_of_another_type_are_refused():
    X, y = [[0], [1]], ["0", "1"]
    with pytest.raises(ValueError, match=r"class_weight names 0.*'0', '1'"):
        fastreg.LogisticRegression(class_weight={0: 1, 1: 4}).fit(X, y)
    with pytest.raises(ValueError, match=r"labels like 0.*classes are like '0'"):
        fastreg.LogisticRegression().fit(X, y).score(X, [0, 1])


@pytest.mark.parametrize("name", ["softmax", "SGD classes", "one-vs-rest", "grouped logistic"])
@pytest.mark.filterwarnings("ignore:.*could not be fitted", "ignore:SGD")
def test_amounts_are_not_classes(name, rng):
    model, X, _ = draw(name, rng, 60, 2)
    prices = np.r_[np.arange(20), np.arange(40) % 10] * 1000
    with pytest.warns(UserWarning, match=r"y looks like amounts.* 20 distinct"):
        model.fit(X, prices, **keys_for(model, X))
    model.fit(X, prices.astype(str), **keys_for(model, X))


@pytest.mark.parametrize("name", ["ridge", "logistic", "Poisson"])
def test_a_dask_block_without_weight(name, rng):
    da = pytest.importorskip("dask.array")
    model, X, y = draw(name, rng, 90, 2)
    weights = 1.0 * (np.arange(90) > 33)
    expected, y = model.fit(X, y, weights).score(X, y, weights), np.where(weights, y, np.nan)
    blocks = [da.from_array(v, (30, *v.shape[1:])) for v in (X, y, weights)]
    assert_allclose(model.fit(*blocks).score(*blocks), expected, 1e-8)
    y[70] = np.nan
    with pytest.raises(ValueError, match="y has NaN in row 70"):
        model.fit(blocks[0], da.from_array(y, 30), blocks[2])
