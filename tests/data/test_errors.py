import pickle

import numpy as np
import pandas as pd
import pytest

import fastreg
from fastreg._data.errors import DataError


def test_an_error_carries_its_place():
    X = pd.DataFrame({"town": list("abab"), "age": [1, 2, np.nan, 4]})
    with pytest.raises(DataError) as caught:
        fastreg.Ridge().fit(X, [1, 2, 3, 4])
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.argument, error.column, error.row) == ("X", "age", 2)
    assert str(error) == "X has NaN in column 'age', row 2. Drop or impute it."


def test_renumbering_changes_only_the_row():
    error = DataError("X", "has the level 'row 1.'", "which is new.", 1, "row 1,")
    assert str(error.at_row(10 + error.row)) == (
        "X has the level 'row 1.' in column 'row 1,', row 11, which is new."
    )
