"""Dask arrays and frames. Each name is imported on first use, so Dask stays optional."""

import importlib
from typing import Any

_MODULES = {
    "accuracy": "score",
    "check_columns": "blocks",
    "gather_decisions": "score",
    "lazy_output": "predict",
    "r_squared": "score",
    "read_blocks": "dataset",
    "read_labelled_blocks": "labels",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
