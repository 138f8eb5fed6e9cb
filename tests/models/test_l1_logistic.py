"""Logistic and softmax regression with an L1 penalty."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from optimality import assert_optimal
from scipy.special import expit
from sklearn import linear_model
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.exceptions import ConvergenceWarning
from support import LAYOUTS, coefficients, draw_labels, raw_columns, read_real

import fastreg
from fastreg import LogisticRegression, reference


def check(model, X, y, weights=None, tolerance=1e-6):
    model.fit(X, y, weights)
    loss = reference.logistic if len(model.classes_) == 2 else reference.softmax
    alpha = 1 / model.C / (len(y) if weights is None else weights.sum())
    codes = np.searchsorted(model.classes_, y).astype(float)
    assert_optimal(loss, model, X, codes, alpha, model.l1_ratio, weights, tolerance=tolerance)
    assert model.converged_
    assert np.all(np.diff(model.loss_curve_) <= 1e-12 * model.loss_curve_[0])
    return model


def words(rng, rows, columns, draws, classes=2):
    shares = 1 / np.arange(1, columns + 1)
    drawn = rng.choice(columns, rows * draws, p=shares / shares.sum())
    X = sp.csr_array(
        (np.ones(len(drawn)), (np.arange(len(drawn)) // draws, drawn)), (rows, columns)
    )
    z = X @ rng.normal(size=(columns, classes)) / 2
    return X, np.argmax(z - z.mean(axis=0) + rng.gumbel(size=z.shape), axis=1)


@pytest.mark.parametrize("seed", range(24))
def test_agrees_with_the_reference(seed, isa):
    rng = np.random.default_rng(seed)
    rows, columns, classes = rng.integers(30, 200), rng.integers(1, 25), 2 + seed % 3
    X = raw_columns(rng, rows, columns)
    y, w = draw_labels(rng, X, classes), rng.integers(0, 4, rows) if seed % 2 else None
    model = LogisticRegression(
        C=10 ** rng.uniform(-2, 3), l1_ratio=rng.choice([1, 1, 0.5]), fit_intercept=seed % 5 > 0
    )
    assert fastreg.verify(check(model, X, y, w), X, y, w)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(300, 11), (70, 700)])
def test_every_layout_gives_the_same_zeros(layout, shape, rng):
    X = raw_columns(rng, *shape)
    y, model = draw_labels(rng, X, 2), LogisticRegression(C=0.05, l1_ratio=1)
    expected, found = check(clone(model), X, y), model.fit(LAYOUTS[layout](X), y)
    assert 0 < np.count_nonzero(found.coef_) < min(shape)
    assert_array_equal(found.coef_ == 0, expected.coef_ == 0)
    assert_allclose(found.decision_function(X), expected.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.3, 1), (1e3, 1), (1, 0.1)])
def test_many_more_columns_than_rows(classes, C, l1_ratio, rng):
    X = rng.normal(size=(80, 1500))
    model = check(LogisticRegression(C=C, l1_ratio=l1_ratio), X, draw_labels(rng, X, classes))
    assert l1_ratio < 1 or np.count_nonzero(model.coef_) < 80 * classes


@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
@pytest.mark.parametrize("classes", [2, 3, 4])
@pytest.mark.parametrize(("C", "l1_ratio"), [(0.2, 1), (3, 1), (1, 0.5)])
def test_word_counts(form, classes, C, l1_ratio, rng):
    X, y = words(rng, 1500, 6000, 20, classes)
    check(LogisticRegression(C=C, l1_ratio=l1_ratio), form(X), y, tolerance=3e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_tall_data_with_sorted_rows_and_a_rare_column(classes, rng):
    X = rng.normal(size=(60_000, 8))
    y = np.sort(draw_labels(rng, X, classes))
    X[:, 0] += y
    check(LogisticRegression(C=0.01, l1_ratio=1), X, y, tolerance=3e-6)
    X[:, 1] = np.arange(len(y)) > len(y) - 9
    assert check(LogisticRegression(l1_ratio=1), X, y, tolerance=3e-6).coef_[:, 1].any()


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine, load_digits])
@pytest.mark.parametrize("C", [0.01, 1, 100])
def test_raw_units(load, C):
    X, y = load(return_X_y=True)
    check(LogisticRegression(C=C, l1_ratio=1), X[:600], y[:600])


@pytest.mark.parametrize(("name", "target"), [("a9a", None), ("spambase", "type")])
def test_real_data(name, target, data_dir):
    X, y = read_real(data_dir, name, target)
    check(LogisticRegression(l1_ratio=1), X if target is None else X.to_numpy(), np.asarray(y))


@pytest.mark.parametrize("classes", [2, 3])
def test_matches_scikit_learn(classes, rng):
    X = rng.normal(size=(100, 6))
    y, options = draw_labels(rng, X, classes), {"C": 0.1, "l1_ratio": 0.8}
    ours = LogisticRegression(**options).fit(X, y)
    theirs = linear_model.LogisticRegression(solver="saga", tol=1e-12, max_iter=9999, **options)
    assert_allclose(coefficients(ours), coefficients(theirs.fit(X, y)), atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


def test_a_timestamp_a_constant_a_twin_and_tiny_values(rng):
    t, z = rng.uniform(0, 30 * 86400, 200), rng.normal(size=200)
    y = rng.random(200) < expit(2 * z + (t - t.mean()) / 1e6)
    plain = check(LogisticRegression(l1_ratio=1), np.c_[t, z], y).coef_[0]
    X = np.c_[1.75e9 + t, z, z, np.full(200, 7.0), 1e-170 * z]
    coef = LogisticRegression(l1_ratio=1).fit(X, y).coef_[0]
    assert_allclose([coef[0], coef[1] + coef[2], *coef[3:]], [*plain, 0, 0], 1e-7)


@pytest.mark.parametrize("far", [1e4, 1e8, 1e12])
def test_an_outlying_row(far, rng):
    X = rng.normal(size=(200, 2))
    y = (X[:, 0] + rng.logistic(size=200) > 0).astype(int)
    expected = LogisticRegression(l1_ratio=1).fit(X, y).coef_
    found = LogisticRegression(l1_ratio=1).fit(np.r_[X, [[far, 0]]], np.r_[y, 1]).coef_
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0.1, 0.99])
def test_softmax_on_large_offsets_without_an_intercept(l1_ratio, rng):
    X = rng.normal(size=(300, 10))
    y, X = draw_labels(rng, X, 4), X * 10 ** rng.uniform(-3, 4, 10) + 1000
    model = LogisticRegression(C=1e6, l1_ratio=l1_ratio, fit_intercept=False).fit(X, y)
    assert model.n_iter_[0] < 60 and fastreg.verify(model, X, y)


def test_heavy_tails_and_uneven_weights(rng):
    X, w = rng.standard_cauchy((100, 300)), 10 ** rng.uniform(-3, 3, 100)
    assert check(LogisticRegression(l1_ratio=1), X, draw_labels(rng, X, 2), w).n_iter_[0] < 100


def test_separable_classes_have_a_finite_optimum():
    X, y = np.array([[-1.0], [1.0]]), [0, 1]
    assert_allclose(LogisticRegression(C=1e9, l1_ratio=1).fit(X, y).coef_, np.log(2e9 - 1), 1e-8)


@pytest.mark.parametrize("columns", [10, 600])
def test_starts(columns, rng):
    X = rng.normal(size=(100, columns))
    y, model = draw_labels(rng, X, 3), LogisticRegression(l1_ratio=1, warm_start=True)
    expected = coefficients(model.fit(X, y))
    assert model.fit(X, y).n_iter_[0] == 1
    model.fit(X, y, coef_init=1e6 * rng.normal(size=(3, columns)))
    assert_allclose(coefficients(model), expected, atol=1e-5)


@pytest.mark.parametrize("columns", [10, 600])
def test_stopping_short_is_reported(columns, rng):
    X = rng.normal(size=(100, columns))
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LogisticRegression(l1_ratio=1, max_iter=2).fit(X, draw_labels(rng, X, 2))
    assert not model.converged_ and model.n_iter_[0] == 2


def test_the_same_bits_on_any_number_of_threads(many_cores, rng):
    dense = rng.normal(size=(400, 2000))
    for X, y in words(rng, 8000, 9000, 20), (dense, draw_labels(rng, dense, 2)):
        one, five = (LogisticRegression(l1_ratio=1, n_jobs=n).fit(X, y) for n in (1, 5))
        assert_array_equal(coefficients(one), coefficients(five))


@pytest.mark.parametrize("l1_ratio", [-0.1, 1.1, np.nan])
def test_bad_ratio(l1_ratio):
    with pytest.raises(ValueError, match="l1_ratio must be"):
        LogisticRegression(l1_ratio=l1_ratio).fit([[0], [1]], [0, 1])
