"""`regularization_path`: every point is the estimator's own fit."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.exceptions import ConvergenceWarning

import fastreg
from fastreg import GeneralizedLinearRegressor as Glm
from fastreg import regularization_path

MODELS = {
    "lasso": (fastreg.Lasso(), "real"),
    "positive": (fastreg.ElasticNet(positive=True, fit_intercept=False), "real"),
    "ridge": (fastreg.Ridge(), "real"),
    "gaussian": (Glm(l1_ratio=0.5), "real"),
    "logistic": (fastreg.LogisticRegression(l1_ratio=1), "two classes"),
    "ridge logistic": (fastreg.LogisticRegression(class_prior=[0.9, 0.1]), "two classes"),
    "softmax": (fastreg.LogisticRegression(l1_ratio=0.8, class_weight="balanced"), "three classes"),
    "probit": (Glm("binomial", "probit", l1_ratio=1), "two classes"),
    "Poisson": (Glm("poisson", l1_ratio=1), "count"),
    "negative binomial": (Glm("negative_binomial", l1_ratio=0.9), "count"),
    "gamma": (Glm("gamma", l1_ratio=1), "amount"),
    "Tweedie": (Glm("tweedie", l1_ratio=0.5), "amount"),
}


def draw(kind, rng, rows=200, columns=8):
    X = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.7)
    z = X[:, :4] @ [0.6, -0.6, 0.4, -0.3]
    y = {
        "real": z + rng.normal(size=rows),
        "two classes": 1 * (rng.random(rows) < expit(2 * z)),
        "three classes": np.digitize(z + rng.normal(size=rows), [-0.5, 0.5]),
        "count": rng.poisson(3 * np.exp(z) * rng.gamma(2, 1 / 2, rows)),
        "amount": 5000 * np.exp(z) * rng.gamma(4, 1 / 4, rows),
    }[kind]
    return X, y


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("shape", [(200, 8), (60, 150)], ids=["tall", "wide"])
@pytest.mark.parametrize("layout", [np.asfortranarray, sp.csr_array, sp.csc_array])
def test_every_point_is_the_optimum(name, shape, layout, rng):
    model, kind = MODELS[name]
    (X, y), weights = draw(kind, rng, *shape), rng.uniform(0.5, 2, shape[0])
    more = {"offset": rng.normal(0, 0.2, len(y))} if isinstance(model, Glm) else {}
    path = regularization_path(model, layout(X), y, weights, alphas=12, eps=0.05, **more)
    assert np.all(np.diff(path.alphas) < 0) and path.converged.all()
    assert np.all(np.diff(path.deviance) <= 1e-9 * path.deviance[0]) or name == "negative binomial"
    for k in 0, 5, 11:
        assert fastreg.verify(path.model_at(k), X, y, weights, **more)


@pytest.mark.parametrize("name", MODELS)
def test_it_predicts_and_scores_as_single_fits_do(name, rng):
    model, kind = MODELS[name]
    X, y = draw(kind, rng)
    path = regularization_path(model, X, y, alphas=4, eps=0.1)
    strength = (
        {"C": 1 / (200 * path.alphas[2])} if is_classifier(model) else {"alpha": path.alphas[2]}
    )
    single = clone(model).set_params(**strength).fit(X, y)
    assert_allclose(path.coef[2], single.coef_.squeeze(), atol=1e-5)
    assert_allclose(path.intercept[2], np.squeeze(single.intercept_), atol=1e-5)
    assert_allclose(path.predict(X)[2], single.predict(X), 1e-4, 1e-6)
    if is_classifier(model):
        assert_allclose(path.predict_proba(X)[2], single.predict_proba(X), 1e-4)
    else:
        assert_allclose(path.deviance[2], single.summary(X, y).deviance, 1e-5)


@pytest.mark.parametrize("name", ["lasso", "logistic", "Poisson", "gamma"])
def test_the_grid_starts_where_the_first_penalised_term_does(name, rng):
    model, kind = MODELS[name]
    X, y = draw(kind, rng)
    model = clone(model).set_params(penalty_factor={0: 0, 1: 3})
    path = regularization_path(model, X, y, alphas=2, eps=0.999)
    assert path.n_nonzero.tolist() == [1, 2] and path.coef[0, 0]


@pytest.mark.parametrize(("shape", "eps"), [((50, 5), 1e-3), ((20, 30), 1e-2)])
def test_the_default_grid(shape, eps, rng):
    alphas = regularization_path(fastreg.Lasso(), *draw("real", rng, *shape)).alphas
    assert_allclose(alphas, alphas[0] * np.geomspace(1, eps, 100))


def test_a_ridge_grid_spans_the_shrinkage_in_any_unit_of_y(rng):
    X, y = draw("real", rng)
    path, other = (regularization_path(fastreg.Ridge(), X, unit * y) for unit in (1, 1e6))
    shares = path.coef[:, 0] / fastreg.LinearRegression().fit(X, y).coef_[0]
    assert shares[0] < 0.01 and shares[-1] > 0.99
    assert_allclose(path.alphas, other.alphas)


def test_given_alphas_are_sorted_and_may_end_at_zero(rng):
    X, y = draw("real", rng)
    path = regularization_path(fastreg.Lasso(), X, y, alphas=[0, 0.1, 0.01])
    assert_array_equal(path.alphas, [0.1, 0.01, 0])
    assert_allclose(path.coef[-1], fastreg.LinearRegression().fit(X, y).coef_, 1e-9)


@pytest.mark.parametrize(("name", "family"), [("lasso", "gaussian"), ("logistic", "binomial")])
def test_an_offset_without_a_glm(name, family, rng):
    (model, kind), offset = MODELS[name], rng.normal(size=200)
    X, y = draw(kind, rng)
    path = regularization_path(model, X, y, alphas=5, offset=offset)
    single = Glm(family, alpha=path.alphas[2], l1_ratio=1).fit(X, y, offset=offset)
    means = path.predict(X, offset) if name == "lasso" else path.predict_proba(X, offset)[..., 1]
    assert_allclose(means[2], single.predict(X, offset), 1e-5)
    with pytest.raises(ValueError, match="needs one here too"):
        path.predict(X)


def test_a_frame_and_a_pickle(rng):
    X = pd.DataFrame({"x": rng.normal(size=90), "k": list("abc") * 30})
    y, estimator = X["x"] + (X["k"] == "b") + rng.normal(size=90), fastreg.ElasticNet()
    stored = pickle.dumps(regularization_path(estimator, X, y, alphas=5))
    path = pickle.loads(stored)
    assert path.terms.tolist() == ["x", "k[a]", "k[b]", "k[c]"] and b"fastreg._" not in stored
    assert not hasattr(estimator, "coef_") and "5 alphas" in repr(path)
    assert_allclose(path.predict(X)[3], fastreg.ElasticNet(path.alphas[3]).fit(X, y).predict(X))


def test_a_constant_y_uses_no_term(rng):
    path = regularization_path(
        fastreg.Lasso(), rng.normal(size=(20, 3)), np.full(20, 7.0), alphas=3
    )
    assert not path.coef.any()
    assert_allclose(path.intercept, 7)


def test_a_progress_bar(rng, capsys):
    regularization_path(fastreg.Lasso(verbose=1), *draw("real", rng), alphas=7)
    assert "path: 7it" in capsys.readouterr().err


def test_fits_that_stop_short_are_counted(rng):
    model = fastreg.LogisticRegression(l1_ratio=1, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="of the 3 fits stopped short"):
        assert not regularization_path(model, *draw("two classes", rng), alphas=3).converged.all()


def test_separation_by_an_unpenalised_term_is_named(rng):
    X, _ = draw("real", rng)
    model = fastreg.LogisticRegression(l1_ratio=1, penalty_factor={2: 0})
    with pytest.warns(ConvergenceWarning, match="separation.*column 2"):
        regularization_path(model, X, X[:, 2] > 0, alphas=3)


@pytest.mark.parametrize(
    "model",
    [fastreg.LinearRegression(), fastreg.LassoCV(), fastreg.SGDRegressor(), "lasso"],
    ids=repr,
)
def test_other_estimators_are_refused(model, rng):
    with pytest.raises(TypeError, match="takes an estimator with a penalty"):
        regularization_path(model, *draw("real", rng))


def test_bad_input(rng):
    X, y = draw("real", rng)
    with pytest.raises(ValueError, match="one target"):
        regularization_path(fastreg.Lasso(), X, np.c_[y, y])
    with pytest.raises(ValueError, match="same to every class"):
        regularization_path(fastreg.LogisticRegression(), X, np.arange(200) % 3, offset=y)
    X[7, 3] = np.nan
    with pytest.raises(ValueError, match="NaN in column 3, row 7"):
        regularization_path(fastreg.Lasso(), X, y)
