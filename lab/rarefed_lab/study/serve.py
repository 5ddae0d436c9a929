"""A local worker's process: orders in, outcomes out, until the study goes away."""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection


def main(descriptor: int, number: int, device: str) -> None:
    threading.Thread(target=_end_with_the_study, daemon=True).start()
    import torch

    from rarefed_lab.study.run import perform

    if device != "cpu" and torch.cuda.is_available():
        torch.cuda.set_device(number % torch.cuda.device_count())
    pipe, parcel = Connection(descriptor), b""
    with suppress(EOFError, ConnectionError):
        while True:
            order = pipe.recv_bytes()
            parcel = pipe.recv_bytes() or parcel
            pipe.send_bytes(perform(order, parcel, device))


def _end_with_the_study() -> None:
    """Standard input closes even if the study is killed, and a run can take an hour."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
