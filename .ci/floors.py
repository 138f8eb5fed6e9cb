"""Prints each requirement in pyproject.toml, those of the extras too, pinned to its floor."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirements in project["dependencies"], *project["optional-dependencies"].values():
    for requirement in requirements:
        name, floor = requirement.split(">=")
        print(f"{name}=={floor}")
