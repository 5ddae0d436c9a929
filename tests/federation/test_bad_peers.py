"""A site with a valid certificate that misbehaves holds up nobody for long."""

from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_common.errors import ProtocolError, RarefedError
from rarefed_common.limits import MAX_CONTROL_BYTES, MAX_UNASKED_BURST
from rarefed_common.wire import FRAME_BYTES, parse
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2 import Frame, JobStatus
from tests.memory_federation import MemoryFederation, toy_job


@pytest.fixture
def federation(small_key):
    federation = MemoryFederation(small_key)
    federation.submit(toy_job())
    federation.settle(until=lambda: federation.status.steps == 1)
    return federation


def finishes(federation, within_seconds):
    assert federation.run(seconds=within_seconds).state == JobStatus.FINISHED
    federation.check_sums()


@pytest.mark.parametrize(
    ("frame", "most"),
    [
        (Frame(data=pb.SiteMessage(heartbeat={}).SerializeToString()), MAX_UNASKED_BURST + 2),
        (Frame(data=bytes(FRAME_BYTES), more=True), MAX_CONTROL_BYTES // FRAME_BYTES + 1),
        (Frame(more=True), 1),
        (Frame(data=b"\xff\xff"), 1),
    ],
    ids=["heartbeats", "one endless message", "empty frames", "not a message"],
)
def test_an_endless_stream_is_cut_off_early(federation, frame, most):
    with pytest.raises(ProtocolError):
        for _ in range(most):
            federation.coordinator.receive("s4", frame, federation.now)
    federation.disconnect("s4")
    finishes(federation, 0)


def test_a_long_fast_job_never_runs_out_of_credit(small_key):
    federation = MemoryFederation(small_key, sites=3)
    federation.submit(toy_job(f"training.rounds={MAX_UNASKED_BURST // 2}"))
    finishes(federation, 0)
    assert not federation.refused


@pytest.mark.parametrize("withheld", ["advert", "shares", "release", "result"])
def test_a_site_that_is_heard_but_never_answers_costs_one_short_wait(federation, withheld):
    federation.on_up = lambda site, m: None if site == "s0" and m.HasField(withheld) else m
    finishes(federation, 36)


@pytest.mark.parametrize("kind", ["advert", "shares"])
def test_a_site_whose_keys_or_shares_are_false_is_left_out(federation, kind):
    def falsify(site, message):
        if site == "s2" and message.HasField("advert") and kind == "advert":
            message.advert.seal = bytes(len(message.advert.seal))
            federation.sites["s2"]._sum.member._advert.seal = message.advert.seal
        if site == "s2" and message.HasField(kind) and kind == "shares":
            for peer, pair in message.shares.by_peer.items():
                message.shares.by_peer[peer] = bytes(len(pair))
        return message

    federation.on_up = falsify
    finishes(federation, 6)
    assert all(step.sites == ["s0", "s1", "s3", "s4"] for step in federation.steps[-2:])


def test_one_false_accusation_excludes_only_the_accuser(federation):
    def accuse(site, message):
        decline = pb.Decline(reason=pb.Decline.PEER, peer="s0")
        lying = site == "s2" and message.HasField("shares")
        return pb.SiteMessage(sum=message.sum, decline=decline) if lying else message

    federation.on_up = accuse
    finishes(federation, 0)
    assert federation.steps[-1].sites == ["s0", "s1", "s3", "s4"]


def test_only_the_opener_can_end_a_job(federation):
    for reason in (pb.Decline.INTEGRITY, pb.Decline.TRAINING, 99):
        federation.on_up = lambda site, m, reason=reason: (
            pb.SiteMessage(sum=m.sum, decline={"reason": reason}) if site == "s4" and m.sum else m
        )
        steps = federation.status.steps
        federation.settle(until=lambda steps=steps: federation.status.steps > steps)
    finishes(federation, 0)


EDITS = st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), min_size=1, max_size=3)


def mutate(message, edits):
    """The message with some bytes changed, or None if that is no longer a message."""
    content = bytearray(message.SerializeToString())
    for position, value in edits:
        content[position % min(len(content), 10 + position % 400)] = value
    try:
        return parse(type(message), bytes(content))
    except ProtocolError:
        return None


@settings(max_examples=150)
@given(victim=st.integers(0, 45), edits=EDITS, upward=st.booleans())
def test_no_damaged_message_crashes_either_side_or_changes_a_sum(small_key, victim, edits, upward):
    federation, seen = MemoryFederation(small_key, sites=4), []

    def damage(site, message):
        seen.append(message)
        return mutate(message, edits) if len(seen) == victim else message

    setattr(federation, "on_up" if upward else "on_down", damage)
    with mock.patch("rarefed_client.protocol.site.complain") as complain:
        federation.submit(toy_job("training.rounds=1", "federation.deadline_seconds=20"))
        status = federation.run(pace=7)
    assert all(isinstance(call.args[0], RarefedError) for call in complain.call_args_list)
    if any(host.finished is not None for host in federation.hosts.values()):
        federation.check_sums()
    else:
        assert status.state != JobStatus.RUNNING


def test_a_site_that_withholds_a_release_that_is_needed_is_named(federation):
    federation.hosts["s4"].min_cohort = 5
    federation.on_up = lambda site, m: None if site == "s4" and m.HasField("release") else m
    status = federation.run(seconds=40)
    assert (status.state, list(status.missing)) == (JobStatus.WAITING, ["s4"])


def test_reconnecting_just_before_each_deadline_does_not_slow_every_round(federation):
    federation.on_up = lambda site, m: None if site == "s4" and m.HasField("upload") else m
    assert federation.run(seconds=7000, pace=20).steps == 1
    federation.restart_site("s4")
    finishes(federation, 0)


def test_a_site_that_reads_nothing_is_not_queued_for_without_end(small_key):
    federation = MemoryFederation(small_key, sites=3)
    federation.on_down = lambda site, m: None if site == "s2" else m
    federation.submit(toy_job())
    federation.run(seconds=600, pace=10)
    assert federation.refused == [("s2", "The site does not answer its invitations.")]


def test_an_opener_may_send_a_large_message_only_while_it_is_due(federation):
    finishes(federation, 0)
    federation.send_up("s0", pb.SiteMessage(result={"parts": [bytes(2 * MAX_CONTROL_BYTES)]}))
    assert "bytes allowed" in federation.refused[0][1]


def test_accusations_of_made_up_sites_are_not_kept(federation):
    attempt = federation.coordinator._run._attempt
    decline = pb.Decline(reason=pb.Decline.PEER, peer="nobody")
    federation.send_up("s4", pb.SiteMessage(sum=attempt.id, decline=decline))
    assert not attempt.accusers
