"""CIFAR-10's binary batches: a byte for the label, then the red, green and blue planes."""

import math
from pathlib import Path

import numpy as np

from rarefed_common.errors import DataError
from rarefed_lab.image_sets.image_set import Batch, ImageSet, join_batches

MARK = "data_batch_[1-5]*"
FILES = (*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin")
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")

_SHAPE = (3, 32, 32)
_RECORD_BYTES = 1 + math.prod(_SHAPE)
_MAX_RECORDS = 10_000


def read_cifar(folder: Path) -> ImageSet:
    return join_batches(folder, [_batch(folder / name) for name in FILES], CLASSES)


def _batch(path: Path) -> Batch:
    if not path.is_file():
        if path.with_suffix("").exists():
            raise DataError(
                f"{path.parent} holds CIFAR-10's Python version, whose pickles could run code. "
                "Get its binary version, cifar-10-binary.tar.gz."
            )
        raise DataError(f"{path.parent} lacks {path.name}. Put CIFAR-10's six .bin files there.")
    count, rest = divmod(path.stat().st_size, _RECORD_BYTES)
    if rest or not 1 <= count <= _MAX_RECORDS:
        raise DataError(f"{path} is damaged, or is not a batch of CIFAR-10. Get a fresh copy.")
    records = np.fromfile(path, np.uint8).reshape(count, _RECORD_BYTES)
    labels = records[:, 0].astype(np.int64)
    return Batch(records[:, 1:].reshape(count, *_SHAPE), labels, path.name == FILES[-1])
