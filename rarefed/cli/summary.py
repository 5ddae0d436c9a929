"""The lines that end a command which trained or exported a model."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from rarefed_lab.results import Result


def show_result(result: "Result", out: Path) -> None:
    measured = {name: result.metrics.get(name) for name in ("auc", "f1")}
    scores = "  ".join(
        f"{name} {'undefined' if value is None else f'{value:.4f}'}"
        for name, value in measured.items()
    )
    typer.echo(f"{scores}\nModel: {out / 'model'}\nReport: {out / 'report.html'}")
