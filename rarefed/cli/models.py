"""Commands that train without a network, and that use a finished model."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from rarefed.cli.options import AllowFactory, Device, JobFile, OutDir, Overrides, SiteFiles, Threads
from rarefed.cli.summary import show_result

app = typer.Typer()

ModelDir = Annotated[Path, typer.Argument(metavar="DIR/model", help="The model's folder.")]


@app.command()
def simulate(
    job_file: JobFile,
    site_files: SiteFiles,
    out: OutDir,
    overrides: Overrides = None,
    device: Device = "auto",
    threads: Threads = 1,
    allow_factory: AllowFactory = None,
) -> None:
    """Train the same model as `run`, without network or encryption."""
    from rarefed_common.job import load_job
    from rarefed_lab.progress import show_progress
    from rarefed_lab.sites import name_sites

    job = load_job(job_file, overrides or ())
    sites = name_sites(job, site_files)
    with show_progress(job) as on_step:
        from rarefed_lab.simulate import simulate  # loads torch, so only after the quick checks

        result = simulate(
            job,
            sites,
            out,
            device=device,
            threads=threads,
            allow_factory=allow_factory,
            on_step=on_step,
        )
    show_result(result, out)


@app.command()
def predict(
    model_dir: ModelDir,
    data: Annotated[
        Path, typer.Argument(metavar="DATA", help="Raw rows or images. They need no label.")
    ],
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COL", help="Copy this column, such as an id. Repeatable."),
    ] = None,
    allow_factory: AllowFactory = None,
) -> None:
    """Print each row's probability and prediction as CSV."""
    from rarefed_lab.model import load_model
    from rarefed_lab.predict import write_predictions

    # UTF-8 whatever the terminal's encoding. Typer ends quietly if the reader closes the pipe.
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
        write_predictions(load_model(model_dir, allow_factory), data, out, keep or ())


@app.command()
def onnx(
    model_dir: ModelDir,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The ONNX file to write.")],
) -> None:
    """Export a model to ONNX, with its preprocessing, calibration and threshold."""
    from rarefed_lab.model import export_onnx

    export_onnx(model_dir, out)
    typer.echo(f"Wrote {out}")
