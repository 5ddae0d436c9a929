"""The lines that end a command which trained or exported a model."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rarefed_lab.results import Result


def show_result(result: "Result", out: Path) -> None:
    scores = "  ".join(f"{name} {result.metrics[name]:.4f}" for name in ("auc", "f1"))
    typer.echo(f"{scores}\nModel: {out / 'model'}\nReport: {out / 'report.html'}")
