"""The manual as a site. `make docs` builds it."""

import re
from typing import Any

from sphinx.application import Sphinx

import fastreg

project = "fastreg"
release = fastreg.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
]
templates_path = ["_templates"]
exclude_patterns = ["_templates"]
html_theme = "furo"
html_title = f"fastreg {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False
smartquotes_action = "De"  # dashes, but no curly quotes: "auto" is a Python string

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4

default_role = "literal"  # docstrings put code in single backticks
autodoc_typehints = "none"  # the docstrings describe the types
strip_signature_backslash = True  # keeps the underscore of `coef_`
napoleon_custom_sections = [("Attributes", "params_style")]
napoleon_use_rtype = False

sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "examples",
    "filename_pattern": r"\.py$",
    "ignore_pattern": r"demo\.py",  # it times fits, and has no plot
    "download_all_examples": False,
    "write_computation_times": False,
    "min_reported_time": float("inf"),
    "show_signature": False,
}


def skip_metadata_requests(app: Sphinx, what: str, name: str, *_: Any) -> bool | None:
    """scikit-learn adds these methods to an estimator, and documents them itself."""
    return True if re.fullmatch(r"set_\w+_request|get_metadata_routing|set_output", name) else None


def link_to_the_gallery(app: Sphinx, page: str, source: list[str]) -> None:
    """In the repository a page links to the examples' source, and on the site to their pages."""
    text = re.sub(r"\]\(\.\./examples/?\)", "](examples/index.rst)", source[0])
    text = re.sub(r"\]\(\.\./examples/(?!demo)(\w+)\.py\)", r"](examples/\1.rst)", text)
    source[0] = text.replace("](../CHANGELOG.md", "](changelog.md")


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", skip_metadata_requests)
    app.connect("source-read", link_to_the_gallery)
