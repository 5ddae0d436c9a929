"""The compose files, as Compose itself reads them. No container is started."""

import json
import re
import tomllib

import pytest
import yaml
from typer.main import get_command

from rarefed.cli import app
from tests.deploy.test_volumes import HOSPITALS, MEMBERS
from tests.deploy.tools import DEPLOY, ROOT, run

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def read_services(*files):
    options = [f"--file={name}" for name in ("docker-compose.yml", *files)]
    return json.loads(run("docker-compose", *options, "config", "--format=json"))["services"]


@pytest.fixture(scope="module")
def services():
    return read_services()


def test_every_container_is_confined(services):
    dockerfile = (DEPLOY / "Dockerfile").read_text()
    assert re.findall(r"^USER (.+)", dockerfile, re.MULTILINE) == ["10001:10001"]
    for name, service in services.items():
        assert service["read_only"] and service["cap_drop"] == ["ALL"], name
        assert ("user" in service) != service["image"].startswith("rarefed:"), name
        assert not re.match(r"(0|root)\b", service.get("user", "")), name
        assert ("healthcheck" in service) == (name != "setup")
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))


def test_only_setup_sees_another_s_volume(services):
    users = {}
    for name, service in services.items():
        for mount in service["volumes"]:
            if mount["type"] == "volume":
                users.setdefault(mount["source"], set()).add(name)
            else:
                assert mount["read_only"] and mount["source"].startswith(str(DEPLOY))
    assert users == {
        **{name: {name, "setup"} for name in MEMBERS},
        "authority": {"setup"},
        "results": {"operator"},
        "prometheus": {"prometheus"},
        "grafana": {"grafana"},
    }
    assert services["setup"]["network_mode"] == "none"


def test_images_are_pinned_to_this_release_and_to_the_dashboard_s_grafana(services):
    images = {service["image"] for service in services.values()}
    assert all(re.search(r":v?\d+\.\d+\.\d+$", image) for image in images)
    (sdk,) = (line for line in PROJECT["optional-dependencies"]["dev"] if "grafana" in line)
    assert {f"rarefed:{PROJECT['version']}", f"grafana/grafana:{sdk.split('!')[1]}"} <= images


def test_grafana_has_no_account_and_opens_on_the_dashboard(services):
    settings = services["grafana"]["environment"]
    assert settings["GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION"] == "true"
    assert settings["GF_AUTH_ANONYMOUS_ORG_ROLE"] == "Viewer"
    home = settings["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"]
    (mount,) = (m for m in services["grafana"]["volumes"] if home.startswith(m["target"]))
    assert (ROOT / home.replace(mount["target"], mount["source"])).is_file()


def test_the_daemons_accept_their_commands(services):
    for name in ("coordinator", *HOSPITALS):
        daemon, *arguments = services[name]["command"]
        command = get_command(app).commands[daemon]
        with pytest.MonkeyPatch.context() as patch:
            for variable, value in services[name].get("environment", {}).items():
                patch.setenv(variable, value)
            assert command.make_context(daemon, arguments).params["metrics"] == "0.0.0.0:9100"


def test_prometheus_scrapes_every_daemon():
    jobs = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    targets = [target for job in jobs for target in job["static_configs"][0]["targets"]]
    assert targets == [f"{name}:9100" for name in ("coordinator", *HOSPITALS)]


def test_the_gpu_file_changes_the_image_and_gives_only_hospitals_a_gpu():
    services = read_services("docker-compose.gpu.yml")
    assert services["setup"]["build"]["args"] == {"TORCH_INDEX": ""}
    images = {services[name]["image"] for name in ("setup", *MEMBERS)}
    assert images == {f"rarefed:{PROJECT['version']}-cuda"}
    assert [name for name in services if "deploy" in services[name]] == HOSPITALS
