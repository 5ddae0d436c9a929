"""The `rarefed` command. Commands import what they need when they run, so that help is quick."""

import atexit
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
    status = 1
    # A thread of Arrow or gRPC that wants the interpreter while it is torn down aborts the process.
    # This runs after the exit handlers of all that a command imports, and before the teardown.
    atexit.register(lambda: os._exit(status))
    try:
        with explain_errors():
            try:
                app(prog_name="rarefed")
            finally:
                sys.stdout.flush()
    except SystemExit as end:
        status = end.code if isinstance(end.code, int) else int(end.code is not None)
        raise
