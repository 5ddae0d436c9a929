"""Real processes that are killed, run out of disk, or find their state damaged."""

import json
import random
import resource
import sqlite3
import time
from collections import Counter
from contextlib import closing

import pytest

from rarefed_client.program import SiteProgram
from rarefed_client.tables import read_records
from rarefed_common.errors import StorageError
from rarefed_common.job import load_job
from rarefed_common.steps import ROLL_CALL
from rarefed_server.store import Store
from tests.memory_federation import MemoryFederation, toy_job
from tests.process_federation import ProcessFederation, wait_until


def replay(job, data, steps):
    """The final state from plain sums over the recorded survivors, each counted once."""
    sites = {
        s: SiteProgram(job, s, read_records(f, job.data), device="cpu") for s, f in data.items()
    }
    plan, parts = ROLL_CALL, {}
    for step in steps:
        total = sum(sites[site].contribute(plan, parts).vector for site in step.sites)
        outcome = sites[step.sites[0]].apply(plan, parts, total, len(step.sites))
        plan, parts = outcome.next, parts | dict(outcome.changed)
    return parts


def audit(federation, name):
    lines = (federation.folder / "state" / name / "audit.log").read_text().splitlines()
    return [json.loads(line) for line in lines]


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("kills", [6, pytest.param(100, marks=pytest.mark.long)])
def test_random_kills_lose_no_committed_round(tmp_path, kills):
    rng = random.Random(kills)
    with ProcessFederation(tmp_path, sites=[f"s{i}" for i in range(5)]) as federation:
        federation.start_all()
        job = load_job(
            federation.job_file, [f"training.rounds={40 + 8 * kills}", "federation.join_seconds=2"]
        )
        job_id, committed, phases = federation.operator.submit(job), 0, []
        for _ in range(kills):
            wait_until(lambda before=committed: federation.job(job_id).steps > before)
            time.sleep(rng.uniform(0, 0.05))
            status = federation.job(job_id)
            assert status.round < job.training.rounds, "the job must outlast the kills"
            committed = status.steps
            sites = status.selected or federation.sites  # a resumed job may have invited none yet
            victim = "coordinator" if rng.random() < 0.4 else rng.choice(sites)
            phases.append((victim == "coordinator", status.phase))
            federation.kill(victim)
            federation.start_coordinator() if victim == "coordinator" else federation.start_site(
                victim
            )
            assert federation.job(job_id).steps >= committed
        finished = federation.finish(job_id, seconds=600)

        assert [s.round for s in finished.steps if s.kind == "train"] == [
            *range(1, job.training.rounds + 1)
        ]
        assert any(len(step.sites) < 5 for step in finished.steps)
        assert replay(job, federation.data, finished.steps) == finished.parts
        print(f"{kills} kills, {len(finished.steps)} steps:", sorted(Counter(phases).items()))

        uploads = {
            line["step"]: line for line in audit(federation, "s0") if line["event"] == "uploaded"
        }
        for number, step in enumerate(finished.steps):
            if "s0" in step.sites:
                assert uploads[number]["kind"] == step.kind and uploads[number]["bytes"] > 768
                assert set(step.sites) <= set(uploads[number]["sites"])
        actions = [
            (line["event"], line["operator"], line["job"])
            for line in audit(federation, "coordinator")
        ]
        assert actions == [("submit", "operator", job_id), ("export", "operator", job_id)]


def test_a_full_disk_stops_the_coordinator_with_a_clear_error_and_loses_nothing(tmp_path):
    with ProcessFederation(tmp_path, sites=["a", "b", "c"]) as federation:
        federation.start_all()
        coordinator = federation.daemons["coordinator"]
        resource.prlimit(coordinator.process.pid, resource.RLIMIT_FSIZE, (700_000, 700_000))
        job = load_job(federation.job_file, ["training.rounds=20"])
        job_id = federation.operator.submit(job)
        assert coordinator.process.wait(90) == 1
        assert "Check the disk's space" in coordinator.complaint()
        assert "Traceback" not in coordinator.log.read_text()
        federation.kill("coordinator")
        federation.start_coordinator()
        assert federation.job(job_id).steps > 0
        finished = federation.finish(job_id)
        assert replay(job, federation.data, finished.steps) == finished.parts


@pytest.fixture
def stored(small_key, tmp_path):
    """The state file of a coordinator that stopped in the middle of a job."""
    federation = MemoryFederation(small_key, sites=3, store_file=tmp_path / "state.sqlite")
    federation.submit(toy_job())
    federation.settle(until=lambda: federation.status.steps == 2)
    federation.store.close()
    return federation, tmp_path / "state.sqlite"


def resume(federation, path):
    federation.store = Store(path)
    federation.restart_coordinator()


@pytest.mark.parametrize(
    "damage",
    [
        lambda b: b[: len(b) // 2],
        lambda b: b"x" * 100 + b[100:],
        lambda b: b[:8192] + b"x" * 8192 + b[16384:],
    ],
    ids=["cut short", "header", "pages"],
)
def test_a_damaged_state_file_is_named(stored, damage):
    federation, path = stored
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(StorageError, match=r"state\.sqlite.*from a backup"):
        resume(federation, path)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE parts SET sealed = x'00'", "damaged"),
        ("UPDATE states SET sealed = x'ffff'", "damaged"),
        ("PRAGMA user_version = 7", "format 7"),
    ],
)
def test_damaged_records_and_unknown_formats_are_refused(stored, statement, message):
    federation, path = stored
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(statement)
    with pytest.raises(StorageError, match=message):
        resume(federation, path)
