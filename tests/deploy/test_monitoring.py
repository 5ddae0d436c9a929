"""The dashboard, the alert rules and their page, as files. test_live_demo.py runs the queries."""

import itertools
import json
import re

import yaml

from deploy.grafana import dashboard
from rarefed_client.metrics import SiteMetrics
from rarefed_proto.coordinator_pb2 import FederationStatus
from rarefed_server.metrics import StatusCollector
from tests.deploy.tools import DEPLOY, ROOT, run

PANELS = json.loads(dashboard.FILE.read_text(encoding="utf-8"))["panels"]
ALERTS = (DEPLOY / "prometheus/alerts.yml").read_text()


def metric_names():
    families = [*StatusCollector(FederationStatus).collect(), *SiteMetrics().registry.collect()]
    names = {family.name + "_total" * (family.type == "counter") for family in families}
    return {name for name in names if name.startswith("rarefed_")}


def test_the_committed_dashboard_is_the_generated_one():
    assert dashboard.FILE.read_text(encoding="utf-8") == dashboard.render()


def test_panels_tile_the_grid_without_overlap_or_gap():
    boxes = [panel["gridPos"] for panel in PANELS]
    cells = [
        cell
        for box in boxes
        for cell in itertools.product(
            range(box["x"], box["x"] + box["w"]), range(box["y"], box["y"] + box["h"])
        )
    ]
    height = max(box["y"] + box["h"] for box in boxes)
    assert sorted(cells) == list(itertools.product(range(24), range(height)))
    assert len({panel["id"] for panel in PANELS}) == len(PANELS)


def test_panels_are_standard_described_and_have_units():
    provisioned = (DEPLOY / "grafana/provisioning/datasources/prometheus.yml").read_text()
    (source,) = yaml.safe_load(provisioned)["datasources"]
    for panel in (panel for panel in PANELS if panel["type"] != "row"):
        assert panel["type"] in ("stat", "timeseries", "bargauge", "table")
        assert panel["description"]
        config, targets = panel["fieldConfig"], panel["targets"]
        if panel["type"] == "table":
            settings = [
                each["id"] for column in config["overrides"] for each in column["properties"]
            ]
            assert settings.count("unit") == len(targets)
        else:
            assert config["defaults"]["unit"]
        assert len({target["refId"] for target in targets}) == len(targets)
        for target in targets:
            assert target["datasource"]["uid"] == source["uid"]
            assert target["range"] == (panel["type"] == "timeseries") != target["instant"]


def test_queries_and_rules_name_only_metrics_that_exist():
    used = set(re.findall(r"rarefed_\w+", json.dumps(PANELS) + ALERTS))
    assert used
    assert used <= metric_names()


def test_the_page_lists_exactly_the_metrics_and_alerts():
    page = (ROOT / "docs/metrics.md").read_text(encoding="utf-8")
    assert set(re.findall(r"`(rarefed_\w+)`", page)) == metric_names()
    assert re.findall(r"\| `(Rarefed\w+)`", page) == re.findall(r"alert: (\w+)", ALERTS)


def test_prometheus_accepts_its_configuration():
    assert "6 rules found" in run(
        "promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml"
    )


def test_every_alert_fires_when_it_should_and_not_before():
    cases = ROOT / "tests/deploy/alerts.test.yml"
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == set(
        re.findall(r"alert: (\w+)", ALERTS)
    )
    run("promtool", "test", "rules", cases)
