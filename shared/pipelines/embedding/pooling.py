"""From the vectors of a text's tokens to one vector, under sentence-transformers' names."""

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from ...models.tokens import Floats

PoolingMode: TypeAlias = Literal["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]


POOLINGS: dict[PoolingMode, Callable[[Floats, int], Floats]] = {
    "cls": lambda vectors, _: vectors[0],
    "max": lambda vectors, _: vectors.max(axis=0),
    "mean": lambda vectors, _: vectors.sum(axis=0) / len(vectors),
    "mean_sqrt_len_tokens": lambda vectors, _: vectors.sum(axis=0) / math.sqrt(len(vectors)),
    "weightedmean": lambda vectors, at: np.average(vectors, 0, at + 1 + np.arange(len(vectors), dtype=np.float32)),
    "lasttoken": lambda vectors, _: vectors[-1],
}
"""Each takes the vectors to pool, and the position in the input of the first of them."""


def pool(hidden: Floats, modes: list[PoolingMode], skip: int) -> Floats:
    """The modes' results end to end. The first `skip` tokens are left out, but never the last one."""
    if not len(hidden):  # an empty text, where the tokenizer adds no special token
        return np.zeros(len(modes) * hidden.shape[1], np.float32)
    start = min(skip, len(hidden) - 1)
    return np.concatenate([POOLINGS[mode](hidden[start:], start) for mode in modes])


def normalize(vectors: Floats) -> Floats:
    """Each row at unit length; a row of zeros stays as it is."""
    unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
    return unit
