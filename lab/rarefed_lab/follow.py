"""Wait for a submitted job, and fetch its result."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from rarefed_common.errors import RarefedError
from rarefed_common.job import Job
from rarefed_common.wire import step_from_wire
from rarefed_lab.operator import Operator
from rarefed_lab.progress import show_progress
from rarefed_proto import coordinator_pb2 as api

if TYPE_CHECKING:
    from rarefed_lab.results import Result

Inspector = Callable[[api.JobUpdate | None], None]


def wait_for_job(
    operator: Operator, job: Job, job_id: str, inspect: Inspector | None = None
) -> None:
    """Show progress until the job has finished, through restarts of the coordinator."""
    status = api.JobStatus()
    with show_progress(job) as progress:
        for update in operator.watch(job_id):
            if inspect:
                inspect(update)
            if update is None:
                progress.note("The coordinator is away. The job goes on when it returns.")
                continue
            for step in update.steps:
                progress(step_from_wire(step))
            status = update.status
            if status.state == api.JobStatus.WAITING:
                progress.note(status.message)
            elif status.state == api.JobStatus.QUEUED:
                progress.note("Queued behind another job.")
    if status.state == api.JobStatus.CANCELLED:
        raise RarefedError(f"Job {job_id} was cancelled.")
    if status.state == api.JobStatus.FAILED:
        raise RarefedError(f"Job {job_id} failed. {status.message}")


def fetch_result(operator: Operator, job: str) -> "Result":
    finished = operator.export(job)
    from rarefed_lab.results import Result  # slow, so only once there is something to read

    return Result.from_run(finished.job, finished.parts, finished.steps, encrypted=True)
