"""`verify` for a model per group."""

from typing import Any

import numpy as np

from fastreg._data.classes import counted_weights
from fastreg._data.features import by_rows
from fastreg._meta.groups.fit import for_one_group, group_arguments, read_groups
from fastreg._meta.groups.model import GroupedModel
from fastreg._verify.base import Verification, check, worst


@check.register
def _(
    model: GroupedModel, X: Any, y: Any, sample_weight: Any, groups: Any = None, offset: Any = None
) -> Verification:
    """The worst of the groups that were fitted."""
    counted = counted_weights(y, sample_weight, getattr(model.estimator, "class_weight", None))
    features = by_rows(model._read_like_fit(X, counted))
    places = model._places(groups, features.matrix.shape[0], fitted=False)
    data = read_groups(model.estimator, features, y, sample_weight, offset)
    by_group = np.split(np.argsort(places, kind="stable"), np.bincount(places).cumsum()[:-1])
    results = []
    for g, rows in enumerate(by_group):
        if len(rows) and model.fitted_[g]:
            arguments, keywords = group_arguments(data, model._levels, g, rows)
            results.append(check(for_one_group(model._estimator_at(g)), *arguments, **keywords))
    if not results:
        raise ValueError("groups has no key whose model was fitted, so there is nothing to verify.")
    return worst(results)
