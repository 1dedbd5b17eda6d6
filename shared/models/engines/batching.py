"""Grouping inputs by length, since padding is the largest avoidable cost."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..spec import Head
from ..tokens import Floats, Tokens

INPUTS = ("input_ids", "attention_mask", "token_type_ids")


def plan(lengths: Sequence[int], token_budget: int, max_padding: float | None) -> list[list[int]]:
    """Indices in batches of like length. An input longer than the budget gets a batch to itself."""
    batches: list[list[int]] = []
    real = 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        real += lengths[index]
        size = len(batches[-1]) + 1 if batches else 0
        computed = real if max_padding is None else size * lengths[index]
        if batches and computed <= token_budget and computed - real <= (max_padding or 0) * computed:
            batches[-1].append(index)
        else:
            batches.append([index])
            real = lengths[index]
    return batches


def pad(batch: Sequence[Tokens], pad_id: int) -> dict[str, NDArray[np.int64]]:
    """Rectangular inputs under transformers' names, padded to the longest of the batch."""
    ids = np.full((len(batch), max(map(len, batch))), pad_id, np.int64)
    mask, segments = np.zeros_like(ids), np.zeros_like(ids)
    for row, tokens in enumerate(batch):
        ids[row, : len(tokens)] = tokens.ids
        mask[row, : len(tokens)] = 1
        segments[row, : len(tokens)] = tokens.segments
    return dict(zip(INPUTS, (ids, mask, segments), strict=True))


def unpad(output: Floats, batch: Sequence[Tokens], head: Head) -> list[Floats]:
    return [row[: len(tokens)] if head.per_token else row for row, tokens in zip(output, batch, strict=True)]
