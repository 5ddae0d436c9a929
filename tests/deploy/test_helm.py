"""The chart, rendered. No pod is started."""

import tomllib

import pytest
import yaml
from typer.main import get_command

from rarefed.cli import app
from rarefed_common.authority import create_consortium
from rarefed_common.bundle import load_bundle
from tests.deploy.tools import DEPLOY, ROOT, run

CHART = DEPLOY / "helm/rarefed"
POLICY = '# "quoted": yes\nmin_cohort = 5\n'
COORDINATOR = {"image": {"repository": "registry.example.org/rarefed"}}
SITE = {"server": "fl.example.org:8443", "data": {"claim": "patients"}}
HOSPITAL = {**COORDINATOR, "role": "hospital", "hospital": SITE}
EXTRAS = {
    "image": {**COORDINATOR["image"], "tag": "0.1.0-cuda", "pullSecrets": ["registry"]},
    "bundleSecret": "keys",
    "persistence": {"storageClass": "fast"},
    "serviceMonitor": {"enabled": True, "labels": {"release": "monitoring"}},
    "env": [{"name": "https_proxy", "value": "http://proxy.example.org:3128"}],
    "resources": {"limits": {"nvidia.com/gpu": 1}},
    "tolerations": [{"key": "gpu", "operator": "Exists"}],
}
RELEASES = {
    "coordinator": COORDINATOR,
    "hospital": HOSPITAL,
    "full coordinator": {**EXTRAS, "coordinator": {"service": {"type": "LoadBalancer"}}},
    "full hospital": {
        **HOSPITAL,
        **EXTRAS,
        "hospital": {
            **SITE,
            "data": {"claim": "patients", "path": "icu stays.csv", "groups": [2000]},
            "policy": POLICY,
            "shareScores": True,
            "threads": 4,
        },
    },
}


def helm(folder, values, *command, status=0):
    (folder / "values.yaml").write_text(yaml.safe_dump(values))
    return run("helm", *command, CHART, "--values", folder / "values.yaml", status=status)


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("helm")
    return {
        name: list(yaml.safe_load_all(helm(folder, values, "template", "north")))
        for name, values in RELEASES.items()
    }


def of_kind(kind, objects):
    return [each for each in objects if each["kind"] == kind]


def pod_of(objects):
    (workload,) = of_kind("StatefulSet", objects)
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize("release", RELEASES)
def test_helm_lint(release, tmp_path):
    helm(tmp_path, RELEASES[release], "lint", "--strict")


def test_every_built_in_object_fits_the_strict_schema(rendered, tmp_path):
    objects = [o for each in rendered.values() for o in each if o["kind"] != "ServiceMonitor"]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
    report = run("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count(" passed ") == len(objects)


@pytest.mark.parametrize("release", RELEASES)
def test_pods_meet_the_restricted_profile(rendered, release):
    pod = pod_of(rendered[release])
    (container,) = pod["containers"]
    assert pod["securityContext"]["runAsNonRoot"] and pod["securityContext"]["runAsUser"] != 0
    assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
    assert container["securityContext"] == {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }
    assert not [
        key for port in [pod, *container["ports"]] for key in port if key.startswith("host")
    ]
    allowed = {"name", "secret", "emptyDir", "configMap", "persistentVolumeClaim"}
    assert all(volume.keys() <= allowed for volume in pod["volumes"])


@pytest.mark.parametrize("release", RELEASES)
def test_the_daemon_accepts_its_arguments_and_every_path_is_mounted(rendered, release):
    pod = pod_of(rendered[release])
    (container,) = pod["containers"]
    daemon, *arguments = container["args"]
    options = get_command(app).commands[daemon].make_context(daemon, arguments).params
    paths = [options.get(name) for name in ("bundle", "state", "data", "policy")]
    mounts = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    assert {"/" + str(path).split("/")[1] for path in paths if path} == mounts.keys() - {"/tmp"}
    assert set(mounts.values()) == {"state", *(volume["name"] for volume in pod["volumes"])}
    assert options.get("share_scores", False) == (release == "full hospital")


def test_metrics_are_monitored_but_never_exposed(rendered):
    objects = rendered["full coordinator"]
    services = {s["spec"].get("type", "headless"): s for s in of_kind("Service", objects)}
    assert [port["targetPort"] for port in services["LoadBalancer"]["spec"]["ports"]] == ["grpc"]
    (monitor,) = of_kind("ServiceMonitor", objects)
    headless = services["headless"]
    assert (
        monitor["spec"]["selector"]["matchLabels"].items() <= headless["metadata"]["labels"].items()
    )
    assert monitor["spec"]["endpoints"][0]["port"] == headless["spec"]["ports"][0]["name"]
    assert not of_kind("ServiceMonitor", rendered["coordinator"])


def test_the_policy_arrives_unchanged(rendered):
    (policy,) = of_kind("ConfigMap", rendered["full hospital"])
    assert policy["data"] == {"policy.toml": POLICY}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({}, "image.repository"),
        ({**HOSPITAL, "hospital": {"data": SITE["data"]}}, "hospital.server"),
        ({**HOSPITAL, "hospital": {"server": SITE["server"]}}, "hospital.data.claim"),
        ({**HOSPITAL, "hospital": {**SITE, "polcy": POLICY}}, "polcy"),
        ({**COORDINATOR, "role": "site"}, "role"),
    ],
)
def test_a_missing_or_misspelt_value_is_named(values, named, tmp_path):
    assert named in helm(tmp_path, values, "template", "north", status=1)


def test_the_chart_is_of_this_release():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version


@pytest.mark.parametrize("member", ["coordinator", "north"])
def test_a_bundle_loads_when_laid_out_as_the_kubelet_mounts_a_secret(member, tmp_path):
    create_consortium(tmp_path / "consortium", ["north"], ["fl.example.org"], key_bits=2048)
    mount = tmp_path / "bundle"
    mount.mkdir()
    files = (tmp_path / "consortium" / member).rename(mount / "..2026_01_01")
    (mount / "..data").symlink_to(files.name)
    for path in files.iterdir():
        path.chmod(0o440)
        (mount / path.name).symlink_to(f"..data/{path.name}")
    assert load_bundle(mount, None).name == member
