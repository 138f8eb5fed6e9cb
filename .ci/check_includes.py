"""Checks that each folder of csrc includes headers only from those that it may use."""

import re
import sys
from pathlib import Path

# A folder may use the folders before it.
ORDER = [
    *("simd", "runtime", "linalg"),
    *("keys", "design"),
    *("loss", "penalty"),
    "optim",
    *("lstsq", "glm", "quantile", "effects"),
    *("predict", "inference"),
    *("sgd", "local", "polynomial", "groups", "remote"),
]
# Losses and penalties never see X, and optimisers see neither data nor a loss.
BARRED = {
    "loss": {"keys", "design"},
    "penalty": {"keys", "design"},
    "optim": {"keys", "design", "loss"},
}


def faults(root: Path) -> list[str]:
    found = []
    for path in sorted(root.glob("*/*.[ch]")):
        folder = path.parent.name
        if folder not in ORDER:
            found.append(f"{path}: add {folder!r} to ORDER in {Path(__file__).name}")
            continue
        allowed = set(ORDER[: ORDER.index(folder) + 1]) - BARRED.get(folder, set())
        used = re.findall(r'^#include "(\w+)/', path.read_text(), re.MULTILINE)
        found += [f"{path}: {folder} may not use {name}" for name in used if name not in allowed]
    return found


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(__file__).parent.parent / "csrc")) or None)
