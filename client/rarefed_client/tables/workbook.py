"""Excel workbooks."""

import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import openpyxl

from rarefed_client.tables.layout import HEAD_ROWS, Request, Row, assemble, batches_of, find_header
from rarefed_client.tables.table import Origin, Table, quoted
from rarefed_common.spelling import level_key


def read_workbook(path: Path, origin: Origin, request: Request) -> Table:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles, not cells
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                return _read(book, origin, request)
    except (BadZipFile, KeyError, SyntaxError, ValueError, zlib.error):
        raise origin.error(
            "the file is no workbook, is damaged or has a password. Save it as .xlsx."
        ) from None


def _read(book: Any, origin: Origin, request: Request) -> Table:
    heads = {
        sheet.title: list(islice(_rows(sheet, origin), HEAD_ROWS))
        for sheet in _sheets(book, origin)
    }
    headers = {title: find_header(head, origin, request) for title, head in heads.items()}
    title = max(headers, key=lambda title: headers[title].fit)
    header = headers[title]
    rivals = [title for title, other in headers.items() if other.fit == header.fit]
    if len(rivals) > 1 and header.fit[0]:
        raise origin.error(
            f"the sheets {quoted(rivals)} all hold such a table. "
            f'Choose one in {origin.settings_name}: sheet = "{title}".'
        )
    rows = islice(_rows(book[title], origin), header.first_row, None)
    return assemble(batches_of(rows, len(header.names)), heads[title], header, origin, request)


def _sheets(book: Any, origin: Origin) -> list[Any]:
    stated = origin.settings.sheet
    if stated is None:
        return list(book.worksheets)
    sheets = [sheet for sheet in book.worksheets if level_key(sheet.title) == level_key(stated)]
    if not sheets:
        raise origin.error(f"no sheet {stated!r}. It has {quoted(book.sheetnames)}.")
    return sheets


def _rows(sheet: Any, origin: Origin) -> Iterator[Row]:
    sheet.reset_dimensions()  # some exporters state too small a size, which would cut rows off
    decimal = origin.settings.decimal or "."
    for row in sheet.iter_rows(values_only=True):
        yield [_text(value, decimal) for value in row]


def _text(value: object, decimal: str) -> str:
    if isinstance(value, float):
        return repr(value).replace(".", decimal)
    return "" if value is None else str(value)
