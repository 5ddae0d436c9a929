"""Whether a column is a quantity, a category, or no feature at all."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rarefed_client.drafting import hints
from rarefed_client.drafting.pool import MIN_PATIENTS, Pool, natural_order
from rarefed_client.records import MISSING
from rarefed_client.tables.table import quoted
from rarefed_common.errors import DataError

LEVEL_CAP = 30
_FEW_VALUES = 10
_SAMPLE = 500
_USUAL_MISSING_CODES = (-1, -9, -99, -999, -9999, 999, 9999)


@dataclass(frozen=True)
class Numeric:
    values: NDArray[np.float64]


@dataclass(frozen=True)
class Categorical:
    levels: tuple[str, ...]
    codes: NDArray[np.int64]
    """As in `Records.categorical`."""
    capped: bool


@dataclass(frozen=True)
class LeftOut:
    reason: str
    """Goes into the job file, so it holds no value and no count."""


def holds_quantities(pool: Pool) -> bool:
    """Raises if the column is meant as quantities but has cells that cannot be read as such."""
    if any(reading.yes_and_no for reading in pool.readings) or not _meant_as_quantities(pool):
        return False
    for reading in pool.readings:
        if problem := reading.problem():
            raise DataError(f"{problem} Or name the column in --drop or --categorical.")
    return True


def _meant_as_quantities(pool: Pool) -> bool:
    numbers = np.count_nonzero(~np.isnan(pool.numbers))
    numbers += sum(reading.rows_with(reading.ambiguous) for reading in pool.readings)
    texts = sum(reading.rows_with(reading.unreadable + reading.words) for reading in pool.readings)
    bounds = sum(reading.rows_with(reading.bounds) for reading in pool.readings)
    strays = sorted({r.column.values.keys[i] for r in pool.readings for i in r.unreadable})
    varied = len(pool.distinct_numbers) > _FEW_VALUES
    if (varied or len(strays) > 2 * _FEW_VALUES) and hints.look_like_quantities(strays):
        return True
    if texts > numbers or (not varied and (texts or bounds > numbers / 2)):
        return False  # such as None, 1, 2 and 3+
    if len(strays) > _FEW_VALUES and texts > numbers / 10:
        return False  # too much text for slips of the pen
    return not (len(strays) > 1 and hints.look_like_codes(strays)) and not _are_codes(pool)


def _are_codes(pool: Pool) -> bool:
    if (pool.distinct_numbers % 1).any():
        return hints.names_a_diagnosis_code(pool.name)
    cells = (cell for part in pool.parts for cell in part.text()[:_SAMPLE].to_pylist())
    padded = any(len(cell) > 2 and cell[0] == "0" and cell.isdecimal() for cell in cells)
    return padded or hints.names_a_code(pool.name)


def objection_to_name(pool: Pool) -> str | None:
    if hints.names_contact_details(pool.name) and len(pool.levels.keys) > 2:
        return "identifies people"
    if hints.names_a_date(pool.name) and len(pool.levels.keys) > 2:
        return "dates; derive an age or a duration instead"
    return None


def objection_to_numbers(pool: Pool) -> str | None:
    present = ~np.isnan(pool.numbers)
    numbers, files = pool.numbers[present], pool.files[present]
    distinct = len(pool.distinct_numbers)
    if distinct < 2 or len(numbers) < MIN_PATIENTS:
        return "constant, or next to empty"
    same_file = files[1:] == files[:-1]
    steps = np.diff(numbers)[same_file]
    if len(steps) and not steps.any():
        return "constant at each site, so it only names the site"
    if len(numbers) >= 30 and not (numbers % 1).any() and _are_serial(numbers, steps, distinct):
        return "identifier"
    return None


def _are_serial(numbers: NDArray[np.float64], steps: NDArray[np.float64], distinct: int) -> bool:
    """Whether whole numbers count the rows, or are too long and too unique for measurements."""
    if (steps > 0).all() or (steps < 0).all():
        return True
    dense = np.ptp(numbers) < 1.2 * len(numbers)
    long = numbers.min() >= 100_000 and numbers.max() < 10 * numbers.min()
    return distinct > 0.98 * len(numbers) and bool(dense or long)


def objection_to_levels(pool: Pool, patients: NDArray[np.int64] | None) -> str | None:
    levels = pool.levels
    if len(levels.keys) < 2:
        return "constant, or next to empty"
    if hints.look_like_dates(levels.keys[:_SAMPLE]):
        return "dates or times; derive an age or a duration instead"
    worded = any(key.isalpha() or " " in key for key in levels.keys[:_SAMPLE])
    named = hints.names_people(pool.name) and not any(r.yes_and_no for r in pool.readings)
    if (named and worded) or hints.look_like_people(levels.texts[:_SAMPLE]):
        return "names of people"
    if hints.look_like_sentences(levels.texts[:_SAMPLE]):
        return "free text"
    counts = levels.patients_with(patients)
    if counts[counts < MIN_PATIENTS].sum() > counts.sum() / 2:
        return "identifier, free text or only rare values"
    if hints.names_a_patient_id(pool.name) and len(counts) > 2:
        return "identifier"
    if counts.sum() - counts.max() < MIN_PATIENTS:
        return "nearly constant"
    if len(pool.parts) > 1 and levels.patients_with(pool.files).max() == 1:
        return "no level is at two sites, so it only names the site"
    return None


def as_numeric(pool: Pool) -> Numeric:
    for reading in pool.readings:
        reading.checked()
    return Numeric(pool.numbers)


def as_categorical(pool: Pool, patients: NDArray[np.int64] | None) -> Categorical | LeftOut:
    levels = pool.levels
    counts = levels.patients_with(patients)
    common = np.flatnonzero(counts >= MIN_PATIENTS).tolist()
    if not common:
        return LeftOut("only rare values")
    listed = sorted(common, key=lambda i: (-counts[i], levels.keys[i]))[:LEVEL_CAP]
    listed.sort(key=lambda i: natural_order(levels.texts[i]))
    positions = np.full(len(counts), len(listed))
    positions[listed] = np.arange(len(listed))
    codes = np.where(levels.codes == MISSING, MISSING, positions[levels.codes])
    return Categorical(tuple(levels.texts[i] for i in listed), codes, len(common) > LEVEL_CAP)


def likely_missing_code(values: NDArray[np.float64]) -> int | None:
    """A usual code for "missing" that stands apart from all the other values."""
    values = values[~np.isnan(values)]
    for code in _USUAL_MISSING_CODES:
        if (is_code := values == code).any() and len(np.unique(rest := values[~is_code])) > 2:
            apart = rest.min() >= 0 if code < 0 else rest.max() < code / 2
            if apart:
                return code
    return None


def differing_spellings(pool: Pool) -> str | None:
    """Says so if two files each use several levels of a short list, and share none."""
    levels = pool.levels
    if len(levels.keys) > _FEW_VALUES:
        return None
    used = pool.levels_by_file
    for part, own in zip(pool.parts, used, strict=True):
        if min(len(own), len(used[0])) > 1 and not own & used[0]:
            return (
                f"{part.origin.name} has {quoted(levels.texts[i] for i in sorted(own))}, unlike "
                f"{pool.parts[0].origin.name}. If they mean the same, use recode in "
                f"{part.origin.settings_name}"
            )
    return None
