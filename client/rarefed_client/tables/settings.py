"""What a site states about its own file, because the file cannot say it."""

import io
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError, field_validator

from rarefed_common.errors import DataError
from rarefed_common.schema import Section
from rarefed_common.spelling import column_key

FOLDER_SETTINGS = "tables.toml"

Cell = Annotated[str, Field(coerce_numbers_to_str=True)]


class ReadSettings(Section):
    """Columns are named as in the job, except on the left of `rename`."""

    version: Literal[1] = 1
    encoding: str = "utf-8"
    separator: str | None = Field(default=None, pattern=r"^[\t !#-~]$")
    decimal: Literal[".", ","] | None = None
    sheet: Cell | None = None
    columns: tuple[str, ...] = ()
    """The column names of a file that has no header."""
    rename: dict[str, str] = Field(default_factory=dict)
    absent: tuple[str, ...] = ()
    """Columns of the job that this site does not record."""
    missing: tuple[Cell, ...] = ()
    missing_in: dict[str, tuple[Cell, ...]] = Field(default_factory=dict)
    recode: dict[str, dict[str, Cell]] = Field(default_factory=dict)
    own_levels: tuple[str, ...] = ()
    """Columns in which this site really has none of the job's levels."""

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), name)
        except LookupError:
            raise ValueError('not a known encoding; try "cp1252" or "utf-16"') from None
        return name

    def missing_codes(self, column: str) -> tuple[str, ...]:
        return self.missing + (_entry(self.missing_in, column) or ())

    def recodes(self, column: str) -> Mapping[str, str]:
        return _entry(self.recode, column) or {}


def settings_file(data: Path) -> Path:
    return data.with_name(f"{data.name}.toml")


def settings_beside(data: Path) -> ReadSettings:
    """The folder's settings, with each key that the file's own settings have replaced."""
    stated: dict[str, Any] = {}
    for path in (data.parent / FOLDER_SETTINGS, settings_file(data)):
        if path.is_file():
            stated |= _load(path).model_dump(exclude_unset=True)
    return ReadSettings(**stated)


def _load(path: Path) -> ReadSettings:
    try:
        return ReadSettings.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise DataError(f"{path} is not a TOML file in UTF-8: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            known = ", ".join(ReadSettings.model_fields)
            raise DataError(f"{path}: {key} is not a setting. The settings: {known}.") from None
        raise DataError(f"{path}: {key} = {problem['input']!r}: {problem['msg']}") from None


def _entry[T](by_column: Mapping[str, T], column: str) -> T | None:
    key = column_key(column)
    return next((value for name, value in by_column.items() if column_key(name) == key), None)
