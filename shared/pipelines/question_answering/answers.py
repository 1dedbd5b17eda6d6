"""From the start and end logits of a passage's windows to one answer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import attrgetter

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...models.insights.words import whole_graphemes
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
        start, end = end - len(text.lstrip()), start + len(text.rstrip())
        return whole_graphemes(passage, start, end) if start < end else (start, end)


def best_answer(
    passage: str, windows: Sequence[Tokens], logits: Sequence[Floats], *, longest: int, may_abstain: bool
) -> Answer:
    """The best span of at most `longest` tokens, or no answer if every window rates that higher."""
    read = list(zip(windows, logits, strict=True))
    by_logit = attrgetter("logit")
    best = max((answer for each in read for answer in islice(_spans(passage, *each, longest), 1)), key=by_logit)
    if not may_abstain:
        return best
    none = min((_answer(*each, _NOWHERE, _NOWHERE) for each in read), key=by_logit)
    return max(best, none, key=by_logit)


def doubtful_windows(
    passage: str, windows: Sequence[Tokens], logits: Sequence[Floats], margin: float, longest: int, may_abstain: bool
) -> list[int]:
    """The windows that hold an answer within `margin` of the best, unless all such answers are the same."""
    read = list(enumerate(zip(windows, logits, strict=True)))
    margin *= min(len(windows), 2)  # two windows can drift in opposite directions
    offers = [(at, answer) for at, each in read for answer in _best_two(passage, _spans(passage, *each, longest))]
    nothing = [(at, _answer(*each, _NOWHERE, _NOWHERE)) for at, each in read] if may_abstain else []
    lowest = min((answer.logit for _, answer in nothing), default=-np.inf)
    least = max(lowest, *(answer.logit for _, answer in offers)) - margin
    rivals = [(at, answer) for at, answer in offers if answer.logit > least]
    rivals += [(at, answer) for at, answer in nothing if least < lowest and answer.logit < lowest + margin]
    return sorted({at for at, _ in rivals}) if len({answer.bounds(passage) for _, answer in rivals}) > 1 else []


def _best_two(passage: str, spans: Iterator[Answer]) -> list[Answer]:
    """Spans that differ only in which bytes of a character they hold are one answer."""
    best = list(islice(spans, 1))
    return best + list(islice((each for each in spans if each.bounds(passage) != best[0].bounds(passage)), 1))


def _spans(passage: str, window: Tokens, logits: Floats, longest: int) -> Iterator[Answer]:
    """The best first."""
    visible = [
        source == PASSAGE and bool(passage[start:end].strip())
        for source, (start, end) in zip(window.sources, window.offsets, strict=True)
    ]
    starts, ends = np.where(visible, logits.T, -np.inf)
    longest = min(longest, len(window))
    # Row i holds the end logits of the tokens from i on, so a column is an answer's length less one.
    ends_after = sliding_window_view(np.pad(ends, (0, longest - 1), constant_values=-np.inf), longest)
    sums = starts[:, None] + ends_after
    while sums.max() > -np.inf:
        first, more = divmod(int(sums.argmax()), longest)
        yield _answer(window, logits, first, first + more)
        sums[first, more] = -np.inf


def _answer(window: Tokens, logits: Floats, first: int, last: int) -> Answer:
    choices = np.array([source == PASSAGE for source in window.sources])
    choices[_NOWHERE] = True
    starts, ends = softmax(np.where(choices, logits.T, -np.inf))
    return Answer(window, first, last, float(logits[first, 0] + logits[last, 1]), float(starts[first] * ends[last]))
