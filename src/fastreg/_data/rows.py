"""The former names."""

from fastreg._data.dataset import Data as Rows

__all__ = ["Rows"]
