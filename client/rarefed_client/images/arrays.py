"""Images and labels in an .npz file: our own layout, MedMNIST's and Keras's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images.collection import (
    Found,
    Images,
    Pixels,
    check_size,
    distinct_classes,
    positions_in,
    testing_part,
)
from rarefed_client.images.npz import Archive, archive_bytes, open_archive
from rarefed_client.images.pictures import Arrays
from rarefed_client.tables.table import quoted
from rarefed_common.errors import DataError
from rarefed_common.image_schema import MAX_CHANNELS
from rarefed_common.limits import MAX_CLASSES

FORMAT = 1

_SPELLINGS = {"train": "train", "val": "val", "valid": "val", "test": "test"}
_LAYOUT_KEYS = [
    ("train", "images", "labels"),
    ("train", "x", "y"),
    *(
        (part, images.format(spelling), labels.format(spelling))
        for spelling, part in _SPELLINGS.items()
        for images, labels in (("{}_images", "{}_labels"), ("x_{}", "y_{}"))
    ),
]
"""A part of the data, with the keys of its images and its labels, in lower case."""


def site_file(images: Images, classes: Sequence[str]) -> bytes:
    """The content of an .npz file in our own layout."""
    arrays = {
        "format": np.array(FORMAT),
        "images": np.ascontiguousarray(images.pixels.transpose(0, 2, 3, 1)),
        "labels": images.labels,
        "classes": np.array(classes),
        "held_out": images.held_out,
    }
    return archive_bytes({key: array for key, array in arrays.items() if array is not None})


def find_in_archive(path: Path, *, labelled: bool) -> Found:
    with open_archive(path) as archive:
        ours = _is_ours(archive)
        parts = _parts(archive)
        stacks = [_pixels(archive, key, channels_last=ours) for key, _ in parts.values()]
        if len({stack.shape[1:] for stack in stacks}) > 1:
            raise DataError(f"{path}: its parts hold images of different sizes. Give all one size.")
        pictures = Arrays(path, stacks[0] if len(stacks) == 1 else np.concatenate(stacks))
        if not len(pictures):
            raise DataError(f"{path} holds no images. Export it again.")
        if not labelled:
            return Found(path, pictures)
        sizes = [len(stack) for stack in stacks]
        classes, labels = _classes(archive, [key for _, key in parts.values()], sizes)
        return Found(path, pictures, classes, labels, _held_out(archive, list(parts), sizes))


def _is_ours(archive: Archive) -> bool:
    if "format" not in archive.keys:
        return False
    version = archive.read("format")
    if version.size != 1 or version.item() != FORMAT:
        raise DataError(
            f"{archive.path} has format {version!s:.20}, and this rarefed reads format {FORMAT}. "
            "Upgrade rarefed."
        )
    return True


def _parts(archive: Archive) -> dict[str, tuple[str, str]]:
    """The keys of each part's images and labels, as the file spells them."""
    spelt = {key.lower(): key for key in archive.keys}
    parts: dict[str, tuple[str, str]] = {}
    for part, images, labels in _LAYOUT_KEYS:
        if images in spelt:
            if part in parts:
                raise DataError(
                    f"{archive.path} has both {parts[part][0]!r} and {spelt[images]!r}. Keep one."
                )
            parts[part] = spelt[images], spelt.get(labels, labels)
    if not parts:
        raise DataError(
            f"{archive.path} has no array 'images', 'train_images' or 'x_train', but "
            f"{quoted(archive.keys) or 'nothing'}.\nSave it with numpy.savez(file, images=..., "
            "labels=...)."
        )
    return parts


def _pixels(archive: Archive, key: str, *, channels_last: bool) -> Pixels:
    where = f"{archive.path}: {key!r}"
    array = archive.read(key)
    stored = array.shape
    if array.ndim == 3:
        array = array[:, None]
    elif array.ndim == 4 and (channels_last or not _has_channels_first(stored)):
        array = array.transpose(0, 3, 1, 2)
    if array.ndim != 4 or 0 in array.shape[1:] or array.shape[1] > MAX_CHANNELS:
        raise DataError(
            f"{where} has the shape {stored}. Save flat images as (images, height, width), or "
            f"with up to {MAX_CHANNELS} channels as a fourth axis."
        )
    check_size(archive.path, len(array), array.shape[1:])
    return np.ascontiguousarray(_as_bytes(array, where))


def _has_channels_first(shape: tuple[int, ...]) -> bool:
    return shape[3] not in (1, 3) and shape[1] < shape[3]


def _as_bytes(array: NDArray[Any], where: str) -> Pixels:
    advice = "Save pixels as whole numbers from 0 to 255, or as fractions from 0 to 1."
    if array.dtype.kind not in "biuf":
        raise DataError(f"{where} does not hold numbers. {advice}")
    if array.dtype == np.uint8 or not array.size:
        return array.astype(np.uint8, copy=False)
    low, high = float(array.min()), float(array.max())
    if not 0 <= low <= high <= 255:
        raise DataError(f"{where} has values from {low:g} to {high:g}. {advice}")
    if array.dtype.kind in "iu":
        return array.astype(np.uint8)
    # Resizing can push fractions a little past 1, and they would all round to black.
    if 1.001 < high < 16 and (array % 1).any():
        raise DataError(f"{where} has fractions up to {high:g}. {advice}")
    pixels: Pixels = np.rint(array * np.float32(255 if high <= 1.001 else 1)).astype(np.uint8)
    return pixels


def _classes(
    archive: Archive, keys: list[str], sizes: list[int]
) -> tuple[tuple[str, ...], NDArray[np.int64]]:
    columns = [_labels(archive, key, size) for key, size in zip(keys, sizes, strict=True)]
    values, codes = np.unique(np.concatenate(columns), return_inverse=True)
    if len(values) > MAX_CLASSES:
        raise DataError(
            f"{archive.path} has {len(values):,} different labels, and the limit is {MAX_CLASSES}. "
            "Merge some classes."
        )
    if "classes" not in archive.keys or values.dtype.kind == "U":
        names = [str(value) for value in values]
        classes = distinct_classes(names)
        return classes, positions_in(classes, names)[codes]
    listed = archive.read("classes")
    is_list = listed.ndim == 1 and listed.dtype.kind in "USiu" and len(listed) <= MAX_CLASSES
    if not is_list or not 0 <= values[0] <= values[-1] < len(listed):
        raise DataError(
            f"{archive.path}: 'classes' must list a name for each label from 0 up, and at most "
            f"{MAX_CLASSES}. The labels go from {values[0]} to {values[-1]}."
        )
    return tuple(_texts(listed, f"{archive.path}: 'classes'").tolist()), values[codes]


def _labels(archive: Archive, key: str, size: int) -> NDArray[Any]:
    """A whole number or a text for each image."""
    if key not in archive.keys:
        raise DataError(f"{archive.path} has no array {key!r}. Save a class for each image in it.")
    where = f"{archive.path}: {key!r}"
    labels = archive.read(key)
    if labels.ndim not in (1, 2) or len(labels) != size or labels.dtype.kind not in "biufUS":
        raise DataError(f"{where} must hold one class for each of the {size:,} images.")
    if labels.size != size:
        return _from_one_hot(labels, where)
    labels = labels.reshape(size)
    if labels.dtype.kind in "US":
        return _texts(labels, where)
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64)
    if (whole != labels).any():
        raise DataError(f"{where} has a missing or fractional label. Give each image one class.")
    return whole


def _from_one_hot(labels: NDArray[Any], where: str) -> NDArray[np.int64]:
    if labels.dtype.kind in "US" or not (
        np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all()
    ):
        raise DataError(f"{where} has several labels for each image. Keep the column to predict.")
    return np.asarray(labels.argmax(axis=1))


def _texts(array: NDArray[Any], where: str) -> NDArray[np.str_]:
    try:
        if array.dtype.kind == "U":  # numpy does not check that the code points exist
            array.astype(array.dtype.newbyteorder("<")).tobytes().decode("utf-32-le")
        texts = np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array.astype(str)
    except UnicodeError:
        raise DataError(f"{where} is not valid text. Save it as Unicode.") from None
    if (np.strings.strip(texts) == "").any():
        raise DataError(f"{where} has a blank entry. Give each image a class with a name.")
    return texts


def _held_out(archive: Archive, parts: list[str], sizes: list[int]) -> NDArray[np.bool_] | None:
    if "held_out" not in archive.keys:
        testing = testing_part(part for part, size in zip(parts, sizes, strict=True) if size)
        return np.repeat([part == testing for part in parts], sizes) if testing else None
    flags = archive.read("held_out")
    fits = len(parts) == 1 and flags.shape == (sum(sizes),) and flags.dtype.kind in "biu"
    if not fits or not np.isin(flags, (0, 1)).all():
        raise DataError(
            f"{archive.path}: 'held_out' must hold true or false for each image, and cannot "
            "stand beside a test part."
        )
    return np.asarray(flags != 0)
