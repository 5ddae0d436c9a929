"""The one size and list of classes to train on, for images as they are stored."""

from collections import Counter
from collections.abc import Sequence

from pydantic import ValidationError

from rarefed_client.images.collection import Shape, describe_shape
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import DataError
from rarefed_common.image_schema import MAX_SIDE, ImageSchema
from rarefed_common.limits import MAX_CLASSES


def common_shape(shapes: Counter[Shape], longest: int = MAX_SIDE) -> Shape:
    """The most frequent size, shrunk to `longest` if need be, and the most channels of any."""
    (_, height, width), _ = shapes.most_common(1)[0]
    scale = min(1.0, longest / max(height, width))
    channels = max(channels for channels, _, _ in shapes)
    return channels, max(1, round(height * scale)), max(1, round(width * scale))


def schema_for(source: object, classes: Sequence[str], shape: Shape) -> ImageSchema:
    channels, height, width = shape
    try:
        return ImageSchema(classes=tuple(classes), height=height, width=width, channels=channels)
    except ValidationError as error:
        if error.errors()[0]["loc"][0] != "classes":
            raise DataError(
                f"{source} holds {describe_shape(shape)} images. Use sides of 1 to {MAX_SIDE}."
            ) from None
        raise DataError(
            f"{source} has {counted(len(classes), 'class name')}: {quoted(classes)}. "
            f"It needs 2 to {MAX_CLASSES}, all different."
        ) from None
