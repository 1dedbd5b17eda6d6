"""A small writer of ONNX graphs, in which values are names and weights are plain arrays."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

OPSET = 18
RUNTIME_DOMAIN = "com.microsoft"
_IR_VERSION = 9
_RUNTIME_OPERATORS = {"BiasGelu", "MatMulIntegerToFloat", "MultiHeadAttention"}

Value: TypeAlias = str | NDArray[Any] | list[int]


class Graph:
    def __init__(self, prefix: str, numbers: Iterator[int] | None = None) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self._prefix = prefix
        self._numbers = numbers or count()

    def inner(self) -> "Graph":
        """The body of a loop. It may read this graph's values."""
        return Graph(self._prefix, self._numbers)

    def name(self, hint: str) -> str:
        return f"{self._prefix}{next(self._numbers)}_{hint}"

    def op(self, operator: str, *inputs: Value, output: str | None = None, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = output or self.name(operator)
        domain = RUNTIME_DOMAIN if operator in _RUNTIME_OPERATORS else None
        self.nodes.append(helper.make_node(operator, names, [output], self.name("node"), domain=domain, **attributes))
        return output

    def constant(self, value: NDArray[Any] | list[int]) -> str:
        array = np.array(value, np.int64) if isinstance(value, list) else value
        self.weights.append(numpy_helper.from_array(array, self.name("constant")))
        return self.weights[-1].name

    def finish(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.name("graph"), inputs, outputs, self.weights)


def as_model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="roundserve")


def save(model: onnx.ModelProto, path: Path) -> None:
    """Weights go in a file of their own, which the runtime maps: unused rows of a vocabulary cost no memory."""
    weights = path.with_name(f"{path.name}.data")
    weights.unlink(missing_ok=True)  # onnx would append to it
    onnx.save_model(model, path, save_as_external_data=True, location=weights.name)
