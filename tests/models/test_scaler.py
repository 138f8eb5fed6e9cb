import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

import fastreg
from fastreg import FeatureScaler, reference

each_method = pytest.mark.parametrize("method", ["standard", "range", "maxabs"])


def messy(rng, rows, columns, gaps=True):
    X = rng.normal(size=(rows, columns)) * 10 ** rng.uniform(-2, 3, columns)
    X += rng.uniform(-100, 100, columns)
    if gaps:
        X[rng.random(X.shape) < 0.2] = np.nan
    return X


@each_method
@pytest.mark.parametrize("seed", range(8))
def test_against_the_reference(isa, method, seed):
    rng = np.random.default_rng(seed)
    X = messy(rng, rng.choice([3, 50, 701]), rng.choice([1, 3, 8, 19]), seed % 2)
    X = X.astype("f4" if seed % 4 > 1 else "f8")
    weights = rng.integers(0, 4, len(X)) + (np.arange(len(X)) == 0) if seed > 3 else None
    expected = reference.scale_features(X.astype(float), method, weights)
    close = {"rtol": 1e-9, "atol": 1e-9} if X.dtype == float else {"rtol": 1e-6, "atol": 1e-4}
    for given in X, np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2]:
        scaler = FeatureScaler(method).fit(given, sample_weight=weights)
        scaled = scaler.transform(given)
        assert scaled.dtype == X.dtype
        assert_allclose(scaled, expected, **close)
        assert_allclose(scaler.inverse_transform(scaled), X, **close)
    assert fastreg.verify(scaler, X, None, weights)
    scaler.scale_ = scaler.scale_ * 1.001
    assert not fastreg.verify(scaler, X, None, weights) or not np.nanmax(np.abs(expected))


@each_method
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix])
def test_sparse(rng, method, form):
    X, weights = messy(rng, 60, 6), rng.integers(0, 3, 60)
    X[:, 2:] *= rng.random((60, 4)) < 0.4
    X[:, 0], X[:, 5] = rng.uniform(5, 6, 60), 0
    scaler = FeatureScaler(method, with_mean=False).fit(form(X), sample_weight=weights)
    scaled = scaler.transform(form(X))
    assert type(scaled) is form
    assert_allclose(scaled.toarray(), reference.scale_features(X, method, weights, False), 1e-9)
    assert_allclose(scaler.inverse_transform(scaled).toarray(), X)


def test_same_as_scikit_learn(rng):
    X = messy(rng, 200, 5)
    ours, theirs = FeatureScaler().fit(X), StandardScaler().fit(X)
    for name in "mean_", "scale_", "n_samples_seen_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), 1e-12)
    assert_array_equal(FeatureScaler("maxabs").fit_transform(X), MaxAbsScaler().fit_transform(X))


@each_method
@pytest.mark.parametrize("size", [1, 7])
def test_batches_add_up(rng, method, size):
    X, weights = messy(rng, 60, 4), rng.uniform(0.1, 50, 60)
    X[:20, 1], X[:, 3] = np.nan, 0.1
    scaler = FeatureScaler(method)
    for at in range(0, 60, size):
        scaler.partial_fit(X[at : at + size], sample_weight=weights[at : at + size])
    assert_allclose(scaler.transform(X), reference.scale_features(X, method, weights), atol=1e-9)


@pytest.mark.parametrize("method", ["standard", "range"])
def test_constant_and_empty_columns(method):
    X = np.tile([0, 0.1, 1.75e9 + 0.1, 0.3, 0.7, np.nan], (1001, 1))
    X[::2, 3], X[::3, 4] = 0.1 + 0.2, np.nan
    scaler = FeatureScaler(method).fit(X)
    assert_array_equal(scaler.scale_, 1)
    assert_allclose(scaler.transform(X), X * 0, atol=1e-16)
    assert np.isnan(scaler.mean_[5]) and scaler.n_samples_seen_[5] == 0


@each_method
@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_extreme_units(rng, method, unit):
    X = messy(rng, 50, 3)
    scaled = FeatureScaler(method).fit_transform(X * unit)
    assert_allclose(scaled, reference.scale_features(X, method), atol=1e-9)


def test_timestamps():
    seconds = np.arange(120.0)[:, None]
    assert_allclose(FeatureScaler().fit(1.75e9 + seconds).scale_, seconds.std(), 1e-14)


def test_threads_change_nothing(rng, many_cores):
    X = messy(rng, 150_000, 15)
    one, many = (FeatureScaler(n_jobs=n).fit_transform(X) for n in (1, 4))
    assert_array_equal(one, many)


def test_frames():
    frame = pd.DataFrame({"age": [20.0, 40.0], "pay": [1, 3]}, index=["a", "b"])
    scaler = FeatureScaler().set_output(transform="pandas")
    scaled = scaler.fit_transform(frame)
    pd.testing.assert_frame_equal(
        scaled, pd.DataFrame({"age": [-1.0, 1], "pay": [-1.0, 1]}, ["a", "b"])
    )
    assert_array_equal(scaler.inverse_transform(scaled.to_numpy()), frame)
    assert list(scaler.partial_fit(frame).get_feature_names_out()) == ["age", "pay"]


@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_infinity_is_refused(rng, form):
    X = messy(rng, 30, 5)
    scaler = FeatureScaler("maxabs").fit(X)
    before, X[17, 2] = pickle.dumps(scaler), -np.inf
    for call in scaler.fit, scaler.partial_fit, scaler.transform:
        with pytest.raises(ValueError, match="infinity in column 2, row 17"):
            call(form(X))
    assert pickle.dumps(scaler) == before


def test_sparse_input_is_never_centred():
    for call in FeatureScaler().fit, FeatureScaler().fit(np.eye(3)).transform:
        with pytest.raises(ValueError, match="with_mean=False"):
            call(sp.eye_array(3))


@pytest.mark.parametrize("method", ["standard", "maxabs"])
def test_a_stream_of_wide_sparse_rows_is_the_same_as_all_of_them(isa, rng, method):
    X = sp.random_array((40, 20_003), density=1e-3, format="csr", rng=rng)
    weights, model = rng.uniform(1, 5, 40), FeatureScaler(method, with_mean=False)
    model.partial_fit(X[:25], None, weights[:25]).partial_fit(X[25:], None, weights[25:])
    X = X.toarray()
    mean = np.average(X, 0, weights)
    size = np.average((X - mean) ** 2, 0, weights) ** 0.5 if method == "standard" else X.max(0)
    assert_allclose(model.scale_, np.where(size > 0, size, 1), 1e-12)
    assert_allclose(model.mean_, mean, 1e-12)
    assert_allclose(model.n_samples_seen_, weights.sum())


@pytest.mark.parametrize("columns", [1, 3, 8, 11])
def test_a_row_at_a_time(isa, rng, columns):
    X, weights = rng.normal(size=(30, columns)), rng.uniform(1, 5, 30)
    X[[0, 7], 0] = np.nan
    model, whole = FeatureScaler("range"), FeatureScaler("range").fit(X, None, weights)
    for row, weight in zip(X, weights, strict=True):
        model.partial_fit(row[None], None, [weight])
    assert_allclose(model._moments, whole._moments, 1e-12, 1e-15)


@pytest.mark.parametrize("column", [0, 1e9, 1e-170, 1e170, np.nan])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_few_entries_to_a_column_give_the_same_statistics(isa, rng, column, dtype):
    """Weights take the general passes, as does a column that plain sums would spoil."""
    X = (rng.normal(size=(40, 37)) * (rng.random((40, 37)) < 0.2)).astype(dtype)
    if column:
        X = np.c_[X, column * (1 + 1e-7 * rng.normal(size=40))]
    scaler = FeatureScaler(with_mean=False)
    expected = scaler.fit(sp.csr_array(X), sample_weight=np.ones(40))._moments
    assert_allclose(scaler.fit(sp.csr_array(X))._moments, expected, 1e-13)


def test_rows_of_tiny_weight_still_set_the_range(isa):
    scaler = FeatureScaler("range").fit([[1.0], [3.0], [-2.0]], sample_weight=[1, 1e-40, 1e-60])
    assert_allclose(scaler.scale_, 5, 1e-15)
