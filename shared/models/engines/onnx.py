"""ONNX Runtime, on a packed graph of our own or on an ordinary padded export."""

from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from ..cancellation import raise_if_cancelled
from ..priority import may_take_every_cpu
from ..spec import Hardware, ModelSpec
from ..tokens import Floats, Tokens
from .base import Engine
from .batching import even_shares, pack, pad, plan, unpack, unpad

INT8_FILE = "int8.onnx"
"""Lies beside the fp32 graph, in a model that has both."""
INTEGERS = {"tensor(int64)": np.int64, "tensor(int32)": np.int32}
# This fused kernel takes five times as long as the operators that it replaces.
_HARMFUL_FUSIONS = ["SkipLayerNormFusion"]
_FEWEST_TOKENS = 48
"""With fewer in a pass, reading the weights once for each CPU costs more than it saves."""


def open_session(path: Path, hardware: Hardware, *, shares_memory: bool = False) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = hardware.threads
    options.log_severity_level = 3
    # Spinning between operators is worth it. Between runs it takes a CPU from the web server.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # A memory plan is kept for each input shape, and with text there is no end of shapes.
    options.enable_mem_pattern = False
    if shares_memory:
        _register_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
    return onnxruntime.InferenceSession(
        str(path), options, providers=["CPUExecutionProvider"], disabled_optimizers=_HARMFUL_FUSIONS
    )


def open_onnx(path: Path, spec: ModelSpec, hardware: Hardware, *, shares_memory: bool = False) -> "OnnxEngine":
    session = open_session(path, hardware, shares_memory=shares_memory)
    is_packed = any(each.name == "group_tokens" for each in session.get_inputs())
    return (PackedEngine if is_packed else OnnxEngine)(session, spec, hardware.threads)


def open_checked(path: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    """The two graphs take turns, so one's working memory serves the other too."""
    engine = open_onnx(path.with_name(INT8_FILE), replace(spec, precision="int8"), hardware, shares_memory=True)
    engine.exact = open_onnx(path, replace(spec, precision="fp32"), hardware, shares_memory=True)
    return engine


@cache
def _register_arena() -> None:
    kind, place = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, onnxruntime.OrtMemType.DEFAULT
    memory = onnxruntime.OrtMemoryInfo("Cpu", kind, 0, place)
    onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))


def open_bf16(path: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    """ONNX Runtime has no bf16 product on x86, so the graph is only for CPUs that have none either."""
    if hardware.bf16:
        from .bf16 import open_engine

        return open_engine(path.parent, spec, hardware)
    engine = open_onnx(path, spec, hardware)
    engine.substitute = "fp32"
    return engine


class OnnxEngine(Engine):
    """On a graph that takes transformers' padded inputs.

    The small operators between matrix products leave most threads idle. So with enough work each thread of the
    session takes a pass of its own, on the same weights. One that ends early helps with the passes that still run.
    """

    token_budget = 512

    def __init__(self, session: Any, spec: ModelSpec, threads: int) -> None:
        self.session, self._spec, self._threads = session, spec, threads
        self._input_types = {each.name: INTEGERS[each.type] for each in session.get_inputs()}
        self._output = session.get_outputs()[0].name
        if spec.precision == "int8" and self.max_padding:
            # Padding moves sums in their last bit, and rounding to int8 would magnify that.
            self.max_padding = 0

    def feed(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        """Exactly the inputs that the graph declares."""
        offered = self._offer(batch)
        return {name: np.asarray(offered[name], kind) for name, kind in self._input_types.items()}

    def run(self, inputs: Sequence[Tokens]) -> list[Floats]:
        waiting = self._passes([len(tokens) for tokens in inputs])
        outputs: dict[int, Floats] = {}
        while waiting:
            raise_if_cancelled()
            taken = [waiting.pop() for _ in range(min(self._threads if may_take_every_cpu() else 1, len(waiting)))]
            found = self._side_by_side([[inputs[index] for index in each] for each in taken])
            outputs.update(zip((index for each in taken for index in each), found, strict=True))
        return [outputs[index] for index in range(len(inputs))]

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        (output,) = self.session.run([self._output], self.feed(batch))
        return self._split(output, batch)

    def _passes(self, lengths: list[int]) -> list[list[int]]:
        """As many for each thread, of about one size, and the largest last."""
        total = sum(lengths)
        count = min(self._threads * -(-total // (self._threads * self.token_budget)), total // _FEWEST_TOKENS)
        passes = [
            [share[at] for at in batch]
            for share in even_shares(lengths, max(count, 1))
            for batch in plan([lengths[index] for index in share], 2 * self.token_budget, self.max_padding)
        ]
        return sorted(passes, key=lambda indices: sum(lengths[index] for index in indices))

    def _side_by_side(self, batches: list[list[Tokens]]) -> list[Floats]:
        """The first runs on this thread, which cannot help the others, so it should be the largest."""
        feeds = [self.feed(batch) for batch in batches[1:]]  # the runtime reads these until it calls back
        others: list[Future[Floats]] = []
        try:
            for feed in feeds:
                self.session.run_async([self._output], feed, _settle, future := Future[Floats]())
                others.append(future)
            outputs = self.run_batch(batches[0])
        finally:
            wait(others)
        for batch, future in zip(batches[1:], others, strict=True):
            outputs += self._split(future.result(), batch)
        return outputs

    def _offer(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        return pad(batch, self._spec.pad_id)

    def _split(self, output: Floats, batch: Sequence[Tokens]) -> list[Floats]:
        return unpad(output, batch, self._spec.head)


class PackedEngine(OnnxEngine):
    """On a graph that `build/engines/packed_graph.py` wrote."""

    max_padding = None

    def _offer(self, batch: Sequence[Tokens]) -> dict[str, Any]:
        return pack(batch)

    def _split(self, output: Floats, batch: Sequence[Tokens]) -> list[Floats]:
        return unpack(output, batch, self._spec.head)


def _settle(outputs: list[Floats], future: Future[Floats], error: str) -> None:
    if error:
        future.set_exception(RuntimeError(error))
    else:
        future.set_result(outputs[0])
