"""Any source of images, matched against a job's schema."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rarefed_client.images.arrays import find_in_archive
from rarefed_client.images.collection import Found, Images, check_size, positions_in
from rarefed_client.images.folders import IMAGE_SUFFIXES, find_in_folder
from rarefed_client.images.pictures import Files
from rarefed_client.tables.table import quoted
from rarefed_common.errors import DataError
from rarefed_common.image_schema import ImageSchema


def holds_images(source: Path) -> bool:
    """Whether `source` is meant as images, and not as a table."""
    return source.is_dir() or source.suffix.lower() in (".npz", *IMAGE_SUFFIXES)


def read_images(source: Path, schema: ImageSchema, *, labelled: bool = True) -> Images:
    """Without `labelled`, any folder of images will do, and so will one image file."""
    return match_images(find_images(source, labelled=labelled), schema)


def find_images(source: Path, *, labelled: bool = True) -> Found:
    with explaining_failure(source):
        if source.is_dir():
            return find_in_folder(source, labelled=labelled)
        if not source.exists():
            raise DataError(f"{source} does not exist.")
        suffix = source.suffix.lower() if source.is_file() else None
        if suffix == ".npz":
            return find_in_archive(source, labelled=labelled)
    if suffix in IMAGE_SUFFIXES and not labelled:
        return Found(source, Files([source]), names=(source.name,))
    raise DataError(
        f"{source} is not a set of images. Name an .npz file, or a folder that has a folder of "
        "images for each class."
    )


def match_images(found: Found, schema: ImageSchema) -> Images:
    labels = match_labels(found, schema)
    check_size(found.source, len(found.pictures), schema.shape)
    with explaining_failure(found.source):
        return Images(found.pictures.load(schema.shape), labels, found.held_out, found.names)


def match_labels(found: Found, schema: ImageSchema) -> NDArray[np.int64] | None:
    """By name alone: by position, a job that lists the classes in another order would swap them."""
    if found.labels is None:
        return None
    labels = positions_in(schema.classes, found.classes)[found.labels]
    if unlisted := [found.classes[own] for own in np.unique(found.labels[labels < 0])]:
        raise DataError(
            f"{found.source} has images of {quoted(unlisted)}, and the job's classes are "
            f"{quoted(schema.classes, 10)}.\nGive the classes the same names in both."
        )
    return labels


@contextmanager
def explaining_failure(source: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DataError(
            f"{error.filename or source} cannot be read ({error.strerror}). Check the path, and "
            "who may read it."
        ) from None
    except MemoryError:
        raise DataError(
            f"{source} does not fit this machine's memory. Use fewer images, or smaller ones."
        ) from None
