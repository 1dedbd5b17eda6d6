"""Engines turn token ids into arrays. They know nothing of text, tasks or HTTP."""

from pathlib import Path

from ..spec import ENGINE_FILES, ModelSpec
from .base import Engine, Hardware
from .crew import Crew

__all__ = ["Engine", "Hardware", "open_engine"]

_CHEAP_TO_COPY = 150 * 2**20
"""Bytes of fp32 weights. A `Crew` is a tenth faster, which is not worth doubling a larger model's memory."""


def open_engine(directory: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    """Only the chosen engine's library is imported: an ONNX round needs no torch."""
    path = directory / ENGINE_FILES[spec.engine]
    if spec.engine == "onnx":
        from .onnx import open_onnx

        engine = open_onnx(path, spec, hardware)
        size = max(file.stat().st_size for file in directory.glob("model.*"))  # whichever holds the weights
        if hardware.threads == 1 or (spec.precision == "fp32" and size > _CHEAP_TO_COPY):
            return engine
        return Crew(engine, lambda: open_onnx(path, spec, Hardware(threads=1)), hardware.threads)
    if spec.engine == "ctranslate2":
        from .ctranslate2 import CTranslate2Engine

        return CTranslate2Engine(path, spec, hardware)
    from .torch import TorchEngine, load_eager, load_traced

    module = load_traced(path, hardware.device) if spec.engine == "torchscript" else load_eager(directory, spec)
    return TorchEngine(module, spec, hardware)
