"""From the start and end logits of a passage's windows to one answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...models.tokens import Floats, Tokens
from ..activations import softmax

PASSAGE = 1
"""The model reads the question, then the passage."""
_NOWHERE = 0
"""Models are trained to point at the first token when a window holds no answer."""


@dataclass(frozen=True)
class Answer:
    window: Tokens
    first: int
    last: int
    """With `first`, positions in the window; both ends are included."""
    logit: float
    """Start plus end. Unlike `prob`, which sums to 1 in every window, it compares across windows."""
    prob: float

    def bounds(self, passage: str) -> tuple[int, int]:
        """Offsets into the passage, without the space that some tokens carry. (0, 0) for no answer."""
        start, end = self.window.offsets[self.first][0], self.window.offsets[self.last][1]
        text = passage[start:end]
        return end - len(text.lstrip()), start + len(text.rstrip())


def best_answer(
    passage: str, windows: Sequence[Tokens], logits: Sequence[Floats], *, longest: int, may_abstain: bool
) -> Answer:
    """The best span of at most `longest` tokens, or no answer if every window rates that higher."""
    read = list(zip(windows, logits, strict=True))
    by_logit = attrgetter("logit")
    best = max(filter(None, (_best_span(passage, *each, longest) for each in read)), key=by_logit)
    if not may_abstain:
        return best
    none = min((_answer(*each, _NOWHERE, _NOWHERE) for each in read), key=by_logit)
    return max(best, none, key=by_logit)


def _best_span(passage: str, window: Tokens, logits: Floats, longest: int) -> Answer | None:
    visible = [
        source == PASSAGE and bool(passage[start:end].strip())
        for source, (start, end) in zip(window.sources, window.offsets, strict=True)
    ]
    if not any(visible):
        return None
    starts, ends = np.where(visible, logits.T, -np.inf)
    longest = min(longest, len(window))
    # Row i holds the end logits of the tokens from i on, so a column is an answer's length less one.
    ends_after = sliding_window_view(np.pad(ends, (0, longest - 1), constant_values=-np.inf), longest)
    first, more = divmod(int((starts[:, None] + ends_after).argmax()), longest)
    return _answer(window, logits, first, first + more)


def _answer(window: Tokens, logits: Floats, first: int, last: int) -> Answer:
    choices = np.array([source == PASSAGE for source in window.sources])
    choices[_NOWHERE] = True
    starts, ends = softmax(np.where(choices, logits.T, -np.inf))
    return Answer(window, first, last, float(logits[first, 0] + logits[last, 1]), float(starts[first] * ends[last]))
