"""The `[data]` section of a job: the one schema that every site's columns are matched against."""

from pydantic import BaseModel, ConfigDict


class Section(BaseModel):
    """A part of the job file. A misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class TableSchema(Section):
    label: str
    classes: tuple[str, ...]
    """Class i of the model. With two classes, the second is the outcome of interest."""
    patient_id: str | None = None
    numeric: tuple[str, ...] = ()
    categorical: dict[str, tuple[str, ...]] = {}
