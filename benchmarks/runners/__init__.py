"""Programs that each hold one library, in its own environment. `contenders.base.Library` talks to them."""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

THREADS = len(os.sched_getaffinity(0))


def answer_calls(answer: Callable[[Any], Any]) -> None:
    """For each line of arguments on standard input, write a line with what each call gave and how long it took."""
    for line in sys.stdin:
        replies, seconds = [], []
        for argument in json.loads(line):
            started = time.perf_counter()
            replies.append(answer(argument))
            seconds.append(time.perf_counter() - started)
        print(json.dumps([replies, seconds], default=lambda array: array.tolist()), file=_PIPE, flush=True)


def in_batches(
    folder: Path, max_tokens: int, size: int, run: Callable[[list[list[int]]], Any]
) -> Callable[[list[str]], np.ndarray]:
    """Tokenize, and `run` texts of like length together, which spares a padding engine most of its padding."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_tokens)

    def answer(texts: list[str]) -> np.ndarray:
        ids = [encoding.ids for encoding in tokenizer.encode_batch(texts)]
        order = np.argsort([len(each) for each in ids])
        rows = [run([ids[index] for index in order[start : start + size]]) for start in range(0, len(ids), size)]
        return np.asarray(np.concatenate(rows)[np.argsort(order)])

    return answer


# Whatever a library prints goes to the log, and not into the replies.
_PIPE = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
