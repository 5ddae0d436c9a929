"""Runs on this machine's cores. A worker imports torch once, and one that dies costs one run."""

import signal
import subprocess
import sys
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import wait

from rarefed_lab.study.grid import Cell
from rarefed_lab.study.orders import Outcome

Answers = Generator[tuple[Cell, bytes], None, None]


class _Worker:
    def __init__(self, number: int, device: str) -> None:
        self.number, self._parcel = number, ""
        self.pipe, theirs = Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), str(number), device]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "rarefed_lab.study.serve", *arguments],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C reaches the study alone, which then ends it
            )

    def start(self, cell: Cell) -> None:
        parcel = cell.case.parcel
        with suppress(ConnectionError):  # its death shows when the answer is read
            self.pipe.send_bytes(cell.order.to_bytes())
            self.pipe.send_bytes(b"" if parcel.digest == self._parcel else parcel.content)
        self._parcel = parcel.digest

    def stop(self) -> int:
        self._process.kill()
        self._process.communicate()
        self.pipe.close()
        return self._process.returncode


def run_locally(cells: Sequence[Cell], count: int, device: str) -> Answers:
    """Each cell with its outcome, as they finish."""
    waiting = deque(cells)
    workers = [_Worker(number, device) for number in range(min(count, len(cells)))]
    busy: dict[_Worker, Cell] = {}
    try:
        while waiting or busy:
            for worker in workers:
                if waiting and worker not in busy:
                    busy[worker] = waiting.popleft()
                    worker.start(busy[worker])
            ready = wait([worker.pipe for worker in busy])
            for worker in [worker for worker in busy if worker.pipe in ready]:
                try:
                    answer = worker.pipe.recv_bytes()
                except (EOFError, OSError):
                    answer = _death(worker.stop())
                    workers[worker.number] = _Worker(worker.number, device)
                yield busy.pop(worker), answer
    finally:
        for worker in workers:
            worker.stop()


def _death(status: int) -> bytes:
    cause = "was killed" if status == -signal.SIGKILL else f"ended with status {status}"
    return Outcome(error=f"Its worker {cause}. If memory ran out, lower --workers.").to_bytes()
