"""Exports the head of a masked language model by itself, as `models.projection` runs it."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from transformers.modeling_outputs import BaseModelOutputWithPoolingAndCrossAttentions

from ..errors import BuildError
from ..models.engines import ENGINES
from ..models.model import Model
from ..models.projection import Projection
from ..models.spec import PRETRAINED_FILE, PROJECTION_FILE, Hardware
from .engines import graph
from .engines.weights import point_at
from .parity import TOLERANCE

_PROBES = ("The soup was cold.", "Who is in the shed?")


class _Head(torch.nn.Module):
    """Families name their head's modules differently. So this is the whole model, with an encoder that does nothing."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.eval()

    def forward(self, hidden: Any) -> Any:
        self.model.base_model.forward = lambda *_, **__: BaseModelOutputWithPoolingAndCrossAttentions(hidden)
        return self.model(input_ids=torch.zeros(hidden.shape[:2], dtype=torch.long), return_dict=True).logits


def write_projection(masked: Any, encoder: Model, directory: Path, hardware: Hardware) -> None:
    head = _Head(masked)
    hidden = encoder.run(encoder.tokenizer.encode_all([[text] for text in _PROBES]))
    path = directory / PROJECTION_FILE
    with (
        warnings.catch_warnings(action="ignore"),
        torch.no_grad(),
        tempfile.TemporaryDirectory(dir=directory) as scratch,
    ):
        draft, axes = str(Path(scratch, path.name)), {"hidden": {1: "tokens"}, "logits": {1: "tokens"}}
        names: dict[str, Any] = {"input_names": ["hidden"], "output_names": ["logits"], "dynamic_axes": axes}
        example = torch.zeros(1, 3, hidden[0].shape[1])
        torch.onnx.export(head, (example,), draft, opset_version=graph.OPSET, dynamo=False, **names)
        traced = onnx.load(draft)
        expected = head(torch.from_numpy(np.concatenate(hidden))[None])[0].numpy()
    traced.ClearField("producer_version")
    graph.save(traced, path)
    # Its one large matrix is usually the encoder's table of words.
    if holder := next(
        (each for each in (PRETRAINED_FILE, ENGINES["onnx"].weights) if (directory / each).is_file()), None
    ):
        point_at(holder, path)
    found = np.concatenate([logits for _, logits, _ in Projection(directory, hardware).logits(hidden)])
    if not (difference := np.abs(found - expected).max()) <= TOLERANCE * max(1, np.abs(expected).max()):
        raise BuildError(f"the export of the head of {encoder.spec.source} differs from PyTorch by {difference:.2g}")
