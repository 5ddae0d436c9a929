"""One column over all the files that a job is drafted from."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rarefed_client.records import MISSING
from rarefed_client.tables.levels import truth_of
from rarefed_client.tables.numbers import Numbers, read_numbers
from rarefed_client.tables.table import Column
from rarefed_common.spelling import tidy

MIN_PATIENTS = 10
"""A value that fewer patients have could point to one of them, so it stays out of the job."""


@dataclass(frozen=True)
class Levels:
    keys: list[str]
    texts: list[str]
    """Each level's most frequent spelling."""
    codes: NDArray[np.int64]
    """Each row's level, or `MISSING`."""

    def patients_with(self, patients: NDArray[np.int64] | None = None) -> NDArray[np.intp]:
        """For each level, how many patients have it. Without ids, each row is a patient."""
        present = self.codes != MISSING
        codes = self.codes[present]
        if patients is not None and len(codes):
            codes = np.unique(patients[present] * len(self.keys) + codes) % len(self.keys)
        return np.bincount(codes, minlength=len(self.keys))


@dataclass(frozen=True)
class Pool:
    name: str
    parts: Sequence[Column]

    @cached_property
    def files(self) -> NDArray[np.intp]:
        """Each row's file."""
        return np.repeat(np.arange(len(self.parts)), [len(part.rows) for part in self.parts])

    @cached_property
    def readings(self) -> list[Numbers]:
        return [read_numbers(part) for part in self.parts]

    @cached_property
    def numbers(self) -> NDArray[np.float64]:
        """Each row as a number; NaN where it is missing or is none."""
        return np.concatenate([reading.values for reading in self.readings])

    @cached_property
    def distinct_numbers(self) -> NDArray[np.float64]:
        return np.unique(self.numbers[~np.isnan(self.numbers)])

    @cached_property
    def levels(self) -> Levels:
        spellings: Counter[tuple[str, str]] = Counter()
        for part in self.parts:
            values = part.values
            for key, text, count in zip(values.keys, values.texts, values.counts, strict=True):
                if not part.is_missing(key):
                    spellings[key, text] += int(count)
        yes_and_no = all(truth_of(key) is not None for key, _ in spellings)
        keys: list[str] = []
        texts: list[str] = []
        meanings: dict[object, int] = {}
        positions: dict[str, int] = {}
        for (key, text), _ in spellings.most_common():
            positions[key] = meanings.setdefault(
                truth_of(key) if yes_and_no else key, len(meanings)
            )
            if len(meanings) > len(keys):
                keys.append(key)
                texts.append(key if is_number(key) else tidy(text))
        return Levels(keys, texts, np.concatenate([_codes(part, positions) for part in self.parts]))

    @cached_property
    def levels_by_file(self) -> list[set[int]]:
        ends = np.cumsum([len(part.rows) for part in self.parts])
        by_file = np.split(self.levels.codes, ends[:-1])
        return [set(np.unique(codes).tolist()) - {MISSING} for codes in by_file]


def _codes(part: Column, positions: dict[str, int]) -> NDArray[np.int64]:
    codes = [MISSING if part.is_missing(key) else positions[key] for key in part.values.keys]
    return np.array(codes, np.int64)[part.values.codes]


def is_number(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal()


def natural_order(text: str) -> tuple[float, str]:
    """Numbers by size, then words. Never by frequency, which would tell of the patients."""
    return (float(text) if is_number(text) else np.inf, text.casefold())
