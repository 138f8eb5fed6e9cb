"""scikit-learn's `penalty=` on logistic regression."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from catalogue import draw, keys_for, outputs
from numpy.testing import assert_array_equal
from sklearn.base import clone

import fastreg
from fastreg import LogisticRegression, LogisticRegressionCV

pytestmark = pytest.mark.filterwarnings("ignore:The best .* edge")


@pytest.fixture
def data(rng):
    _, X, y = draw("logistic", rng, 120, 3)
    return pd.DataFrame(X).add_prefix("x").assign(k=list("abc") * 40), y


@pytest.mark.parametrize(
    ("given", "same"),
    [
        ({"penalty": "l1", "solver": "liblinear"}, {"l1_ratio": 1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3}, {"l1_ratio": 0.3}),
        ({"penalty": None, "C": 0.1}, {"C": np.inf}),
    ],
)
@pytest.mark.parametrize("wrap", [clone, fastreg.GroupedModel, fastreg.OneVsRestClassifier])
def test_penalty(given, same, wrap, data):
    (X, y), model = data, wrap(LogisticRegression(**given))
    right = wrap(LogisticRegression(**same)).fit(X, y, **keys_for(model, X))
    assert_array_equal(outputs(model.fit(X, y, **keys_for(model, X)), X), outputs(right, X))
    assert fastreg.verify(model, X, y, **keys_for(model, X))


def test_no_penalty_has_a_summary(data):
    found, right = (
        model.fit(*data).summary(*data)
        for model in (LogisticRegression(None), LogisticRegression(C=np.inf))
    )
    assert_array_equal(found.std_err, right.std_err)


@pytest.mark.parametrize(
    ("given", "same"),
    [
        ({"penalty": "l1"}, {"l1_ratios": [1]}),
        ({"penalty": "l2", "l1_ratios": None}, {}),
        ({"penalty": "elasticnet", "l1_ratios": [0.3]}, {"l1_ratios": [0.3]}),
    ],
)
def test_penalty_in_cross_validation(given, same, data):
    found, right = (LogisticRegressionCV(Cs=3, cv=2, **o).fit(*data) for o in (given, same))
    assert_array_equal(found.coef_, right.coef_)


def test_no_penalty_in_cross_validation(data):
    assert np.inf == LogisticRegressionCV(penalty=None, cv=2).fit(*data).C_


def test_mistakes(data):
    with pytest.warns(UserWarning, match="penalty='l2' overrules l1_ratio"):
        LogisticRegression("l2", l1_ratio=0.5).fit(*data)
    with pytest.raises(ValueError, match="penalty"):
        LogisticRegression("l3").fit(*data)
    with pytest.raises(ValueError, match="l1_ratio"):
        LogisticRegression("elasticnet", l1_ratio=None).fit(*data)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_a_model_stored_without_it_is_refitted(name, data):
    path = Path(__file__).parents[1] / "stored" / "format-1.pickle"
    model = pickle.loads(pickle.loads(path.read_bytes())[name][0])
    right = getattr(fastreg, name)().fit(*data)
    for refitted in clone(model), model:
        assert_array_equal(refitted.fit(*data).coef_, right.coef_)
