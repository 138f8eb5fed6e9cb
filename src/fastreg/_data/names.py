"""Checking that X has the columns that a model was fitted to."""

from typing import Any

from sklearn.utils.validation import validate_data

from fastreg._data.features import column_names
from fastreg._data.frames import as_frame

_NAMES_SHOWN = 5


def check_columns(model: Any, X: Any) -> None:
    """Raise unless X has the model's number of columns and, where both have names, its names.

    Names are compared here because older scikit-learn cannot read those of a recent Polars frame,
    and would only warn. The messages are the ones that its estimator checks require.
    """
    fitted = getattr(model, "feature_names_in_", None)
    frame = None if fitted is None else as_frame(X)
    if fitted is None or frame is None or column_names(frame) is None:
        validate_data(model, X, reset=False, skip_check_array=True)
    elif frame.columns != list(fitted):
        given, known = set(frame.columns), set(fitted)
        details = _listed("Feature names unseen at fit time", given - known)
        details += _listed("Feature names seen at fit time, yet now missing", known - given)
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            + (details or "Feature names must be in the same order as they were in fit.\n")
        )


def _listed(heading: str, names: set[str]) -> str:
    shown = sorted(names)[:_NAMES_SHOWN] + ["..."] * (len(names) > _NAMES_SHOWN)
    return f"{heading}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""
