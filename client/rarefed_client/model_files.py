"""A model's folder: a description in JSON, and weights in safetensors. Neither can hold code."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from pydantic import Field, ValidationError
from safetensors import SafetensorError

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.stored import Stored
from rarefed_common.encoding import Floats
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


class Calibration(Stored):
    """Class c's logit becomes `slope` × logit + `intercepts[c]`. The first intercept is 0."""

    slope: float
    intercepts: list[float]

    def apply(self, logits: Floats) -> Floats:
        return self.slope * logits + np.array(self.intercepts, np.float64)


class Description(Stored):
    """What every kind of model states."""

    format_version: int = FORMAT_VERSION
    kind: str
    calibration: Calibration
    threshold: float | None = Field(ge=0, le=1)

    def suits(self, classes: int) -> bool:
        intercepts = len(self.calibration.intercepts)
        return intercepts == classes and (self.threshold is None) == (classes > 2)


def write_model(folder: Path, description: Description, tensors: Weights) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(dict(tensors)))
    text = description.model_dump_json(indent=2, by_alias=True) + "\n"
    write_atomically(folder / DESCRIPTION_FILE, text.encode())


def model_kind(folder: Path) -> object:
    return _read_json(folder / DESCRIPTION_FILE).get("kind")


def read_model[Described: Description](
    folder: Path, kind: type[Described]
) -> tuple[Described, Weights]:
    try:
        description = kind.model_validate(_read_json(folder / DESCRIPTION_FILE))
        tensors = safetensors.numpy.load(_read(folder / WEIGHTS_FILE))
    except ValidationError as error:
        problem = error.errors()[0]
        reason = f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        raise damaged(folder / DESCRIPTION_FILE, reason) from None
    except SafetensorError:
        raise damaged(folder / WEIGHTS_FILE, "it is not a safetensors file") from None
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise damaged(folder / WEIGHTS_FILE, "a weight is not finite")
    return description, tensors


def damaged(path: Path, reason: str) -> RarefedError:
    return RarefedError(f"{path} is damaged: {reason}. Export the model again.")


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RarefedError(
            f"{path}: {error.strerror}. Name the `model` folder that a job wrote."
        ) from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(_read(path))
    except ValueError:
        raise damaged(path, "it is not JSON") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise RarefedError(
            f"{path} has format version {version}, and this rarefed reads {FORMAT_VERSION}. "
            "Use the release that wrote it."
        )
    return dict(content)
