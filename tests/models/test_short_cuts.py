"""Small arrays take short cuts, which must give what the general routes give."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from support import LAYOUTS, raw_columns

import fastreg
from fastreg._engine import _core


def misaligned(X):
    moved = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    moved[:] = X
    return moved


PLAIN = {name: form for name, form in LAYOUTS.items() if type(form(np.eye(2))) is np.ndarray}
IRREGULAR = {
    "misaligned": misaligned,
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "integer": lambda X: X.astype(int),
    "long double": np.longdouble,
    "object": lambda X: X.astype(object),
    "masked": np.ma.array,
    "list": np.ndarray.tolist,
}
FORMS = PLAIN | IRREGULAR


@pytest.fixture
def both_routes(monkeypatch):
    """Gives call() with a short cut and then without, and whether the short cut served."""

    def run(name, call):
        short_cut, results = getattr(_core, name), [None]

        def recorded(*arguments):
            results.append(short_cut(*arguments))
            return results[-1]

        monkeypatch.setattr(_core, name, recorded)
        quick = call()
        monkeypatch.setattr(_core, name, lambda *arguments: None)
        return quick, call(), results[-1] is not None

    return run


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 8), (37, 1), (90, 11)])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares(form, shape, intercept, both_routes, rng):
    X, y = FORMS[form](raw_columns(rng, *shape)), rng.normal(size=shape[0])

    def fit():
        streamed = fastreg.LinearRegression(fit_intercept=intercept).partial_fit([[0], [1]], [1, 2])
        return vars(streamed.fit(X, y))

    quick, general, served = both_routes("least_squares_of_arrays", fit)
    assert served == (form in PLAIN)
    assert_equal(quick, general)
    assert {k: type(v) for k, v in quick.items()} == {k: type(v) for k, v in general.items()}


@pytest.mark.parametrize(
    "name",
    ["fit_intercept", "bounds", "positive", "solver", "tol", "max_iter", "verbose", "n_jobs"],
)
@pytest.mark.parametrize("value", ["wrong", -1.5])
def test_least_squares_checks_every_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        fastreg.LinearRegression(**{name: value}).fit(np.eye(3), np.ones(3))


def test_a_failed_least_squares_fit_names_the_place_and_keeps_the_model(rng):
    X, y = rng.normal(size=(9, 2)), rng.normal(size=9)
    model = fastreg.LinearRegression().fit(X, y)
    before, y[4] = dict(vars(model)), np.nan
    with pytest.raises(ValueError, match="row 4"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="9 rows but y has 8"):
        model.fit(X, y[1:])
    assert_equal(vars(model), before)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("rows", [1, 21])
@pytest.mark.parametrize(
    ("model", "labels", "method"),
    [
        (fastreg.Ridge(n_jobs=1), [0.5, 2], "predict"),
        (fastreg.Ridge(), [[0, 1], [3, 2]], "predict"),
        (fastreg.LogisticRegression(), ["no", "yes"], "predict"),
        (fastreg.LogisticRegression(), [3, 5], "predict_proba"),
        (fastreg.LogisticRegression(), [3, 5, 8], "predict_log_proba"),
        (fastreg.SGDClassifier("log_loss", random_state=0), [3, 5, 8], "predict_proba"),
    ],
)
def test_predictions(form, rows, model, labels, method, both_routes, rng):
    X = raw_columns(rng, 60, 5)
    model.fit(X, np.array(labels)[np.arange(60) % len(labels)])
    new = FORMS[form](X[:rows])
    quick, general, served = both_routes("predict_few", lambda: getattr(model, method)(new))
    assert served == (form in (*PLAIN, "integer", "list"))
    if form == "integer":  # the short cut converts them first, and so takes the kernel for floats
        general = both_routes("predict_few", lambda: getattr(model, method)(new.astype(float)))[1]
    assert_array_equal(quick, general, strict=True)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"n_jobs": 0}, "n_jobs"),
        ({"coef_": np.ones((1, 3))}, "coef_ has shape"),
        ({"intercept_": np.ones(2)}, "intercept_ has 2"),
        ({"classes_": np.arange(3)}, "classes_ has 3"),
        ({"n_features_in_": 3}, "expecting 3 features"),
    ],
)
def test_predictions_check_the_model(change, message):
    model = fastreg.LogisticRegression().fit(np.eye(2), [0, 1])
    vars(model).update(change)
    with pytest.raises(ValueError, match=message):
        model.predict_proba(np.eye(2))
