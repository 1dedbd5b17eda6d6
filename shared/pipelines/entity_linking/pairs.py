"""Which mentions of a text are read together for a relation, and in what words."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice, pairwise

from .mentions import Mention, Span

_STOPS, _CLOSERS = frozenset(".!?。！？"), frozenset("\"'”’)")
_LONGEST_ABBREVIATION = 4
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
    named = {position for each in mentions for position in range(each.first + 1, each.last)}
    starts = [0, *(at for at in range(1, len(words)) if at not in named and _starts_sentence(text, words, at))]
    sentences = list(pairwise([*starts, len(words)]))
    for number, own in groupby(mentions, lambda each: bisect_right(starts, each.first) - 1):
        first, last = sentences[number]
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


def _starts_sentence(text: str, words: Sequence[Span], at: int) -> bool:
    word, before, earlier = (text[slice(*words[at - back])] if back <= at else "" for back in range(3))
    gap = text[words[at - 1][1] : words[at][0]]
    if gap.count("\n") > 1:
        return True
    if word[0].islower() or not (word[0].isalpha() or (gap and word in '"“‘')):
        return False
    # "Sen. Garn", but not at the end of a line.
    is_short_form = before == "." and len(earlier) <= _LONGEST_ABBREVIATION and earlier.istitle() and "\n" not in gap
    return (before in _STOPS and not is_short_form) or (before in _CLOSERS and earlier in _STOPS and bool(gap))
