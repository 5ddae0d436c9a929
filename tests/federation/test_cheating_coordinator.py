"""Sites catch a coordinator that departs from the protocol."""

import pytest

from rarefed_client.protocol.ledger import Ledger
from rarefed_common.errors import IntegrityError
from rarefed_common.federation_key import FederationKey
from rarefed_common.sealed_state import State, unseal_final, verify_steps
from rarefed_common.signed_job import job_hash, sign_job
from rarefed_common.steps import Cohort, Outcome
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2 import JobStatus
from tests.memory_federation import MemoryFederation, toy_job


@pytest.fixture
def federation(small_key, tmp_path):
    """Five sites at the start of step 2. `sent` has what s0 was sent so far."""
    federation = MemoryFederation(small_key)
    federation.ledgers["s0"] = Ledger(tmp_path / "site.sqlite")
    federation.restart_site("s0")
    federation.sent = []

    def record(site, message):
        if site == "s0":
            federation.sent.append(message)
        return message

    federation.on_down = record
    federation.submit(toy_job("training.rounds=5"))
    federation.settle(
        until=lambda: (federation.status.steps, federation.status.phase) == (2, "shares")
    )
    return federation


def last(federation, kind, back=0):
    message = [m for m in federation.sent if m.HasField(kind)][-1 - back]
    return pb.CoordinatorMessage.FromString(message.SerializeToString())


def invitation(federation, back=0):
    message = last(federation, "invite", back)
    message.invite.job.CopyFrom(federation.signed)
    message.invite.start.parts[:] = federation.store.state(federation.signed.id).parts
    return message


def ask(federation, site, message):
    (answer,) = federation.sites[site].handle(message)
    return answer


def assert_refused(federation, message, site="s0"):
    assert ask(federation, site, message).decline.reason == pb.Decline.UNTRUSTED


def test_an_honest_repeat_of_the_invitation_is_accepted(federation):
    assert ask(federation, "s0", invitation(federation)).HasField("advert")


def test_an_altered_product_stops_the_job_and_the_opener_never_tries_again(federation):
    def alter(site, message):
        if message.HasField("open"):
            message.open.product = b"\x01" + message.open.product[:-1]
        return message

    federation.on_down = alter
    federation.settle(until=lambda: federation.status.state == JobStatus.FAILED)
    assert (federation.status.integrity_failure, federation.status.steps) == (True, 2)
    assert_refused(federation, invitation(federation))


def test_a_rollback_is_refused_even_after_a_restart(federation, tmp_path, caplog):
    federation.ledgers["s0"].close()
    federation.ledgers["s0"] = Ledger(tmp_path / "site.sqlite")
    federation.restart_site("s0")
    assert_refused(federation, invitation(federation, back=1))
    assert "went back from step 2 to 1" in caplog.text


def test_a_fork_is_refused(federation, caplog):
    federation.on_up = lambda site, m: results.append(m.result) or m if m.HasField("result") else m
    results = []
    federation.settle(until=lambda: bool(results))
    twin = ask(federation, "s0", last(federation, "open")).result
    federation.settle(
        until=lambda: (federation.status.steps, federation.status.phase) == (3, "shares")
    )
    forked = invitation(federation)
    forked.invite.start.CopyFrom(twin)
    assert_refused(federation, forked)
    assert "forked" in caplog.text


@pytest.mark.parametrize("what", ["header", "part", "spec", "job"])
def test_an_altered_state_or_forged_job_is_refused(federation, what):
    message = invitation(federation)
    invite = message.invite
    if what == "header":
        header = pb.StateHeader.FromString(invite.start.state.header)
        header.step += 1
        invite.start.state.header = header.SerializeToString()
    elif what == "part":
        federation.restart_site("s0")
        invite.start.parts[:] = [part[:-1] for part in invite.start.parts]
    elif what == "spec":
        invite.job.spec = invite.job.spec.replace(b'"rounds":5', b'"rounds":6')
    else:
        invite.job.CopyFrom(sign_job(toy_job(), FederationKey.generate(bits=2048)))
        invite.ClearField("start")
    assert_refused(federation, message)


@pytest.mark.parametrize("site", ["s0", "newcomer"])
def test_a_job_that_ended_cannot_be_taken_up_again(federation, site):
    if site == "newcomer":
        federation.ledgers["s0"] = Ledger(None)
        federation.restart_site("s0")
    ending = pb.CoordinatorMessage(ended=pb.JobEnded(job=federation.signed))
    assert not list(federation.sites["s0"].handle(ending))
    assert_refused(federation, invitation(federation))


def forged(federation, key, steps=1, survivors=None):
    """An invitation to a state `steps` after the current one, as a key holder could seal it."""
    message = invitation(federation)
    start = message.invite.start
    for _ in range(steps):
        state = State.read(job_hash(federation.signed), start.state)
        following = state.seal_next(key, Outcome({}, state.plan), survivors or federation.names)
        start.ancestors.append(state.sealed.header)
        start.state.CopyFrom(following.state)
    return message


def test_a_fork_is_refused_however_many_steps_the_site_has_missed(federation):
    ours, theirs = (forged(federation, federation.key, 1, [s]) for s in ("s1", "s2"))
    assert ask(federation, "s0", ours).HasField("advert")
    later = forged(federation, federation.key, 4, ["s2"])
    assert theirs.invite.start.state.header in later.invite.start.ancestors
    assert_refused(federation, later)
    assert ask(federation, "s1", later).HasField("advert")
    del later.invite.start.ancestors[:]
    assert_refused(federation, later, "s2")


def test_a_replaced_key_seals_no_state_of_a_job_that_has_moved_past_it(federation):
    new_key = FederationKey.generate(epoch=2, bits=2048)
    federation.keyrings["s0"].add(new_key)
    moved = forged(federation, new_key)
    moved.invite.epoch = 2
    assert ask(federation, "s0", moved).HasField("advert")
    state = State.read(job_hash(federation.signed), moved.invite.start.state)
    moved.invite.start.CopyFrom(state.seal_next(federation.key, Outcome({}, state.plan), ["s1"]))
    assert_refused(federation, moved)

    later_job = sign_job(toy_job(), new_key)
    start = State.read(job_hash(later_job), pb.SealedState())
    final = start.seal_next(federation.key, Outcome({"model": b"false"}, None), ["s1"])
    with pytest.raises(IntegrityError, match="older than its job"):
        unseal_final(later_job, final, federation.keyrings["s0"])


@pytest.mark.parametrize("what", ["sites", "round", "last", "gap"])
def test_an_export_with_altered_records_is_refused(federation, what):
    federation.run()
    export = federation.coordinator.export("")
    final, _ = unseal_final(export.job, export.final, federation.keyrings["s0"])
    assert verify_steps(final, export.steps) == federation.steps
    if what == "round":
        export.steps[2].round = 4
    elif what == "gap":
        del export.steps[0]
    else:
        step = export.steps[-1 if what == "last" else 2]
        step.header = step.header.replace(b"\x02s4", b"\x02s9")
    with pytest.raises(IntegrityError):
        verify_steps(final, export.steps)


def test_repeating_a_step_without_one_site_is_refused_even_after_restarts(federation, caplog):
    federation.settle(until=lambda: federation.status.phase == "open")
    others, message = federation.names[:4], invitation(federation)
    for site in others:
        federation.restart_site(site)
    adverts = [ask(federation, site, message).advert for site in others]
    roster = pb.CoordinatorMessage(sum=message.sum, roster=pb.Roster(adverts=adverts))
    for site in others:
        assert_refused(federation, roster, site)
    assert "repeated a step with a different set of sites" in caplog.text


def test_a_repeat_with_the_same_roster_but_fewer_survivors_is_refused(federation):
    federation.settle(until=lambda: federation.status.phase == "open")
    message = invitation(federation)

    def ask_all(**body):
        return [
            ask(federation, s, pb.CoordinatorMessage(sum=message.sum, **body))
            for s in federation.names
        ]

    adverts = [answer.advert for answer in ask_all(invite=message.invite)]
    shares = [answer.shares.by_peer for answer in ask_all(roster=pb.Roster(adverts=adverts))]
    mine = {peer: sent["s0"] for peer, sent in zip(federation.names[1:], shares[1:], strict=True)}
    ask(federation, "s0", pb.CoordinatorMessage(sum=message.sum, shares=pb.Shares(by_peer=mine)))
    fewer = pb.Survivors(sites=federation.names[:4])
    assert_refused(federation, pb.CoordinatorMessage(sum=message.sum, survivors=fewer))


def test_a_site_outside_the_bound_sum_cannot_be_pulled_into_the_upload(federation):
    for host in federation.hosts.values():
        host.cohort = Cohort.SAME
    federation.disconnect("s4")
    federation.settle(
        until=lambda: (federation.status.steps, federation.status.phase) == (3, "shares")
    )
    assert_refused(federation, invitation(federation), site="s4")


def test_a_site_uploads_once_per_sum(federation):
    federation.settle(until=lambda: federation.status.phase == "release")
    assert_refused(federation, last(federation, "shares"))
