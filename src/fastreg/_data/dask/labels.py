"""Classes over blocks, any of which may lack some."""

import functools
from typing import Any

import numpy as np

from fastreg._data.classes import class_totals, read_classes
from fastreg._data.dask.dataset import BlockData, read_blocks
from fastreg._data.dataset import Data
from fastreg._data.features import Features
from fastreg._data.labels import read_labels, recoded
from fastreg._data.vectors import Array
from fastreg._data.weights import read_weights


def read_own_labels(X: Features, y: Any, sample_weight: Any, offset: None) -> Data:
    weights = read_weights(sample_weight, X.matrix.shape[0])
    labels, codes = read_labels(y, X.matrix.shape[0], weights)
    return Data(X, codes, weights, None, labels)


def _recode(classes: Array, factors: Array | None, block: Any) -> Data:
    """From a block's own labels to `classes`. A label that is none of those has no weight."""
    places = np.minimum(classes.searchsorted(block.classes), len(classes) - 1)
    weights = block.weights
    if factors is not None:
        by_label = np.where(classes[places] == block.classes, factors[places], 0)
        by_row = by_label[block.y.astype(np.intp)]
        weights = by_row if weights is None else by_row * weights
    return Data(block.X, recoded(block.y.copy(), places), weights, None, classes)


def read_labelled_blocks(
    X: Any, y: Any, sample_weight: Any, class_weight: Any, n_jobs: int | None
) -> BlockData:
    """Each block reports its labels with their total weights. Read as one small weighted y, those
    give the classes and the class weights of the whole."""
    rows = read_blocks(X, y, sample_weight, None, read_own_labels, n_jobs)
    found = [survey.facts for survey in rows.surveys]
    as_text = {facts["labels"].dtype.kind in "OSU" for facts in found}
    labels = np.concatenate(
        [f["labels"] for f in found], dtype=object if len(as_text) > 1 else None
    )
    totals = np.concatenate([facts["totals"] for facts in found])
    target = read_classes(labels, totals, class_weight, len(labels))
    factors, few = None, rows.stand_in.replace(classes=target.classes)
    if class_weight is not None:
        counted = np.isin(labels, target.classes) * totals
        factors = class_totals(target.codes, target.weights, len(target.classes)) / class_totals(
            target.codes, counted, len(target.classes)
        )
        few = few.replace(weights=few.weights * factors.max())
    return rows.changed(functools.partial(_recode, target.classes, factors), few)
