"""CSV and TSV files, gzipped or not."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rarefed_client.tables.layout import (
    HEAD_ROWS,
    Header,
    Request,
    Row,
    assemble,
    batches_of,
    find_header,
)
from rarefed_client.tables.table import Origin, Table, counted
from rarefed_common.errors import DataError

_SEPARATORS = ",;\t|"
_HEAD_CHARACTERS = 1 << 20
_BLOCK_BYTES = 1 << 22


def read_delimited(path: Path, origin: Origin, request: Request) -> Table:
    try:
        return _read(path, origin, request)
    except UnicodeError:
        raise _encoding_error(origin) from None
    except (pa.ArrowInvalid, csv.Error, OSError) as error:
        if "UTF8" in str(error):
            raise _encoding_error(origin) from None
        raise origin.error(f"the file is damaged or is not a table ({error}).") from None


def _read(path: Path, origin: Origin, request: Request) -> Table:
    with _open_text(path, origin) as file:
        start = file.read(_HEAD_CHARACTERS)
    if not start.strip():
        raise origin.error("the file is empty.")
    if "\0" in start[:4]:
        raise _encoding_error(origin)
    heads = {mark: _head(start, mark) for mark in origin.settings.separator or _SEPARATORS}
    headers = {mark: find_header(head, origin, request) for mark, head in heads.items()}
    separator = max(headers, key=lambda mark: headers[mark].fit)
    head = heads[separator]
    header = _sized_to_rows(headers[separator], head, origin)
    # Arrow is many times faster, but cannot read a quote after a space, or runs of spaces.
    spaced = separator == " " or f'{separator} "' in start
    skipped: list[int] = []
    batches = (
        _spaced_batches(path, separator, header, origin)
        if spaced
        else _arrow_batches(path, separator, header, origin, skipped)
    )
    batches = _with_closed_quotes(batches, separator, origin)
    return assemble(batches, head, header, origin, request, skipped)


def _open_bytes(path: Path) -> pa.NativeFile:
    return pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None)


def _open_text(path: Path, origin: Origin) -> io.TextIOWrapper:
    return io.TextIOWrapper(_open_bytes(path), origin.settings.encoding, newline="")


def _head(start: str, separator: str) -> list[Row]:
    lines = io.StringIO(start.removeprefix("\ufeff"), newline="")
    head: list[Row] = []
    try:
        head.extend(
            islice(csv.reader(lines, delimiter=separator, skipinitialspace=True), HEAD_ROWS)
        )
    except csv.Error:  # a field without end, as the wrong separator can make it seem
        return head
    return head


def _sized_to_rows(header: Header, head: list[Row], origin: Origin) -> Header:
    """The header as wide as the rows, when only one of the two ends in a separator."""
    first = next((row for row in head[header.first_row :] if _used_width(row)), header.names)
    if origin.settings.columns and _used_width(first) > len(header.names):
        raise origin.error(
            f"the rows have {len(first)} cells, but columns in {origin.settings_name} "
            f"names {len(header.names)}."
        )
    if max(_used_width(first), _used_width(header.names)) > min(len(first), len(header.names)):
        return header
    return replace(header, names=[*header.names, *[""] * len(first)][: len(first)])


def _used_width(row: Row) -> int:
    return max((number for number, cell in enumerate(row, start=1) if cell.strip()), default=0)


def _arrow_batches(
    path: Path, separator: str, header: Header, origin: Origin, skipped: list[int]
) -> Iterator[list[pa.Array]]:
    ragged: list[DataError] = []

    def on_ragged_row(row: pyarrow.csv.InvalidRow) -> str:
        if not row.text.replace(separator, "").strip():
            skipped.append(row.number)
            return "skip"
        ragged.append(_ragged_error(row.number, row.actual_columns, header, origin))
        return "error"

    names = [str(position) for position in range(len(header.names))]
    reading = pyarrow.csv.ReadOptions(
        column_names=names,
        skip_rows=_lines_before_data(path, separator, header, origin),
        encoding=origin.settings.encoding,
        block_size=_BLOCK_BYTES,
        use_threads=False,
    )
    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=on_ragged_row,
    )
    as_text = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    try:
        with _open_bytes(path) as file:
            for batch in pyarrow.csv.open_csv(file, reading, parsing, as_text):
                yield batch.columns
    except pa.ArrowInvalid as error:
        if ragged:
            raise ragged[0] from None
        if "Could not skip initial" not in str(error) and "Empty CSV" not in str(error):
            raise


def _lines_before_data(path: Path, separator: str, header: Header, origin: Origin) -> int:
    """More than the rows before the data, if a title or a column name has a line break in it."""
    with _open_text(path, origin) as file:
        reader = csv.reader(file, delimiter=separator)
        list(islice(reader, header.first_row))
        return reader.line_num


def _spaced_batches(
    path: Path, separator: str, header: Header, origin: Origin
) -> Iterator[list[pa.Array]]:
    width = len(header.names)

    def rows(file: io.TextIOWrapper) -> Iterator[Row]:
        lines = (line.removeprefix("\ufeff") for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for number, row in islice(enumerate(reader, start=1), header.first_row, None):
            if len(row) != width and _used_width(row):
                raise _ragged_error(number, len(row), header, origin)
            yield row

    with _open_text(path, origin) as file:
        yield from batches_of(rows(file), width)


def _with_closed_quotes(
    batches: Iterator[list[pa.Array]], separator: str, origin: Origin
) -> Iterator[list[pa.Array]]:
    """Refuse a cell whose stray opening quote has swallowed the rows below it."""
    for batch in batches:
        for cells in batch:
            if len(batch) > 1 and b"\n" in (cells.buffers()[2] or pa.py_buffer(b"")).to_pybytes():
                for text in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
                    first, *whole_lines, _ = text.split("\n")
                    widths = {line.count(separator) + 1 for line in whole_lines}
                    if widths == {len(batch)}:
                        raise origin.error(
                            f"the quote before {first[:40]!r} is not closed, so the rows below it "
                            "would be lost. Close or remove it."
                        )
        yield batch


def _ragged_error(number: int, cells: int, header: Header, origin: Origin) -> DataError:
    return origin.error(
        f"row {number} has {counted(cells, 'cell')}, but the table has {len(header.names)} columns."
        "\nLook there for a stray separator or quote, a note below the table, or a cut-off file."
    )


def _encoding_error(origin: Origin) -> DataError:
    return origin.error(
        f"the file is not {origin.settings.encoding} text. Save it as CSV UTF-8, or name its "
        f'encoding in {origin.settings_name}, such as encoding = "cp1252" or "utf-16".'
    )
