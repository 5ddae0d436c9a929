"""Plots rarefed's seconds against sites, parameters and rows. It needs what compare.py needs."""

import argparse
import subprocess
import sys
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from systems import HERE, measure


def by_sites():
    for sites, rounds in ((3, 100), (10, 60), (30, 30), (100, 7)):
        yield sites, measure("rarefed", "small", rounds, sites=sites)


def by_parameters():
    for power, rounds in ((2, 40), (3, 40), (4, 25), (5, 8), (6, 5), (7, 4)):
        yield 10**power, measure("rarefed", "big", rounds, parameters=10**power)


def by_rows():
    for rows in (1000, 10_000, 100_000, 1_000_000):
        command = [sys.executable, HERE.parent / "large_site.py", "--rows", str(rows)]
        cells = subprocess.check_output(command, text=True).splitlines()[-1].split("|")
        yield rows, {"seconds": sum(map(float, cells[2:5])), "peak_gigabytes": float(cells[6])}


PANELS = {
    "sites": ("Seconds a round, logistic regression", by_sites),
    "parameters": ("Seconds a round, ten sites", by_parameters),
    "rows at one site": ("Seconds a job, hybrid resampling", by_rows),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=HERE.parents[1] / "docs" / "scaling.svg")
    out, figure = parser.parse_args().out, Figure(figsize=(11, 3.2), layout="constrained")
    for axes, (label, (title, runs)) in zip(figure.subplots(1, 3), PANELS.items(), strict=True):
        points = []
        for size, figures in runs():
            print(size, label, {key: round(value, 3) for key, value in figures.items()}, flush=True)
            points.append((size, seconds := figures["seconds"]))
            axes.annotate(
                f"{seconds:.2g}", points[-1], (-4, 6), textcoords="offset points", ha="right"
            )
        axes.loglog(*zip(*points, strict=True), marker="o")
        axes.set(title=title, xlabel=label)
        axes.margins(0.15)
        axes.grid(alpha=0.3)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "rarefed"}):
        figure.savefig(out, metadata={"Date": None})


if __name__ == "__main__":
    main()
