"""The demo's jobs at a running coordinator, picked up wherever an earlier run left them."""

import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rarefed_common.errors import IntegrityError, RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.job import Job
from rarefed_lab.demo import compare, method_jobs
from rarefed_lab.follow import fetch_result, wait_for_job
from rarefed_lab.operator import Operator
from rarefed_lab.results import Result
from rarefed_proto.coordinator_pb2 import JobStatus

_RETRY_SECONDS = 1


def finish_demo(
    job_file: Path, overrides: Sequence[str], bundle: Path, server: str, out: Path
) -> str:
    """Returns the closing summary. Once that is written, nothing is run or written again."""
    summary = out / "summary.txt"
    if not summary.exists():
        jobs = method_jobs(job_file.read_text(encoding="utf-8"), overrides)
        with Operator(bundle, server) as operator:
            write_atomically(summary, compare(jobs, partial(_finish, operator), out).encode())
    return summary.read_text(encoding="utf-8")


def _finish(operator: Operator, job: Job, out: Path) -> Result:
    job_id = _patiently(lambda: _submitted(operator, job) or operator.submit(job))
    wait_for_job(operator, job, job_id)
    result = _patiently(lambda: fetch_result(operator, job_id))
    result.save(out)
    return result


def _submitted(operator: Operator, job: Job) -> str | None:
    """Only the coordinator knows for certain whether an interrupted submission arrived."""
    for known in operator.status().jobs:
        if known.name == job.name and known.state not in (JobStatus.FAILED, JobStatus.CANCELLED):
            return known.id
    return None


def _patiently[T](call: Callable[[], T]) -> T:
    """Like a hospital's daemon, try for as long as the coordinator is away."""
    last_complaint = ""
    while True:
        try:
            return call()
        except IntegrityError:
            raise
        except RarefedError as error:
            if str(error) != last_complaint:
                print(f"{error} Trying again.", file=sys.stderr)
            last_complaint = str(error)
        time.sleep(_RETRY_SECONDS)
