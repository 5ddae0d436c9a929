"""A labelled set of images that is in one place."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images import Images
from rarefed_client.images.collection import Pixels
from rarefed_client.images.sizing import schema_for
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema
from rarefed_lab.partition import Indexes


@dataclass(frozen=True)
class ImageSet:
    schema: ImageSchema
    pixels: Pixels
    labels: Indexes
    held_out: NDArray[np.bool_] | None = None
    """True for the official test set, if there is one."""
    writers: NDArray[np.str_] | None = None
    """Who wrote each image, if known."""
    notes: Sequence[str] = ()

    @property
    def classes(self) -> tuple[str, ...]:
        return self.schema.classes

    @property
    def is_test(self) -> NDArray[np.bool_]:
        return np.zeros(len(self.labels), np.bool_) if self.held_out is None else self.held_out

    @property
    def train(self) -> Images:
        return self.take(np.flatnonzero(~self.is_test))

    @property
    def test(self) -> Images:
        return self.take(np.flatnonzero(self.is_test))

    def take(self, rows: Indexes) -> Images:
        held_out = None if self.held_out is None else self.held_out[rows]
        return Images(self.pixels[rows], self.labels[rows], held_out)


@dataclass(frozen=True)
class Batch:
    """What one file of a published set holds, or one writer in it."""

    pixels: Pixels
    labels: Indexes
    is_test: bool
    writers: NDArray[np.str_] | None = None


def join_batches(source: Path, batches: Sequence[Batch], names: Sequence[str] = ()) -> ImageSet:
    """Without `names`, each class is named for its number."""
    batches = [batch for batch in batches if len(batch.labels)]
    if not batches:
        raise DataError(f"{source} holds no images. Get a fresh copy.")
    if len({batch.pixels.shape[1:] for batch in batches}) > 1:
        raise DataError(f"{source}: its files hold images of different sizes. Keep one set there.")
    labels = np.concatenate([batch.labels for batch in batches])
    if not names:
        numbers, labels = np.unique(labels, return_inverse=True)
        names = [str(number) for number in numbers]
    elif not 0 <= labels.min() <= labels.max() < len(names):
        raise DataError(f"{source} has a label outside its {len(names)} classes. Get a fresh copy.")
    _, channels, height, width = batches[0].pixels.shape
    held_out = np.concatenate([np.full(len(batch.labels), batch.is_test) for batch in batches])
    writers = [batch.writers for batch in batches if batch.writers is not None]
    return ImageSet(
        schema_for(source, names, (channels, height, width)),
        np.concatenate([batch.pixels for batch in batches]),
        labels,
        held_out if held_out.any() else None,
        np.concatenate(writers) if len(writers) == len(batches) else None,
    )
