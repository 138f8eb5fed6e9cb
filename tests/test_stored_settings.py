"""Models of release 0.3.0, with other settings and inputs than the defaults, work as they did.

The fixture was written by running this module with that release, and is never rewritten.
"""

import copy
import pickle
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone, is_classifier

import fastreg
from fastreg import GeneralizedLinearRegressor as GLM
from fastreg import GroupedModel, LogisticRegression

FIXTURE = Path(__file__).parent / "stored" / "settings-0.3.0.joblib"
ROW = np.arange(90)
X = pd.DataFrame(
    {
        "size": np.sin(ROW) + 2,
        "grade": pd.Categorical.from_codes(ROW % 3, ["low", "mid", "high"], ordered=True),
        "band": pd.cut(np.cos(ROW**2), [-1, 0, 1]).as_unordered(),
        "day": pd.Categorical(pd.to_datetime(np.where(ROW % 7 < 3, "2020-01-01", "2021-02-03"))),
        "dose": pd.Categorical(np.float32([0.1, 0.7])[ROW // 5 % 2]),
    }
)
AMOUNTS = np.exp(np.cos(ROW**3) + X["size"].to_numpy() / 2)
COUNTS, LABELS = np.floor(AMOUNTS**2 / 3), np.array(list("uvw"))[np.digitize(AMOUNTS, [2, 4])]
OFFSET, GROUPS = {"offset": np.log(1 + ROW % 4)}, {"groups": ROW // 45}

# Each has a model, its y, and the keywords of its methods.
FITS = {
    "positive": (fastreg.LinearRegression(positive=True), AMOUNTS, {}),
    "descent": (fastreg.LinearRegression(solver=fastreg.GradientDescent()), AMOUNTS, {}),
    "two targets": (fastreg.Ridge([1.0, 2.0]), np.c_[AMOUNTS, COUNTS], {}),
    "ridge folds": (fastreg.RidgeCV(cv=3), AMOUNTS, {}),
    "net folds": (fastreg.ElasticNetCV(alphas=5, l1_ratio=[0.5, 1]), AMOUNTS, {}),
    "softmax": (LogisticRegression(C=np.inf), LABELS, {}),
    "balanced lasso": (LogisticRegression(l1_ratio=1, class_weight="balanced"), LABELS, {}),
    "logistic folds": (fastreg.LogisticRegressionCV(Cs=3, scoring="f1"), 1 * (AMOUNTS > 3), {}),
    "poisson": (GLM("poisson"), COUNTS, OFFSET),
    "negative binomial": (GLM("negative_binomial"), COUNTS, OFFSET),
    "probit": (GLM("binomial", "probit"), 1.0 * (AMOUNTS > 3), {}),
    "sgd": (fastreg.SGDRegressor(random_state=0), AMOUNTS, {}),
    "polynomial": (fastreg.PolynomialRegression(2, 0.1), AMOUNTS, {}),
    "lowess": (fastreg.LocallyWeightedRegression(span=0.8, robust_iter=1), AMOUNTS, {}),
    "grouped softmax": (GroupedModel(LogisticRegression()), LABELS, GROUPS),
    "grouped counts": (GroupedModel(GLM("negative_binomial")), COUNTS, GROUPS | OFFSET),
}
STREAMS = {
    "ridge stream": (fastreg.Ridge(), AMOUNTS, {}),
    "averaged stream": (fastreg.SGDRegressor(average=True, random_state=0), AMOUNTS, {}),
    "pairs stream": (fastreg.OneVsOneClassifier(fastreg.SGDClassifier(random_state=0)), LABELS, {}),
}
WITH_ERRORS = ("softmax", "poisson", "negative binomial", "probit")
RESUMABLE = ("sgd", *STREAMS)


def results(name, model):
    _, y, keywords = (FITS | STREAMS)[name]
    method = "decision_function" if is_classifier(model) else "predict"
    found = {
        "output": getattr(model, method)(X, **keywords),
        "score": model.score(X, y, **keywords),
    }
    if name in WITH_ERRORS:
        summary = model.summary(X, y, clusters=ROW % 11, cov_type="cluster", **keywords)
        found |= {"errors": summary.std_err, "aic": summary.aic}
    if name in RESUMABLE:
        found["resumed"] = getattr(copy.deepcopy(model).partial_fit(X, y), method)(X)
    return found


@pytest.fixture(scope="module")
def stored():
    return joblib.load(FIXTURE)


@pytest.mark.parametrize("name", [*FITS, *STREAMS])
def test_a_stored_model_gives_the_same_results(name, stored):
    model, expected = stored[name]
    for opened in model, pickle.loads(pickle.dumps(model)):
        for key, value in results(name, opened).items():
            assert_allclose(value, expected[key], 1e-6, 1e-9, err_msg=key)


@pytest.mark.parametrize("name", [*FITS, *STREAMS])
def test_parameters_that_came_later_have_their_defaults(name, stored):
    expected = (FITS | STREAMS)[name][0]
    if "Generalized" in repr(expected):  # the dispersion was 1 by default
        expected = clone(expected)
        getattr(expected, "estimator", expected).set_params(dispersion=1.0)
    assert repr(stored[name][0]) == repr(clone(stored[name][0])) == repr(expected)


if __name__ == "__main__" and not FIXTURE.exists():
    warnings.simplefilter("ignore")
    models = {name: model.fit(X, y, **keywords) for name, (model, y, keywords) in FITS.items()}
    for name, (model, y, _) in STREAMS.items():
        classes = {"classes": np.unique(y)} if is_classifier(model) else {}
        models[name] = model.partial_fit(X, y, **classes)
    joblib.dump({name: (model, results(name, model)) for name, model in models.items()}, FIXTURE, 9)
