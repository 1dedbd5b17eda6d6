"""Where the sentence of each mention starts and ends."""

from bisect import bisect_right
from collections.abc import Sequence

from .mentions import Mention, Span

_STOPS, _CLOSERS = frozenset(".!?。！？"), frozenset("\"'”’)")
_LONGEST_ABBREVIATION = 4


class Sentences:
    def __init__(self, text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> None:
        named = {position for each in mentions for position in range(each.first + 1, each.last)}
        ends = {each.last for each in mentions}
        places = (at for at in range(1, len(words)) if at not in named)
        starts = (at for at in places if _starts_sentence(text, words, at, follows_name=at - 1 in ends))
        self._edges = [0, *starts, len(words)]

    def around(self, mention: Mention) -> Span:
        """Positions in the text's words, end exclusive."""
        after = bisect_right(self._edges, mention.first)
        return self._edges[after - 1], self._edges[after]


def _starts_sentence(text: str, words: Sequence[Span], at: int, *, follows_name: bool) -> bool:
    word, before, earlier = (text[slice(*words[at - back])] if back <= at else "" for back in range(3))
    gap = text[words[at - 1][1] : words[at][0]]
    if gap.count("\n") > 1:
        return True
    if word[0].islower() or not (word[0].isalpha() or (gap and word in '"“‘')):
        return False
    # "Sen. Garn", but not "the Middle East. Jordan", nor at the end of a line.
    is_short = before == "." and len(earlier) <= _LONGEST_ABBREVIATION and earlier.istitle()
    is_short_form = is_short and not follows_name and "\n" not in gap
    return (before in _STOPS and not is_short_form) or (before in _CLOSERS and earlier in _STOPS and bool(gap))
