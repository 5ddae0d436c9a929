"""Records to the design matrix, by the same rules at every site and in prediction."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rarefed_client.learning.split import Rows
from rarefed_client.learning.stored import Stored
from rarefed_client.records import Records
from rarefed_common.encoding import Floats

_BLOCK_VALUES = 1 << 21


class NumericColumn(Stored):
    """A missing value becomes `median`. Values are clipped to [low, high] and scaled to [0, 1]."""

    name: str
    median: float
    low: float
    high: float
    flag: bool = False
    """Whether the column holds only two neighbouring whole numbers, such as 0 and 1."""

    @property
    def span(self) -> float:
        return (self.high - self.low) or 1.0


class CategoricalColumn(Stored):
    """One design column for each of `levels`. Any other value, or none, counts as the mode."""

    name: str
    levels: tuple[int, ...]
    """Positions in the schema's levels. One past the last stands for every unlisted level."""
    mode: int

    def columns_by_code(self, codes: int) -> NDArray[np.intp]:
        """The column within this group for each of the first `codes` codes, then for `MISSING`."""
        columns = np.full(codes + 1, self.levels.index(self.mode))
        columns[list(self.levels)] = np.arange(len(self.levels))
        return columns


class Preprocessor(Stored):
    """The design matrix has the numeric columns first, then each one-hot group, in schema order."""

    numeric: tuple[NumericColumn, ...]
    categorical: tuple[CategoricalColumn, ...]

    @property
    def width(self) -> int:
        return len(self.numeric) + sum(len(column.levels) for column in self.categorical)

    @property
    def one_hot(self) -> list[slice]:
        groups, start = [], len(self.numeric)
        for column in self.categorical:
            groups.append(slice(start, start + len(column.levels)))
            start += len(column.levels)
        return groups

    def design(
        self, records: Records, rows: Rows | None = None, dtype: DTypeLike = np.float64
    ) -> NDArray[np.floating]:
        """The design matrix of `rows`, or of all records."""
        rows = np.arange(len(records)) if rows is None else rows
        matrix = np.empty((len(rows), self.width), dtype)
        for block in blocks(len(rows), self.width):
            matrix[block] = self._encode(records, rows[block])
        return matrix

    def _encode(self, records: Records, rows: Rows) -> Floats:
        matrix = np.zeros((len(rows), self.width))
        rules = [(column.median, column.low, column.high, column.span) for column in self.numeric]
        median, low, high, span = np.reshape(rules, (-1, 4)).T
        numbers = records.numeric[rows]
        numbers = np.where(np.isnan(numbers), median, numbers)
        matrix[:, : len(rules)] = (np.clip(numbers, low, high) - low) / span
        groups = zip(self.categorical, self.one_hot, records.categorical[rows].T, strict=True)
        for column, group, codes in groups:
            known = 1 + max(int(codes.max()), *column.levels)
            matrix[np.arange(len(rows)), group.start + column.columns_by_code(known)[codes]] = 1
        return matrix


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that are small enough to copy."""
    size = max(1, _BLOCK_VALUES // max(1, width))
    return (slice(start, start + size) for start in range(0, rows, size))
