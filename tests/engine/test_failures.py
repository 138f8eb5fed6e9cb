"""Allocations that fail, and fitted attributes that a user has overwritten."""

import copy
import itertools

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue import MODELS, draw, each_model, fit, outputs, takes_sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import PolynomialFeatures

import fastreg
from fastreg._engine import _core


def fail_each_allocation(call, monkeypatch):
    """Calls once for each allocation of each run that `call` makes, with that one failing."""
    Run, expected, failures = _core.Run, call(), 0

    def new_run(*arguments):
        run = Run(*arguments)
        if next(runs) == chosen:
            run.fail_allocation(number)
        return run

    with monkeypatch.context() as patch:
        patch.setattr(_core, "Run", new_run)
        for chosen in itertools.count():
            for number in itertools.count(1):  # noqa: B007  (new_run reads it)
                runs = itertools.count()
                try:
                    assert_array_equal(call(), expected)
                    break
                except MemoryError:
                    failures += 1
            if next(runs) <= chosen + 1:
                break
    assert failures


@each_model
def test_a_failed_allocation_is_a_memory_error(name, monkeypatch, rng):
    model, X, y = draw(name, rng, 30, 2)
    if takes_sparse(model):
        X = [np.asarray, sp.csr_array, sp.csc_array][list(MODELS).index(name) % 3](X)
    if name == "local":
        model.set_params(tau=1.0)  # the search repeats the same calls
    model.set_params(n_jobs=1)

    def call():
        before = dict(vars(model))
        try:
            fit(model, X, y)
        except MemoryError:
            assert vars(model).keys() == before.keys()
            assert all(vars(model)[key] is value for key, value in before.items())
            raise
        return outputs(model, X)

    fail_each_allocation(call, monkeypatch)


@pytest.mark.parametrize(
    ("model", "shape", "form"),
    [
        (fastreg.LinearRegression(), (9, 140), np.asarray),
        (fastreg.LinearRegression(), (9, 20), np.asarray),
        (fastreg.LinearRegression(), (9, 1100), sp.csr_array),
        (fastreg.LinearRegression(), (300, 70), np.asfortranarray),
        (
            fastreg.Ridge(),
            (40, 3),
            lambda X: pd.DataFrame(X).assign(level=[*"ab"] * 20).rename(columns=str),
        ),
        (fastreg.ElasticNet(1e-4), (9, 300), np.asarray),
        (fastreg.Lasso(0.1), (20, 600), sp.csr_array),
        (fastreg.GeneralizedLinearRegressor("negative_binomial"), (40, 4), np.asarray),
        (fastreg.GeneralizedLinearRegressor("poisson"), (40, 4), np.asarray),
        (fastreg.GeneralizedLinearRegressor("poisson", "identity"), (40, 4), np.asarray),
        (fastreg.GeneralizedLinearRegressor("poisson", solver="bfgs"), (40, 4), np.asarray),
        (fastreg.GeneralizedLinearRegressor("poisson", solver="gd"), (40, 4), np.asarray),
    ],
)
def test_failed_allocations_on_other_routes(model, shape, form, monkeypatch, rng):
    X, y = rng.normal(size=shape), rng.poisson(2, shape[0])
    X[:, 1] = X[:, 0]
    X = form(X)
    fail_each_allocation(lambda: model.fit(X, y).coef_, monkeypatch)


@pytest.mark.parametrize("name", ["least squares", "unpenalised logistic", "negative binomial"])
def test_failed_allocations_in_a_summary(name, monkeypatch, rng):
    model, X, y = draw(name, rng, 60, 2)
    model.fit(X, y)
    fail_each_allocation(lambda: model.summary(X, y).std_err, monkeypatch)


@pytest.mark.parametrize("method", ["newton", "newton-cg", "lbfgs", "bfgs", "dfp", "gd"])
def test_failed_allocations_in_minimize(method, monkeypatch):
    def call():
        return fastreg.minimize(lambda x: np.cosh(x).sum(), [1.0, 2.0], method=method).x

    fail_each_allocation(call, monkeypatch)


def spoiled(value):
    yield from (None, "text", [], np.nan)
    if isinstance(value, list):
        yield from (value[:-1], value * 2)
        return
    value = np.atleast_1d(value)
    yield from (np.concatenate([value] * 5, axis=-1), np.stack([[value]] * 5), value * np.nan)


@each_model
def test_attributes_that_make_no_sense_are_refused_by_name(name, rng):
    fitted, X, y = draw(name, rng, 40, 3)
    fit(fitted, X, y)
    expected = outputs(fitted, X)
    read = {"coef_", "intercept_", "classes_", "offset_", "scale_", "estimators_", "code_book_"}
    read = (read | {"thresholds_"}) - ({"scale_"} if name == "Huber" else set())
    settings = {"link_", "n_features_in_", "family_", "requires_offset_", "multilabel_"}
    settings |= {"groups_", "fitted_"}
    for attribute, own in vars(fitted).items():
        if not attribute.endswith("_") or attribute in settings:
            continue
        for value in spoiled(own) if attribute in read else [None]:
            model = copy.copy(fitted)
            setattr(model, attribute, value)
            if attribute not in read:  # it only reports on the fit
                assert_array_equal(outputs(model, X), expected)
            elif attribute != "classes_" or np.shape(value) != own.shape:
                with pytest.raises(ValueError, match=f"{attribute}|set by hand"):
                    outputs(model, X)


@pytest.mark.parametrize("name", ["ridge", "Poisson", "softmax", "SGD", "polynomial"])
@pytest.mark.parametrize("form", [np.ndarray.tolist, np.float32, np.int64, np.asfortranarray])
def test_coefficients_set_by_hand_are_used(form, name, rng):
    model, X, y = draw(name, rng, 40, 3)
    model.fit(X, y)
    coef = rng.integers(-2, 3, model.coef_.shape).astype(float)
    model.coef_, model.intercept_ = form(coef), 1
    z = 1 + (PolynomialFeatures().fit_transform(X)[:, 1:] if name == "polynomial" else X) @ coef.T
    found = model.decision_function(X) if name == "softmax" else model.predict(X)
    assert_allclose(found, np.exp(z) if name == "Poisson" else z, 1e-12, 1e-14)
