import json
from datetime import UTC, datetime, timedelta

import pytest

from rarefed_common import certificates
from rarefed_common.authority import open_authority
from rarefed_common.bundle import Role, load_bundle, read_membership
from rarefed_common.enrolment import accept_answer
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.limits import MAX_SITES
from rarefed_common.membership import MAX_NOTICE_BYTES, Membership
from tests.consortia import SITES, answer_for, copy_consortium, enrol, revoke


@pytest.fixture
def consortium(tmp_path):
    return copy_consortium(tmp_path / "consortium")


def site(consortium, name):
    return load_bundle(consortium / name, Role.SITE)


def epochs(keys):
    return [key.epoch for key in keys]


@pytest.mark.parametrize(
    "change",
    [{"serial": 9}, {"epoch": 1}, {"revoked": []}, {"sites": ["mallory"]}, {"modulus": "0f"}],
)
def test_an_altered_notice_is_refused(consortium, change):
    document = json.loads(revoke(consortium, "north").signed)
    ca_pem = site(consortium, "east").ca_pem
    assert Membership.verify(json.dumps(document).encode(), ca_pem).serial == 2
    document["notice"].update(change)
    with pytest.raises(IntegrityError, match="altered"):
        Membership.verify(json.dumps(document).encode(), ca_pem)


@pytest.mark.parametrize(
    "signed",
    [b"", b"[]", b"\xff", b'{"format": 1}', b"[" * 100_000, b" " * (MAX_NOTICE_BYTES + 1)],
    ids=len,
)
def test_nonsense_is_an_integrity_error(consortium, signed):
    with pytest.raises(IntegrityError):
        Membership.verify(signed, site(consortium, "east").ca_pem)


def test_another_consortiums_notice_is_refused(consortium, tmp_path):
    foreign = read_membership(copy_consortium(tmp_path / "foreign", "foreign") / "north")
    with pytest.raises(IntegrityError, match="another consortium"):
        Membership.verify(foreign.signed, site(consortium, "east").ca_pem)


def test_revocation_and_expiry_are_reasons_to_refuse(consortium):
    north, south = site(consortium, "north"), site(consortium, "south")
    notice, now = revoke(consortium, "north"), datetime.now(UTC)
    assert "revoked" in notice.refusal(north.identity, now)
    assert notice.refusal(south.identity, now) is None
    assert notice.refusal(south.identity, south.expires) is None
    assert "expired" in notice.refusal(south.identity, south.expires + timedelta(seconds=1))


def test_a_later_site_and_a_returning_name_are_admitted_by_an_old_notice(consortium, tmp_path):
    revoked = site(consortium, "north")
    old = revoke(consortium, "north")
    west, returned = enrol(consortium, tmp_path / "w", "west"), enrol(consortium, revoked.folder)
    now = datetime.now(UTC)
    for notice in (old, returned.membership):
        assert notice.refusal(west.identity, now) is None
        assert notice.refusal(returned.identity, now) is None
        assert "revoked" in notice.refusal(revoked.identity, now)
    assert returned.membership.keys_for(revoked) == []
    assert epochs(west.keyring.keys) == epochs(returned.keyring.keys) == [1, 2]


def test_a_member_that_was_away_catches_up_from_the_newest_notice(consortium):
    north, south, east = (site(consortium, name) for name in SITES)
    second, third = revoke(consortium, "north"), revoke(consortium, "south")
    keys = third.keys_for(east)
    assert epochs(keys) == [1, 2, 3]
    assert [key.paillier.n for key in keys[1:]] == [second.modulus, third.modulus]
    assert len({key.root for key in keys}) == 3
    assert third.keys_for(load_bundle(consortium / "operator", Role.OPERATOR)) == keys
    assert second.keys_for(north) == third.keys_for(north) == third.keys_for(south) == []
    assert third.keys_for(load_bundle(consortium / "coordinator", Role.COORDINATOR)) == []


def test_in_the_middle_of_a_renewal_both_keys_get_a_new_epoch(consortium):
    old = site(consortium, "east")
    answer = answer_for(consortium, old.folder)
    notice = revoke(consortium, "north")
    new = accept_answer(old.folder, answer, None)
    assert new.key_pem != old.key_pem
    assert epochs(notice.keys_for(old)) == epochs(notice.keys_for(new)) == [1, 2]


def test_revoking_a_renewed_site_revokes_both_certificates(consortium):
    old = site(consortium, "east")
    new = enrol(consortium, old.folder)
    notice = revoke(consortium, "east")
    for bundle in (old, new):
        assert "revoked" in notice.refusal(bundle.identity, datetime.now(UTC))
        assert notice.keys_for(bundle) == []


def test_the_largest_consortium_fits_a_notice_and_one_more_site_is_refused(consortium):
    with open_authority(consortium / "authority") as authority:
        for number in range(MAX_SITES - len(SITES)):
            for _old_and_renewed in range(2):
                authority.issue(f"{number:064}", certificates.new_key().public_key())
        assert len(authority.commit().signed) < MAX_NOTICE_BYTES // 2
        authority.issue("extra", certificates.new_key().public_key())
        with pytest.raises(RarefedError, match="at most 1024"):
            authority.commit()
