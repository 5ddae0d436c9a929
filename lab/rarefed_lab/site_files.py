"""A file per site, all written or none. A table's cells keep their text."""

import csv
import filecmp
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import tomlkit

from rarefed_client.tables.names import MAX_NAME_LENGTH, safe_name
from rarefed_client.tables.settings import FOLDER_SETTINGS, settings_file
from rarefed_client.tables.table import Column, Table
from rarefed_common.errors import RarefedError
from rarefed_lab.partition import Indexes

_WINDOWS_DEVICES = {"con", "prn", "aux", "nul"} | {
    f"{p}{n}" for p in ("com", "lpt") for n in range(10)
}
_ROWS_PER_WRITE = 50_000


def file_names(texts: Sequence[str]) -> list[str]:
    """Safe names that differ even where the file system ignores letter case."""
    taken = set(_WINDOWS_DEVICES)
    names = []
    for text in texts:
        stem = safe_name(text[: MAX_NAME_LENGTH - 8].replace(".", "_")) or "site"
        name, copies = stem, 1
        while name.lower() in taken:
            copies += 1
            name = f"{stem[: MAX_NAME_LENGTH - 8]}-{copies}"
        taken.add(name.lower())
        names.append(name)
    return names


@contextmanager
def all_or_none(out: Path, patterns: Sequence[str], inputs: Sequence[Path]) -> Iterator[Path]:
    """A folder whose files then move to `out`, never over or beside others that fit `patterns`."""
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".split-", dir=out) as folder:
        drafts = Path(folder)
        yield drafts
        _refuse_other_data(out, drafts, patterns, [path.resolve() for path in inputs])
        for new in drafts.iterdir():
            new.replace(out / new.name)


def write_sites(table: Table, sites: dict[str, Indexes], source: Path, out: Path) -> None:
    cells = pa.table(
        {str(i): _text(table.column_at(i, name)) for i, name in enumerate(table.names)}
    ).combine_chunks()
    patterns = ("*.csv", "*.csv.toml", FOLDER_SETTINGS)
    with all_or_none(out, patterns, inputs=[source, settings_file(source)]) as drafts:
        settings = _settings_for_sites(table)
        for name, rows in sites.items():
            _write_csv(drafts / f"{name}.csv", table.names, cells, rows)
            if settings:
                settings_file(drafts / f"{name}.csv").write_text(settings, encoding="utf-8")


def _text(column: Column) -> pa.ChunkedArray:
    """Stored numbers get the decimal mark that the sites' settings will state."""
    if column.is_text or column.origin.settings.decimal != ",":
        return column.text()
    return pc.replace_substring(column.text(), ".", ",")


def _refuse_other_data(
    out: Path, drafts: Path, patterns: Sequence[str], inputs: list[Path]
) -> None:
    for old in sorted(path for pattern in patterns for path in out.glob(pattern)):
        new = drafts / old.name
        harmless = filecmp.cmp(old, new, shallow=False) if new.exists() else old.resolve() in inputs
        if not harmless:
            raise RarefedError(
                f"{out} already holds other data, such as {old.name}. "
                "Choose an empty folder, or remove those files."
            )


def _write_csv(path: Path, names: list[str], cells: pa.Table, rows: Indexes) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerow(names)
        for start in range(0, len(rows), _ROWS_PER_WRITE):
            columns = map(_quoted, cells.take(rows[start : start + _ROWS_PER_WRITE]).columns)
            lines = pc.binary_join_element_wise(*columns, ",").to_pylist()
            file.writelines(f"{line}\r\n" for line in lines)


def _quoted(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Arrow's own writer quotes every cell or none, and the csv module takes ten times as long."""
    text = b"".join(chunk.buffers()[2] or b"" for chunk in cells.chunks)
    if not any(mark in text for mark in b'",\r\n'):
        return cells
    special = pc.match_substring_regex(cells, '[",\r\n]')
    doubled = pc.replace_substring(cells, '"', '""')
    return pc.if_else(special, pc.binary_join_element_wise('"', doubled, '"', ""), cells)


def _settings_for_sites(table: Table) -> str:
    """What still applies to the cells, now that they are in plain UTF-8 files with a header."""
    about_cells = {"decimal", "absent", "missing", "missing_in", "recode", "own_levels"}
    settings = table.origin.settings.model_dump(include=about_cells, exclude_defaults=True)
    return tomlkit.dumps(settings)
