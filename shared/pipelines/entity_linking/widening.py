"""A token classifier often marks only a piece of a name that the documents know: "Labour" in "Labour party"."""

from collections.abc import Callable, Sequence
from itertools import product

import regex

from .mentions import Mention, Span
from .names import plain_words

_BEFORE, _AFTER = 2, 4
"""The words that a mention may gain on each side."""
_LONGEST = 100
_ONE_NAME = regex.compile(r"[\p{Lu}\d](?![ ,])(?:[\w ,&'’-]|(?<=\b\p{Lu})\.)*[\w.]")
"""It starts with a capital that is not a word alone, and crosses no line, bracket or end of a sentence."""


def widened(
    text: str, words: Sequence[Span], mentions: Sequence[Mention], is_name: Callable[[str], bool]
) -> list[Mention]:
    """Each mention grows to the longest name around it, and takes in those that lie within that."""
    inside = {at for each in mentions for at in range(each.first + 1, each.last)}

    def wider(mention: Mention, least: int) -> Mention:
        firsts = range(max(mention.first - _BEFORE, least), mention.first + 1)
        lasts = range(mention.last, min(mention.last + _AFTER, len(words)) + 1)
        found = mention
        for first, last in product(firsts, lasts):
            start, end = words[first][0], words[last - 1][1]
            if not found.end - found.start < end - start <= _LONGEST or not inside.isdisjoint((first, last)):
                continue
            name = text[start:end]
            if _ONE_NAME.fullmatch(name) and _needs_its_ends(text, words[first:last]) and is_name(name):
                found = Mention(first, last, start, end, name, mention.kind)
        return found

    kept: list[Mention] = []
    for mention in mentions:
        if mention.first >= (taken := kept[-1].last if kept else 0):
            kept.append(wider(mention, taken))
    return kept


def _needs_its_ends(text: str, words: Sequence[Span]) -> bool:
    """Names are compared without a leading "the", a legal form or a full stop, so those prove nothing."""
    whole = plain_words(text[words[0][0] : words[-1][1]])
    return all(plain_words(text[less[0][0] : less[-1][1]]) != whole for less in (words[1:], words[:-1]))
