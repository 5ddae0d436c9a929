"""A hospital's process: hold one stream to the coordinator, and open it again when it breaks."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

import grpc

from rarefed_client.explain import explain_failure
from rarefed_client.hospital import Hospital, SiteOptions
from rarefed_client.metrics import SiteMetrics, TimedThread
from rarefed_client.protocol.ledger import Ledger
from rarefed_client.protocol.site import Site
from rarefed_common.bundle import Role, load_bundle
from rarefed_common.channel import MAX_BACKOFF_SECONDS, check_address, open_channel
from rarefed_common.daemon import run_until_signal, serve_metrics
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.handoff import Handoff
from rarefed_common.limits import MAX_DOWNLOAD_BYTES
from rarefed_common.membership import Membership
from rarefed_common.wire import HEARTBEAT_SECONDS, Assembler, parse, to_frames, wire_bytes
from rarefed_proto import sum_pb2 as pb
from rarefed_proto.coordinator_pb2_grpc import CoordinatorStub

log = logging.getLogger(__name__)
Call = Any  # grpc.aio.StreamStreamCall of frames
Send = Callable[[pb.SiteMessage], None]
_FIRST_PAUSE_SECONDS = 0.2
_FAILURES_PER_DIAGNOSIS = 20


def run_site(options: SiteOptions, *, supervised: bool) -> NoReturn:
    run_until_signal(SiteDaemon(options).run(), supervised=supervised)


class SiteDaemon:
    def __init__(self, options: SiteOptions) -> None:
        check_address(options.server)
        self._options = options
        self._bundle = load_bundle(options.bundle, Role.SITE)
        self._keyring = self._bundle.keyring
        self._hospital = Hospital(self._bundle.name, options)
        ledger = Ledger(options.state / "site.sqlite")
        self._notice_file, self._notice_serial = options.state / "membership.json", 0
        if self._notice_file.exists():
            self._take_notice(self._notice_file.read_bytes())
        self._metrics = SiteMetrics()
        self._protocol = ThreadPoolExecutor(1, "protocol")
        self._wanted = threading.Event()  # something waits for the protocol's thread
        self._compute = TimedThread("compute", self._metrics.compute)
        self._site = Site(self._bundle.name, self._keyring, ledger, self._hospital, self._compute)
        self._connected = False
        self._metrics.connected.set_function(lambda: self._connected)
        self._failures = 0
        self._last_complaint = ""

    async def run(self) -> None:
        """Serve until cancelled."""
        if address := self._options.metrics:
            log.info("Metrics on http://%s/metrics", serve_metrics(address, self._metrics.registry))
        prepared = asyncio.wrap_future(self._compute.submit(self._hospital.prepare))
        await asyncio.gather(prepared, self._stay_connected())

    async def _stay_connected(self) -> None:
        while True:
            try:
                self._reload_bundle()
                async with open_channel(self._bundle, self._options.server) as channel:
                    await self._converse(CoordinatorStub(channel).Join())
            except grpc.aio.AioRpcError as error:
                await self._report(error)
            except (RarefedError, OSError) as error:
                self._complain(str(error))
            self._connected = False
            await asyncio.sleep(
                min(_FIRST_PAUSE_SECONDS * 1.5 ** min(self._failures, 10), MAX_BACKOFF_SECONDS)
            )
            self._failures += 1

    def _reload_bundle(self) -> None:
        """A renewed certificate counts from the next connection."""
        bundle = load_bundle(self._options.bundle, Role.SITE)
        if (bundle.name, bundle.ca_pem) != (self._bundle.name, self._bundle.ca_pem):
            raise RarefedError(
                f"{bundle.folder} is now another member's bundle. Restart the daemon."
            )
        self._bundle = bundle
        for key in bundle.keyring.keys:
            self._keyring.add(key)

    async def _converse(self, call: Call) -> None:
        loop = asyncio.get_running_loop()
        outbox: asyncio.Queue[pb.SiteMessage] = asyncio.Queue()
        outbox.put_nowait(await loop.run_in_executor(self._protocol, self._site.hello))
        writer = asyncio.create_task(self._write(call, outbox))
        # An error ends the stream at once, and `ready` then raises it.
        handoff = Handoff(self._protocol, lambda _: reader.cancel())

        def send(message: pb.SiteMessage) -> None:
            loop.call_soon_threadsafe(outbox.put_nowait, message)

        reader = asyncio.create_task(self._read(call, handoff, send))
        try:
            await asyncio.wait([reader])
        finally:
            for each in (reader, writer, call):
                each.cancel()
            self._wanted.set()
        await handoff.ready()
        reader.result()

    async def _read(self, call: Call, handoff: Handoff, send: Send) -> None:
        assembler = Assembler()
        async for frame in call:
            self._wanted.set()
            await handoff.ready()  # first, so that two large messages are never held together
            if (content := assembler.add(frame, MAX_DOWNLOAD_BYTES)) is not None:
                self._wanted.clear()
                handoff.start(partial(self._handle, content, send))

    async def _write(self, call: Call, outbox: asyncio.Queue[pb.SiteMessage]) -> None:
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):  # the reader reports it
            while True:
                try:
                    async with asyncio.timeout(HEARTBEAT_SECONDS):
                        message = await outbox.get()
                except TimeoutError:
                    message = pb.SiteMessage(heartbeat=pb.Heartbeat())
                    self._failures = 0  # a stream that lasted this long is a good one
                for frame in to_frames(message):
                    await call.write(frame)
                self._metrics.bytes.labels("up").inc(wire_bytes(message))

    def _handle(self, content: bytes, send: Send) -> None:
        message = parse(pb.CoordinatorMessage, content)
        self._metrics.bytes.labels("down").inc(wire_bytes(message))
        if message.HasField("notice"):  # the coordinator opens every stream with one
            self._take_notice(message.notice.signed)
            if not self._connected:
                log.info("Connected to %s as %s", self._options.server, self._bundle.name)
            self._connected, self._last_complaint = True, ""
            return
        with self._metrics.handling.labels(message.WhichOneof("body")).time():
            for answer in self._site.handle(message):
                send(answer)
        while not self._wanted.is_set() and self._site.work_ahead():
            pass

    def _take_notice(self, signed: bytes) -> None:
        """The newest notice is kept, so that no restart returns the site to a replaced key."""
        membership = Membership.verify(signed, self._bundle.ca_pem)
        if membership.serial > self._notice_serial:
            write_atomically(self._notice_file, signed)
            self._notice_serial, before = membership.serial, self._keyring.newest.epoch
            for key in membership.keys_for(self._bundle):
                self._keyring.add(key)
            if self._keyring.newest.epoch != before:
                log.info("Moved to key epoch %d", self._keyring.newest.epoch)

    async def _report(self, error: grpc.aio.AioRpcError) -> None:
        server = self._options.server
        if error.code() not in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.INTERNAL):
            self._complain(f"The coordinator closed the stream: {error.details()}")
        elif self._failures % _FAILURES_PER_DIAGNOSIS == 3:
            self._complain(await asyncio.to_thread(explain_failure, self._options.bundle, server))
        elif not self._last_complaint:
            self._complain(f"No connection to {server}.")

    def _complain(self, problem: str) -> None:
        if problem != self._last_complaint:
            log.warning("%s Trying again.", problem)
        self._last_complaint = problem
