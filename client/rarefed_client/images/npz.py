"""The arrays of an .npz file, each checked before memory is spent on it. Nothing is unpickled."""

import io
import math
import tokenize
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images.collection import MAX_PIXEL_BYTES
from rarefed_common.errors import DataError

MAX_EXPANSION = 500
"""MNIST as doubles packs 25 to 1, and a file of zeros 1,000 to 1."""

_ALWAYS_ALLOWED_BYTES = 1 << 26
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    tokenize.TokenError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    IndexError,
)


class Archive:
    def __init__(self, path: Path, file: zipfile.ZipFile) -> None:
        self.path = path
        self._file = file
        self._members = {info.filename.removesuffix(".npy"): info for info in file.infolist()}
        self.keys = list(self._members)

    def read(self, key: str) -> NDArray[Any]:
        info = self._members[key]
        with _explaining_damage(self.path):
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("zipfile cannot bound what other methods unpack")
            with self._file.open(info) as member:
                self._check_header(key, member, info.file_size)
                member.seek(0)
                return np.lib.format.read_array(member, allow_pickle=False)

    def _check_header(self, key: str, member: IO[bytes], size: int) -> None:
        if np.lib.format.read_magic(member) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
        if dtype.hasobject:
            raise DataError(
                f"{self.path}: {key!r} holds pickled Python objects, which could run code. "
                "Save it as an array of numbers or of text."
            )
        if not dtype.itemsize or math.prod(shape) * dtype.itemsize != size - member.tell():
            raise ValueError("the header does not describe the content")


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with path.open("rb") as stream:
        with _explaining_damage(path):
            file = zipfile.ZipFile(stream)
        check_unpacked_size(path, sum(info.file_size for info in file.infolist()))
        yield Archive(path, file)


def check_unpacked_size(path: Path, size: int) -> None:
    allowed = max(_ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
    if size > min(allowed, MAX_PIXEL_BYTES):
        raise DataError(
            f"{path} would unpack to {size >> 20:,} MiB. The limits are {MAX_PIXEL_BYTES >> 30} GiB"
            f" and {MAX_EXPANSION} times the file's size.\nUse fewer or smaller images, or save "
            "them without compression."
        )


def archive_bytes(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    """As `numpy.savez`, but undated, so that the same arrays give the same bytes."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as file:
        for key, array in arrays.items():
            with file.open(zipfile.ZipInfo(f"{key}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
    return buffer.getvalue()


@contextmanager
def _explaining_damage(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except _DAMAGE:
        raise DataError(
            f"{path} is damaged, or is not an .npz file. Copy it again, or save it with "
            "numpy.savez."
        ) from None
