"""A finished model: everything between a table's records and a decision. It needs no torch."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import Field, ValidationError
from safetensors import SafetensorError

from rarefed_client.learning.logits import class_logits, log_probabilities, output_count
from rarefed_client.learning.preprocessing import Preprocessor, blocks
from rarefed_client.learning.split import Rows
from rarefed_client.learning.stored import Stored
from rarefed_client.records import Records
from rarefed_common.encoding import Floats
from rarefed_common.errors import RarefedError
from rarefed_common.files import write_atomically
from rarefed_common.schema import TableSchema

FORMAT_VERSION = 1
DESCRIPTION_FILE = "model.json"
WEIGHTS_FILE = "weights.safetensors"


class Calibration(Stored):
    """Class c's logit becomes `slope` × logit + `intercepts[c]`. The first intercept is 0."""

    slope: float
    intercepts: list[float]

    def apply(self, logits: Floats) -> Floats:
        return self.slope * logits + np.array(self.intercepts)


class _Description(Stored):
    format_version: int
    kind: str = Field(pattern="^logistic$")
    table: TableSchema = Field(alias="schema")
    preprocessing: Preprocessor
    calibration: Calibration
    threshold: float | None = Field(ge=0, le=1)


@dataclass(frozen=True, eq=False)
class RiskModel:
    schema: TableSchema
    preprocessing: Preprocessor
    weight: Floats
    """Outputs by design columns. Two classes have one output: the second class's log-odds."""
    bias: Floats
    calibration: Calibration
    threshold: float | None
    """The second class is predicted from this probability on. None with more than two classes."""

    def logits(self, records: Records, rows: Rows | None = None) -> Floats:
        """Rows by classes, before calibration."""
        rows = np.arange(len(records)) if rows is None else rows
        outputs = np.empty((len(rows), len(self.bias)))
        for block in blocks(len(rows), self.preprocessing.width):
            outputs[block] = self.preprocessing.design(records, rows[block]) @ self.weight.T
        return class_logits(outputs + self.bias)

    def probabilities(self, records: Records) -> Floats:
        """Rows by classes, calibrated."""
        return np.exp(log_probabilities(self.calibration.apply(self.logits(records))))

    def decide(self, probabilities: Floats) -> NDArray[np.int64]:
        """Each row's position in the schema's classes."""
        if self.threshold is None:
            return np.asarray(probabilities.argmax(axis=1), dtype=np.int64)
        return (probabilities[:, 1] >= self.threshold).astype(np.int64)

    def save(self, folder: Path) -> None:
        description = _Description(
            format_version=FORMAT_VERSION,
            kind="logistic",
            schema=self.schema,
            preprocessing=self.preprocessing,
            calibration=self.calibration,
            threshold=self.threshold,
        )
        tensors = {"weight": np.ascontiguousarray(self.weight), "bias": self.bias}
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / WEIGHTS_FILE, safetensors.numpy.save(tensors))
        text = description.model_dump_json(indent=2, by_alias=True) + "\n"
        write_atomically(folder / DESCRIPTION_FILE, text.encode())

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            description = _read_description(folder / DESCRIPTION_FILE)
            tensors = safetensors.numpy.load((folder / WEIGHTS_FILE).read_bytes())
        except OSError as error:
            raise RarefedError(
                f"{error.filename}: {error.strerror}. Name the `model` folder that a job wrote."
            ) from None
        except SafetensorError:
            raise _damaged(folder / WEIGHTS_FILE, "it is not a safetensors file") from None
        if not _fit_together(description, tensors):
            raise _damaged(folder, "its schema, preprocessing and weights do not fit together")
        return cls(
            schema=description.table,
            preprocessing=description.preprocessing,
            weight=tensors["weight"],
            bias=tensors["bias"],
            calibration=description.calibration,
            threshold=description.threshold,
        )


def _read_description(path: Path) -> _Description:
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        raise _damaged(path, "it is not JSON") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if version != FORMAT_VERSION:
        raise RarefedError(
            f"{path} has format version {version}, and this rarefed reads {FORMAT_VERSION}. "
            "Use the release that wrote it."
        )
    try:
        return _Description.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        raise _damaged(path, f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}") from None


def _fit_together(description: _Description, tensors: dict[str, Floats]) -> bool:
    schema, preprocessing = description.table, description.preprocessing
    outputs = output_count(len(schema.classes))
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    return (
        shapes == {"weight": (outputs, preprocessing.width), "bias": (outputs,)}
        and all(np.isfinite(tensor).all() for tensor in tensors.values())
        and [column.name for column in preprocessing.numeric] == list(schema.numeric)
        and [column.name for column in preprocessing.categorical] == list(schema.categorical)
        and all(column.mode in column.levels for column in preprocessing.categorical)
        and len(description.calibration.intercepts) == len(schema.classes)
        and (description.threshold is None) == (outputs > 1)
    )


def _damaged(path: Path, reason: str) -> RarefedError:
    return RarefedError(f"{path} is damaged: {reason}. Export the model again.")
