import json
import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_common.bundle import Role, load_bundle
from rarefed_common.certificates import identify
from rarefed_common.enrolment import make_request
from rarefed_common.errors import IntegrityError, RarefedError
from tests.consortia import EXPIRED, copy_consortium, reissue, snapshot

FILES = ["bundle.json", "ca.pem", "federation-keys.json", "identity.pem", "membership.json"]


@pytest.fixture
def consortium(tmp_path):
    return copy_consortium(tmp_path / "consortium")


def test_identity_and_role_come_from_the_certificate_not_the_folder(consortium, tmp_path):
    disguised = (consortium / "north").rename(tmp_path / "operator")
    bundle = load_bundle(disguised, Role.SITE)
    assert (bundle.name, bundle.role) == ("north", Role.SITE)
    assert identify(bundle.certificate_pem) == bundle.identity
    with pytest.raises(RarefedError, match="whose role is site"):
        load_bundle(disguised, Role.OPERATOR)
    with pytest.raises(IntegrityError):
        identify(bundle.ca_pem)


def test_loading_writes_nothing_and_shows_no_secret(consortium):
    before = snapshot(consortium)
    bundle = load_bundle(consortium / "north", Role.SITE)
    assert snapshot(consortium) == before
    assert sorted(path.name for path in (consortium / "north").iterdir()) == FILES
    assert "PRIVATE" not in repr(bundle)


def test_the_coordinator_has_no_keyring(consortium):
    with pytest.raises(RarefedError, match="no federation key"):
        _ = load_bundle(consortium / "coordinator", Role.COORDINATOR).keyring


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("harm", ["delete", "truncate", "foreign"])
def test_a_harmed_file_is_named(consortium, tmp_path, name, harm):
    path = consortium / "north" / name
    if harm == "delete":
        path.unlink()
    elif harm == "truncate" or name == "bundle.json":
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    else:
        shutil.copy(copy_consortium(tmp_path / "foreign", "foreign") / "north" / name, path)
    with pytest.raises(RarefedError, match=name):
        load_bundle(consortium / "north", Role.SITE)


@pytest.mark.parametrize("name", [name for name in FILES if name.endswith(".json")])
def test_an_unknown_format_is_refused_by_name(consortium, name):
    path = consortium / "north" / name
    path.write_text(json.dumps({**json.loads(path.read_text()), "format": 7}))
    with pytest.raises(RarefedError, match="has format 7"):
        load_bundle(consortium / "north", Role.SITE)


def test_a_key_filed_under_the_wrong_epoch_is_refused(consortium):
    path = consortium / "north/federation-keys.json"
    path.write_text(path.read_text().replace('"epoch": 1', '"epoch": 2'))
    with pytest.raises(RarefedError, match="damaged"):
        load_bundle(consortium / "north", Role.SITE)


def test_an_expired_certificate_is_refused_before_dialling(consortium):
    reissue(consortium, "north", EXPIRED)
    with pytest.raises(RarefedError, match=r"expired on .* enroll request"):
        load_bundle(consortium / "north", Role.SITE)


def test_another_members_certificate_does_not_fit_the_key(consortium):
    north, south = (load_bundle(consortium / name, Role.SITE) for name in ("north", "south"))
    (consortium / "north/identity.pem").write_bytes(south.certificate_pem + north.key_pem)
    with pytest.raises(RarefedError, match="does not match the private key"):
        load_bundle(consortium / "north", Role.SITE)


@pytest.mark.parametrize("hiding_place", ["notes.txt", ".hidden", "old/backup.bak"])
@pytest.mark.parametrize(
    ("secret", "message"),
    [
        ("north/federation-keys.json", "a federation key"),
        ("authority/ledger.json", "a federation key"),
        ("authority/ca-key.pem", "authority's private key"),
        ("operator/identity.pem", "a member's private key"),
    ],
)
def test_a_coordinator_with_a_secret_is_refused(consortium, secret, message, hiding_place):
    (consortium / "coordinator/old").mkdir()
    shutil.copy(consortium / secret, consortium / "coordinator" / hiding_place)
    with pytest.raises(RarefedError, match=f"{hiding_place} holds .*{message}"):
        load_bundle(consortium / "coordinator", Role.COORDINATOR)


def test_a_coordinator_with_a_bare_federation_key_is_refused(consortium, federation_key):
    (consortium / "coordinator/x").write_bytes(federation_key.to_bytes())
    with pytest.raises(RarefedError, match="a federation key"):
        load_bundle(consortium / "coordinator", Role.COORDINATOR)


def test_a_coordinator_that_awaits_its_renewal_still_loads(consortium):
    make_request(consortium / "coordinator", None)
    assert load_bundle(consortium / "coordinator", Role.COORDINATOR).name == "coordinator"


@pytest.mark.parametrize("name", ["coordinator", "north"])
def test_a_bundle_mounted_as_a_kubernetes_secret_loads(consortium, tmp_path, name):
    mount = tmp_path / "mount"
    shutil.copytree(consortium / name, mount / "..2027_01_01")
    (mount / "..data").symlink_to("..2027_01_01")
    for path in (consortium / name).iterdir():
        (mount / path.name).symlink_to(f"..data/{path.name}")
    assert load_bundle(mount, None).name == name


def test_a_bundle_that_passed_through_windows_loads_the_same(consortium):
    clean = load_bundle(consortium / "north", Role.SITE)
    for path, content in snapshot(consortium / "north").items():
        path.write_bytes(content.replace(b"\n", b"\r\n"))
    mangled = load_bundle(consortium / "north", Role.SITE)
    assert (mangled.key_pem, mangled.membership) == (clean.key_pem, clean.membership)


def test_damage_gives_a_clear_error_or_the_same_bundle(consortium):
    clean = load_bundle(consortium / "north", Role.SITE)
    files = snapshot(consortium / "north")

    @settings(max_examples=300)
    @given(st.sampled_from(sorted(files)), st.randoms(use_true_random=True), st.integers(0, 127))
    def check(path, rng, byte):
        at = rng.randrange(len(files[path]))
        path.write_bytes(files[path][:at] + bytes([byte]) + files[path][at + 1 :])
        try:
            with suppress(RarefedError):
                loaded = load_bundle(consortium / "north", Role.SITE)
                assert (loaded.identity, loaded.membership) == (clean.identity, clean.membership)
                assert (loaded.ca_pem, loaded.keyring.keys) == (clean.ca_pem, clean.keyring.keys)
        finally:
            path.write_bytes(files[path])

    check()
