"""From files and the user's wishes to a job's `[data]` section."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from rarefed_client.drafting import columns, hints
from rarefed_client.drafting.columns import Categorical, LeftOut, Numeric
from rarefed_client.drafting.labelling import draft_labelling
from rarefed_client.drafting.leaks import Leak, leak_of
from rarefed_client.drafting.pool import Pool
from rarefed_client.drafting.text import job_text
from rarefed_client.tables.layout import Request
from rarefed_client.tables.matching import labelled_rows, number_patients
from rarefed_client.tables.names import safe_name
from rarefed_client.tables.settings import FOLDER_SETTINGS
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_client.tables.table import Table, counted, positions_of, quoted
from rarefed_common.errors import DataError
from rarefed_common.job import Job, make_job
from rarefed_common.schema import Labelling, TableSchema

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Wishes:
    label: str
    positive: Sequence[str] = ()
    patient_id: str | None = None
    features: Sequence[str] = ()
    """If any, only these columns are considered."""
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    """Used even if they look like no feature. Rare values still stay out of the job."""
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    name: str | None = None


@dataclass(frozen=True)
class Draft:
    job: Job
    text: str
    notes: list[str]
    """For the user alone: unlike `text`, they may quote values and counts."""


@dataclass
class _Findings:
    numeric: list[str] = field(default_factory=list)
    categorical: dict[str, tuple[str, ...]] = field(default_factory=dict)
    remarks: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)
    missing_codes: dict[int, list[str]] = field(default_factory=dict)
    suspects: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def draft_job(sources: "Sequence[Path | pd.DataFrame]", wishes: Wishes) -> Draft:
    request = Request([wishes.label], everything=True)
    tables = [read_table(source, origin_of(source), request) for source in sources]
    names = _column_names(tables)
    wishes = _spelt_as_in(names, wishes)
    labelling = draft_labelling(_pool(tables, wishes.label), wishes.positive)
    tables, labels = _labelled(tables, labelling)
    free = (name for name in names if name not in (wishes.label, *wishes.keep))
    patient_id = wishes.patient_id or repeating_patient_id(tables, free)
    patients = _patients(tables, patient_id) if patient_id else None

    found = _Findings()
    for name in names:
        if name in (wishes.label, patient_id) or name in wishes.drop:
            continue
        if not wishes.features or name in wishes.features:
            _judge(name, tables, labels, patients, wishes, found)
    if not found.numeric and not found.categorical:
        reasons = "; ".join(f"{name!r}: {why}" for name, why in list(found.left_out.items())[:3])
        raise DataError(
            f"No column is left to learn from ({reasons or 'none beside the label'})."
            "\nName the columns to use all the same in --keep."
        )

    data = labelling.model_dump() | {
        "patient_id": patient_id,
        "numeric": found.numeric,
        "categorical": found.categorical,
    }
    job = make_job({"name": wishes.name or safe_name(wishes.label) or "job", "data": data})
    assert isinstance(job.data, TableSchema)
    read_notes = [note for table in tables for note in table.origin.notes]
    notes = [*read_notes, *_summary(job.data, labels, found), *found.notes]
    return Draft(job, job_text(job, job.data, found.remarks, found.left_out), notes)


def _column_names(tables: Sequence[Table]) -> list[str]:
    """Every file's columns, each as the first file that has it spells it."""
    names: list[str] = []
    for table in tables:
        names += [n for n in dict.fromkeys(table.names) if n and not positions_of(n, names)]
    return names


def _spelt_as_in(names: list[str], wishes: Wishes) -> Wishes:
    def spelt(option: str, name: str) -> str:
        if positions := positions_of(name, names):
            return names[positions[0]]
        raise DataError(f"--{option}: no column {name!r}. The data has {quoted(names, 12)}.")

    def each(option: str) -> list[str]:
        return [spelt(option, name) for name in getattr(wishes, option)]

    numeric, categorical = each("numeric"), each("categorical")
    keep = [*each("keep"), *numeric, *categorical]
    features = [*each("features"), *keep] if wishes.features else []
    if clashes := set(numeric) & set(categorical) or set(each("drop")) & {*keep, *features}:
        raise DataError(f"The options contradict each other about {quoted(sorted(clashes))}.")
    patient_id = wishes.patient_id and spelt("patient-id", wishes.patient_id)
    label = spelt("label", wishes.label)
    return Wishes(
        label,
        wishes.positive,
        patient_id,
        features,
        each("drop"),
        keep,
        numeric,
        categorical,
        wishes.name,
    )


def _pool(tables: Sequence[Table], name: str) -> Pool:
    return Pool(name, [table.column(name) for table in tables])


def _labelled(tables: list[Table], labelling: Labelling) -> tuple[list[Table], NDArray[np.int64]]:
    pairs = [labelled_rows(table, labelling) for table in tables]
    labels = np.concatenate([labels for _, labels in pairs])
    if labels.min() == labels.max():
        raise DataError(
            f"Every row's label is {labelling.classes[labels[0]]!r}. Choose another --positive."
        )
    return [table for table, _ in pairs], labels


def _patients(tables: Sequence[Table], name: str) -> NDArray[np.int64]:
    """Patients numbered over all files. Two sites may give the same id to different people."""
    numbers = [number_patients(table.column(name)) for table in tables]
    firsts = np.cumsum([0, *(own.max() + 1 for own in numbers[:-1])])
    return np.concatenate([own + first for own, first in zip(numbers, firsts, strict=True)])


def repeating_patient_id(tables: Sequence[Table], names: Iterable[str]) -> str | None:
    """A column named like a patient id, in which some patient has several rows."""
    for name in filter(hints.names_a_patient_id, names):
        if all(table.has(name) for table in tables):
            pool = _pool(tables, name)
            rows, ids = pool.levels.patients_with(), pool.levels.patients_with(pool.files)
            if len(rows) > 10 and (rows > ids).any():
                return name
    return None


def _judge(
    name: str,
    tables: Sequence[Table],
    labels: NDArray[np.int64],
    patients: NDArray[np.int64] | None,
    wishes: Wishes,
    found: _Findings,
) -> None:
    if name not in wishes.keep and not all(table.has(name) for table in tables):
        found.left_out[name] = "not in every file"
        return
    pool = _pool(tables, name)
    feature = _feature(pool, patients, wishes)
    leak = None if isinstance(feature, LeftOut) else leak_of(feature, labels)
    if leak is Leak.CERTAIN and name not in (*wishes.keep, *wishes.features):
        feature = LeftOut(leak.value)
    if isinstance(feature, LeftOut):
        found.left_out[name] = feature.reason
        return
    if isinstance(feature, Numeric):
        found.numeric.append(name)
        if code := columns.likely_missing_code(feature.values):
            found.missing_codes.setdefault(code, []).append(name)
    else:
        found.categorical[name] = feature.levels
        if advice := columns.differing_spellings(pool):
            found.notes.append(f"Column {name!r}: {advice}.")
        if feature.capped:
            found.remarks[name] = "only its most frequent levels"
    if leak:
        found.remarks[name] = f"LEAK? {Leak.SUSPECT.value}"
        found.suspects.append(name)


def _feature(
    pool: Pool, patients: NDArray[np.int64] | None, wishes: Wishes
) -> Numeric | Categorical | LeftOut:
    guessing = pool.name not in wishes.keep
    if guessing and (reason := columns.objection_to_name(pool)):
        return LeftOut(reason)
    is_numeric = pool.name in wishes.numeric or (
        pool.name not in wishes.categorical and columns.holds_quantities(pool)
    )
    if guessing:
        reason = (
            columns.objection_to_numbers(pool)
            if is_numeric
            else columns.objection_to_levels(pool, patients)
        )
        if reason:
            return LeftOut(reason)
    return columns.as_numeric(pool) if is_numeric else columns.as_categorical(pool, patients)


def _summary(schema: TableSchema, labels: NDArray[np.int64], found: _Findings) -> list[str]:
    outcome = (
        f"the classes are {quoted(schema.classes, 10)}; for two, name the outcome with --positive"
    )
    if len(schema.classes) == 2:
        outcome = f"the outcome is {schema.classes[1]!r}, in {labels.mean():.1%}"
    lines = [
        f"{counted(len(labels), 'row')}; {outcome}. "
        f"Features: {len(schema.numeric)} numeric, {len(schema.categorical)} categorical."
    ]
    if schema.patient_id:
        lines.append(f"{schema.patient_id!r} is the patient id.")
    for reason in dict.fromkeys(found.left_out.values()):
        names = [name for name, why in found.left_out.items() if why == reason]
        lines.append(f"Left out {quoted(names, 50)}: {reason}.")
    for code, names in found.missing_codes.items():
        lines.append(
            f"{code} stands apart in {quoted(names, 50)}. If it means missing, "
            f"put missing = [{code}] in a {FOLDER_SETTINGS} beside the files."
        )
    if found.suspects:
        lines.append(
            f"Possible leak: {quoted(found.suspects, 50)}. Each alone nearly gives the outcome "
            "away. Use --drop for any that is not known at the time of prediction."
        )
    return lines
