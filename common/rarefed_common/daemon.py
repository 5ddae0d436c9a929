"""What both daemons need of their process: a metrics port and a clean stop."""

import asyncio
import logging
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

from prometheus_client import CollectorRegistry, start_http_server

from rarefed_common.channel import check_address, join_address
from rarefed_common.errors import RarefedError


def serve_metrics(address: str, registry: CollectorRegistry) -> str:
    """Serve /metrics on exactly this address, and return it with the port that it got."""
    host, port = check_address(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise RarefedError(f"Cannot serve metrics on {address}: {error.strerror}.") from None
    return join_address(host, server.server_port)


def run_until_signal(main: Coroutine[Any, Any, None], *, supervised: bool = False) -> None:
    """Run `main`; SIGTERM and SIGINT cancel it, which is a normal end.

    A supervised daemon also ends when its standard input closes, as it does if its parent dies.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")

    async def guarded() -> None:
        task, loop = asyncio.ensure_future(main), asyncio.get_running_loop()

        def stop() -> None:
            if not task.cancelling():  # a second signal must not interrupt the clean-up
                task.cancel()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        if supervised:
            loop.add_reader(sys.stdin, stop)
        with suppress(asyncio.CancelledError):
            await task

    asyncio.run(guarded())
