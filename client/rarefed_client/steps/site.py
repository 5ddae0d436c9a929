"""One site's data in the forms that the steps use. Each is computed once, when first needed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from rarefed_client.learning.coordinates import Coordinates
from rarefed_client.learning.local_training import Descent, TrainingSet
from rarefed_client.learning.pixels import PixelScale
from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.learning.split import Labels, Rows, Split, derive_seed
from rarefed_client.steps.kept_update import KeptUpdate
from rarefed_client.steps.state import MODEL, PART_NAMES, Census, State
from rarefed_common.encoding import Floats
from rarefed_common.job import Job

_STATISTICS = (Census, Preprocessor, Coordinates, PixelScale)
TRAINING_NEEDS = (*_STATISTICS, MODEL)


class Site(ABC):
    def __init__(
        self,
        job: Job,
        name: str,
        labels: Labels,
        split: Split,
        device: torch.device,
        workdir: Path | None,
    ) -> None:
        self.job, self.name, self.device = job, name, device
        self.labels, self.split = labels, split
        self.kept_update = KeptUpdate(workdir)
        self._cache: dict[str, tuple[list[bytes | None], Any]] = {}

    @property
    @abstractmethod
    def tuning_rows(self) -> Rows:
        """Real rows for calibration and the threshold. None is a test row."""

    @abstractmethod
    def module(self, state: State) -> torch.nn.Module:
        """The global model, on this site's device."""

    @abstractmethod
    def training_set(self, state: State) -> TrainingSet: ...

    @abstractmethod
    def descent(self, state: State) -> Descent: ...

    @abstractmethod
    def growth(self, state: State) -> Floats:
        """By what factor resampling changed each class's share here."""

    @abstractmethod
    def final_logits(self, state: State, rows: Rows) -> Floats:
        """The finished model's, before calibration."""

    @abstractmethod
    def _inputs(self, state: State, rows: Rows) -> torch.Tensor: ...

    def seed(self, purpose: str, round: int = 0) -> int:
        return derive_seed(self.job.training.seed, self.name, purpose, round)

    def class_counts(self, rows: Rows) -> Labels:
        return np.bincount(self.labels[rows], minlength=len(self.job.data.classes))

    @property
    def weight(self) -> int:
        """This site's weight in an average: its real training rows, whatever resampling made."""
        rows = len(self.split.train)
        return rows if self.job.training.weighting == "rows" else min(rows, 1)

    @property
    def proximal_mu(self) -> float:
        return self.job.training.proximal_mu if self.job.training.algorithm == "fedprox" else 0

    def test_inputs(self, state: State) -> torch.Tensor:
        return self._cached("test", state, lambda: self._inputs(state, self.split.test))

    def validation_inputs(self, state: State) -> torch.Tensor:
        return self._cached("validation", state, lambda: self._inputs(state, self.split.validation))

    def tuning_logits(self, state: State) -> Floats:
        return self._cached(
            "tuning", state, lambda: self.final_logits(state, self.tuning_rows), MODEL
        )

    def free_memory(self) -> None:
        self._cache.clear()
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def tensor(self, values: ArrayLike, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        # Always a copy: torch aligns its own memory, and results can depend on the alignment.
        return torch.tensor(values, dtype=dtype, device=self.device)

    def _cached[Value](
        self, name: str, state: State, compute: Callable[[], Value], *also: str
    ) -> Value:
        """A step that is applied anew, over other sites, can change the parts behind a value."""
        sources = [PART_NAMES[kind] for kind in _STATISTICS]
        key = [state.parts.get(part) for part in (*sources, *also)]
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = (key, compute())
        value: Value = self._cache[name][1]
        return value
