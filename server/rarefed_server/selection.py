"""Which sites a step goes on with, when it waits, and when waiting is pointless."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from rarefed_common.job import Job
from rarefed_common.limits import MIN_COHORT
from rarefed_common.sealed_state import State
from rarefed_common.steps import Cohort, Plan, draw_cohort
from rarefed_common.sum_rules import fewest_sites, majority
from rarefed_proto.sum_pb2 import Decline

RETRY_SECONDS = 2.0

REASONS = {
    Decline.FAILED: "it has a local fault",
    Decline.DATA: "its data does not fit the job",
    Decline.POLICY: "its policy forbids the job",
    Decline.APPROVAL: "it has not approved the job yet",
    Decline.OUT_OF_RANGE: "its values are not finite or too large",
    Decline.LOST: "it restarted during the sum",
    Decline.UNTRUSTED: "what the coordinator sent does not verify",
    Decline.OLD_EPOCH: "the job's key was replaced, so submit the job again",
    Decline.PEER: "a peer's keys or shares do not verify",
    Decline.RELEASE: "it runs another release of rarefed",
}
SENDS_FALSE_KEYS = "its keys or shares do not verify at its peers"
COHORT_TOO_SMALL = "the cohort is under its minimum"

# Asking again cannot change these answers. Data and policy can be mended while a job waits.
_FINAL = {Decline.OUT_OF_RANGE, Decline.UNTRUSTED, Decline.OLD_EPOCH, Decline.RELEASE}
_FINAL_AT_ROLL_CALL = {*_FINAL, Decline.DATA, Decline.POLICY}


@dataclass(frozen=True)
class Refusal:
    reason: Decline.Reason
    time: float


@dataclass(frozen=True)
class Selection:
    needed: int  # survivors
    cohort: list[str] = field(default_factory=list)  # empty if the step cannot start
    missing: list[str] = field(default_factory=list)
    hopeless: bool = False


class Selector:
    def __init__(self, job: Job, roll: Sequence[str], recent: Sequence[str], now: float) -> None:
        """`roll` answered the roll call; `recent` were in the last step that asked everyone."""
        self._job = job
        self.roll = set(roll)
        self._recent = set(recent)
        self._join_until = now + job.federation.join_seconds
        self.refusals: dict[str, Refusal] = {}
        self.pinned: list[str] = []  # once set, the step may go on with these sites only

    def committed(self, survivors: Sequence[str]) -> None:
        self.roll = self.roll or set(survivors)
        self.refusals, self.pinned, self._join_until = {}, [], 0

    def quorum(self, members: set[str]) -> int:
        sites = self.roll & members if self.roll else members
        return self._job.federation.min_sites or majority(len(sites))

    def select(
        self,
        state: State,
        plan: Plan,
        members: set[str],
        present: set[str],
        slow: set[str],
        now: float,
    ) -> Selection:
        """`slow` sites missed a deadline lately, and are asked only if the step needs them."""
        final = _FINAL if state.step else _FINAL_AT_ROLL_CALL
        willing = members - {site for site, r in self.refusals.items() if r.reason in final}
        quorum = self.quorum(members if state.step else willing)
        size = None if plan.cohort is Cohort.ALL else self._job.training.sites_per_round
        needed = max(fewest_sites(self._job, plan), min(quorum, majority(size) if size else quorum))
        if self.pinned:
            willing &= set(self.pinned)
            quorum = needed = len(self.pinned)
        elif plan.cohort is Cohort.SAME:
            willing &= set(state.header.survivors)
            quorum = needed = max(MIN_COHORT, min(needed, len(state.header.survivors)))
        if len(willing) < quorum and (self.pinned or willing != members):
            return Selection(needed, hopeless=True)

        available = willing & present - self.refusals.keys()
        expected = willing & self._recent if state.step else willing
        joining = now < self._join_until and not self.pinned
        if len(available) < quorum or (joining and not expected <= available):
            for site, refusal in list(self.refusals.items()):
                if now - refusal.time >= RETRY_SECONDS:
                    del self.refusals[site]
            return Selection(needed, missing=sorted(willing - available))
        if len(available - slow) >= quorum:
            available -= slow
        if self.pinned or plan.cohort is not Cohort.SAMPLE:
            return Selection(
                len(available) if joining and not state.step else needed, sorted(available)
            )
        return Selection(needed, draw_cohort(available, size, self._job.training.seed, plan.round))
