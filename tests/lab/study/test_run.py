"""One run, against the same job trained in another way."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from rarefed_client.tables import read_records
from rarefed_common.image_schema import ImageSchema
from rarefed_common.job import make_job
from rarefed_lab.image_sets import ImageSet
from rarefed_lab.scenarios import make_sites
from rarefed_lab.simulate import simulate
from rarefed_lab.study import baselines
from rarefed_lab.study.cases import load_cases
from rarefed_lab.study.file import Narrowing, Split, load_study
from rarefed_lab.study.grid import lay_out
from rarefed_lab.study.orders import Order, Outcome
from rarefed_lab.study.parcel import Parcel
from rarefed_lab.study.run import perform
from tests.made_up import hospital, hospitals, job
from tests.made_up_study import STUDY, write_study

NEWTON = job("training.algorithm=newton", "training.rounds=20")


def performed(order, parcel):
    return Outcome.parse(perform(order.to_bytes(), parcel.content, "cpu"), "It", "an outcome")


def cell_of(path, method, seed):
    study = load_study(path, Narrowing())
    return next(
        c for c in lay_out(study, load_cases(study)) if (c.method, c.seed) == (method, seed)
    )


def records_of(tables):
    return {name: read_records(table, NEWTON.data) for name, table in tables.items()}


def assert_same(outcome, result):
    assert (outcome.at_half, outcome.tuned) == (result.metrics_at_half, result.metrics)
    assert (outcome.federated.cei, outcome.federated.curve) == (result.cei, result.history.curve)


def test_a_run_is_what_simulate_gives_on_each_hospitals_rows(tmp_path):
    cell = cell_of(write_study(tmp_path), "weighted", 2)
    tables = dict(tuple(pd.read_csv(tmp_path / "patients.csv").groupby("hospital")))
    result = simulate(cell.order.job, tables, device="cpu")
    outcome = performed(cell.order, cell.case.parcel)
    assert_same(outcome, result)
    assert outcome.federated.site_f1 == {s: m.values["f1"] for s, m in result.site_scores.items()}


def test_site_files_keep_their_own_patients(tmp_path):
    tables = {name: rows.assign(patient=np.arange(200) // 2) for name, rows in hospitals().items()}
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    text = STUDY.replace('path = "patients.csv"', f"site_files = {[f'{n}.csv' for n in tables]}")
    text = text.replace('drop = ["hospital"]', 'patient_id = "patient"').replace("splits.", "# ")
    cell = cell_of(write_study(tmp_path, text), "none", 1)
    assert_same(
        performed(cell.order, cell.case.parcel), simulate(cell.order.job, tables, device="cpu")
    )


def test_images_are_dealt_and_trained_as_by_split_and_simulate():
    random = np.random.default_rng(0)
    schema = ImageSchema(classes=("a", "b", "c"), height=16, width=16, channels=1)
    labels, pixels = np.arange(240) % 3, random.integers(256, size=(240, 1, 16, 16), dtype=np.uint8)
    writers = np.array([f"writer {number}" for number in random.integers(12, size=240)])
    images = ImageSet(schema, pixels, labels, np.arange(240) >= 180, writers)
    cnn = make_job({"data": schema.model_dump(), "training": {"rounds": 1, "local_epochs": 1}})
    order = Order(job=cnn, data="", split=Split(by="writer", ratio=2, sites=3), mode="federated")
    sites = make_sites(images, sites=3, ratio=2, by_writer=True)
    assert_same(performed(order, Parcel.of_images(images)), simulate(cnn, sites, device="cpu"))


def test_pooled_rows_give_newtons_federated_fit_on_the_same_test_rows():
    sites = records_of(hospitals())
    federated, pooled = (
        simulate(NEWTON, sites, device="cpu"),
        baselines.pooled(NEWTON, sites, "cpu"),
    )
    assert pooled.tuned == approx(federated.metrics, abs=1e-6)


def test_a_site_alone_is_what_its_own_results_say(tmp_path):
    sites = records_of(hospitals())
    simulate(NEWTON, sites, tmp_path, device="cpu")
    own = json.loads((tmp_path / "sites" / "site-1" / "own-results.json").read_text())["alone"]
    alone = baselines.alone(NEWTON, {"site-1": sites["site-1"]}, "cpu").tuned
    assert alone == approx({name: own[name] for name in alone}, abs=0.002)


def test_sites_alone_pool_their_counts_and_one_without_cases_predicts_none():
    sites = records_of(
        {"large": hospital(1, 400), "well": hospital(2, 100).assign(outcome="lived")}
    )
    both = baselines.alone(NEWTON, sites, "cpu").tuned
    large = baselines.alone(NEWTON, {"large": sites["large"]}, "cpu").tuned
    assert both["f1"] == large["f1"] > 0
    assert both["accuracy"] == approx((80 * large["accuracy"] + 20) / 100)
    assert both["auc"] > large["auc"]


@pytest.mark.parametrize(
    ("change", "error"),
    [({"release": "0.0.1"}, "Install the same release"), ({"split": Split(by="x")}, "Assertion")],
)
def test_whatever_goes_wrong_is_the_runs_outcome(tmp_path, change, error):
    cell = cell_of(write_study(tmp_path), "none", 0)
    assert error in performed(cell.order.model_copy(update=change), cell.case.parcel).error
