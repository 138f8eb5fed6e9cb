"""Whatever the shape, layout, type or magnitude: the reference's answer, or a clear error."""

import re
import zlib

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from catalogue import ENCODERS, MODELS, draw, each_model, fit, keys_for, outputs, takes_sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from support import LAYOUTS

import fastreg

AROUND_VECTORS = [3, 4, 5, 7, 8, 9, 15, 16, 17]
TOO_FEW_ROWS = "one class|n_splits|1 sample|no fold|No fold"


@pytest.fixture
def rng(request):
    """Each test gets data of its own, so that together they cover more."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def any_layout(model, rng, exact=False):
    names = [
        name
        for name in LAYOUTS
        if (takes_sparse(model) or "CS" not in name) and not (exact and "float32" in name)
    ]
    return LAYOUTS[rng.choice(names)]


def any_weights(rng, rows):
    counts = rng.integers(0, 4, rows) + (np.arange(rows) == 0)
    return [None, counts, np.exp(rng.normal(size=rows))][rng.integers(3)]


def assert_right(model, X, y, weights):
    if fit(model, X, y, weights):
        assert np.isfinite(outputs(model, X)).all()
        assert fastreg.verify(model, X, y, weights, **keys_for(model, X))


def test_the_catalogue_has_every_estimator():
    public = [getattr(fastreg, name) for name in fastreg.__all__]
    estimators = {c for c in public if isinstance(c, type) and issubclass(c, BaseEstimator)}
    listed = ENCODERS | {type(m) for m, _ in MODELS.values()}
    assert {c for c in estimators if hasattr(c, "fit")} == listed


@each_model
@pytest.mark.parametrize("shape", [(0, 3), (12, 0), (0, 0)])
def test_empty_data_is_refused(shape, name, rng):
    model, X, y = draw(name, rng, *shape)
    fitted, *data = draw(name, rng, 40, 3)
    fit(fitted, *data)
    for form in np.asarray, pd.DataFrame, sp.csr_array if takes_sparse(model) else np.float32:
        with pytest.raises(ValueError, match=r"0 (sample|feature)"):
            fit(model, form(X), y)
        with pytest.raises(ValueError, match=r"0 (sample|feature)"):
            outputs(fitted, form(X))


@each_model
def test_the_smallest_shapes(name, rng):
    for shape in (1, 1), (1, 3), (2, 1), (2, 5), (3, 2), (6, 9):
        model, X, y = draw(name, rng, *shape)
        try:
            assert_right(model, any_layout(model, rng)(X), y, None)
        except ValueError as error:
            assert shape[0] < 4 and re.search(TOO_FEW_ROWS, str(error)), error


@each_model
def test_shapes_around_the_vector_width(name, isa, rng):
    for rows in rng.choice([31, 32, 33, 63, 64, 65, 127, 129, 257], 2):
        few = "polynomial" in name or name in ("local", "LOWESS")
        model, X, y = draw(name, rng, rows, rng.choice([1, 2, *AROUND_VECTORS[: 3 if few else 9]]))
        assert_right(model, any_layout(model, rng)(X), y, any_weights(rng, rows))


def scrambled(form, X, rng):
    """X with every entry split in two, some stored zeros, and indices in no order."""
    rows, columns = np.nonzero(np.ones_like(X))
    major, minor = (rows, columns) if form is sp.csr_array else (columns, rows)
    major, minor, halves = np.tile(major, 2), np.tile(minor, 2), np.tile(X.ravel() / 2, 2)
    order = np.lexsort([rng.random(len(major)), major])
    return form((halves[order], minor[order], np.r_[0, np.bincount(major).cumsum()]), X.shape)


@each_model
def test_the_form_of_the_data_does_not_matter(name, rng):
    model, X, y = draw(name, rng, 50, 3)
    X, weights = np.rint(2 * np.abs(X)), rng.integers(1, 4, 50)
    fit(model, X, y, weights)
    expected = outputs(model, X)
    forms = [np.ndarray.tolist, np.uint8, np.int64, np.float16, np.longdouble, pd.DataFrame]
    forms += [lambda a: a.astype(">f8"), lambda a: a.astype(object), LAYOUTS["reversed"]]
    if takes_sparse(model):
        forms += [sp.coo_array, lambda a: sp.csc_matrix(a.astype("i2"))]
        forms += [lambda a, f=f: scrambled(f, a, rng) for f in (sp.csr_array, sp.csc_array)]
    for form in forms:
        given, other = form(X), clone(model)
        before = given.data.copy() if sp.issparse(given) else None
        fit(other, given, rng.choice([np.ndarray.tolist, np.asfortranarray])(y), np.uint8(weights))
        if "SGD" in name and sp.issparse(given):  # its steps differ on sparse rows
            assert fastreg.verify(other, X, y, weights)
        else:
            assert_allclose(outputs(other, given), expected, 1e-5, 1e-6)
        assert_allclose(outputs(model, given), expected, 1e-6, 1e-12)
        if before is not None:
            assert_array_equal(given.data, before)


@each_model
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_array])
def test_sparse_indices_out_of_range(form, name, rng):
    model, X, y = draw(name, rng, 40, 3)
    fit(model, X, y)
    if not takes_sparse(model):
        with pytest.raises(TypeError, match="needs dense data"):
            model.fit(form(X), y)
        return
    for array in "indices", "indptr":
        for value in -1, 1000, 2**31 - 1:
            bad = form(X)
            getattr(bad, array)[rng.integers(len(getattr(bad, array)))] = value
            with pytest.raises(ValueError, match="malformed sparse matrix"):
                fit(model, bad, y)
            with pytest.raises(ValueError, match="malformed sparse matrix"):
                outputs(model, bad)


@each_model
def test_a_value_that_is_not_finite_is_placed(name, rng):
    for value in np.inf, -np.inf if name == "scaler" else np.nan:
        model, X, y = draw(name, rng, 70, 3)
        fit(model, X, y)
        row, column = rng.integers(X.shape)
        X[row, column] = value
        bad, place = any_layout(model, rng)(X), rf"in column {column}, row {row}\."
        with pytest.raises(ValueError, match=place):
            fit(model, bad, y, rng.choice([0, 1]) + (np.arange(70) != row))
        with pytest.raises(ValueError, match=place):
            outputs(model, bad)


@each_model
def test_magnitudes(name, rng):
    """Each of X, y and the weights goes to both ends, alone and with the others."""
    corners = np.r_[np.eye(3), -np.eye(3), rng.choice([-1, -0.2, 0.2, 1], (3, 3))]
    for x_unit, y_unit, w_unit in 10.0 ** (150 * corners):
        model, X, y = draw(name, rng, 40, 2)
        y = y * y_unit if MODELS[name][1] in ("real", "amount", "count") else y
        X = any_layout(model, rng, exact=True)(X * [x_unit, rng.choice([x_unit, 1])])
        # These answers are themselves beyond float64: a square's slope, and a weighted error.
        overflows = {
            "polynomial": np.log10(y_unit) - 2 * np.log10(x_unit) > 305,
            "ridge CV": np.log10(w_unit) + 2 * np.log10(y_unit) > 305,
        }
        weights = rng.uniform(0.5, 2, 40) * w_unit
        if overflows.get(name):
            with pytest.raises(ValueError, match="overflowed float64"):
                fit(model, X, y, weights)
            continue
        try:
            assert_right(model, X, y, weights)
        except ValueError as error:  # a penalty on powers that underflow is refused
            assert name == "penalised polynomial" and x_unit < 1 and "Rescale X" in str(error)
