"""A model as one ONNX graph, from raw values to calibrated probabilities and a decision."""

import json
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from rarefed_client.learning.logits import class_logits
from rarefed_client.learning.preprocessing import CategoricalColumn, NumericColumn
from rarefed_client.records import MISSING
from rarefed_client.risk_model import RiskModel
from rarefed_common.encoding import Floats

FORMAT_VERSION = 1

# Old enough for any maintained runtime.
_IR_VERSION = 8
_ML = "ai.onnx.ml"
_OPSETS = {"": 17, _ML: 2}


class _Graph:
    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, values: ArrayLike) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def node(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def to_onnx(model: RiskModel) -> ModelProto:
    graph, schema = _Graph(), model.schema
    probabilities = graph.node("Softmax", _logits(graph, model), output="probabilities", axis=1)
    names = graph.constant(np.array(schema.classes, dtype=object))
    graph.node("Gather", names, _decision(graph, probabilities, model), output="prediction")
    inputs = [
        helper.make_tensor_value_info(name, kind, ["rows", len(columns)])
        for name, kind, columns in (
            ("numeric", TensorProto.DOUBLE, schema.numeric),
            ("categorical", TensorProto.STRING, schema.categorical),
        )
        if columns
    ]
    shape: list[str | int] = ["rows", len(schema.classes)]
    outputs = [
        helper.make_tensor_value_info("probabilities", TensorProto.DOUBLE, shape),
        helper.make_tensor_value_info("prediction", TensorProto.STRING, ["rows"]),
    ]
    exported = helper.make_model(
        helper.make_graph(graph.nodes, "risk_model", inputs, outputs, graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        producer_name="rarefed",
        producer_version=version("rarefed"),
    )
    described = {
        "format_version": FORMAT_VERSION,
        "numeric": schema.numeric,
        "categorical": schema.categorical,
        "classes": schema.classes,
        "threshold": model.threshold,
    }
    helper.set_model_props(exported, {key: json.dumps(value) for key, value in described.items()})
    return exported


def _logits(graph: _Graph, model: RiskModel) -> str:
    """Rows by classes. Calibration is linear, so it folds into the weights."""
    preprocessing = model.preprocessing
    weights = model.calibration.slope * class_logits(model.weight.T)
    total = graph.constant(model.calibration.apply(class_logits(model.bias[np.newaxis])))
    if numeric := preprocessing.numeric:
        term = graph.node(
            "MatMul", _scaled(graph, numeric), graph.constant(weights[: len(numeric)])
        )
        total = graph.node("Add", total, term)
    groups = zip(preprocessing.categorical, preprocessing.one_hot, strict=True)
    for position, (column, group) in enumerate(groups):
        levels = model.schema.categorical[column.name]
        term = _level_term(graph, position, column, levels, weights[group])
        total = graph.node("Add", total, term)
    return total


def _scaled(graph: _Graph, columns: tuple[NumericColumn, ...]) -> str:
    rules = np.array([(each.median, each.low, each.high, each.span) for each in columns], float)
    median, low, high, span = map(graph.constant, rules.T)
    imputed = graph.node("Where", graph.node("IsNaN", "numeric"), median, "numeric")
    clipped = graph.node("Min", graph.node("Max", imputed, low), high)
    return graph.node("Div", graph.node("Sub", clipped, low), span)


def _level_term(
    graph: _Graph,
    position: int,
    column: CategoricalColumn,
    levels: tuple[str, ...],
    weights: Floats,
) -> str:
    """Looking up a level's weights equals multiplying by its one-hot row."""
    rows = column.columns_by_code(len(levels) + 1).tolist()
    texts = graph.node("Gather", "categorical", graph.constant(np.int64(position)), axis=1)
    chosen = graph.node(
        "LabelEncoder",
        texts,
        domain=_ML,
        keys_strings=[*levels, ""],
        values_int64s=[*rows[: len(levels)], rows[MISSING]],
        default_int64=rows[len(levels)],
    )
    return graph.node("Gather", graph.constant(weights), chosen)


def _decision(graph: _Graph, probabilities: str, model: RiskModel) -> str:
    if model.threshold is None:
        return graph.node("ArgMax", probabilities, axis=1, keepdims=0)
    risk = graph.node("Gather", probabilities, graph.constant(np.int64(1)), axis=1)
    flagged = graph.node("GreaterOrEqual", risk, graph.constant(float(model.threshold)))
    return graph.node("Cast", flagged, to=TensorProto.INT64)
