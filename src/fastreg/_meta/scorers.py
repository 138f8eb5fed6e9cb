"""The scores that cross-validation chooses by, and the folds on which they are undefined."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics

from fastreg._data.vectors import Array
from fastreg._engine.warning_filters import in_turn
from fastreg._models.logistic import LogisticRegression

SQUARED_ERROR, LOG_LOSS = "neg_mean_squared_error", "neg_log_loss"


def _brier_score(codes: Array, given: Array, sample_weight: Array | None, labels: Array) -> float:
    """The mean squared error of the probabilities, summed over the classes if there are over two.

    scikit-learn 1.6 takes only two classes, and no labels.
    """
    errors = given - (codes if given.ndim == 1 else codes[:, None] == labels)
    return float(np.average(errors**2, axis=0, weights=sample_weight).sum())


def _d2_brier_score(*arguments: Any, **options: Any) -> float:
    return metrics.d2_brier_score(*arguments, **options)  # looked up late: 1.6 has no such score


# These divide by the spread of y.
_RELATIVE_TO_SPREAD = ("r2", "explained_variance", "d2_absolute_error_score")
# These average over rows, so they mean the same on a fold that holds a single class.
_ROW_AVERAGES = (
    LOG_LOSS,
    "neg_brier_score",
    "accuracy",
    "top_k_accuracy",
    *(f"{name}_micro" for name in ("precision", "recall", "f1")),
)
# These must be told the classes, or they take them from the rows at hand. Each has its sign.
_OF_PROBABILITIES: dict[str, tuple[Callable[..., float], int]] = {
    LOG_LOSS: (metrics.log_loss, -1),
    "neg_brier_score": (_brier_score, -1),
    "d2_log_loss_score": (metrics.d2_log_loss_score, 1),
    "d2_brier_score": (_d2_brier_score, 1),
    "top_k_accuracy": (metrics.top_k_accuracy_score, 1),
}
# Of three or more classes, these set each against the rest and take an average.
_ONE_VS_REST: dict[str, tuple[Callable[..., float], str, str]] = {
    "roc_auc_ovr": (metrics.roc_auc_score, "predict_proba", "macro"),
    "roc_auc_ovr_weighted": (metrics.roc_auc_score, "predict_proba", "weighted"),
    "average_precision": (metrics.average_precision_score, "decision_function", "macro"),
}
_OF_COUNTS: dict[str, Callable[..., float]] = {
    "precision": metrics.precision_score,
    "recall": metrics.recall_score,
    "f1": metrics.f1_score,
    "jaccard": metrics.jaccard_score,
}


@in_turn
def call_scorer(scoring: Any, model: Any, X: Any, y: Any, weights: Any) -> float:
    """Calls a scorer, given by name or as a callable. The weights may be None."""
    scorer = metrics.get_scorer(scoring)
    return scorer(model, X, y, **({} if weights is None else {"sample_weight": weights}))


def is_defined_on_targets(scoring: Any, y: Array, weights: Array | None) -> bool:
    """False for a score such as R² if some target is constant in these rows."""
    if scoring not in _RELATIVE_TO_SPREAD:
        return True
    counted = y if weights is None else y[weights > 0]
    return bool((counted != counted[0]).any(axis=0).all())


def is_defined_on_classes(name: str, present: Array) -> bool:
    """Whether a named score can compare models on rows that hold the `present` classes."""
    if name == "recall":
        return bool(present[1])
    return name in _ROW_AVERAGES or present.sum() > 1


def fallback_warnings(asked: Any, used: Any) -> list[Warning]:
    if asked in (None, used):
        return []
    return [
        UserWarning(
            f"scoring={asked!r} is undefined on these folds, as on any whose y has a single value, "
            f"so the penalty was chosen by {used!r}. Use larger folds, or ask for that score."
        )
    ]


@in_turn
def score_classes(
    name: str, classes: Array, predictor: Array, codes: Array, weights: Array | None
) -> float:
    """A named score of a logistic model, from its linear predictor: a row for each of `codes`.

    `codes` are indices into `classes`, some of which may be absent. Of two classes, the second is
    the positive one, whatever the labels.
    """
    metrics.get_scorer(name)  # refuses an unknown name
    every, present = np.arange(len(classes)), np.flatnonzero(np.bincount(codes, weights))
    is_binary = len(classes) == 2
    model = LogisticRegression(n_jobs=1)  # its X is the linear predictor
    model.coef_, model.intercept_, model.classes_ = np.eye(predictor.shape[1]), 0.0, every

    if name in _OF_PROBABILITIES:
        metric, sign = _OF_PROBABILITIES[name]
        probabilities = model.predict_proba(predictor)
        given = probabilities[:, 1] if is_binary else probabilities
        return sign * metric(codes, given, sample_weight=weights, labels=every)
    if name in _ONE_VS_REST and not is_binary:
        metric, method, average = _ONE_VS_REST[name]
        given = getattr(model, method)(predictor)[:, present]
        return metric(codes[:, None] == present, given, average=average, sample_weight=weights)
    if name in ("roc_auc_ovo", "roc_auc_ovo_weighted") and not is_binary:
        return metrics.roc_auc_score(
            codes,
            model.predict_proba(predictor),
            average="weighted" if name.endswith("weighted") else "macro",
            sample_weight=weights,
            multi_class="ovo",
            labels=every,
        )
    measure, _, average = ("recall_macro" if name == "balanced_accuracy" else name).partition("_")
    if measure in _OF_COUNTS:
        return _OF_COUNTS[measure](
            codes,
            model.predict(predictor),
            labels=present if measure == "recall" else None,  # an absent class has no recall
            average=average or "binary",
            sample_weight=weights,
            zero_division=0,  # a model that never predicts a class gets the worst precision
        )
    if classes.dtype.kind in "iuf" and not is_binary:  # a score may measure the distance of grades
        model.classes_ = classes
    return call_scorer(name, model, predictor, model.classes_[codes], weights)
