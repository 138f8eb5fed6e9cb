"""What to tell the user of groups that could not be fitted, and of rows that have no model."""

from typing import Any

from sklearn.exceptions import FitFailedWarning

from fastreg._data.errors import DataError, some_of
from fastreg._data.keys import shown, shown_at
from fastreg._data.vectors import Array, as_list, ones
from fastreg._engine.warning_filters import warn

_SHOWN_CAUSES, _SHOWN_KEYS = 3, 5


def _report(failures: dict[Any, str]) -> str:
    """A line for each of the first few causes, with its first few keys."""
    by_cause: dict[str, list[str]] = {}
    for key, cause in failures.items():
        by_cause.setdefault(cause, []).append(shown(key))
    first = list(by_cause.items())[:_SHOWN_CAUSES]
    return "".join(f"\n  {some_of(keys, _SHOWN_KEYS)}: {cause}" for cause, keys in first)


def announce_failures(keys: Array, causes: dict[int, str]) -> tuple[Array, dict[Any, str]]:
    """Whether each group was fitted, and the cause for each key that was not."""
    fitted = ones(len(keys), bool)
    if not causes:
        return fitted, {}
    failed = sorted(causes)
    fitted[failed] = False
    failures = dict(zip(as_list(keys[failed]), [causes[g] for g in failed], strict=True))
    if len(failed) == len(keys):
        raise ValueError(f"No group could be fitted.{_report(failures)}")
    warn(
        f"{len(failed):,} of {len(keys):,} groups could not be fitted; failures_ has each one's "
        f"cause.{_report(failures)}",
        FitFailedWarning,
    )
    return fitted, failures


def no_model_error(model: Any, key: str, group: int, row: int) -> DataError:
    """`group` is the key's index in `groups_`, or -1."""
    if group < 0:
        example = shown_at(model.groups_, 0)
        sequel = f"which the fit did not see. Refit, or keep to groups_, such as {example}."
    else:
        cause = model.failures_.get(as_list(model.groups_[[group]])[0], "")
        sequel = (
            f"whose model could not be fitted: {cause} groups_[fitted_] lists the keys that have a "
            "model."
        )
    return DataError("groups", f"has the key {key}", sequel, row)


def unseen_level_error(key: str, column: Any, level: Any, row: int) -> DataError:
    sequel = (
        f"which the fit of group {key} did not see. A model without a penalty has no estimate for "
        "it. Replace it with a level of that group, drop the row, or refit with a penalty."
    )
    return DataError("X", f"has the level {level!r}", sequel, row, column)
