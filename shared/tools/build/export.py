"""Writing a loaded checkpoint in the form that its engine reads."""

import tempfile
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch

from ...engines.torch import HeadOutput
from ...errors import BuildError
from ...spec import ModelSpec
from . import graph
from .ctranslate2 import convert
from .encoder import FAMILIES, read_encoder
from .packed_graph import packed_graph

_INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def export(model: Any, spec: ModelSpec, path: Path) -> None:
    """An ONNX graph is written in fp32, to be proved before `quantize` rewrites it."""
    encoder = read_encoder(model, spec)
    if spec.engine == "ctranslate2":
        if encoder is None:
            raise BuildError(
                f"ctranslate2 runs {', '.join(FAMILIES)} models with GELU, and {spec.source} is "
                f'{model.config.model_type}; use "save_mode": "onnx"'
            )
        convert(encoder, spec.precision, path)
    elif spec.engine == "onnx" and encoder is not None:
        graph.save(packed_graph(encoder, spec.head), path)
    elif spec.engine != "pretrained":
        try:
            # Tracers warn that other shapes may go wrong. The parity check settles that.
            with warnings.catch_warnings(action="ignore"), torch.no_grad():
                (_trace_to_onnx if spec.engine == "onnx" else _trace)(HeadOutput(model, spec), path)
        except OSError:
            raise
        except Exception as error:
            raise BuildError(
                f'{spec.source} cannot be exported to {spec.engine}; try "save_mode": "pretrained". '
                f"{type(error).__name__}: {str(error)[:500]}"
            ) from None


def _example(spec: ModelSpec) -> tuple[torch.Tensor, ...]:
    """Two rows, one of them padded: with a full mask, transformers would skip the masking."""
    ids = torch.full((2, min(16, spec.max_length)), spec.pad_id + 5)
    ids[1, -3:] = spec.pad_id
    return ids, (ids != spec.pad_id).long(), torch.zeros_like(ids)


def _trace(module: HeadOutput, path: Path) -> None:
    torch.jit.trace(module, _example(module.spec), check_trace=False).save(str(path))


def _trace_to_onnx(module: HeadOutput, path: Path) -> None:
    axes = {name: {0: "texts", 1: "tokens"} for name in _INPUTS}
    axes["output"] = {0: "texts", 1: "tokens"} if module.spec.head.per_token else {0: "texts"}
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / path.name
        torch.onnx.export(
            module,
            _example(module.spec),
            draft,
            input_names=list(_INPUTS),
            output_names=["output"],
            dynamic_axes=axes,
            opset_version=graph.OPSET,
            dynamo=False,  # ONNX Runtime fuses this exporter's graphs, and not the newer one's
        )
        graph.save(onnx.load(draft), path)
