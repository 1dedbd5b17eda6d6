"""CTranslate2. It runs the encoder only, so the head is applied here."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import MissingExtra
from ..spec import Hardware, ModelSpec
from ..tokens import Floats, Tokens
from .base import Engine
from .batching import unpad
from .dense import load_layers

HEAD_FILE = "head.npz"
COMPUTE_TYPES = {"fp32": "float32", "int8": "int8"}


def import_ctranslate2() -> Any:
    try:
        import ctranslate2
    except ImportError:
        raise MissingExtra('"save_mode": "ctranslate2"', "ctranslate2") from None
    return ctranslate2


class CTranslate2Engine(Engine):
    def __init__(self, path: Path, spec: ModelSpec, hardware: Hardware) -> None:
        self._encoder = import_ctranslate2().Encoder(
            str(path), compute_type=COMPUTE_TYPES[spec.precision], intra_threads=hardware.threads
        )
        self._head = load_layers(path / HEAD_FILE)
        self._spec = spec

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        segments = [tokens.segments for tokens in batch] if self._spec.uses_segments else None
        encoded = self._encoder.forward_batch([tokens.ids for tokens in batch], token_type_ids=segments)
        output = np.array(encoded.last_hidden_state)
        if not self._spec.head.per_token:
            output = output[:, 0]
        for layer in self._head:
            output = layer(output)
        return unpad(output, batch, self._spec.head)
