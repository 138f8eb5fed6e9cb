"""Dask arrays and frames. Imported only once one is met, so Dask stays optional."""

from fastreg._data.dask.blocks import check_columns
from fastreg._data.dask.labels import read_labelled_blocks
from fastreg._data.dask.predict import lazy_output
from fastreg._data.dask.rows import read_blocks
from fastreg._data.dask.score import accuracy, gather_decisions, r_squared

__all__ = [
    "accuracy",
    "check_columns",
    "gather_decisions",
    "lazy_output",
    "r_squared",
    "read_blocks",
    "read_labelled_blocks",
]
