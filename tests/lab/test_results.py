import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from rarefed_common.errors import RarefedError
from rarefed_common.measures import StepRecord
from rarefed_common.steps import Measures, draw_cohort
from rarefed_lab.model import Model
from rarefed_lab.results import check_out_dir
from tests.made_up import hospital, trained, trained_on_odd_words


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def saved_json(result, folder):
    result.save(folder)
    return json.loads((folder / "result.json").read_text(), parse_constant=pytest.fail)


def test_a_result_is_a_model_a_report_and_json(tmp_path):
    out, result = tmp_path / "new" / "out", trained()
    content = saved_json(result, out)
    names = {"model/model.json", "model/weights.safetensors", "report.html", "result.json"}
    assert files_in(out).keys() == names
    assert {path.name for path in out.iterdir()} == {"model", "report.html", "result.json"}
    assert content["format_version"] == 1
    assert {"accuracy", "precision", "recall", "f1", "auc"} <= content["metrics"].keys()
    assert {"flcr", "cei", "mid", "wcs"} <= content.keys()
    patients = hospital(9)
    loaded = Model.load(out / "model")
    assert np.array_equal(loaded.predict_proba(patients), result.model.predict_proba(patients))


def test_each_threshold_has_its_own_scores(tmp_path):
    content = saved_json(trained("imbalance.resampling=oversample"), tmp_path)
    for suffix in ("", "_at_half"):
        (_, false_alarms), (missed, found) = content[f"confusion{suffix}"]
        f1 = 2 * found / (2 * found + false_alarms + missed)
        assert content[f"metrics{suffix}"]["f1"] == pytest.approx(f1)
    assert content["metrics_at_half"]["mean_risk"] > 1.5 * content["metrics"]["mean_risk"]
    assert content["metrics_at_half"]["f1"] == pytest.approx(content["rounds"][-1]["f1"], abs=1e-4)


@pytest.mark.parametrize("algorithm", ["fedavg", "newton"])
def test_there_is_an_entry_for_each_training_round(algorithm):
    result = trained(f"training.algorithm={algorithm}", "training.rounds=12")
    assert [entry["round"] for entry in result.rounds] == [*range(1, result.fitted.rounds + 1)]
    for entry in result.rounds:
        assert entry["loss"] == result.history.curve[entry["round"]]["loss"]
        assert min(entry["seconds"], entry["bytes_up"], entry["bytes_down"]) > 0


def test_a_round_lists_the_sites_that_trained_and_not_those_that_evaluated():
    result = trained("training.sites_per_round=3", sites=5)
    for entry in result.rounds:
        assert entry["sites"] == draw_cohort(result.sites, 3, seed=0, round=entry["round"])


def test_a_round_adds_up_its_steps_and_keeps_the_latest_site_scores():
    early, late = Measures(0, {"f1": 0.1}), Measures(1, {"f1": 0.2})
    steps = [
        StepRecord("census", 0, 100, 100, 100, ["a", "b", "c", "d"], [], {}),
        StepRecord("train-and-bound", 1, 1, 10, 20, ["a", "b", "c"], [], {"a": early, "b": early}),
        StepRecord("update", 1, 2, 30, 40, ["a", "b"], [], {}),
        StepRecord("evaluate", 1, 4, 50, 60, ["a", "b", "c", "d"], [], {"a": late}),
    ]
    result = replace(trained(), steps=steps)
    (entry,) = result.rounds
    assert (entry["seconds"], entry["bytes_up"], entry["bytes_down"]) == (7, 90, 120)
    assert entry["sites"] == ["a", "b"]
    assert result.site_scores == {"a": late, "b": early}


def test_what_is_undefined_is_null(tmp_path):
    tiny = saved_json(trained(rows=12), tmp_path)
    assert (tiny["flcr"], tiny["cei"], tiny["rounds"][0]["loss"]) == (None, None, None)
    many = saved_json(trained_on_odd_words(3), tmp_path)
    assert (many["threshold"], many["metrics"]["prevalence"]) == (None, None)


def test_a_failure_while_saving_leaves_the_earlier_result(tmp_path, monkeypatch):
    trained().save(tmp_path)
    before = files_in(tmp_path)

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("rarefed_lab.results.write_atomically", full_disk)
    with pytest.raises(OSError, match="No space"):
        trained(rows=12).save(tmp_path)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize("moves", range(4))
def test_an_interrupted_replacement_never_mixes_two_runs(tmp_path, monkeypatch, moves):
    old, new, out = trained(), trained(rows=12), tmp_path / "out"
    new.save(tmp_path / "whole")
    old.save(out)
    move, done = Path.replace, []

    def interrupted(source, target):
        if out in (target.parent, target.parent.parent) and ".rarefed-" not in str(target):
            if len(done) == moves:
                raise KeyboardInterrupt
            done.append(target)
        return move(source, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        new.save(out)
    assert len(files_in(out)) == moves
    assert files_in(out).items() <= files_in(tmp_path / "whole").items()


def test_an_earlier_runs_sites_go_and_the_users_files_stay(tmp_path):
    mine = ["notes.txt", "model/model.onnx", "sites/north.csv", "sites/kept/notes.txt"]
    stale = [
        f"sites/{s}/{n}" for s in ("kept", "gone") for n in ("own-results.json", "model/model.json")
    ]
    for name in mine + stale:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("earlier")
    trained().save(tmp_path)
    assert {name for name, text in files_in(tmp_path).items() if text == b"earlier"} == set(mine)
    assert not (tmp_path / "sites" / "gone").exists()


@pytest.mark.parametrize("obstacle", ["a", "a/out", "a/out/model"])
def test_a_file_in_the_way_is_named(tmp_path, obstacle):
    (tmp_path / obstacle).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / obstacle).touch()
    with pytest.raises(RarefedError, match=f"{obstacle} is not a folder"):
        check_out_dir(tmp_path / "a" / "out")


def test_a_folder_in_the_way_is_named(tmp_path):
    (tmp_path / "report.html").mkdir()
    with pytest.raises(RarefedError, match=r"report\.html is a folder"):
        check_out_dir(tmp_path)


def test_an_unwritable_folder_is_refused(tmp_path):
    tmp_path.chmod(0o555)
    folder = Path("/proc") if os.geteuid() == 0 else tmp_path  # no mode stops root
    with pytest.raises(RarefedError, match=f"Cannot write to {folder}"):
        check_out_dir(folder / "out")


def test_checking_a_folder_creates_nothing(tmp_path):
    check_out_dir(tmp_path / "out")
    assert not list(tmp_path.iterdir())
