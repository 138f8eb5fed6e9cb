"""Models stored by earlier releases still open and predict the same.

tests/stored holds two files per format version, of fits and of streams, and no model in them is
ever rewritten. After raising FORMAT_VERSION, or adding an estimator, run this module to store what
is missing.
"""

import pickle
import pickletools
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import MetaEstimatorMixin, is_classifier

import fastreg
from fastreg._models.base import FORMAT_VERSION, Estimator

FOLDER = Path(__file__).parent / "stored"
ESTIMATORS = [
    name
    for name in fastreg.__all__
    if isinstance(getattr(fastreg, name), type) and issubclass(getattr(fastreg, name), Estimator)
]


def table():
    k = np.arange(45)
    return pd.DataFrame(
        {"size": np.sin(k) + 2, "kind": pd.Categorical(np.array(list("abc"))[k % 3])}
    )


def keys(model):
    return {"groups": np.arange(45) % 2} if isinstance(model, fastreg.GroupedModel) else {}


def output(model):
    if hasattr(model, "transform"):
        return np.asarray(model.transform(table()))
    method = next(m for m in ("decision_function", "predict_proba", "predict") if hasattr(model, m))
    return getattr(model, method)(table(), **keys(model))


def fitted(name):
    make = getattr(fastreg, name)
    model = make(fastreg.LogisticRegression()) if issubclass(make, MetaEstimatorMixin) else make()
    if name == "QuantileRegressor":  # whose default penalty leaves no slopes
        model.alpha = 0.01
    if name == "RankEncoder":
        return model.fit(table().astype({"kind": pd.CategoricalDtype(list("cab"), ordered=True)}))
    share = (np.cos(np.arange(45) ** 2) + table()["size"].to_numpy() + 0.5) / 5
    y = np.digitize(share, [0.4, 0.6]) if is_classifier(model) else share
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return model.fit(
            table(), np.c_[y, 1 - y] if name == "DirichletRegressor" else y, **keys(model)
        )


def load(path):
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.name)
def test_stored_models_predict_as_they_did(path):
    for name, (stored, expected) in load(path).items():
        assert_allclose(output(pickle.loads(stored)), expected, 1e-9, 1e-12, err_msg=name)


def first_batch(name):
    return getattr(fastreg, name)().partial_fit(table()[:20], np.cos(np.arange(20) ** 2))


@pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("streams-*.pickle")), ids=lambda path: path.name
)
def test_stored_streams_resume(path):
    y = np.cos(np.arange(45) ** 2)
    for name, (stored, _) in load(path).items():
        resumed = pickle.loads(stored).partial_fit(table()[20:], y[20:])
        assert_allclose(resumed.coef_, getattr(fastreg, name)().fit(table(), y).coef_, 1e-10)


def test_every_estimator_is_stored_in_the_current_format():
    assert sorted(load(FOLDER / f"format-{FORMAT_VERSION}.pickle")) == ESTIMATORS


@pytest.mark.parametrize("name", ESTIMATORS)
def test_pickles_name_only_public_classes(name):
    words = {str(argument) for _, argument, _ in pickletools.genops(pickle.dumps(fitted(name)))}
    assert not [
        word for word in words if word.startswith(("fastreg.", "_core", "pandas", "sklearn"))
    ]


def test_a_newer_format_is_refused():
    state = {**fastreg.Ridge().__getstate__(), "_format_version": FORMAT_VERSION + 1}
    with pytest.raises(ValueError, match=r"stored in format.*Upgrade"):
        fastreg.Ridge().__setstate__(state)


def store(kind, names, make):
    target = FOLDER / f"{kind}-{FORMAT_VERSION}.pickle"
    models = load(target) if target.exists() else {}
    for missing in sorted(set(names) - set(models)):
        new = make(missing)
        models[missing] = pickle.dumps(new), output(new)
        target.write_bytes(pickle.dumps(models))


if __name__ == "__main__":
    store("format", ESTIMATORS, fitted)
    store("streams", ["LinearRegression", "Ridge"], first_batch)
