"""docs/api.md says what the code has. Run this module to bring its entries up to date."""

import dataclasses
import inspect
import re
import textwrap
import warnings
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, is_classifier

import fastreg
from fastreg._models.base import Estimator

PAGE = Path(__file__).parent.parent / "docs" / "api.md"
BLOCK = re.compile(r"(?<=^```text\n).*?(?=\n```)", re.DOTALL | re.MULTILINE)
COMMON = re.compile(r"_|set_.*_request|n_features_in_|term_names_")
# The arguments with which an estimator shows all that it has.
ARGUMENTS = {
    "GroupedModel": {"estimator": fastreg.LogisticRegression()},
    "RidgeCV": {"store_cv_results": True},
    "SGDClassifier": {"loss": "log_loss"},
}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    plain = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    return str(plain).replace("'", '"')


def wrapped(text, indent=""):
    return textwrap.fill(text, 100, initial_indent=indent, subsequent_indent=indent + "    ")


def fitted(name):
    make, options = getattr(fastreg, name), ARGUMENTS.get(name, {})
    if "estimator" in inspect.signature(make).parameters:
        options = {"estimator": fastreg.SGDClassifier(), **options}
    model, rng = make(**options), np.random.default_rng(0)
    X, shares = rng.normal(size=(40, 2)), rng.dirichlet([5, 5], 40)
    y = shares[:, 0] > 0.5 if is_classifier(model) else shares[:, 0]
    more = {"groups": np.arange(40) % 2} if name == "GroupedModel" else {}
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, shares if name == "DirichletRegressor" else y, **more)


def members(thing):
    """A line for the methods of each signature, and one for the attributes."""
    methods, attributes = {}, []
    for key in sorted(set(dir(thing)) - set(dir(BaseEstimator))):
        if COMMON.match(key) or not hasattr(thing, key):
            continue
        if inspect.isroutine(value := getattr(thing, key)):
            methods.setdefault(signature(value), []).append(f".{key}")
        elif key.endswith("_") or dataclasses.is_dataclass(thing):
            attributes.append(key)
    lines = [", ".join(keys) + arguments for arguments, keys in methods.items()]
    return [*sorted(lines, key=lambda line: not line.startswith(".fit")), ", ".join(attributes)]


def results():
    """One of each class that only the library makes."""
    X, y = [[1], [2], [3], [4]], [2, 3, 5, 6]
    summary = fastreg.LinearRegression().fit(X, y).summary(X, y)
    later = summary.anova(), summary.influence(), summary.margins(), summary.test("x0")
    return (
        summary,
        fastreg.compare(summary),
        *later,
        fastreg.regularization_path(fastreg.Lasso(), X, y),
    )


def described(name):
    """An entry's first line, and the others."""
    thing = getattr(fastreg, name)
    if thing is fastreg.reference:
        return name, [", ".join(thing.__all__)]
    if inspect.ismodule(thing):
        return name, [f".{key}{signature(getattr(thing, key))}" for key in thing.__all__]
    if thing is fastreg.Formula:
        return name, ["formula"]
    for result in results():
        if thing is type(result):
            return name, members(result)
    learns = isinstance(thing, type) and issubclass(thing, Estimator)
    return name + signature(thing), members(fitted(name)) if learns else []


def names_in(block):
    return re.findall(r"^\w+", block, re.MULTILINE)


def written(block):
    entries, first_with = [], {}
    for name in names_in(block[0]):
        head, lines = described(name)
        first = first_with.setdefault(tuple(lines), name)
        if lines and first != name:
            lines = [f"as {first}"]
        entries.append("\n".join([wrapped(head), *(wrapped(line, "  ") for line in lines)]))
    return "\n\n".join(entries)


def test_every_public_name_has_one_entry():
    assert sorted(names_in("\n".join(BLOCK.findall(PAGE.read_text("utf-8"))))) == sorted(
        fastreg.__all__
    )


def test_entries_match_the_code():
    page = PAGE.read_text("utf-8")
    assert page == BLOCK.sub(written, page), "Run python tests/test_api_page.py"


if __name__ == "__main__":
    PAGE.write_text(BLOCK.sub(written, PAGE.read_text("utf-8")), "utf-8")
