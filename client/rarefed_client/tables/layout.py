"""Where the table is in a file: its header, and which rows hold data."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rarefed_client.tables.numbers import decimal_mark
from rarefed_client.tables.table import Origin, Table, locate, positions_of
from rarefed_common.spelling import column_key, tidy

HEAD_ROWS = 200
_BATCH_ROWS = 4096
_TOTALS = r"(?i)^\s*(grand )?(totals?|sum)\s*:?\s*$"

Row = Sequence[str]


@dataclass(frozen=True)
class Request:
    needed: Sequence[str]
    """Columns that must be there. The header is the row that names most of them."""
    everything: bool = False


@dataclass(frozen=True)
class Header:
    names: list[str]
    first_row: int
    """How many rows come before the data."""
    fit: tuple[int, int]
    """Needed columns found, then columns named: the header is the row where this is largest."""


def find_header(head: Sequence[Row], origin: Origin, request: Request) -> Header:
    """The header among a file's first rows, below any titles."""
    if origin.settings.columns:
        return _stated_header(head, origin)
    needed = set(map(column_key, request.needed))
    candidates = [Header([], 0, (0, 0))]
    for number, row in enumerate(head, start=1):
        names = renamed(row, origin)
        keys = set(map(column_key, names)) - {""}
        fit = (len(needed & keys), sum(map(bool, names)))
        candidates.append(Header(names, number, fit))
    return max(candidates, key=lambda header: header.fit)


def _stated_header(head: Sequence[Row], origin: Origin) -> Header:
    names = renamed(origin.settings.columns, origin)
    stated = list(map(column_key, origin.settings.columns))
    has_header = bool(head) and list(map(column_key, head[0])) == stated
    fitting = sum(len(row) == len(names) for row in head)
    return Header(names, int(has_header), (fitting, max(map(len, head), default=0)))


def renamed(row: Row, origin: Origin) -> list[str]:
    renames = {column_key(old): new for old, new in origin.settings.rename.items()}
    names = [tidy(cell) for cell in row]
    return [renames.get(column_key(name), name) for name in names] if renames else names


def positions_to_read(names: list[str], origin: Origin, request: Request) -> list[int]:
    for name in (*origin.settings.missing_in, *origin.settings.recode):
        if request.everything and not positions_of(name, names):
            origin.note(f"{origin.settings_name} names a column {name!r} that the file lacks.")
    needed = locate(request.needed, names, origin)
    return list(range(len(names))) if request.everything else list(dict.fromkeys(needed))


def batches_of(rows: Iterable[Row], width: int) -> Iterator[list[pa.Array]]:
    """Rows as columns of text, each row cut or padded to `width` cells."""
    padded = ((*row[:width], *[""] * (width - len(row))) for row in rows)
    while batch := list(islice(padded, _BATCH_ROWS)):
        yield [pa.array(cells, pa.string()) for cells in zip(*batch, strict=True)]


def assemble(
    batches: Iterable[list[pa.Array]],
    head: Sequence[Row],
    header: Header,
    origin: Origin,
    request: Request,
    skipped: Sequence[int] = (),
) -> Table:
    """The table in batches of text columns, without its blank rows and its row of totals.

    `skipped` has the numbers of the rows that the batches lack, once they are all read.
    """
    wanted = positions_to_read(header.names, origin, request)
    first_named = next(position for position, name in enumerate(header.names) if name)
    chunks: dict[int, list[pa.Array]] = {position: [] for position in wanted}
    filled, totals = [np.zeros(0, bool)], [np.zeros(0, bool)]
    for batch in batches:
        filled.append(_filled(batch))
        totals.append(_matches(batch[first_named], _TOTALS))
        for position in wanted:
            chunks[position].append(batch[position])
    is_data, is_total = np.concatenate(filled), np.flatnonzero(np.concatenate(totals))
    rows = np.arange(len(is_data) + len(skipped)) + header.first_row + 1
    rows = rows[~np.isin(rows, skipped)][: len(is_data)]
    if len(is_total) == 1 and is_data.sum() > 2 and not is_data[is_total[0] + 1 :].any():
        origin.note(f"left out row {rows[is_total[0]]}, which holds totals.")
        is_data[is_total[0]] = False
    cells = {position: pa.chunked_array(chunks.pop(position), pa.string()) for position in wanted}
    decimal = decimal_mark(cell for row in head[header.first_row :] for cell in row)
    return Table(origin, header.names, cells, rows, decimal).keep(is_data)


def _filled(batch: list[pa.Array]) -> np.ndarray:
    filled = np.zeros(len(batch[0]), bool)
    for cells in batch:
        filled |= pc.binary_length(pc.utf8_trim_whitespace(cells)).to_numpy() > 0
        if filled.all():
            break
    return filled


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(cells, pattern))
