import itertools
import os
import stat
from datetime import timedelta

import pytest

from rarefed_common import authority as authority_module
from rarefed_common import bundle as bundle_module
from rarefed_common import certificates
from rarefed_common.bundle import Role, load_bundle, read_membership
from rarefed_common.enrolment import Answer, Request, accept_answer, approve_request, make_request
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.files import write_atomically
from tests.consortia import (
    EXPIRED,
    SERVER_NAMES,
    SITES,
    answer_for,
    copy_consortium,
    enrol,
    fingerprint_of,
    reissue,
    revoke,
    snapshot,
)


@pytest.fixture
def consortium(tmp_path):
    return copy_consortium(tmp_path / "consortium")


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def approve(consortium, request):
    return approve_request(consortium / "authority", request, request.name, request.fingerprint)


def test_a_new_site_gets_the_key_and_no_secret_travels_in_the_clear(consortium, home):
    others = [snapshot(consortium / name) for name in (*SITES, "operator", "coordinator")]
    request = make_request(home, "west")
    assert stat.S_IMODE((home / "pending-key.pem").stat().st_mode) == 0o600
    answer = answer_for(consortium, home, "west")
    west = accept_answer(home, answer, fingerprint_of(consortium).upper().replace("-", " "))

    key = load_bundle(consortium / "north", Role.SITE).keyring.newest
    assert (west.name, west.role, west.keyring.keys) == ("west", Role.SITE, [key])
    for letter in (request.to_bytes(), answer.read_bytes()):
        assert b"PRIVATE" not in letter
        assert key.root.hex().encode() not in letter
    assert west.key_pem.splitlines()[2] not in b"".join(snapshot(consortium).values())
    private = {path.name for path in home.iterdir() if not path.stat().st_mode & 0o077}
    assert private >= {"identity.pem", "federation-keys.json"}
    assert not (home / "pending-key.pem").exists()
    assert others == [snapshot(consortium / name) for name in (*SITES, "operator", "coordinator")]


@pytest.mark.parametrize("field", ["name", "public_key"])
def test_a_request_changed_on_its_way_is_refused(consortium, home, tmp_path, field):
    request, other = make_request(home, "west"), make_request(tmp_path / "m", "operator-2")
    swapped = request.model_copy(update={field: getattr(other, field)})
    with pytest.raises(IntegrityError, match="fingerprint") as error:
        approve_request(consortium / "authority", swapped, swapped.name, request.fingerprint)
    assert swapped.fingerprint not in str(error.value)
    assert read_membership(consortium / "authority").serial == 1


def test_a_site_cannot_slip_in_as_an_operator_or_as_another_site(consortium, tmp_path):
    request = make_request(tmp_path / "a", "operator-2")
    with pytest.raises(RarefedError, match="is for 'operator-2', not 'west'"):
        approve_request(consortium / "authority", request, "west", request.fingerprint)
    with pytest.raises(RarefedError, match="already a member"):
        approve(consortium, make_request(tmp_path / "b", "north"))
    with pytest.raises(RarefedError, match="same name"):
        approve(consortium, make_request(tmp_path / "c", "North"))
    with pytest.raises(RarefedError, match="Only the coordinator"):
        approve(consortium, request.model_copy(update={"server_names": ("localhost",)}))
    assert read_membership(consortium / "authority").serial == 1


def test_an_answer_from_another_authority_is_refused(consortium, home, tmp_path):
    foreign = copy_consortium(tmp_path / "foreign", "foreign")
    forged = answer_for(foreign, home, "west")
    with pytest.raises(RarefedError, match="Give --fingerprint"):
        accept_answer(home, forged, None)
    with pytest.raises(IntegrityError, match="does not have that fingerprint"):
        accept_answer(home, forged, fingerprint_of(consortium))
    assert [path.name for path in home.iterdir()] == ["pending-key.pem"]

    enrol(consortium, home, "west")
    revoke(foreign, "west")
    with pytest.raises(IntegrityError, match="another authority"):
        accept_answer(home, answer_for(foreign, home), fingerprint_of(foreign))


@pytest.mark.parametrize("part", ["certificate", "notice"])
def test_an_answer_with_a_foreign_part_is_refused(consortium, home, tmp_path, part):
    request = make_request(home, "west")
    forged = approve(copy_consortium(tmp_path / "foreign", "foreign"), request)
    mixed = approve(consortium, request).model_copy(update={part: getattr(forged, part)})
    mixed.save(tmp_path / "answer")
    with pytest.raises(RarefedError, match="another consortium"):
        accept_answer(home, tmp_path / "answer", fingerprint_of(consortium))


def test_an_answer_is_useless_to_anyone_else(consortium, home, tmp_path):
    answer = answer_for(consortium, home, "west")
    make_request(tmp_path / "thief", "west")
    with pytest.raises(RarefedError, match="does not answer"):
        accept_answer(tmp_path / "thief", answer, fingerprint_of(consortium))


def test_every_step_can_be_repeated(consortium, home):
    request = make_request(home, "west")
    assert make_request(home, "west") == request
    assert approve(consortium, request) == approve(consortium, request)
    answer = answer_for(consortium, home, "west")
    first = accept_answer(home, answer, fingerprint_of(consortium))
    assert accept_answer(home, answer, None).identity == first.identity
    assert first.membership.serial == 2


def test_a_revoked_sites_old_request_does_not_bring_it_back(consortium, home):
    request = make_request(home, "west")
    approve(consortium, request)
    revoke(consortium, "west")
    with pytest.raises(RarefedError, match="was revoked"):
        approve(consortium, request)


@pytest.mark.parametrize("name", ["north", "operator", "coordinator"])
def test_every_role_renews_the_same_way_even_after_expiry(consortium, name):
    old = load_bundle(consortium / name, None)
    reissue(consortium, name, EXPIRED)
    new = accept_answer(old.folder, answer_for(consortium, old.folder), None)
    assert (new.name, new.role) == (old.name, old.role)
    assert new.key_pem != old.key_pem
    hosts = certificates.server_names_of(certificates.from_pem(new.certificate_pem))
    assert hosts == (SERVER_NAMES if name == "coordinator" else ())


def test_the_coordinator_can_move_and_a_second_operator_can_join(consortium, tmp_path):
    moved = enrol(consortium, tmp_path / "moved", "coordinator", ["new.example.test", "10.1.2.3"])
    hosts = certificates.server_names_of(certificates.from_pem(moved.certificate_pem))
    assert hosts == ("new.example.test", "10.1.2.3")
    second = enrol(consortium, tmp_path / "second", "operator-2")
    assert (second.role, second.membership.sites) == (Role.OPERATOR, tuple(sorted(SITES)))


def test_a_slow_answer_does_not_undo_a_revocation_at_the_coordinator(consortium):
    answer = answer_for(consortium, consortium / "coordinator")
    notice = revoke(consortium, "north")
    assert accept_answer(consortium / "coordinator", answer, None).membership == notice


def test_a_certificate_never_outlives_its_authority(consortium, home):
    request = make_request(home, "west")
    century = timedelta(days=36500)
    answer = approve_request(
        consortium / "authority", request, "west", request.fingerprint, century
    )
    ends = (certificates.from_pem(pem.encode()) for pem in (answer.certificate, answer.authority))
    assert len({certificate.not_valid_after_utc for certificate in ends}) == 1


class Crash(BaseException):
    pass


@pytest.mark.parametrize("after_writing", [False, True])
@pytest.mark.parametrize("name", ["north", "west"])
def test_a_crash_at_any_write_loses_nothing(tmp_path, monkeypatch, name, after_writing):
    def write(path, content, *, secret=False):
        is_fatal = next(writes) == fatal
        if after_writing or not is_fatal:
            write_atomically(path, content, secret=secret)
        if is_fatal:
            raise Crash

    for module in (authority_module, bundle_module):
        monkeypatch.setattr(module, "write_atomically", write)
    for fatal in range(9):
        consortium, writes = copy_consortium(tmp_path / str(fatal)), itertools.count()
        with pytest.raises(Crash):
            enrol(consortium, consortium / name, name)
        if name == "north":
            assert load_bundle(consortium / name, Role.SITE).keyring.newest.epoch == 1
        bundle = enrol(consortium, consortium / name, name)
        assert revoke(consortium, "east").keys_for(bundle)[-1].epoch == 2


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_a_renewal_by_root_stays_readable_by_the_daemons_user(consortium):
    os.chown(consortium / "north", 10001, 10001)
    enrol(consortium, consortium / "north")
    assert {path.stat().st_uid for path in (consortium / "north").iterdir()} == {10001}


def test_wrong_files_and_folders_are_named(consortium, home):
    with pytest.raises(RarefedError, match="give --name"):
        make_request(home, None)
    with pytest.raises(RarefedError, match="is the bundle of north"):
        make_request(consortium / "north", "west")
    with pytest.raises(RarefedError, match="authority's folder"):
        make_request(consortium / "authority", "west")
    with pytest.raises(RarefedError, match="not an earlier answer"):
        Answer.check_replaceable(consortium / "authority/ca-key.pem")
    off_curve = make_request(home, "west").model_copy(update={"public_key": "02" + "ff" * 32})
    with pytest.raises(RarefedError, match="damaged"):
        Request.parse(off_curve.to_bytes(), "west.request", "a request")
