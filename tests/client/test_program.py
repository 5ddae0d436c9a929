import json
import subprocess
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch
from gmpy2 import mpz
from sklearn.metrics import roc_auc_score

from rarefed_client.compute import pick_device
from rarefed_client.fitted import Fitted
from rarefed_client.program import SiteProgram
from rarefed_client.risk_model import RiskModel
from rarefed_common.errors import DataError, OtherRelease, RarefedError, TrainingError
from rarefed_common.steps import ROLL_CALL, Plan
from tests.client.learning.federations import (
    SCHEMA,
    Run,
    federate,
    hospital,
    hospitals,
    job_with,
    programs_for,
    split_of,
    take,
)

SITES = hospitals(rows=200)


@pytest.fixture(scope="module")
def run():
    return federate(SITES, "training.rounds=10")


def test_a_step_that_another_release_laid_out_differently_is_refused(run):
    before, step = run.steps[-2:]
    plan = replace(step.plan, vector_bits=step.plan.vector_bits + 4)
    program = SiteProgram(run.job, "site-0", SITES["site-0"], device="cpu")
    with pytest.raises(OtherRelease, match="same release"):
        program.contribute(plan, before.parts)
    with pytest.raises(OtherRelease, match="same release"):
        program.apply(plan, before.parts, mpz(0), 3)


@pytest.mark.parametrize(
    "options",
    [
        ["imbalance.resampling=hybrid", "training.batch_size=50", "training.patience=2"],
        ["imbalance.resampling=undersample", "training.sites_per_round=3"],
        ["training.algorithm=newton"],
    ],
)
def test_a_site_restarted_at_any_step_repeats_it_bit_for_bit(options):
    run = federate(SITES, "training.rounds=3", *options)
    stranger = SiteProgram(run.job, "stranger", hospital(1, seed=0), device="cpu")
    for before, step in pairwise(run.steps):
        site = step.cohort[0]
        restarted = SiteProgram(run.job, site, SITES[site], device="cpu")
        needed = {name: before.parts[name] for name in step.plan.needs}
        twice = [restarted.contribute(step.plan, needed) for _ in range(2)]
        assert twice == [step.contributions[site]] * 2
        total = sum(contribution.vector for contribution in step.contributions.values())
        assert total.bit_length() < step.plan.vector_bits
        assert stranger.apply(step.plan, before.parts, total, len(step.cohort)) == step.outcome


@pytest.mark.parametrize("algorithm", ["fedavg", "newton"])
def test_sites_may_come_and_go_between_any_steps(algorithm):
    sites = hospitals(count=5)
    job = job_with(f"training.algorithm={algorithm}", "training.rounds=12")
    programs, plan, parts, step = list(programs_for(job, sites).values()), ROLL_CALL, {}, 0
    while plan:
        present = [program for index, program in enumerate(programs) if index != step % 5]
        total = sum((program.contribute(plan, parts).vector for program in present), mpz(0))
        outcome = present[0].apply(plan, parts, total, len(present))
        plan, parts, step = outcome.next, {**parts, **outcome.changed}, step + 1
    steady = federate(sites, f"training.algorithm={algorithm}")
    test = steady.pooled("test")
    auc = roc_auc_score(test.labels, Fitted.from_parts(job, parts).model.probabilities(test)[:, 1])
    assert auc == pytest.approx(steady.fitted.metrics["auc"], abs=0.02)


def test_a_round_moves_little(run):
    step = run.steps[run.kinds.index("train") + 1]
    assert set(step.outcome.changed) & set(step.outcome.next.needs) == {"model"}
    assert sum(map(len, step.outcome.changed.values())) < 500
    assert step.plan.vector_bits < 12 * 3067


def test_the_order_of_columns_and_levels_does_not_matter(run):
    data = SCHEMA | {
        "numeric": SCHEMA["numeric"][::-1],
        "categorical": {"ward": ["unused", *SCHEMA["categorical"]["ward"][::-1]]},
    }
    turned = {}
    for name, records in SITES.items():
        wards = np.where(records.categorical < 0, -1, 3 - records.categorical).astype(np.int16)
        turned[name] = replace(records, numeric=records.numeric[:, ::-1], categorical=wards)
    model = federate(turned, "training.rounds=10", data=data).fitted.model
    expected = run.fitted.model.probabilities(SITES["site-0"])
    assert model.probabilities(turned["site-0"]) == pytest.approx(expected, abs=2e-3)


def test_own_scores_are_of_the_sites_own_test_rows(run):
    records, last = SITES["site-1"], run.steps[run.kinds.index("evaluate")]
    test = take(records, split_of(run.job, "site-1", records).test)
    auc = roc_auc_score(test.labels, run.fitted.model.probabilities(test)[:, 1])
    scores = last.contributions["site-1"].own_scores
    assert (scores.round, scores.values["auc"]) == (10, pytest.approx(auc, abs=0.005))


def test_finishing_leaves_the_site_the_model_and_a_comparison(run, tmp_path):
    records = SITES["site-3"]
    SiteProgram(run.job, "site-3", records, workdir=tmp_path / "job").finish(run.parts)
    model = RiskModel.load(tmp_path / "job" / "model")
    own = json.loads((tmp_path / "job" / "own-results.json").read_text())
    test = take(records, split_of(run.job, "site-3", records).test)
    auc = roc_auc_score(test.labels, model.probabilities(test)[:, 1])
    assert (own["format_version"], own["train_rows"], own["test_rows"]) == (1, 400, 100)
    assert own["shared"]["auc"] == pytest.approx(auc, abs=0.002)
    alone = federate({"site-3": records}, "training.rounds=10").fitted.metrics
    assert own["alone"] == alone != own["shared"]


def test_a_site_without_cases_has_no_model_of_its_own(run):
    survivors = take(SITES["site-0"], SITES["site-0"].labels == 0)
    own = SiteProgram(run.job, "site-0", survivors).own_results(run.parts)
    assert own.alone is None
    assert "auc" not in own.shared
    assert own.shared["prevalence"] == 0


def test_one_class_over_all_sites_ends_the_job():
    sites = {name: take(records, records.labels == 0) for name, records in SITES.items()}
    with pytest.raises(TrainingError, match="same value of 'died'"):
        federate(sites)


def test_a_listed_class_that_no_site_has_gets_next_to_no_probability():
    data = SCHEMA | {"classes": ["no", "yes", "never"]}
    model = federate(SITES, "training.rounds=10", data=data).fitted.model
    assert model.probabilities(SITES["site-0"])[:, 2].mean() < 1e-3


def test_a_handful_of_rows_still_gives_a_model():
    pool = hospital(200, seed=3)
    rows = [*np.flatnonzero(pool.labels)[:3], *np.flatnonzero(pool.labels == 0)[:3]]
    run = federate({f"s{i}": take(pool, rows[i::3]) for i in range(3)}, "training.rounds=3")
    assert np.isfinite(run.fitted.model.probabilities(pool)).all()
    assert run.history.curve == {}


@pytest.mark.parametrize("records", [replace(SITES["site-0"], labels=None), hospital(0, seed=0)])
def test_a_site_needs_labelled_rows(records):
    with pytest.raises(DataError, match="No row has a value in 'died'"):
        SiteProgram(job_with(), "site", records)


def test_another_release_is_refused_by_name(run):
    program = programs_for(run.job, SITES)["site-0"]
    with pytest.raises(RarefedError, match="state has format 2"):
        program.contribute(run.steps[1].plan, {"format": b"2"})
    with pytest.raises(OtherRelease, match="no step 'boost'"):
        program.contribute(Plan("boost", 1), {})


def test_an_unfinished_job_has_no_results(run):
    with pytest.raises(RarefedError, match="has not finished"):
        _ = Run(run.job, SITES, run.steps[:-1]).fitted


def test_devices_are_checked(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert pick_device("auto").type == pick_device("cpu").type == "cpu"
    with pytest.raises(RarefedError, match="no CUDA GPU"):
        pick_device("cuda")
    with pytest.raises(RarefedError, match="auto, cpu or cuda"):
        pick_device("gpu")


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
import rarefed_client.fitted
assert "torch" not in sys.modules
from tests.client.learning.federations import federate, hospitals
federate(hospitals(), "training.rounds=1")
print({"torch._dynamo", "sklearn", "imblearn", "scipy", "sympy"} & set(sys.modules))
"""
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, cwd=root)
    assert (done.stdout, done.stderr) == ("set()\n", "")
