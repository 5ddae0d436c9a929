"""The compose demo's operator on real daemons, and the dashboard's queries on what they report."""

import json
import math
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace

import pytest
import yaml

from deploy.grafana import dashboard
from rarefed_lab.compose.jobs import finish_demo
from rarefed_lab.demo import METHODS
from rarefed_proto.coordinator_pb2 import JobStatus
from tests.deploy.tools import DEPLOY, tool
from tests.process_federation import ProcessFederation, free_address, wait_until

PANELS = [p for p in json.loads(dashboard.FILE.read_text("utf-8"))["panels"] if p["type"] != "row"]
SETTINGS = ["training.rounds=5", "convergence.tolerance=1", "convergence.rounds=3"]
SITES = ("alder", "birch", "cedar")


@contextmanager
def started(command, log):
    with log.open("ab") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


class Prometheus:
    def __init__(self, folder, target):
        self._address, config = free_address(), folder / "prometheus.yml"
        settings = {
            "global": {"scrape_interval": "200ms", "evaluation_interval": "1s"},
            "rule_files": [str(DEPLOY / "prometheus/alerts.yml")],
            "scrape_configs": [{"job_name": "any", "static_configs": [{"targets": [target]}]}],
        }
        config.write_text(yaml.safe_dump(settings))
        self.command = [
            tool("prometheus"),
            f"--config.file={config}",
            f"--storage.tsdb.path={folder / 'tsdb'}",
            f"--web.listen-address={self._address}",
        ]

    def get(self, endpoint, **parameters):
        url = f"http://{self._address}/api/v1/{endpoint}?{urllib.parse.urlencode(parameters)}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(url, timeout=30) as reply:
            return json.load(reply)["data"]

    def moment_of(self, condition):
        """Wait until the PromQL `condition` holds, and return a time at which it did."""

        def holds():
            time.sleep(0.1)
            with suppress(OSError):  # still starting
                return self.get("query", query=condition)["result"]

        return wait_until(holds, 120)[0]["value"][0]

    def series(self, target, moment):
        if target["instant"]:
            return self.get("query", query=target["expr"], time=moment)["result"]
        span = {"start": moment - 60, "end": moment, "step": 1}
        return self.get("query_range", query=target["expr"], **span)["result"]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The operator is killed in its first job, and comes back while the coordinator is away."""
    folder = tmp_path_factory.mktemp("demo")
    out, log = folder / "out", folder / "operator.log"
    out.mkdir()
    with ExitStack() as stack:
        federation = stack.enter_context(ProcessFederation(folder, SITES))
        prometheus = Prometheus(folder, federation.metrics)
        stack.enter_context(started(prometheus.command, folder / "prometheus.log"))
        federation.start_coordinator()
        for site in SITES:
            federation.start_site(site, "--share-scores")
        operate = operator_command(federation, out)
        prometheus.moment_of("rarefed_sites_connected == 3")
        with started([*operate, "federation.pause_seconds=1"], log):
            during = prometheus.moment_of(
                'rarefed_job_loss_change and on (job_id) rarefed_job_state{state="running"} == 1'
            )
            federation.kill("coordinator")
        with started(operate, log):
            wait_until(lambda: "Trying again" in log.read_text())
            federation.start_coordinator()
            wait_until(lambda: (out / "summary.txt").exists() or (folder / "failed").exists(), 200)
        assert (out / "summary.txt").exists(), log.read_text()
        after = prometheus.moment_of('sum(rarefed_job_state{state="finished"}) == 4')
        moments = {"during": during, "after": after}
        yield SimpleNamespace(federation=federation, prometheus=prometheus, out=out, at=moments)


def operator_command(federation, out):
    return [
        *(sys.executable, "-m", "rarefed_lab.compose", "operate", federation.job_file, out),
        *("--bundle", federation.bundles / "operator", "--server", federation.address),
        *("--dashboard", "http://dashboard", "--failure-flag", out.parent / "failed", *SETTINGS),
    ]


def shown(demo, title, moment):
    """What each of a panel's queries returns, as (labels, value) pairs."""
    (panel,) = (
        panel
        for panel in PANELS
        if panel["title"].startswith(title + ":") or panel["title"] == title
    )
    answers = (demo.prometheus.series(target, demo.at[moment]) for target in panel["targets"])
    return [[(row["metric"], last_value(row)) for row in answer] for answer in answers]


def last_value(row):
    return float((row.get("value") or row["values"][-1])[1])


def test_each_job_runs_once_in_spite_of_both_restarts(demo):
    jobs = demo.federation.operator.status().jobs
    assert [(job.name, job.state) for job in jobs] == [(m, JobStatus.FINISHED) for m in METHODS]
    for method in METHODS:
        result = json.loads((demo.out / method / "result.json").read_text())
        assert [row["round"] for row in result["rounds"]] == [1, 2, 3, 4, 5]
    assert (demo.out / "report.html").exists()


def test_a_finished_demo_needs_no_coordinator_and_writes_nothing(demo):
    before = {path: path.stat().st_mtime_ns for path in demo.out.rglob("*")}
    bundle = demo.federation.bundles / "operator"
    summary = finish_demo(demo.federation.job_file, SETTINGS, bundle, free_address(), demo.out)
    assert all(method in summary for method in METHODS)
    assert {path: path.stat().st_mtime_ns for path in demo.out.rglob("*")} == before


def test_a_bad_setting_is_named_and_raises_the_flag(demo, tmp_path):
    command, log = operator_command(demo.federation, tmp_path / "out"), tmp_path / "log"
    with started([*command, "training.rounds=0"], log) as process:
        wait_until(lambda: "restart operator" in log.read_text())
        assert process.poll() is None
    assert "training.rounds" in log.read_text()
    assert (tmp_path / "failed").exists()


@pytest.mark.parametrize("moment", ["during", "after"])
@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_returns_data(demo, panel, moment):
    for target, rows in zip(panel["targets"], shown(demo, panel["title"], moment), strict=True):
        assert rows, target["expr"]
        assert panel["type"] != "stat" or len(rows) == 1
        for labels, value in rows:
            assert math.isfinite(value)
            assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= labels.keys()


@pytest.mark.parametrize("title", ["Jobs", "Hospitals"])
def test_a_table_s_columns_have_the_same_rows(demo, title):
    """Otherwise Grafana's merge would show a job or a hospital twice."""
    first, *others = (
        sorted(sorted(labels.items()) for labels, _ in rows) for rows in shown(demo, title, "after")
    )
    assert len(first) == len(METHODS if title == "Jobs" else SITES)
    assert all(rows == first for rows in others)


@pytest.mark.parametrize(
    ("moment", "job", "state"), [("during", "none", "running"), ("after", "hybrid", "finished")]
)
def test_the_top_row_follows_the_current_job(demo, moment, job, state):
    assert shown(demo, "Job", moment)[0][0][0]["job_name"] == job
    assert shown(demo, "State", moment)[0][0][0]["state"] == state
    assert shown(demo, "Hospitals up", moment)[0][0][1] == len(SITES)
    assert shown(demo, "Alerts", moment)[0][0][0]["alertname"] == "none"


@pytest.mark.parametrize("title", ["FLCR", "CEI"])
def test_the_dashboard_agrees_with_the_exported_results(demo, title):
    (rows,) = shown(demo, title, "after")
    results = {m: json.loads((demo.out / m / "result.json").read_text()) for m in METHODS}
    expected = {method: result[title.lower()] for method, result in results.items()}
    assert {labels["job_name"]: value for labels, value in rows} == pytest.approx(expected)


def test_the_rules_evaluate_on_real_series(demo):
    (group,) = demo.prometheus.get("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
