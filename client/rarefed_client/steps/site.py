"""One site's data in the forms that the steps use. Each is computed once, when first needed."""

from collections.abc import Callable
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from rarefed_client.learning import priors
from rarefed_client.learning.column_search import LARGEST
from rarefed_client.learning.coordinates import Coordinates
from rarefed_client.learning.local_training import TrainingSet, set_weights
from rarefed_client.learning.logistic import Logistic, largest_curvature
from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.learning.split import Labels, Rows, derive_seed, split_rows
from rarefed_client.records import Records
from rarefed_client.resampling import resample
from rarefed_client.steps.kept_update import KeptUpdate
from rarefed_client.steps.state import MODEL, PART_NAMES, Census, State
from rarefed_common.encoding import Floats
from rarefed_common.errors import DataError
from rarefed_common.job import Job

TRAINING_NEEDS = (Census, Preprocessor, Coordinates, MODEL)

_NUMBERS_BEFORE_LEVELS = 64
"""Numbers are stretched by this while neighbours are sought. Otherwise the nearest rows are those
with the commonest levels, and SMOTE makes every rare level look protective."""

Value = TypeVar("Value")


class Site:
    def __init__(
        self, job: Job, name: str, records: Records, device: torch.device, workdir: Path | None
    ) -> None:
        self.job, self.name, self.records, self.device = job, name, records, device
        self.labels = _checked_labels(job, records)
        self.split = split_rows(
            self.labels,
            records.patients,
            job.evaluation.test_share,
            job.training.validation_share if job.training.patience else 0,
            self.seed("split"),
        )
        self.kept_update = KeptUpdate(workdir)
        self._cache: dict[str, tuple[list[bytes], Any]] = {}

    def seed(self, purpose: str, round: int = 0) -> int:
        return derive_seed(self.job.training.seed, self.name, purpose, round)

    def class_counts(self, rows: Rows) -> NDArray[np.intp]:
        return np.bincount(self.labels[rows], minlength=len(self.job.data.classes))

    @property
    def weight(self) -> int:
        """This site's weight in an average: its real training rows, whatever resampling made."""
        return len(self.split.train) if self.job.training.weighting == "rows" else 1

    @cached_property
    def tuning_rows(self) -> Rows:
        """Real rows for calibration and the threshold: all but the test rows."""
        return np.union1d(self.split.train, self.split.validation)

    def module(self, state: State) -> torch.nn.Module:
        """The global model, on this site's device."""
        module = Logistic(state.read(Preprocessor).width, state.classes).to(self.device)
        set_weights(module, state.tensors(MODEL))
        return module

    def training_set(self, state: State) -> TrainingSet:
        return self._cached("training", state, lambda: self._training_set(state))

    def test_inputs(self, state: State) -> torch.Tensor:
        return self._cached("test", state, lambda: self._inputs(state, self.split.test))

    def validation_inputs(self, state: State) -> torch.Tensor:
        return self._cached("validation", state, lambda: self._inputs(state, self.split.validation))

    def curvature(self, state: State) -> float:
        rows = self.training_set(state)
        return self._cached("curvature", state, lambda: largest_curvature(rows, self.seed("power")))

    def growth(self, state: State) -> Floats:
        """By what factor resampling changed each class's share here."""
        resampled = torch.bincount(self.training_set(state).labels, minlength=state.classes)
        return priors.growth(self.class_counts(self.split.train), resampled.cpu().numpy())

    def tuning_logits(self, state: State) -> Floats:
        def compute() -> Floats:
            return state.risk_model().logits(self.records, self.tuning_rows)

        return self._cached("tuning", state, compute, MODEL)

    def free_memory(self) -> None:
        self._cache.clear()

    def tensor(self, values: ArrayLike, dtype: torch.dtype = torch.float32) -> torch.Tensor:
        # Always a copy: torch aligns its own memory, and results can depend on the alignment.
        return torch.tensor(values, dtype=dtype, device=self.device)

    def _cached(self, name: str, state: State, compute: Callable[[], Value], *also: str) -> Value:
        """A step that is applied anew, over other sites, can change the parts behind a value."""
        sources = [PART_NAMES[kind] for kind in (Census, Preprocessor, Coordinates)]
        key = [state.parts[part] for part in (*sources, *also)]
        if name not in self._cache or self._cache[name][0] != key:
            self._cache[name] = (key, compute())
        value: Value = self._cache[name][1]
        return value

    def _inputs(self, state: State, rows: Rows) -> torch.Tensor:
        design = state.read(Preprocessor).design(self.records, rows, np.float32)
        state.read(Coordinates).standardise(design)
        return self.tensor(design)

    def _training_set(self, state: State) -> TrainingSet:
        design, labels = self._resample(state.read(Preprocessor))
        state.read(Coordinates).standardise(design)
        counts = np.bincount(labels, minlength=state.classes)
        growth = priors.growth(self.class_counts(self.split.train), counts)
        weights = priors.class_weights(growth, state.read(Census).train, self.job.imbalance)
        return TrainingSet(
            self.tensor(design), self.tensor(labels, torch.int64), self.tensor(weights)
        )

    def _resample(self, preprocessor: Preprocessor) -> tuple[NDArray[np.floating], Labels]:
        design = preprocessor.design(self.records, self.split.train, np.float32)
        numbers = len(preprocessor.numeric)
        design[:, :numbers] *= _NUMBERS_BEFORE_LEVELS
        design, labels = self._draw(design, self.labels[self.split.train], preprocessor.one_hot)
        design[:, :numbers] /= _NUMBERS_BEFORE_LEVELS
        return design, labels

    def _draw(
        self, design: NDArray[np.floating], labels: Labels, one_hot: list[slice]
    ) -> tuple[NDArray[np.floating], Labels]:
        imbalance = self.job.imbalance
        draws = (
            resample(design, labels, one_hot, imbalance, self.seed("resample", number))
            for number in range(imbalance.undersample_draws)
        )
        first = next(draws)
        if imbalance.resampling != "undersample" or len(first.labels) == len(labels):
            return first.features, first.labels
        # One draw throws most patients away, which a small table cannot afford.
        used = [first, *islice(draws, 2 * len(labels) // len(first.labels) - 1)]
        return np.vstack([d.features for d in used]), np.hstack([d.labels for d in used])


def _checked_labels(job: Job, records: Records) -> Labels:
    schema = job.data
    if records.labels is None or not len(records):
        raise DataError(f"No row has a value in '{schema.label}'. Training needs labelled rows.")
    extremes = np.fmax(np.fmax.reduce(records.numeric), -np.fmin.reduce(records.numeric))
    for name, extreme in zip(schema.numeric, extremes, strict=True):
        if extreme > LARGEST:
            raise DataError(
                f"Column '{name}' has a value beyond {LARGEST:.0e}. "
                "If that stands for a missing value, list it in the site's settings."
            )
    return records.labels
