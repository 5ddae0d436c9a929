"""A column's values matched against the levels that a job lists."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from rarefed_client.records import MISSING
from rarefed_client.tables.table import Column

UNLISTED = -2

_TRUTHS = dict.fromkeys(("1", "y", "yes", "t", "true"), True) | dict.fromkeys(
    ("0", "n", "no", "f", "false"), False
)


def truth_of(key: str) -> bool | None:
    return _TRUTHS.get(key)


def match_values(column: Column, listed: Mapping[str, int]) -> NDArray[np.int64]:
    """For each of the column's `values`: its number in `listed`, `MISSING` or `UNLISTED`."""
    keys = column.values.keys
    # A listed level wins over a usual word for "missing": NA can be North America.
    known = dict(listed) | dict.fromkeys(column.missing_codes, MISSING)
    strangers = [key for key in keys if key not in known and not column.is_missing(key)]
    known |= _as_yes_and_no(strangers, listed) or dict.fromkeys(strangers, UNLISTED)
    return np.array([known.get(key, MISSING) for key in keys], np.int64)


def _as_yes_and_no(strangers: list[str], listed: Mapping[str, int]) -> dict[str, int]:
    """Match `yes` to `1` or `TRUE`, if the job has one yes and one no and that explains all."""
    truths = [(_TRUTHS[key], number) for key, number in listed.items() if key in _TRUTHS]
    numbers = dict(truths)
    if len(set(truths)) != 2 or len(numbers) != 2 or not all(key in _TRUTHS for key in strangers):
        return {}
    return {key: numbers[_TRUTHS[key]] for key in strangers}
