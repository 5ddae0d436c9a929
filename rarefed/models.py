"""Finished models, for Python."""

from os import PathLike
from pathlib import Path

from rarefed_lab.model import Model


def load_model(folder: str | PathLike[str]) -> Model:
    """Read the `model` folder that a job wrote. Nothing in it is unpickled or run."""
    return Model.load(Path(folder))
