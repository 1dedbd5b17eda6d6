"""The unit of work that tokenizers make and that engines and insights read."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Pieces:
    """The tokens of one text, however long, without special tokens."""

    ids: list[int]
    offsets: list[tuple[int, int]]
    left_out: Sequence[tuple[int, int]] = ()
    """The unknown symbols that a `Normalizer` took from beside them."""

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, window: slice) -> "Pieces":
        if not self.left_out:
            return Pieces(self.ids[window], self.offsets[window])
        start, stop, _ = window.indices(len(self))
        first = bisect_left(self.left_out, (self.offsets[start - 1][1],)) if start else 0
        last = bisect_left(self.left_out, (self.offsets[stop][0],)) if stop < len(self) else None
        return Pieces(self.ids[window], self.offsets[window], self.left_out[first:last])

    def cut(self, length: int, *, keep_end: bool = False) -> "Pieces":
        return self[max(len(self) - length, 0) :] if keep_end else self[:length]

    def moved(self, by: int) -> "Pieces":
        """With their places in a text that has so many more characters before them."""
        offsets, left_out = ([(start + by, end + by) for start, end in each] for each in (self.offsets, self.left_out))
        return Pieces(self.ids, offsets, left_out)


@dataclass(frozen=True, slots=True)
class Tokens:
    """One model input, a text or a pair, with its special tokens and no padding.

    The lists run in parallel, one entry per token.
    """

    ids: list[int]
    segments: list[int]
    """What BERT calls ``token_type_ids``."""
    offsets: list[tuple[int, int]]
    """Code points of the token's own text, end exclusive; ``(0, 0)`` for a special token."""
    sources: list[int | None]
    """Which text of the pair a token came from (0 or 1); None for a special token."""
    truncated: bool = False
    unknown: list[tuple[int, int, int]] = field(default_factory=list)
    """The source, start and end of each stretch that the vocabulary cannot spell. It is not one for each token."""

    def __len__(self) -> int:
        return len(self.ids)
