"""Runs on a Ray cluster. The data goes through Ray's object store, so nodes share no disk."""

import importlib.util
import logging
import os
import socket
from collections.abc import Sequence
from typing import Any

from rarefed_common.errors import RarefedError
from rarefed_lab.study.grid import Cell
from rarefed_lab.study.orders import Outcome
from rarefed_lab.study.workers import Answers

_RETRIES = 3  # after the loss of a worker or a node; a run's own error is never retried
_CONNECT_SECONDS = 5


def check_address(address: str) -> None:
    """Fail at once where Ray would try for minutes."""
    if importlib.util.find_spec("ray") is None:
        raise RarefedError('--ray needs Ray. Run: pip install "rarefed[ray]"')
    if address == "auto":
        return
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise RarefedError(f"--ray {address}: write HOST:PORT, as `ray start` prints it, or auto.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except (OSError, UnicodeError) as error:
        raise RarefedError(
            f"No Ray cluster answers at {address} ({error}). Check the address of its head."
        ) from None


def gpu_share(gpus: float, device: str, runs_per_gpu: int) -> float:
    """How much of a GPU each run reserves."""
    if device == "cuda" and not gpus:
        raise RarefedError("The Ray cluster has no GPU. Use --device cpu, or add a node with one.")
    return 1 / runs_per_gpu if gpus and device != "cpu" else 0


def run_on_ray(cells: Sequence[Cell], address: str, device: str, runs_per_gpu: int) -> Answers:
    """Each cell with its outcome, as they finish."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, RuntimeError, ray.exceptions.RayError) as error:
        raise RarefedError(f"Cannot join the Ray cluster at {address}: {_gist(error)}") from None
    try:
        yield from _run(ray, cells, device, runs_per_gpu)
    finally:
        ray.shutdown()  # which also ends the runs that are left


def _run(ray: Any, cells: Sequence[Cell], device: str, runs_per_gpu: int) -> Answers:
    share = gpu_share(ray.cluster_resources().get("GPU", 0), device, runs_per_gpu)
    # Without max_calls=0, Ray would start a process, and import torch, for every run on a GPU.
    task = ray.remote(num_cpus=1, num_gpus=share, max_retries=_RETRIES, max_calls=0)(_perform)
    parcels = {parcel: ray.put(parcel.content) for parcel in {cell.case.parcel for cell in cells}}
    running = {
        task.remote(
            cell.order.to_bytes(), parcels[cell.case.parcel], device if share else "cpu"
        ): cell
        for cell in cells
    }
    while running:
        (done,), _ = ray.wait(list(running))
        try:
            answer = ray.get(done)
        except ray.exceptions.RayError as error:
            answer = Outcome(error=f"Ray could not finish it: {_gist(error)}").to_bytes()
        yield running.pop(done), answer


def _perform(order: bytes, parcel: bytes, device: str) -> bytes:
    from rarefed_lab.study.run import perform  # torch is the workers' burden alone

    return perform(order, parcel, device)


def _gist(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]
