"""Every example in the docstrings and the manual runs."""

import doctest
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import fastreg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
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


@pytest.mark.parametrize("name", DOCSTRINGS)
def test_docstring(name):
    names = {"np": np, "fastreg": fastreg}
    examples = doctest.DocTestParser().get_doctest(DOCSTRINGS[name], names, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(examples)
    assert attempted and not failed


def test_every_public_callable_has_an_example():
    assert {n for n in fastreg.__all__ if callable(getattr(fastreg, n))} <= set(DOCSTRINGS)


def test_no_example_in_the_source_is_missed():
    source = "".join(path.read_text("utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert source.count(">>> ") == sum(text.count(">>> ") for text in DOCSTRINGS.values())


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
def test_page(page, tmp_path, monkeypatch):
    """A page's blocks share their names, in order, and state their claims as assertions."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in BLOCK.findall(page.read_text("utf-8")):
        exec(compile(block, page.name, "exec"), names)
    assert len(names) > 1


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
