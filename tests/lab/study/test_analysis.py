"""Tables, conclusions and the page, from outcomes whose truth is known."""

import base64
import re

import numpy as np
import pytest
from pytest import approx

from rarefed_lab.study import conclusion, page, tables
from rarefed_lab.study.analysis import analyse
from rarefed_lab.study.cases import Case
from rarefed_lab.study.file import Split
from rarefed_lab.study.grid import Cell
from rarefed_lab.study.orders import RATES, Federated, Outcome
from rarefed_lab.study.runner import time_left
from tests.made_up import job
from tests.made_up_study import read_rows

F1 = {"none": 0.2, "smote": 0.4, "hybrid": 0.4, "none-tuned": 0.2}
JOB = job()


def outcomes(seeds=8, f1=F1, split=None, name="case", never=(), failed=()):
    """A seed moves all methods by more than they differ, so it takes a paired test."""
    random, case, found = np.random.default_rng(1), Case("data", name, {}, None, split, "<i>"), {}
    for seed in range(seeds):
        shared = 0.5 * random.random()
        for method, mean in f1.items():
            value = mean + shared + random.normal(0, 0.01)
            federated = Federated(
                flcr=None if (method, seed) in never else 5 + int(random.integers(3)),
                cei=value / 10,
                rounds=9,
                bytes=10**6,
                curve={t: dict.fromkeys(("loss", "f1", "auc"), value / (1 + t)) for t in range(10)},
                site_f1={f"site-{n}": value + random.normal(n / 20, 0.01) for n in range(4)},
                mid=0.5,
                wcs=0.9,
            )
            tuned = dict.fromkeys(RATES, 0.45 + shared + random.normal(0, 0.01))
            outcome = Outcome(at_half=dict.fromkeys(RATES, value), tuned=tuned, federated=federated)
            broken = (method, seed) in failed or method in failed
            found[Cell(case, method, seed, JOB)] = Outcome(error="<b>no</b>") if broken else outcome
    return found


def written(found, folder):
    analyses = analyse(found)
    tables.write_tables(analyses, folder)
    html = page.render_study("a", analyses)
    for text in (
        re.sub(r"base64,[^\"]*", "", html),
        *(p.read_text() for p in folder.glob("*.csv")),
    ):
        assert not re.search(r"\b(nan|NaN|inf|None)\b|<b>|<i>", text.replace("<b>no</b>\n", ""))
    return html, {name: read_rows(folder / f"{name}.csv") for name in tables.TABLES}


def said(found):
    return " ".join(conclusion.conclude(*analyse(found)))


def test_the_conclusion_follows_from_the_numbers():
    text = said(outcomes())
    assert re.search(
        r"trained is highest for (smote|hybrid) \S+ clearly above none \S+ not clearly", text
    )
    assert "No method, as exported, is clearly better or worse." in text
    reversed_text = said(outcomes(f1=F1 | {"none": 0.5}))
    assert re.search(
        r"trained is highest for none \S+ clearly above \w+ \S+ \w+ \S+ F1", reversed_text
    )


def test_a_baseline_is_measured_as_exported_and_stays_out_of_the_anova(tmp_path):
    _, rows = written(outcomes(), tmp_path)
    assert {r["f1"] == r["tuned_f1"] for r in rows["runs"] if r["role"] == "baseline"} == {True}
    assert {r["f1"] == r["tuned_f1"] for r in rows["runs"] if r["role"] == "method"} == {False}
    f1 = next(row for row in rows["anova"] if row["metric"] == "f1")
    assert float(f1["df1"]) <= 2 and float(f1["p"]) < 1e-6
    for row in rows["pairwise"]:
        assert float(row["p"]) == approx(min(1, 3 * float(row["p_uncorrected"])))


@pytest.mark.parametrize(("split", "sites"), [(None, 4), (Split(dirichlet=1, sites=4), 32)])
def test_a_site_counts_once_unless_every_seed_deals_new_ones(split, sites):
    (analysis,) = analyse(outcomes(split=split))
    assert len(analysis.site_f1) == sites
    assert analysis.hierarchy.effects[1].estimate == approx(0.2, abs=0.02)


@pytest.mark.parametrize("seeds", [1, 2])
def test_too_few_seeds_are_said(tmp_path, seeds):
    html, rows = written(outcomes(seeds), tmp_path)
    assert {(row["F"], row["p"], row["note"][:13]) for row in rows["anova"]} == {
        ("", "", "Too few seeds")
    }
    assert "too few for a test" in html and "clearly above" not in html
    several = analyse(outcomes(seeds) | outcomes(seeds, name="other"))
    assert "too few for a test" in next(conclusion.overall(several))


def test_a_run_that_never_converged_is_said_and_not_dropped(tmp_path):
    html, rows = written(outcomes(never=[("smote", 1)]), tmp_path)
    (slow,) = (row for row in rows["runs"] if row["note"])
    assert (slow["flcr"], slow["note"]) == ("", "Never converged in 9 rounds.")
    assert [r["note"] for r in rows["anova"] if not r["F"]] == [
        "Not tested, as runs of smote never converged."
    ]
    assert "never converged: 1 of 8 for smote" in html


def test_a_failed_run_costs_its_seed_and_a_failed_method_only_itself(tmp_path):
    html, rows = written(outcomes(failed=["hybrid", ("smote", 3)]), tmp_path)
    assert {(row["seeds"], row["df1"]) for row in rows["anova"]} == {("7", "1.0")}
    assert "9 runs failed" in html and "&lt;b&gt;no" in html


def test_a_study_in_which_every_run_failed_still_has_its_report(tmp_path):
    html, rows = written(outcomes(failed=F1), tmp_path)
    assert "32 runs failed" in html and len(rows["runs"]) == 32


def test_the_page_has_the_papers_tables_and_curves_with_bands(tmp_path):
    html, _ = written(outcomes() | outcomes(f1=F1 | {"none": 0.5}, name="other"), tmp_path)
    assert re.findall(r"<h3>Table (\d)", html) == list("12341234")
    assert "F1 against MID" in html and "F1 against WCS" in html and conclusion.NOISE in html
    assert re.search(
        r"Of 2 cases, F1 as trained is highest for \w+ in 1 \(0 clearly\), none in 1 \(1", html
    )
    curves = base64.b64decode(re.search(r'base64,([^"]*)" alt="F1 against round', html)[1])
    assert curves.count(b"fill-opacity: 0.15") == 3


def test_the_time_left_follows_the_pace_so_far():
    assert time_left(elapsed=30, done=3, left=370) == "about 1:01:40 left"
