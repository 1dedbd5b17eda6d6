"""int8 for an ONNX graph, such that one text cannot change another's score.

ONNX Runtime's own dynamic quantisation takes one scale over the whole batch. Here each row (one
token) gets its own. Weights keep to 7 bits, because on CPUs without VNNI the kernel adds two
products in 16 bits, which full-range weights overflow. Before rounding, part of each outlier
channel's size is moved from the activations into the weights (SmoothQuant).
"""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from ...errors import BuildError
from ...models.engines.onnx import INT8_FILE
from ...models.tokens import Floats
from . import Export
from .calibration import observe
from .graph import OPSET, RUNTIME_DOMAIN, Graph, save

_LARGEST_WEIGHT = 64
_NARROWEST = 32
"""A product with fewer outputs is a head: it costs nothing, and its errors go straight into a score."""
_PLAIN_GEMM = {("alpha", 1), ("beta", 1), ("transA", 0), ("transB", 0)}


def write(export: Export) -> None:
    save(_quantized(export), export.path)


def write_beside(export: Export) -> None:
    """The fp32 graph stays."""
    save(_quantized(export), export.path.with_name(INT8_FILE))


def _quantized(export: Export) -> onnx.ModelProto:
    """From the fp32 graph. The samples show which channels hold outliers."""
    path = export.path
    model = onnx.load(path)
    if any(not each.domain and each.version < OPSET for each in model.opset_import):
        try:  # the operators that are written here need it
            save(version_converter.convert_version(model, OPSET), path)
        except Exception as error:
            raise BuildError(
                f"int8 needs opset {OPSET}; export {export.spec.source} at that, or leave 'precision' out. {error}"
            ) from None
        model = onnx.load(path)
    tensors = {each.name: each for each in model.graph.initializer}
    nodes = _without_gemms(list(model.graph.node), tensors)
    products: dict[str, list[onnx.NodeProto]] = defaultdict(list)
    for node in nodes:
        weight = tensors.get(node.input[1]) if node.op_type == "MatMul" else None
        if weight is not None and len(weight.dims) == 2 and weight.dims[1] >= _NARROWEST:
            products[node.input[0]].append(node)
    if not products:
        raise BuildError("the graph has no fp32 matrix product to run in int8; leave 'precision' out")
    seen = observe(export, list(products))

    graph = Graph("int8")
    for node in nodes:
        readers = products.get(node.input[0], []) if node.op_type == "MatMul" else []
        if node not in readers:
            graph.nodes.append(node)
        elif node == readers[0]:
            weights = {each.output[0]: numpy_helper.to_array(tensors[each.input[1]]) for each in readers}
            _multiply(graph, node.input[0], weights, seen[node.input[0]])
    still_read = {name for node in graph.nodes for name in node.input}
    replaced = {node.input[1] for readers in products.values() for node in readers} - still_read
    graph.weights += [tensor for name, tensor in tensors.items() if name not in replaced]
    inputs = [each for each in model.graph.input if each.name not in tensors]
    opsets = {each.domain: each.version for each in model.opset_import} | {RUNTIME_DOMAIN: 1}
    return helper.make_model(
        graph.finish(inputs, list(model.graph.output)),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        ir_version=model.ir_version,
    )


def _without_gemms(nodes: list[onnx.NodeProto], tensors: dict[str, onnx.TensorProto]) -> list[onnx.NodeProto]:
    """GPT-2's layers are Gemms, which become a MatMul and an Add. In other models a Gemm is a head, and stays."""

    def is_plain_gemm(node: onnx.NodeProto) -> bool:
        settings = {(each.name, helper.get_attribute_value(each)) for each in node.attribute if node.op_type == "Gemm"}
        return node.op_type == "Gemm" and len(node.input) == 3 and settings <= _PLAIN_GEMM

    def weights_of(some: Iterable[onnx.NodeProto]) -> int:
        return sum(math.prod(tensors[node.input[1]].dims) for node in some if node.input[1] in tensors)

    if weights_of(filter(is_plain_gemm, nodes)) <= weights_of(node for node in nodes if node.op_type == "MatMul"):
        return nodes
    graph = Graph("gemm")
    for node in nodes:
        if is_plain_gemm(node):
            graph.op("Add", graph.op("MatMul", *node.input[:2]), node.input[2], output=node.output[0])
        else:
            graph.nodes.append(node)
    return graph.nodes


def _multiply(graph: Graph, source: str, weights: dict[str, Floats], seen: Floats) -> None:
    """Write the products of `source` with each weight, rounding `source` once for all of them."""
    op, is_matrix = graph.op, seen.ndim == 2
    seen = seen.reshape(-1, seen.shape[-1])
    peaks = (np.abs(seen).max(axis=0).view(np.uint32) & 0xFFFF0000).view(np.float32)  # 8 bits, on which CPUs agree
    heaviest = np.max([np.abs(weight).max(axis=1) for weight in weights.values()], axis=0)
    smoothing = np.sqrt(np.maximum(peaks, 1e-3 * peaks.max() + 1e-9) / np.maximum(heaviest, 1e-5))
    zero = _zero_point(seen / smoothing)

    rows = op("Mul", source if is_matrix else op("Flatten", source, axis=-1), 1 / smoothing)
    above = op("Div", op("ReduceMax", rows, [1]), np.array(255 - zero, np.float32))
    below = op("Div", op("ReduceMin", rows, [1]), np.array(-zero, np.float32))
    scales = op("Max", above, below, np.array(1e-12, np.float32))
    zeros = op("Expand", np.array(zero, np.uint8), op("Shape", rows, end=1))
    rounded = op("QuantizeLinear", rows, op("Reshape", scales, [-1]), zeros, axis=0)
    for output, weight in weights.items():
        smoothed = weight * smoothing[:, None]
        steps = np.maximum(np.abs(smoothed).max(axis=0), 1e-12) / _LARGEST_WEIGHT
        operands = (rounded, np.round(smoothed / steps).astype(np.int8), scales, steps, np.array(zero, np.uint8))
        product = op("MatMulIntegerToFloat", *operands, output=output if is_matrix else None)
        if not is_matrix:
            op("Reshape", product, op("Concat", op("Shape", source, end=-1), [-1], axis=0), output=output)


def _zero_point(rows: Floats) -> int:
    """Where zero lies in 0 to 255 for a typical row. After GELU little is negative, and that saves a bit."""
    lowest, highest = rows.min(axis=1), rows.max(axis=1)
    return int(np.clip(np.round(255 * np.median(-lowest / (highest - lowest + 1e-12))), 16, 240))
