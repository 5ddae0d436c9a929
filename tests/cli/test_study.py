"""`rarefed study` with real worker processes."""

import re
import signal
import subprocess
import sys

import psutil
import pytest

from tests.made_up_study import STUDY, read_rows, write_study
from tests.process_federation import rarefed

DIVERGING = "wild.training = { learning_rate = 1e6, server_learning_rate = 1e6 }\n"


def start(folder, *options):
    command = [sys.executable, "-m", "rarefed", "study", "study.toml", "--out", "out", *options]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def await_line(study, pattern):
    assert any(re.search(pattern, line) for line in study.stderr), f"no {pattern!r}"


def test_a_study_outlives_a_failed_run_a_dead_worker_and_its_own_death(tmp_path):
    write_study(tmp_path, STUDY + DIVERGING)
    with start(tmp_path, "--workers", "1", "--seeds", "500") as study:
        try:
            await_line(study, r"^1/2500  wards, hospitals, none, seed 0  about \d.* left")
            await_line(study, r"wild, seed 0 failed: .*diverged")
            (worker,) = psutil.Process(study.pid).children()
            worker.kill()
            await_line(study, "failed: Its worker was killed")
            await_line(study, " left")
            (worker,) = psutil.Process(study.pid).children()
        finally:
            study.send_signal(signal.SIGKILL)
    assert worker in psutil.wait_procs([worker], 10)[0] or worker.status() == psutil.STATUS_ZOMBIE
    kept = {path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "runs").glob("*.json")}

    done = rarefed("study", "study.toml", "--out", "out", cwd=tmp_path)
    assert f"15 runs, of which {len(kept)} are kept from before." in done.stderr and len(kept) >= 3
    assert all(path.stat().st_mtime_ns == time for path, time in kept.items())
    assert done.returncode == 1 and "3 of the runs failed" in done.stderr
    assert "Traceback" not in done.stderr and "F1 as trained is highest for" in done.stdout
    runs = read_rows(tmp_path / "out" / "runs.csv")
    assert [row["method"] for row in runs if not row["auc"]] == ["wild"] * 3 and len(runs) == 18
    assert float(read_rows(tmp_path / "out" / "anova.csv")[0]["F"]) > 0
    assert "&lt;b&gt;Its makers" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")

    again = rarefed("study", "study.toml", "--out", "out", "--method", "none", cwd=tmp_path)
    assert again.returncode == 0 and "3 runs, of which 3 are kept" in again.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "."], "already holds patients.csv"),
        (["--out", "out", "--ray", "head"], "write HOST:PORT"),
    ],
)
def test_a_mistake_is_a_line_and_writes_nothing(tmp_path, options, message):
    write_study(tmp_path)
    done = rarefed("study", "study.toml", *options, cwd=tmp_path)
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("\n") == 1
    assert len(list(tmp_path.iterdir())) == 2
