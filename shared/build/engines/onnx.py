"""An ONNX graph in fp32: the user's own, the packed graph, or else a trace."""

import tempfile
from pathlib import Path

import onnx
import torch

from ...models.engines.batching import INPUTS
from ...models.engines.encoder import read_encoder
from . import Export, graph
from .packed_graph import packed_graph
from .torch import tracing


def write(export: Export) -> None:
    model = export.model
    if not isinstance(model, onnx.ModelProto):
        encoder = read_encoder(model, export.spec)
        model = packed_graph(encoder, export.spec.head) if encoder else _traced(export)
    graph.save(model, export.path)


def _traced(export: Export) -> onnx.ModelProto:
    axes = {name: {0: "texts", 1: "tokens"} for name in INPUTS}
    axes["output"] = {0: "texts", 1: "tokens"} if export.spec.head.per_token else {0: "texts"}
    with tracing(export) as (module, example), tempfile.TemporaryDirectory(dir=export.directory) as scratch:
        draft = Path(scratch) / export.path.name
        torch.onnx.export(
            module,
            example,
            str(draft),  # past 2 GiB, torch takes no Path
            input_names=list(INPUTS),
            output_names=["output"],
            dynamic_axes=axes,
            opset_version=graph.OPSET,
            dynamo=False,  # ONNX Runtime fuses this exporter's graphs, and not the newer one's
        )
        traced = onnx.load(draft)
    traced.ClearField("producer_version")
    return traced
