"""An operator's calls to a running coordinator.

What only jobs need is imported where it is used, which spares `rarefed status` NumPy.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Self

import grpc

from rarefed_client.explain import explain_failure
from rarefed_common.bundle import Role, load_bundle
from rarefed_common.channel import client_credentials, client_options, target
from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.limits import MAX_DOWNLOAD_BYTES
from rarefed_common.membership import Membership
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2_grpc import CoordinatorStub

if TYPE_CHECKING:
    from rarefed_common.job import Job
    from rarefed_common.measures import StepRecord
    from rarefed_common.steps import Parts

_CALL_SECONDS = 60
_PATIENCE_SECONDS = 10  # for a coordinator that is still starting


@dataclass(frozen=True)
class FinishedJob:
    job: "Job"
    parts: "Parts"
    steps: list["StepRecord"]


class Operator:
    def __init__(self, bundle_folder: Path, server: str) -> None:
        self._bundle, self._server = load_bundle(bundle_folder, Role.OPERATOR), server
        credentials = client_credentials(self._bundle)
        self._channel = grpc.secure_channel(target(server), credentials, client_options(server))
        self._stub = CoordinatorStub(self._channel)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._channel.close()

    def wait_for_coordinator(self, seconds: float = _PATIENCE_SECONDS) -> None:
        with self._explained():
            self._stub.Status(api.StatusRequest(), timeout=seconds, wait_for_ready=True)

    def exchange_notice(self, signed: bytes = b"") -> Membership:
        """Offer a membership notice, and learn the coordinator's newest with its keys."""
        with self._explained():
            answer = self._stub.ExchangeNotice(pb.Notice(signed=signed), timeout=_CALL_SECONDS)
        membership = Membership.verify(answer.signed, self._bundle.ca_pem)
        for key in membership.keys_for(self._bundle):
            self._bundle.keyring.add(key)
        return membership

    def submit(self, job: "Job") -> str:
        """Queue the job, and return its id."""
        from rarefed_common.signed_job import sign_job

        self.wait_for_coordinator()
        self.exchange_notice(self._bundle.membership.signed)
        signed = sign_job(job, self._bundle.keyring.newest)
        with self._explained():
            self._stub.Submit(signed, timeout=_CALL_SECONDS)
        return signed.id

    def status(self) -> api.FederationStatus:
        with self._explained():
            status: api.FederationStatus = self._stub.Status(api.StatusRequest(), _CALL_SECONDS)
        return status

    def cancel(self, job: str) -> api.JobStatus:
        with self._explained():
            status: api.JobStatus = self._stub.Cancel(api.JobRequest(id=job), _CALL_SECONDS)
        return status

    def watch(self, job_id: str) -> Iterator[api.JobUpdate | None]:
        """Updates until the job ends, with None now and then while the coordinator is away."""
        from rarefed_common.wire import has_ended

        seen = 0
        while True:
            with self._explained():
                try:
                    for update in self._stub.Watch(api.JobRequest(id=job_id, from_step=seen)):
                        seen += len(update.steps)
                        yield update
                        if has_ended(update.status) and seen >= update.status.steps:
                            return
                except grpc.RpcError as error:
                    if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED):
                        raise
            yield None
            time.sleep(0.5)

    def export(self, job: str) -> FinishedJob:
        """The job with this id or name, or for "" the newest, verified and unsealed."""
        from rarefed_common.sealed_state import unseal_final, verify_steps
        from rarefed_common.signed_job import verify_job
        from rarefed_common.wire import Assembler, parse

        self.exchange_notice()
        assembler, content = Assembler(), None
        with self._explained():
            for frame in self._stub.Export(api.JobRequest(id=job)):
                content = assembler.add(frame, MAX_DOWNLOAD_BYTES)
        export, keyring = parse(api.JobExport, content or b""), self._bundle.keyring
        spec = verify_job(export.job, keyring)
        if job not in ("", export.job.id, spec.name):
            raise IntegrityError(f"Asked for job {job}, the coordinator sent {export.job.id}.")
        final, parts = unseal_final(export.job, export.final, keyring)
        return FinishedJob(spec, parts, verify_steps(final, export.steps))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            if error.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED):
                raise RarefedError(explain_failure(self._bundle.folder, self._server)) from None
            raise RarefedError(error.details()) from None
