"""CTranslate2's encoder, then DistilBERT's classifier or a unit mean in numpy."""

import sys
from pathlib import Path

import ctranslate2
import numpy as np
from safetensors import safe_open

from . import THREADS, answer_calls, in_batches

_BATCH_SIZE = 16


def main(folder: str, precision: str, max_tokens: str, checkpoint: str) -> None:
    compute_type = {"fp32": "float32", "int8": "int8"}[precision]
    encoder = ctranslate2.Encoder(folder, compute_type=compute_type, intra_threads=THREADS)
    with safe_open(f"{checkpoint}/model.safetensors", "numpy") as weights:
        head = {name: weights.get_tensor(name) for name in weights.keys() if "classifier" in name}  # noqa: SIM118

    def linear(name: str, rows: np.ndarray) -> np.ndarray:
        # einsum runs on one thread; a BLAS pool would fight CTranslate2's.
        return np.asarray(np.einsum("oi,ri->ro", head[f"{name}.weight"], rows) + head[f"{name}.bias"])

    def run(batch: list[list[int]]) -> np.ndarray:
        states = np.array(encoder.forward_batch(batch).last_hidden_state)
        if head:
            odds = np.exp(linear("classifier", np.maximum(linear("pre_classifier", states[:, 0]), 0)))
            return np.asarray(odds / odds.sum(axis=1, keepdims=True))
        sums = np.array([own[: len(ids)].sum(axis=0) for own, ids in zip(states, batch, strict=True)])
        return np.asarray(sums / np.linalg.norm(sums, axis=1, keepdims=True))

    answer_calls(in_batches(Path(folder), int(max_tokens), _BATCH_SIZE, run))


if __name__ == "__main__":
    main(*sys.argv[1:])
