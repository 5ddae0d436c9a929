"""One scale for every site's pixels, from sums over their training images."""

from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rarefed_client.learning.preprocessing import blocks
from rarefed_client.learning.split import Rows
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats


class PixelScale(Stored):
    """A network sees (pixel − mean) / spread, by channel, for pixels from 0 to 255."""

    mean: list[float]
    spread: list[Annotated[float, Field(gt=0)]]

    @classmethod
    def from_moments(cls, moments: Floats, images: int) -> Self:
        mean, square = moments.reshape(2, -1) / images
        spread = np.sqrt(np.maximum(square - mean**2, 1))
        return cls(mean=mean.round(3).tolist(), spread=spread.round(3).tolist())


def pixel_moments(pixels: NDArray[np.uint8], rows: Rows) -> Floats:
    """Each channel's mean and mean square within an image, summed over `rows`."""
    sums = np.zeros((2, pixels.shape[1]), np.int64)
    for block in blocks(len(rows), pixels[0].size):
        values = pixels[rows[block]].astype(np.uint16)
        sums += [each.sum(axis=(0, 2, 3), dtype=np.int64) for each in (values, values * values)]
    means: Floats = sums / pixels[0, 0].size
    return means
