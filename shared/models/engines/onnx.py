"""ONNX Runtime, on a packed graph of our own or on an ordinary padded export."""

from collections.abc import Sequence
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..spec import Hardware, ModelSpec
from ..tokens import Floats, Tokens
from .base import Engine
from .batching import pad, unpad
from .parallel import ParallelEngine

INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# This fused kernel takes five times as long as the operators that it replaces.
_HARMFUL_FUSIONS = ["SkipLayerNormFusion"]
_CHEAP_TO_COPY = 150 * 2**20
"""Bytes of fp32 weights. A `ParallelEngine` is a tenth faster, which is not worth doubling a larger model's memory."""


def open_engine(path: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    engine = open_onnx(path, spec, hardware)
    size = max(file.stat().st_size for file in path.parent.glob("model.*"))  # whichever holds the weights
    if hardware.threads == 1 or (spec.precision == "fp32" and size > _CHEAP_TO_COPY):
        return engine
    return ParallelEngine(engine, lambda: open_onnx(path, spec, Hardware(threads=1)), hardware.threads)


def open_onnx(path: Path, spec: ModelSpec, hardware: Hardware) -> "OnnxEngine":
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.threads
    options.log_severity_level = 3
    # Spinning between operators is worth it. Between runs it takes a CPU from the web server.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A memory plan is kept for each input shape, and with text there is no end of shapes.
    options.enable_mem_pattern = False
    session = onnxruntime.InferenceSession(
        str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=_HARMFUL_FUSIONS
    )
    is_packed = any(each.name == "group_tokens" for each in session.get_inputs())
    return PackedEngine(session, spec) if is_packed else OnnxEngine(session, spec)


class OnnxEngine(Engine):
    """On a graph that takes transformers' padded inputs."""

    def __init__(self, session: Any, spec: ModelSpec) -> None:
        self.session, self._spec = session, spec
        self._input_types = {each.name: INTEGERS[each.type] for each in session.get_inputs()}
        self._output = session.get_outputs()[0].name
        if spec.precision == "int8" and self.max_padding:
            # Padding moves sums in their last bit, and rounding to int8 would magnify that.
            self.max_padding = 0

    def feed(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        """Exactly the inputs that the graph declares."""
        offered = self._offer(batch)
        return {name: np.asarray(offered[name], kind) for name, kind in self._input_types.items()}

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        (output,) = self.session.run([self._output], self.feed(batch))
        return self._split(output, batch)

    def _offer(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        return pad(batch, self._spec.pad_id)

    def _split(self, output: Floats, batch: Sequence[Tokens]) -> list[Floats]:
        return unpad(output, batch, self._spec.head)


class PackedEngine(OnnxEngine):
    """The tokens of all inputs in one row, end to end. `build/engines/packed_graph.py` writes the graph."""

    max_padding = None

    def _offer(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        lengths = [len(tokens) for tokens in batch]
        groups = np.array([(len(list(run)), length) for length, run in groupby(lengths)])
        return {
            "input_ids": list(chain.from_iterable(tokens.ids for tokens in batch)),
            "token_type_ids": list(chain.from_iterable(tokens.segments for tokens in batch)),
            "position_ids": list(chain.from_iterable(map(range, lengths))),
            "first_tokens": np.cumsum([0, *lengths[:-1]]),
            "group_texts": groups[:, 0],
            "group_tokens": groups[:, 0] * groups[:, 1],
        }

    def _split(self, output: Floats, batch: Sequence[Tokens]) -> list[Floats]:
        if not self._spec.head.per_token:
            return list(output)
        return np.split(output, np.cumsum([len(tokens) for tokens in batch[:-1]], dtype=np.int64))
