"""Group keys of every type and container."""

import datetime
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastreg import GroupedModel, LinearRegression
from fastreg._data.keys import read_keys, sort_keys

RANK = np.array([2, 0, 1, 1, 0, 2, 2, 0, 1])
X = np.arange(9.0)[:, None]
WORDS = np.array(["", "a long name that fills several words", "é"])[RANK]
DAYS = np.datetime64("2024-02-28") + RANK
NANOSECONDS = np.datetime64("2024-02-28", "ns") + RANK

# In each entry, all forms hold the same keys, whose sorted order is RANK.
KINDS = {
    "integers": [
        RANK,
        RANK.tolist(),
        RANK.astype(np.uint8),
        RANK.astype(">i2"),
        RANK.astype(np.float32),
        RANK.astype(object),
        np.repeat(RANK, 2)[::2],
        RANK[:, None],
        np.where(RANK, RANK, [0.0, -0.0, 0.0] * 3),
        pd.Series(RANK, index=-np.arange(9)),
        pd.Index(RANK),
        pd.array(RANK, "Int64"),
        pd.Categorical(RANK, [7, 2, 1, 0]),
        pd.DataFrame({"k": RANK}),
        pl.Series(RANK),
        pa.array(RANK),
    ],
    "large integers": [RANK + 2**62, (RANK + 2**62).astype(np.uint64), pl.Series(RANK + 2**62)],
    "huge integers": [[2**70 + k for k in RANK.tolist()]],
    "floats": [np.array([-np.inf, 0.1, 1e300])[RANK]],
    "decimals": [[decimal.Decimal(k) / 10 for k in RANK.tolist()]],
    "bytes": [np.array([b"a", b"ab", b"abc"])[RANK], [b"abc"[: k + 1] for k in RANK]],
    "text": [
        WORDS,
        WORDS.astype("U50"),
        WORDS.tolist(),
        list(WORDS),
        WORDS.astype(np.dtypes.StringDType()),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype=object),
        pd.Series(WORDS, dtype="category"),
        pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())),
        pl.Series(WORDS),
        pl.Series(WORDS).cast(pl.Categorical),
        pl.Series(WORDS).cast(pl.Enum(WORDS[:3])),
        pa.chunked_array([WORDS[:4], WORDS[4:]]),
        pa.array(WORDS).dictionary_encode(),
    ],
    "dates": [
        DAYS,
        DAYS.tolist(),
        DAYS.astype("M8[ns]"),
        pd.Series(DAYS),
        pd.Series(DAYS).astype("category"),
        pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        pa.array(DAYS),
    ],
    "fine times": [NANOSECONDS, pd.Series(NANOSECONDS).dt.tz_localize("UTC")],
    "durations": [RANK.astype("m8[s]"), [datetime.timedelta(seconds=k) for k in RANK.tolist()]],
    "periods": [pd.Series(DAYS).dt.to_period("D")],
    "pairs": [
        np.c_[RANK // 2, RANK % 2],
        np.c_[RANK // 2, RANK % 2].tolist(),
        [RANK // 2, pd.Series(RANK % 2)],
        np.rec.fromarrays([RANK // 2, RANK % 2]),
        list(zip(RANK // 2, RANK % 2, strict=True)),
    ],
    "mixed pairs": [
        pd.DataFrame({"shop": np.where(RANK < 2, "a", "b"), "day": DAYS}),
        pd.MultiIndex.from_arrays([np.where(RANK < 2, "a", "b"), DAYS]),
        pl.DataFrame({"shop": np.where(RANK < 2, "a", "b"), "day": DAYS}),
        pa.table({"shop": np.where(RANK < 2, "a", "b"), "day": DAYS}),
        [("aab"[k], day) for k, day in zip(RANK, DAYS.tolist(), strict=True)],
    ],
}


def fit(groups):
    return GroupedModel(LinearRegression()).fit(X, RANK * X[:, 0], groups=groups)


@pytest.mark.parametrize("kind", KINDS)
def test_keys_sort_and_match_across_containers(kind):
    for form in KINDS[kind]:
        model = fit(form)
        assert_allclose(model.coef_[:, 0], [0, 1, 2], atol=1e-14)
        assert kind == "periods" or b"pandas" not in pickle.dumps(model)
        for other in KINDS[kind]:
            assert_allclose(model.predict(X, groups=other), RANK * X[:, 0], atol=1e-13)
        assert_allclose(model.estimator_for(model.groups_[2]).coef_, [2])


@pytest.mark.parametrize(
    "groups",
    [
        np.where(X[:, 0] < 4, 1, np.nan),
        np.ma.masked_array(RANK, X[:, 0] >= 4),
        np.where(X[:, 0] < 4, DAYS, np.datetime64("NaT", "D")),
        *(["a"] * 4 + [gap] * 5 for gap in (None, np.nan, pd.NA, pd.NaT)),
        [("a", 1)] * 4 + [("a", None)] * 5,
        *(pd.Series(["a"] * 4 + [None] * 5, dtype=t) for t in ("str", "string", "category")),
        pd.Series([1] * 4 + [None] * 5, dtype="Int64"),
        pd.Series([1] * 4 + [None] * 5, dtype="category"),
        pd.DataFrame({"a": RANK, "b": [1] * 4 + [None] * 5}),
        pl.Series(["a"] * 4 + [None] * 5),
        pa.array([1] * 4 + [None] * 5),
    ],
)
def test_missing_keys_are_refused_by_row(groups):
    with pytest.raises(ValueError, match="missing key in row 4"):
        fit(groups)


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, "1", 2] * 3, "type int and str, which cannot be sorted"),
        ([{}] * 9, "cannot be a key"),
        ([{k} for k in range(9)], "cannot be a key"),
        ("shop", "a key for each row"),
        (np.zeros((9, 0)), "no columns"),
    ],
)
def test_bad_keys(groups, message):
    with pytest.raises(ValueError, match=message):
        fit(groups)


@pytest.mark.parametrize(
    ("known", "key", "name"),
    [
        (RANK, 3, "3"),
        (RANK, 1.5, "1.5"),
        (RANK, "1", "'1'"),
        (RANK.astype(str), 1, "1"),
        (RANK + 2**62 + 1, 2.0**62, "4.6"),
        (WORDS, "a long", "'a long'"),
        (DAYS, np.datetime64("2024-02-28T12"), "2024-02-28 12:00:00"),
        (NANOSECONDS, int(NANOSECONDS[0].astype(np.int64)), "17"),
        (np.c_[RANK, RANK], (1, 2), r"\(1, 2\)"),
    ],
)
def test_unknown_keys_are_named(known, key, name):
    with pytest.raises(ValueError, match=f"key {name}.* in row 0, which the fit did not see"):
        fit(known).predict(X[:1], groups=[key])


@pytest.mark.parametrize("distinct", [1, 300, 100_000])
@pytest.mark.parametrize("dtype", ["i8", "i4", "i2", "f8", "S3", "U7", "O"])
def test_many_keys_on_any_threads(distinct, dtype, rng, many_cores):
    keys = (rng.integers(0, distinct, 120_001) - distinct // 2).astype(dtype)
    expected = np.unique(keys.astype(int) if dtype == "O" else keys, return_inverse=True)
    for n_jobs in 1, 5:
        found = sort_keys(read_keys(keys, len(keys), n_jobs), n_jobs)
        assert_array_equal(found[0], expected[0])
        assert_array_equal(found[1], expected[1])


@pytest.mark.parametrize("dtype", [object, str])
def test_few_keys_among_many(dtype):
    keys = np.array([f"k{k}" for k in range(100)], dtype)
    model = GroupedModel(LinearRegression()).fit(np.ones((100, 1)), np.arange(100), groups=keys)
    assert model.predict([[1]], groups=["k42"]) == 42
    for key in "zz", "k420", 3, ("k1",):
        with pytest.raises(ValueError, match="did not see"):
            model.predict([[1]], groups=[key])
