"""A small study on made-up hospitals, and ways to read what it wrote."""

import csv

import pandas as pd

from tests.made_up import hospital

STUDY = """
seeds = 3

[data.wards]
path = "patients.csv"
label = "outcome"
positive = ["died"]
drop = ["hospital"]
credit = "<b>Its makers</b>"
splits.hospitals = { by = "hospital" }

[settings]
training.rounds = 3

[methods]
none.imbalance.resampling = "none"
weighted.imbalance.class_weights = "balanced"
"""


def write_study(folder, text=STUDY):
    """Three hospitals in one table, whose rows are shuffled."""
    tables = [hospital(n, rows=150).assign(hospital=f"site-{n}") for n in (1, 2, 3)]
    pd.concat(tables).sample(frac=1, random_state=0).to_csv(folder / "patients.csv", index=False)
    (folder / "study.toml").write_text(text, encoding="utf-8")
    return folder / "study.toml"


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
