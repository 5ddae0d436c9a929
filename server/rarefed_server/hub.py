"""Runs the coordinator on a thread of its own, and keeps each site's open stream."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import grpc

from rarefed_common.certificates import Identity
from rarefed_common.errors import RarefedError, StorageError
from rarefed_common.handoff import Handoff
from rarefed_common.wire import to_frames
from rarefed_proto import coordinator_pb2 as api
from rarefed_proto import sum_pb2 as pb
from rarefed_server.coordinator import Coordinator
from rarefed_server.registry import Registry

log = logging.getLogger(__name__)
_TICK_SECONDS = 0.1
_TICKS_PER_MEMBERSHIP_CHECK = 20


class Goodbye(NamedTuple):
    code: grpc.StatusCode
    reason: str


@dataclass(eq=False)
class Connection:
    identity: Identity
    outbox: asyncio.Queue[api.Frame] = field(default_factory=asyncio.Queue)
    closed: asyncio.Future[Goodbye] = field(default_factory=asyncio.Future)

    def queue(self, frames: list[api.Frame]) -> None:
        """As frames, a large message is held once, and freed piece by piece as it is sent."""
        for frame in frames:
            self.outbox.put_nowait(frame)

    def close(self, code: grpc.StatusCode, reason: str) -> None:
        if not self.closed.done():
            self.closed.set_result(Goodbye(code, reason))

    def close_after(self, error: BaseException | None) -> None:
        if isinstance(error, RarefedError):
            self.close(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        else:
            self.close(grpc.StatusCode.UNAVAILABLE, "")


class Hub:
    """Multiplying and storing happen on the thread, so they never hold up the event loop."""

    def __init__(self, coordinator: Coordinator, registry: Registry) -> None:
        self.coordinator, self.registry = coordinator, registry
        self._thread = ThreadPoolExecutor(1, "coordinator")
        self._connections: dict[str, Connection] = {}
        self._fault: BaseException | None = None

    async def call[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        future = self._thread.submit(lambda: self._guarded(function, *args, **kwargs))
        return await asyncio.shield(asyncio.wrap_future(future))

    def status(self) -> api.FederationStatus:
        """It blocks, so it is for other threads than the event loop's."""

        def gather() -> api.FederationStatus:
            status = self.coordinator.status()
            status.certificate_expiry.update(self.registry.expiry())
            return status

        return self._thread.submit(self._guarded, gather).result()

    async def keep_time(self) -> None:
        """Runs until cancelled, or raises the fault after which the coordinator must not go on."""
        while True:
            for _ in range(_TICKS_PER_MEMBERSHIP_CHECK):
                await self.call(self.coordinator.tick, time.time())
                await asyncio.sleep(_TICK_SECONDS)
            await self._spread(await self.call(self.registry.reread_bundle))

    def stop(self) -> None:
        self._connections.clear()  # their streams end after this, with nobody left to tell
        self._thread.shutdown()

    async def offer_notice(self, signed: bytes) -> bool:
        """Whether it was newer, and so was adopted."""
        adopted = await self.call(self.registry.offer, signed)
        await self._spread(adopted)
        return adopted

    def refusal(self, identity: Identity) -> str | None:
        return self.registry.membership.refusal(identity, datetime.now(UTC))

    async def attach(self, connection: Connection, certificate: bytes) -> None:
        site, loop = connection.identity.name, asyncio.get_running_loop()
        if earlier := self._connections.get(site):
            reason = f"{site} connected again. If this repeats, two daemons share one bundle."
            earlier.close(grpc.StatusCode.ABORTED, reason)
        self._connections[site] = connection
        connection.queue(to_frames(self._notice()))

        def send(message: pb.CoordinatorMessage) -> None:
            loop.call_soon_threadsafe(connection.queue, to_frames(message))

        def connect() -> None:
            self.registry.register(certificate)
            self.coordinator.set_consortium(self.registry.consortium)
            self.coordinator.connect(site, send, time.time())

        await self.call(connect)
        log.info("%s connected", site)

    async def deliver(self, connection: Connection, frames: AsyncIterable[api.Frame]) -> None:
        site, handoff = connection.identity.name, Handoff(self._thread, connection.close_after)
        async for frame in frames:
            await handoff.ready()
            if not connection.closed.done():
                receive = self.coordinator.receive
                handoff.start(partial(self._guarded, receive, site, frame, time.time()))
        await handoff.ready()

    def detach(self, connection: Connection) -> None:
        site = connection.identity.name
        connection.close(grpc.StatusCode.CANCELLED, "")
        if self._connections.get(site) is connection:
            del self._connections[site]
            self._thread.submit(self._guarded, self.coordinator.disconnect, site, time.time())
            log.info("%s disconnected. %s", site, connection.closed.result().reason)

    async def _spread(self, changed: bool) -> None:
        """Cut off whoever may no longer be served, then move the others to the current key."""
        for connection in list(self._connections.values()):
            if reason := self.refusal(connection.identity):
                connection.close(grpc.StatusCode.UNAUTHENTICATED, reason)
                self.detach(connection)
            elif changed:
                connection.queue(to_frames(self._notice()))
        if changed:
            await self.call(lambda: self.coordinator.set_consortium(self.registry.consortium))

    def _notice(self) -> pb.CoordinatorMessage:
        return pb.CoordinatorMessage(notice=pb.Notice(signed=self.registry.membership.signed))

    def _guarded[**P, T](self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """After a failed write or a bug, memory may be ahead of the disk: it must restart."""
        if self._fault:
            raise self._fault
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if isinstance(error, StorageError) or not isinstance(error, RarefedError):
                self._fault = error
            raise
