"""A table matched against a job's schema, column by column and by name."""

import logging
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from rarefed_client.records import MISSING, Records
from rarefed_client.tables.labels import note_unlabelled, read_labels
from rarefed_client.tables.layout import Request
from rarefed_client.tables.levels import UNLISTED, match_values
from rarefed_client.tables.numbers import read_numbers
from rarefed_client.tables.settings import ReadSettings
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_client.tables.table import Column, Origin, Table, counted, positions_of, quoted
from rarefed_common.schema import Labelling, TableSchema
from rarefed_common.spelling import level_key

if TYPE_CHECKING:
    import pandas as pd

log = logging.getLogger(__name__)

_FEW_LEVELS = 5
_ENOUGH_ROWS = 20


@dataclass(frozen=True)
class Match:
    records: Records
    notes: list[str]
    unlisted: dict[str, list[str]]
    """By column, the values that the job does not list, the most frequent first."""


def read_records(
    source: "Path | pd.DataFrame",
    schema: TableSchema,
    settings: ReadSettings | None = None,
    *,
    labelled: bool = True,
) -> Records:
    """A site's records. What had to be left out or interpreted is logged as a warning.

    Without `settings`, those beside the file apply. Rows without a label are left out, unless
    `labelled` is false: then every data row gives a record, and no label or id column is needed.
    """
    match = match_table(source, schema, settings, labelled=labelled)
    for note in match.notes:
        log.warning("%s", note)
    return match.records


def match_table(
    source: "Path | pd.DataFrame",
    schema: TableSchema,
    settings: ReadSettings | None = None,
    *,
    labelled: bool = True,
) -> Match:
    origin = origin_of(source, settings)
    recorded = [name for name in schema.features if not origin.is_absent(name)]
    keys = [name for name in (schema.label, schema.patient_id) if name and labelled]
    table = read_table(source, origin, Request([*keys, *recorded]))
    labels = patients = None
    if labelled:
        table, labels = labelled_rows(table, schema)
        if schema.patient_id:
            patients = number_patients(table.column(schema.patient_id))

    numeric = np.empty((len(schema.numeric), len(table)))
    for values, name in zip(numeric, schema.numeric, strict=True):
        values[:] = read_numbers(_take(table, name)).checked() if name in recorded else np.nan
    categorical = np.full((len(schema.categorical), len(table)), MISSING, np.int16)
    unlisted = {}
    for codes, (name, levels) in zip(categorical, schema.categorical.items(), strict=True):
        if name in recorded:
            codes[:], unlisted[name] = _read_levels(_take(table, name), levels)
    pa.default_memory_pool().release_unused()
    records = Records(numeric.T.copy(), categorical.T.copy(), labels, patients)
    _note_gaps(origin, schema, records)
    return Match(records, origin.notes, unlisted)


def _note_gaps(origin: Origin, schema: TableSchema, records: Records) -> None:
    gaps = np.hstack([np.isnan(records.numeric), records.categorical == MISSING])
    if empty := list(compress(schema.features, np.ravel(gaps.all(axis=0)))):
        origin.note(f"no values at all in {quoted(empty)}.")
    if blank := np.count_nonzero(gaps.all(axis=1)):
        origin.note(
            f"no value in any of the job's columns in {counted(blank, 'row')}, "
            "which the model takes for a typical patient."
        )
    sizes = [len(levels) for levels in schema.categorical.values()]
    rows = (records.categorical == np.array(sizes, np.int16)).sum(axis=0)
    unlisted = [
        f"{name!r} ({counted(count, 'row')})"
        for name, count in zip(schema.categorical, rows, strict=True)
        if count
    ]
    if unlisted:
        origin.note(f"levels that the job does not list count as other: {', '.join(unlisted)}.")


def labelled_rows(table: Table, labelling: Labelling) -> tuple[Table, NDArray[np.int64]]:
    """The rows that have a label, and their classes. An unknown outcome is no outcome to learn."""
    column = table.column(labelling.label)
    labels = read_labels(column, labelling)
    note_unlabelled(column, labels)
    return table.keep(labels != MISSING), labels[labels != MISSING]


def number_patients(column: Column) -> NDArray[np.int64]:
    """Patients numbered in the order of their first rows, however their ids are spelt."""
    codes = column.values.codes
    first_codes: dict[str, int] = {}
    same = [
        MISSING if column.is_missing(key) else first_codes.setdefault(key, code)
        for code, key in enumerate(column.values.keys)
    ]
    ids = np.array(same, np.int64)[codes]
    if nameless := np.count_nonzero(ids == MISSING):
        column.note(f"no id in {counted(nameless, 'row')}; each counts as a patient of its own.")
        ids[ids == MISSING] = len(same) + np.arange(nameless)
    _, first_rows, patients = np.unique(ids, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first_rows))[patients]


def _take(table: Table, name: str) -> Column:
    """The column, whose text is freed as soon as the caller is done with it."""
    position = table.position(name)
    column = table.column_at(position, name)
    del table.cells[position]
    pa.default_memory_pool().release_unused()
    return column


def _read_levels(column: Column, levels: tuple[str, ...]) -> tuple[NDArray[np.int64], list[str]]:
    matched = match_values(column, {level_key(level): i for i, level in enumerate(levels)})
    values = column.values
    strangers = sorted(np.flatnonzero(matched == UNLISTED), key=lambda i: -values.counts[i])
    texts = [values.texts[position] for position in strangers]
    rows = values.counts[matched == UNLISTED].sum()
    # Female and Male against F and M: as unlisted levels, the column would quietly say nothing.
    coded_otherwise = (
        1 < len({values.keys[position] for position in strangers}) <= len(levels) <= _FEW_LEVELS
        and rows >= _ENOUGH_ROWS
        and not (matched >= 0).any()
    )
    if coded_otherwise and not positions_of(column.name, column.origin.settings.own_levels):
        raise column.origin.error(
            f"column {column.name!r} holds {quoted(texts)}, but the job lists {quoted(levels)}.\n"
            f"Translate them under recode in {column.origin.settings_name}, or name the column "
            "under own_levels if they really are other levels."
        )
    matched[matched == UNLISTED] = len(levels)
    return matched[values.codes], texts
