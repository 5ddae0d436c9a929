"""A site's answers to the coordinator, from one invitation to the next."""

import logging
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

from rarefed_client.protocol.declines import Lost, OldEpoch, complain, decline_for
from rarefed_client.protocol.ledger import Ledger
from rarefed_client.protocol.member import Member, SumFailed
from rarefed_client.protocol.noise_stock import NoiseStock
from rarefed_common import errors
from rarefed_common.federation_key import Keyring
from rarefed_common.job import Job
from rarefed_common.paillier import Cipher
from rarefed_common.sealed_state import State, by_hash, unseal_final
from rarefed_common.signed_job import verify_job
from rarefed_common.steps import Cohort, Contribution, Parts, Plan, Program, step_name
from rarefed_common.sum_rules import fewest_sites
from rarefed_common.wire import PROTOCOL_VERSION, measures_to_wire
from rarefed_proto import sum_pb2 as pb

log = logging.getLogger(__name__)
Answers = Iterator[pb.SiteMessage]


# What may follow each message within a sum. The last two come again after a reconnection.
_MAY_FOLLOW = {
    "invite": {"roster"},
    "roster": {"shares"},
    "shares": {"survivors"},
    "survivors": {"survivors", "open"},
    "open": {"survivors", "open"},
}


class Host(Protocol):
    """The hospital around the protocol: its policy and its data."""

    @property
    def share_scores(self) -> bool: ...

    def admit(self, job_id: str, job: Job) -> int:
        """The smallest cohort in which the site takes part in this job; raises if in none."""

    def program(self, job_id: str, job: Job) -> Program:
        """The job on this site's data. It is called on the compute executor."""

    def tidy(self, job_ids: Sequence[str]) -> None:
        """Delete what ended jobs kept for their next step. It is called on the compute executor."""

    def record(self, event: str, **facts: object) -> None:
        """Add to the audit log."""


@dataclass
class _Job:
    signed: pb.SignedJob
    spec: Job
    stock: NoiseStock
    held: dict[bytes, bytes] = field(default_factory=dict)  # sealed parts, by hash
    work: tuple[bytes, Future[Contribution]] | None = None  # by the hash of the state it is for


@dataclass
class _Sum:
    id: int
    job: _Job
    state: State
    plan: Plan
    member: Member
    contribution: Future[Contribution]
    last: str = "invite"


class Site:
    def __init__(
        self, name: str, keyring: Keyring, ledger: Ledger, host: Host, compute: Executor
    ) -> None:
        """`compute` runs the program, one call at a time, while the keys are being agreed."""
        self._name, self._keyring, self._ledger = name, keyring, ledger
        self._host, self._compute = host, compute
        self._cipher = Cipher(keyring.newest.paillier)
        self._job: _Job | None = None
        self._sum: _Sum | None = None
        self._last_complaint = ""
        self._tidy(ledger.ended_jobs())  # the process may have stopped before it got to that

    def hello(self) -> pb.SiteMessage:
        job_id, step = self._ledger.open_job()
        return pb.SiteMessage(hello=pb.Hello(protocol=PROTOCOL_VERSION, open_job=job_id, step=step))

    def handle(self, message: pb.CoordinatorMessage) -> Answers:
        """Send each answer as it is yielded: slow work may follow it."""
        try:
            match message.WhichOneof("body"):
                case "invite":
                    yield self._accept(message.sum, message.invite)
                case "ended":
                    self._end(message.ended)
                case kind:
                    yield from self._continue(kind, message)
        except Exception as error:
            decline = self._decline(error)
            if message.sum:
                yield pb.SiteMessage(sum=message.sum, decline=decline)

    def work_ahead(self) -> bool:
        """Spend a moment without messages on later sums. False if there is nothing to do."""
        if (job := self._job) is None or (job.work and not job.work[1].done()):
            return False  # GMP keeps the interpreter's lock, which training needs between its calls
        try:
            return job.stock.work_ahead()
        except MemoryError:  # the sum under way matters more
            job.stock.clear()
            return False

    def _verified(self, signed: pb.SignedJob) -> _Job:
        return _Job(signed, verify_job(signed, self._keyring), NoiseStock(self._cipher))

    def _accept(self, sum_id: int, invite: pb.Invite) -> pb.SiteMessage:
        self._sum = None
        if invite.HasField("job") and not (self._job and self._job.signed == invite.job):
            self._job = None
            self._job = self._verified(invite.job)
        if (job := self._job) is None:
            raise Lost("The coordinator invited this site to a job that it has not sent.")
        job_id, key = job.signed.id, self._keyring.newest
        if invite.epoch != key.epoch:
            raise errors.RarefedError(
                f"The coordinator uses key epoch {invite.epoch}, and this site has {key.epoch}. "
                "Ask the consortium's administrator to bring both up to date."
            )
        state = State.verify(job.signed, invite.start.state, self._keyring)
        if key.epoch not in (job.signed.epoch, state.header.epoch) and not self._ledger.knows(
            job_id
        ):
            raise OldEpoch(f"Job {job_id} was signed with a key that has since been replaced.")
        if (plan := state.plan) is None:
            raise errors.ProtocolError("The coordinator asked for a step after the last one.")
        if plan.cohort is Cohort.SAME and self._name not in state.header.survivors:
            raise errors.IntegrityError("This step is only for the survivors of the one before.")
        min_cohort = max(self._host.admit(job_id, job.spec), fewest_sites(job.spec, plan))
        self._ledger.advance(job_id, state.lineage(invite.start.ancestors))

        parts = self._unseal(job, state, invite.start.parts, plan.needs)
        if self._cipher.n != key.paillier.n:
            self._cipher = Cipher(key.paillier)
        if job.stock.cipher is not self._cipher:
            job.stock = NoiseStock(self._cipher)
        member = Member(self._name, key, job.stock, state.hash, plan.vector_bits)
        work = self._start_work(job, state, plan, parts)
        self._sum = _Sum(sum_id, job, state, plan, member, work)
        return pb.SiteMessage(sum=sum_id, advert=member.advertise(min_cohort))

    def _unseal(
        self, job: _Job, state: State, sent: Sequence[bytes], names: Sequence[str] | None = None
    ) -> Parts:
        """The named parts, or all. Those that the state no longer has are forgotten."""
        fresh, current = by_hash(sent), {ref.hash for ref in state.part_refs()}
        if not fresh.keys() <= current:
            raise errors.IntegrityError("A part of the job's state was altered.")
        job.held = {part: sealed for part, sealed in job.held.items() if part in current} | fresh
        if any(ref.hash not in job.held for ref in state.part_refs(names)):
            raise Lost("This site lacks a part of the job's state, and will ask for it again.")
        return state.unseal_parts(self._keyring, job.held, names)

    def _start_work(
        self, job: _Job, state: State, plan: Plan, parts: Parts
    ) -> Future[Contribution]:
        """A second attempt at a step takes over the first one's training, unless that failed."""
        if job.work:
            state_hash, work = job.work
            if state_hash == state.hash and not (work.done() and work.exception()):
                return work
            work.cancel()
        job.work = state.hash, self._run(job, lambda program: program.contribute(plan, parts))
        return job.work[1]

    def _continue(self, kind: str | None, message: pb.CoordinatorMessage) -> Answers:
        if (current := self._sum) is None or current.id != message.sum:
            raise Lost("This site no longer has the secrets of the sum under way.")
        if kind not in _MAY_FOLLOW[current.last]:
            raise errors.ProtocolError(f"The coordinator sent '{kind}' after '{current.last}'.")
        current.last = kind
        job_id, member = current.job.signed.id, current.member
        match kind:
            case "roster":
                self._ledger.check_cohort(job_id, [a.site for a in message.roster.adverts])
                yield pb.SiteMessage(sum=current.id, shares=member.share(message.roster.adverts))
                member.prepare_noise()
            case "shares":
                member.accept_shares(message.shares.by_peer)
                yield pb.SiteMessage(sum=current.id, upload=self._upload(current))
            case "survivors":
                release = member.release(message.survivors.sites)
                self._ledger.answer(job_id, member.survivors)
                self._record("released", current, member.survivors)
                step = step_name(current.plan.kind, current.plan.round)
                log.info("%s: in the %s sum, over %d sites", job_id, step, len(member.survivors))
                self._last_complaint = ""
                yield pb.SiteMessage(sum=current.id, release=release)
            case "open":
                yield pb.SiteMessage(sum=current.id, result=self._open(current, message.open))

    def _upload(self, current: _Sum) -> pb.Upload:
        contribution = current.contribution.result()
        upload = current.member.upload(contribution.vector)
        if contribution.own_scores and self._host.share_scores:
            upload.own_scores.CopyFrom(measures_to_wire(contribution.own_scores))
        facts = {"bytes": upload.ByteSize(), "own_scores": upload.HasField("own_scores")}
        self._record("uploaded", current, current.member.sharers, **facts)
        return upload

    def _open(self, current: _Sum, request: pb.Open) -> pb.StateDelivery:
        job, survivors = current.job, current.member.survivors
        try:
            total = current.member.open(request)
        except SumFailed:
            self._leave(job.signed.id)  # so that the coordinator gets no second try
            raise
        parts = self._unseal(job, current.state, request.parts)
        outcome = self._run(
            job, lambda program: program.apply(current.plan, parts, total, len(survivors))
        ).result()
        result = current.state.seal_next(self._keyring.newest, outcome, survivors)
        job.held |= by_hash(result.parts)
        self._record("opened", current, survivors, bytes=result.ByteSize())
        return result

    def _end(self, ended: pb.JobEnded) -> None:
        self._job = self._sum = None
        job, job_id = self._verified(ended.job), ended.job.id
        parts = None
        try:
            if ended.HasField("final") and self._ledger.knows(job_id):
                state, parts = unseal_final(ended.job, ended.final, self._keyring)
                self._ledger.advance(job_id, state.lineage(ended.final.ancestors))
        finally:
            self._leave(job_id)
        self._host.record("ended", job=job_id, finished=ended.HasField("final"))
        if parts is not None:  # it can take minutes, and the next job's keys must not wait for it
            self._in_background(lambda: self._host.program(job_id, job.spec).finish(parts))
        self._in_background(lambda: log.info("%s: ended", job_id))

    def _leave(self, job_id: str) -> None:
        self._ledger.end(job_id)
        self._tidy([job_id])

    def _tidy(self, job_ids: Sequence[str]) -> None:
        self._in_background(lambda: self._host.tidy(job_ids))

    def _in_background(self, call: Callable[[], None]) -> None:
        """After whatever is being computed now."""

        def report(work: Future[None]) -> None:
            if error := work.exception():
                complain(error)

        self._compute.submit(call).add_done_callback(report)

    def _run[T](self, job: _Job, call: Callable[[Program], T]) -> Future[T]:
        return self._compute.submit(lambda: call(self._host.program(job.signed.id, job.spec)))

    def _decline(self, error: Exception) -> pb.Decline:
        decline = decline_for(error, opening=self._sum is not None and self._sum.last == "open")
        if not isinstance(error, Lost):
            self._sum = None
        if str(error) != self._last_complaint:
            self._last_complaint = str(error)
            complain(error)
            job_id, reason = (
                self._job and self._job.signed.id,
                pb.Decline.Reason.Name(decline.reason),
            )
            with suppress(errors.StorageError):  # which may be the very reason
                self._host.record("declined", job=job_id, reason=reason.lower())
        return decline

    def _record(self, event: str, current: _Sum, sites: list[str], **facts: object) -> None:
        plan, job_id = current.plan, current.job.signed.id
        where = {"step": current.state.step, "kind": plan.kind, "round": plan.round}
        self._host.record(event, job=job_id, **where, **facts, sites=sites)
