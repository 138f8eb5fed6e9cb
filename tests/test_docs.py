"""Every example in the docstrings and the manual runs, and prints what its page shows.

`python tests/test_docs.py PAGE...` brings the output on those pages up to date.
"""

import contextlib
import doctest
import io
import re
import runpy
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

import fastreg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A text block straight after a Python block shows what that block prints.
EXAMPLE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n(\n```text\n(?P<shown>.*?)^```)?", re.DOTALL | re.MULTILINE
)
DECIMAL = re.compile(r"(-?[\d,]*\d\.\d+(?:e[-+]\d+)?)")
FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)


def docstrings():
    """Those of the public names and their members. An inherited one comes once."""
    found = {}
    for name in fastreg.__all__:
        owner = getattr(fastreg, name)
        found.setdefault(owner.__doc__, name)
        for key in getattr(owner, "__all__", dir(owner)):
            member = getattr(owner, key, None) if key[0] != "_" else None
            if getattr(getattr(member, "fget", member), "__module__", "").startswith("fastreg"):
                found.setdefault(member.__doc__, f"{name}.{key}")
    return {name: text for text, name in found.items() if ">>>" in (text or "")}


DOCSTRINGS = docstrings()


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    headings = re.findall(r"^#+ (.*)", FENCED.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def run_example(example, names):
    """What the example prints."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(example["code"], names)
    return printed.getvalue()


def same_output(printed, shown):
    """Whether the two differ only in spacing, and by at most 1 in a decimal's last digit."""
    printed, shown = DECIMAL.split(printed), DECIMAL.split(shown)
    if [text.split() for text in printed[::2]] != [text.split() for text in shown[::2]]:
        return False
    for pair in zip(printed[1::2], shown[1::2], strict=True):
        first, second = (Decimal(number.replace(",", "")) for number in pair)
        last_digit = min(first.as_tuple().exponent, second.as_tuple().exponent)
        if abs(first - second) > Decimal(10) ** last_digit:
            return False
    return True


def update_output(page):
    names = {}

    def updated(example):
        printed = run_example(example, names)
        if example["shown"] is None:
            return example[0]
        lines = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
        return f"```python\n{example['code']}```\n\n```text\n{lines}```"

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        page.write_text(EXAMPLE.sub(updated, page.read_text("utf-8")), "utf-8")


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring(name):
    names = {"np": np, "fastreg": fastreg}
    examples = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


def test_every_public_callable_has_an_example():
    assert {n for n in fastreg.__all__ if callable(getattr(fastreg, n))} <= set(DOCSTRINGS)


def test_the_api_page_lists_every_public_name_once():
    page = (ROOT / "docs" / "api.md").read_text("utf-8")
    assert sorted(re.findall(r"^   fastreg\.(\w+)$", page, re.MULTILINE)) == sorted(fastreg.__all__)


def test_no_example_in_the_source_is_missed():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert source.count(">>> ") == sum(text.count(">>> ") for text in DOCSTRINGS.values())


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page, tmp_path, monkeypatch):
    """A page's blocks share their names, in order."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in EXAMPLE.finditer(page.read_text("utf-8")):
        printed = run_example(example, names)
        assert example["shown"] is None or same_output(printed, example["shown"]), printed
    assert len(names) > 1


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("x  1,204.50 on 3", True),
        ("x 1,204.49 on 3", True),
        ("x 1,204.48 on 3", False),
        ("x -1,204.50 on 3", False),
        ("x 1,204.50 on 4", False),
        ("z 1,204.50 on 3", False),
        ("x nan on 3", False),
    ],
)
def test_only_the_last_decimal_of_shown_output_may_differ(printed, same):
    assert same_output(printed, "x 1,204.50 on 3") == same


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    text = FENCED.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


if __name__ == "__main__":
    for name in sys.argv[1:]:
        update_output(Path(name).resolve())
