"""Images as a source holds them, and after they were matched against the job's schema."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from rarefed_common.errors import DataError
from rarefed_common.spelling import level_key

MAX_IMAGES = 2_000_000
MAX_PIXEL_BYTES = 1 << 34

Pixels = NDArray[np.uint8]
Shape = tuple[int, int, int]
"""Channels, height and width."""


@dataclass(frozen=True)
class Images:
    pixels: Pixels
    """Images by channels by height by width."""

    labels: NDArray[np.int64] | None = None
    """Each image's position in the schema's classes; None if they are only to be predicted."""

    held_out: NDArray[np.bool_] | None = None
    """True where the source sets the image apart for testing; None if it makes no such split."""

    names: tuple[str, ...] | None = None
    """Each image's path inside its folder; None if they came from one file."""

    def __len__(self) -> int:
        return len(self.pixels)

    def take(self, rows: NDArray[np.int64]) -> "Images":
        return Images(
            self.pixels[rows],
            None if self.labels is None else self.labels[rows],
            None if self.held_out is None else self.held_out[rows],
            None if self.names is None else tuple(self.names[row] for row in rows),
        )


class Pictures(Protocol):
    def __len__(self) -> int: ...

    def shapes(self) -> Counter[Shape]:
        """How many images are stored in each shape."""

    def load(self, shape: Shape) -> Pixels:
        """Every image, converted to `shape`."""


@dataclass(frozen=True)
class Found:
    """What a source holds, under its own class names and in its own sizes."""

    source: Path
    pictures: Pictures
    classes: tuple[str, ...] = ()
    labels: NDArray[np.int64] | None = None
    held_out: NDArray[np.bool_] | None = None
    names: tuple[str, ...] | None = None
    notes: Sequence[str] = ()


def testing_part(parts: Iterable[str]) -> str | None:
    """Which of the parts `train`, `val` and `test` is held out. A lone part splits nothing."""
    present = set(parts)
    return None if len(present) < 2 else "test" if "test" in present else "val"


def distinct_classes(names: Iterable[str]) -> tuple[str, ...]:
    """Each class once, as first spelt, in the order that people count: 2 before 10."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(level_key(name), name)
    in_order = sorted(spellings, key=lambda key: re.sub(r"\d+", lambda m: m[0].zfill(20), key))
    return tuple(spellings[key] for key in in_order)


def positions_in(classes: Sequence[str], names: Iterable[str]) -> NDArray[np.int64]:
    """Where each name stands among `classes`, or -1."""
    positions = {level_key(name): number for number, name in enumerate(classes)}
    return np.array([positions.get(level_key(name), -1) for name in names], np.int64)


def check_size(source: Path, count: int, shape: Sequence[int]) -> None:
    if count > MAX_IMAGES:
        raise DataError(f"{source} holds over {MAX_IMAGES:,} images, the limit. Use a part of it.")
    if (size := count * math.prod(shape)) > MAX_PIXEL_BYTES:
        raise DataError(
            f"{source}: its images would take {size >> 30:,} GiB, and the limit is "
            f"{MAX_PIXEL_BYTES >> 30} GiB. Use fewer images, or smaller ones."
        )


def describe_shape(shape: Shape) -> str:
    channels, height, width = shape
    kind = {1: "grey", 3: "colour"}.get(channels, f"{channels}-channel")
    return f"{width}x{height} {kind}"
