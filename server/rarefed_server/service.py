"""The gRPC calls: check the caller's certificate, then hand over to the coordinator."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import grpc

from rarefed_common.audit import AuditLog
from rarefed_common.bundle import Role
from rarefed_common.certificates import Identity, identify
from rarefed_common.errors import RarefedError
from rarefed_common.wire import has_ended, to_frames
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2_grpc import CoordinatorServicer
from rarefed_server.hub import Connection, Hub

log = logging.getLogger(__name__)
Context = Any  # grpc.aio.ServicerContext, whose stubs do not match its behaviour
_WATCH_SECONDS = 0.1


class Service(CoordinatorServicer):
    def __init__(self, hub: Hub, audit: AuditLog) -> None:
        self._hub, self._coordinator, self._audit = hub, hub.coordinator, audit

    async def Join(self, _: object, context: Context) -> None:
        connection = Connection(await self._caller(context, Role.SITE))
        pumps = []
        try:
            await self._hub.attach(connection, _certificate(context))
            for pump in (self._read, self._write):
                pumps.append(asyncio.create_task(pump(connection, context)))
                pumps[-1].add_done_callback(lambda task: _close_after(task, connection))
            goodbye = await asyncio.shield(connection.closed)
        finally:
            self._hub.detach(connection)
            for task in pumps:
                task.cancel()
        await context.abort(goodbye.code, goodbye.reason)

    async def Submit(self, job: pb.SignedJob, context: Context) -> api.JobStatus:
        async with self._operator(context) as operator:
            await self._record("submit", operator, job=job.id)
            return await self._hub.call(self._coordinator.submit, job, time.time())

    async def Cancel(self, request: api.JobRequest, context: Context) -> api.JobStatus:
        async with self._operator(context) as operator:
            job = await self._hub.call(self._coordinator.job_status, request.id)
            await self._record("cancel", operator, job=job.id)
            return await self._hub.call(self._coordinator.cancel, job.id, time.time())

    async def Status(self, _: api.StatusRequest, context: Context) -> api.FederationStatus:
        async with self._operator(context):
            return await asyncio.to_thread(self._hub.status)

    async def Watch(self, request: api.JobRequest, context: Context) -> None:
        job_id, sent, last = request.id, request.from_step, None
        while True:
            async with self._operator(context):  # each time, as the stream may outlive its right
                update = await self._hub.call(self._coordinator.update, job_id, sent)
            job_id, sent = update.status.id, sent + len(update.steps)
            if update.steps or update.status != last:
                await context.write(update)
            last = update.status
            if sent >= update.status.steps:
                if has_ended(update.status):
                    return
                await asyncio.sleep(_WATCH_SECONDS)

    async def Export(self, request: api.JobRequest, context: Context) -> None:
        async with self._operator(context) as operator:
            export = await self._hub.call(self._coordinator.export, request.id)
            await self._record("export", operator, job=export.job.id)
        for frame in to_frames(export):
            await context.write(frame)

    async def ExchangeNotice(self, notice: pb.Notice, context: Context) -> pb.Notice:
        async with self._operator(context) as operator:
            if notice.signed and await self._hub.offer_notice(notice.signed):
                membership = self._hub.registry.membership
                await self._record(
                    "membership", operator, serial=membership.serial, epoch=membership.epoch
                )
            return pb.Notice(signed=self._hub.registry.membership.signed)

    async def _record(self, action: str, operator: Identity, **facts: object) -> None:
        await self._hub.call(self._audit.record, action, operator=operator.name, **facts)

    async def _read(self, connection: Connection, context: Context) -> None:
        await self._hub.deliver(connection, _frames(context))

    async def _write(self, connection: Connection, context: Context) -> None:
        while True:
            await context.write(await connection.outbox.get())

    @asynccontextmanager
    async def _operator(self, context: Context) -> AsyncIterator[Identity]:
        identity = await self._caller(context, Role.OPERATOR)
        try:
            yield identity
        except RarefedError as error:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, str(error))

    async def _caller(self, context: Context, role: Role) -> Identity:
        try:
            identity = identify(_certificate(context))
            reason = self._hub.refusal(identity)
        except RarefedError as error:
            reason = str(error)
        if reason:
            log.warning("Refused a call: %s", reason)
            await context.abort(grpc.StatusCode.UNAUTHENTICATED, reason)
        if identity.role is not role:
            reason = f"This call needs the role {role}, and {identity.name} has {identity.role}."
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, reason)
        return identity


async def _frames(context: Context) -> AsyncIterator[api.Frame]:
    while (frame := await context.read()) is not grpc.aio.EOF:
        yield frame


def _certificate(context: Context) -> bytes:
    return bytes(context.auth_context()["x509_pem_cert"][0])


def _close_after(pump: asyncio.Task[None], connection: Connection) -> None:
    connection.close_after(None if pump.cancelled() else pump.exception())
