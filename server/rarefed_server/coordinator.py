"""The coordinator without sockets or a clock: events in, messages out through each site's sender.

Not safe to share between threads.
"""

import logging
from collections.abc import Iterable

from rarefed_common.errors import ProtocolError, RarefedError, StorageError
from rarefed_common.signed_job import read_job
from rarefed_common.wire import PROTOCOL_VERSION, has_ended, parse, wire_bytes
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_server.account import queued_status
from rarefed_server.job_run import Consortium, JobRun
from rarefed_server.links import Link, Links, Sender, Stream
from rarefed_server.state_relay import missed_headers
from rarefed_server.store import Store

log = logging.getLogger(__name__)
_ENDED_JOBS_SHOWN = 20
_STEPS_PER_UPDATE = 2  # with the largest cohorts, more would not fit in one gRPC message


class Coordinator:
    def __init__(self, store: Store, consortium: Consortium) -> None:
        self._store, self._consortium = store, consortium
        self._links = Links()
        self._run: JobRun | None = None
        self._queue_empty = False

    def set_consortium(self, consortium: Consortium) -> None:
        if self._run and consortium.epoch != self._consortium.epoch:
            self._run.rekey()
        self._consortium = consortium

    def connect(self, site: str, send: Sender, now: float) -> None:
        self.disconnect(site, now)
        self._links[site].stream = Stream(send, heard=now)

    def disconnect(self, site: str, now: float) -> None:
        self._links[site].stream = None
        if self._run:
            self._run.left(site, now)
        self.tick(now)

    def receive(self, site: str, frame: api.Frame, now: float) -> None:
        """Raises ProtocolError if the site is at fault; the caller then closes its stream."""
        link = self._links[site]
        stream = link.stream
        assert stream
        stream.hear(now)
        if (content := stream.assembler.add(frame, stream.allowance)) is None:
            return
        message = parse(pb.SiteMessage, content)
        link.bytes_up += wire_bytes(message)
        stream.account_for(message.WhichOneof("body"))
        if not stream.greeted:
            self._greet(site, stream, message.hello)
        elif self._run:
            self._run.receive(site, message, now)
        self.tick(now)

    def tick(self, now: float) -> None:
        """Let time pass. Call it a few times a second."""
        while self._run or self._start_next(now):
            assert self._run
            self._run.advance(self._consortium, now)
            if not self._run.ended:
                return
            self._close(self._run)

    def submit(self, signed: pb.SignedJob, now: float) -> api.JobStatus:
        job, stored = read_job(signed), self._store.signed_job(signed.id)
        if stored is None:
            if signed.epoch != self._consortium.epoch:
                raise RarefedError(
                    f"The job is signed for key epoch {signed.epoch}, and the coordinator is at "
                    f"{self._consortium.epoch}. Give it the authority's newest membership notice."
                )
            self._store.add_job(signed, queued_status(signed.id, job))
            self._queue_empty = False
            self.tick(now)
        elif stored != signed:
            raise RarefedError(f"Another job already has the id {signed.id}. Submit it again.")
        return self.job_status(signed.id)

    def cancel(self, id_or_name: str, now: float) -> api.JobStatus:
        status = self.job_status(id_or_name)
        if has_ended(status):
            raise RarefedError(f"Job {status.id} has already ended.")
        if self._run and self._run.signed.id == status.id:
            self._run.end(api.JobStatus.CANCELLED)
            self.tick(now)
        else:
            status.state = api.JobStatus.CANCELLED
            self._store.end_job(status)
        return self.job_status(status.id)

    def job_status(self, id_or_name: str) -> api.JobStatus:
        if (status := self._store.find(id_or_name)) is None:
            named = f" with the id or name '{id_or_name}'" if id_or_name else ""
            raise RarefedError(f"There is no job{named}. `rarefed status` lists the jobs.")
        return self._live(status)

    def update(self, id_or_name: str, from_step: int) -> api.JobUpdate:
        status = self.job_status(id_or_name)
        steps = self._store.steps(status.id, from_step, _STEPS_PER_UPDATE)
        return api.JobUpdate(status=status, steps=steps)

    def export(self, id_or_name: str) -> api.JobExport:
        status = self.job_status(id_or_name)
        if status.state != api.JobStatus.FINISHED:
            state = api.JobStatus.State.Name(status.state).lower()
            raise RarefedError(f"Job {status.id} has no model to export: its state is '{state}'.")
        return api.JobExport(
            job=self._store.signed_job(status.id),
            final=self._store.state(status.id),
            steps=self._store.steps(status.id),
        )

    def status(self) -> api.FederationStatus:
        sites = [
            api.SiteStatus(
                name=site,
                connected=link.stream is not None,
                declined=link.declined,
                bytes_up=link.bytes_up,
                bytes_down=link.bytes_down,
                dropouts=link.dropouts,
                upload_seconds=link.upload_seconds,
            )
            for site in sorted(self._consortium.sites)
            if (link := self._links[site])
        ]
        jobs = map(self._live, self._store.statuses(_ENDED_JOBS_SHOWN))
        return api.FederationStatus(jobs=jobs, sites=sites, epoch=self._consortium.epoch)

    def _live(self, stored: api.JobStatus) -> api.JobStatus:
        run = self._run
        return run.account.snapshot() if run and run.signed.id == stored.id else stored

    def _greet(self, site: str, stream: Stream, hello: pb.Hello) -> None:
        if hello.protocol != PROTOCOL_VERSION:
            raise ProtocolError(
                f"The site speaks protocol version {hello.protocol}, and the coordinator "
                f"version {PROTOCOL_VERSION}. Install the same rarefed on both."
            )
        stream.greeted, stream.position = True, (hello.open_job, hello.step)
        self._links[site].declined = ""
        missed = self._store.find(hello.open_job) if hello.open_job else None
        if missed and has_ended(missed):
            self._announce_end(missed, [self._links[site]])
        if self._run:
            self._run.joined(site)

    def _start_next(self, now: float) -> bool:
        signed = None if self._queue_empty else self._store.next_job()
        self._queue_empty = signed is None
        if signed:
            log.info("%s: running", signed.id)
            try:
                self._run = JobRun(signed, self._store, self._links, now)
            except RarefedError as error:  # all that it reads was checked before it was stored
                raise StorageError(
                    f"Job {signed.id} cannot be read from the state. {error}"
                ) from None
        return signed is not None

    def _close(self, run: JobRun) -> None:
        status, self._run = run.account.snapshot(), None
        self._store.end_job(status)
        state = api.JobStatus.State.Name(status.state).lower()
        log.info("%s: %s. %s", status.id, state, status.message)
        for link in self._links.values():
            link.declined, link.benched_until = "", 0
        self._announce_end(status, self._links.values())

    def _announce_end(self, status: api.JobStatus, links: Iterable[Link]) -> None:
        job, finished = self._store.signed_job(status.id), status.state == api.JobStatus.FINISHED
        final = self._store.state(status.id) if finished else None
        for link in links:
            if link.stream and link.stream.greeted:
                if final:
                    final.ancestors[:] = missed_headers(
                        self._store, link.stream, status.id, status.steps
                    )
                link.send(pb.CoordinatorMessage(ended=pb.JobEnded(job=job, final=final)))
