"""Any source of a table: a text file, a workbook, a Parquet file or a DataFrame."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from rarefed_client.tables.delimited import read_delimited
from rarefed_client.tables.layout import Request, positions_to_read, renamed
from rarefed_client.tables.settings import ReadSettings, settings_beside, settings_file
from rarefed_client.tables.table import Origin, Table
from rarefed_common.errors import DataError

if TYPE_CHECKING:
    import pandas as pd

_OTHER_FORMATS = {".xls", ".xlsb", ".ods", ".sav", ".dta", ".sas7bdat", ".rds", ".json", ".zip"}


def origin_of(source: "Path | pd.DataFrame", settings: ReadSettings | None = None) -> Origin:
    """Without `settings`, a file's settings are those beside it."""
    if not isinstance(source, Path):
        return Origin(
            "the DataFrame", settings or ReadSettings(), "a settings file, after saving it as CSV"
        )
    if not source.exists():
        raise DataError(f"{source} does not exist.")
    if not source.is_file():
        raise DataError(f"{source} is a folder or a pipe. Name a data file.")
    return Origin(str(source), settings or settings_beside(source), settings_file(source).name)


def read_table(source: "Path | pd.DataFrame", origin: Origin, request: Request) -> Table:
    if isinstance(source, Path):
        table = _read_file(source, origin, request)
    else:
        names = [str(name) for name in source.columns]
        table = _typed(
            names, lambda i: _from_series(source.iloc[:, i]), len(source), origin, request
        )
    if not len(table):
        raise origin.error("the table has a header but no rows.")
    return table


def _read_file(path: Path, origin: Origin, request: Request) -> Table:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from rarefed_client.tables.workbook import read_workbook  # openpyxl is slow to import

        return read_workbook(path, origin, request)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, origin, request)
    if suffix == ".toml":
        raise origin.error("this is a job or settings file. Name a data file here.")
    if suffix in _OTHER_FORMATS:
        raise origin.error(f"{suffix} files cannot be read. Save it as CSV, xlsx or Parquet.")
    return read_delimited(path, origin, request)


def _read_parquet(path: Path, origin: Origin, request: Request) -> Table:
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            names = file.schema_arrow.names
            size = file.metadata.num_rows
            return _typed(names, lambda i: file.read([names[i]]).column(0), size, origin, request)
    except (pa.ArrowException, OSError) as error:
        raise origin.error(f"the file is damaged or is not Parquet ({error}).") from None


def _from_series(series: "pd.Series[Any]") -> pa.ChunkedArray:
    try:
        return pa.chunked_array(pa.table({"cells": pa.array(series, from_pandas=True)}).column(0))
    except (pa.ArrowException, OverflowError):  # numbers and text in one column
        return _from_series(series.astype("string"))


def _typed(
    names: list[str],
    cells_at: Callable[[int], pa.ChunkedArray],
    size: int,
    origin: Origin,
    request: Request,
) -> Table:
    names = renamed(names, origin)
    wanted = positions_to_read(names, origin, request)
    cells = {position: _plain(cells_at(position)) for position in wanted}
    return Table(origin, names, cells, np.arange(1, size + 1))


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Whole numbers and doubles as they are, and all else that has a spelling as text."""
    if pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type):
        return cells
    try:
        text = cells.cast(pa.string())
    except pa.ArrowException:
        return cells  # refused by name if the column is used
    is_number = pa.types.is_floating(cells.type) or pa.types.is_decimal(cells.type)
    # By way of text, a single-precision 0.1 becomes the 0.1 that a CSV file would hold.
    return text.cast(pa.float64()) if is_number else text.fill_null("")
