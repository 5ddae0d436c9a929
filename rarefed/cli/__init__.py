"""The `rarefed` command. Commands import what they need when they run, so that help is quick."""

import sys

import typer

from rarefed.cli import consortium, daemons, data, local, models, operator
from rarefed_common.errors import RarefedError

app = typer.Typer(
    help="Encrypted federated learning for rare outcomes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (local, data, models, consortium, daemons, operator):
    app.add_typer(group.app)


def main() -> None:
    try:
        app(prog_name="rarefed")
    except RarefedError as error:
        sys.exit(f"rarefed: {error}")
    except OSError as error:
        sys.exit(
            f"rarefed: {error.filename}: {error.strerror}"
            if error.filename
            else f"rarefed: {error}"
        )
