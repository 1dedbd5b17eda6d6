"""Reading a text that is longer than the model, in overlapping windows."""

from ..tokenizer import Pieces
from ..tokens import Tokens

DEFAULT_OVERLAP = 0.25
MOST_OVERLAP = 0.5
"""With more, a token would be read over twice, and a request's size would no longer bound its cost."""


def windows(pieces: Pieces, size: int, overlap: float = DEFAULT_OVERLAP) -> list[Pieces]:
    """Runs of at most `size` tokens that cover the text; one even for an empty text.

    Each repeats the share `overlap` of the one before. Offsets stay those of the whole text.
    """
    repeated = int(size * overlap)
    return [pieces[start : start + size] for start in range(0, max(len(pieces) - repeated, 1), size - repeated)]


def extent(tokens: Tokens, source: int) -> dict[str, int]:
    """The stretch of text number `source` that this input holds, as a reply gives it."""
    offsets = [offset for offset, own in zip(tokens.offsets, tokens.sources, strict=True) if own == source]
    return {"start": offsets[0][0], "end": offsets[-1][1]} if offsets else {"start": 0, "end": 0}
