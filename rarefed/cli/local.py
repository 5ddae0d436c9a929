"""Real federations on this machine."""

from pathlib import Path
from typing import Annotated

import typer

from rarefed.cli.options import AllowFactory, Device, JobFile, OutDir, Overrides, SiteFiles, Threads
from rarefed.cli.summary import show_result

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Gets the data, a folder per method and a report.")
    ] = Path("rarefed-demo"),
    overrides: Overrides = None,
    device: Device = "auto",
) -> None:
    """Compare four resampling methods at ten hospitals, really encrypted."""
    typer.echo("Making keys, and starting a coordinator and ten hospitals.", err=True)
    from rarefed_lab.demo import run_demo

    typer.echo("\n" + run_demo(out, overrides or (), device))


@app.command()
def run(
    job_file: JobFile,
    site_files: SiteFiles,
    out: OutDir,
    overrides: Overrides = None,
    device: Device = "auto",
    threads: Threads = 1,
    allow_factory: AllowFactory = None,
) -> None:
    """Train in a real local federation: separate processes, TLS and Paillier."""
    from rarefed_common.job import load_job
    from rarefed_lab.local import run_job
    from rarefed_lab.sites import name_sites

    job = load_job(job_file, overrides or ())
    sites = name_sites(job, site_files)
    result = run_job(job, sites, out, device=device, threads=threads, allow_factory=allow_factory)
    show_result(result, out)
