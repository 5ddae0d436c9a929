"""Image files in a folder for each class, with or without `train` and `test` folders above."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from rarefed_client.images.collection import (
    MAX_IMAGES,
    Found,
    check_size,
    distinct_classes,
    positions_in,
    testing_part,
)
from rarefed_client.images.pictures import Files
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import DataError

IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".tif", ".tiff", ".webp"}
IMAGE_SUFFIXES |= {".gif", ".pgm", ".ppm", ".pbm"}
# Skipping these as stray files would lose patients without a word.
_UNREAD_SUFFIXES = {".dcm", ".dicom", ".ima", ".nii", ".nrrd", ".mha", ".svs", ".ndpi", ".npy"}
_UNREAD_SUFFIXES |= {".heic", ".heif", ".avif", ".jp2", ".jxl", ".dng"}
_SYSTEM_NAMES = {"__macosx", "@eadir", "thumbs.db", "desktop.ini"}
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_PARTS |= dict.fromkeys(("val", "valid", "validation"), "val")


def find_in_folder(folder: Path, *, labelled: bool) -> Found:
    paths, notes = _image_files(folder)
    places = [path.relative_to(folder).parts for path in paths]
    names = tuple("/".join(place) for place in places)
    if not labelled:
        return Found(folder, Files(paths), names=names, notes=notes)
    parts = _parts(folder, places)
    depth = 1 if parts else 0
    for path, place in zip(paths, places, strict=True):
        if len(place) < depth + 2:
            raise DataError(f"{path} has no class. Put each image in a folder named for its class.")
    folders = [place[depth] for place in places]
    classes = distinct_classes(folders)
    testing = testing_part(parts)
    held_out = np.array(parts) == testing if testing else None
    labels = positions_in(classes, folders)
    return Found(folder, Files(paths), classes, labels, held_out, names, notes)


def _image_files(folder: Path) -> tuple[list[Path], list[str]]:
    files = list(islice(_files_under(folder, ()), MAX_IMAGES + 1))
    check_size(folder, len(files), ())
    images, strays = [], []
    for path in files:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _UNREAD_SUFFIXES:
            raise DataError(f"{path}: {suffix} files cannot be read. Export the images as PNG.")
        if suffix not in IMAGE_SUFFIXES:
            strays.append(str(path.relative_to(folder)))
        elif path.is_file():
            images.append(path)
        else:
            raise DataError(f"{path} is a broken link or a pipe. Replace it, or move it away.")
    if not images:
        raise DataError(
            f"{folder} holds no PNG, JPEG or other image files. Name a folder that has a folder "
            "of images for each class, or name a data file."
        )
    skipped = f"{folder}: skipped {counted(len(strays), 'file')} of another kind: {quoted(strays)}."
    return images, [skipped] if strays else []


def _files_under(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    """In the order of their names, through links too."""
    if folder.resolve() in above:
        raise DataError(f"{folder} links back to a folder that holds it. Remove the link.")
    for path in sorted(folder.iterdir(), key=lambda path: path.name):
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_NAMES:
            continue
        if path.is_dir():
            yield from _files_under(path, (*above, folder.resolve()))
        else:
            yield path


def _parts(folder: Path, places: list[tuple[str, ...]]) -> list[str]:
    """Each image's `train`, `val` or `test`; nothing if the top folders are the classes."""
    tops = {place[0] for place in places}
    others = sorted(top for top in tops if top.lower() not in _PARTS)
    if not others:
        return [_PARTS[place[0].lower()] for place in places]
    if any(_PARTS.get(top.lower()) == "train" for top in tops):
        raise DataError(
            f"{folder} has {quoted(others)} beside its training folder. Keep only train, val and "
            "test there, or only a folder for each class."
        )
    return []
