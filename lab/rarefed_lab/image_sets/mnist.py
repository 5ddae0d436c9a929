"""MNIST's idx files, packed or not. Fashion-MNIST and KMNIST come in the same files."""

import gzip
import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images.collection import check_size
from rarefed_client.images.npz import check_unpacked_size
from rarefed_client.tables.layout import Request
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_common.errors import DataError
from rarefed_lab.image_sets.image_set import Batch, ImageSet, join_batches

MARK = "train-images[-.]idx3-ubyte*"

_UNSIGNED_BYTES = 0x08
_GZIP_MAGIC = b"\x1f\x8b"


def read_mnist(folder: Path) -> ImageSet:
    train, test = _batch(folder, "train"), _batch(folder, "t10k")
    if train.writers is not None and test.writers is None:
        test = Batch(test.pixels, test.labels, True, np.full(len(test.labels), ""))
    return join_batches(folder, [train, test])


def read_idx(path: Path, dimensions: int) -> NDArray[np.uint8]:
    with _unpacked(path) as file:
        header = file.read(4 + 4 * dimensions)
        if header[:4] != bytes([0, 0, _UNSIGNED_BYTES, dimensions]):
            raise ValueError("not the header of an array of bytes")
        shape = np.frombuffer(header, ">u4", dimensions, offset=4).tolist()
        check_unpacked_size(path, math.prod(shape))
        check_size(path, shape[0], shape[1:])
        return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)


def _batch(folder: Path, part: str) -> Batch:
    images, labels = (_one(folder, part, kind) for kind in ("images-idx3", "labels-idx1"))
    pixels, digits = read_idx(images, 3), read_idx(labels, 1).astype(np.int64)
    if len(pixels) != len(digits):
        raise DataError(
            f"{images} has {len(pixels):,} images, and {labels.name} has {len(digits):,} labels. "
            "Get a fresh copy of both."
        )
    listed = _file(folder, f"{part}-writers.csv")
    writers = _writers(listed, digits) if listed else None
    return Batch(pixels[:, None], digits, part == "t10k", writers)


def _one(folder: Path, part: str, kind: str) -> Path:
    name = f"{part}-{kind}-ubyte"
    if path := _file(folder, name) or _file(folder, name.replace("-idx", ".idx")):
        return path
    raise DataError(f"{folder} lacks {name}. Put MNIST's four files there, packed or not.")


def _file(folder: Path, name: str) -> Path | None:
    return next((path for path in (folder / name, folder / f"{name}.gz") if path.is_file()), None)


def _writers(path: Path, labels: NDArray[np.int64]) -> NDArray[np.str_]:
    table = read_table(path, origin_of(path), Request(["label", "writer"]))
    listed, writers = (table.column(name).values for name in ("label", "writer"))
    if not np.array_equal(np.array(listed.keys)[listed.codes], labels.astype(np.str_)):
        raise DataError(f"{path} does not list these images. Give it a row for each, in order.")
    if "" in writers.keys:
        raise DataError(f"{path} has a row without a writer. Fill it in, or move the file away.")
    return np.array(writers.keys, np.str_)[writers.codes]


@contextmanager
def _unpacked(path: Path) -> Iterator[BinaryIO | gzip.GzipFile]:
    """By content, since browsers unpack a download and leave it named .gz."""
    with path.open("rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
        except (gzip.BadGzipFile, zlib.error, EOFError, ValueError):
            raise DataError(
                f"{path} is damaged, or is not an idx file. Get a fresh copy."
            ) from None
