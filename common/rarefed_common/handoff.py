"""A stream's messages, passed from the event loop to a worker thread."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress


class Handoff:
    """One message at a time. A message that is handled without error does not wake the loop."""

    def __init__(self, worker: Executor, on_error: Callable[[BaseException], object]) -> None:
        self._worker, self._on_error = worker, on_error
        self._loop = asyncio.get_running_loop()
        self._last: Future[None] | None = None

    async def ready(self) -> None:
        """Wait for the last message, and raise its error if it had one."""
        if self._last and self._last.done():
            self._last.result()
        elif self._last:
            await asyncio.shield(asyncio.wrap_future(self._last))

    def start(self, handle: Callable[[], None]) -> None:
        self._last = self._worker.submit(handle)
        self._last.add_done_callback(self._report)

    def _report(self, work: Future[None]) -> None:
        if error := work.exception():
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._on_error, error)
