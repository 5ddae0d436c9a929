"""FEMNIST as TensorFlow Federated (HDF5) and LEAF (JSON) publish it. Both have dark ink on 1.0."""

import json
import math
import string
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from rarefed_client.images.collection import check_size
from rarefed_client.images.npz import check_unpacked_size
from rarefed_common.errors import DataError
from rarefed_lab.image_sets.image_set import Batch, ImageSet, join_batches

HDF5_MARK = "*_train.h5"
LEAF_MARK = "all_data*.json"
MAX_JSON_BYTES = 1 << 30

# "A" and "a" would be one class: names are matched without regard to case.
CLASSES = (
    *string.digits,
    *(f"upper-{letter}" for letter in string.ascii_uppercase),
    *(f"lower-{letter}" for letter in string.ascii_lowercase),
)
_SHAPE = (1, 28, 28)
_DAMAGE = (AttributeError, KeyError, OverflowError, RuntimeError, TypeError, ValueError)


def read_hdf5(train: Path) -> ImageSet:
    test = train.with_name(train.name.removesuffix("_train.h5") + "_test.h5")
    if not test.is_file():
        raise DataError(f"{train.parent} lacks {test.name}. Put it beside {train.name}.")
    return _joined(train, [*_hdf5_writers(train, False), *_hdf5_writers(test, True)])


def read_leaf(folder: Path) -> ImageSet:
    """From the `train` and `test` folders that LEAF's script makes, or from unsplit files."""
    train, test = (sorted((folder / part).glob("*.json")) for part in ("train", "test"))
    paths = [*train, *test] if train else sorted(folder.glob(LEAF_MARK))
    return _joined(folder, [each for path in paths for each in _leaf_writers(path, path in test)])


def _joined(source: Path, batches: Sequence[Batch]) -> ImageSet:
    check_size(source, sum(len(batch.labels) for batch in batches), _SHAPE)
    only_digits = all((batch.labels < len(string.digits)).all() for batch in batches)
    return join_batches(source, batches, CLASSES[: len(string.digits)] if only_digits else CLASSES)


def _hdf5_writers(path: Path, is_test: bool) -> Iterator[Batch]:
    try:
        import h5py
    except ImportError:
        raise DataError(f"{path} needs h5py. Install it: pip install 'rarefed[femnist]'") from None

    def member(group: Any, name: str) -> Any:
        """HDF5 can point into any other file on the machine."""
        if not isinstance(group.get(name, getlink=True), h5py.HardLink):
            raise ValueError("a link")
        found = group[name]
        if isinstance(found, h5py.Dataset) and (found.external or found.is_virtual):
            raise ValueError("stored elsewhere")
        return found

    try:
        with h5py.File(path, "r") as file:
            writers, unpacked = member(file, "examples"), 0
            for writer in writers:
                own = member(writers, writer)
                pixels, labels = member(own, "pixels"), member(own, "label")
                unpacked += pixels.nbytes + labels.nbytes
                check_unpacked_size(path, unpacked)
                yield _batch(writer, pixels[()], labels[()], is_test)
    except (OSError, *_DAMAGE):
        raise _not_femnist(path, "TensorFlow Federated") from None


def _leaf_writers(path: Path, is_test: bool) -> Iterator[Batch]:
    if path.stat().st_size > MAX_JSON_BYTES:
        raise DataError(f"{path} is over {MAX_JSON_BYTES >> 30} GiB. Put fewer writers in a file.")
    try:
        for writer, own in json.loads(path.read_bytes())["user_data"].items():
            yield _batch(writer, own["x"], own["y"], is_test)
    except _DAMAGE:
        raise _not_femnist(path, "LEAF") from None


def _batch(writer: str, pixels: ArrayLike, labels: ArrayLike, is_test: bool) -> Batch:
    classes = np.asarray(labels)
    shades = np.asarray(pixels, np.float64).reshape(len(classes), math.prod(_SHAPE))
    known = classes.ndim == 1 and np.isin(classes, np.arange(len(CLASSES))).all()
    if not known or not ((shades >= 0) & (shades <= 1)).all():
        raise ValueError("a label or a shade is out of range")
    # Light ink on black, like MNIST, so that a model of either reads the other.
    inked = np.rint(255 * (1 - shades)).astype(np.uint8).reshape(len(classes), *_SHAPE)
    return Batch(inked, classes.astype(np.int64), is_test, np.full(len(classes), writer))


def _not_femnist(path: Path, publisher: str) -> DataError:
    return DataError(
        f"{path} is damaged, or is not FEMNIST as {publisher} publishes it. Get a fresh copy."
    )
