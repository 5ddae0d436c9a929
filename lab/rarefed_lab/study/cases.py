"""A study's data, read once: a case for each data set and way to split it."""

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from rarefed_client.drafting import Wishes, draft_job
from rarefed_client.records import Records
from rarefed_client.tables import read_records
from rarefed_client.tables.layout import Request
from rarefed_client.tables.matching import labelled_rows
from rarefed_client.tables.sources import origin_of, read_table
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job, load_job, make_job
from rarefed_common.schema import TableSchema
from rarefed_lab import demo_data
from rarefed_lab.image_sets.loading import holds_image_set, load_image_set
from rarefed_lab.partition import Indexes
from rarefed_lab.sites import name_sites
from rarefed_lab.split import ByColumn, by_column
from rarefed_lab.study.file import Data, Split, Study, about
from rarefed_lab.study.parcel import Parcel, image_scheme, table_scheme

log = logging.getLogger(__name__)


GIVEN = "given"
"""The name of the split of data that comes as a file per site."""


@dataclass(frozen=True, eq=False)
class Case:
    data: str
    name: str
    base: dict[str, Any]
    """The job's settings before a method's are added."""
    parcel: Parcel
    split: Split | None
    """None if the sites are the same for every seed."""
    credit: str


def load_cases(study: Study) -> list[Case]:
    for name, data in study.data.items():
        if data.path and not data.path.exists():
            raise RarefedError(
                f"The data '{name}' is not at {data.path}.\nSay where it is with --data "
                f"{name}=PATH, or choose other data with --data NAME."
            )
    cases: list[Case] = []
    for name, data in study.data.items():
        with about(f"data.{name}"):
            cases += _cases(name, data)
    return cases


def joined(sites: Sequence[Records]) -> Records:
    """All rows as one table. Each site's patients stay its own, whatever their numbers."""
    first, renumbered = 0, []
    for records in sites:
        if records.patients is not None:
            records = replace(records, patients=records.patients + first)
            first = int(np.max(records.patients)) + 1  # type: ignore[arg-type]
        renumbered.append(records)
    names = [field.name for field in fields(Records) if getattr(sites[0], field.name) is not None]
    return Records(**{n: np.concatenate([getattr(r, n) for r in renumbered]) for n in names})


def _cases(name: str, data: Data) -> list[Case]:
    if data.demo:
        with tempfile.TemporaryDirectory(prefix="rarefed-") as folder:
            files = demo_data.write_hospitals(Path(folder))
            job = draft_job(files, Wishes(demo_data.LABEL)).job
            return [_given_sites(name, job, files, demo_data.CREDIT)]
    if data.path is None:
        return [_given_sites(name, _job(data, data.site_files), data.site_files, data.credit)]
    split_up = _split_images if holds_image_set(data.path) else _split_table
    return list(split_up(name, data, data.path))


def _job(data: Data, files: Sequence[Path]) -> Job:
    if data.job:
        return load_job(data.job)
    if data.label is None:
        raise RarefedError('Name the outcome\'s column with label = "...", or a job file with job.')
    draft = draft_job(files, Wishes(**data.drafting))
    for note in draft.notes:
        log.warning("%s", note)
    return draft.job


def _schema(job: Job) -> TableSchema:
    if not isinstance(job.data, TableSchema):
        raise RarefedError("The job is for images. Give the whole set of images as path.")
    return job.data


def _base(job: Job) -> dict[str, Any]:
    return job.model_dump(exclude_unset=True)


def _given_sites(name: str, job: Job, files: Sequence[Path], credit: str) -> Case:
    sites = {
        site: read_records(path, _schema(job)) for site, path in name_sites(job, files).items()
    }
    ends = np.cumsum([len(records) for records in sites.values()])
    rows = dict(zip(sites, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    return Case(
        name, GIVEN, _base(job), Parcel.of_table(joined([*sites.values()]), rows), None, credit
    )


def _split_table(name: str, data: Data, path: Path) -> Iterator[Case]:
    schemes = _schemes(data, table_scheme)
    job = _job(data, [path])
    records = read_records(path, _schema(job))
    whole = Parcel.of_table(records, {})
    for title, scheme in schemes.items():
        case = Case(name, title, _base(job), whole, data.splits[title], data.credit)
        if isinstance(scheme, ByColumn):
            sites = _rows_by_column(path, _schema(job), scheme, records)
            case = replace(case, parcel=Parcel.of_table(records, sites), split=None)
        yield case


def _rows_by_column(
    path: Path, schema: TableSchema, scheme: ByColumn, records: Records
) -> Mapping[str, Indexes]:
    table = read_table(path, origin_of(path), Request([schema.label, scheme.column]))
    table = labelled_rows(table, schema)[0]
    table.origin.notes.clear()  # reading the records has said these
    sites = by_column(table, scheme, records.patients)
    for note in table.origin.notes:
        log.warning("%s", note)
    return sites


def _split_images(name: str, data: Data, path: Path) -> Iterator[Case]:
    if data.drafting:
        raise RarefedError(f"Images have no columns. Remove {next(iter(data.drafting))}.")
    _schemes(data, image_scheme)
    images = load_image_set(path)
    for note in images.notes:
        log.warning("%s", note)
    settings = _base(load_job(data.job)) if data.job else {}
    job = make_job(settings | {"data": images.schema.model_dump()})
    parcel = Parcel.of_images(images)
    for title, split in data.splits.items():
        yield Case(name, title, _base(job), parcel, split, data.credit)


def _schemes[Scheme](data: Data, choose: Callable[[Split], Scheme]) -> dict[str, Scheme]:
    """Found before the data is read, so that a mistake shows at once."""
    schemes = {}
    for title, split in data.splits.items():
        with about(f"splits.{title}"):
            schemes[title] = choose(split)
    return schemes
