"""Prediction, from one row to millions."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
import workloads as w
from sklearn import compose, linear_model, multiclass, pipeline, preprocessing

import fastreg

FORMS = {
    "C order": np.asarray,
    "Fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "float32": np.float32,
    "int64": np.int64,
    "list": np.ndarray.tolist,
    "CSR": sp.csr_array,
    "COO": sp.coo_array,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "Polars": pl.DataFrame,
}
# rows, columns, classes, form, method
LARGE = [
    (200_000, 50, 2, "C order", "predict_proba"),
    (200_000, 50, 2, "Fortran", "predict_proba"),
    (200_000, 50, 2, "strided", "predict_proba"),
    (200_000, 50, 2, "float32", "predict_proba"),
    (200_000, 50, 2, "int64", "predict_proba"),
    (200_000, 50, 2, "Polars", "predict_proba"),
    (200_000, 50, 10, "C order", "score"),
    (2_000_000, 1, 2, "C order", "predict"),
    (2_000, 5_000, 10, "Fortran", "predict"),
    (2_000, 5_000, 100, "C order", "decision_function"),
    (77_773, 131, 7, "C order", "predict"),
    (200_000, 50_000, 2, "CSR", "predict"),
    (200_000, 50_000, 2, "COO", "predict"),
]


def makers(name):
    """fastreg's estimator and scikit-learn's."""
    if name == "FeatureScaler":
        return fastreg.FeatureScaler(), preprocessing.StandardScaler()
    if name == "PolynomialRegression":
        steps = preprocessing.PolynomialFeatures(2), linear_model.LinearRegression()
        return fastreg.PolynomialRegression(2), pipeline.make_pipeline(*steps)
    if hasattr(multiclass, name):
        ours, theirs = makers("LogisticRegression")
        return getattr(fastreg, name)(ours), getattr(multiclass, name)(theirs)
    options = {"loss": "log_loss"} if name == "SGDClassifier" else {}
    return getattr(fastreg, name)(**options), getattr(linear_model, name)(**options)


def race_method(race, name, goal, models, method, *arguments):
    ours, *others = (lambda model=model: getattr(model, method)(*arguments) for model in models)
    race(name, goal, ours, dict(zip(["scikit-learn", "intelex"], others, strict=False)))


def fitted(models, X, y):
    return [model.fit(X, y) for model in models]


@pytest.mark.parametrize("form", ["C order", "float32", "int64", "list", "CSR", "pandas", "Polars"])
def test_one_row(race, form):
    X = w.dense(1_000, 50)
    models = fitted(makers("LogisticRegression"), FORMS[form](X), w.labels(X))
    goal = 35 if form == "C order" else 20
    race_method(race, f"one-row, {form}", goal, models, "predict_proba", FORMS[form](X[:1]))


def test_one_hashed_row(race):
    X = w.zipf(100, 2**18, 50)
    models = fitted(makers("SGDClassifier"), X, np.arange(100) % 10)
    race_method(
        race, "one-row, CSR of 2^18 columns, 10 classes", 20, models, "predict_proba", X[:1]
    )


@pytest.mark.parametrize("library", ["pandas", "Polars"])
def test_one_row_with_categories(race, library):
    X, k = w.dense(1_000, 8), np.arange(1_000)
    frame = FORMS["pandas"](X).assign(a=[f"a{i}" for i in k % 5], b=[f"b{i}" for i in k % 31])
    frame = frame if library == "pandas" else pl.from_pandas(frame)
    ours, theirs = makers("LogisticRegression")
    coder = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["a", "b"]), remainder="passthrough"
    )
    models = fitted([ours, pipeline.make_pipeline(coder, theirs)], frame, w.labels(X))
    race_method(race, f"one-row, {library} with text", 20, models, "predict_proba", frame[:1])


@pytest.mark.parametrize("rows", [1, 100_000])
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("Ridge", "predict"),
        ("PoissonRegressor", "predict"),
        ("SGDClassifier", "predict_proba"),
        ("OneVsRestClassifier", "predict_proba"),
        ("OneVsOneClassifier", "predict"),
        ("PolynomialRegression", "predict"),
        ("FeatureScaler", "transform"),
    ],
)
def test_estimator(race, name, method, rows):
    X = w.dense(max(rows, 500), 6 if name == "PolynomialRegression" else 50)
    models = fitted(makers(name), X[:500], np.arange(500) % 10)
    label = f"{name}.{method}, {rows:,} x {X.shape[1]}"
    goal = 2 if rows > 1 else 35 if name == "Ridge" else 20
    race_method(race, label, goal, models, method, X[:rows])


@pytest.mark.parametrize(("rows", "columns", "classes", "form", "method"), LARGE)
def test_large(race, rows, columns, classes, form, method):
    sparse = form in ("CSR", "COO")
    X = FORMS[form](w.zipf(rows, columns, 50) if sparse else w.dense(rows, columns))
    y, models = np.arange(rows) % classes, makers("LogisticRegression")
    if w.intelex and not sparse:
        models = *models, w.intelex.LogisticRegression()
    models = fitted(models, (X.tocsr() if sparse else X)[:300], y[:300])
    name = f"{method}, {rows:,} x {columns:,}, {classes} classes, {form}"
    race_method(race, name, 2, models, method, *([X, y] if method == "score" else [X]))
