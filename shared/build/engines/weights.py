"""Stores each matrix once, where the engine's file and the PyTorch weights hold the same bytes."""

import json
import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnx
from numpy.typing import NDArray
from onnx import external_data_helper, helper, numpy_helper
from safetensors.numpy import load_file, save_file

from ...models.engines import ENGINES
from ...models.engines.onnx import INT8_FILE
from ...models.engines.weights import WEIGHTS_FORMAT
from ...models.spec import PRETRAINED_FILE, REMAINDER_FILE
from . import graph


def store_once(directory: Path, engine: str, *, keep_pretrained: bool) -> None:
    """With `keep_pretrained`, only an ONNX graph can do without a copy of its own."""
    holder = ENGINES[engine].weights
    if holder != PRETRAINED_FILE and (directory / PRETRAINED_FILE).is_file():
        if not keep_pretrained:
            _keep_remainder(directory, engine)
        elif engine == "onnx":
            point_at(holder := PRETRAINED_FILE, directory / ENGINES[engine].file)
    if (directory / INT8_FILE).is_file():
        point_at(holder, directory / INT8_FILE)


def _keep_remainder(directory: Path, engine: str) -> None:
    """Replace ``model.safetensors`` with what `engines.weights.read_weights` needs to put it together again."""
    weights, name = load_file(directory / PRETRAINED_FILE), ENGINES[engine].weights
    with _mapped(directory / name) as held:
        found = {key: _find(weights[key], held, "FC" if engine == "onnx" else "C") for key in sorted(weights)}
    places = {key: {"file": name, **place} for key, place in found.items() if place}
    # One key, because safetensors writes several in a random order.
    index = {"roundserve": json.dumps({"format": WEIGHTS_FORMAT, "places": places})}
    save_file({key: value for key, value in weights.items() if key not in places}, directory / REMAINDER_FILE, index)
    (directory / PRETRAINED_FILE).unlink()


def point_at(holder: str, path: Path) -> None:
    """Let the graph read its matrices from that file. In a checkpoint, those of its products lie transposed."""
    model = onnx.load(path)
    with _mapped(path.with_name(holder)) as held:
        for tensor in model.graph.initializer:
            readers = [node for node in model.graph.node if tensor.name in node.input]
            is_factor = all(node.op_type == "MatMul" and node.input[0] != tensor.name for node in readers)
            if place := _find(numpy_helper.to_array(tensor), held, "FC" if readers and is_factor else "C"):
                external_data_helper.set_external_data(tensor, holder, place["offset"], len(tensor.raw_data))
                tensor.ClearField("raw_data")
                if place["order"] == "F":
                    tensor.dims.reverse()
                    for node in readers:
                        node.op_type, node.domain = "FusedMatMul", graph.RUNTIME_DOMAIN
                        node.attribute.append(helper.make_attribute("transB", 1))
    if all(each.domain != graph.RUNTIME_DOMAIN for each in model.opset_import):
        model.opset_import.append(helper.make_opsetid(graph.RUNTIME_DOMAIN, 1))
    graph.save(model, path)


@contextmanager
def _mapped(path: Path) -> Iterator[mmap.mmap]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held:
        yield held


def _find(tensor: NDArray[Any], held: mmap.mmap, orders: Any) -> dict[str, Any] | None:
    """`orders` are numpy's: "C" is by rows, and "F" by columns. PyTorch and MatMul differ in that."""
    if tensor.ndim == 2 and tensor.size and tensor.dtype == "<f4":
        for order in orders:
            data = tensor.tobytes(order)
            start = held.find(data[:256], 0)  # a short search is the faster
            if start >= 0 and (offset := held.find(data, start)) >= 0:
                return {"offset": offset, "shape": tensor.shape, "order": order}
    return None
