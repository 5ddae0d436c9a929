"""A table's cells as they were written, and where they came from, for messages."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarefed_client.tables.settings import ReadSettings
from rarefed_common.errors import DataError
from rarefed_common.spelling import column_key, level_key

MISSING_WORDS = frozenset({"", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "."})


@dataclass(frozen=True)
class Origin:
    name: str
    settings: ReadSettings
    settings_name: str
    notes: list[str] = field(default_factory=list)
    """What was left out or interpreted. It describes patients, so it stays at the site."""

    def is_absent(self, column: str) -> bool:
        return bool(positions_of(column, self.settings.absent))

    def error(self, problem: str) -> DataError:
        return DataError(f"{self.name}: {problem}")

    def note(self, text: str) -> None:
        self.notes.append(f"{self.name}: {text}")


@dataclass(frozen=True)
class Values:
    """A column's distinct cells, in the order of their first rows, after the site's recodes."""

    texts: list[str]
    codes: NDArray[np.int32]

    @cached_property
    def keys(self) -> list[str]:
        return [level_key(text) for text in self.texts]

    @cached_property
    def counts(self) -> NDArray[np.intp]:
        return np.bincount(self.codes, minlength=len(self.texts))


@dataclass(frozen=True)
class Column:
    origin: Origin
    name: str
    cells: pa.ChunkedArray
    """Text, or numbers if the source stores the column as numbers."""
    rows: NDArray[np.int64]
    file_decimal: str | None

    @property
    def is_text(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    def text(self) -> pa.ChunkedArray:
        try:
            return self.cells.cast(pa.string()).fill_null("")
        except pa.ArrowException:
            raise self.origin.error(
                f"column {self.name!r} holds {self.cells.type}, not text or numbers."
            ) from None

    @cached_property
    def values(self) -> Values:
        encoded = pc.dictionary_encode(self.text()).combine_chunks()
        texts = encoded.dictionary.to_pylist()
        recodes = {level_key(a): b for a, b in self.origin.settings.recodes(self.name).items()}
        if recodes:
            texts = [recodes.get(level_key(text), text) for text in texts]
        return Values(texts, encoded.indices.to_numpy())

    @cached_property
    def missing_codes(self) -> frozenset[str]:
        return frozenset(map(level_key, self.origin.settings.missing_codes(self.name)))

    def is_missing(self, key: str) -> bool:
        return key in MISSING_WORDS or key in self.missing_codes

    def error_at(self, value: int, problem: str) -> DataError:
        """An error about the first row that holds `values.texts[value]`."""
        row = self.rows[np.argmax(self.values.codes == value)]
        cell = quoted([self.values.texts[value]])
        return self.origin.error(f"column {self.name!r}, row {row}: {cell} {problem}")

    def note(self, text: str) -> None:
        self.origin.note(f"column {self.name!r}: {text}")


@dataclass(frozen=True)
class Table:
    origin: Origin
    names: list[str]
    cells: dict[int, pa.ChunkedArray]
    """By position in `names`; only the columns that were asked for."""
    rows: NDArray[np.int64]
    """Each row's number as a spreadsheet would show it."""
    decimal: str | None = None
    """The decimal mark that the first rows show, if they agree on one."""

    def __len__(self) -> int:
        return len(self.rows)

    def has(self, name: str) -> bool:
        """Whether the column is there, or is stated to be absent and so counts as empty."""
        return bool(positions_of(name, self.names)) or self.origin.is_absent(name)

    def position(self, name: str) -> int:
        return locate([name], self.names, self.origin)[0]

    def column(self, name: str) -> Column:
        if self.origin.is_absent(name):
            empty = pa.chunked_array([pa.nulls(len(self), pa.float64())])
            return Column(self.origin, name, empty, self.rows, None)
        return self.column_at(self.position(name), name)

    def column_at(self, position: int, name: str) -> Column:
        return Column(self.origin, name, self.cells[position], self.rows, self.decimal)

    def keep(self, wanted: NDArray[np.bool_]) -> Self:
        """The wanted rows. The cells move to the result one column at a time, to bound memory."""
        if wanted.all():
            return self
        mask = pa.array(wanted)
        cells = {position: self.cells.pop(position).filter(mask) for position in list(self.cells)}
        return replace(self, cells=cells, rows=self.rows[wanted])


def positions_of(name: str, names: Sequence[str]) -> list[int]:
    """The columns called exactly `name` or, failing that, `name` in another spelling."""
    if name in names:
        return [i for i, other in enumerate(names) if other == name]
    key = column_key(name)
    return [i for i, other in enumerate(names) if other and column_key(other) == key]


def locate(wanted: Sequence[str], names: Sequence[str], origin: Origin) -> list[int]:
    """The position of each wanted column, which must be there exactly once."""
    found = [positions_of(name, names) for name in wanted]
    lacking = [name for name, positions in zip(wanted, found, strict=True) if not positions]
    if lacking:
        raise _lacking_error(lacking, [name for name in names if name not in wanted], origin)
    taken: dict[int, str] = {}
    for name, (position, *others) in zip(wanted, found, strict=True):
        if others:
            raise origin.error(
                f"columns {position + 1} and {others[0] + 1} are both called {name!r}. "
                "Rename or remove one."
            )
        if taken.setdefault(position, name) != name:
            raise origin.error(
                f"column {position + 1} could be {taken[position]!r} or {name!r}. Rename it."
            )
    return [positions[0] for positions in found]


def _lacking_error(lacking: list[str], spare: list[str], origin: Origin) -> DataError:
    by_key = {column_key(name): name for name in spare if name}
    close = difflib.get_close_matches(column_key(lacking[0]), by_key, n=1, cutoff=0.7)
    hint = f" Did you mean {by_key[close[0]]!r}?" if close else ""
    if by_key and not close:
        hint = f" It has {quoted(by_key.values(), 8)}."
    return origin.error(
        f"no column {quoted(lacking)}.{hint}\nIf the file uses other names, has no header or lacks "
        f"the column, set rename, columns or absent in {origin.settings_name}."
    )


def quoted(texts: Iterable[str], limit: int = 5) -> str:
    """A short list of a user's texts, with nothing in it that a terminal would act on."""
    items = list(texts)
    shown = ", ".join(
        repr(text if len(text) <= 40 else f"{text[:37]}...") for text in items[:limit]
    )
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def counted(count: int | np.integer, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
