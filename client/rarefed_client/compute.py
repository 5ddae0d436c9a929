"""Where, and on how many threads, a site computes."""

import os

import torch
from threadpoolctl import threadpool_limits

from rarefed_common.errors import RarefedError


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
