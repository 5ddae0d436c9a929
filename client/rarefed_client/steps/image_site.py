"""A site whose data is images, and whose model is a network. Its pixels stay on the device."""

from functools import partial
from pathlib import Path

import numpy as np
import torch

from rarefed_client.images import Images
from rarefed_client.learning import priors
from rarefed_client.learning.image_sampling import draw_epoch, rows_per_epoch
from rarefed_client.learning.local_training import Descent, TrainingSet, logits_of, set_weights
from rarefed_client.learning.networks import build_network, take_pixels
from rarefed_client.learning.pixels import PixelScale
from rarefed_client.learning.split import Labels, Rows, Split, derive_seed, split_rows
from rarefed_client.steps.site import Site
from rarefed_client.steps.state import MODEL, Census, State
from rarefed_common.encoding import Floats
from rarefed_common.errors import DataError
from rarefed_common.job import Job

_POOLED_PART = 0.1
"""Of the shares behind balanced softmax. Without it, a site with one class would learn nothing."""


class ImageSite(Site):
    def __init__(
        self, job: Job, name: str, images: Images, device: torch.device, workdir: Path | None
    ) -> None:
        labels = _checked_labels(job, images)
        super().__init__(job, name, labels, _split(job, name, images, labels), device, workdir)
        self.pixels = images.pixels
        if job.model.factory:  # a site that cannot build the model says so at the roll call
            build_network(job.model, job.images, seed=0)

    @property
    def tuning_rows(self) -> Rows:
        """A network learns its training images by heart, and would be too sure of others."""
        return self.split.validation

    def module(self, state: State) -> torch.nn.Module:
        network = self._network(state)
        set_weights(network, state.tensors(MODEL))
        return network

    def training_set(self, state: State) -> TrainingSet:
        imbalance, margin = self.job.imbalance, self.job.training.shift_pixels
        pixels, labels = self._cached("training", state, self._training_tensors)
        drawn = self.rows_per_epoch(state.round)
        weights = self._class_weights(state)
        redrawn = imbalance.iwds or imbalance.resampling != "none"
        return TrainingSet(
            pixels,
            labels,
            self.tensor(weights),
            offsets=self._offsets(state, drawn * weights) if imbalance.balanced_softmax else None,
            draw=partial(draw_epoch, self.labels[self.split.train], drawn) if redrawn else None,
            margin=margin,
        )

    def descent(self, state: State) -> Descent:
        training = self.job.training
        assert training.learning_rate is not None
        penalty = self.tensor(state.l2 / sum(state.read(Census).train))
        parameters = self._network(state).named_parameters() if training.l2 else ()
        return Descent(
            epochs=training.local_epochs,
            batch_size=training.batch_size,
            step_size=training.learning_rate,
            penalties={name: penalty for name, values in parameters if values.ndim > 1},
            proximal_mu=self.proximal_mu,
            focal_gamma=self.job.imbalance.focal_gamma,
            clip_norm=training.clip_norm,
            short_last_step=False,
        )

    def rows_per_epoch(self, round: int) -> Floats:
        return rows_per_epoch(self.class_counts(self.split.train), self.job.imbalance, round)

    def growth(self, state: State) -> Floats:
        if not len(self.split.train):
            return np.ones(state.classes)
        return priors.growth(self.class_counts(self.split.train), self.rows_per_epoch(state.round))

    def final_logits(self, state: State, rows: Rows) -> Floats:
        if not len(rows):
            return np.zeros((0, state.classes))
        return logits_of(self.module(state), self._inputs(state, rows))

    def _inputs(self, state: State, rows: Rows) -> torch.Tensor:
        return torch.from_numpy(self.pixels[rows]).to(self.device)

    def _network(self, state: State) -> torch.nn.Module:
        def build() -> torch.nn.Module:
            network = build_network(self.job.model, self.job.images, seed=0)
            take_pixels(network, self.job.model, state.read(PixelScale), self.device)
            return network

        return self._cached("network", state, build)

    def _training_tensors(self) -> tuple[torch.Tensor, torch.Tensor]:
        rows, margin = self.split.train, (self.job.training.shift_pixels,) * 2
        padded = np.pad(self.pixels[rows], ((0, 0), (0, 0), margin, margin), mode="edge")
        return torch.from_numpy(padded).to(self.device), self.tensor(self.labels[rows], torch.int64)

    def _class_weights(self, state: State) -> Floats:
        imbalance = self.job.imbalance
        growth = np.ones(state.classes) if imbalance.iwds else self.growth(state)
        return priors.class_weights(growth, state.read(Census).train, imbalance)

    def _offsets(self, state: State, masses: Floats) -> torch.Tensor:
        """The loss explains this site's mix of classes by these, so the network need not."""
        pooled = state.shares * priors.emphasis(state.read(Census).train, self.job.imbalance)
        own = masses / (masses.sum() or 1)
        return self.tensor(np.log((1 - _POOLED_PART) * own + _POOLED_PART * pooled))


def _checked_labels(job: Job, images: Images) -> Labels:
    schema, labels = job.images, images.labels
    if labels is None or not len(images):
        raise DataError("There is no labelled image. Training needs some.")
    if images.pixels.shape[1:] != schema.shape or images.pixels.dtype != np.uint8:
        raise DataError(f"The job needs images of bytes in the shape {schema.shape}.")
    if len(labels) != len(images) or labels.min() < 0 or labels.max() >= len(schema.classes):
        raise DataError("Each image needs a label, which is a position in the job's classes.")
    return labels


def _split(job: Job, site: str, images: Images, labels: Labels) -> Split:
    """Images that their source holds out are the test images, and no others are."""
    seed, validation = derive_seed(job.training.seed, site, "split"), job.training.validation_share
    if images.held_out is None:
        return split_rows(labels, None, job.evaluation.test_share, validation, seed)
    rest, test = np.flatnonzero(~images.held_out), np.flatnonzero(images.held_out)
    if not len(rest):
        return Split(rest, rest, test)
    inner = split_rows(labels[rest], None, 0, validation, seed)
    return Split(rest[inner.train], rest[inner.validation], test)
