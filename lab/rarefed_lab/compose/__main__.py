import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from rarefed_common.errors import RarefedError

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.command()
def setup(volumes: Path) -> None:
    """Give each member's volume under VOLUMES its keys and data, unless it has them."""
    from rarefed_lab.compose.volumes import fill_volumes

    fill_volumes(volumes)
    typer.echo("Every member has its keys, and every hospital its patients.")


@app.command()
def operate(
    job_file: Path,
    out: Path,
    bundle: Annotated[Path, typer.Option(envvar="RAREFED_BUNDLE")],
    server: Annotated[str, typer.Option(envvar="RAREFED_SERVER")],
    dashboard: Annotated[str, typer.Option(help="Its address, for the log.")],
    failure_flag: Annotated[Path, typer.Option(help="A file that exists after a failure.")],
    overrides: Annotated[list[str] | None, typer.Argument(metavar="KEY=VALUE...")] = None,
) -> None:
    """Run the demo's jobs, or go on with them, and then idle."""
    directions = (
        f"Dashboard: {dashboard}\n"
        f"Copy the models and reports to your machine: docker compose cp operator:{out} out"
    )
    typer.echo(directions)
    from rarefed_lab.compose.jobs import finish_demo

    try:
        summary = finish_demo(job_file, overrides or (), bundle, server, out)
        typer.echo(f"\n{summary}\n\n{directions}")
    except RarefedError as error:
        # Docker would answer an exit with a restart, and so submit the same job without end.
        failure_flag.touch()
        typer.echo(f"rarefed: {error} To try again: docker compose restart operator", err=True)
    signal.pause()


if __name__ == "__main__":
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        app()
    except RarefedError as error:
        sys.exit(f"rarefed: {error}")
