"""Stock OpenVINO, with its defaults but for the precision."""

import sys
from pathlib import Path

import numpy as np
import openvino

from . import answer_calls, in_batches

_BATCH_SIZE = 16


def main(folder: str, precision: str, max_tokens: str) -> None:
    hint = {"INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision]}
    request = openvino.Core().compile_model(f"{folder}/model.xml", "CPU", hint).create_infer_request()

    def run(batch: list[list[int]]) -> np.ndarray:
        ids, mask = np.zeros((2, len(batch), max(map(len, batch))), np.int64)
        for row, own in enumerate(batch):
            ids[row, : len(own)], mask[row, : len(own)] = own, 1
        return np.asarray(request.infer([ids, mask])[0])

    answer_calls(in_batches(Path(folder), int(max_tokens), _BATCH_SIZE, run))


if __name__ == "__main__":
    main(*sys.argv[1:])
