"""The order that a categorical y declares for its labels."""

import sys
from typing import Any

from fastreg._data.frames import as_frame
from fastreg._data.vectors import as_list, one_dictionary


def declared_labels(y: Any, *, ordered: bool = False) -> list[Any] | None:
    """The levels of a pandas categorical, a Polars `Enum` or an Arrow dictionary, in their order,
    including those that no row has. None for other types, and with `ordered` also for one that
    is not marked as ordered."""
    if len(getattr(y, "shape", ())) == 2 and (frame := as_frame(y)) is not None:
        y = frame.native[frame.columns[0]]
    dtype, pl, pa = getattr(y, "dtype", None), sys.modules.get("polars"), sys.modules.get("pyarrow")
    if pl and isinstance(dtype, pl.Categorical):  # its order is that of a pool shared with others
        return None
    if dtype is not None and hasattr(dtype, "categories"):
        return (
            None if ordered and not getattr(dtype, "ordered", True) else as_list(dtype.categories)
        )
    if pa and hasattr(dtype, "pyarrow_dtype"):
        y = pa.array(y)
    if pa and isinstance(getattr(y, "type", None), pa.DictionaryType):
        return None if ordered and not y.type.ordered else as_list(one_dictionary(y).dictionary)
    return None
