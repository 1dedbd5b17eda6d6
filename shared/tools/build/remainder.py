"""Takes out of a model's PyTorch weights each matrix that its engine's file already holds, byte for byte."""

import json
import mmap
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from ...engines.weights import WEIGHTS_FORMAT
from ...spec import ENGINE_FILES, REMAINDER_FILE, EngineName

_WEIGHTS_OF = {"onnx": "model.onnx.data", "ctranslate2": "ctranslate2/model.bin", "torchscript": "model.pt"}
_ORDERS: tuple[Literal["C", "F"], ...] = ("C", "F")
"""By rows, as PyTorch keeps a matrix, or by columns, as a graph's MatMul wants it."""


def keep_remainder(directory: Path, engine: EngineName) -> None:
    """Replace ``model.safetensors`` with what `engines.weights.read_weights` needs to put it together again."""
    whole = directory / ENGINE_FILES["pretrained"]
    if engine == "pretrained" or not whole.is_file():
        return
    weights, name = load_file(whole), _WEIGHTS_OF[engine]
    with (directory / name).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as held:
        places = {key: {"file": name, **place} for key in sorted(weights) if (place := _find(weights[key], held))}
    # One key, because safetensors writes several in a random order.
    index = {"roundserve": json.dumps({"format": WEIGHTS_FORMAT, "places": places})}
    save_file({key: value for key, value in weights.items() if key not in places}, directory / REMAINDER_FILE, index)
    whole.unlink()


def _find(tensor: NDArray[Any], held: mmap.mmap) -> dict[str, Any] | None:
    if tensor.ndim == 2 and tensor.size and tensor.dtype == "<f4":
        for order in _ORDERS:
            if (offset := held.find(tensor.tobytes(order))) >= 0:
                return {"offset": offset, "shape": tensor.shape, "order": order}
    return None
