"""Engines turn token ids into arrays. To add an engine, or a precision to one, change its row in `ENGINES`."""

from dataclasses import dataclass

from ..spec import PRETRAINED_FILE, ModelSpec

CHECKED = "int8-checked"
PRECISIONS = {"fp32": 1e-3, "bf16": 0.1, "int8": 0.1, CHECKED: 0.1}
"""Each with the share by which outputs may differ on a CPU that adds in another order. Rounding magnifies that."""


@dataclass(frozen=True)
class Implementation:
    """An engine in one precision. Functions are given by name, so that only the chosen one's library is imported."""

    writer: str | None
    """In ``build/engines/``. It takes an `Export`."""
    opener: str
    """In this folder. It takes the engine's file, the model's spec and the hardware, and gives a `base.Engine`."""
    libraries: tuple[str, ...] = ()
    """Beyond the engine's own."""


@dataclass(frozen=True, kw_only=True)
class EngineKind:
    file: str
    precisions: dict[str, Implementation]
    weights: str
    """The file that holds the matrices."""
    libraries: tuple[str, ...]

    @property
    def runs_on_gpu(self) -> bool:
        return "torch" in self.libraries


ENGINES = {
    "onnx": EngineKind(
        file="model.onnx",
        precisions={
            "fp32": Implementation("onnx:write", "onnx:open_onnx"),
            "bf16": Implementation(None, "onnx:open_bf16", ("torch", "transformers")),
            "int8": Implementation("onnx_int8:write", "onnx:open_onnx"),
            CHECKED: Implementation("onnx_int8:write_beside", "onnx:open_checked"),
        },
        weights="model.onnx.data",
        libraries=("onnxruntime",),
    ),
    "ctranslate2": EngineKind(
        file="ctranslate2",
        precisions=dict.fromkeys(
            ("fp32", "int8"), Implementation("ctranslate2:write", "ctranslate2:CTranslate2Engine")
        ),
        weights="ctranslate2/model.bin",
        libraries=("ctranslate2",),
    ),
    "torchscript": EngineKind(
        file="model.pt",
        precisions={"fp32": Implementation("torch:write_traced", "torch:open_traced")},
        weights="model.pt",
        libraries=("torch",),
    ),
    "pretrained": EngineKind(
        file=PRETRAINED_FILE,
        precisions={"fp32": Implementation(None, "torch:open_eager")},
        weights=PRETRAINED_FILE,
        libraries=("torch", "transformers"),
    ),
}


def engines_with(precision: str) -> list[str]:
    return [name for name, kind in ENGINES.items() if precision in kind.precisions]


def implementation_of(spec: ModelSpec) -> Implementation:
    return ENGINES[spec.engine].precisions[spec.precision]


def libraries_of(spec: ModelSpec) -> tuple[str, ...]:
    """What its predictions import. With transformers, they read the PyTorch weights."""
    return ENGINES[spec.engine].libraries + implementation_of(spec).libraries
