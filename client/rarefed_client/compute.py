"""Where, and on how many threads, a site computes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import threadpool_limits

from rarefed_common.errors import RarefedError

# A GPU too full for a new process, cuBLAS or cuDNN fails outside torch's own allocator.
_FULL_GPU = ("CUDA error: out of memory", "_ALLOC_FAILED", "DEVICE_ALLOCATION_FAILED")


class OutOfMemory(RarefedError):
    """The site sits the sum out, and the job goes on without it."""


def use_threads(count: int) -> None:
    """Limit torch, BLAS and OpenMP. A model repeats bit for bit only at the same count."""
    # Libraries that are loaded later, such as scikit-learn's, read the environment.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(count)
    threadpool_limits(count)
    torch.set_num_threads(count)


def pick_device(name: str) -> torch.device:
    """`auto` is the GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise RarefedError(f"There is no device '{name}'. Use auto, cpu or cuda.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise RarefedError(
            f"torch {torch.__version__} finds no CUDA GPU here. "
            "Use --device cpu, or install a driver and a CUDA build of torch."
        )
    return torch.device("cpu")


@contextmanager
def explaining_memory() -> Iterator[None]:
    """torch has a class of error for one way to run out of memory, and messages for the rest."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        on_device = isinstance(error, torch.OutOfMemoryError) or any(
            sign in str(error) for sign in _FULL_GPU
        )
        if not (on_device or isinstance(error, MemoryError) or "can't allocate" in str(error)):
            raise
        advice = "Free some of it, or use --device cpu." if on_device else "Free some of it."
        raise OutOfMemory(
            f"The {'GPU' if on_device else 'machine'} ran out of memory. "
            f"{advice}\nA job with a lower training.batch_size or smaller images needs less."
        ) from None
