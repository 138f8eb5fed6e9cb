"""`verify` for the multiclass wrappers."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier

from fastreg._data.classes import read_classes
from fastreg._data.weights import read_weights
from fastreg._meta.multiclass.base import CodeClassifier
from fastreg._verify.base import Verification, check, worst


@check.register
def _(model: CodeClassifier, X: Any, y: Any, sample_weight: Any) -> Verification:
    features = model._read_like_fit(X, sample_weight)
    rows = features.matrix.shape[0]
    if getattr(model, "multilabel_", False):
        sides = 2 * (y.toarray() if hasattr(y, "toarray") else np.asarray(y)).astype(int) - 1
    else:
        sides = model.code_book_[read_classes(y, sample_weight, None, rows).codes.astype(np.intp)]
    weights = read_weights(1 if sample_weight is None else sample_weight, rows)
    assert weights is not None
    pairs = zip(model.estimators_, sides.T, strict=True)
    return worst(
        [
            Verification(0.0, 0.0, bool(np.all((one.predict(side) == (side > 0))[weights > 0])))
            if isinstance(one, DummyClassifier)
            else check(one, features, 1 * (side > 0), (side != 0) * weights)
            for one, side in pairs
        ]
    )
