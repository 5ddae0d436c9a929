"""A hospital's own rules for which jobs it takes part in. Nobody else can change them."""

import os
import tomllib
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Annotated

import tomlkit
from pydantic import Field, StringConstraints, ValidationError

from rarefed_common.documents import FORMAT, read_small
from rarefed_common.errors import ApprovalPending, PolicyError, RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.job import Job
from rarefed_common.job_fingerprint import fingerprint as fingerprint_of
from rarefed_common.limits import MAX_SITES, MIN_COHORT
from rarefed_common.schema import Section

Fingerprint = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]


class Policy(Section):
    min_cohort: int = Field(default=MIN_COHORT, ge=MIN_COHORT, le=MAX_SITES)
    allowed_models: tuple[str, ...] | None = None
    allowed_factories: tuple[str, ...] = ()
    """The only code that a job can make this site import."""
    allowed_columns: tuple[str, ...] | None = None
    """Every column that a job may read, its label and patient id included. It rules images out."""
    require_approval: bool = False
    approved_jobs: tuple[Fingerprint, ...] = ()

    def check(self, job: Job, fingerprint: str) -> None:
        """Refuse a job that the policy forbids. Messages quote the job only, never the data."""
        self.check_rules(job)
        if self.require_approval and fingerprint not in self.approved_jobs:
            raise ApprovalPending(
                f"Job '{job.name}' ({fingerprint[:16]}) awaits this site's approval: "
                "read its job file, then run `rarefed approve JOB --policy FILE`."
            )

    def check_rules(self, job: Job) -> None:
        """The rules that hold for approved jobs too."""
        if self.allowed_models is not None and job.model.kind not in self.allowed_models:
            raise PolicyError(
                f"This site's policy (allowed_models) forbids the model '{job.model.kind}'."
            )
        if job.model.factory and job.model.factory not in self.allowed_factories:
            raise PolicyError(
                f"The job's model is built by '{job.model.factory}', which this site's policy "
                "does not list in allowed_factories. Add it only if you trust that code."
            )
        if self.allowed_columns is not None:
            if job.on_images:
                raise PolicyError(
                    "This site's policy (allowed_columns) allows only columns of a table, "
                    "and the job reads images."
                )
            forbidden = [name for name in _columns(job) if name not in self.allowed_columns]
            if forbidden:
                more = f" and {len(forbidden) - 5} more" if len(forbidden) > 5 else ""
                raise PolicyError(
                    "This site's policy (allowed_columns) forbids reading "
                    f"{', '.join(map(repr, forbidden[:5]))}{more}."
                )
        cohort = job.training.sites_per_round
        if cohort is not None and cohort < self.min_cohort:
            raise PolicyError(
                f"This site's policy (min_cohort) needs {self.min_cohort} sites in every sum, "
                f"and the job's training.sites_per_round is {cohort}."
            )


def load_policy(path: Path | None) -> Policy:
    """The policy in a TOML file. A file that is named but unusable never means 'allow all'."""
    return Policy() if path is None else _parse(_read(path), path)


def approve_job(job: Job, path: Path) -> str:
    """Add `job` to a policy file's approved jobs, keeping its comments. Returns the fingerprint."""
    text = _read(path)
    policy, fingerprint = _parse(text, path), fingerprint_of(job)
    policy.check_rules(job)
    if fingerprint not in policy.approved_jobs:
        document = tomlkit.parse(text)
        if not policy.approved_jobs:
            document["approved_jobs"] = tomlkit.array().multiline(True)
        approved = document.item("approved_jobs")
        assert isinstance(approved, tomlkit.items.Array)
        approved.add_line(fingerprint, comment=job.name)
        edited = tomlkit.dumps(document)
        _parse(edited, path)
        _replace(path.resolve(), edited.encode())
    return fingerprint


def _columns(job: Job) -> list[str]:
    data = job.table
    patient_id = [data.patient_id] if data.patient_id else []
    return [data.label, *patient_id, *data.numeric, *data.categorical]


def _read(path: Path) -> str:
    try:
        return read_small(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RarefedError(f"{path} is not in UTF-8. Save it again as UTF-8.") from None


@lru_cache(maxsize=1)  # a daemon reads its policy before every sum
def _parse(text: str, path: Path) -> Policy:
    try:
        settings = tomllib.loads(text)
        if (version := settings.pop("format", FORMAT)) != FORMAT:
            raise RarefedError(
                f"{path} has format {version!r}, and this rarefed reads format {FORMAT}. "
                "Upgrade rarefed."
            )
        return Policy.model_validate(settings)
    except tomllib.TOMLDecodeError as error:
        raise RarefedError(f"{path} is not a TOML file: {error}") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise RarefedError(f"{path}: {problem['loc'][0]}: {problem['msg']}") from None


def _replace(path: Path, content: bytes) -> None:
    """The daemon, often another user, must still be able to read the file afterwards."""
    before = path.stat()
    write_atomically(path, content)
    path.chmod(before.st_mode)
    with suppress(PermissionError):
        os.chown(path, before.st_uid, before.st_gid)
