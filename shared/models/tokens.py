"""The unit of work that tokenizers make and that engines and insights read."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Doubles: TypeAlias = NDArray[np.float64]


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
