import os

import pytest

from tests.process_federation import rarefed


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A table split into three sites, with a job drafted from them, all in an ASCII terminal."""
    folder = tmp_path_factory.mktemp("data")
    rows = [f"{i},{'ABC'[i % 3]},{i * 7 % 50},{'éo'[i % 2]},{int(i % 10 == 0)}" for i in range(120)]
    (folder / "all.csv").write_text("\n".join(["id,unit,age,état,died", *rows]), encoding="utf-8")
    split = run(folder, "split all.csv --label died --by unit --out sites")
    assert "MID 0.5310" in split.stdout and "WCS 1.0000" in split.stdout
    job = run(folder, "job sites/A.csv sites/B.csv --label died --drop id,unit")
    assert "80 rows; the outcome is '1', in 10.0%" in job.stderr
    (folder / "job.toml").write_text(job.stdout, encoding="utf-8")
    return folder


def run(folder, command):
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    return rarefed(*command.split(), cwd=folder, env=environment, encoding="utf-8")


def test_check_shows_rows_prevalence_gaps_unknown_levels_and_the_fallback(folder):
    site = (folder / "sites/C.csv").read_text(encoding="utf-8")
    (folder / "messy.csv").write_text(site + "200,C,?,new,1\n" + "201,C,3,o,\n", encoding="utf-8")
    lines = run(folder, "check job.toml messy.csv --set imbalance.resampling=smote").stdout
    report = " ".join(lines.split())
    assert "fits the job 'died': 41 rows" in report and "1 5 12.2%" in report
    assert "age 2.4%" in report and "unknown in 1 row: 'new'" in report
    assert "it uses 3 of the usual 5 neighbours" in report and "left out 1 row" in report


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("check job.toml", "Name a job file and a data file"),
        ("check job.toml job.toml", "job or settings file"),
        ("check --server localhost:1", "--server needs --bundle"),
        ("check --bundle sites", "sites"),
        ("job nowhere.csv --label died", "nowhere.csv does not exist"),
        ("mimic sites --out table.csv", "has no PATIENTS.csv"),
    ],
)
def test_a_mistake_is_a_short_message(folder, command, cause):
    result = run(folder, command)
    assert (result.returncode, result.stdout) == (1, "")
    assert cause in result.stderr and len(result.stderr.splitlines()) <= 2
