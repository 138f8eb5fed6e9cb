import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastreg
from fastreg import RankEncoder

SIZES = ["S", "M", "L", "XL"]


def table(sizes=("M", "S", "XL", "M")):
    size = pd.Categorical(sizes, SIZES, ordered=True)
    return pd.DataFrame({"size": size, "town": list("abab"), "age": [1, 2, 3, 5]})


def to_polars(frame):
    return pl.from_pandas(frame).cast({"size": pl.Enum(SIZES)})


each_library = pytest.mark.parametrize("convert", [pd.DataFrame, to_polars, pa.table])


@each_library
def test_ranks_count_the_declared_levels(convert):
    X = convert(table(["M", None, "XL", "S"]))
    result = RankEncoder().fit_transform(X)
    assert type(result) is type(X)
    assert_array_equal(result["size"], [1, np.nan, 3, 0])
    assert np.asarray(result["town"]).tolist() == list("abab")
    assert np.asarray(X["size"])[0] == "M"


@each_library
def test_in_a_pipeline(convert):
    X, y = table(), np.array([1, 0, 3, 1]) * 3.0
    model = make_pipeline(RankEncoder(), fastreg.LinearRegression()).fit(convert(X), y)
    assert model[-1].term_names_.tolist() == ["size", "town[b]", "age"]
    assert_allclose(model[-1].coef_, [3, 0, 0], atol=1e-12)
    assert_allclose(model.predict(X.assign(size="L")), 6)
    with pytest.raises(ValueError, match=r"'XXL' in column 'size', row 2.*no rank"):
        model.predict(X.assign(size=[None, "S", "XXL", "S"]))


@pytest.mark.filterwarnings("ignore:X does not have valid")
def test_rows_as_lists():
    encoder = RankEncoder().fit(table())
    assert encoder.categories_ == {0: SIZES}
    assert encoder.transform([["L", "a", 4]]).tolist() == [[2, "a", 4]]


def test_the_index_and_the_order_of_columns():
    X = table().set_axis([5, 6, 7, 8]).set_axis([0, 1, 2], axis=1)
    encoder = RankEncoder().fit(X)
    assert encoder.transform(X).index.tolist() == [5, 6, 7, 8]
    with pytest.raises(ValueError, match="same order"):
        encoder.transform(X[[1, 0, 2]])


@each_library
@pytest.mark.parametrize(("output", "kind"), [("pandas", pd.DataFrame), ("polars", pl.DataFrame)])
def test_set_output(convert, output, kind):
    result = clone(RankEncoder().set_output(transform=output)).fit_transform(convert(table()))
    assert type(result) is kind and list(result.columns) == ["size", "town", "age"]
    assert result["size"].to_list() == [1, 0, 3, 1]
    assert result["age"].to_list() == [1, 2, 3, 5]


@estimator_checks.parametrize_with_checks([RankEncoder()])
def test_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
@pytest.mark.filterwarnings("ignore:X (does not have valid|has) feature names")
def test_checks_on_frames(check):
    check("RankEncoder", RankEncoder())
