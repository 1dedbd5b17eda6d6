"""A model's PyTorch weights, most of which an archive holds only inside its engine's file."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from ..schema import check_format
from ..spec import REMAINDER_FILE

WEIGHTS_FORMAT = 1


def read_weights(directory: Path) -> dict[str, NDArray[Any]]:
    """The remainder's own tensors, and the matrices whose places it lists. `tools/build/remainder.py` writes it."""
    with safe_open(directory / REMAINDER_FILE, "numpy") as remainder:
        index = json.loads(remainder.metadata()["roundserve"])
        check_format(index, WEIGHTS_FORMAT)
        weights = {name: remainder.get_tensor(name) for name in remainder.keys()}  # noqa: SIM118
    for name, place in index["places"].items():
        # Mapped, so that unused rows of a vocabulary cost no memory. CTranslate2 does not align its floats.
        matrix = np.memmap(directory / place["file"], "<f4", "c", place["offset"], place["shape"], place["order"])
        weights[name] = np.require(matrix, requirements="A")
    return weights
