"""The `[data]` section of a job: the one schema that every site's columns are matched against."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rarefed_common.limits import MAX_CLASSES, MAX_COLUMNS, MAX_LEVELS
from rarefed_common.spelling import level_key

COMPARISON = re.compile(r"\s*(>=|<=|>|<)\s*(-?\d+(?:\.\d+)?)\s*")

Text = Annotated[str, Field(pattern=r"\S", coerce_numbers_to_str=True)]
Levels = Annotated[tuple[Text, ...], Field(min_length=1, max_length=MAX_LEVELS)]


class Section(BaseModel):
    """A part of the job file. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Labelling(Section):
    """How a column's values become classes."""

    label: Text
    classes: tuple[Text, ...] = Field(min_length=2, max_length=MAX_CLASSES)
    """Class i of the model. With two classes, the second is the outcome of interest."""
    label_values: dict[str, Levels] = {}
    """Values of the label column that count as a class, beside the class's own name."""
    other_labels: Text | None = None
    """The class of every value that is not listed. Without it, such a value is an error."""
    positive_when: str | None = None
    """A comparison such as "> 0" that turns a numeric label into the two classes."""

    @field_validator("positive_when")
    @classmethod
    def _check_comparison(cls, text: str | None) -> str | None:
        if text is not None and not COMPARISON.fullmatch(text):
            raise ValueError('write a comparison with a number, such as "> 0"')
        return text

    @model_validator(mode="after")
    def _check_classes(self) -> Self:
        for name in (*self.label_values, self.other_labels):
            if name is not None and name not in self.classes:
                raise ValueError(f"{name!r} is not one of the classes {list(self.classes)}")
        values = [value for values in self.label_values.values() for value in values]
        refuse_repeats(map(level_key, (*self.classes, *values)), "classes and label_values")
        if self.positive_when and (len(self.classes) != 2 or values or self.other_labels):
            raise ValueError("positive_when needs two classes, and no label_values or other_labels")
        return self


class TableSchema(Labelling):
    patient_id: Text | None = None
    numeric: tuple[Text, ...] = ()
    categorical: dict[Text, Levels] = {}

    @property
    def features(self) -> tuple[str, ...]:
        return (*self.numeric, *self.categorical)

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        if not 1 <= len(self.features) <= MAX_COLUMNS:
            raise ValueError(
                f"numeric and categorical must list 1 to {MAX_COLUMNS} columns between them, "
                f"not {len(self.features)}"
            )
        if self.label in (*self.features, self.patient_id):
            raise ValueError(f"the label {self.label!r} cannot also be a feature or the patient id")
        if self.patient_id in self.features:
            raise ValueError(f"the patient id {self.patient_id!r} cannot also be a feature")
        refuse_repeats(self.features, "the columns")
        for name, levels in self.categorical.items():
            refuse_repeats(map(level_key, levels), f"the levels of {name!r}")
        return self


def refuse_repeats(items: Iterable[str], where: str) -> None:
    for item, count in Counter(items).items():
        if count > 1:
            raise ValueError(f"{item!r} is listed twice among {where}")
