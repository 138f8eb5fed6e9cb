"""Each row of a Dask X meets its own y, weight and offset, or the call is refused."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastreg

COLUMNS, SLOPES, ROWS = ["a", "b"], [1, -2], 1200
MODELS = [
    fastreg.LinearRegression(),
    fastreg.Ridge(),
    fastreg.Lasso(),
    fastreg.ElasticNet(),
    fastreg.LogisticRegression(),
    fastreg.GeneralizedLinearRegressor(),
    fastreg.PoissonRegressor(),
    fastreg.GammaRegressor(),
    fastreg.TweedieRegressor(),
]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(ROWS, 8)), columns=list("abcdefgh"))
    return table.assign(
        y=table[COLUMNS] @ SLOPES,
        label=1 + (table.a > table.h),
        weight=rng.random(ROWS),
        key=rng.integers(0, 30, ROWS),
        serial=rng.permutation(ROWS),
    )


@pytest.fixture(scope="module")
def sources(table, tmp_path_factory):
    folder, frame = tmp_path_factory.mktemp("tables"), dd.from_pandas(table, 4)
    frame.to_parquet(folder / "parquet", write_index=False)
    frame.to_csv(folder / "csv" / "*.csv", index=False)
    return {
        "memory": frame,
        "parquet": dd.read_parquet(folder / "parquet"),
        "csv": dd.read_csv(folder / "csv" / "*.csv"),
    }


def joined(frame):
    keys = dd.from_pandas(pd.DataFrame({"key": range(30), "unused": 1.0}), 2)
    return frame.merge(keys, on="key", broadcast=False)


IN_ORDER = {
    "as read": lambda frame: frame,
    "filter": lambda frame: frame[frame.key > 9],
    "repartition": lambda frame: frame.repartition(npartitions=3),
    "sample": lambda frame: frame.sample(frac=0.5),
}
SHUFFLED = {
    "join": joined,
    "join and filter": lambda frame: (both := joined(frame))[both.c > 0],
    "sort": lambda frame: frame.sort_values("key"),
    "set_index": lambda frame: frame.set_index("key"),
}


def assert_exact(X, y):
    model = fastreg.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, SLOPES, atol=1e-9)
    return model


@pytest.mark.parametrize("step", IN_ORDER | SHUFFLED)
@pytest.mark.parametrize("source", ["parquet", "csv"])
def test_columns_of_one_frame(source, step, sources):
    frame = (IN_ORDER | SHUFFLED)[step](sources[source])
    model = assert_exact(frame[COLUMNS], frame.y + 1)
    assert model.score(frame[COLUMNS], frame.y + 1, frame.weight) == pytest.approx(1)


@pytest.mark.parametrize("step", IN_ORDER)
@pytest.mark.parametrize("source", ["memory", "parquet", "csv"])
def test_any_container_for_y_if_nothing_is_shuffled(source, step, sources):
    frame = IN_ORDER[step](sources[source])
    X, y = frame[COLUMNS], frame.y.compute().to_numpy()
    for given in y, da.from_array(y, 170), frame.y.values, frame.y.repartition(npartitions=2):
        assert_exact(X, given)
        model = assert_exact(X.values, given)
    assert_allclose(model.predict(X.values).compute(), y, atol=1e-9)
    model = fastreg.GeneralizedLinearRegressor().fit(X, 2 * y, offset=y)
    assert_allclose(model.predict(X, offset=y).compute(), 2 * y, atol=1e-6)


def test_x_and_y_from_different_files(sources, table):
    for X in sources.values():
        for y in *sources.values(), table:
            assert_exact(X[COLUMNS], y["y"])


def test_equally_many_blocks_that_are_cut_at_other_rows(sources):
    frame = sources["memory"]
    assert_exact(frame[COLUMNS], frame.y.repartition(divisions=[0, 10, 11, 700, ROWS - 1]))


@pytest.mark.parametrize("step", SHUFFLED)
def test_an_order_that_a_shuffle_leaves_open(step, sources):
    frame = SHUFFLED[step](sources["memory"])
    X, y = frame[COLUMNS], frame.y
    for given in (X.values, y.values), (X, y.values), (X.values, y), (X, y.compute()):
        with pytest.raises(ValueError, match=r"one Dask frame.*persist"):
            fastreg.LinearRegression().fit(*given)
    both = frame[[*COLUMNS, "y"]].values  # one run of the shuffle
    assert_exact(both[:, :2], both[:, 2])
    with pytest.warns(UserWarning, match="may not line up"):
        assert_exact(X, y).predict(X)

    frame = frame.persist()
    X, y = frame[COLUMNS], frame.y
    assert_exact(X.values, y.values)
    assert_allclose(assert_exact(X, y.compute()).predict(X).compute(), y.compute(), atol=1e-9)


def test_frames_that_are_sorted_apart(sources, table):
    X, y = sources["parquet"][[*COLUMNS, "serial", "key"]], sources["csv"]
    assert_exact(X.set_index("serial")[COLUMNS], y.set_index("serial").y)
    assert_exact(X.set_index("serial")[COLUMNS], table.sort_values("serial").y.to_numpy())
    for given in (
        (X.set_index("key")[COLUMNS], y.set_index("key").y),  # rows with one key have no order
        (joined(X)[COLUMNS], joined(y).y),  # their indexes agree, but only count the rows
        (X.set_index("serial")[COLUMNS], y.y),
    ):
        with pytest.raises(ValueError, match="one Dask frame"):
            fastreg.LinearRegression().fit(*given)


def test_a_shuffle_by_tasks_has_one_order(sources):
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        frame = sources["memory"].shuffle("key", shuffle_method="tasks")
        assert_exact(frame[COLUMNS].values, frame.y.values)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_every_argument_of_every_estimator(model, table, sources):
    frame, shuffled = sources["memory"], joined(sources["memory"])
    backwards = frame.map_partitions(lambda block: block[::-1], clear_divisions=True)
    names = ["y", "sample_weight"] + ["offset"] * hasattr(model, "_one_score")
    model.fit(table[COLUMNS], table.label)
    for rows, wrong, words in (frame, backwards.label, "index"), (shuffled, table.label, "shuffle"):
        for name in names:
            for method in model.fit, model.score:
                with pytest.raises(ValueError, match=rf"\b{name}\b.*{words}"):
                    method(rows[COLUMNS], **{"y": rows.label, name: wrong})
        if "offset" in names:
            with pytest.raises(ValueError, match=rf"offset.*{words}"):
                model.predict(rows[COLUMNS], offset=wrong).compute()


@pytest.mark.parametrize(
    "model",
    [
        fastreg.RidgeCV(),
        fastreg.LassoCV(),
        fastreg.SGDClassifier(random_state=0),
        fastreg.LogisticRegressionCV(Cs=[1.0], scoring="roc_auc"),
    ],
    ids=repr,
)
def test_scores_of_models_that_fit_only_in_memory(model, table, sources):
    frame = joined(sources["memory"])
    expected = model.fit(table[COLUMNS], table.label).score(
        table[COLUMNS], table.label, table.weight
    )
    assert model.score(frame[COLUMNS], frame.label, frame.weight) == pytest.approx(expected)
    with pytest.raises(ValueError, match="shuffle"):
        model.score(frame[COLUMNS], table.label)


def test_from_pandas_sorts_x_but_not_y(table):
    table = table.sample(frac=1, random_state=0)
    with pytest.raises(ValueError, match=r"index \d+ would be paired.*index \d+"):
        fastreg.LinearRegression().fit(dd.from_pandas(table[COLUMNS], 3), table.y)
    assert_exact(dd.from_pandas(table[COLUMNS], 3, sort=False), table.y)


def test_files_whose_columns_differ(table, tmp_path):
    table = table.assign(z=-table.y)
    table[:500][["a", "b", "y", "z"]].to_csv(tmp_path / "0.csv", index=False)
    table[500:][["z", "b", "y", "a"]].to_csv(tmp_path / "1.csv", index=False)
    frame = dd.read_csv(tmp_path / "*.csv")
    X, y = frame.drop(columns=["y", "z"]), frame.drop(columns=COLUMNS)
    model = fastreg.LinearRegression().fit(X, y)
    assert_allclose(model.coef_, [SLOPES, np.negative(SLOPES)], atol=1e-9)
    assert_allclose(model.predict(X).compute(), table[["y", "z"]], atol=1e-9)
    assert model.score(X, y) == pytest.approx(1)

    parts = [dask.delayed(table[names]) for names in (["a", "b"], ["a", "c"])]
    X = dd.from_delayed(parts, meta=table[COLUMNS][:0], verify_meta=False)
    with pytest.raises(ValueError, match=r"only some have \['b', 'c'\]"):
        model.fit(X, np.zeros(2 * ROWS))


def test_a_lazy_prediction_names_the_row(table):
    X = table[COLUMNS].to_numpy().copy()
    model = fastreg.LinearRegression().fit(X, table.y)
    X[700, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 700"):
        model.predict(da.from_array(X, (300, 2))).compute()
    with pytest.raises(ValueError, match=r"block 2 of X.*row 100"):
        model.predict(dd.from_pandas(pd.DataFrame(X), 4)).compute()


def test_a_series_is_one_column():
    rows = dd.from_pandas(pd.DataFrame({"x": np.arange(9.0), "y": 2 * np.arange(9.0)}), 3)
    model = fastreg.LinearRegression().fit(rows["x"], rows["y"])
    assert model.term_names_.tolist() == ["x"]
    assert_allclose(model.predict(rows["x"]).compute(), 2 * np.arange(9.0), atol=1e-12)
