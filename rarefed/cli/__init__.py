"""The `rarefed` command. Commands import what they need when they run, so that help is quick."""

import os
import signal
import sys

import typer

from rarefed.cli import consortium, daemons, data, local, models, operator, study
from rarefed_common.errors import explain_errors

app = typer.Typer(
    help="Encrypted federated learning for rare outcomes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (local, data, models, study, consortium, daemons, operator):
    app.add_typer(group.app)


def main() -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # our own messages say the same, plainly
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")  # children are only ever exec'd
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))  # so clean-ups run
    with explain_errors():
        app(prog_name="rarefed")
