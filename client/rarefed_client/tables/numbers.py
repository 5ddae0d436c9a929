"""Numbers as people write them: `1,5`, `1,234.5`, `> 89`, `?`."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from rarefed_client.tables.levels import truth_of
from rarefed_client.tables.table import MISSING_WORDS, Column, counted, quoted
from rarefed_common.errors import DataError
from rarefed_common.spelling import tidy

# Among numbers these can only mean "no value". Among levels they can be levels.
_NO_NUMBER = frozenset({"none", "unknown", "missing", "-", "--", "n.a.", "nd", "not done"})
_BOUND = re.compile(r"^(?:[<>]=?|[≤≥]) ?|(?<=\d)\+$")
_SAMPLE_CELLS = 1000


def _notation(decimal: str, groups: str) -> re.Pattern[str]:
    mark = re.escape(decimal)
    whole = rf"(\d+|[1-9]\d{{0,2}}([{groups}]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}({mark}\d*)?|{mark}\d+)([eE][+-]?\d+)?", re.ASCII)


_NOTATIONS = {".": _notation(".", ", '"), ",": _notation(",", ". '")}


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers. The lists hold positions in the column's `values`."""

    column: Column
    values: NDArray[np.float64]
    yes_and_no: bool = False
    """The column says yes and no in words, which were read as 1 and 0."""
    bounds: list[int] = field(default_factory=list)
    words: list[int] = field(default_factory=list)
    ambiguous: list[int] = field(default_factory=list)
    unreadable: list[int] = field(default_factory=list)

    def rows_with(self, positions: list[int]) -> int:
        return int(self.column.values.counts[positions].sum()) if positions else 0

    def problem(self) -> DataError | None:
        settings = self.column.origin.settings_name
        if self.unreadable:
            return self.column.error_at(
                self.unreadable[0],
                f"is not a number ({counted(self.rows_with(self.unreadable), 'such row')}).\n"
                f"Correct it, or list it under missing or recode in {settings}.",
            )
        if self.ambiguous:
            return self.column.error_at(
                self.ambiguous[0],
                "could have a decimal mark or a thousands separator.\n"
                f'Say which mark is the decimal one in {settings}: decimal = "." or ",".',
            )
        return None

    def checked(self) -> NDArray[np.float64]:
        """The numbers, if every cell is one or is missing. Notes what had to be interpreted."""
        if problem := self.problem():
            raise problem
        for positions, meaning in ((self.bounds, "the limit itself"), (self.words, "missing")):
            if positions:
                texts = quoted(self.column.values.texts[position] for position in positions)
                rows = counted(self.rows_with(positions), "row")
                self.column.note(f"read {texts} as {meaning} in {rows}.")
        return self.values


def read_numbers(column: Column) -> Numbers:
    plain = _cast(column)
    numbers = _parse(column) if plain is None else Numbers(column, plain)
    codes = [float(code) for code in column.missing_codes if "." in _readings(code)]
    if codes:
        numbers.values[np.isin(numbers.values, codes)] = np.nan
    return numbers


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one mark under which some of `cells` are numbers, and under the other not."""
    marks: set[str] = set()
    for cell in cells:
        if ("," in cell or "." in cell) and len(readings := _readings(tidy(cell))) == 1:
            marks.update(readings)
    return marks.pop() if len(marks) == 1 else None


def _readings(text: str) -> dict[str, float]:
    """The value of `text` under each decimal mark that makes it a number."""
    return {
        mark: float(re.sub(rf"[^\d{mark}eE+-]", "", text).replace(",", "."))
        for mark, notation in _NOTATIONS.items()
        if notation.fullmatch(text)
    }


def _cast(column: Column) -> NDArray[np.float64] | None:
    """The whole column in one call, if it holds only plain numbers and missing values."""
    if column.origin.settings.recodes(column.name):
        return None
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        cells = _plain_text(column) if column.is_text else column.cells
        values = np.array(cells.cast(pa.float64(), safe=False).to_numpy())
        if not np.isinf(values).any():
            return values
    return None


def _plain_text(column: Column) -> pa.ChunkedArray:
    cells = pc.ascii_trim_whitespace(column.cells)
    words = MISSING_WORDS | column.missing_codes
    spellings = pa.array({case(word) for word in words for case in (str, str.upper, str.title)})
    cells = pc.if_else(pc.is_in(cells, spellings), None, cells)
    own_mark = decimal_mark(column.cells[:_SAMPLE_CELLS].to_pylist())
    if (column.origin.settings.decimal or own_mark or column.file_decimal) == ",":
        # A point here is no decimal mark. Spoiling it sends the column to the careful reader.
        return pc.replace_substring(pc.replace_substring(cells, ".", "!"), ",", ".")
    return cells


def _parse(column: Column) -> Numbers:
    texts = [tidy(text) for text in column.values.texts]
    present = {i: text for i, text in enumerate(texts) if not column.is_missing(text.casefold())}
    truths = {i: truth_of(text.casefold()) for i, text in present.items()}
    parsed = np.full(len(texts), np.nan)
    yes_and_no = None not in truths.values() and any(map(str.isalpha, present.values()))
    numbers = Numbers(column, np.empty(len(column.rows)), yes_and_no)
    if yes_and_no:
        parsed[list(truths)] = list(truths.values())
    else:
        mark = _mark_of(column, present.values())
        for position, text in present.items():
            parsed[position] = _parse_cell(text, mark, position, numbers)
    np.take(parsed, column.values.codes, out=numbers.values)
    return numbers


def _mark_of(column: Column, texts: Iterable[str]) -> str | None:
    """The mark that decides a cell such as `1,234`, or None if nothing does."""
    if not column.is_text:
        return "."
    bare = [_BOUND.sub("", text) for text in texts]
    if mark := column.origin.settings.decimal or decimal_mark(bare):
        return mark
    if any("," in text for text in bare):
        return None if any("." in text for text in bare) else column.file_decimal
    return None if column.file_decimal == "," else "."


def _parse_cell(text: str, mark: str | None, position: int, numbers: Numbers) -> float:
    bare = _BOUND.sub("", text)
    readings = _readings(bare)
    values = set(readings.values())
    if text.casefold() in _NO_NUMBER:
        numbers.words.append(position)
    elif not values or not all(map(math.isfinite, values)):
        numbers.unreadable.append(position)
    elif len(values) > 1 and mark is None:
        numbers.ambiguous.append(position)
    else:
        if bare != text:
            numbers.bounds.append(position)
        return readings[mark] if mark in readings else values.pop()
    return math.nan
