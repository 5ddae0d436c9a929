"""Follow docs/separate-machines.md, command by command, across network namespaces."""

import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

from rarefed_common.bundle import Role, load_bundle
from tests import connect_proxy
from tests.namespaces import Network, why_unavailable

GUIDE = Path(__file__).parents[2] / "docs" / "separate-machines.md"
HOSPITALS = ("north", "south", "east", "west")
BEHIND_PROXY = "east"
COORDINATOR = {"fl.example.org": "192.0.2.10"}
JOB = """\
name = "mortality"
[data]
label = "died"
classes = ["no", "yes"]
numeric = ["age", "creatinine"]
categorical = { sex = ["f", "m"] }
[training]
rounds = 3
"""


class Guide:
    """The guide's code blocks by section, up to where it turns to systemd and Docker."""

    def __init__(self):
        text = GUIDE.read_text().partition("\n## Run as a service")[0]
        self.unread = {
            section.partition("\n")[0]: re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)
            for section in text.split("\n## ")[1:]
        }

    def section(self, title, *machines):
        """Its blocks, which must be headed for these machines."""
        blocks = self.unread.pop(title)
        if not machines:
            return blocks
        assert [re.match(r"# (\w+)", block)[1] for block in blocks] == list(machines)
        return [block.partition("\n")[2] for block in blocks]


@pytest.fixture
def machines(tmp_path):
    if reason := why_unavailable():
        pytest.skip(reason)
    with Network(tmp_path) as network:
        outside, inside = network.switch("outside"), network.switch("inside")
        names = ["coordinator", "administrator", "proxy", *HOSPITALS]
        names.remove(BEHIND_PROXY)
        made = {
            name: network.plug(network.machine(name, COORDINATOR), outside, f"192.0.2.{number}")
            for number, name in enumerate(names, start=10)
        }
        network.plug(made["proxy"], inside, "10.9.0.1")
        walled_in = network.machine(BEHIND_PROXY, {"proxy.example.org": "10.9.0.1"})
        made[BEHIND_PROXY] = network.plug(walled_in, inside, "10.9.0.2")
        route = "fl.example.org:8443=fl.example.org:8443"
        made["proxy"].start(f"{sys.executable} {connect_proxy.__file__} 10.9.0.1:3128 {route}")
        yield made


def write_patients(path, seed):
    rng = np.random.default_rng(seed)
    age, creatinine = rng.normal(65, 12, 400), rng.lognormal(0, 0.4, 400)
    died = rng.logistic(size=400) < (age - 65) / 8 + creatinine - 3
    rows = zip(
        np.where(died, "yes", "no"), age, rng.choice(["f", "m"], 400), creatinine, strict=True
    )
    lines = ["died,age,sex,creatinine", *(",".join(map(str, row)) for row in rows)]
    path.write_text("\n".join(lines))


def enrol(blocks, name, hospital, administrator):
    """Mail carries the files, and a telephone call the fingerprints."""
    request, approve, accept = (block.replace("north", name) for block in blocks)
    heard = re.search(r"Request fingerprint: (\S+)", hospital.run(request))[1]
    shutil.copy(hospital.home / f"{name}.request", administrator.home)
    said = administrator.run(approve.replace("REQUEST_FINGERPRINT", heard))
    heard = re.search(r"Authority fingerprint: (\S+)", said)[1]
    shutil.copy(administrator.home / f"{name}.answer", hospital.home)
    hospital.run(accept.replace("AUTHORITY_FINGERPRINT", heard))


def failure(machine, command):
    done = machine.attempt(command)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    return done.stderr


def trained_by(administrator):
    result = json.loads((administrator.home / "results/result.json").read_text())
    shutil.rmtree(administrator.home / "results")
    assert result["metrics"]["auc"] > 0.7
    return {site for round_ in result["rounds"] for site in round_["sites"]}


def test_the_guide_works_as_written(machines):
    guide, administrator = Guide(), machines["administrator"]
    hospitals = {name: machines[name] for name in HOSPITALS}

    [init] = guide.section("Create the consortium", "administrator")
    administrator.run(init)
    bundle = administrator.home / "consortium/coordinator"
    shutil.copytree(bundle, machines["coordinator"].home / "coordinator")
    [serve] = guide.section("Start the coordinator", "coordinator")
    coordinator = machines["coordinator"].start(serve)

    enrolment = guide.section("Enrol a hospital", "hospital", "administrator", "hospital")
    [policy] = guide.section("Set the hospital's policy")
    use_proxy, check, connect = guide.section("Connect the hospital", *["hospital"] * 3)
    approve, submit, status = guide.section("Run a job", "hospital", *["administrator"] * 2)
    daemons = {}
    for seed, (name, hospital) in enumerate(hospitals.items()):
        enrol(enrolment, name, hospital, administrator)
        (hospital.home / "policy.toml").write_text(policy)
        write_patients(hospital.home / "patients.csv", seed)
        coordinator.wait_for("Listening")
        if name == BEHIND_PROXY:
            assert "DNS: this machine cannot resolve" in failure(hospital, check)
            assert "Firewall: " in failure(hospital, check.replace("fl.example.org", "192.0.2.10"))
            hospital.profile = use_proxy
        assert ("Proxy: " in hospital.run(check)) == (name == BEHIND_PROXY)
        daemons[name] = hospital.start(connect)

    for machine in (administrator, *hospitals.values()):
        (machine.home / "job.toml").write_text(JOB)
    for name, hospital in hospitals.items():
        hospital.run(approve)
        daemons[name].wait_for("Connected")
    administrator.run(submit)
    assert trained_by(administrator) == set(HOSPITALS)

    def expiry_of_north():
        return json.loads(administrator.run(f"{status.strip()} --json"))["certificate_expiry"][
            "north"
        ]

    renewal = guide.section("Renew a certificate", "hospital", "administrator", "hospital")
    before = expiry_of_north()
    enrol(renewal, "north", hospitals["north"], administrator)
    renewed = load_bundle(hospitals["north"].home / "bundle", Role.SITE).expires.timestamp()
    assert coordinator.stop() == 0
    coordinator = machines["coordinator"].start(serve)
    for name in HOSPITALS:
        coordinator.wait_for(f"{name} connected")
    assert before < expiry_of_north() == renewed

    [revoke] = guide.section("Revoke a member", "administrator")
    assert "Cut off: west" in administrator.run(revoke)
    coordinator.wait_for("west disconnected")
    daemons["west"].wait_for("revoked")
    remaining = set(HOSPITALS) - {"west"}
    for name in remaining:
        daemons[name].wait_for("Moved to key epoch 2")
        assert f"{name} disconnected" not in coordinator.log
    assert "epoch 2" not in daemons["west"].log
    assert "3 of 3 sites connected, key epoch 2" in administrator.run(status)

    # This job is new to the hospitals, so each approves the copy that its daemon wrote.
    (administrator.home / "job.toml").write_text(JOB.replace("mortality", "second"))
    submitted = administrator.start(submit)
    for name in remaining:
        daemons[name].wait_for("awaits this site's approval")
        hospitals[name].run(approve.replace("job.toml", "state/jobs/*second*/job.toml"))
    assert submitted.process.wait(60) == 0, submitted.log
    assert trained_by(administrator) == remaining

    assert guide.unread == {}
