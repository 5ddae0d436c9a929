"""Prints a study of one case as its table in docs/results.md: study_tables.py DIR."""

import sys
from pathlib import Path

import pandas as pd

from rarefed_lab.study.analysis import METRICS
from rarefed_lab.study.file import BASELINES

DIGITS = {"flcr": 1, "cei": 4}


def method_row(method: str, summary: pd.DataFrame, effects: pd.Series) -> list[str]:
    cells = {
        metric: f"{mean:.{DIGITS.get(metric, 3)}f}" for metric, mean in summary["mean"].items()
    }
    cells["f1"] += f" ± {summary['sd']['f1']:.3f}"
    if method in BASELINES:
        return [f"*{method}*", *("" if name in DIGITS else cells[name] for name in METRICS), ""]
    first = effects.get(f"intercept ({method})")
    site = f"{effects[method]:+.3f}" if first is None else f"{first:.3f}"
    return [f"`{method}`", *(cells[name] for name in METRICS), site]


def main(folder: Path) -> None:
    summary = pd.read_csv(folder / "summary.csv", index_col="metric")
    anova = pd.read_csv(folder / "anova.csv", index_col="metric").loc[list(METRICS)]
    effects = pd.read_csv(folder / "hlm.csv", index_col="term")["estimate"]
    header = ["Method", *METRICS.values(), "Site F1"]
    rows = [
        header,
        ["---"] * len(header),
        *(method_row(name, own, effects) for name, own in summary.groupby("method", sort=False)),
        ["ANOVA p", *("< 0.001" if p < 0.001 else f"{p:.3f}" for p in anova["p"]), ""],
        ["Partial η²", *(f"{size:.2f}" for size in anova["partial_eta_squared"]), ""],
    ]
    for row in rows:
        print(" ".join(f"| {' | '.join(row)} |".split()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
