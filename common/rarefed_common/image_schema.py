"""The `[data]` section of a job on images: the classes, and the size that all images take."""

from typing import Literal

from pydantic import Field, field_validator

from rarefed_common.limits import MAX_CLASSES
from rarefed_common.schema import Section, Text, refuse_repeats
from rarefed_common.spelling import level_key

MAX_SIDE = 1024
MAX_CHANNELS = 16


class ImageSchema(Section):
    kind: Literal["images"] = "images"
    classes: tuple[Text, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    """Class i of the model. With two classes, the second is the outcome of interest."""
    height: int = Field(ge=1, le=MAX_SIDE)
    width: int = Field(ge=1, le=MAX_SIDE)
    channels: int = Field(ge=1, le=MAX_CHANNELS)
    """1 is grey and 3 is colour. Only an .npz file can hold another number."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.channels, self.height, self.width

    @field_validator("classes")
    @classmethod
    def _check_classes(cls, classes: tuple[str, ...]) -> tuple[str, ...]:
        refuse_repeats(map(level_key, classes), "the classes")
        return classes
