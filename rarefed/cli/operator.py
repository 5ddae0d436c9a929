"""An operator's commands to a running coordinator."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rarefed.cli.options import BundleDir, JobFile, OutDir, Overrides, ServerAddress
from rarefed.cli.summary import show_result

if TYPE_CHECKING:
    from rarefed_lab.operator import Operator

app = typer.Typer()


@app.command()
def submit(
    job_file: JobFile,
    bundle: BundleDir,
    server: ServerAddress,
    overrides: Overrides = None,
    wait: Annotated[bool, typer.Option("--wait", help="Show progress until it ends.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Wait, then export to this folder.")
    ] = None,
) -> None:
    """Queue a job at the coordinator, and print its id."""
    from rarefed_common.job import load_job
    from rarefed_lab.follow import wait_for_job
    from rarefed_lab.operator import Operator

    job = load_job(job_file, overrides or ())
    if out:
        from rarefed_lab.results import check_out_dir

        check_out_dir(out)
    with Operator(bundle, server) as operator:
        job_id = operator.submit(job)
        typer.echo(job_id)
        if wait or out:
            wait_for_job(operator, job, job_id)
        if out:
            _export(operator, job_id, out)


@app.command()
def status(
    bundle: BundleDir,
    server: ServerAddress,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything, as JSON.")] = False,
) -> None:
    """Show the coordinator's jobs and sites."""
    from rarefed_lab.operator import Operator
    from rarefed_lab.status_text import status_json, status_text

    with Operator(bundle, server) as operator:
        typer.echo((status_json if as_json else status_text)(operator.status()))


@app.command()
def cancel(
    job: Annotated[str, typer.Argument(metavar="JOB", help="The job's id or name.")],
    bundle: BundleDir,
    server: ServerAddress,
) -> None:
    """Stop a running job, or take one off the queue."""
    from rarefed_lab.operator import Operator

    if not job:
        raise typer.BadParameter("name the job to cancel.")
    with Operator(bundle, server) as operator:
        typer.echo(f"Cancelled {operator.cancel(job).id}.")


@app.command()
def export(
    bundle: BundleDir,
    server: ServerAddress,
    out: OutDir,
    job: Annotated[
        str, typer.Argument(metavar="[JOB]", help="The job's id or name; the newest if left out.")
    ] = "",
) -> None:
    """Fetch a finished job's model, report and results."""
    from rarefed_lab.operator import Operator

    with Operator(bundle, server) as operator:
        _export(operator, job, out)


def _export(operator: "Operator", job: str, out: Path) -> None:
    from rarefed_lab.follow import fetch_result

    result = fetch_result(operator, job)
    result.save(out)
    show_result(result, out)
