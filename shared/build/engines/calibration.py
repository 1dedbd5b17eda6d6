"""What a graph's values hold on sample texts, computed so that every CPU finds the same.

In float32 each kind of CPU adds in an order of its own, and int8 weights that follow from the sums would differ too.
So the graph runs in float64, on onnx's reference evaluator, and `quantize` keeps only the first bits of each statistic.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from torch.nn import functional

from ...models.engines.onnx import open_onnx
from ...models.tokens import Floats
from ...terminal import say
from . import Export
from .graph import RUNTIME_DOMAIN

_ROWS_PER_SAMPLE = 32


def observe(export: Export, names: list[str]) -> dict[str, Floats]:
    """Rows that each named value holds on the samples, in an array of that value's rank."""
    path, spec = export.path, export.spec
    model = onnx.load(path, load_external_data=False)
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in names)
    watched = path.with_name("watched.onnx")
    onnx.save_model(model, watched)
    engine = open_onnx(watched, spec, export.hardware)
    watched.unlink()
    feeds = [engine.feed([tokens]) for tokens in export.samples]
    try:
        with np.errstate(all="ignore"):
            return _rows(_in_float64(onnx.load(path)), names, feeds)
    except Exception as error:  # such as an operator that only ONNX Runtime has
        say(
            f"Warning: {spec.source} is calibrated in float32, so another kind of CPU may build another digest. "
            f"In float64 it fails with {type(error).__name__}: {str(error)[:200]}"
        )
    return _rows(engine.session.run, names, feeds)


def _rows(run: Callable[..., Any], names: list[str], feeds: list[dict[str, Any]]) -> dict[str, Floats]:
    seen: dict[str, list[Floats]] = defaultdict(list)
    for feed in feeds:
        for name, values in zip(names, run(names, feed), strict=True):
            rows = values.reshape(-1, values.shape[-1])
            # The first and last rows are always kept: special tokens hold the largest outliers.
            kept = rows[np.linspace(0, len(rows) - 1, min(len(rows), _ROWS_PER_SAMPLE), dtype=int)]
            seen[name].append(kept.reshape(len(kept), *[1] * (values.ndim - 2), -1).astype(np.float32))
    return {name: np.concatenate(parts) for name, parts in seen.items()}


def _in_float64(model: onnx.ModelProto) -> Callable[..., Any]:
    weights = {tensor.name: _widened(tensor) for tensor in model.graph.initializer}
    del model.graph.initializer[:]
    _widen_nodes(model.graph)
    evaluator = ReferenceEvaluator(model, new_ops=[BiasGelu, Erf, MatMul, MultiHeadAttention])
    return lambda names, feed: evaluator.run(names, weights | feed)


def _widened(tensor: TensorProto) -> Any:
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float64) if array.dtype == np.float32 else array


def _widen_nodes(graph: onnx.GraphProto) -> None:
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name == "to" and attribute.i == TensorProto.FLOAT:
            attribute.i = TensorProto.DOUBLE
        elif attribute.HasField("t"):
            attribute.t.CopyFrom(numpy_helper.from_array(_widened(attribute.t)))
        elif attribute.HasField("g"):
            _widen_nodes(attribute.g)


class Erf(OpRun):
    """The evaluator's own is slow, and rounds to float32."""

    def _run(self, values: Any) -> tuple[Any]:
        return (torch.erf(torch.tensor(values)).numpy(),)


class MatMul(OpRun):
    """On torch's threads, which numpy's would spin against."""

    def _run(self, left: Any, right: Any) -> tuple[Any]:
        return ((torch.from_numpy(left) @ torch.from_numpy(right)).numpy(),)


class BiasGelu(OpRun):
    op_domain = RUNTIME_DOMAIN

    def _run(self, values: Any, bias: Any) -> tuple[Any]:
        return (functional.gelu(torch.tensor(values + bias)).numpy(),)


class MultiHeadAttention(OpRun):
    """As the packed graph uses it: with no bias and no mask."""

    op_domain = RUNTIME_DOMAIN

    def _run(self, queries: Any, keys: Any, values: Any, *, num_heads: int) -> tuple[Any]:
        q, k, v = (torch.tensor(each).unflatten(2, (num_heads, -1)).transpose(1, 2) for each in (queries, keys, values))
        return (functional.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2).numpy(),)
