"""Column names in a formula that Python could not read as names.

A user writes such a name in backticks. In *masked* text, which parsers see and a result stores, an
identifier stands in its place, so that nothing in the name is ever read as code.
"""

import keyword
import re
from collections.abc import Container

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_QUOTED = re.compile(rf"{_STRING}|`(?P<name>[^`]*+)`")
# Q("name") is patsy's way to quote. A word may have dots, as in R, but is not a function.
_WORD = re.compile(
    rf"""\bQ\(\s*(?P<mark>['"])(?P<text>[^`]*?)(?P=mark)\s*\)|{_STRING}|`[^`]*+`"""
    r"|(?<![\w.])(?P<word>[^\W\d][\w.]*+)(?!\s*\()"
)
_MASK = re.compile(r"_column_([0-9a-f]*+)_")


def _is_plain(name: str) -> bool:
    # Python normalises identifiers that are not ASCII (NFKC), which could change the name.
    return name.isascii() and name.isidentifier() and not keyword.iskeyword(name)


def quote_columns(text: str, columns: Container[str]) -> str:
    """With backticks around the columns that need them, such as Sepal.Length or yield."""

    def replace(match: re.Match[str]) -> str:
        if match["text"] is not None:
            return f"`{match['text']}`"
        word = match["word"]
        return f"`{word}`" if word in columns and not _is_plain(word) else match[0]

    return _WORD.sub(replace, text)


def identifier(name: str) -> str:
    """What stands for a column in masked text."""
    return name if _is_plain(name) and not _MASK.search(name) else f"_column_{name.encode().hex()}_"


def column_name(masked: str) -> str:
    """The inverse of `identifier`."""
    return _MASK.sub(lambda match: bytes.fromhex(match[1]).decode(), masked)


def mask(text: str) -> str:
    return _QUOTED.sub(lambda m: m[0] if m["name"] is None else identifier(m["name"]), text)


def display(masked: str) -> str:
    """As a table names it: a column as it is, and an expression as it may be typed."""
    if masked.isidentifier():
        return column_name(masked)

    def replace(match: re.Match[str]) -> str:
        name = column_name(match[0])
        return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"

    return _MASK.sub(replace, masked)
