"""Reading a text that is longer than the model: in overlapping windows, or cut before the text beside it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .tokenizer import Pieces, Tokenizer
from .tokens import Floats, Tokens

DEFAULT_OVERLAP = 0.25
MOST_OVERLAP = 0.5
"""With more, a token would be read over twice, and a request's size would no longer bound its cost."""


def windows(pieces: Pieces, size: int, overlap: float) -> list[Pieces]:
    """Runs of at most `size` tokens that cover the text; one even for an empty text.

    Each repeats the share `overlap` of the one before. Offsets stay those of the whole text.
    """
    repeated = int(size * overlap)
    return [pieces[start : start + size] for start in range(0, max(len(pieces) - repeated, 1), size - repeated)]


def in_windows(tokenizer: Tokenizer, parts: Sequence[Pieces], source: int, overlap: float) -> list[Tokens]:
    """A model input for each window of text number `source`, with the other text of a pair beside it.

    That other text is cut, and the inputs marked `truncated`, if it would leave a window under half of the room.
    """
    room = tokenizer.room(len(parts))
    if len(parts) == 1:
        return [tokenizer.assemble(window) for window in windows(parts[0], room, overlap)]
    other = parts[1 - source]
    kept = other.cut(max(room // 2, room - len(parts[source])), keep_end=tokenizer.keeps_end)
    pairs = [(kept, each) if source else (each, kept) for each in windows(parts[source], room - len(kept), overlap)]
    return [replace(tokenizer.assemble(*pair), truncated=len(kept) < len(other)) for pair in pairs]


def own_positions(inputs: Sequence[Tokens], overlap: float) -> list[list[int]]:
    """For each window of one text, the tokens that it speaks for. Windows meet halfway, so each token has context."""
    read = [[position for position, source in enumerate(tokens.sources) if source is not None] for tokens in inputs]
    repeated = int(len(read[0]) * overlap)
    read[:-1] = [each[: len(each) - (repeated - repeated // 2)] for each in read[:-1]]
    return [read[0], *(each[repeated // 2 :] for each in read[1:])]


def join_windows(inputs: Sequence[Tokens], outputs: Sequence[Floats], overlap: float = DEFAULT_OVERLAP) -> Floats:
    """One row for each token of the text."""
    return np.concatenate([output[own] for output, own in zip(outputs, own_positions(inputs, overlap), strict=True)])


def cut_first(tokenizer: Tokenizer, parts: Sequence[Pieces], source: int, *, keep_end: bool | None = None) -> Tokens:
    """A pair in which text number `source` is cut before the other, though never below an eighth of the room."""
    keep_end = tokenizer.keeps_end if keep_end is None else keep_end
    room, other = tokenizer.room(2), parts[1 - source]
    own = parts[source].cut(max(room - len(other), room // 8), keep_end=keep_end)
    pair = (other.cut(room - len(own), keep_end=keep_end), own)
    return replace(tokenizer.assemble(*(pair if source else pair[::-1])), truncated=sum(map(len, parts)) > room)


def extent(tokens: Tokens, source: int, names: Sequence[str]) -> dict[str, str | int]:
    """The stretch of text number `source` that this input holds, as a reply gives it. `names` are the texts' fields."""
    offsets = [offset for offset, own in zip(tokens.offsets, tokens.sources, strict=True) if own == source]
    start, end = (offsets[0][0], offsets[-1][1]) if offsets else (0, 0)
    return {"field": names[source], "start": start, "end": end}
