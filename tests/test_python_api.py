import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import rarefed
from tests.made_up import hospital, hospitals, job, trained


def modules_after(code):
    script = f"import sys, rarefed\n{code}\nprint(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_the_import_and_the_command_line_load_nothing_heavy():
    heavy = {"torch", "pandas", "numpy", "matplotlib", "sklearn", "grpc"}
    assert not modules_after("import rarefed.cli") & heavy


def test_a_model_predicts_without_torch(tmp_path):
    trained().model.save(tmp_path)
    hospital(9).to_csv(tmp_path / "new.csv", index=False)
    code = f"rarefed.load_model({str(tmp_path)!r}).predict({str(tmp_path / 'new.csv')!r})"
    assert not modules_after(code) & {"torch", "matplotlib", "sklearn"}


def test_every_public_name_exists_and_no_other():
    assert [getattr(rarefed, name).__name__ for name in dir(rarefed)] == rarefed.__all__
    assert not hasattr(rarefed, "simulat")


def test_the_documented_examples_run(tmp_path, monkeypatch):
    page = (Path(__file__).parents[1] / "docs" / "python.md").read_text()
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(re.findall(r"(?s)```python\n(.*?)```", page)), names)
    table, result = names["table"], names["result"]
    assert result.sites == ["east", "north", "south"]
    assert table["risk"].mean() == pytest.approx(table["died"].mean(), rel=0.1)
    assert rarefed.mid(names["counts"].sum()) == pytest.approx(result.mid, abs=0.005)
    assert all(name in page for name in rarefed.__all__)


def test_lists_dicts_and_files_give_the_same_model(tmp_path, capsys):
    tables = hospitals()
    for name, table in tables.items():
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    spaced = {name.replace("-", " "): table for name, table in tables.items()}
    for sites in (list(tables.values()), spaced, map(str, tmp_path.glob("*.csv"))):
        result = rarefed.simulate(job(), sites, device="cpu", progress=False)
        assert np.array_equal(result.model.weight, trained().model.weight)
    assert capsys.readouterr() == ("", "")


def test_run_on_dataframes_equals_simulate(tmp_path):
    sites, settings = hospitals(), {"training.rounds": 2}
    sites["site-1"]["pulse"] = ["?", *sites["site-1"]["pulse"][1:]]
    real = rarefed.run(job(), sites, tmp_path / "real", settings=settings, device="cpu")
    plain = rarefed.simulate(job(), sites, str(tmp_path / "plain"), settings=settings, device="cpu")
    assert (real.encrypted, plain.encrypted) == (True, False)
    for name in ("model/model.json", "model/weights.safetensors", "sites/site-1/own-results.json"):
        assert (tmp_path / "real" / name).read_bytes() == (tmp_path / "plain" / name).read_bytes()


def test_settings_change_a_copy_of_the_job():
    original = job("training.seed=3")
    copy = rarefed.load_job(original, {"training.rounds": np.int64(9), "name": "007"})
    assert (copy.training.rounds, copy.training.seed, copy.name) == (9, 3, "007")
    assert original.training.rounds == 4


def test_a_lone_word_is_one_column_and_not_its_letters():
    drafted = rarefed.draft_job(hospitals(), "outcome", positive="lived", drop="pulse")
    assert drafted.data.features == ("age", "ward")
    assert drafted.data.classes[1] == "lived"


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: rarefed.simulate(job(), hospital(1)), "at least 3 sites, not 1"),
        (lambda: rarefed.run(job(), {"a": "a", "b": "b", "c": "c"}), "does not exist"),
        (lambda: rarefed.simulate(job(), dict.fromkeys([1, "1", 2], "x")), "the same name"),
        (lambda: rarefed.simulate(job(), hospitals(), device="gpu"), "no device 'gpu'"),
        (lambda: rarefed.load_job(job(), {"training.round": 3}), r"training\.round"),
        (lambda: rarefed.load_job(job(), {"data.label.x": 3}), "not a section"),
        (lambda: trained().model.predict(np.zeros((2, 3))), "give a pandas DataFrame"),
        (lambda: trained().model.predict(hospital(1).iloc[0]), "type Series"),
        (lambda: rarefed.load_model("absent"), "Name the `model` folder"),
    ],
)
def test_a_mistake_raises_the_one_public_error(call, words):
    with pytest.raises(rarefed.RarefedError, match=words):
        call()
