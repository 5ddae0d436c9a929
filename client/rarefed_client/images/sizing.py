"""The one size to train on, for images as they are stored."""

from collections import Counter

from rarefed_client.images.collection import Shape
from rarefed_common.image_schema import MAX_SIDE

DRAFT_SIDE = 64
"""The longer side of a drafted job's images, at most. The network grows with their area."""


def common_shape(shapes: Counter[Shape], longest: int = MAX_SIDE) -> Shape:
    """The most frequent size, shrunk to `longest` if need be, and the most channels of any."""
    (_, height, width), _ = shapes.most_common(1)[0]
    scale = min(1.0, longest / max(height, width))
    channels = max(channels for channels, _, _ in shapes)
    return channels, max(1, round(height * scale)), max(1, round(width * scale))
