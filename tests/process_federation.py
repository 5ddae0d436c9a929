"""A coordinator and sites as real processes, started and stopped one by one."""

import socket
import subprocess
import sys
import time
import urllib.request

import numpy as np
import pandas as pd
from prometheus_client.parser import text_string_to_metric_families

from rarefed_common.authority import create_consortium
from rarefed_common.wire import has_ended
from rarefed_lab.operator import Operator
from rarefed_lab.processes import Daemon
from rarefed_proto.coordinator_pb2 import JobStatus

JOB = """
[data]
label = "died"
classes = ["0", "1"]
numeric = ["age", "lactate"]
categorical = { ward = ["icu", "general"] }
"""


def write_site(path, seed, rows=300):
    rng = np.random.default_rng(seed)
    age, lactate = rng.normal(60 + seed, 12, rows), rng.lognormal(0.5, 0.6, rows)
    ward = rng.choice(["icu", "general"], rows)
    logit = (age - 60) / 15 + lactate / 2 + (ward == "icu") - 4
    died = (rng.random(rows) < 1 / (1 + np.exp(-logit))).astype(int)
    pd.DataFrame({"age": age, "lactate": lactate, "ward": ward, "died": died}).to_csv(
        path, index=False
    )
    return path


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


def rarefed(*arguments, encoding="utf-8", **options):
    command = [sys.executable, "-P", "-m", "rarefed", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding=encoding, timeout=120, **options)


def scrape(address):
    """Samples as {name: [(labels, value)]}."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"http://{address}/metrics", timeout=10) as reply:
        families = text_string_to_metric_families(reply.read().decode())
    samples = {}
    for sample in (sample for family in families for sample in family.samples):
        samples.setdefault(sample.name, []).append((sample.labels, sample.value))
    return samples


class ProcessFederation:
    def __init__(self, folder, sites=("alder", "birch", "cedar", "elm")):
        self.folder, self.sites, self.daemons = folder, list(sites), {}
        self.address, self.metrics = free_address(), free_address()
        self.bundles = folder / "bundles"
        create_consortium(self.bundles, self.sites, ["127.0.0.1"])
        self.data = {s: write_site(folder / f"{s}.csv", seed) for seed, s in enumerate(self.sites)}
        self.job_file = folder / "job.toml"
        self.job_file.write_text(JOB)
        self.operator = Operator(self.bundles / "operator", self.address)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for name in list(self.daemons):
            self.kill(name)
        self.operator.__exit__(*error)

    def start_coordinator(self):
        daemon = self._start(
            "coordinator", "server", "--listen", self.address, "--metrics", self.metrics
        )
        daemon.await_log("Listening on")
        self.operator.wait_for_coordinator()

    def start_site(self, site, *options):
        return self._start(
            site, "client", "--server", self.address, "--data", self.data[site], *options
        )

    def start_all(self):
        for site in self.sites:
            self.start_site(site)
        self.start_coordinator()
        self.wait_for_sites()

    def finish(self, job_id, seconds=90):
        wait_until(lambda: time.sleep(0.1) or has_ended(self.job(job_id)), seconds)
        assert self.job(job_id).state == JobStatus.FINISHED, self.job(job_id).message
        return self.operator.export(job_id)

    def kill(self, name):
        self.daemons.pop(name).kill()

    def wait_for_sites(self):
        wait_until(lambda: all(site.connected for site in self.operator.status().sites))

    def job(self, job_id):
        return next(job for job in self.operator.status().jobs if job.id == job_id)

    def command(self, *arguments, bundle="operator"):
        return rarefed(*arguments, "--bundle", self.bundles / bundle, "--server", self.address)

    def _start(self, name, command, *arguments):
        own = "--bundle", self.bundles / name, "--state", self.folder / "state" / name
        self.daemons[name] = Daemon(name, [command, *own, *arguments], self.folder / f"{name}.log")
        return self.daemons[name]
