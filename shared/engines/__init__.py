"""Engines turn token ids into arrays. They know nothing of text, tasks or HTTP."""

from pathlib import Path

from ..spec import ENGINE_FILES, ModelSpec
from .base import Engine, Hardware
from .crew import Crew

__all__ = ["Engine", "Hardware", "open_engine"]


def open_engine(directory: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    """Only the chosen engine's library is imported: an ONNX round needs no torch."""
    path = directory / ENGINE_FILES[spec.engine]
    if spec.engine == "onnx":
        from .onnx import open_onnx

        engine = open_onnx(path, spec, hardware)
        if spec.precision == "fp32" or hardware.threads == 1:
            return engine
        return Crew(engine, open_onnx(path, spec, Hardware(threads=1)), hardware.threads)
    if spec.engine == "ctranslate2":
        from .ctranslate2 import CTranslate2Engine

        return CTranslate2Engine(path, spec, hardware)
    from .torch import TorchEngine, load_eager, load_traced

    module = load_traced(path, hardware.device) if spec.engine == "torchscript" else load_eager(directory, spec)
    return TorchEngine(module, spec, hardware)
