"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file (TOML).")]
SiteFiles = Annotated[
    list[Path],
    typer.Argument(metavar="SITE_FILE...", help="One data file per site, named after the site."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a job setting. Repeatable."),
]
OutDir = Annotated[
    Path, typer.Option("--out", metavar="DIR", help="Gets model/, report.html and result.json.")
]
BundleDir = Annotated[
    Path,
    typer.Option("--bundle", metavar="DIR", envvar="RAREFED_BUNDLE", help="Your bundle folder."),
]
ServerAddress = Annotated[
    str,
    typer.Option("--server", metavar="HOST:PORT", envvar="RAREFED_SERVER", help="The coordinator."),
]
Device = Annotated[
    str,
    typer.Option(metavar="auto|cpu|cuda", envvar="RAREFED_DEVICE", help="Where to train."),
]
AllowFactory = Annotated[
    str | None,
    typer.Option(metavar="MODULE:NAME", help="Let this Python code build the model."),
]
Threads = Annotated[
    int, typer.Option(metavar="N", min=1, envvar="RAREFED_THREADS", help="CPU threads to train on.")
]


def listed(options: list[str] | None) -> list[str]:
    """The names in a repeatable option, each of which may be a list with commas."""
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]
