"""A site's own side of a job: its policy, its data and its folder of results."""

import gc
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from rarefed_client.data_guard import DataGuard
from rarefed_client.discretion import quoting_only_the_job
from rarefed_client.policy import load_policy
from rarefed_client.steps.kept_update import discard_update
from rarefed_common.audit import AuditLog
from rarefed_common.errors import PolicyError, RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.job import Job
from rarefed_common.job_fingerprint import fingerprint
from rarefed_common.steps import Program


@dataclass(frozen=True)
class SiteOptions:
    bundle: Path
    server: str
    data: Path
    state: Path
    policy: Path | None = None
    share_scores: bool = False
    metrics: str | None = None
    device: str = "auto"
    threads: int = 1


def job_folder(state: Path, job_id: str) -> Path:
    return state / "jobs" / job_id


class Hospital:
    def __init__(self, name: str, options: SiteOptions) -> None:
        self._name, self._options = name, options
        self.share_scores = options.share_scores
        self._offered: tuple[str, Job, str] | None = None  # with its fingerprint
        self._guarded: tuple[str, Job] | None = None
        self._program: Program | None = None
        self._audit = AuditLog(options.state)
        load_policy(options.policy)
        options.data.stat()

    def prepare(self) -> None:
        """Load the learning libraries, which takes seconds, before the first job needs them."""
        from rarefed_client import compute, program  # noqa: F401

        compute.use_threads(self._options.threads)
        compute.pick_device(self._options.device)
        gc.freeze()  # the collector need not walk the libraries again

    def record(self, event: str, **facts: object) -> None:
        self._audit.record(event, **facts)

    def admit(self, job_id: str, job: Job) -> int:
        if not self._offered or self._offered[:2] != (job_id, job):
            folder = job_folder(self._options.state, job_id)
            folder.mkdir(parents=True, exist_ok=True)
            text = tomlkit.dumps(job.model_dump(mode="json", exclude_none=True))
            write_atomically(folder / "job.toml", text.encode())
            self.record("offered", job=job_id, fingerprint=fingerprint(job))
            self._offered = job_id, job, fingerprint(job)
        try:
            policy = load_policy(self._options.policy)  # each time, so that an edit counts at once
        except (RarefedError, OSError) as error:
            raise PolicyError(str(error)) from None
        policy.check(job, self._offered[2])
        return policy.min_cohort

    def tidy(self, job_ids: Sequence[str]) -> None:
        for job_id in job_ids:
            discard_update(job_folder(self._options.state, job_id))

    def program(self, job_id: str, job: Job) -> Program:
        from rarefed_client.program import SiteProgram
        from rarefed_client.site_data import read_data

        options, workdir = self._options, job_folder(self._options.state, job_id)
        if self._guarded != (job_id, job):
            self._guarded, self._program = (job_id, job), None
            self._guard = DataGuard(
                options.data, workdir, lambda: read_data(options.data, job.data)
            )
        with quoting_only_the_job(job):
            data = self._guard.read_if_touched()
        if self._program is None:
            self._guarded = None  # until the data has proved usable
            assert data is not None
            if job.model.factory:  # a job's end also leads here, perhaps after a change of policy
                load_policy(options.policy).check_rules(job)
            self._program = SiteProgram(
                job,
                self._name,
                data,
                device=options.device,
                workdir=workdir,
                own_scores=self.share_scores,
            )
            self._guarded = job_id, job
        return self._program
