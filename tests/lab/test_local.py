"""`run` and `demo`: real federations on this machine."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import psutil
import pytest

from rarefed_lab.demo import METHODS
from tests.process_federation import JOB, free_address, rarefed, wait_until, write_site


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    return [tmp_path / "job.toml", *(write_site(tmp_path / f"s{i}.csv", i) for i in range(4))]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    "settings",
    [
        ["imbalance.resampling=hybrid"],
        ["training.sites_per_round=3", "training.batch_size=32", "training.seed=7"],
    ],
)
def test_simulate_gives_the_same_model_as_run_bit_for_bit(inputs, tmp_path, monkeypatch, settings):
    for variable in ("grpc_proxy", "https_proxy", "http_proxy"):  # a local run must ignore them
        monkeypatch.setenv(variable, f"http://{free_address()}")
    options = [word for s in [*settings, "training.rounds=10"] for word in ("--set", s)]
    results = {}
    for command in ("run", "simulate"):
        done = rarefed(command, *inputs, *options, "--device", "cpu", "--out", tmp_path / command)
        assert done.returncode == 0, done.stderr
        results[command] = json.loads((tmp_path / command / "result.json").read_text())
    assert files(tmp_path / "run" / "model") == files(tmp_path / "simulate" / "model")
    real, simulated = results["run"], results["simulate"]
    assert real["metrics"] == simulated["metrics"]
    assert [r["sites"] for r in real["rounds"]] == [r["sites"] for r in simulated["rounds"]]
    assert simulated["bytes_up"] == pytest.approx(real["bytes_up"], rel=0.02)
    assert simulated["bytes_down"] == pytest.approx(real["bytes_down"], rel=0.002)  # no heartbeats
    assert (tmp_path / "run" / "sites" / "s0" / "own-results.json").exists()


def test_run_stops_at_a_bad_site_file_and_names_the_cause(inputs, tmp_path):
    pd.read_csv(inputs[2]).drop(columns="lactate").to_csv(inputs[2], index=False)
    done = rarefed("run", *inputs, "--out", tmp_path / "out")
    assert done.returncode == 1
    assert "s1.csv" in done.stderr and "lactate" in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out" / "model").exists()


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_an_interrupted_run(inputs, tmp_path, monkeypatch, how):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    arguments = ["run", *inputs[:4], "--set", "training.rounds=9999", "--out", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "rarefed", *arguments],
        stderr=subprocess.PIPE,
        text=True,
        # Tests started with a shell's & would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        next(line for line in parent.stderr if "round 1/" in line)
        children = psutil.Process(parent.pid).children(recursive=True)
        (launcher,) = (child for child in children if child.children())
        threads = Path(f"/proc/{launcher.pid}/task").glob("*/comm")
        assert not [t for t in threads if "event_engine" in t.read_text()]  # no gRPC before a fork
        parent.send_signal(how)
        assert "Traceback" not in parent.stderr.read()
    assert len(children) == 5 and parent.returncode != 0

    def ended(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(ended, children)), seconds=10)
    assert how == signal.SIGKILL or not list(scratch.glob("rarefed-*"))


def test_the_demo_compares_four_methods_at_ten_hospitals(tmp_path):
    done = rarefed("demo", "--out", tmp_path, "--set", "training.rounds=15")
    assert done.returncode == 0, done.stderr
    assert "Knaus" in done.stdout and (tmp_path / "report.html").exists()
    for method in METHODS:
        result = json.loads((tmp_path / method / "result.json").read_text())
        assert method in done.stdout
        assert [len(round["sites"]) for round in result["rounds"]] == [10] * 15
        assert result["metrics"]["auc"] > 0.78
        assert (tmp_path / method / "report.html").exists()
