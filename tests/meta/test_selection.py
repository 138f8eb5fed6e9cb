import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.metrics import get_scorer, log_loss, make_scorer, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut, StratifiedKFold
from support import LAYOUTS, coefficients, draw_labels, exact_ridge, linear_scores, raw_columns

import fastreg
from fastreg import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV

pytestmark = pytest.mark.filterwarnings("ignore:The best .* is at the edge")
each_layout = pytest.mark.parametrize("layout", ["C", "Fortran float32", "CSR", "CSC"])
ALPHAS = [30.0, 1e-3, 1.0]


def refitted_without_each_row(X, y, w, alpha, fit_intercept=True):
    model = Ridge(alpha, fit_intercept=fit_intercept, solver="qr")
    fits = (model.fit(X, y, w * (np.arange(len(y)) != i)) for i in range(len(y)))
    return np.array([fit.predict(X[[i]])[0] for i, fit in enumerate(fits)])


@each_layout
@pytest.mark.parametrize("shape", [(70, 1), (75, 11), (20, 19), (18, 40)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_is_exact(fit_intercept, shape, layout, isa, rng):
    X, y = raw_columns(rng, *shape), rng.normal(size=(shape[0], 2))
    w = 5 * rng.random(len(X)) * (np.arange(len(X)) != 4)
    model = RidgeCV(ALPHAS, fit_intercept=fit_intercept, scoring="r2", store_cv_results=True)
    expected = np.stack([refitted_without_each_row(X, y, w, a, fit_intercept) for a in ALPHAS], 2)
    assert_allclose(model.fit(LAYOUTS[layout](X), y, w).cv_results_, expected, 1e-7, 1e-7)
    model.set_params(scoring=None).fit(LAYOUTS[layout](X), y, w)
    errors = w[:, None, None] * (expected - y[:, :, None]) ** 2
    assert_allclose(model.scores_, -errors.mean(axis=(0, 1)), 1e-7)


def test_ridge_with_one_huge_column_and_a_duplicate(rng):
    X = rng.normal(size=(60, 3))
    y = X @ [1, -2, 3] + rng.normal(0, 0.1, 60)
    X = np.c_[X * [1, 1, 1e9], X[:, 0]]
    model = RidgeCV([1e-6, 0.01, 1e6], store_cv_results=True).fit(X, y)
    expected = (refitted_without_each_row(X, y, np.ones(60), 0.01) - y) ** 2
    assert_allclose(model.cv_results_[:, 1], expected, 1e-8)
    assert_allclose(coefficients(model), exact_ridge(X, y, model.alpha_), 1e-12)
    assert fastreg.verify(model, X, y)


@pytest.mark.parametrize("shape", [(3, 60), (49, 130), (97, 150), (260, 73), (190, 48)])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_leave_one_out_across_tiles_and_many_powers_of_ten(fit_intercept, shape, isa, rng):
    X, y = rng.normal(size=shape), rng.normal(size=(shape[0], 2))
    y[:, 1] += 3 * X[:, 0]
    alphas = [1e12, *np.logspace(-6, 6, 5), 1.0]
    options = {"fit_intercept": fit_intercept, "alpha_per_target": True}
    model = RidgeCV(alphas, store_cv_results=True, **options).fit(X, y)
    for row in 0, len(X) - 1:
        others = np.arange(len(X)) != row
        fits = (Ridge(a, fit_intercept=fit_intercept).fit(X[others], y[others]) for a in alphas)
        errors = np.array([y[row] - fit.predict(X[[row]])[0] for fit in fits])
        assert_allclose(model.cv_results_[row], errors.T**2, 1e-9)
    for alpha in 1.0, 1e3:
        model = RidgeCV([alpha, 1e-3 * alpha, 10 * alpha], **options).fit(X, y)
        direct = Ridge(model.alpha_, fit_intercept=fit_intercept, solver="qr").fit(X, y)
        assert_allclose(coefficients(model), coefficients(direct), 0, 1e-13)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("twist", ["twin rows", "empty row", "huge column", "heavy row", "offset"])
def test_awkward_wide_leave_one_out(twist, layout, rng):
    X, y, w = rng.normal(size=(27, 45)), rng.normal(size=27), np.ones(27)
    X[3] = {"twin rows": X[11], "empty row": 0}.get(twist, X[3])
    X[:, 5] *= 1e6 if twist == "huge column" else 1
    X += 1e3 * (twist == "offset")
    w[0] = 1e6 if twist == "heavy row" else 1
    alphas = [1e-5, 1.0, 1e5]
    model = RidgeCV(alphas, scoring="r2", store_cv_results=True).fit(layout(X), y, w)
    expected = np.stack([refitted_without_each_row(X, y, w, a) for a in alphas], 1)
    assert_allclose(model.cv_results_, expected, 1e-7, 1e-7)


@pytest.mark.parametrize("layout", ["C", "Fortran"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("twist", ["none", "twin rows", "huge column", "heavy row", "offset"])
def test_wide_leave_one_out_at_few_alphas(twist, fit_intercept, layout, isa, rng):
    X, y, w = rng.normal(size=(53, 140)), rng.normal(size=(53, 2)), rng.uniform(1, 3, 53)
    X[3] = X[11] if twist == "twin rows" else X[3]
    X[:, 5] *= 1e5 if twist == "huge column" else 1
    X = np.round(X * 2**20) / 2**20
    w[0] *= 1e7 if twist == "heavy row" else 1
    alphas, offset = [0.1, 1.0, 1e3], 2**30 * (twist == "offset" and fit_intercept)
    options = {"fit_intercept": fit_intercept, "alpha_per_target": True}
    model = RidgeCV(alphas, scoring="r2", store_cv_results=True, **options)
    model.fit(LAYOUTS[layout](X + offset), y, w)
    for row in 0, 3, 52:
        others = np.arange(53) != row
        fits = (Ridge(a, fit_intercept=fit_intercept, solver="qr") for a in alphas)
        expected = [fit.fit(X[others], y[others], w[others]).predict(X[[row]])[0] for fit in fits]
        assert_allclose(model.cv_results_[row].T, expected, 1e-9, 1e-9)
    direct = Ridge(model.alpha_, fit_intercept=fit_intercept, solver="qr").fit(X, y, w)
    assert_allclose(model.coef_, direct.coef_, 0, 1e-11)


def test_ridge_has_the_same_bits_on_any_threads(rng):
    X, y = rng.normal(size=(700, 720)), rng.normal(size=700)
    one, two = (RidgeCV(n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert np.array_equal(one.scores_, two.scores_) and np.array_equal(one.coef_, two.coef_)


@pytest.mark.parametrize("targets", [(), (1,), (3,)])
@pytest.mark.parametrize(
    "options",
    [
        {"store_cv_results": True},
        {"alpha_per_target": True},
        {"scoring": "neg_mean_absolute_error", "store_cv_results": True},
        {"scoring": "r2", "alpha_per_target": True},
        {"cv": 3},
        {"cv": KFold(4, shuffle=True, random_state=0), "scoring": "neg_mean_absolute_error"},
        {"cv": 3, "scoring": lambda model, X, y, sample_weight: model.score(X, y, sample_weight)},
    ],
)
@pytest.mark.filterwarnings("ignore:The scoring")
def test_ridge_matches_scikit_learn(options, targets, rng):
    if not targets and options.get("scoring") == "r2":
        options = {"scoring": "r2"}  # scikit-learn fails on a vector y with alpha_per_target
    X, w = rng.normal(size=(40, 12)), rng.random(40)
    y = X @ rng.normal(size=(12, *targets)) + 2 * rng.normal(size=(40, *targets))
    ours, theirs = (m(ALPHAS, **options).fit(X, y, w) for m in (RidgeCV, linear_model.RidgeCV))
    for key in {"alpha_", "best_score_", "coef_", "intercept_", "cv_results_"} & set(vars(theirs)):
        assert_allclose(
            np.squeeze(getattr(ours, key)), np.squeeze(getattr(theirs, key)), 1e-8, err_msg=key
        )
    assert ours.predict(X).shape == theirs.predict(X).shape


@each_layout
@pytest.mark.parametrize(
    ("shape", "alphas"), [((90, 5), ALPHAS), ((90, 5), [0, 1]), ((30, 200), ALPHAS)]
)
def test_ridge_folds_match_a_grid_search(shape, alphas, layout, rng):
    X, groups = raw_columns(rng, *shape), rng.integers(0, 9, shape[0])
    y = linear_scores(rng, X)[:, 0] + rng.normal(size=len(X))
    search = GridSearchCV(Ridge(), {"alpha": alphas}, cv=GroupKFold(3)).fit(X, y, groups=groups)
    model = RidgeCV(alphas, cv=GroupKFold(3)).fit(LAYOUTS[layout](X), y, groups=groups)
    assert_allclose(model.scores_, search.cv_results_["mean_test_score"], 1e-7)


@each_layout
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "scoring", ["neg_log_loss", "accuracy", lambda m, X, y: -log_loss(y, m.predict_proba(X))]
)
def test_logistic_matches_a_grid_search(scoring, classes, layout, rng):
    X, Cs = raw_columns(rng, 150, 4), [10.0, 1e-3, 0.1, np.inf]
    y = np.array(["a", "b", "c"])[draw_labels(rng, X, classes)]
    search = GridSearchCV(LogisticRegression(), {"C": Cs}, cv=3, scoring=scoring).fit(X, y)
    model = LogisticRegressionCV(Cs=Cs, cv=3, scoring=scoring).fit(LAYOUTS[layout](X), y)
    assert_allclose(model.scores_.mean(axis=0)[0], search.cv_results_["mean_test_score"], 1e-7)
    assert search.best_params_["C"] == model.C_
    assert fastreg.verify(model, X, y)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "options", [{}, {"refit": False}, {"fit_intercept": False, "class_weight": "balanced"}]
)
def test_logistic_attributes_match_scikit_learn(options, classes, rng):
    X, w = rng.normal(size=(120, 4)), rng.random(120)
    y = draw_labels(rng, X, classes)
    options = {"Cs": 4, "cv": 3, "l1_ratios": (0.0,), "scoring": "neg_log_loss", **options}
    ours = LogisticRegressionCV(**options).fit(X, y, w)
    theirs = linear_model.LogisticRegressionCV(
        solver="newton-cg", tol=1e-12, use_legacy_attributes=False, **options
    ).fit(X, y, w)
    for key in "C_", "Cs_", "scores_", "coefs_paths_", "coef_", "intercept_":
        assert_allclose(
            getattr(ours, key), getattr(theirs, key), atol=1e-6, err_msg=key, strict=True
        )
    assert ours.n_iter_.shape == theirs.n_iter_.shape


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize("form", [np.asarray, sp.csc_array])
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_a_class_missing_from_a_fold(form, classes, rng):
    X = rng.normal(size=(90, 3))
    y = draw_labels(rng, X, classes - 1) + 1
    y[40] = 0
    model = LogisticRegressionCV(Cs=[0.1, 1.0], cv=3).fit(form(X), y)
    assert len(model.classes_) == classes and fastreg.verify(model, X, y)
    for scores, (train, test) in zip(model.scores_, StratifiedKFold(3).split(X, y), strict=True):
        if 40 in test and classes > 2:
            test = test[test != 40]
            fold = LogisticRegression().fit(X[train], y[train])
            assert_allclose(scores[0, 1], -log_loss(y[test], fold.predict_proba(X[test])), 1e-8)
        assert np.isnan(scores).all() == (classes == 2 and 40 in test)


@each_layout
@pytest.mark.parametrize("fold", ["one row", "constant", "constant where weighted", "one target"])
def test_squared_error_replaces_an_undefined_r_squared(fold, layout, rng):
    X, w = raw_columns(rng, 24, 5), np.ones(24)
    y = linear_scores(rng, X)[:, 0] + rng.normal(size=24)
    cv = LeaveOneOut() if fold == "one row" else KFold(4)
    if fold == "constant where weighted":
        y[:3], w[3:6] = 0.1, 0
    elif fold != "one row":
        y[:6] = 0.1
    y = np.c_[X[:, 0], y] if fold == "one target" else y
    right = linear_model.RidgeCV(ALPHAS, cv=cv, scoring="neg_mean_squared_error").fit(X, y, w)
    model = RidgeCV(ALPHAS, cv=cv).fit(LAYOUTS[layout](X), y, w)
    assert model.scoring_ == "neg_mean_squared_error" and model.alpha_ == right.alpha_
    assert_allclose(model.best_score_, right.best_score_, 1e-7)


@pytest.mark.parametrize("scoring", ["r2", "explained_variance", make_scorer(r2_score)], ids=str)
@pytest.mark.filterwarnings("ignore:R.2 score is not well-defined")
def test_a_score_that_was_asked_for_is_replaced_with_a_warning(scoring, rng):
    X, y = rng.normal(size=(12, 3)), rng.normal(size=12)
    with pytest.warns(UserWarning, match="undefined on these folds.*neg_mean_squared_error"):
        model = RidgeCV(ALPHAS, cv=LeaveOneOut(), scoring=scoring).fit(X, y)
    assert_allclose(model.scores_, RidgeCV(ALPHAS).fit(X, y).scores_)


ANY_CLASSES = [
    *("accuracy", "balanced_accuracy", "matthews_corrcoef", "average_precision"),
    *("neg_log_loss", "neg_brier_score", "d2_log_loss_score", "d2_brier_score"),
    *("roc_auc_ovr", "roc_auc_ovr_weighted", "roc_auc_ovo", "roc_auc_ovo_weighted"),
    *("f1_macro", "precision_weighted", "recall_macro", "recall_micro", "jaccard_macro"),
]
TWO_CLASSES = ["precision", "recall", "f1", "jaccard", "roc_auc"]


@pytest.mark.parametrize(
    ("scoring", "classes"),
    [(name, 2) for name in ANY_CLASSES + TWO_CLASSES]
    + [(name, 3) for name in [*ANY_CLASSES, "top_k_accuracy"]],
)
@pytest.mark.filterwarnings("ignore:Precision is ill-defined")  # by the scorer to compare with
def test_named_scores_take_any_labels(scoring, classes, rng):
    X = rng.normal(size=(90, 3))
    y, train, test = draw_labels(rng, X, classes), np.arange(50), np.arange(50, 90)
    right = get_scorer(scoring)(LogisticRegression().fit(X[train], y[train]), X[test], y[test])
    words = np.array(["high", "low", "mid"])[y]
    for labels in y + 1, words, pd.Series(words, dtype="category"), pd.Series(y, dtype=object):
        model = LogisticRegressionCV(Cs=[1.0], cv=[(train, test)], scoring=scoring, refit=False)
        assert_allclose(model.fit(X, labels).scores_, right, 1e-7)
        assert_allclose(model.score(X[50:], labels[50:]), right, 1e-7)


@pytest.mark.parametrize("scoring", [*ANY_CLASSES, "top_k_accuracy"])
def test_named_scores_where_the_test_rows_lack_a_class(scoring, rng):
    X = rng.normal(size=(120, 3))
    y = draw_labels(rng, X, 3)
    train, test = np.arange(70), 70 + np.flatnonzero(y[70:] != 1)
    model = LogisticRegressionCV(Cs=[1.0], cv=[(train, test)], scoring=scoring, refit=False)
    score = model.fit(X, y).score(X[test], y[test])
    assert np.isfinite(score) and model.scores_.item() == pytest.approx(score)
    known, found = y[test], model.predict_proba(X[test])
    if scoring == "neg_brier_score":
        assert_allclose(score, -((found - np.eye(3)[known]) ** 2).sum(axis=1).mean())
    if scoring == "roc_auc_ovr":
        assert_allclose(score, np.mean([roc_auc_score(known == k, found[:, k]) for k in (0, 2)]))
    if scoring in ("balanced_accuracy", "recall_macro"):
        assert_allclose(score, np.mean([np.mean(found[known == k].argmax(1) == k) for k in (0, 2)]))


@pytest.mark.parametrize("scoring", [*TWO_CLASSES, "d2_brier_score"])
@pytest.mark.parametrize("refit", [True, False])
def test_a_fold_that_tests_one_class_has_no_say(scoring, refit, rng):
    X = rng.normal(size=(90, 3))
    y = draw_labels(rng, X, 2) * (np.arange(90) >= 30)
    splits, options = list(KFold(3).split(X)), {"Cs": 4, "scoring": scoring, "refit": refit}
    model = LogisticRegressionCV(cv=splits, **options).fit(X, y)
    assert np.isnan(model.scores_[0]).all()
    assert_allclose(
        model.coef_, LogisticRegressionCV(cv=splits[1:], **options).fit(X, y).coef_, 1e-6
    )


@pytest.mark.parametrize("scoring", ["roc_auc", "f1"])
def test_log_loss_replaces_a_score_that_no_fold_defines(scoring, rng):
    X = rng.normal(size=(20, 2))
    y = draw_labels(rng, X, 2)
    with pytest.warns(UserWarning, match="undefined on these folds.*neg_log_loss"):
        model = LogisticRegressionCV(Cs=4, cv=LeaveOneOut(), scoring=scoring).fit(X, y)
    assert_allclose(model.scores_, LogisticRegressionCV(Cs=4, cv=LeaveOneOut()).fit(X, y).scores_)
    assert model.scoring_ == "neg_log_loss"


def test_the_edge_of_the_grid(rng, recwarn):
    X = rng.normal(size=(200, 3))
    y = X @ [1, 2, 3] + rng.normal(size=200)
    assert RidgeCV([1e-4, 1e-3]).fit(X, y).at_edge_ and not recwarn
    assert not RidgeCV([1e-4, 0.3, 100]).fit(X, y).at_edge_
    with pytest.warns(UserWarning, match="best alpha, 100, is at the edge.*smaller"):
        RidgeCV([100, 1000]).fit(X, y)
    with pytest.warns(UserWarning, match="best C, 0.01, is at the edge.*larger"):
        LogisticRegressionCV(Cs=[1e-3, 1e-2]).fit(X, y > 0)


@pytest.mark.parametrize("model", [RidgeCV(), RidgeCV(cv=2), LogisticRegressionCV(cv=2)], ids=repr)
@pytest.mark.parametrize("columns", [2, 50])
def test_errors_name_the_row_of_the_whole(columns, model, rng):
    X = rng.normal(size=(20, columns))
    X[17, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in column 1, row 17"):
        model.fit(X, np.arange(20) % 2)
    with pytest.raises(ValueError, match="cv names a row outside"):
        type(model)(cv=[([0, 1, 20], [2])]).fit(X, np.arange(20) % 2)


@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("amount", [1e7, 1e9, 1e100])
def test_leave_one_out_of_a_row_that_alone_decides_a_coefficient(rng, layout, amount):
    X, y = np.c_[rng.normal(size=(20, 2)), amount * (np.arange(20) == 4)], rng.normal(size=(20, 2))
    model = RidgeCV([1.0], store_cv_results=True).fit(layout(X), y)
    others = [np.arange(20) != i for i in range(20)]
    errors = [y[~k] - Ridge().fit(X[k], y[k]).predict(X[~k]) for k in others]
    assert_allclose(model.cv_results_[:, :, 0], np.vstack(errors) ** 2, rtol=1e-8)
    assert_allclose(RidgeCV([1.0]).fit(layout(X), y).best_score_, -np.mean(np.square(errors)))
