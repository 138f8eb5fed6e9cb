"""Programs written for scikit-learn's estimators run on their namesakes."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context, linear_model, multiclass
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency
from support import draw_labels

import fastreg

pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")
WRAPPERS = ["OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"]


class TestWrappersInBatches:
    @pytest.mark.parametrize("name", WRAPPERS[:2])
    @pytest.mark.parametrize("own", [True, False])
    def test_as_scikit_learn_learns(self, rng, name, own):
        X = rng.normal(size=(120, 4))
        y = 3 + draw_labels(rng, X, 4)
        options = {"loss": "log_loss", "learning_rate": "constant", "shuffle": False}
        inner = linear_model.SGDClassifier(**options)
        theirs = getattr(multiclass, name)(inner)
        ours = getattr(fastreg, name)(
            fastreg.SGDClassifier(standardize=False, **options) if own else inner
        )
        for rows in np.split(np.arange(120), [1, 3, 60]):
            theirs.partial_fit(X[rows], y[rows], [3, 4, 5, 6])
            ours = pickle.loads(pickle.dumps(ours.partial_fit(X[rows], y[rows], [6, 5, 4, 3])))
            assert_allclose(ours.predict_proba(X).sum(axis=1), 1)
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)

    @pytest.mark.parametrize("name", WRAPPERS)
    @pytest.mark.parametrize("form", [lambda X: X, lambda X: sp.csc_array(pd.get_dummies(X) * 1.0)])
    def test_levels_that_come_later(self, rng, name, form):
        y = np.r_[0, 0, 1, rng.integers(0, 3, 300)]
        X = pd.DataFrame({"kind": pd.Categorical(np.array(list("xyz"))[y])})
        model = getattr(fastreg, name)(fastreg.SGDClassifier(random_state=0))
        model.partial_fit(form(X[:3]), y[:3], [0, 1, 2])
        assert model.predict(form(X)).shape == y.shape
        assert model.partial_fit(form(X), y, sample_weight=1 + y).score(form(X), y) == 1

    @pytest.mark.parametrize("inner", [fastreg.SGDClassifier(), GaussianNB()], ids=repr)
    def test_a_failure_changes_nothing(self, rng, inner):
        X, y = rng.normal(size=(30, 2)), np.arange(30) % 3
        model = fastreg.OneVsOneClassifier(inner)
        with pytest.raises(ValueError, match="classes must be passed"):
            model.partial_fit(X, y)
        before = model.fit(X, y).predict_proba(X)
        spoiled = np.where(y[:, None] == 2, np.nan, X)
        for batch, message in ((spoiled, y), "NaN"), ((X, y + 1), "label 3"), ((X.T, y), "30 feat"):
            with pytest.raises(ValueError, match=message):
                model.partial_fit(*batch)
        assert_array_equal(model.predict_proba(X), before)

    def test_only_if_the_estimator_can(self):
        assert not hasattr(fastreg.OneVsRestClassifier(fastreg.LogisticRegression()), "partial_fit")

    @pytest.mark.parametrize("inner", [fastreg.SGDClassifier(), GaussianNB()], ids=repr)
    def test_column_names(self, inner):
        check_dataframe_column_names_consistency("wrapper", fastreg.OneVsRestClassifier(inner))


@pytest.mark.parametrize(
    "name", [n for n in fastreg.__all__ if hasattr(linear_model, n) or hasattr(multiclass, n)]
)
@pytest.mark.parametrize("classes", [2, 3])
def test_every_attribute_and_method_is_there(rng, name, classes):
    X, y = rng.normal(size=(60, 3)), 1 + np.arange(60) % classes
    inner = [fastreg.SGDClassifier()] * (name in WRAPPERS)
    ours = getattr(fastreg, name)(*inner).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        theirs = getattr(multiclass if inner else linear_model, name)(*inner).fit(X, y)
    public = {key for key in dir(theirs) if key[0] != "_" and hasattr(theirs, key)}
    missing = {key for key in public - set(theirs.get_params()) if not hasattr(ours, key)}
    assert missing <= {"set_callbacks", "param", "loss_functions"}  # the last two are undocumented


@pytest.mark.parametrize("y", [np.arange(30) % 2, np.arange(30) % 3, np.eye(3)[np.arange(30) % 3]])
def test_label_binarizer(rng, y):
    X, inner = rng.normal(size=(30, 2)), fastreg.LogisticRegression()
    ours, theirs = (m.OneVsRestClassifier(inner).fit(X, y) for m in (fastreg, multiclass))
    assert ours.label_binarizer_.y_type_ == theirs.label_binarizer_.y_type_
    assert_array_equal(*(m.label_binarizer_.transform(y).toarray() for m in (ours, theirs)))


def test_a_sparsified_regressor(rng):
    X = rng.normal(size=(100, 6))
    model = fastreg.SGDRegressor(penalty="l1", alpha=0.1, random_state=0).fit(X, X[:, 0])
    before = model.predict(X)
    assert model.sparsify().sparsify().coef_.shape == (1, 6) and model.coef_.nnz == 1
    assert_array_equal(model.predict(X), before, strict=True)
    assert_array_equal(model.densify().predict(X), before, strict=True)
    assert model.sparsify().partial_fit(X, X[:, 0]).coef_.shape == (6,)


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc", None])
def test_logistic_cv_scores_as_it_chose(rng, scoring):
    X, w = rng.normal(size=(90, 3)), rng.random(90)
    y, options = draw_labels(rng, X, 2), {"Cs": [0.01, 1], "l1_ratios": [0], "scoring": scoring}
    ours = fastreg.LogisticRegressionCV(**options).fit(X, y)
    theirs = linear_model.LogisticRegressionCV(
        **options, solver="newton-cg", tol=1e-12, use_legacy_attributes=False
    ).fit(X, y)
    assert_allclose(ours.scores_, theirs.scores_, 1e-8)
    assert_allclose(ours.score(X, y, w), theirs.score(X, y, sample_weight=w), 1e-8)


class TestRouting:
    @pytest.fixture(autouse=True)
    def routing(self):
        with config_context(enable_metadata_routing=True):
            yield

    @pytest.mark.parametrize("name", [n for n in fastreg.__all__ if n.endswith("CV")])
    def test_groups_reach_a_splitter_that_uses_them(self, rng, name):
        X, groups, make = rng.normal(size=(90, 3)), np.arange(90) % 6, getattr(fastreg, name)
        y = draw_labels(rng, X, 2)
        direct = make(cv=GroupKFold(3)).fit(X, y, groups=groups)
        piped = make_pipeline(make(cv=GroupKFold(3))).fit(X, y, groups=groups)
        assert_array_equal(piped[-1].coef_, direct.coef_)
        outer = cross_val_score(make(), X, y, cv=GroupKFold(2), params={"groups": groups})
        assert np.isfinite(outer).all()

    @pytest.mark.parametrize("name", WRAPPERS[:2])
    def test_weights_reach_an_estimator_that_asks(self, rng, name):
        X, y, w = rng.normal(size=(60, 3)), np.arange(60) % 3, rng.random(60)
        inner = fastreg.LogisticRegression().set_fit_request(sample_weight=True)
        ours, theirs = (
            make_pipeline(getattr(m, name)(inner)).fit(X, y, sample_weight=w)
            for m in (fastreg, multiclass)
        )
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("name", ["ElasticNet", "ElasticNetCV", "LassoCV"])
@pytest.mark.parametrize("form", [np.asarray, sp.csc_matrix])
@pytest.mark.parametrize("shape", [(60, 5), (30, 700)])
@pytest.mark.parametrize(
    "options", [{"alphas": 6, "eps": 0.05}, {"alphas": [0.1, 1], "positive": True}]
)
def test_path(rng, name, form, shape, options):
    X = rng.normal(0.2, size=shape)
    y = X[:, 0] - X[:, 1] + rng.normal(size=len(X))
    ours = getattr(fastreg, name).path(form(X), y, return_n_iter=True, **options)
    theirs = getattr(linear_model, name).path(X, y, tol=1e-13, max_iter=10**5, **options)
    for mine, expected in zip(ours[:3], theirs, strict=True):
        assert_allclose(mine, expected, atol=1e-8, strict=True)
    assert len(ours[3]) == len(ours[0])


def test_path_names_bad_input():
    with pytest.raises(ValueError, match="NaN in column 0, row 1"):
        fastreg.Lasso.path([[0], [np.nan]], [0, 1])
