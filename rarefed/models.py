"""Finished models, for Python."""

from os import PathLike
from pathlib import Path

from rarefed_lab import model
from rarefed_lab.model import ImageModel, Model


def load_model(
    folder: str | PathLike[str], *, allow_factory: str | None = None
) -> Model | ImageModel:
    """Read the `model` folder that a job wrote. Nothing in it is unpickled or run.

    A model from your own factory loads only if `allow_factory` names that factory.
    """
    return model.load_model(Path(folder), allow_factory)
