"""Grouping inputs by length, since padding is the largest avoidable cost."""

from collections.abc import Sequence
from itertools import chain, groupby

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


def even_shares(lengths: Sequence[int], count: int) -> list[list[int]]:
    """Indices in at most `count` shares of about as many tokens, like lengths together."""
    shares: list[list[int]] = [[] for _ in range(count)]
    fair, dealt = sum(lengths) / count, 0
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        shares[int((dealt + lengths[index] / 2) // fair)].append(index)
        dealt += lengths[index]
    return [share for share in shares if share]


def pack(batch: Sequence[Tokens]) -> dict[str, NDArray[np.int64]]:
    """The tokens of all inputs in one row, end to end. A group is a run of inputs of equal length."""
    lengths = [len(tokens) for tokens in batch]
    groups = np.array([(len(list(run)), length) for length, run in groupby(lengths)], np.int64)
    return {
        "input_ids": np.fromiter(chain.from_iterable(tokens.ids for tokens in batch), np.int64),
        "token_type_ids": np.fromiter(chain.from_iterable(tokens.segments for tokens in batch), np.int64),
        "position_ids": np.fromiter(chain.from_iterable(map(range, lengths)), np.int64),
        "first_tokens": np.cumsum([0, *lengths[:-1]], dtype=np.int64),
        "group_texts": groups[:, 0],
        "group_tokens": groups[:, 0] * groups[:, 1],
    }


def unpack(output: Floats, batch: Sequence[Tokens], head: Head) -> list[Floats]:
    if not head.per_token:
        return list(output)
    return np.split(output, np.cumsum([len(tokens) for tokens in batch[:-1]], dtype=np.int64))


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
