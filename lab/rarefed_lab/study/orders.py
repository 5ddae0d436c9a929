"""What goes to a worker and what comes back. Both are JSON."""

import hashlib
from importlib.metadata import version
from typing import Literal

from pydantic import Field

from rarefed_common.documents import Document, Part
from rarefed_common.job import Job
from rarefed_lab.study.file import Split

Mode = Literal["federated", "pooled", "alone"]
Scores = dict[str, float | None]

RATES = ("accuracy", "precision", "recall", "f1", "auc")
RELEASE = version("rarefed")


class Order(Document):
    """Everything that a run's outcome depends on."""

    release: str = RELEASE
    job: Job
    data: str
    """The digest of the parcel."""
    split: Split | None
    mode: Mode

    @property
    def key(self) -> str:
        # Not `canonical`: it sorts keys, and the order of a job's columns matters.
        return hashlib.sha256(self.to_bytes()).hexdigest()


class Federated(Part):
    """What only a federated run has."""

    flcr: int | None
    cei: float | None
    rounds: int
    bytes: int
    curve: dict[int, dict[str, float]]
    site_f1: dict[str, float]
    mid: float
    wcs: float


class Outcome(Document):
    error: str | None = None
    at_half: Scores = Field(default_factory=dict)
    tuned: Scores = Field(default_factory=dict)
    federated: Federated | None = None
    cpu_seconds: float = 0
