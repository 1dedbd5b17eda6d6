"""A model's PyTorch weights, most of which an archive holds only inside its engine's file."""

import json
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open

from ...schema import check_format
from ..spec import REMAINDER_FILE

WEIGHTS_FORMAT = 1


def read_weights(directory: Path) -> dict[str, torch.Tensor]:
    """The remainder's own tensors, and the matrices whose places it lists. `build/engines/weights.py` writes it."""
    with safe_open(directory / REMAINDER_FILE, "pt") as remainder:
        index = json.loads(remainder.metadata()["roundserve"])
        check_format(index, WEIGHTS_FORMAT)
        weights = {name: remainder.get_tensor(name) for name in remainder.keys()}  # noqa: SIM118
    for name, place in index["places"].items():
        matrix = np.memmap(directory / place["file"], "<f4", "c", place["offset"], place["shape"], place["order"])
        # CTranslate2 does not align its floats, which products need. A vocabulary is only copied from, row by row,
        # and while it stays mapped its unused rows cost no memory.
        weights[name] = torch.from_numpy(matrix if "word_embeddings" in name else np.require(matrix, requirements="A"))
    return weights
