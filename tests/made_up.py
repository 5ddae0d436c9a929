"""Made-up hospitals, and results trained on them once for all tests of the outputs."""

from functools import cache

import numpy as np
import pandas as pd

from rarefed_common.job import make_job
from rarefed_lab.simulate import simulate

WARDS = ["medical", "surgical", "burns"]
ODD_COLUMN = "<script>document.title='run'</script> $x^{$"
ODD_LEVELS = ['<img src=x onerror="document.title=1">', "{{ 7 * 7 }} &amp; </pre>", "$\\bad{$"]
ODD_CLASSES = ["=1+1", "_<b>bold</b> $\\oops$", '@SUM(A1),"é"']


def hospital(seed, rows=200, classes=("lived", "died"), ward="ward", wards=WARDS):
    random = np.random.default_rng(seed)
    age, place = random.normal(60, 15, rows).round(1), random.integers(3, size=rows)
    severity = (age - 60) / 10 + 0.8 * place + random.logistic(size=rows)
    cuts = [3.0] if len(classes) == 2 else [1.0, 3.0]
    return pd.DataFrame(
        {
            "age": np.where(random.random(rows) < 0.05, np.nan, age),
            "pulse": random.integers(50, 130, rows),
            ward: np.array(wards)[place],
            "outcome": np.array(classes)[np.digitize(severity, cuts)],
        }
    )


def hospitals(count=3, **kwargs):
    return {f"site-{number}": hospital(number, **kwargs) for number in range(1, count + 1)}


def job(*overrides, classes=("lived", "died"), ward="ward", wards=WARDS):
    data = {"label": "outcome", "classes": classes, "numeric": ["age", "pulse"]}
    settings = {"data": data | {"categorical": {ward: wards}}, "training": {"rounds": 4}}
    return make_job(settings, overrides)


@cache
def trained(*overrides, sites=3, rows=200):
    return simulate(job(*overrides), hospitals(sites, rows=rows), device="cpu")


def odd_words(classes):
    return {"classes": ODD_CLASSES[-classes:], "ward": ODD_COLUMN, "wards": ODD_LEVELS}


@cache
def trained_on_odd_words(classes):
    words = odd_words(classes)
    return simulate(job("training.algorithm=newton", **words), hospitals(**words), device="cpu")
