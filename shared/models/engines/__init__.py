"""Engines turn token ids into arrays. To add an engine, or a precision to one, change its row in `ENGINES`."""

from dataclasses import dataclass

from ..spec import PRETRAINED_FILE

PRECISIONS = {"fp32": 1e-3, "int8": 0.1}
"""Each with the share by which outputs may differ on a CPU that adds in another order. Rounding magnifies that."""


@dataclass(frozen=True, kw_only=True)
class EngineKind:
    """Functions are given by name, so that only the chosen engine's library is ever imported."""

    file: str
    opener: str
    """In this folder. It takes the file, the model's spec and the hardware, and gives a `base.Engine`."""
    writers: dict[str, str | None]
    """For each of its precisions, the function in ``build/engines/`` that writes the file, if any. fp32's is first."""
    weights: str
    """The file that holds the matrices."""
    libraries: tuple[str, ...]

    @property
    def runs_on_gpu(self) -> bool:
        return "torch" in self.libraries


ENGINES = {
    "onnx": EngineKind(
        file="model.onnx",
        opener="onnx:open_engine",
        writers={"fp32": "onnx:write", "int8": "onnx_int8:write"},
        weights="model.onnx.data",
        libraries=("onnxruntime",),
    ),
    "ctranslate2": EngineKind(
        file="ctranslate2",
        opener="ctranslate2:CTranslate2Engine",
        writers={"fp32": "ctranslate2:write", "int8": "ctranslate2:write"},
        weights="ctranslate2/model.bin",
        libraries=("ctranslate2",),
    ),
    "torchscript": EngineKind(
        file="model.pt",
        opener="torch:open_traced",
        writers={"fp32": "torch:write_traced"},
        weights="model.pt",
        libraries=("torch",),
    ),
    "pretrained": EngineKind(
        file=PRETRAINED_FILE,
        opener="torch:open_eager",
        writers={"fp32": None},
        weights=PRETRAINED_FILE,
        libraries=("torch", "transformers"),
    ),
}


def engines_with(precision: str) -> list[str]:
    return [name for name, kind in ENGINES.items() if precision in kind.writers]
