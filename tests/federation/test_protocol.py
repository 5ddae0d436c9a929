"""The coordinator and the sites together, in memory."""

import numpy as np
import pytest

from rarefed_common.errors import (
    ApprovalPending,
    DataError,
    OtherRelease,
    OutOfRange,
    PolicyError,
    RarefedError,
)
from rarefed_common.federation_key import FederationKey
from rarefed_common.steps import Cohort, draw_cohort
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2 import JobStatus
from rarefed_server.job_run import Consortium
from tests.memory_federation import MemoryFederation, toy_job


@pytest.fixture
def federation(small_key):
    return MemoryFederation(small_key)


def reach(federation, phase, step=1):
    def there():
        return (federation.status.steps, federation.status.phase) == (step, phase)

    federation.settle(until=there)
    assert there()


def test_an_undisturbed_job_sums_every_site_in_every_round(federation):
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    assert [list(step.sites) for step in federation.steps] == [federation.names] * 4
    federation.check_sums()


def test_cohorts_are_the_seeded_draw(small_key):
    federation = MemoryFederation(small_key, sites=8)
    federation.submit(toy_job("training.sites_per_round=4", "training.seed=5"))
    federation.run()
    drawn = [list(step.sites) for step in federation.steps[1:]]
    assert drawn == [draw_cohort(federation.names, 4, 5, round) for round in (1, 2, 3)]
    assert len(set(map(tuple, drawn))) > 1
    federation.check_sums()


@pytest.mark.parametrize("phase", ["keys", "shares", "upload", "release", "open"])
@pytest.mark.parametrize("fate", ["dies", "hangs", "restarts"])
def test_the_job_survives_losing_a_site_in_any_phase(federation, phase, fate):
    federation.submit(toy_job())
    reach(federation, phase)
    {
        "dies": federation.disconnect,
        "hangs": federation.hung.add,
        "restarts": federation.restart_site,
    }[fate]("s0")  # s0 is also the opener
    assert federation.run().state == JobStatus.FINISHED
    assert ("s0" in federation.steps[-1].sites) == (fate == "restarts")
    assert federation.now < 1000 + 40  # a hung site is waited for once, not every round
    federation.check_sums()


@pytest.mark.parametrize("phase", ["keys", "shares", "upload", "release", "open"])
def test_a_restarted_coordinator_reaches_the_same_result(federation, phase):
    federation.submit(toy_job())
    reach(federation, phase, step=2)
    federation.restart_coordinator()
    assert federation.run().state == JobStatus.FINISHED
    assert [list(step.sites) for step in federation.steps] == [federation.names] * 4
    federation.check_sums()


def test_a_resumed_sum_shows_its_step_and_its_sites(federation):
    federation.submit(toy_job())
    reach(federation, "release", step=2)
    federation.restart_coordinator()
    status = federation.status
    assert (status.step_kind, status.round, status.selected) == ("train", 2, federation.names)


def test_a_restarted_coordinator_opens_the_stored_product_without_a_dead_survivor(federation):
    federation.submit(toy_job())
    reach(federation, "release")
    federation.disconnect("s0")
    federation.restart_coordinator()
    assert federation.run().state == JobStatus.FINISHED
    assert "s0" in federation.steps[1].sites
    federation.check_sums()


def test_below_quorum_the_job_waits_names_the_missing_and_then_goes_on(federation):
    federation.submit(toy_job())
    reach(federation, "upload")
    for site in ("s1", "s2", "s4"):
        federation.disconnect(site)
    status = federation.run()
    assert (status.state, list(status.missing)) == (JobStatus.WAITING, ["s1", "s2", "s4"])
    assert "s1, s2, s4" in status.message
    federation.restart_site("s2")
    assert federation.run().state == JobStatus.FINISHED
    federation.check_sums()


def test_once_survivors_are_named_the_step_is_repeated_with_exactly_them(federation):
    federation.submit(toy_job())
    reach(federation, "release")
    federation.disconnect("s4")
    for site in ("s0", "s1", "s2"):
        federation.restart_site(site)
    status = federation.run()  # four sites are there, but a sum over them would expose s4
    assert (status.state, list(status.missing), status.steps) == (JobStatus.WAITING, ["s4"], 1)
    federation.restart_site("s4")
    assert federation.run().state == JobStatus.FINISHED
    assert list(federation.steps[1].sites) == federation.names
    federation.check_sums()


def test_a_job_waits_a_while_for_every_enrolled_site_before_it_starts(federation):
    federation.disconnect("s3")
    federation.submit(toy_job())
    assert list(federation.run(seconds=20).missing) == ["s3"]
    assert federation.run().state == JobStatus.FINISHED


def test_a_site_that_misses_the_deadline_holds_up_one_round_only(federation):
    federation.submit(toy_job("federation.deadline_seconds=60"))
    reach(federation, "shares")
    federation.on_up = lambda site, m: None if site == "s2" and m.HasField("upload") else m
    assert federation.run(seconds=57).steps == 1  # it is heard, so it may just be training
    assert federation.run(seconds=9).state == JobStatus.FINISHED
    federation.check_sums()


def test_repeated_messages_count_once(federation):
    def twice(site, message):
        if not message.HasField("hello"):
            federation.send_up(site, message)
        return message

    federation.on_up = twice
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    federation.check_sums()


def test_an_upload_from_an_earlier_step_is_not_counted(federation):
    uploads = []

    def replay(site, message):
        if site == "s1" and message.HasField("upload"):
            uploads.append(message)
            federation.send_up(site, uploads[0])
        return message

    federation.on_up = replay
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    federation.check_sums()


@pytest.mark.parametrize(
    ("kind", "spoil"),
    [
        ("advert", lambda m: setattr(m.advert, "site", "s2")),
        ("advert", lambda m: setattr(m.advert, "mask_key", b"short")),
        ("shares", lambda m: m.shares.by_peer.pop("s0")),
        ("upload", lambda m: setattr(m.upload, "ciphertexts", m.upload.ciphertexts[:-1])),
        ("upload", lambda m: setattr(m.upload, "ciphertexts", b"\xff" * len(m.upload.ciphertexts))),
        ("upload", lambda m: setattr(m.upload, "ciphertexts", bytes(len(m.upload.ciphertexts)))),
        ("upload", lambda m: setattr(m.upload, "ciphertexts", bytes(2_000_000))),
        ("release", lambda m: setattr(m.release, "sealed", b"x")),
    ],
)
def test_a_malformed_message_costs_its_sender_the_stream_and_nobody_else(federation, kind, spoil):
    def tamper(site, message):
        if site == "s1" and message.HasField(kind):
            spoil(message)
        return message

    federation.submit(toy_job())
    reach(federation, "keys")
    federation.on_up = tamper
    assert federation.run().state == JobStatus.FINISHED
    assert [site for site, _ in federation.refused] == ["s1"]
    federation.check_sums()


def test_a_site_of_another_protocol_version_is_refused_by_name(federation):
    federation.up["s0"][0].hello.protocol = 99
    federation.settle()
    assert "version 99" in federation.refused[0][1]


@pytest.mark.parametrize("error", [DataError("row 7: Mrs Lee"), OutOfRange("x"), KeyError("Lee")])
def test_a_failing_site_sits_out_and_its_reason_stays_at_home(federation, error):
    seen = []
    federation.on_up = lambda site, m: seen.append(m.SerializeToString()) or m
    federation.hosts["s3"].error = error
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    assert all("s3" not in step.sites for step in federation.steps)
    assert not any(b"Lee" in message for message in seen)
    federation.check_sums()


def test_a_job_that_the_sites_refuse_fails_and_frees_the_queue(federation):
    for site in ("s0", "s1", "s2"):
        federation.hosts[site].objection = PolicyError("no")
    federation.submit(toy_job())
    status = federation.run()
    assert status.state == JobStatus.FAILED
    assert "s0, s1, s2 (its policy forbids the job)" in status.message
    for host in federation.hosts.values():
        host.objection = None
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED


def test_another_release_is_named_and_raises_no_alarm_of_tampering(federation):
    for site in ("s0", "s1", "s2"):
        federation.hosts[site].error = OtherRelease("No such step.")
    federation.submit(toy_job())
    status = federation.run()
    assert status.state == JobStatus.FAILED
    assert "s0, s1, s2 (it runs another release of rarefed)" in status.message
    assert not status.integrity_failure


def test_a_job_waits_for_approval(federation):
    for host in federation.hosts.values():
        host.objection = ApprovalPending("not yet")
    federation.submit(toy_job())
    assert federation.run().steps == 0
    for host in federation.hosts.values():
        host.objection = None
    assert federation.run().state == JobStatus.FINISHED


def test_a_site_is_left_out_of_cohorts_under_its_own_minimum(federation):
    federation.hosts["s0"].min_cohort = 5
    federation.submit(toy_job("training.sites_per_round=4", "training.rounds=6"))
    assert federation.run().state == JobStatus.FINISHED
    assert ["s0" in step.sites for step in federation.steps] == [True] + [False] * 6


def test_only_published_measures_and_opted_in_scores_reach_the_coordinator(federation):
    federation.hosts["s2"].share_scores = True
    federation.submit(toy_job())
    status = federation.run()
    assert set(status.measures) == {"loss", "loss_change"}
    assert {site: dict(s.values) for site, s in status.site_scores.items()} == {
        "s2": {"f1": 0.1235}
    }


def test_a_bounded_step_takes_only_the_survivors_of_the_step_before(federation):
    for host in federation.hosts.values():
        host.cohort = Cohort.SAME
    federation.submit(toy_job())
    reach(federation, "shares")
    federation.restart_site("s4")
    assert federation.run().state == JobStatus.FINISHED
    assert all("s4" not in step.sites for step in federation.steps[1:])


def test_jobs_run_in_order_and_can_be_cancelled(federation):
    first, second, third = (federation.submit(toy_job()) for _ in range(3))
    federation.coordinator.submit(federation.signed, federation.now)  # a retry queues nothing
    federation.coordinator.cancel(second, federation.now)
    federation.settle(until=lambda: federation.coordinator.job_status(first).steps == 2)
    federation.coordinator.cancel(first, federation.now)
    federation.run()
    assert [(job.id, job.state) for job in federation.coordinator.status().jobs] == [
        (first, JobStatus.CANCELLED),
        (second, JobStatus.CANCELLED),
        (third, JobStatus.FINISHED),
    ]
    with pytest.raises(RarefedError, match="no model to export"):
        federation.coordinator.export(first)


def test_a_site_that_missed_the_end_gets_the_model_when_it_returns(federation):
    federation.submit(toy_job())
    reach(federation, "shares")
    federation.disconnect("s4")
    federation.run()
    federation.restart_site("s4")
    federation.settle()
    assert np.array_equal(federation.hosts["s4"].finished, federation.hosts["s0"].finished)


def test_a_running_job_moves_to_a_new_epoch_and_a_queued_one_is_refused(federation):
    running = federation.submit(toy_job())
    reach(federation, "upload")
    federation.submit(toy_job())
    new_key = FederationKey.generate(epoch=2, bits=2048)
    federation.disconnect("s4")
    for site in federation.names[:4]:
        federation.keyrings[site].add(new_key)
    remaining = frozenset(federation.names[:4])
    federation.coordinator.set_consortium(Consortium(2, new_key.paillier.n, remaining))
    queued = federation.run()
    assert queued.state == JobStatus.FAILED
    assert "submit the job again" in queued.message
    final = federation.coordinator.export(running).final
    header = pb.StateHeader.FromString(final.state.header)
    assert {header.epoch, *(part.epoch for part in header.parts)} == {2}


def test_earlier_states_are_not_kept(federation):
    federation.submit(toy_job("training.rounds=6"))
    federation.run()
    assert len(federation.store.state(federation.signed.id).parts) == 1


def test_sites_that_mend_their_policy_mid_job_get_the_state_again(small_key):
    federation = MemoryFederation(small_key, sites=3)
    federation.submit(toy_job())
    reach(federation, "open")
    for site in ("s1", "s2"):
        federation.hosts[site].objection = PolicyError("a typing error")
    assert federation.run(seconds=9).steps == 2
    for site in ("s1", "s2"):
        federation.hosts[site].objection = None
    status = federation.run()
    assert (status.state, status.integrity_failure) == (JobStatus.FINISHED, False)


def test_another_site_opens_if_one_cannot_and_the_job_fails_if_none_can(federation):
    federation.hosts["s0"].apply_error = MemoryError()
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    for host in federation.hosts.values():
        host.apply_error = MemoryError()
    federation.submit(toy_job())
    assert federation.run().message == "No site can apply the sum. Their logs say why."


def test_a_result_for_a_round_past_the_job_is_refused(federation):
    def inflate(site, message):
        if site == "s0" and message.HasField("result"):
            header = pb.StateHeader.FromString(message.result.state.header)
            header.published[0].round = 4
            message.result.state.header = header.SerializeToString()
        return message

    federation.on_up = inflate
    federation.submit(toy_job())
    assert federation.run().state == JobStatus.FINISHED
    assert "limits" in federation.refused[0][1]


def test_a_restart_of_the_coordinator_does_not_clear_the_tampering_alarm(federation):
    def alter_once(site, message):
        if site == "s0" and message.invite.HasField("job"):
            message.invite.job.spec = message.invite.job.spec.replace(b'"rounds":3', b'"rounds":4')
            federation.on_down = lambda site, message: message
        return message

    federation.on_down = alter_once
    federation.submit(toy_job())
    federation.settle(until=lambda: federation.status.integrity_failure)
    assert federation.status.state == JobStatus.RUNNING
    federation.restart_coordinator()
    assert federation.status.integrity_failure
    status = federation.run()
    assert (status.state, status.integrity_failure) == (JobStatus.FINISHED, True)
