"""Networks as users meet them: `simulate`, `run`, `predict` and the report."""

import csv
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomlkit

import rarefed
from rarefed_client.hospital import Hospital, SiteOptions
from rarefed_lab.predict import write_predictions
from tests.client.networks.image_federations import images, job_with, sites
from tests.made_up_images import save_image
from tests.process_federation import rarefed as command

EXAMPLES = Path(__file__).parents[2] / "examples"
OWN = "model.kind=custom", "model.factory=own_model:build"


def save_sites(folder, counts=(60, 24, 8)):
    names = np.array(job_with().data.classes)
    for name, own in sites(counts).items():
        for number, (pixels, label) in enumerate(zip(own.pixels, own.labels, strict=True)):
            save_image(folder / name / names[label] / f"{number}.png", pixels[0])
    return sorted(folder.iterdir())


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return save_sites(tmp_path_factory.mktemp("sites"))


@pytest.fixture(scope="module")
def out(folders, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    rarefed.simulate(job_with("training.rounds=6"), folders, out, progress=False)
    return out


def test_predict_names_each_image_and_gives_the_chosen_classes_probability(out, folders):
    text = io.StringIO()
    write_predictions(rarefed.load_model(out / "model"), folders[0], text)
    rows = list(csv.DictReader(io.StringIO(text.getvalue())))
    assert len(rows) == 92
    assert np.mean([row["image"].startswith(row["prediction"]) for row in rows]) > 0.9
    assert all(row["probability"] == row[f"probability_{row['prediction']}"] for row in rows)


def test_the_report_has_each_classes_recall_and_states_the_prior(out):
    page, result = (out / "report.html").read_text(), json.loads((out / "result.json").read_text())
    assert "as common as among the training images" in page
    assert "Coefficients" not in page and "Logistic" not in page
    for number, row in enumerate(result["confusion"]):
        assert f"<td>{100 * row[number] / sum(row):.1f}\xa0%</td>" in page
    assert result["prior"] == pytest.approx(np.array([60, 24, 8]) / 92, abs=0.02)
    assert json.loads((out / "sites" / "site-0" / "own-results.json").read_text())["shared"]["f1"]


def test_two_classes_get_a_threshold(tmp_path):
    folders = save_sites(tmp_path / "sites", (60, 24))
    result = rarefed.simulate(job_with(classes=2), folders, tmp_path / "out", progress=False)
    assert result.metrics["f1"] > 0.8
    model = rarefed.load_model(tmp_path / "out" / "model")
    flagged = model.predict_proba(folders[0])[:, 1] >= result.model.threshold
    assert (model.predict(folders[0]) == np.where(flagged, "grey", "dark")).all()


def test_what_a_network_cannot_do_is_refused_clearly(out, folders, tmp_path):
    model, table = rarefed.load_model(out / "model"), pd.DataFrame({"age": [1]})
    for message, attempt in {
        "Only a table's model": lambda: model.save_onnx(tmp_path / "model.onnx"),
        "is for images": lambda: model.predict(table),
        "--keep": lambda: write_predictions(model, folders[0], io.StringIO(), ["id"]),
        "this is a table": lambda: rarefed.simulate(job_with(), [table] * 3, progress=False),
    }.items():
        with pytest.raises(rarefed.RarefedError, match=message):
            attempt()


@pytest.mark.parametrize("key", ["prior", "pixel_scale", "calibration"])
def test_a_damaged_description_is_refused(out, tmp_path, key):
    rarefed.load_model(out / "model").save(tmp_path)
    description = json.loads((tmp_path / "model.json").read_text())
    wrong = {
        "prior": [1],
        "pixel_scale": {"mean": [0], "spread": [0]},
        "calibration": {"slope": 1, "intercepts": []},
    }
    (tmp_path / "model.json").write_text(json.dumps(description | {key: wrong[key]}))
    with pytest.raises(rarefed.RarefedError, match="is damaged"):
        rarefed.load_model(tmp_path)


def test_a_factory_is_imported_only_when_it_is_allowed(folders, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    job = job_with(*OWN)
    result = rarefed.simulate(job, folders, tmp_path, allow_factory="own_model:build")
    del sys.modules["own_model"]
    for attempt in (
        lambda: rarefed.simulate(job, folders, progress=False),
        lambda: rarefed.run(job, folders, allow_factory="own_model:other"),
        lambda: rarefed.load_model(tmp_path / "model"),
    ):
        with pytest.raises(rarefed.RarefedError, match="--allow-factory own_model:build"):
            attempt()
    (tmp_path / "jobs" / "job-1").mkdir(parents=True)
    with pytest.raises(rarefed.RarefedError, match="allowed_factories"):
        Hospital("a", SiteOptions(tmp_path, "", folders[0], tmp_path)).program("job-1", job)
    assert "own_model" not in sys.modules
    model, fresh = (
        rarefed.load_model(tmp_path / "model", allow_factory="own_model:build"),
        images((5, 5, 5), seed=9),
    )
    assert (model.probabilities(fresh) == result.model.probabilities(fresh)).all()


@pytest.mark.parametrize(
    "overrides", [(), ("training.update_bits=8", *OWN)], ids=["cnn", "own model"]
)
def test_daemons_train_the_same_network_as_simulate(folders, tmp_path, monkeypatch, overrides):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setenv("PYTHONPATH", str(EXAMPLES))
    job, allowed = job_with(*overrides), "own_model:build"
    (tmp_path / "job.toml").write_text(tomlkit.dumps(job.model_dump(exclude_none=True)))
    options = "--device", "cpu", "--allow-factory", allowed, "--out", tmp_path / "run"
    done = command("run", tmp_path / "job.toml", *folders, *options)
    assert done.returncode == 0, done.stderr
    rarefed.simulate(job, folders, tmp_path / "simulate", device="cpu", allow_factory=allowed)
    for name in ("model.json", "weights.safetensors"):
        real, simulated = (tmp_path / out / "model" / name for out in ("run", "simulate"))
        assert real.read_bytes() == simulated.read_bytes()
