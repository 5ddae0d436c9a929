"""Pixels brought to a job's size and channels, in one way for image files and for arrays."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from rarefed_client.images.collection import Pixels, Shape, describe_shape
from rarefed_common.errors import DataError

MAX_FILE_PIXELS = 80_000_000

_FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "GIF", "PPM")  # none runs an outside program
_MODES = {1: "L", 3: "RGB"}
_GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "I;16L", "F")
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


@dataclass(frozen=True)
class Arrays:
    source: Path
    pixels: Pixels

    def __len__(self) -> int:
        return len(self.pixels)

    def shapes(self) -> Counter[Shape]:
        count, channels, height, width = self.pixels.shape
        return Counter({(channels, height, width): count})

    def load(self, shape: Shape) -> Pixels:
        (own,) = self.shapes()
        if own == shape:
            return self.pixels
        if own[0] != shape[0] and not (own[0] in (1, 3, 4) and shape[0] in _MODES):
            raise DataError(
                f"{self.source} holds {describe_shape(own)} images, and the job needs "
                f"{describe_shape(shape)} ones. Export those channels, or change data.channels."
            )
        pixels = np.empty((len(self), *shape), np.uint8)
        for row, planes in enumerate(self.pixels):
            bands = [Image.fromarray(plane) for plane in planes]
            if own[0] == shape[0]:
                pixels[row] = [_fitted(band, (1, *shape[1:]))[0] for band in bands]
            else:
                pixels[row] = _fitted(Image.merge(_MODES.get(own[0], "RGBA"), bands), shape)
        return pixels


@dataclass(frozen=True)
class Files:
    paths: Sequence[Path]

    def __len__(self) -> int:
        return len(self.paths)

    def shapes(self) -> Counter[Shape]:
        return Counter(map(_stored_shape, self.paths))

    def load(self, shape: Shape) -> Pixels:
        if shape[0] not in _MODES:
            raise DataError(
                f"The job needs {shape[0]} channels, and image files give 1 or 3. "
                "Save the images as an .npz file, or change data.channels."
            )
        pixels = np.empty((len(self), *shape), np.uint8)
        for row, path in enumerate(self.paths):
            with _opened(path) as image:
                pixels[row] = _fitted(_eight_bit(ImageOps.exif_transpose(image), path), shape)
        return pixels


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    too_large = DataError(f"{path} has over {MAX_FILE_PIXELS:,} pixels, the limit. Shrink it.")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(file, formats=_FORMATS) as image:
                if image.width * image.height > MAX_FILE_PIXELS:
                    raise too_large
                # A camera's MPO file is one photograph with its previews.
                if image.format != "MPO" and getattr(image, "is_animated", False):
                    raise DataError(f"{path} holds several frames. Save each as its own file.")
                yield image
        except (DataError, MemoryError):
            raise
        except Image.DecompressionBombError:
            raise too_large from None
        except Exception:  # Pillow's decoders raise many kinds
            raise DataError(
                f"{path} is damaged, or is not an image. Replace it, or move it away."
            ) from None


def _stored_shape(path: Path) -> Shape:
    with _opened(path) as image:
        width, height = image.size
        # Pillow already gives a TIFF's size upright.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS:
            width, height = height, width
        return 1 if image.mode in _GREY_MODES else 3, height, width


def _eight_bit(image: Image.Image, path: Path) -> Image.Image:
    """Pillow's own conversion would clip deeper pixels to white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    low, high = values.min(), values.max()
    # Twelve bits stored in sixteen would shrink to sixteen shades of black.
    if image.mode == "F" or low < 0 or high >= 1 << 16 or 0 < high < 1 << 12:
        raise DataError(
            f"{path} has values from {low:g} to {high:g}, which do not tell what white is. "
            "Export it with 8 bits, or stretched to the whole range of 16."
        )
    return Image.fromarray(np.rint(values / 257).astype(np.uint8))


def _fitted(image: Image.Image, shape: Shape) -> Pixels:
    channels, height, width = shape
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    image = image.convert(_MODES[channels]).resize((width, height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)
