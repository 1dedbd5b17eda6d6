"""Which mentions of a text are read together for a relation, and in what words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from .mentions import Mention, Span
from .sentences import Sentences

_WIDEST = 400
"""Characters, from the start of a pair to its end."""
_MARGIN = 200
"""Characters of its sentence that are read on each side of a pair."""


@dataclass(frozen=True)
class Pair:
    first: Mention
    second: Mention
    sentence: str


def find_pairs(text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> Iterator[Pair]:
    """Two different names in one sentence. A sentence has no more pairs than words; neighbours come first."""
    for (first, last), own in groupby(mentions, Sentences(text, words, mentions).around):
        start, end = words[first][0], words[last - 1][1]
        for left, right in islice(_nearest_first(list(own)), last - first):
            if left.text.casefold() != right.text.casefold():
                yield Pair(left, right, text[max(start, left.start - _MARGIN) : min(end, right.end + _MARGIN)])


def _nearest_first(mentions: Sequence[Mention]) -> Iterator[tuple[Mention, Mention]]:
    for step in range(1, len(mentions)):
        pairs = zip(mentions, mentions[step:], strict=False)
        if not (near := [(left, right) for left, right in pairs if right.end - left.start <= _WIDEST]):
            return
        yield from near
