"""Many sites and many rounds, over real gRPC."""

import statistics
import time
from pathlib import Path

import psutil
import pytest

from rarefed_common.job import load_job
from rarefed_lab.processes import Child
from tests.federation.test_crashes import replay
from tests.process_federation import ProcessFederation, wait_until


def start_in_two_processes(federation, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    federation.start_coordinator()
    for half in (0, 1):
        arguments = [federation.folder, federation.address, *federation.sites[half::2]]
        log = federation.folder / f"sites-{half}.log"
        federation.daemons[half] = Child("sites", "tests.federation.many_sites", arguments, log)
    federation.wait_for_sites()


@pytest.mark.timeout(1200)
@pytest.mark.parametrize("sites", [16, pytest.param(100, marks=pytest.mark.long)])
def test_many_sites_in_sampled_rounds_and_then_in_one_cohort(tmp_path, monkeypatch, sites):
    with ProcessFederation(tmp_path, sites=[f"s{i:03}" for i in range(sites)]) as federation:
        start_in_two_processes(federation, monkeypatch)
        for size, settings in ((10, ["training.sites_per_round=10"]), (sites, [])):
            job = load_job(federation.job_file, ["training.rounds=3", *settings])
            finished = federation.finish(federation.operator.submit(job), seconds=600)
            rounds = [step for step in finished.steps if step.kind == "train"]
            assert [len(step.sites) for step in rounds] == [size] * 3
            assert replay(job, federation.data, finished.steps) == finished.parts
            print(
                f"{size} of {sites} sites:", statistics.median(s.seconds for s in rounds), "s a sum"
            )


@pytest.mark.long
@pytest.mark.timeout(1200)
def test_memory_and_disk_stay_flat_over_a_thousand_rounds(tmp_path):
    with ProcessFederation(tmp_path, sites=[f"s{i}" for i in range(10)]) as federation:
        federation.start_all()
        job_id = federation.operator.submit(load_job(federation.job_file, ["training.rounds=1001"]))

        def memory_at(round):
            wait_until(lambda: time.sleep(0.2) or federation.job(job_id).round >= round, 1000)
            daemons = federation.daemons.items()
            return {name: psutil.Process(d.process.pid).memory_info().rss for name, d in daemons}

        warm, late = memory_at(100), memory_at(995)
        finished = federation.finish(job_id)
        disk = sum(f.stat().st_size for f in (tmp_path / "state" / "coordinator").iterdir())
        growth = {name: round(late[name] / warm[name] - 1, 3) for name in warm}
        print(f"growth {growth}; coordinator's memory {late['coordinator']}, disk {disk}")
        assert max(growth.values()) < 0.1
        assert disk < 5e6 + 2000 * len(finished.steps)  # the write-ahead log, and a record a step
