"""One running job: attempt each step until it is committed."""

import logging
import math
import secrets
from collections import Counter
from dataclasses import dataclass

from gmpy2 import mpz

from rarefed_common.errors import ProtocolError
from rarefed_common.signed_job import read_job
from rarefed_common.steps import Plan
from rarefed_common.wire import step_from_wire
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.storage_pb2 import PinnedSum
from rarefed_server.account import Account
from rarefed_server.collection import Collection, Phase
from rarefed_server.deadlines import Deadline
from rarefed_server.links import Links
from rarefed_server.opening import Opening
from rarefed_server.selection import COHORT_TOO_SMALL, REASONS, SENDS_FALSE_KEYS, Refusal, Selector
from rarefed_server.state_relay import StateRelay
from rarefed_server.store import Store

log = logging.getLogger(__name__)
_OPENING_TRIES = 2
_BENCH_FACTOR = 4  # a site that held a sum up is left out for this many times as long


@dataclass(frozen=True)
class Consortium:
    epoch: int
    n: mpz
    sites: frozenset[str]


class JobRun:
    def __init__(self, signed: pb.SignedJob, store: Store, links: Links, now: float) -> None:
        """Start the job, or resume it from what is stored."""
        self.signed, self._store, self._links = signed, store, links
        self._job = read_job(signed)
        self._relay = StateRelay(signed, self._job.training.rounds, store, links)
        steps = [step_from_wire(step) for step in store.steps(signed.id)]
        self.account = Account(signed.id, self._job, steps, links, now)
        stored = store.find(signed.id)
        self.account.status.integrity_failure = bool(stored and stored.integrity_failure)
        recent = {site for step in steps[-3:] for site in step.sites}
        self._selector = Selector(self._job, steps[0].sites if steps else [], sorted(recent), now)
        self._attempt: Collection | Opening | None = None
        self._deadline = Deadline(self._job.federation, links)
        self._could_close_since = math.inf
        self._pause_until = 0.0
        self._failed_openings: Counter[str] = Counter()
        self.ended = False
        if (pinned := store.pinned(signed.id)) and (plan := self._relay.state.plan):
            self.account.attempt(plan, pinned.invited, now)
            self._open(pinned, now)

    def joined(self, site: str) -> None:
        self._selector.refusals.pop(site, None)
        if isinstance(self._attempt, Opening):
            self._attempt.name_survivors(site)

    def left(self, site: str, now: float) -> None:
        if self._attempt:
            self._drop(self._attempt, site, now)

    def rekey(self) -> None:
        """Start again under the new key, unless releases may be out."""
        if isinstance(self._attempt, Collection):
            self._attempt = None

    def receive(self, site: str, message: pb.SiteMessage, now: float) -> None:
        attempt = self._attempt
        if attempt is None or message.sum != attempt.id or site not in attempt.invited:
            return
        opener = isinstance(attempt, Opening) and site in attempt.openers
        if message.HasField("decline"):
            self._take_decline(site, message.decline, opener, now)
        elif message.HasField("result") and opener:
            self._commit(site, message.result, now)
        else:
            attempt.receive(site, message)
            if message.HasField("advert"):
                self._relay.accepted(site)
            elif message.HasField("upload"):
                self.account.uploaded(site, now)

    def advance(self, consortium: Consortium, now: float) -> None:
        if self.ended:
            return
        if (plan := self._relay.state.plan) is None:
            self.end(api.JobStatus.FINISHED)
            return
        present = self._links.responsive(now, self._job.federation.silence_seconds)
        self.account.status.quorum = self._selector.quorum(set(consortium.sites))
        if isinstance(self._attempt, Collection):
            self._collect(self._attempt, present, now)
        if isinstance(self._attempt, Opening):
            self._await_result(self._attempt, present, consortium, now)
        if self._attempt is None and not self.ended and now >= self._pause_until:
            self._start_attempt(plan, consortium, present, now)

    def end(self, state: api.JobStatus.State, message: str = "") -> None:
        self.account.end(state, message)
        self.ended, self._attempt = True, None

    def _start_attempt(
        self, plan: Plan, consortium: Consortium, present: set[str], now: float
    ) -> None:
        members, slow = set(consortium.sites), self._links.benched(now)
        selection = self._selector.select(self._relay.state, plan, members, present, slow, now)
        if selection.hopeless:
            gone = self._selector.refusals.keys() | (set(self._selector.pinned) - members)
            reasons = self.account.describe(sorted(gone), absent="it was revoked")
            self.end(api.JobStatus.FAILED, f"Too few sites can take part: {reasons}.")
        elif not selection.cohort:
            self.account.wait(selection.missing, now)
        else:
            sum_id = 1 + secrets.randbits(63)
            self._attempt = Collection(
                sum_id,
                selection.cohort,
                selection.needed,
                consortium.n,
                plan.vector_bits,
                self._links,
            )
            self.account.attempt(plan, selection.cohort, now)
            self._deadline.restart(now)
            self._could_close_since = math.inf
            for site in selection.cohort:
                self._relay.invite(site, sum_id, consortium.epoch, plan.needs)

    def _collect(self, attempt: Collection, present: set[str], now: float) -> None:
        for site in attempt.awaited - present:
            log.warning("%s is dropped from the sum: it is silent", site)
            attempt.drop(site)
        if self._deadline.passed(attempt.phase, now):
            for site in sorted(attempt.awaited):
                log.warning("%s is dropped from the sum: it missed the deadline", site)
                self._bench(site, self._deadline.seconds(attempt.phase), now)
                attempt.drop(site)
        if not attempt.awaited:
            self._deadline.restart(now)
        pinned = attempt.advance()
        self._could_close_since = (
            min(self._could_close_since, now) if attempt.could_close else math.inf
        )
        while attempt.cohort_too_small_for:
            self._refuse(
                attempt.cohort_too_small_for.pop(), pb.Decline.FAILED, COHORT_TOO_SMALL, now
            )
        if pinned:
            self._store.pin(self.signed.id, pinned)
            self._open(pinned, now)
        elif attempt.failed:
            self._attempt = None
        else:
            self.account.enter(attempt.phase, now)

    def _open(self, pinned: PinnedSum, now: float) -> None:
        self._attempt = Opening(pinned, self._links, self._relay)
        self._selector.pinned = self._attempt.survivors
        self._deadline.restart(now)
        self._site_scores, self._nudged = dict(pinned.site_scores), now
        self.account.enter(self._attempt.phase, now)

    def _await_result(
        self, attempt: Opening, present: set[str], consortium: Consortium, now: float
    ) -> None:
        for revoked in attempt.able - consortium.sites:
            attempt.declined(revoked)
        if attempt.failed:
            self._attempt = None
            if all(self._failed_openings[site] >= _OPENING_TRIES for site in attempt.survivors):
                self.end(api.JobStatus.FAILED, "No site can apply the sum. Their logs say why.")
            return
        if now - self._nudged > self._job.federation.deadline_seconds:
            self._nudged = now
            attempt.nudge()
        overdue, asked = self._deadline.passed(attempt.phase, now), len(attempt.openers)
        missing = attempt.advance(present, overdue)
        if len(attempt.openers) > asked:
            self._deadline.restart(now, already_sent=attempt.request_bytes)
        if missing:
            self.account.wait(missing, now)
        else:
            self.account.enter(attempt.phase, now)

    def _bench(self, site: str, seconds_lost: float, now: float) -> None:
        self._links[site].benched_until = now + _BENCH_FACTOR * seconds_lost

    def _drop(self, attempt: Collection | Opening, site: str, now: float) -> None:
        """Leaving just before the deadline must cost as much as missing it."""
        if isinstance(attempt, Collection) and site in attempt.awaited:
            held_up = now - min(self._could_close_since, now)
            if held_up > self._job.federation.silence_seconds:
                self._bench(site, held_up, now)
        attempt.drop(site)

    def _take_decline(self, site: str, decline: pb.Decline, opener: bool, now: float) -> None:
        assert self._attempt
        if opener and decline.reason == pb.Decline.INTEGRITY:
            self._raise_alarm()
            message = f"The sum failed its integrity check at {site}: it was altered or damaged."
            self.end(api.JobStatus.FAILED, message)
        elif opener and decline.reason == pb.Decline.TRAINING:
            printable = "".join(filter(str.isprintable, decline.explanation[:500]))
            self.end(api.JobStatus.FAILED, printable)
        else:
            if opener and decline.reason != pb.Decline.LOST:
                self._failed_openings[site] += 1
            reason = decline.reason if decline.reason in REASONS else pb.Decline.FAILED
            self._refuse(site, reason, REASONS[reason], now)
            if isinstance(self._attempt, Opening):
                self._attempt.declined(site)
            else:
                self._drop(self._attempt, site, now)
                if reason == pb.Decline.PEER and decline.peer in self._attempt.invited:
                    self._accuse(self._attempt, decline.peer, site, now)

    def _accuse(self, attempt: Collection, peer: str, accuser: str, now: float) -> None:
        """The coordinator cannot check a seal. One accuser could be the liar, so it takes two."""
        accusers = attempt.accusers[peer]
        accusers.add(accuser)
        if len(accusers) > 1:
            self._refuse(peer, pb.Decline.FAILED, SENDS_FALSE_KEYS, now)
            self._bench(peer, self._deadline.seconds(Phase.KEYS), now)
            attempt.drop(peer)
            for site in accusers:
                self._selector.refusals.pop(site, None)

    def _refuse(self, site: str, reason: pb.Decline.Reason, words: str, now: float) -> None:
        self._selector.refusals[site] = Refusal(reason, now)
        if reason == pb.Decline.UNTRUSTED:
            self._raise_alarm()
        if self._links[site].declined != words:
            self._links[site].declined = words
            log.warning("%s sits out: %s", site, words)

    def _raise_alarm(self) -> None:
        """Stored at once: the job may go on without the site, and a restart must not hide it."""
        if not self.account.status.integrity_failure:
            self._store.flag_integrity_failure(self.signed.id)
            self.account.status.integrity_failure = True

    def _commit(self, opener: str, result: pb.StateDelivery, now: float) -> None:
        attempt, plan = self._attempt, self._relay.state.plan
        assert isinstance(attempt, Opening) and plan
        try:
            state, fresh = self._relay.check(result, attempt.survivors)
        except ProtocolError:
            self._failed_openings[opener] += 1
            attempt.declined(opener)
            raise
        record = self.account.record(plan, state.sealed.header, self._site_scores, now)
        self._store.commit_step(self.signed.id, state, fresh, record)
        self._relay.move_to(state, fresh, opener)
        self.account.committed(step_from_wire(record), attempt.invited, now)
        self._failed_openings.clear()
        self._links[opener].unanswered_openings = 0
        self._selector.committed(attempt.survivors)
        self._attempt = None
        if plan.round and (state.plan is None or state.plan.round != plan.round):
            self.account.round_finished()
            self._pause_until = now + self._job.federation.pause_seconds
