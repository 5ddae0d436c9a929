import stat
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from rarefed_common import authority as authority_module
from rarefed_common import certificates
from rarefed_common.authority import check_site_name, create_consortium, open_authority
from rarefed_common.bundle import Role, load_bundle, read_membership
from rarefed_common.errors import RarefedError
from tests.consortia import SERVER_NAMES, SITES, copy_consortium, enrol, revoke, snapshot


@pytest.fixture
def consortium(tmp_path):
    return copy_consortium(tmp_path / "consortium")


def test_members_share_one_key_of_which_the_coordinator_has_the_modulus(consortium):
    coordinator = load_bundle(consortium / "coordinator", Role.COORDINATOR)
    key = load_bundle(consortium / "operator", Role.OPERATOR).keyring.newest
    assert (coordinator.membership.epoch, coordinator.membership.modulus) == (1, key.paillier.n)
    assert coordinator.membership.sites == tuple(sorted(SITES))
    for site in SITES:
        bundle = load_bundle(consortium / site, Role.SITE)
        assert (bundle.name, bundle.keyring.keys) == (site, [key])
    held = b"".join(snapshot(consortium / "coordinator").values())
    assert key.root.hex().encode() not in held
    assert key.paillier.p.prime.digits(16).encode() not in held


def test_every_file_with_a_secret_is_private_and_bundles_are_flat(tmp_path):
    create_consortium(tmp_path, ["a"], ["localhost"], key_bits=2048)
    files = snapshot(tmp_path)
    secret = [path for path, text in files.items() if b"PRIVATE KEY" in text or b'"root"' in text]
    assert len(secret) == 7
    assert {stat.S_IMODE(path.stat().st_mode) for path in secret} == {0o600}
    assert all(path.parent.parent == tmp_path for path in files)


def test_certificates_use_p256_are_backdated_and_name_every_address(consortium):
    pem = load_bundle(consortium / "coordinator", Role.COORDINATOR).certificate_pem
    coordinator = certificates.from_pem(pem)
    assert certificates.server_names_of(coordinator) == SERVER_NAMES
    for each in (coordinator, certificates.from_pem((consortium / "north/ca.pem").read_bytes())):
        assert isinstance(each.public_key().curve, ec.SECP256R1)
        slow_clock = datetime.now(UTC) - timedelta(hours=14)
        assert certificates.validity_problem(each, slow_clock) is None
        assert "Set the clock" in certificates.validity_problem(each, slow_clock - timedelta(2))


def test_an_authority_is_never_overwritten(consortium):
    before = snapshot(consortium)
    with pytest.raises(RarefedError, match="never overwritten"):
        create_consortium(consortium, ["other"], ["localhost"])
    assert snapshot(consortium) == before


def test_an_authority_made_at_the_same_moment_is_not_overwritten(tmp_path, monkeypatch):
    def rival_finishes_first(*arguments):
        (tmp_path / "authority").mkdir(exist_ok=True)
        (tmp_path / "authority/ca-key.pem").write_text("the rival's")
        write_bundle(*arguments)

    write_bundle = authority_module.write_bundle
    monkeypatch.setattr(authority_module, "write_bundle", rival_finishes_first)
    with pytest.raises(OSError, match="not empty"):
        create_consortium(tmp_path, ["a"], ["localhost"], key_bits=2048)
    assert snapshot(tmp_path) == {tmp_path / "authority/ca-key.pem": b"the rival's"}


def test_a_failure_leaves_nothing_half_made(tmp_path, monkeypatch):
    def disk_fills(path, target):
        if target.name == "operator":
            raise OSError("No space left on device")
        return rename(path, target)

    rename = Path.rename
    monkeypatch.setattr(Path, "rename", disk_fills)
    with pytest.raises(OSError, match="No space"):
        create_consortium(tmp_path / "new", ["a"], ["localhost"], key_bits=2048)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "name",
    [
        *("", ".hidden", "-a", "a/b", "../up", "a b", "a\n", "é", "a" * 65),
        *("authority", "Coordinator", "coordinator", "operator", "OPERATOR", "operator-2"),
    ],
)
def test_bad_and_reserved_site_names_are_refused(name):
    with pytest.raises(RarefedError, match="cannot be a"):
        check_site_name(name)


def test_names_at_the_edge_of_the_rule_get_certificates(tmp_path):
    names = ["a" * 64, "7", "St.Mary_s-2", "operators"]
    create_consortium(tmp_path, names, ["FL.Example.org", "fl.example.org"], key_bits=2048)
    assert [load_bundle(tmp_path / name, Role.SITE).name for name in names] == names


@pytest.mark.parametrize(
    ("sites", "hosts", "message"),
    [
        (["Oslo", "oslo"], ["localhost"], "same name"),
        (["a", "a"], ["localhost"], "same name"),
        ([f"s{i}" for i in range(1025)], ["localhost"], "at most 1024"),
        (["a"], [], "--server-name"),
        (["a"], ["fl.example.org:8443"], "without a port"),
        (["a"], ["https://fl.example.org"], "cannot be a server name"),
        (["a"], ["0.0.0.0"], "cannot be a server name"),
        (["a"], ["10.0.0.256"], "cannot be a server name"),
    ],
)
def test_bad_input_makes_nothing(tmp_path, sites, hosts, message):
    with pytest.raises(RarefedError, match=message):
        create_consortium(tmp_path / "new", sites, hosts)
    assert list(tmp_path.iterdir()) == []


def test_revoking_twice_starts_one_epoch(consortium):
    first = revoke(consortium, "north", "south")
    assert (first.serial, first.epoch, first.sites) == (2, 2, ("east",))
    assert first.modulus.bit_length() == 2048
    assert revoke(consortium, "north").signed == first.signed
    assert read_membership(consortium / "coordinator").signed == first.signed


@pytest.mark.parametrize(
    ("names", "message"),
    [(["north", "nroth"], "No member is called 'nroth'"), (["coordinator"], "cannot be revoked")],
)
def test_a_mistaken_revocation_changes_nothing(consortium, names, message):
    with pytest.raises(RarefedError, match=message):
        revoke(consortium, *names)
    assert read_membership(consortium / "authority").serial == 1


def test_a_crash_after_the_ledger_is_written_loses_no_revocation(consortium):
    stale = (consortium / "authority/membership.json").read_bytes()
    notice = revoke(consortium, "north")
    (consortium / "authority/membership.json").write_bytes(stale)
    with open_authority(consortium / "authority"):
        assert read_membership(consortium / "authority").signed == notice.signed


def test_simultaneous_commands_lose_no_change(consortium, tmp_path):
    names = [f"new{i}" for i in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: enrol(consortium, tmp_path / name, name), names))
    notice = read_membership(consortium / "authority")
    assert (notice.serial, set(notice.sites)) == (5, {*SITES, *names})


def test_a_bundle_is_not_an_authority(consortium):
    with pytest.raises(RarefedError, match="not an authority"), open_authority(consortium / "east"):
        pass
