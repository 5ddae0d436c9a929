"""A site whose data is a table, and whose model is logistic regression."""

import math
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch

from rarefed_client.learning import priors
from rarefed_client.learning.column_search import LARGEST
from rarefed_client.learning.coordinates import Coordinates
from rarefed_client.learning.local_training import Descent, TrainingSet, set_weights
from rarefed_client.learning.logistic import Logistic, largest_curvature
from rarefed_client.learning.preprocessing import Preprocessor
from rarefed_client.learning.split import Labels, Rows, derive_seed, split_rows
from rarefed_client.records import Records
from rarefed_client.resampling import Resampled, adapt, training_rows
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import MODEL, PART_NAMES, Census, Curvature, State
from rarefed_common.encoding import Floats
from rarefed_common.errors import DataError
from rarefed_common.job import Imbalance, Job

_NUMBERS_BEFORE_LEVELS = 64
"""Numbers are stretched by this while neighbours are sought. Otherwise the nearest rows are those
with the commonest levels, and SMOTE makes every rare level look protective."""


class TableSite(Site):
    def __init__(
        self, job: Job, name: str, records: Records, device: torch.device, workdir: Path | None
    ) -> None:
        labels, training = _checked_labels(job, records), job.training
        validation_share = training.validation_share if training.patience else 0
        seed = derive_seed(training.seed, name, "split")
        split = split_rows(
            labels, records.patients, job.evaluation.test_share, validation_share, seed
        )
        super().__init__(job, name, labels, split, device, workdir)
        self.records = records

    @cached_property
    def tuning_rows(self) -> Rows:
        """All but the test rows: so few parameters hardly overfit the ones that they trained on."""
        return np.union1d(self.split.train, self.split.validation)

    def module(self, state: State) -> torch.nn.Module:
        def build() -> torch.nn.Module:
            return Logistic(state.read(Preprocessor).width, state.classes).to(self.device)

        module = self._cached("module", state, build)
        set_weights(module, state.tensors(MODEL))
        return module

    def training_set(self, state: State) -> TrainingSet:
        return self._cached("training", state, lambda: self._training_set(state))

    def descent(self, state: State) -> Descent:
        return self._cached("descent", state, lambda: self._descent(state), PART_NAMES[Curvature])

    def _descent(self, state: State) -> Descent:
        training, gamma = self.job.training, self.job.imbalance.focal_gamma
        penalties = state.read(Coordinates).penalties(state.l2) / sum(state.read(Census).train)
        # One step size for all keeps the sites' weights as they are. An odd site must stay stable.
        curvature = max(state.read(Curvature).mean, self.curvature(state) / 1.5)
        steepest = (2 if gamma else 1) * curvature + penalties.max(initial=0) + self.proximal_mu
        rows = len(self.training_set(state).labels)
        batch_share = min(1, (training.batch_size or math.inf) / rows)
        return Descent(
            epochs=training.local_epochs,
            batch_size=training.batch_size,
            step_size=training.learning_rate or 1 / steepest * math.sqrt(batch_share),
            penalties={"weight": self.tensor(penalties)},
            proximal_mu=self.proximal_mu,
            focal_gamma=gamma,
            clip_norm=training.clip_norm,
        )

    def curvature(self, state: State) -> float:
        rows = self.training_set(state)
        return self._cached("curvature", state, lambda: largest_curvature(rows, self.seed("power")))

    def growth(self, state: State) -> Floats:
        rows = self.training_set(state)
        weights = None if rows.row_weights is None else rows.row_weights.cpu()
        masses = torch.bincount(rows.labels.cpu(), weights, minlength=state.classes)
        return priors.growth(self.class_counts(self.split.train), masses.numpy())

    def final_logits(self, state: State, rows: Rows) -> Floats:
        return state.risk_model().logits(self.records, rows)

    def _inputs(self, state: State, rows: Rows) -> torch.Tensor:
        design = state.read(Preprocessor).design(self.records, rows, np.float32)
        state.read(Coordinates).standardise(design)
        return self.tensor(design)

    def _training_set(self, state: State) -> TrainingSet:
        real, pooled = self.class_counts(self.split.train), state.read(Census).train
        imbalance = adapt(self.job.imbalance, real.tolist(), pooled)
        rows = self._resample(state.read(Preprocessor), imbalance)
        state.read(Coordinates).standardise(rows.features)
        masses = np.bincount(rows.labels, rows.weights, minlength=state.classes)
        weights = priors.class_weights(priors.growth(real, masses), pooled, self.job.imbalance)
        return TrainingSet(
            self.tensor(rows.features),
            self.tensor(rows.labels, torch.int64),
            self.tensor(weights),
            row_weights=None if rows.weights is None else self.tensor(rows.weights),
        )

    def _resample(self, preprocessor: Preprocessor, imbalance: Imbalance) -> Resampled:
        design = preprocessor.design(self.records, self.split.train, np.float32)
        numbers = len(preprocessor.numeric)
        design[:, :numbers] *= _NUMBERS_BEFORE_LEVELS
        labels, seeds = self.labels[self.split.train], partial(self.seed, "resample")
        rows = training_rows(design, labels, preprocessor.one_hot, imbalance, seeds)
        rows.features[:, :numbers] /= _NUMBERS_BEFORE_LEVELS
        return rows


def _checked_labels(job: Job, records: Records) -> Labels:
    schema = job.table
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
