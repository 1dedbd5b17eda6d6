"""Writing a loaded checkpoint in the form that its engine reads."""

import io
import re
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
_SERIAL = re.compile(rb"(?<=___torch_mangle_)\d+")
_PACKAGE = re.compile(rb"(__torch__[./])roundserve\b")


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
    """Saved without the paths of source files, and under names that do not depend on what was traced before."""
    for _ in range(2):  # only the first trace in a process has classes without a serial number
        traced = torch.jit.trace(module, _example(module.spec), check_trace=False)
    draft: Any = torch.PyTorchFileReader(io.BytesIO(traced.save_to_buffer()))
    names = [name for name in draft.get_all_records() if not name.endswith((".debug_pkl", "serialization_id"))]
    first = min(int(number) for name in names for number in _SERIAL.findall(name.encode()))

    def renamed(text: bytes) -> bytes:
        return _PACKAGE.sub(rb"\1shared", _SERIAL.sub(lambda number: b"%d" % (int(number[0]) - first), text))

    saved: Any = torch.PyTorchFileWriter(str(path))
    for name in names:
        record = draft.get_record(name)
        record = renamed(record) if name == "data.pkl" or name.startswith("code/") else record
        saved.write_record(renamed(name.encode()).decode(), record, len(record))
    saved.write_end_of_file()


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
        traced = onnx.load(draft)
        traced.ClearField("producer_version")
        graph.save(traced, path)
