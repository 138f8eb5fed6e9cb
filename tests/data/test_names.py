"""Columns that differ from those of the fit are refused, in every kind of frame."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.tree import DecisionTreeClassifier

import fastreg


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "model",
    [
        fastreg.Ridge(),
        fastreg.FeatureScaler(),
        fastreg.RankEncoder(),
        fastreg.OneVsRestClassifier(DecisionTreeClassifier()),
    ],
    ids=repr,
)
def test_other_names_are_refused(model, frame, rng):
    a, b = rng.normal(size=(2, 12))
    model.fit(frame({"a": a, "b": b}), np.arange(12) % 2)
    use = getattr(model, "predict", None) or model.transform
    assert len(use(frame({"a": a, "b": b}))) == 12
    with pytest.raises(ValueError, match="same order"):
        use(frame({"b": b, "a": a}))
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- c\n.*now missing:\n- b\n"):
        use(frame({"a": a, "c": b}))
    with pytest.raises(ValueError, match=r"- c4\n- \.\.\.\n"):
        use(frame({f"c{j}": a for j in range(9)}))
