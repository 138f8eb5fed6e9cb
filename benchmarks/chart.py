"""Draws docs/speed.png from the first table in docs/performance.md."""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent.parent / "docs"


def first_table():
    lines = (DOCS / "performance.md").read_text(encoding="utf-8").splitlines()
    lines = itertools.dropwhile(lambda line: not line.startswith("|"), lines)
    head, _, *rows = (line.strip("| ").split(" | ") for line in itertools.takewhile(bool, lines))
    return [dict(zip(head, row, strict=True)) for row in rows]


def times(cell):
    return float(cell.split()[0][:-1].replace(",", ""))


def main():
    rows = first_table()[::-1]
    names, ratios = [row["Workload"] for row in rows], [times(row["Ratio"]) for row in rows]
    figure, axes = plt.subplots(figsize=(7, 1 + len(rows) / 5), layout="constrained")
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, label="measured")
    goals = [times(row["Goal"]) for row in rows]
    for row, ratio, goal in zip(rows, ratios, goals, strict=True):
        axes.text(1.08 * max(ratio, goal), row["Workload"], row["Ratio"], va="center", fontsize=8)
    axes.scatter(goals, names, marker="|", s=120, color="black", label="goal", zorder=3)
    axes.set(xscale="log", xlim=(1, 3 * max(ratios)), xlabel="Times faster than the fastest peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(y=0.02)
    axes.legend(loc="upper right")
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
