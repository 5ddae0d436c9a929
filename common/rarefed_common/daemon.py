"""What both daemons need of their process: a metrics port and a clean stop."""

import asyncio
import logging
import os
import signal
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, NoReturn

import uvloop
from prometheus_client import CollectorRegistry, start_http_server

from rarefed_common.channel import check_address, join_address
from rarefed_common.errors import RarefedError, explain_errors


def serve_metrics(address: str, registry: CollectorRegistry) -> str:
    """Serve /metrics on exactly this address, and return it with the port that it got."""
    host, port = check_address(address)
    try:
        server, _ = start_http_server(port, host, registry)
    except OSError as error:
        raise RarefedError(f"Cannot serve metrics on {address}: {error.strerror}.") from None
    return join_address(host, server.server_port)


def run_until_signal(main: Coroutine[Any, Any, None], *, supervised: bool = False) -> NoReturn:
    """Run `main`, then end the process. SIGTERM and SIGINT cancel it, which is a normal end.

    A supervised daemon also ends when its standard input closes, as it does if its parent dies.
    """
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    loop = uvloop.new_event_loop()
    task = loop.create_task(main)

    def stop() -> None:
        if not task.cancelling():  # a second signal must not interrupt the clean-up
            task.cancel()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop)
    if supervised:
        loop.add_reader(sys.stdin, stop)
    try:
        with explain_errors(), suppress(asyncio.CancelledError):
            loop.run_until_complete(task)
    except SystemExit as explained:
        print(explained, file=sys.stderr, flush=True)
    except Exception:
        logging.exception("An unexpected fault stops this daemon.")
    # A normal exit would wait for training or a slow transfer. All that matters is on disk.
    os._exit(0 if task.cancelled() else 1)
