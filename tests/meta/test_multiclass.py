import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn import config_context, multiclass
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC
from support import LAYOUTS, draw_labels, raw_columns

import fastreg
from fastreg import LogisticRegression
from fastreg._meta.multiclass import codes as _codes

NAMES = ["OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"]


@pytest.mark.parametrize("name", NAMES[:2])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize(
    "inner", [LogisticRegression(class_weight="balanced"), SVC(), GaussianNB()], ids=repr
)
def test_as_scikit_learn_predicts(inner, classes, name, rng):
    X = rng.normal(size=(200, 4))
    y = np.array(list("abcde"))[draw_labels(rng, X, classes)]
    ours, theirs = (getattr(m, name)(inner).fit(X, y) for m in (fastreg, multiclass))
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X).sum(axis=1), 1)
    if hasattr(theirs, "predict_proba"):
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-9)
    if hasattr(inner, "decision_function") and classes > 2:
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("layout", ["C", "Fortran float32", "CSR", "CSC"])
def test_each_binary_model_is_at_its_optimum(layout, name, rng):
    X, w = raw_columns(rng, 300, 4), rng.integers(0, 3, 300)
    y = draw_labels(rng, X, 4)
    model = getattr(fastreg, name)(LogisticRegression()).fit(LAYOUTS[layout](X), y, w)
    assert fastreg.verify(model, X, y, w)
    assert not fastreg.verify(model, X, y)


def test_pairs_that_agree_give_their_softmax(rng):
    X = rng.normal(size=(40, 4))
    model = fastreg.OneVsOneClassifier(LogisticRegression()).fit(X, np.arange(40) % 4)
    for one, column in zip(model.estimators_, model.code_book_.T, strict=True):
        one.coef_, one.intercept_ = column[None], [0]
    assert_allclose(model.predict_proba(X), softmax(X, axis=1), 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_probabilities_far_from_the_data(name, rng):
    X = rng.normal(size=(90, 2))
    model = getattr(fastreg, name)(LogisticRegression()).fit(X, draw_labels(rng, X, 3))
    assert_allclose(model.predict_proba(X * 1e6).sum(axis=1), 1)


@pytest.mark.parametrize(
    ("classes", "length", "distance"), [(2, 3, 3), (3, 4, 2), (9, 1, 1), (10, 15, 6), (26, 39, 15)]
)
def test_code_words_are_far_apart(classes, length, distance):
    for seed in range(20):
        code = _codes.output_code(classes, length, np.random.RandomState(seed))
        distances = (code[:, None] != code).sum(axis=2)[np.triu_indices(classes, 1)]
        assert distances.min() >= distance and np.ptp(code, axis=0).all()


def test_many_code_words_are_further_apart_than_random_ones():
    def least_distance(code):
        agreement = code.astype(float) @ code.T
        return (code.shape[1] - agreement[np.triu_indices(len(code), 1)].max()) / 2

    rng = np.random.RandomState(0)
    at_random = max(least_distance(rng.choice([-1, 1], (300, 200))) for _ in range(20))
    assert least_distance(_codes.output_code(300, 200, rng)) > at_random


def test_output_codes_tell_classes_apart(rng):
    y = np.arange(60) % 3
    X = np.eye(3)[y] * 10 + rng.normal(0, 0.1, (60, 3))
    for seed in range(30):
        assert (
            fastreg.OutputCodeClassifier(LogisticRegression(), random_state=seed)
            .fit(X, y)
            .score(X, y)
            == 1
        )


@pytest.mark.parametrize("name", NAMES)
def test_any_input_that_the_wrapped_model_takes(name, rng):
    texts, y = ["red rose", "blue sky", "green leaf"] * 4, [0, 1, 2] * 4
    wrap = getattr(fastreg, name)
    words = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    assert wrap(words).fit(texts, y).score(texts, y) == 1
    kernel = np.equal.outer(y, y) * 1.0
    assert wrap(SVC(kernel="precomputed")).fit(kernel, y).predict(kernel[:2]).tolist() == [0, 1]
    frame = pd.DataFrame(kernel[:, :3], columns=list("abc"))
    with pytest.raises(ValueError, match="feature names should match"):
        wrap(LogisticRegression()).fit(frame, y).predict(frame[list("cab")])


@pytest.mark.parametrize("inner", [LogisticRegression(), GaussianNB()], ids=repr)
def test_several_labels_a_row(inner, rng):
    X = rng.normal(size=(100, 2))
    y = np.c_[X > 0, np.zeros(100), np.ones(100)].astype(int)
    model = fastreg.OneVsRestClassifier(inner).fit(X, y)
    assert np.mean(model.predict(X) == y) > 0.95
    assert_allclose(model.predict_proba(X)[:, 2:], y[:, 2:], atol=1e-12)


@pytest.mark.parametrize("classes", [2, 3])
def test_class_prior_restores_the_mix(classes, rng):
    """On a saturated design the probabilities are the frequencies, however rows were weighted."""
    X = np.eye(2)[rng.integers(0, 2, 600)][:, 1:]
    y = np.minimum(rng.poisson(0.3 + X[:, 0]), classes - 1)
    expected = LogisticRegression(C=np.inf).fit(X, y).predict_proba(X)
    for prior in np.bincount(y), dict(enumerate(np.bincount(y) / 600)), pd.Series(y).value_counts():
        model = LogisticRegression(C=np.inf, class_weight="balanced", class_prior=prior).fit(X, y)
        assert_allclose(model.predict_proba(X), expected, 1e-8)
    assert fastreg.verify(model, X, y)
    for prior in [1], {7: 1, 0: 1}, [0] * classes:
        with pytest.raises(ValueError, match=r"^class_prior"):
            model.set_params(class_prior=prior).fit(X, y)


@pytest.mark.parametrize("layout", [np.asarray, pd.DataFrame])
def test_each_pair_is_cross_validated_on_its_own_rows(rng, layout):
    y = np.repeat([0, 1, 2], 20)
    X, inner = rng.normal(size=(60, 2)) + y[:, None], fastreg.LogisticRegressionCV(Cs=[1], cv=3)
    model = fastreg.OneVsOneClassifier(inner)
    for own, sides in zip(model.fit(layout(X), y).estimators_, model.code_book_.T, strict=True):
        rows = sides[y] != 0
        assert_allclose(own.scores_, inner.fit(X[rows], y[rows]).scores_, rtol=1e-6)
    X[50, 1] = np.nan
    with pytest.raises(ValueError, match="row 50"):
        model.fit(layout(X), y)


def test_binary_models_do_not_share_a_generator(rng, many_cores):
    X, y = rng.normal(size=(90, 2)), np.arange(90) % 6
    inner = fastreg.SGDClassifier(random_state=np.random.RandomState(0))
    model = fastreg.OneVsRestClassifier(inner, n_jobs=4).fit(X, y)
    assert_array_equal(model.estimators_[5].coef_, inner.fit(X, 1 * (y == 5)).coef_)


def test_a_label_that_is_constant_where_there_is_weight(rng):
    X, c = rng.normal(size=(30, 2)), np.arange(30) % 3
    y, weights = np.c_[c == 0, c != 2], 1.0 * (c < 2)
    frame = pd.DataFrame({"a": X[:, 0], "b": list("uv") * 15})
    model = fastreg.OneVsRestClassifier(LogisticRegression()).fit(frame, y, weights)
    assert fastreg.verify(model, frame, y, weights)
    assert model.set_params(estimator=SVC()).fit(X, y, weights).predict(X)[:, 1].all()
    assert model.term_names_.tolist() == ["x0", "x1"]


def test_weights_reach_the_steps_of_a_pipeline(rng):
    X, w = rng.normal(size=(90, 2)), rng.integers(1, 4, 90)
    y = draw_labels(rng, X, 3)
    expected = fastreg.OneVsOneClassifier(LogisticRegression()).fit(X, y, w).decision_function(X)
    with config_context(enable_metadata_routing=True):
        inner = make_pipeline(LogisticRegression().set_fit_request(sample_weight=True))
        model = make_pipeline(fastreg.OneVsOneClassifier(inner)).fit(X, y, sample_weight=w)
        assert_allclose(model.decision_function(X), expected, atol=1e-8)


def test_several_labels_in_a_frame(rng):
    X = rng.normal(size=(60, 2))
    Y, model = X + rng.normal(size=(60, 2)) > 0, fastreg.OneVsRestClassifier(LogisticRegression())
    expected = model.fit(X, Y).predict_proba(X)
    assert_allclose(model.fit(X, pd.DataFrame(Y).convert_dtypes()).predict_proba(X), expected)
    with pytest.raises(ValueError, match="only 0 and 1"):
        model.fit(X, np.where(Y, "yes", "no"))


@pytest.mark.parametrize("container", [np.ndarray.tolist, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_pairs_of_another_estimator_take_any_container(container, kernel, rng):
    y = np.arange(30) % 3
    X = rng.normal(size=(30, 2)) + y[:, None]
    expected = fastreg.OneVsOneClassifier(SVC(kernel="linear")).fit(X, y).decision_function(X)
    given = container(X @ X.T if kernel == "precomputed" else X)
    model = fastreg.OneVsOneClassifier(SVC(kernel=kernel)).fit(given, y)
    assert_allclose(model.decision_function(given), expected, atol=1e-6)
