"""A running job's status: where it is, what it has cost, and what it has published."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from rarefed_common.job import Job
from rarefed_common.measures import History, StepRecord
from rarefed_common.steps import Plan, step_name
from rarefed_common.wire import measures_to_wire
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_server.collection import Phase
from rarefed_server.links import Links

log = logging.getLogger(__name__)


def queued_status(job_id: str, job: Job) -> api.JobStatus:
    return api.JobStatus(
        id=job_id, name=job.name, rounds=job.training.rounds, tolerance=job.convergence.tolerance
    )


class Account:
    def __init__(
        self, job_id: str, job: Job, steps: Sequence[StepRecord], links: Links, now: float
    ) -> None:
        self.status = queued_status(job_id, job)
        self.status.state = api.JobStatus.RUNNING
        self._links = links
        self._history = History(job.convergence)
        self._round_seconds = 0.0
        self._phase_start = self._attempt_start = now
        for step in steps:
            self._add(step)
        self._begin_step(now)

    def snapshot(self) -> api.JobStatus:
        history = self._history
        derived = {"flcr": history.flcr, "cei": history.cei, "loss_change": history.latest_change}
        self.status.measures.clear()
        self.status.measures.update(history.latest)
        self.status.measures.update({k: v for k, v in derived.items() if v is not None})
        return api.JobStatus.FromString(self.status.SerializeToString())

    def attempt(self, plan: Plan, cohort: Sequence[str], now: float) -> None:
        self.status.step_kind = plan.kind
        self.status.round = max(self.status.round, plan.round)
        self.status.selected[:] = cohort
        self.enter(Phase.KEYS, now)
        self._phase_start = self._attempt_start = now

    def enter(self, phase: Phase, now: float) -> None:
        self._switch(phase, now)
        self.status.state, self.status.message = api.JobStatus.RUNNING, ""
        del self.status.missing[:]

    def wait(self, missing: Sequence[str], now: float) -> None:
        self._switch("", now)
        message = f"Waiting for {self.describe(missing) or 'more sites to be enrolled'}."
        if message != self.status.message:
            log.info("%s: %s", self.status.id, message)
        self.status.state, self.status.message = api.JobStatus.WAITING, message
        self.status.missing[:] = missing

    def describe(self, sites: Sequence[str], absent: str = "not heard from") -> str:
        by_reason = defaultdict(list)
        for site in sites:
            link = self._links[site]
            by_reason[link.declined if link.stream and link.declined else absent].append(site)
        return "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())

    def uploaded(self, site: str, now: float) -> None:
        self._links[site].upload_seconds = now - self._attempt_start
        self._links[site].declined = ""

    def record(
        self, plan: Plan, header: bytes, scores: Mapping[str, pb.Measures], now: float
    ) -> api.StepRecord:
        """The step so far, with its failed attempts but without the time spent waiting."""
        up, down = self._links.traffic()
        return api.StepRecord(
            kind=plan.kind,
            round=plan.round,
            seconds=sum(self._phase_seconds.values()) + now - self._phase_start,
            bytes_up=up - self._traffic_before[0],
            bytes_down=down - self._traffic_before[1],
            header=header,
            site_scores=scores,
        )

    def committed(self, step: StepRecord, invited: Sequence[str], now: float) -> None:
        self._switch("", now)
        self._add(step)
        self.status.dropped[:] = sorted(set(invited) - set(step.sites))
        for site in self.status.dropped:
            self._links[site].dropouts += 1
        self.status.phase_seconds.update(self._phase_seconds)
        self._round_seconds += step.seconds if step.round else 0
        self._begin_step(now)
        name = step_name(step.kind, step.round)
        log.info("%s: %s, %d sites, %.2f s", self.status.id, name, len(step.sites), step.seconds)

    def round_finished(self) -> None:
        self.status.round_seconds, self._round_seconds = self._round_seconds, 0

    def end(self, state: api.JobStatus.State, message: str) -> None:
        self.status.state, self.status.message, self.status.phase = state, message, ""
        del self.status.missing[:]

    def _add(self, step: StepRecord) -> None:
        self._history.add(step)
        status = self.status
        status.steps += 1
        status.round = max(status.round, step.round)
        status.bytes_up, status.bytes_down = self._history.bytes_up, self._history.bytes_down
        for site, scores in step.site_scores.items():
            status.site_scores[site].CopyFrom(measures_to_wire(scores))

    def _begin_step(self, now: float) -> None:
        self.status.progress_time = now
        self._traffic_before = self._links.traffic()
        self._phase_seconds: dict[str, float] = defaultdict(float)

    def _switch(self, phase: str, now: float) -> None:
        if phase != self.status.phase:
            if self.status.phase:
                self._phase_seconds[self.status.phase] += now - self._phase_start
            self.status.phase, self._phase_start = phase, now
