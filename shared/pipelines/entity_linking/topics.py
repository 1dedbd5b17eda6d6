"""Grouping the mentions that stand for one thing, so that it is looked up once and linked alike."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .mentions import Mention
from .names import plain_words
from .words import Span

_CONTEXT_WORDS = 16
"""On each side of a mention."""
_PERSON = ("PER", "PERSON")


@dataclass
class Topic:
    name: str
    kind: str
    context: str
    """The words around the first mention by this name."""
    mentions: list[Mention] = field(default_factory=list)


def find_topics(text: str, words: Sequence[Span], mentions: Sequence[Mention]) -> list[Topic]:
    topics: dict[tuple[str, ...], Topic] = {}
    full_names = _full_names(mentions)
    for mention in mentions:
        name = plain_words(mention.text)
        lead = full_names.get(name, mention)
        around = words[max(lead.first - _CONTEXT_WORDS, 0) : lead.last + _CONTEXT_WORDS]
        topic = Topic(lead.text, lead.kind, text[around[0][0] : around[-1][1]])
        topics.setdefault(plain_words(lead.text), topic).mentions.append(mention)
    return list(topics.values())


def _full_names(mentions: Sequence[Mention]) -> dict[tuple[str, ...], Mention]:
    """Writers give a person's name in full once, then the first or the last part of it."""
    found: dict[tuple[str, ...], Mention] = {}
    for mention in mentions:
        name = plain_words(mention.text)
        if mention.kind in _PERSON and len(name) > 1:
            for short in (name[:1], name[-1:]):
                found.setdefault(short, mention)
    return found
