"""Grids of simulated jobs, with their statistics."""

from pathlib import Path
from typing import Annotated, Any

import typer

from rarefed.cli.options import Device, Overrides
from rarefed_common.errors import RarefedError

app = typer.Typer()

Names = list[str] | None


def _only(flag: str, metavar: str, what: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"Only {what}. Repeatable.")


def _count(help: str) -> Any:
    return typer.Option(metavar="N", min=1, help=help)


@app.command()
def study(
    study_file: Annotated[Path, typer.Argument(metavar="STUDY", help="The study file (TOML).")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Gets the runs, tables and report.html.")
    ] = None,
    data: Annotated[Names, _only("--data", "NAME[=PATH]", "this data, and where it is")] = None,
    split: Annotated[Names, _only("--split", "NAME", "this split")] = None,
    method: Annotated[Names, _only("--method", "NAME", "this method or baseline")] = None,
    seeds: Annotated[int | None, _count("Use the seeds 0 to N-1.")] = None,
    overrides: Overrides = None,
    workers: Annotated[int | None, _count("Runs at a time; else one for each core.")] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster.")
    ] = None,
    device: Device = "auto",
    runs_per_gpu: Annotated[int, _count("With --ray, how many runs share a GPU.")] = 4,
    show: Annotated[bool, typer.Option("--list", help="Show the grid, and run nothing.")] = False,
) -> None:
    """Compare methods over splits and seeds, with statistics and a report. It resumes."""
    from rarefed_lab.study.command import describe, run_study
    from rarefed_lab.study.file import Narrowing, load_study
    from rarefed_lab.study.runner import Machines

    chosen = load_study(study_file, Narrowing(seeds, data or (), split or (), method or ()))
    if show:
        typer.echo(describe(chosen))
        return
    if out is None:
        raise RarefedError("Name a folder for the results with --out DIR.")
    ending = run_study(chosen, out, Machines(workers, ray, device, runs_per_gpu), overrides or ())
    typer.echo("\n" + ending.summary)
    if ending.failed:
        raise RarefedError(
            f"{ending.failed:,} of the runs failed; {out / 'runs.csv'} says why. "
            "The same command repeats only those."
        )
