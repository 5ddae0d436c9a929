"""A study on a real Ray cluster. Its two nodes have a network of their own, and share no data."""

import os
import secrets
import socket
import tempfile
from contextlib import suppress

import psutil
import pytest

from rarefed_common.errors import RarefedError
from rarefed_lab.study import cluster
from rarefed_lab.study.cases import load_cases
from rarefed_lab.study.file import Narrowing, load_study
from rarefed_lab.study.grid import lay_out
from rarefed_lab.study.orders import Outcome
from rarefed_lab.study.run import perform
from tests.made_up_study import read_rows, write_study
from tests.namespaces import Network, why_unavailable
from tests.process_federation import wait_until

HEAD, OTHER = "10.9.0.1", "10.9.0.2"
# A GPU that only Ray believes in makes it schedule shares of one. torch then uses the CPU.
NODE = (
    "ray start --block --disable-usage-stats --num-cpus 1 --num-gpus 1 "
    "--object-store-memory 80000000"
)
PROFILE = """export RAY_TMPDIR={} RAY_AUTH_MODE=token RAY_AUTH_TOKEN={}
export RAY_health_check_initial_delay_ms=0 RAY_health_check_period_ms=1000
{}"""


def family(node):
    parent = psutil.Process(node.process.pid)
    return [parent, *parent.children(recursive=True)]


def kill(node):
    with suppress(psutil.NoSuchProcess):
        for process in family(node):
            with suppress(psutil.NoSuchProcess):
                process.kill()


def is_training(node):
    with suppress(psutil.NoSuchProcess):
        return any("ray::_perform" in " ".join(each.cmdline()) for each in family(node))


def start_node(network, machine, options):
    node = machine.start(f"{NODE} {options}")
    network.callback(kill, node)
    node.wait_for("Ray runtime started")
    return node


@pytest.mark.long
def test_a_study_on_ray_survives_a_node_and_gives_the_local_results(tmp_path):
    if reason := why_unavailable():
        pytest.skip(reason)
    # Ray's sockets need a shorter path than pytest's.
    with tempfile.TemporaryDirectory() as ray_files, Network(tmp_path) as network:
        switch = network.switch("switch")
        head = network.plug(network.machine("head"), switch, HEAD)
        other = network.plug(network.machine("other"), switch, OTHER)
        # With other kernels than here, the nodes would round the last digit differently.
        kernels = "".join(f"export {k}={v}\n" for k, v in os.environ.items() if "OPENBLAS" in k)
        head.profile = other.profile = PROFILE.format(ray_files, secrets.token_hex(), kernels)
        study_file = write_study(head.home)
        other.run(f"mount -t tmpfs none {head.home}; test ! -e {study_file}")
        start_node(network, head, f"--head --node-ip-address {HEAD} --include-dashboard false")
        doomed = start_node(network, other, f"--address {HEAD}:6379 --node-ip-address {OTHER}")

        command = f"rarefed study study.toml --out out --seeds 12 --ray {HEAD}:6379"
        refused = head.attempt(f"unset RAY_AUTH_TOKEN; {command}")
        assert "Cannot join the Ray cluster" in refused.stderr, refused.stderr
        assert "Traceback" not in refused.stderr
        study = head.start(command)
        study.wait_for(" left", times=6)
        wait_until(lambda: is_training(doomed), 60)
        kill(doomed)
        assert "48/48" not in study.log
        assert study.process.wait(200) == 0, study.log

    assert len(read_rows(head.home / "out" / "runs.csv")) == 60
    local = load_study(study_file, Narrowing(seeds=12))
    for cell in {cell.key: cell for cell in lay_out(local, load_cases(local))}.values():
        here = perform(cell.order.to_bytes(), cell.case.parcel.content, "cpu")
        there = (head.home / "out" / "runs" / f"{cell.key}.json").read_bytes()
        assert untimed(here) == untimed(there)


def untimed(content):
    return Outcome.parse(content, "It", "an outcome").model_dump(exclude={"cpu_seconds"})


def test_runs_share_a_gpu_only_where_there_is_one_to_use():
    assert cluster.gpu_share(2, "auto", 4) == 0.25
    assert cluster.gpu_share(2, "cpu", 4) == cluster.gpu_share(0, "auto", 4) == 0
    with pytest.raises(RarefedError, match="has no GPU"):
        cluster.gpu_share(0, "cuda", 4)


def test_an_address_where_nothing_listens_is_refused_at_once():
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(RarefedError, match="No Ray cluster answers"):
            cluster.check_address(f"127.0.0.1:{ours.getsockname()[1]}")
