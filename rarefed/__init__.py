"""Encrypted federated learning for rare outcomes.

Each name loads on first use, so that `import rarefed` and `rarefed --help` are quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rarefed.jobs import draft_job, load_job
    from rarefed.models import load_model
    from rarefed.training import run, simulate
    from rarefed_client.imbalance import lrid, mcs, mid, wcs
    from rarefed_common.errors import RarefedError
    from rarefed_common.job import Job
    from rarefed_lab.model import ImageModel, Model
    from rarefed_lab.results import Result

__all__ = [
    "ImageModel",
    "Job",
    "Model",
    "RarefedError",
    "Result",
    "draft_job",
    "load_job",
    "load_model",
    "lrid",
    "mcs",
    "mid",
    "run",
    "simulate",
    "wcs",
]

_HOMES = {
    "rarefed.jobs": ("draft_job", "load_job"),
    "rarefed.models": ("load_model",),
    "rarefed.training": ("run", "simulate"),
    "rarefed_client.imbalance": ("lrid", "mcs", "mid", "wcs"),
    "rarefed_common.errors": ("RarefedError",),
    "rarefed_common.job": ("Job",),
    "rarefed_lab.model": ("ImageModel", "Model"),
    "rarefed_lab.results": ("Result",),
}

if not TYPE_CHECKING:  # a type checker would take any misspelt name for granted

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(home), name)
        raise AttributeError(f"module 'rarefed' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
