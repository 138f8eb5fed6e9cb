import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.exceptions import ConvergenceWarning
from support import coefficients, draw_labels, linear_scores, raw_columns, read_real

import fastreg
from fastreg import LogisticRegression, reference

each_solver = pytest.mark.parametrize("solver", ["auto", "newton", "newton-cg", "lbfgs"])
each_format = pytest.mark.parametrize("form", [np.asarray, sp.csr_array])


def fitted_to_the_optimum(X, y, weights=None, **parameters):
    model = LogisticRegression(**parameters).fit(X, y, weights)
    assert model.converged_
    assert fastreg.verify(model, X, y, weights).gap <= 1e-9
    return model


@each_solver
@each_format
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("C", [0.01, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_raw_units(fit_intercept, C, classes, form, solver, rng):
    X = raw_columns(rng, 400, 6)
    y, w = draw_labels(rng, X, classes), rng.random(400)
    model = fitted_to_the_optimum(form(X), y, w, C=C, solver=solver, fit_intercept=fit_intercept)
    assert len(model.loss_curve_) == model.n_iter_[0]
    assert np.all(np.diff(model.loss_curve_) <= 1e-9)
    if classes > 2:
        assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-9)


@each_format
def test_a_timestamp_column(form, rng):
    t, z = rng.uniform(0, 100, 200), rng.normal(size=200)
    X, y = np.c_[1.75e9 + t, z], rng.random(200) < expit(2 * z + (t - 50) / 30)
    expected = reference.fit(reference.logistic, X, y.astype(float))[:, 1:]
    assert_allclose(LogisticRegression(C=np.inf).fit(form(X), y).coef_, expected, 1e-9)


@pytest.mark.parametrize("unit", [1e-170, 1e150])
def test_extreme_magnitudes(unit, rng):
    X = rng.normal(size=(100, 2))
    y = draw_labels(rng, X, 2)
    free = LogisticRegression(C=np.inf)
    assert_allclose(free.fit(X * unit, y).coef_ * unit, free.fit(X, y).coef_, 1e-9)
    penalised = LogisticRegression().fit(X * unit, y).predict_proba(X * unit)[:, 1]
    assert_allclose(penalised, y.mean() if unit < 1 else free.predict_proba(X)[:, 1], 1e-9)


def test_rare_events():
    X = np.repeat([0.0, 1.0], 10_000)[:, None]
    y = np.r_[np.arange(10_000) < 2, np.arange(10_000) < 8]
    assert_allclose(LogisticRegression(C=np.inf).fit(X, y).coef_, np.log(4 * 9998 / 9992), 1e-8)


def spoil(kind, X, y, rng):
    """Data on which a sample of the rows misleads."""
    w = None
    if kind == "sorted by class":
        X, y = X[np.argsort(y)], np.sort(y)
    elif kind == "sorted by column":
        X, y = X[np.argsort(X[:, 0])], y[np.argsort(X[:, 0])]
    elif kind == "rare level":
        X[:, 1] = np.arange(len(y)) // 6 == 777
        y[X[:, 1] > 0] = np.arange(6) % (y.max() + 1)
    elif kind == "clustered level":
        X[:, 1] = np.arange(len(y)) // 300 == 17
    elif kind == "heavy tails":
        X[:, :3] = rng.standard_cauchy((len(y), 3))
    elif kind == "nearly collinear":
        X[:, 2] = X[:, 3:].sum(axis=1) + 1e-5 * (y + rng.normal(size=len(y)))
    elif kind == "uneven weights":
        w = rng.lognormal(0, 2, len(y))
    elif kind == "mostly dropped":
        w = (np.arange(len(y)) > 0.9 * len(y)) * 1.0
    return X, y, w


@pytest.mark.parametrize(
    ("rows", "columns", "classes"), [(60_000, 8, 2), (40_000, 5, 3), (6000, 400, 2)]
)
@pytest.mark.parametrize(
    "kind",
    [
        "plain",
        "sorted by class",
        "sorted by column",
        "rare level",
        "clustered level",
        "heavy tails",
        "nearly collinear",
        "uneven weights",
        "mostly dropped",
    ],
)
def test_sampling_never_costs_accuracy(kind, rows, columns, classes, rng):
    X = rng.normal(size=(rows, columns))
    X, y, w = spoil(kind, X, draw_labels(rng, X, classes), rng)
    model = LogisticRegression(C=1e4).fit(X, y, w)
    best = LogisticRegression(C=1e4, solver="newton", tol=1e-14).fit(X, y, w)
    loss = reference.logistic if classes == 2 else reference.softmax
    alpha = 1e-4 / (rows if w is None else w.sum())
    costs = [
        reference.cost(loss, np.c_[m.intercept_, m.coef_], X, y, alpha, w) for m in (model, best)
    ]
    assert_allclose(*costs, 1e-10)


@each_solver
@pytest.mark.parametrize("outlier", [1e6, 1e12])
def test_a_far_row_on_the_right_side_changes_nothing(outlier, solver, rng):
    X = rng.normal(size=(200, 1))
    y = rng.random(200) < expit(2 * X[:, 0])
    model = LogisticRegression(C=np.inf, solver=solver)
    expected = model.fit(X, y).coef_
    assert_allclose(model.fit(np.r_[X, [[outlier]]], np.r_[y, True]).coef_, expected, 1e-4)


@each_solver
@each_format
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kind", ["level", "baseline", "complete"])
def test_separation_is_reported_by_term(kind, classes, form, solver, rng):
    X = np.c_[rng.normal(size=300), np.arange(300) < 12, rng.normal(size=300)]
    y = rng.integers(0, classes, 300)
    y[:12] = 1
    if kind == "baseline":
        X[:, 1] = 1 - X[:, 1]
    if kind == "complete":
        X[:, 1] = y + rng.random(300) / 2
    with pytest.warns(ConvergenceWarning, match="separation.*estimate for column 1"):
        model = LogisticRegression(C=np.inf, solver=solver).fit(form(X), y)
    assert not model.converged_
    assert np.all(model.predict_proba(X[:12])[:, 1] > 0.9999)


def test_separation_in_one_row_of_many_names_the_column(rng):
    X = pd.DataFrame({"age": rng.normal(size=100_000), "vip": np.arange(100_000) == 5})
    with pytest.warns(ConvergenceWarning, match="separation.*for column 'vip' runs"):
        LogisticRegression(C=np.inf).fit(X, rng.integers(0, 2, 100_000))


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("C", [1.0, 1e6, 1e10])
def test_a_penalty_settles_separable_classes(C, classes, solver, rng):
    y = np.arange(90) % classes
    fitted_to_the_optimum(np.c_[y + rng.random(90) / 2, rng.normal(size=90)], y, C=C, solver=solver)


@each_solver
@pytest.mark.parametrize("classes", [2, 3])
def test_dependent_columns_share_their_slope(classes, solver, rng):
    celsius = rng.normal(15, 8, (300, 1))
    y = draw_labels(rng, celsius, classes)
    model = LogisticRegression(C=np.inf, solver=solver)
    slope = model.fit(celsius, y).coef_
    model.fit(np.c_[celsius, np.ones(300), 1.8 * celsius + 32], y)
    assert_allclose(model.coef_, slope * [1, 0, 1.8] / (1 + 1.8**2), atol=1e-6)


@pytest.mark.parametrize(("shape", "classes"), [((30, 330), 2), ((40, 80), 4)])
def test_more_columns_than_rows(shape, classes, rng):
    X = raw_columns(rng, *shape)
    fitted_to_the_optimum(X, np.arange(shape[0]) % classes)


def test_too_wide_for_a_hessian(rng):
    X = sp.random_array((3000, 20_000), density=0.002, format="csr", rng=rng)
    y = rng.integers(0, 2, 3000)
    model = LogisticRegression(C=10).fit(X, y)
    slope = 10 * X.T @ (model.predict_proba(X)[:, 1] - y) + model.coef_[0]
    assert slope @ slope / 2 < 1e-9 * model.loss_curve_[-1] * 10 * 3000  # bounds the gap


@each_format
@pytest.mark.parametrize("classes", [2, 3])
def test_weights_are_counts_and_zero_drops_a_row(classes, form, rng):
    X, counts = raw_columns(rng, 200, 3), rng.integers(0, 4, 200)
    y = draw_labels(rng, X, classes)
    expected = LogisticRegression().fit(X.repeat(counts, 0), y.repeat(counts))
    X[counts == 0], y[counts == 0] = 1e200, -7
    for solver in "auto", "newton-cg":
        model = LogisticRegression(solver=solver).fit(form(X), y, counts)
        assert_array_equal(model.classes_, expected.classes_)
        assert_allclose(coefficients(model), coefficients(expected), 1e-6)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([5, -3, 2**40]),
        np.array([2.0, -1.0, 0.0], "f4"),
        np.array(["a long label", "a long lapel", "b"]),
        np.array(["x" * 30 + "2", "x" * 30 + "1"], np.dtypes.StringDType()),
        np.array(["yes", "no"], object),
        np.array(["2024-02-01", "2024-01-01"], "M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_any_label_type(labels, rng):
    codes = np.arange(600) % len(labels)
    X, y = np.eye(len(labels))[codes], labels[codes]
    for given in y, pd.Series(y.astype(object) if y.dtype.kind == "T" else y):
        model = LogisticRegression().fit(X, given)
        assert_array_equal(model.classes_, np.sort(labels))
        assert_array_equal(model.predict(X), y)


def test_hundreds_of_classes(rng):
    y = np.arange(900) % 300
    model = LogisticRegression().fit(sp.eye_array(300).tocsr()[y], y * 2)
    assert_array_equal(model.predict(np.eye(300)), np.arange(300) * 2)


def test_starts(rng):
    X = raw_columns(rng, 300, 4)
    y = draw_labels(rng, X, 3)
    model = LogisticRegression(warm_start=True)
    expected = coefficients(model.fit(X, y))
    assert model.n_iter_ > 3
    assert model.fit(X, y).n_iter_ == 1
    start = {"coef_init": model.coef_, "intercept_init": model.intercept_}
    assert LogisticRegression().fit(X, y, **start).n_iter_ == 1
    assert_allclose(coefficients(model.fit(X, y, coef_init=1e9 * model.coef_)), expected, 1e-7)
    assert model.fit(X[:, :2], y > 0).coef_.shape == (1, 2)


def test_stopping_short_warns(rng):
    X = raw_columns(rng, 300, 4)
    with pytest.warns(ConvergenceWarning, match="after 2 iterations.*max_iter"):
        assert not LogisticRegression(max_iter=2).fit(X, draw_labels(rng, X, 2)).converged_


def test_log_probabilities_keep_their_tails():
    model = LogisticRegression().fit([[0], [1]], [0, 1])
    model.coef_[:], model.intercept_[:] = 1, 0
    assert_allclose(
        model.predict_log_proba([[2000], [-50]]), [[-2000, 0], [-np.exp(-50), -50]], 1e-14
    )


def test_published_heart_disease_table(data_dir):
    table = json.loads((data_dir / "published/published.json").read_text())["tables"]["saheart"]
    frame = pd.read_csv(data_dir / "published/saheart.csv")
    X = frame.assign(famhist=frame.famhist == "Present")[table["formula"][6:].split(" + ")]
    model = LogisticRegression(C=np.inf).fit(X, frame.chd)
    assert_allclose(coefficients(model), np.array(table["printed"]["coef"], float), atol=1e-7)


@pytest.mark.parametrize(
    ("name", "target"),
    [("spambase", "type"), ("letter", "lettr"), ("shuttle", "Class"), ("a9a", None)],
)
def test_raw_real_data(name, target, data_dir):
    """The reference's Newton decrement at the fit says how far the optimum is."""
    X, y = read_real(data_dir, name, target)
    model = LogisticRegression().fit(X, y)
    X, y = X.toarray() if name == "a9a" else X.to_numpy(float), model.classes_.searchsorted(y)
    loss = reference.logistic if len(model.coef_) == 1 else reference.softmax
    at = (loss, np.c_[model.intercept_, model.coef_], X, y, 1 / len(y))
    hessian = reference.hessian(*at)
    unit = hessian.diagonal() ** -0.5
    slope = reference.gradient(*at).ravel() * unit
    gap = slope @ np.linalg.pinv(hessian * unit * unit[:, None], rtol=1e-14) @ slope / 2
    assert gap <= 1e-10 * reference.cost(*at)


@each_solver
@each_format
def test_separation_that_one_step_overshoots(form, solver, rng):
    """Among rare events, Newton's first step sends a pure level so far that its rows go flat."""
    X = np.c_[rng.normal(size=20_000), np.arange(20_000) < 3]
    y = (np.arange(20_000) % 2000 == 100) | (X[:, 1] > 0)
    with pytest.warns(ConvergenceWarning, match="separation.*estimate for column 1"):
        model = LogisticRegression(C=np.inf, solver=solver).fit(form(X), y)
    assert np.all(model.predict(X[:3]))


def test_coefficients_set_by_hand_must_suit_the_classes_and_columns(rng):
    X, y = rng.normal(size=(60, 2)), np.arange(60) % 3
    model = LogisticRegression(C=np.inf).fit(X, y)
    model.coef_, model.intercept_ = np.ones((1, 2)), 0
    with pytest.raises(ValueError, match="classes_ has 3"):
        model.predict_proba(X)
    model.fit(X, y > 0).coef_ = np.ones((1, 3))
    with pytest.raises(ValueError, match="X has 2 columns"):
        model.summary(X, y > 0)


@pytest.mark.parametrize("C", [0.01, 1, 1e5])
@pytest.mark.parametrize("kind", ["even", "rare classes", "separable", "collinear"])
def test_many_classes_on_mid_sized_data(kind, C, isa, rng):
    """Here the classes share one matrix, and the penalty vouches for the end."""
    X = raw_columns(rng, 1200, 30)
    if kind == "collinear":
        X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    z = linear_scores(rng, X, 9) * (30 if kind == "separable" else 1)
    y = np.argmax(z - (kind == "rare classes") * np.arange(9) / 3 + rng.gumbel(size=z.shape), 1)
    model = fastreg.LogisticRegression(C=C).fit(X, y)
    exact = fastreg.LogisticRegression(C=C, solver="newton", tol=1e-14).fit(X, y)
    assert model.converged_
    assert model.loss_curve_[-1] == pytest.approx(exact.loss_curve_[-1], rel=1e-9)
    assert_allclose(model.predict_proba(X), exact.predict_proba(X), atol=1e-4)
