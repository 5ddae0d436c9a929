"""A finished model: everything between a table's records and a decision. It needs no torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from rarefed_client.learning.coordinates import Weights
from rarefed_client.learning.logits import class_logits, log_probabilities, output_count
from rarefed_client.learning.preprocessing import Preprocessor, blocks
from rarefed_client.learning.split import Rows
from rarefed_client.model_files import Calibration, Description, damaged, read_model, write_model
from rarefed_client.records import Records
from rarefed_common.encoding import Floats
from rarefed_common.schema import TableSchema


class _Description(Description):
    kind: Literal["logistic"]
    table: TableSchema = Field(alias="schema")
    preprocessing: Preprocessor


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
            kind="logistic",
            schema=self.schema,
            preprocessing=self.preprocessing,
            calibration=self.calibration,
            threshold=self.threshold,
        )
        tensors = {"weight": np.ascontiguousarray(self.weight), "bias": self.bias}
        write_model(folder, description, tensors)

    @classmethod
    def load(cls, folder: Path) -> Self:
        description, tensors = read_model(folder, _Description)
        if not _fit_together(description, tensors):
            raise damaged(folder, "its schema, preprocessing and weights do not fit together")
        return cls(
            schema=description.table,
            preprocessing=description.preprocessing,
            weight=tensors["weight"],
            bias=tensors["bias"],
            calibration=description.calibration,
            threshold=description.threshold,
        )


def _fit_together(description: _Description, tensors: Weights) -> bool:
    schema, preprocessing = description.table, description.preprocessing
    outputs = output_count(len(schema.classes))
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    return (
        shapes == {"weight": (outputs, preprocessing.width), "bias": (outputs,)}
        and [column.name for column in preprocessing.numeric] == list(schema.numeric)
        and [column.name for column in preprocessing.categorical] == list(schema.categorical)
        and all(column.mode in column.levels for column in preprocessing.categorical)
        and description.suits(len(schema.classes))
    )
