"""Jobs, for Python: drafted from data, or read from a file."""

import logging
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from rarefed_client import drafting
from rarefed_common import job as job_file
from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_lab.model import Data, as_source

log = logging.getLogger(__name__)

type Settings = Mapping[str, Any]
"""Values by the keys that `--set` takes, such as `{"training.rounds": 20}`."""

type Tables = Mapping[Any, Data] | Iterable[Data]


def load_job(job: Job | str | PathLike[str], settings: Settings | None = None) -> Job:
    """Read a job file, or copy a job, with `settings` changed."""
    base = job if isinstance(job, Job) else job_file.load_job(Path(job))
    content = base.model_dump(exclude_unset=True)
    for key, value in (settings or {}).items():
        *sections, name = key.split(".")
        section = content
        for part in sections:
            section = section.setdefault(part, {})
            if not isinstance(section, dict):
                raise RarefedError(f"{key}: '{part}' is a setting, not a section.")
        section[name] = value
    return job_file.make_job(content)


def draft_job(
    data: "Data | Tables",
    label: str,
    *,
    positive: object | Iterable[object] = (),
    patient_id: str | None = None,
    features: Iterable[str] = (),
    drop: Iterable[str] = (),
    keep: Iterable[str] = (),
    numeric: Iterable[str] = (),
    categorical: Iterable[str] = (),
    name: str | None = None,
) -> Job:
    """Draft a job from one table or several, as `rarefed job` does. Its remarks are logged."""
    wishes = drafting.Wishes(
        label=label,
        positive=_texts(positive),
        patient_id=patient_id,
        features=_texts(features),
        drop=_texts(drop),
        keep=_texts(keep),
        numeric=_texts(numeric),
        categorical=_texts(categorical),
        name=name,
    )
    draft = drafting.draft_job(list_tables(data), wishes)
    for note in draft.notes:
        log.warning("%s", note)
    return draft.job


def list_tables(data: "Data | Tables") -> list[Path | pd.DataFrame]:
    if isinstance(data, str | PathLike | pd.DataFrame):
        return [as_source(data)]
    return [as_source(each) for each in (data.values() if isinstance(data, Mapping) else data)]


def _texts(values: object) -> list[str]:
    """A lone value is a list of one, and never a list of its letters."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return [str(value) for value in values]
    return [str(values)]
