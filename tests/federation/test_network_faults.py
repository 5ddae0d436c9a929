"""A coordinator and hospitals in network namespaces, with links that fail or crawl."""

import json
import time

import numpy as np
import pytest

from rarefed_common.authority import create_consortium
from rarefed_common.channel import SILENT_LINK_SECONDS
from tests.namespaces import Network, why_unavailable
from tests.process_federation import JOB, wait_until, write_site

SERVER = "192.0.2.1:8443"
SITES = ["a", "b", "c", "d"]
LARGE_JOB = """
model = { size = "fedavg" }
training = { rounds = 2, local_epochs = 1, learning_rate = 0.01 }

[data]
kind = "images"
classes = ["0", "1", "2", "3", "4", "5", "6", "7", "8", "9"]
height = 28
width = 28
channels = 1
"""

pytestmark = pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))


class Consortium:
    def __init__(self, network, folder, data):
        self.folder, self.switch = folder, network.switch("switch")
        create_consortium(folder / "bundles", list(data), ["192.0.2.1"])
        self.machines, self.cables, self.daemons = {}, {}, {}
        for number, name in enumerate(["coordinator", *data]):
            machine = network.plug(network.machine(name), self.switch, f"192.0.2.{number + 1}")
            role = (
                f"client --server {SERVER} --data {data[name]}"
                if number
                else f"server --listen {SERVER}"
            )
            self.machines[name], self.cables[name] = machine, f"cable{number}"
            self.daemons[name] = machine.start(
                f"rarefed {role} --bundle ../bundles/{name} --state state"
            )
        for name in data:
            self.daemons[name].wait_for("Connected to")

    def operator(self, command):
        options = f"--bundle ../bundles/operator --server {SERVER}"
        return self.machines["coordinator"].run(f"rarefed {command} {options}")

    @property
    def job(self):
        return json.loads(self.operator("status --json"))["jobs"][-1]

    def cut(self, *sites):
        """Packets vanish, and neither end is told."""
        for site in sites:
            self.switch.run(f"ip link set {self.cables[site]} nomaster")

    def mend(self, *sites):
        for site in sites:
            self.switch.run(f"ip link set {self.cables[site]} master switch")


@pytest.fixture
def consortium(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    data = {site: write_site(tmp_path / f"{site}.csv", seed) for seed, site in enumerate(SITES)}
    with Network(tmp_path) as network:
        yield Consortium(network, tmp_path, data)


ENDLESS = "--set training.rounds=100000 --set federation.pause_seconds=0.1"


def test_a_partition_stops_the_job_until_it_heals(consortium):
    consortium.operator(f"submit ../job.toml {ENDLESS} --set federation.silence_seconds=5")
    wait_until(lambda: consortium.job["round"] > 2)
    consortium.cut("c", "d")
    # A sum without c may name its survivors before d is cut, and then it waits for d alone.
    wait_until(lambda: consortium.job["missing"] in (["c", "d"], ["d"]))
    stalled = consortium.job
    assert stalled["state"] == "WAITING"
    consortium.mend("c", "d")
    start = time.monotonic()
    wait_until(
        lambda: (job := consortium.job)["round"] > stalled["round"] and job["selected"] == SITES
    )
    print(
        f"all four sites trained again {time.monotonic() - start:.0f} s after the partition healed"
    )


@pytest.mark.long
def test_a_silent_link_is_noticed_by_both_ends_and_the_others_go_on(consortium):
    consortium.operator(f"submit ../job.toml {ENDLESS}")
    wait_until(lambda: consortium.job["round"] > 2)
    consortium.cut("a")
    start, round = time.monotonic(), consortium.job["round"]
    consortium.daemons["a"].wait_for("No connection")
    consortium.daemons["coordinator"].wait_for("a disconnected")
    noticed = time.monotonic() - start
    print(f"both ends noticed within {noticed:.1f} s")
    assert noticed < SILENT_LINK_SECONDS + 5
    wait_until(lambda: consortium.job["round"] > round + 3)
    consortium.mend("a")
    wait_until(lambda: consortium.job["selected"] == SITES)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("rate", ["1gbit", pytest.param("4mbit", marks=pytest.mark.long)])
def test_the_large_network_trains_over_a_slow_link(tmp_path, rate):
    """Its model and its updates are each past gRPC's limit of 4 MiB for one message."""
    (tmp_path / "job.toml").write_text(LARGE_JOB)
    data = {site: tmp_path / f"{site}.npz" for site in SITES[:3]}
    for seed, path in enumerate(data.values()):
        pixels = np.random.default_rng(seed).integers(0, 256, (40, 28, 28), dtype=np.uint8)
        np.savez(path, x_train=pixels, y_train=np.arange(40) % 10)
    with Network(tmp_path) as network:
        consortium = Consortium(network, tmp_path, data)
        for end in (consortium.switch, consortium.machines["a"]):  # a is the opener too
            end.run(f"tc qdisc add dev cable1 root tbf rate {rate} burst 64kb latency 400ms")
        consortium.operator("submit ../job.toml")
        wait_until(lambda: time.sleep(2) or consortium.job["state"] != "RUNNING", 800)
        job, log = consortium.job, consortium.daemons["coordinator"].log
    assert job["state"] == "FINISHED", log
    assert "dropped" not in log and "disconnected" not in log
    assert int(job["bytes_up"]) > 2 * 3 * 4 * 1_663_370
    print(f"{rate}: the last round took {job['round_seconds']:.1f} s", log)
