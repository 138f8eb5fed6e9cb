"""Every public estimator, with a way to draw data that suits it."""

import warnings

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import LocallyWeightedRegression, LogisticRegression, PolynomialRegression

# name: the model, and its kind of y
MODELS = {
    "least squares": (fastreg.LinearRegression(), "real"),
    "least squares by L-BFGS": (fastreg.LinearRegression(solver="lbfgs"), "real"),
    "least squares by Newton-CG": (fastreg.LinearRegression(solver="newton-cg"), "real"),
    "positive": (fastreg.LinearRegression(positive=True), "real"),
    "ridge": (fastreg.Ridge(), "real"),
    "ridge by QR": (fastreg.Ridge(solver="qr"), "real"),
    "ridge CV": (fastreg.RidgeCV(), "real"),
    "ridge CV on folds": (fastreg.RidgeCV(cv=2), "real"),
    "lasso": (fastreg.Lasso(0.1), "real"),
    "elastic net": (fastreg.ElasticNet(0.1), "real"),
    "lasso CV": (fastreg.LassoCV(alphas=4, cv=2), "real"),
    "elastic net CV": (fastreg.ElasticNetCV(alphas=4, cv=2), "real"),
    "logistic": (LogisticRegression(), "two classes"),
    "softmax": (LogisticRegression(), "three classes"),
    "unpenalised logistic": (LogisticRegression(C=np.inf), "two classes"),
    "L1 softmax": (LogisticRegression(l1_ratio=0.5), "three classes"),
    "logistic CV": (fastreg.LogisticRegressionCV(Cs=2, cv=2), "two classes"),
    "probit": (Glm("binomial", "probit"), "share"),
    "negative binomial": (Glm("negative_binomial"), "count"),
    "L1 Poisson": (Glm("poisson", alpha=0.1, l1_ratio=0.5), "count"),
    "Poisson CV": (fastreg.GeneralizedLinearRegressorCV("poisson", "log", 1, 4, KFold(2)), "count"),
    "Poisson": (fastreg.PoissonRegressor(), "count"),
    "gamma": (fastreg.GammaRegressor(), "amount"),
    "Tweedie": (fastreg.TweedieRegressor(power=1.5), "count"),
    "quasi-Poisson": (Glm("quasipoisson"), "count"),
    "Firth": (Glm("binomial", firth=True), "share"),
    "quantile": (fastreg.QuantileRegressor(quantile=0.3, alpha=0), "real"),
    "L1 quantile": (fastreg.QuantileRegressor(alpha=0.02), "real"),
    "Huber": (fastreg.HuberRegressor(), "real"),
    "ordinal": (fastreg.OrdinalRegression(), "three classes"),
    "beta": (fastreg.BetaRegressor(), "share"),
    "Dirichlet": (fastreg.DirichletRegressor(), "shares"),
    "SGD": (fastreg.SGDRegressor(random_state=0), "real"),
    "SGD classes": (fastreg.SGDClassifier("log_loss", random_state=0), "three classes"),
    "polynomial": (PolynomialRegression(), "real"),
    "penalised polynomial": (PolynomialRegression(alpha=1.0), "real"),
    "local": (LocallyWeightedRegression(), "real"),
    "LOWESS": (LocallyWeightedRegression(kernel="tricube", span=0.7, robust_iter=1), "real"),
    "one-vs-rest": (fastreg.OneVsRestClassifier(LogisticRegression()), "three classes"),
    "one-vs-one": (fastreg.OneVsOneClassifier(LogisticRegression()), "three classes"),
    "codes": (fastreg.OutputCodeClassifier(LogisticRegression(), random_state=0), "three classes"),
    "grouped ridge": (fastreg.GroupedModel(fastreg.Ridge()), "real"),
    "grouped Poisson": (fastreg.GroupedModel(fastreg.PoissonRegressor()), "count"),
    "grouped logistic": (fastreg.GroupedModel(LogisticRegression()), "two classes"),
    "scaler": (fastreg.FeatureScaler(with_mean=False), "real"),
}
# These change a frame's columns and compute nothing, so the properties of a fit do not apply.
ENCODERS = {fastreg.RankEncoder}

each_model = pytest.mark.parametrize("name", MODELS)


def draw(name, rng, rows, columns):
    """A new model with X and y for it. X has some zeros, and is exact in float32."""
    model, kind = MODELS[name]
    X = (rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.8)).astype("f4")
    signal = X @ rng.normal(size=columns) / (2 * np.sqrt(max(columns, 1)))
    z, other = signal + rng.normal(size=rows), rng.normal(size=rows)
    parts = np.exp(np.c_[z, other, np.zeros(rows)] / 2)
    ranks = np.argsort(np.argsort(z + other))
    y = {
        "real": z,
        "amount": parts[:, 0],
        "count": np.floor(2 * parts[:, 0]),
        "share": 1 / (1 + np.exp(-z)),
        "shares": parts / parts.sum(axis=1, keepdims=True),
        "two classes": 2 * ranks // max(rows, 1),
        "three classes": 3 * ranks // max(rows, 1),
    }[kind]
    return clone(model), X.astype("f8"), y


def takes_sparse(model):
    return model.__sklearn_tags__().input_tags.sparse


def keys_for(model, X):
    """What a model needs beside X: two groups, once there are rows enough."""
    rows = np.arange(np.shape(X)[0])
    return {"groups": rows % (1 + (len(rows) > 20))} if hasattr(model, "estimator_for") else {}


def fit(model, X, y, weights=None):
    """Fits, and returns whether the data have an estimate. Any other warning is an error."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("ignore", "The best .* edge of the grid|The least populated class")
        warnings.filterwarnings("always", "There is separation")
        model.fit(X, y, sample_weight=weights, **keys_for(model, X))
    return not caught


def outputs(model, X):
    """What the model says of X, as dense numbers."""
    method = next(m for m in ("transform", "predict_proba", "predict") if hasattr(model, m))
    values = getattr(model, method)(X, **keys_for(model, X))
    return values.toarray() if sp.issparse(values) else values
