import re
import shutil
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from rarefed.cli import app
from rarefed_client.diagnosis import diagnose
from rarefed_client.policy import load_policy
from rarefed_common.bundle import Role, load_bundle, read_membership
from rarefed_common.certificates import from_pem, server_names_of
from rarefed_common.errors import RarefedError
from rarefed_common.job import load_job
from rarefed_common.job_fingerprint import fingerprint
from rarefed_lab.operator import Operator
from tests.consortia import copy_consortium, enrol, snapshot, without_proxies


@pytest.fixture(autouse=True)
def in_a_fresh_folder(tmp_path, monkeypatch):
    without_proxies(monkeypatch)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def consortium(tmp_path):
    return copy_consortium(tmp_path / "c")


@pytest.fixture
def server(consortium, tmp_path):
    """A real coordinator with its own copy of the bundle, as on another machine."""
    shutil.copytree(consortium / "coordinator", tmp_path / "far")
    command = [
        "-m",
        "rarefed",
        "server",
        "--bundle",
        "far",
        "--listen",
        "127.0.0.1:0",
        "--state",
        "state",
    ]
    with subprocess.Popen([sys.executable, *command], stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[-1] for line in process.stderr if "Listening on" in line)
        finally:
            process.terminate()


def rarefed(command):
    return CliRunner().invoke(app, command, catch_exceptions=False).stdout


def epoch_at(server, consortium):
    with Operator(consortium / "operator", server) as operator:
        return operator.status().epoch


def test_init_takes_repeated_and_comma_separated_names(tmp_path):
    said = rarefed(
        "init c --sites 'a, b' --sites d --server-name x.test,::1 --server-name 10.0.0.1"
    )
    coordinator = load_bundle(tmp_path / "c/coordinator", Role.COORDINATOR)
    assert server_names_of(from_pem(coordinator.certificate_pem)) == ("x.test", "::1", "10.0.0.1")
    assert coordinator.membership.sites == ("a", "b", "d")
    assert coordinator.membership.modulus.bit_length() == 3072
    assert "Authority fingerprint" in said


def test_enrolment_by_its_commands(consortium, tmp_path):
    asked = rarefed("enroll request --name west --bundle home --out request").split()[-1]
    approve = f"enroll approve request --authority c/authority --name west --fingerprint {asked}"
    before = snapshot(consortium)
    with pytest.raises(RarefedError, match="Give --out another path"):
        rarefed(f"{approve} --out c/authority/ledger.json")
    assert snapshot(consortium) == before
    authority = rarefed(f"{approve} --out answer --days 20").split()[-1]
    assert "bundle of west" in rarefed(
        f"enroll accept answer --bundle home --fingerprint {authority}"
    )
    assert "Renew it now" in next(diagnose(tmp_path / "home", None))


def test_revoke_fails_until_the_coordinator_confirms(consortium, server):
    revoke = "revoke north --authority c/authority"
    for rest, cause in [
        ("", "Give --bundle"),
        (f"--bundle c/south --server {server}", "whose role is site"),
        (f"--bundle c/operator --server {server.replace('127.0.0.1', '127.0.0.2')}", "refused the"),
    ]:
        with pytest.raises(RarefedError, match=f"NOT cut off yet: north.*{cause}"):
            rarefed(f"{revoke} {rest}")
    assert epoch_at(server, consortium) == 1
    assert "Cut off: north" in rarefed(f"{revoke} --bundle c/operator --server {server}")
    assert epoch_at(server, consortium) == read_membership(consortium / "authority").epoch == 2


def test_revoke_from_an_old_backup_does_not_claim_success(consortium, server, tmp_path):
    shutil.copytree(consortium / "authority", tmp_path / "backup")
    push = f"--bundle c/operator --server {server}"
    rarefed(f"revoke north --authority c/authority {push}")
    with pytest.raises(RarefedError, match=r"NOT cut off yet: south.*old copy"):
        rarefed(f"revoke south --authority backup {push}")


def test_an_operator_can_be_revoked_and_is_told(consortium, server, tmp_path):
    enrol(consortium, tmp_path / "second", "operator-2")
    rarefed(f"revoke operator --authority c/authority --bundle second --server {server}")
    assert "answers operator-2" in list(diagnose(tmp_path / "second", server))[-1]
    assert "answers north" in list(diagnose(consortium / "north", server))[-1]
    with pytest.raises(RarefedError, match=r"Refused: .*revoked"):
        list(diagnose(consortium / "operator", server))


def test_a_revoked_site_is_told_by_its_check(consortium, server):
    rarefed(f"revoke north --authority c/authority --bundle c/operator --server {server}")
    with pytest.raises(RarefedError, match=r"Refused: .*revoked"):
        list(diagnose(consortium / "north", server))


def test_approve_covers_the_job_with_its_overrides(tmp_path):
    job, policy = tmp_path / "job.toml", tmp_path / "policy.toml"
    job.write_text('[data]\nlabel = "y"\nclasses = ["no", "yes"]\nnumeric = ["age"]')
    policy.write_text("")
    said = rarefed("approve job.toml --policy policy.toml --set training.rounds=7")
    assert load_policy(policy).approved_jobs == (fingerprint(load_job(job, ["training.rounds=7"])),)
    assert re.search("without approval.*require_approval = true", said)
